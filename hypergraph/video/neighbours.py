"""Neighbouring frames of a video as further paths to a frame's classes."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from hypergraph.nodes.kinds import Array, Classes
from hypergraph.video.flow import Hop, hops, inside, sample

SURE_MISS = 1.0  # pixels of forward-backward error, at which a neighbour's vote has fallen to 1/e
SURE_COLOUR = 30.0  # the same for the change of colour, of 255, which gives a cut away


def with_neighbours(kind: Classes, frames: Iterable[tuple[Array, Tensor]]) -> Iterator[Tensor]:
    """Average each frame's target with those of the frames before and after it, along the flow.

    Parameters
    ----------
    kind : Classes
    frames : iterable of ((H, W, 3) array, (T, H, W) Tensor)
        Consecutive images with their targets. Only two are held at a time.

    Yields
    ------
    (T, H, W) Tensor
    """
    last = None
    for image, target in frames:
        frame = _Votes(kind, image, target)
        if last:
            there, back = hops(last.image, image)
            last.add(frame, there)
            frame.add(last, back)
            yield last.target()
        last = frame
    if last:
        yield last.target()


class _Votes:
    """A frame's own target, and the weighted sum of that and its neighbours'."""

    def __init__(self, kind: Classes, image: Array, target: Tensor) -> None:
        self.kind, self.image, self.own = kind, image, target.float()
        self.shares, self.weight = torch.zeros(kind.channels, *image.shape[:2]), torch.zeros(())
        self._count(self.own, torch.ones(image.shape[:2]))

    def add(self, other: _Votes, hop: Hop) -> None:
        change = np.abs(sample(other.image, hop.places) - self.image.astype(np.float32)).mean(2)
        doubt = (hop.miss / SURE_MISS) ** 2 + (change / SURE_COLOUR) ** 2
        warped = np.stack([sample(plane, hop.places, nearest=True) for plane in other.own.numpy()])
        self._count(torch.from_numpy(warped), torch.from_numpy(np.exp(-doubt) * inside(hop.places)))

    def target(self) -> Tensor:
        mean = (self.shares / self.weight)[None]
        return self.kind.pack(mean, mean.sum(1, keepdim=True))[0]

    def _count(self, target: Tensor, weight: Tensor) -> None:
        classes, shares = target.chunk(2)
        self.shares.scatter_add_(0, classes.long(), shares * weight)
        self.weight = self.weight + weight
