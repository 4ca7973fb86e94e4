"""The paper's metrics, accumulated one frame at a time."""

# Overrides are documented on the base class.
# ruff: noqa: D102

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimseg.metrics import Scores, confusion

type Array = NDArray[Any]


class Scorer(ABC):
    """Scores the predictions of one path or ensemble. Missing truth is left out."""

    def __init__(self) -> None:
        self.sums: dict[str, Array] = defaultdict(lambda: np.zeros(2))

    @abstractmethod
    def add(self, predicted: Array, truth: Array, scene: str = "") -> None:
        """Count one frame."""

    @abstractmethod
    def consistency(self, chain: Array) -> Array:
        """Return the consistency, from 0 to 1, of (F, N, ...) predictions along N tracks."""

    def add_tracks(self, chain: Array) -> None:
        """Count the predictions along tracks that cross F frames."""
        self._accumulate("consistency", 100 * self.consistency(chain))

    def result(self) -> dict[str, float]:
        """Return the metrics by name, leaving out those for which nothing was counted."""
        return {name: float(total / count) for name, (total, count) in self.sums.items() if count}

    def _accumulate(self, name: str, values: Array) -> None:
        known = np.isfinite(values)
        self.sums[name] += values.sum(where=known, dtype=np.float64), np.count_nonzero(known)


class ClassScorer(Scorer):
    """Mean IoU, per-class accuracy and pixel accuracy, in per cent."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self.names = names
        self.weights: Mapping[str, float] = {}
        self.scenes: dict[str, Array] = {}

    def add(self, predicted: Array, truth: Array, scene: str = "") -> None:
        scene = scene if self.weights else ""
        self.scenes[scene] = self.scenes.get(scene, 0) + confusion(
            predicted, truth, len(self.names)
        )

    def consistency(self, chain: Array) -> Array:
        return (chain[:, None] == chain).sum(0).max(0) / len(chain)

    def result(self) -> dict[str, float]:
        scenes = [Scores(counts, self.names) for counts in self.scenes.values() if counts.any()]
        if not scenes:
            return super().result()
        whole = Scores(np.sum([scene.counts for scene in scenes], 0), self.names)
        scores = {
            "miou": whole.mean_iou,
            "class_accuracy": whole.per_class_accuracy,
            "pixel_accuracy": whole.pixel_accuracy,
        }
        if self.weights:  # Dronescapes' score: a weighted sum per scene, then the scenes' mean
            weights = [self.weights.get(name, 0) for name in self.names]
            scores["weighted_iou"] = float(np.mean([np.nansum(s.ious * weights) for s in scenes]))
        return {name: 100 * score for name, score in scores.items()} | super().result()


class ScalarScorer(Scorer):
    """L1 x 100 over the node's range, and the same error in its own unit."""

    def __init__(self, minimum: float, maximum: float, unit: str) -> None:
        super().__init__()
        self.minimum, self.maximum, self.unit = minimum, maximum, unit

    def add(self, predicted: Array, truth: Array, scene: str = "") -> None:
        error = np.abs(predicted - truth.clip(self.minimum, self.maximum))
        self._accumulate("l1", error * (100 / (self.maximum - self.minimum)))
        self._accumulate(self.unit, error)

    def consistency(self, chain: Array) -> Array:
        return np.exp(-chain.var(0))


class VectorScorer(Scorer):
    """L1 x 100 of vectors mapped to [0, 1], and the mean angle in degrees."""

    def add(self, predicted: Array, truth: Array, scene: str = "") -> None:
        self._accumulate("l1", np.abs(predicted - truth) * 50)
        cosine = np.einsum("...k,...k", predicted, truth)
        self._accumulate("degrees", np.degrees(np.arccos(cosine.clip(-1, 1))))

    def consistency(self, chain: Array) -> Array:
        return np.exp(-(chain / 2).var(0).mean(-1))
