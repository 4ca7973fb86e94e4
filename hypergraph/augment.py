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
        return cls(*torch.tensor(rows, dtype=torch.float32, device=device).T[..., None, None, None])

    def sample(self, layer: Tensor, smooth: bool) -> Tensor:
        """Crop (B, C, H, W): interpolated and reflected if `smooth`, else nearest, zero outside."""
        down, across = (2 * place - 1 for place in _centres(layer))
        x, y = self.x + across * self.mirror / self.zoom, self.y + down / self.zoom
        grid = torch.stack(torch.broadcast_tensors(x[:, 0], y[:, 0]), 3)
        mode, padding = ("bilinear", "reflection") if smooth else ("nearest", "zeros")
        return functional.grid_sample(layer, grid, mode, padding, align_corners=False)


def draw_changes(random: np.random.Generator, count: int) -> Tensor:
    """Draw, for `count` frames, the (count, 14) numbers that `Augmentation` applies.

    The draw does not depend on the layers that it is applied to, so an edge sees the same batches
    whichever edges are trained beside it.
    """
    zoom = np.exp(random.uniform(np.log(ZOOM[0]), np.log(ZOOM[1]), count))
    x, y = random.uniform(-1, 1, (2, count)) * (np.abs(1 - 1 / zoom) + 0.05)
    mirror = random.choice([-1, 1], count)
    spread = np.array([0.4, 0.3, 0.3, 0.1, 0.1, 0.1])
    gains = 1 + random.uniform(-spread, spread, (count, 6))
    sides = random.uniform(0.3, 0.8, (count, 2)) * (random.random((count, 1)) < MIXED)
    corners = random.random((count, 2)) * (1 - sides)
    changes = np.column_stack([zoom, x, y, mirror, gains, corners, corners + sides])
    return torch.from_numpy(changes).float()


class Augmentation:
    """Crops, colour changes and pasted rectangles (CutMix), as given by `draw_changes`."""

    def __init__(self, changes: Tensor) -> None:
        view, self.gains, self.boxes = changes[..., None, None].split([4, 6, 4], 1)
        self.view = View(*view.split(1, 1))

    def recolour(self, image: Tensor) -> Tensor:
        """Change the saturation, contrast, brightness and white balance of (B, 3, H, W)."""
        saturation, contrast, brightness, balance = self.gains.split([1, 1, 1, 3], 1)
        image = torch.lerp(image.mean(1, keepdim=True), image, saturation)
        return ((image - 0.45) * contrast + 0.45).mul_(brightness * balance).clamp_(0, 1)

    def mix(self, layer: Tensor) -> Tensor:
        """Paste into each frame its rectangle of the frame before it in the batch."""
        top, left, bottom, right = self.boxes.split(1, 1)
        down, across = _centres(layer)
        inside = ((top < down) & (down < bottom)) & ((left < across) & (across < right))
        return torch.where(inside, layer.roll(1, 0), layer)


def _centres(layer: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (H, 1) and (W,) places of the pixels, where the frame spans 0 to 1."""
    down, across = (
        torch.linspace(0.5 / side, 1 - 0.5 / side, side, device=layer.device)
        for side in layer.shape[2:]
    )
    return down[:, None], across
