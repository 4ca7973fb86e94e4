"""Outputs with one of several classes at each pixel."""

# Overrides are documented on the base class.
# ruff: noqa: D102

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hypergraph.nodes.kinds.base import TINY, Array, Kind, resize
from hypergraph.nodes.scores import ClassScorer, Scorer
from mimseg.io import VOID, name_key
from mimseg.plot import colourise

MAX_CLASSES = 2048  # stored targets are float16, whose integers are exact up to here


def are_class_names(names: Sequence[Any]) -> bool:
    """Return whether all are text, and differ by more than letter case and spaces."""
    return all(isinstance(n, str) for n in names) and len(set(map(name_key, names))) == len(names)


@dataclass(frozen=True)
class Classes(Kind):
    """An output with one of several classes at each pixel. Loss: cross-entropy. Metric: mean IoU.

    Parameters
    ----------
    names : tuple of str
        From 1 to 2,048 classes, in the order of their indices.

    Notes
    -----
    A target holds the indices of each pixel's three likeliest classes, and then their weighted
    shares, so its size does not grow with the number of classes.

    Examples
    --------
    >>> import hypergraph
    >>> hypergraph.Classes(("road", "car")).channels
    2
    """

    names: tuple[str, ...]
    tag = "classes"

    def __post_init__(self) -> None:
        names = self.names
        if not (
            isinstance(names, tuple) and 0 < len(names) <= MAX_CLASSES and are_class_names(names)
        ):
            raise ValueError(
                f"A node of classes needs a list of 1 to {MAX_CLASSES} different names."
            )

    @property
    def channels(self) -> int:
        return len(self.names)

    def scorer(self) -> Scorer:
        return ClassScorer(self.names)

    def picture(self, truth: Array) -> NDArray[np.uint8]:
        return colourise(truth)

    def activate(self, raw: Tensor) -> Tensor:
        return raw.softmax(1)

    def raw(self, value: Tensor) -> Tensor:
        return (value + 1e-3).log()

    def project(self, value: Tensor) -> Tensor:
        value = value.clamp(min=TINY)
        return value / value.sum(1, keepdim=True)

    def decode(self, value: Tensor) -> Array:
        return value.max(0).indices.cpu().numpy()

    def pack(self, value: Tensor, weight: Tensor) -> Tensor:
        shares, classes = value.topk(min(3, self.channels), 1)
        return torch.cat([classes.to(value.dtype), self.project(shares) * weight], 1)

    def weight(self, target: Tensor) -> Tensor:
        return target.chunk(2, 1)[1].sum(1, keepdim=True)

    def unpack(self, target: Tensor) -> Array:
        classes, shares = target.chunk(2)
        return torch.where(shares.sum(0) > 0.5, classes[0], VOID).long().cpu().numpy()

    def target(self, truth: Array, size: tuple[int, int], weight: Array | None = None) -> Tensor:
        shares = np.zeros((self.channels, size[1], size[0]), np.float32)
        for index in np.flatnonzero(np.bincount(truth[truth != VOID])):
            region = (truth == index).astype(np.float32)
            shares[index] = resize(region if weight is None else region * weight, size)[0]
        value = torch.from_numpy(shares)[None]
        return self.pack(value, value.sum(1, keepdim=True))[0]

    def loss(self, raw: Tensor, target: Tensor) -> Tensor:
        classes, shares = target.chunk(2, 1)
        likelihood = raw.log_softmax(1).gather(1, classes.long()) * shares
        return -likelihood.sum() / shares.sum().clamp(min=1)

    def error(self, value: Tensor, target: Tensor) -> Tensor:
        classes, shares = target.chunk(2, 1)
        return (shares * (classes != value.max(1, keepdim=True).indices)).sum((1, 2, 3))

    def pseudo_label(self, value: Tensor) -> Tensor:
        # Squaring sharpens the probabilities; the greatest one is the pixel's weight.
        return self.pack(value.square(), value.amax(1, keepdim=True))

    def total(self, target: Tensor) -> Tensor:
        # Sums of stored shares are exact in float64, in whatever order a GPU adds them.
        classes, shares = target.double().chunk(2)
        return torch.bincount(classes.long().flatten(), shares.flatten(), self.channels).float()

    def reweigh(self, target: Tensor, weights: Tensor) -> Tensor:
        """Multiply a target's shares by one weight per class."""
        classes, shares = target.chunk(2, 1)
        return torch.cat([classes, shares * weights[classes.long()]], 1)
