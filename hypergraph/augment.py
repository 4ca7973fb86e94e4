"""Random views of a batch, the same for all of its layers, computed on the batch's device."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

ZOOM = (0.9, 1.2)
MIXED = 0.6  # share of frames that get a rectangle of another frame
COLOUR_LAYERS = ("rgb", "softseg")


@dataclass(frozen=True)
class View:
    """A crop per frame. Each field has shape (B, 1, 1, 1).

    Attributes
    ----------
    zoom : Tensor
        Magnification.
    x, y : Tensor
        Centre of the crop, where the frame spans -1 to 1.
    mirror : Tensor
        -1 where left and right change places, else 1.
    """

    zoom: Tensor
    x: Tensor
    y: Tensor
    mirror: Tensor

    @classmethod
    def of(cls, rows: object, device: torch.device | str = "cpu") -> "View":
        """Build views from rows of (zoom, x, y, mirror)."""
        return cls(*_tensor(rows, device).T[..., None, None, None])

    def sample(self, layer: Tensor, smooth: bool) -> Tensor:
        """Crop (B, C, H, W): interpolated and reflected if `smooth`, else nearest, zero outside."""
        height, width = layer.shape[2:]
        across = (torch.arange(width, device=layer.device) * 2 + 1) / width - 1
        down = (torch.arange(height, device=layer.device) * 2 + 1)[:, None] / height - 1
        x, y = self.x + across * self.mirror / self.zoom, self.y + down / self.zoom
        grid = torch.stack(torch.broadcast_tensors(x[:, 0], y[:, 0]), 3)
        mode, padding = ("bilinear", "reflection") if smooth else ("nearest", "zeros")
        return functional.grid_sample(layer, grid, mode, padding, align_corners=False)


def _tensor(values: object, device: torch.device | str) -> Tensor:
    return torch.from_numpy(np.asarray(values, np.float32)).to(device, non_blocking=True)


class Augmentation:
    """One draw of crops, colour changes and pasted rectangles (CutMix) for `count` frames.

    The draw does not depend on the layers that it is applied to, so an edge sees the same batches
    whichever edges are trained beside it.
    """

    def __init__(self, random: np.random.Generator, count: int, device: torch.device) -> None:
        zoom = np.exp(random.uniform(np.log(ZOOM[0]), np.log(ZOOM[1]), count))
        x, y = random.uniform(-1, 1, (2, count)) * (np.abs(1 - 1 / zoom) + 0.05)
        self.view = View.of(np.stack([zoom, x, y, random.choice([-1, 1], count)], 1), device)
        spread = np.array([0.4, 0.3, 0.3, 0.1, 0.1, 0.1])
        self.gains = _tensor(1 + random.uniform(-spread, spread, (count, 6)), device)
        sides = random.uniform(0.3, 0.8, (count, 2)) * (random.random((count, 1)) < MIXED)
        corners = random.random((count, 2)) * (1 - sides)
        self.boxes = np.concatenate([corners, corners + sides], 1)

    def recolour(self, image: Tensor) -> Tensor:
        """Change the saturation, contrast, brightness and white balance of (B, 3, H, W)."""
        saturation, contrast, brightness, balance = self.gains[..., None, None].split(
            [1, 1, 1, 3], 1
        )
        image = torch.lerp(image.mean(1, keepdim=True), image, saturation)
        return ((image - 0.45) * contrast + 0.45).mul_(brightness * balance).clamp_(0, 1)

    def mix(self, layer: Tensor) -> Tensor:
        """Paste into each frame its rectangle of the frame before it in the batch."""
        mixed = layer.clone()
        boxes = np.rint(self.boxes * np.tile(layer.shape[2:], 2)).astype(int)
        for index, (top, left, bottom, right) in enumerate(boxes):
            mixed[index, :, top:bottom, left:right] = layer[index - 1, :, top:bottom, left:right]
        return mixed
