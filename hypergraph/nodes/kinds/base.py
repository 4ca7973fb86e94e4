"""The base class of every kind of output node."""

from abc import ABC, abstractmethod
from dataclasses import asdict
from typing import Any, ClassVar

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hypergraph.nodes.scores import Scorer
from hypergraph.nodes.view import View

type Array = NDArray[Any]
TINY = 1e-6


def resize(array: Array, size: tuple[int, int]) -> Array:
    """Resize (H, W) or (H, W, C) to (C, height, width), by area when shrinking."""
    array, (height, width) = np.atleast_3d(array), array.shape[:2]
    if (size[0] - width) * (size[1] - height) < 0:  # OpenCV would alias the side that shrinks
        array = resize(array, (size[0], height)).transpose(1, 2, 0)
    shrinking = size[0] < array.shape[1] or size[1] < height
    method = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    parts = [array[..., start : start + 4] for start in range(0, array.shape[2], 4)]
    resized = [np.atleast_3d(cv2.resize(part, size, interpolation=method)) for part in parts]
    return np.concatenate(resized, 2).transpose(2, 0, 1)


class Kind(ABC):
    """What an output node holds. The defaults suit any quantity that is regressed."""

    tag: ClassVar[str]

    @property
    @abstractmethod
    def channels(self) -> int:
        """Number of channels of a value."""

    @abstractmethod
    def scorer(self) -> Scorer:
        """Return a new scorer, which accumulates this kind's metrics over frames."""

    @abstractmethod
    def picture(self, truth: Array) -> NDArray[np.uint8]:
        """Draw a layer as (H, W, 3) RGB."""

    def activate(self, raw: Tensor) -> Tensor:
        """Turn raw output into a value."""
        return self.project(raw)

    def raw(self, value: Tensor) -> Tensor:
        """Invert `activate`."""
        return value

    def project(self, value: Tensor) -> Tensor:
        """Return the valid value nearest to a mixture of values."""
        return value

    def zoomed(self, value: Tensor, view: View) -> Tensor:
        """Correct a value or target for the zoom and mirroring of the view that it was cut to."""
        return value

    def encode(self, truth: Array) -> Array:
        """Scale truth to the range of a value, keeping its channels last."""
        return truth

    def decode(self, value: Tensor) -> Array:
        """Turn one (C, H, W) value into truth."""
        return value.permute(1, 2, 0).squeeze(2).cpu().numpy()

    def pack(self, value: Tensor, weight: Tensor) -> Tensor:
        """Turn a value and (B, 1, H, W) weights into a target."""
        return torch.cat([value, weight], 1)

    def weight(self, target: Tensor) -> Tensor:
        """Return the (B, 1, H, W) weights of a target."""
        return target[:, -1:]

    def unpack(self, target: Tensor) -> Array:
        """Turn one (T, H, W) target into truth."""
        return self.decode(torch.where(target[-1:] > 0.5, target[:-1], torch.nan))

    def target(self, truth: Array, size: tuple[int, int], weight: Array | None = None) -> Tensor:
        """Turn truth, and a confidence if there is one, into a (T, height, width) target."""
        value = np.atleast_3d(self.encode(truth)).astype(np.float32)
        known = np.where(np.isfinite(value).all(2), 1 if weight is None else weight, 0)
        known = known.astype(np.float32)
        share = torch.from_numpy(resize(known, size))
        total = torch.from_numpy(resize(np.nan_to_num(value) * known[..., None], size))
        return self.pack(self.project(total[None] / share.clamp(min=TINY)), share[None])[0]

    def missing(self, size: tuple[int, int]) -> Tensor:
        """Return the target of a frame that has no label."""
        nothing = torch.zeros(1, self.channels, size[1], size[0])
        return self.pack(nothing, nothing[:, :1])[0]

    def loss(self, raw: Tensor, target: Tensor) -> Tensor:
        """Return the weighted mean loss; zero where nothing is known."""
        weight = self.weight(target)
        error = (self.activate(raw) - target[:, :-1]).abs() * weight
        return error.sum() / weight.sum().clamp(min=1)

    def error(self, value: Tensor, target: Tensor) -> Tensor:
        """Return each frame's (B,) sum of weighted errors."""
        return ((value - target[:, :-1]).abs() * self.weight(target)).sum((1, 2, 3))

    def total(self, target: Tensor) -> Tensor:
        """Return the (C,) weighted sum of the values in one (T, H, W) target."""
        return (target[:-1] * target[-1:]).sum((1, 2))

    def pseudo_label(self, value: Tensor) -> Tensor:
        """Turn a teacher's value into a target."""
        return self.pack(value, torch.ones_like(value[:, :1]))

    def to_json(self) -> dict[str, Any]:
        """Return the declaration that `kind_from_json` reads."""
        return {"kind": self.tag, **asdict(self)}  # type: ignore[call-overload]
