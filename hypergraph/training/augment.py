"""Random views of a batch, the same for all of its layers, computed on the batch's device."""

import numpy as np
import torch
from torch import Tensor

from hypergraph.nodes.view import View, pixel_centres

ZOOM = (0.9, 1.2)
MIXED = 0.6  # share of frames that get a rectangle of another frame
BOX = slice(10, 14)  # the columns of `draw_changes` with the top, left, bottom and right to paste
COLOUR_LAYERS = ("rgb", "softseg")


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
        down, across = pixel_centres(layer)
        inside = ((top < down) & (down < bottom)) & ((left < across) & (across < right))
        return torch.where(inside, layer.roll(1, 0), layer)
