"""From the numbers that a picture stores to 8-bit sRGB: intensity scales and colour profiles."""

import io
import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

_OUTLIERS = 0.001  # the share of pixels at each end that cannot change the scale
_SAMPLE = 1_000_000  # pixels that are enough to find it
_WHITES = [2**bits - 1 for bits in (1, 8, 10, 11, 12, 13, 14, 16)]
# What maps and scans store where they have no data.
_NO_DATA = np.array([-9999, -32768, np.finfo(np.float32).min, np.finfo(np.float64).min])


def intensity_range(pixels: ArrayLike) -> tuple[float, float]:
    """Return the values that become black and white when a picture is reduced to 8 bits.

    White is the top of the first usual range that holds the picture: that of 1, 8, 10 to 14, or 16
    bits for integers, and 1 or 255 for floating point. If none fits, it is the picture's own top.
    Black is 0, unless the picture has negative values. The brightest and darkest thousandth of the
    pixels are not counted, so hot pixels do not change the scale. Nor do marks for missing
    data, such as -9999.

    Parameters
    ----------
    pixels : array of shape (H, W) or (H, W, C)
        Without an alpha channel. For a huge picture, a sample of its pixels will do.

    Returns
    -------
    black, white : float
        Pass these to `as_rgb` to put several pictures, or windows of one, on the same scale.

    Examples
    --------
    >>> import numpy as np
    >>> from mimseg.io import intensity_range
    >>> twelve_bits = np.full((32, 32), 3000, np.uint16)
    >>> twelve_bits[0, 0] = 65535
    >>> intensity_range(twelve_bits)
    (0.0, 4095.0)
    """
    pixels = np.atleast_3d(pixels)
    if pixels.dtype == np.uint8:
        return 0.0, 255.0
    step = sample_step(*pixels.shape[:2])
    sample = np.nan_to_num(pixels[::step, ::step].astype(np.float64), posinf=0, neginf=0)
    sample[np.isin(sample, _NO_DATA)] = 0
    # One contiguous plane for each channel, which NumPy reduces far faster.
    planes = np.ascontiguousarray(sample.reshape(-1, sample.shape[2]).T)
    skipped = math.ceil(_OUTLIERS * planes.shape[1]) if planes.shape[1] >= 64 else 0
    low = np.partition(planes.min(axis=0), skipped)[skipped]
    high = np.partition(planes.max(axis=0), -1 - skipped)[-1 - skipped]
    if high == low == 0:  # a few spots on black are the picture, not outliers
        high = planes.max()
    if pixels.dtype.kind == "f":
        white = 1 if high <= 1 else 255 if 32 < high <= 255 else high
    else:
        white = next((top for top in _WHITES if high <= top), high)
    return float(min(low, 0)), float(white)


def sample_step(height: int, width: int) -> int:
    """Return the distance between the rows and columns that `intensity_range` looks at."""
    return math.ceil(math.sqrt(height * width / _SAMPLE))


def to_bytes(pixels: np.ndarray, scale: tuple[float, float] | None = None) -> np.ndarray:
    """Map `scale`, by default the picture's `intensity_range`, to 0..255. NaN counts as 0."""
    black, white = scale or intensity_range(pixels)
    if pixels.dtype == np.uint8 and (black, white) == (0, 255):
        return pixels
    if not black < white:
        raise ValueError(f"scale must be (black, white), the lower first, not {scale}")
    with np.errstate(over="ignore"):  # what becomes infinite is clipped below
        values = pixels.astype(np.float32)
    values[np.isnan(values)] = 0
    values.clip(black, white, out=values)
    values -= black
    values *= 255 / (white - black)
    return np.rint(values, out=values).astype(np.uint8)


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Convert an RGB or CMYK picture to sRGB, by its ICC profile if it has one."""
    if profile and (transform := _transform(profile, image.mode)):
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(16)  # the photos from one camera share a profile
def _transform(profile: bytes, mode: str) -> Any:
    """Return the transform from a profile to sRGB, or None if there is nothing to do."""
    from PIL import ImageCms

    try:
        screen = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), screen, mode, "RGB")
    except ImageCms.PyCMSError:
        return None  # viewers too ignore a profile that is damaged, or is for another mode
    if mode == "RGB":
        # sRGB profiles go by many names, so tell one by what it does.
        colours = (np.indices((6, 6, 6)).reshape(3, 1, -1).T * 40 + 30).astype(np.uint8)
        moved = np.asarray(transform.apply(Image.fromarray(colours)), int) - colours
        return transform if np.abs(moved).max() > 2 else None
    return transform
