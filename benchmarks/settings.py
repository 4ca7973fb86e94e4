"""Which settings matter: the change in validation mIoU as each is lowered and raised.

``python -m benchmarks.settings [SET ...]`` learns from 150 photos of each set, and scores 80.
"""

import argparse
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from mimseg.features import ClassicalFeatures, Description, Dinov2, Extractor, MapFeatures
from mimseg.learning import learn

from ._trials import Trial
from .selection import SETS

SIZES = 150, 80
SCALE = 2 / 3


@dataclass
class Beside(MapFeatures):
    """A feature map, with the classical descriptors beside it for every classifier to read."""

    classical: Extractor | None = None

    def fit(
        self, photos: Sequence[np.ndarray], rng: np.random.Generator, n_jobs: int | None = -1
    ) -> Self:
        """Fit both kinds of features."""
        fitted = super().fit(photos, rng, n_jobs)
        return replace(fitted, classical=ClassicalFeatures.fit(photos, rng, n_jobs))

    def describe(self, photo: np.ndarray, regions: Any, given: np.ndarray) -> Description:
        """Join the two descriptions."""
        own, other = (
            super().describe(photo, regions, given),
            self.classical.describe(photo, regions, photo),
        )
        added = {f"classical_{name}": block for name, block in other.local.items()}
        return replace(own, local=own.local | added)


def experiments(trial: Trial, name: str, features: str) -> dict[str, list[Callable[[], float]]]:
    """Return, for each setting, the functions that give the mIoU with it lowered and raised."""
    preset, changed, pretrained = trial.problem.preset, trial.accuracy_with, features == "dinov2"

    def with_alpha(weight: float) -> float:
        return trial.accuracy(learn(trial.problem, trial.alpha(weight)), trial.alpha(weight))

    def with_weight(term: str, factor: float) -> float:
        weights = trial.problem.unary.terms[term].weights
        return changed(term, weights={phase: factor * weight for phase, weight in weights.items()})

    def described(features: Any, **options: float) -> list[Callable[[], float]]:
        return [lambda: Trial(name, features, SIZES, trial.seed, **options).default]

    loss, balances = preset.tag_loss, np.clip(preset.balance + np.array([-0.4, 0.4]), 0, 1)
    found = {
        "alpha": [partial(with_alpha, weight) for weight in (0.25, 0.75)],
        "prior_weight": [partial(with_weight, "prior", k) for k in (1 / 4, 3)],
        "balance": [partial(changed, "size", balance=balance) for balance in balances],
        "level": [partial(changed, "figure", level=preset.figure.level + d) for d in (-0.12, 0.12)],
        "power": [
            partial(changed, "tags", loss=replace(loss, power=loss.power * k)) for k in (0.5, 2)
        ],
        "figure": [partial(with_weight, "figure", k) for k in (0.5, 2)],
        "superpixels": described(features, density=0.5),
        "scale": described(
            Dinov2(size=round(SCALE * Dinov2.size)) if pretrained else features, scale=SCALE
        ),
        "beside": described(Beside(Dinov2(), "auto")) if pretrained else [],
    }
    return found if trial.constraints.background >= 0 else found | {"level": []}


def report(name: str, features: str, seed: int, only: list[str] | None) -> None:
    """Print one set's changes in mIoU."""
    trial = Trial(name, features, SIZES, seed)
    changes = (
        f"{setting} " + " ".join(f"{run() - trial.default:+.1f}" for run in runs)
        for setting, runs in experiments(trial, name, features).items()
        if runs and (only is None or setting in only)
    )
    print(f"{name}, {features}: {trial.default:.1f} mIoU; {', '.join(changes)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--features", nargs="+", default=["dinov2", "classical"])
    parser.add_argument("--only", nargs="+", help="the settings to change; by default all")
    parser.add_argument("--seed", type=int, default=0)
    chosen = parser.parse_args()
    for one in itertools.product(chosen.sets, chosen.features):
        report(*one, chosen.seed, chosen.only)
