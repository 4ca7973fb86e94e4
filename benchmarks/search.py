"""GMIM's search on MSRC-21: its cost, and GP-UCB against random search."""

from functools import partial
from typing import Any
from unittest import mock

import numpy as np

import mimseg
from mimseg.learning import ExpectedAgreement, Problem, search, split

from ._timing import data_folder, timed

N_CANDIDATES, N_SEEDS = 32, 5


def fit_problem(model: mimseg.MIM, images: Any, tags: Any) -> Problem:
    """Fit a model, and return the part of the work that does not depend on alpha."""
    with mock.patch.object(model, "select", wraps=model.select) as choose:
        model.fit(images, tags)
    return choose.call_args.args[0]


def cost(train: mimseg.datasets.Dataset) -> None:
    """Print the time of a default GMIM fit over that of a MIM fit."""
    models = (cls("classical", random_state=0, verbose=False) for cls in (mimseg.MIM, mimseg.GMIM))
    fixed, searched = (timed(partial(m.fit, train.images, train.tags), 2)[0] for m in models)
    print(f"MIM {fixed:.1f} s, GMIM {searched:.1f} s: {searched / fixed:.1f} times", flush=True)


def quality(train: mimseg.datasets.Dataset) -> None:
    """Print how soon GP-UCB matches the best of random search."""
    model = mimseg.GMIM("classical", n_candidates=1, random_state=0, verbose=False)
    problem, rng = fit_problem(model, train.images, train.tags), np.random.default_rng(0)
    halves = split(problem.constraints.tags, rng)
    score = ExpectedAgreement.of(problem, halves, rng).anchored(model.alpha_)
    run = partial(search, score, len(model.metrics_), N_CANDIDATES, settings=model.spans(problem))
    for seed in range(N_SEEDS):
        blind, guided = (run(strategy=name, random_state=seed) for name in ("random", "gp"))
        reached = np.flatnonzero(guided.scores >= blind.scores.max())
        print(
            f"seed {seed}: random search's best {blind.scores.max():.4f}, GP-UCB's "
            f"{guided.scores.max():.4f}, which matches it after "
            f"{reached[0] + 1 if len(reached) else 'none of the'} evaluations",
            flush=True,
        )


if __name__ == "__main__":
    data = mimseg.datasets.load_msrc21(data_folder("msrc21"), split="trainval")
    cost(data)
    quality(data)
