"""The numbers that a picture stores, and the choice of the bands that become its colours."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from PIL import Image

from .tones import to_bytes

#: The numbers of one or three bands, counted from 1; a function of all bands; or the first three.
Bands = Sequence[int] | Callable[[np.ndarray], np.ndarray] | None
Scale = tuple[float, float]


@dataclass(frozen=True)
class Raster:
    """A picture, or a window of one, before it is reduced to 8-bit RGB.

    Attributes
    ----------
    values : (h, w, B) array of any number type
    is_rgb : bool
        Whether the file says that the first bands are red, green and blue.
    has_alpha : bool
        Whether the last band is opacity.
    no_data : float
        The value that stands for missing data, as NaN always does.
    inverted : bool
        Whether 0 is white.
    profile : bytes or None
        Its ICC profile.
    """

    values: np.ndarray
    is_rgb: bool = False
    has_alpha: bool = False
    no_data: float = math.nan
    inverted: bool = False
    profile: bytes | None = None

    @classmethod
    def of(cls, array: Any, any_bands: bool = False) -> Self:
        """Wrap an (H, W) or (H, W, B) array. Unless `any_bands`, it is grey or RGB, with alpha."""
        values = np.asarray(array)
        values = values[..., None] if values.ndim == 2 else values
        n_bands = values.shape[2] if values.ndim == 3 else 0
        if not n_bands or (n_bands > 4 and not any_bands) or values.dtype.kind not in "buif":
            raise ValueError(
                f"expected numbers of shape (H, W) or (H, W, 3), not {values.dtype} "
                f"{np.shape(array)}" + "; of more bands, choose some with bands=" * (n_bands > 4)
            )
        return cls(values, has_alpha=n_bands in (2, 4) and not any_bands)

    def turned(self, orientation: int) -> Self:
        """Apply an EXIF orientation."""
        values = self.values.swapaxes(0, 1) if 5 <= orientation <= 8 else self.values
        flips = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}.get(orientation, ())
        return replace(self, values=np.flip(values, flips))

    def missing(self) -> np.ndarray:
        """Return the (h, w) pixels that are wholly transparent, or have no data in any band."""
        bands = self.values[..., : self.values.shape[2] - self.has_alpha]
        missing = np.logical_and.reduce([self._blank(band) for band in np.moveaxis(bands, 2, 0)])
        return missing | (self.values[..., -1] == 0) if self.has_alpha else missing

    def colours(self, bands: Bands = None) -> np.ndarray:
        """Return the (h, w, 1) or (h, w, 3) numbers to show, with 0 where data is missing."""
        values = self.values
        if not math.isnan(self.no_data):
            values = np.where(self.missing()[..., None], values.dtype.type(0), values)
        n_bands = values.shape[2]
        if bands is None:
            return values[..., : 3 if n_bands - self.has_alpha >= 3 else 1]
        if not callable(bands):
            if max(bands) > n_bands:
                raise ValueError(f"has no band {max(bands)}, but only {n_bands}")
            return values[..., np.subtract(bands, 1)]
        shown = np.atleast_3d(bands(values))
        if shown.shape not in [(*values.shape[:2], n) for n in (1, 3)]:
            raise ValueError(
                f"bands must turn an array of shape {values.shape} into one or three numbers for "
                f"each pixel, but gave shape {shown.shape}"
            )
        return shown

    def image(self, colours: np.ndarray, scale: Scale | None, bands: Bands = None) -> Image.Image:
        """Return the result of `colours` as an 8-bit picture; by default on its own scale."""
        pixels = to_bytes(colours, scale)
        if self.inverted and bands is None:
            pixels = 255 - pixels
        if self.has_alpha and bands is None:  # chosen bands may well include the last
            pixels = np.dstack([pixels, to_bytes(self.values[..., -1])])
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        image.info["icc_profile"] = self.profile if bands is None else None
        return image

    def _blank(self, band: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):  # a mark may be too large for the band's type
            return (band == self.no_data) | (band != band)


def check_bands(bands: Any) -> None:
    """Refuse a bad value of the parameter `bands`."""
    if bands is None or callable(bands):
        return
    numbers = list(bands) if isinstance(bands, list | tuple | np.ndarray) else []
    if len(numbers) not in (1, 3) or not all(
        isinstance(n, Integral) and int(n) >= 1 for n in numbers
    ):
        raise ValueError(
            "bands must be the numbers of three bands, or of one, counted from 1 as in (4, 3, 2); "
            f"or a function; not {bands!r}."
        )
