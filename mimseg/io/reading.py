"""How a model turns stored numbers into photos: its bands, and the intensity scales it learned."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from PIL import Image

from ..runtime.stages import Stage
from .bands import Bands, Raster, Scale
from .tones import intensity_range, sample_step

# A photo shares a scale whose white is at most this many times its own. Darker than two bits, it is
# more likely from another camera. The parts of one scene may differ by all six, from 10 to 16.
TWO_BITS, SIX_BITS = 4.1, 65.0


@dataclass(frozen=True)
class Reading(Stage, kind="reading"):
    """The bands that a model sees, and the scales on which it reads pictures of over 8 bits.

    Alone, a dark 12-bit photo looks like a bright 10-bit one. Its collection tells them apart.

    Attributes
    ----------
    bands : sequence of int, callable or None
    scales : dict
        For "integer" and for "float" pictures, a list of (black, white), the widest first.
    reach : float
        The most that a scale's white may exceed a picture's own, as a factor.
    """

    bands: Bands = None
    scales: dict[str, list[Scale]] = field(default_factory=dict)
    reach: float = TWO_BITS

    def fit(self, pictures: Iterable[np.ndarray]) -> Self:
        """Learn the fewest scales that hold these results of `colours`."""
        found = [(_kind(each), *intensity_range(each)) for each in pictures if _kind(each)]
        scales: dict[str, list[Scale]] = {}
        for kind, black, white in sorted(found, key=lambda each: -each[2]):
            known = scales.setdefault(kind, [])
            if known and known[-1][1] <= self.reach * white:
                known[-1] = min(black, known[-1][0]), known[-1][1]
            else:
                known.append((black, white))
        return replace(self, scales=scales)

    def colours(self, raster: Raster) -> np.ndarray:
        """Return the chosen bands, (h, w, 1) or (h, w, 3). Of many, some must have been chosen."""
        if self.bands is None and (n := raster.values.shape[2]) > 4 and not raster.is_rgb:
            raise ValueError(f"has {n} bands: choose three with bands= (--bands)")
        return raster.colours(self.bands)

    def scale(self, colours: np.ndarray) -> Scale:
        """Return the learned scale that suits a picture or a sample of it, or else its own."""
        own = intensity_range(colours)
        for black, white in reversed(self.scales.get(_kind(colours), ())):
            if own[1] <= white <= self.reach * own[1]:
                return black, white
        for black, white in self.scales.get(_kind(colours), [])[:1]:
            # Clouds or glints that training lacked are clipped, so that the rest looks the same.
            step = sample_step(*colours.shape[:2])
            if own[1] > white and np.mean(colours[::step, ::step] > white) < 0.5:
                return black, white
        return own

    def image(self, raster: Raster) -> Image.Image:
        """Return the 8-bit picture."""
        colours = self.colours(raster)
        return raster.image(colours, self.scale(colours), self.bands)


def _kind(colours: np.ndarray) -> str:
    """Name the pictures that may share a scale; nothing for those whose scale is certain."""
    if colours.dtype in (np.uint8, bool):
        return ""
    return "float" if colours.dtype.kind == "f" else "integer"
