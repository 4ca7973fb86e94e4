"""The search for alpha on MSRC-21: its cost, GP-UCB against random search, and its short cuts."""

from dataclasses import replace
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from scipy.stats import spearmanr

import mimseg
from mimseg.learning import ExpectedAgreement, Problem, search, split
from mimseg.runtime.threads import thread_map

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
    """Print how soon GP-UCB matches random search, and what the short cuts change."""
    problem = fit_problem(
        mimseg.MIM("classical", random_state=0, verbose=False), train.images, train.tags
    )

    def scorer(n_rounds: int, n_images: int | None) -> Any:
        rng = np.random.default_rng(0)
        changed = replace(problem, preset=replace(problem.preset, n_rounds=n_rounds))
        halves = split(problem.constraints.tags, rng, n_images)
        return ExpectedAgreement.of(changed, halves, rng)

    score, n_metrics = scorer(1, None), len(problem.corpus.layout.distances)
    for seed in range(N_SEEDS):
        blind, guided = (
            search(score, n_metrics, N_CANDIDATES, strategy=strategy, random_state=seed)
            for strategy in ("random", "gp")
        )
        reached = np.flatnonzero(guided.scores >= blind.scores.max())
        print(
            f"seed {seed}: random search's best {blind.scores.max():.4f}, GP-UCB's "
            f"{guided.scores.max():.4f}, which matches it after "
            f"{reached[0] + 1 if len(reached) else 'none of the'} evaluations",
            flush=True,
        )
    thorough = np.array(thread_map(scorer(5, None), blind.alphas))
    sampled = np.array(thread_map(scorer(1, len(train) // 2), blind.alphas))
    for name, scores in (("one round", blind.scores), ("one round, half the photos", sampled)):
        print(
            f"{name}: rank correlation with five rounds {spearmanr(scores, thorough)[0]:.2f}; "
            f"its winner is their number {(thorough >= thorough[scores.argmax()]).sum()}, "
            f"{thorough.max() - thorough[scores.argmax()]:.4f} below their best"
        )


if __name__ == "__main__":
    data = mimseg.datasets.load_msrc21(data_folder("msrc21"), split="trainval")
    cost(data)
    quality(data)
