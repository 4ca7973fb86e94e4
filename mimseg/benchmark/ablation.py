"""How well expected agreement chooses alpha for the published method, against pixel labels."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from ..estimators import GMIM, MIM
from ..io.masks import resize_mask
from ..learning import Problem, learn
from ..learning.ucb import to_alpha
from ..metrics import Scores
from ..runtime.files import atomic_write
from ..runtime.threads import thread_map
from ..superpixels import count
from .protocol import Benchmark, Row

_MODELS: dict[str, dict[str, Any]] = {
    "ERHF": {"preset": "paper", "appearance": "erhf"},
    "Histograms": {"preset": "paper", "appearance": "histogram"},
}
_BALANCES = (0.1, 0.25, 0.375, 0.625, 0.75, 0.9)


class _Inspected(GMIM):
    """Keeps its problem, so that other alphas can be tried on it."""

    def select(self, *arguments: Any) -> tuple[Problem, np.ndarray, dict[str, Any]]:
        problem, alpha, attributes = super().select(*arguments)
        return problem, alpha, attributes | {"problem_": problem}

    def accuracies(self, alphas: list[np.ndarray], benchmark: Benchmark) -> np.ndarray:
        """Return the per-class accuracy of the training labels under each alpha, unrefined."""
        problem, train = vars(self)["problem_"], benchmark.train
        order = [
            train.classes.index(name) if name in train.classes else -1 for name in self.classes_
        ]
        corpus, masks = problem.corpus, train.masks or ()
        pairs = ((corpus.superpixels[i].unpack(), masks[i]) for i in train.masked)
        counts = np.vstack(
            [count(resize_mask(cut, mask.shape), mask, len(train.classes)) for cut, mask in pairs]
        )
        rows = corpus.rows(np.array(train.masked))

        def accuracy(alpha: np.ndarray) -> float:
            labels = learn(problem, alpha, 1).labelling.labels[rows]
            table = np.zeros((len(train.classes) + 1, len(train.classes)), np.int64)
            np.add.at(table, np.take(order, labels), counts)
            return Scores(table.T, train.classes).per_class_accuracy

        return np.array(thread_map(accuracy, alphas, self.n_jobs))


def alpha_ablation(
    benchmark: Benchmark, plot: str | os.PathLike | None = None, n_candidates: int = 32
) -> Iterator[Row]:
    """Yield a row for each appearance model and way of choosing alpha, with the first seed.

    Parameters
    ----------
    benchmark : Benchmark
    plot : path, optional
        Where to draw agreement against true accuracy over the candidates.
    n_candidates : int
    """
    benchmark.require_training_masks("alpha")
    clouds = {}
    for name, settings in _MODELS.items():
        seeded: dict[str, Any] = benchmark.settings | {"random_state": benchmark.seeds[0]}
        model = _Inspected(n_candidates=n_candidates, **settings, **seeded)
        trace = model.fit(benchmark.train.images, benchmark.train.tags).search_
        equal = np.full(len(model.metrics_), 0.5)
        alphas = [*trace.alphas, *(to_alpha(np.append(balance, equal)) for balance in _BALANCES)]
        accuracies, n = model.accuracies(alphas, benchmark), len(trace.scores)
        clouds[name] = trace.scores, 100 * accuracies[:n], trace.best
        evenly = [0, *range(n, len(alphas))]
        for choice, index in (
            ("maximum expected agreement", trace.best),
            ("equal weights", 0),
            ("best alpha by pixel labels", accuracies.argmax()),
            ("best alpha_0 with equal weights", evenly[accuracies[evenly].argmax()]),
        ):
            row = Row(f"{name}, {choice}", note=f"alpha_0 {alphas[index][0]:.2f}")
            if choice.startswith("maximum"):
                row.note += f"; rank correlation {spearmanr(trace.scores, accuracies[:n])[0]:.2f}"
            fixed = MIM(alpha=alphas[index].tolist(), **settings, **seeded)
            benchmark.score(fixed.fit(benchmark.train.images, benchmark.train.tags), row)
            yield row
    if plot:
        _draw(clouds, plot)


def _draw(clouds: dict[str, tuple[np.ndarray, np.ndarray, int]], path: str | os.PathLike) -> None:
    from matplotlib.figure import Figure

    figure = Figure((3.6 * len(clouds), 3.2), layout="constrained")
    for cell, (name, (scores, accuracies, chosen)) in zip(
        figure.subplots(1, len(clouds)), clouds.items(), strict=True
    ):
        cell.plot(scores, accuracies, "o", color="#4e9bd8")
        cell.plot(scores[chosen], accuracies[chosen], "o", color="#f28e2b", label="chosen")
        cell.set(
            title=name,
            xlabel="expected agreement",
            ylabel="per-class accuracy of training masks, %",
        )
        cell.legend(frameon=False)
    with atomic_write(path) as temporary:
        figure.savefig(temporary, format="png", dpi=120)
