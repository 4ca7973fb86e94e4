"""Crops and mirror images of a batch, which change what depth and normals mean."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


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
    def of(cls, rows: object, device: torch.device | str = "cpu") -> View:
        """Build views from rows of (zoom, x, y, mirror)."""
        return cls(*torch.tensor(rows, dtype=torch.float32, device=device).T[..., None, None, None])

    def sample(self, layer: Tensor, smooth: bool) -> Tensor:
        """Crop (B, C, H, W): interpolated and reflected if `smooth`, else nearest, zero outside."""
        down, across = (2 * place - 1 for place in pixel_centres(layer))
        x, y = self.x + across * self.mirror / self.zoom, self.y + down / self.zoom
        grid = torch.stack(torch.broadcast_tensors(x[:, 0], y[:, 0]), 3)
        mode, padding = ("bilinear", "reflection") if smooth else ("nearest", "zeros")
        return functional.grid_sample(layer, grid, mode, padding, align_corners=False)


def pixel_centres(layer: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (H, 1) and (W,) places of the pixels, where the frame spans 0 to 1."""
    down, across = (
        torch.linspace(0.5 / side, 1 - 0.5 / side, side, device=layer.device)
        for side in layer.shape[2:]
    )
    return down[:, None], across
