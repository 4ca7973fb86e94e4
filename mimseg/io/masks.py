"""Masks as arrays of class indices, and as PNG files that viewers show in colour."""

import colorsys
import io
import zlib
from functools import cache

import numpy as np
from PIL import Image

from ..runtime.files import PathLike, atomic_write
from .images import Source, open_image, orientation, turn

VOID = -1

_FIRST_COLOURS = (
    "4e9bd8 f28e2b 59b24f e15759 a273d1 f2d13c 3fc7c0 f58fc2 9c6b4a b7d957 "
    "2f55a4 ffc08a 1f7a4d 9e2240 d3c2f5 8a8a1f a8e1f5 c935b0 c9c9c2 5b3a82"
)


@cache
def _colours(n: int) -> bytes:
    colours = dict.fromkeys(bytes.fromhex(code) for code in _FIRST_COLOURS.split())
    step = 0
    while len(colours) < n:
        step += 1  # irrational steps keep hue, saturation and value spread out
        hsv = step * 0.618034 % 1, 0.4 + step * 0.754878 % 1 * 0.6, 0.5 + step * 0.56984 % 1 / 2
        colours[bytes(round(255 * value) for value in colorsys.hsv_to_rgb(*hsv))] = None
    return b"".join(list(colours)[:n])


def palette(n: int) -> np.ndarray:
    """Return the colours of the first `n` classes, of shape (n, 3) and type uint8.

    All differ, and none is black, which stands for void.

    Examples
    --------
    >>> from mimseg.io import palette
    >>> palette(2).tolist()
    [[78, 155, 216], [242, 142, 43]]
    """
    return np.frombuffer(_colours(n), np.uint8).reshape(n, 3).copy()


def read_values(path: Source, colours: bool = False) -> np.ndarray:
    """Return what a mask file stores: (H, W) indices or grey levels, or (H, W, 3) colours."""
    with open_image(path) as image:
        image = turn(image, orientation(image))
        if image.mode in ("1", "LA"):
            image = image.convert("L")
        elif image.mode == "RGBA":  # drawn on a transparent layer, which counts as black
            image = Image.composite(image, Image.new("RGBA", image.size), image.getchannel("A"))
        indexed = len(image.getbands()) == 1 and not colours
        return np.asarray(image if indexed else image.convert("RGB"))


def read_bitmap(path: Source) -> np.ndarray:
    """Read a picture of one object as booleans: true where it is neither black nor transparent."""
    values = read_values(path)
    return (values if values.ndim == 2 else values[..., 0] | values[..., 1] | values[..., 2]) != 0


def read_mask(path: PathLike) -> np.ndarray:
    """Read the class indices in a palette or grey picture.

    Parameters
    ----------
    path : path

    Returns
    -------
    ndarray of shape (H, W), int16
        255 in an 8-bit file and 65535 in a 16-bit one become `VOID`. In masks that hold only 0
        and 255, the 255 is an object; `mimseg.load_dataset` tells from the whole folder.

    Examples
    --------
    >>> import numpy as np
    >>> from PIL import Image
    >>> from mimseg.io import read_mask
    >>> Image.fromarray(np.array([[0, 15, 255]], np.uint8)).save("grey.png")
    >>> read_mask("grey.png").tolist()
    [[0, 15, -1]]
    """
    values = read_values(path)
    if values.ndim == 3:
        if (values != values[..., :1]).any():
            raise ValueError(f"{path}: holds colours, where class indices were expected")
        values = values[..., 0]
    void = values == (255 if values.dtype == np.uint8 else 65535)
    if values.dtype.kind == "f" or ((values > np.int16(32767)) & ~void).any():
        raise ValueError(f"{path}: holds values that are not class indices")
    mask = values.astype(np.int16)
    mask[void] = VOID
    return mask


def write_mask(path: PathLike, mask: np.ndarray, n_classes: int) -> None:
    """Write a mask as a PNG, replacing any file at `path`.

    The file has no origin, so it counts as a true label. Write predictions with `export`.

    Parameters
    ----------
    path : path
    mask : ndarray of shape (H, W)
        Class indices, or `VOID`.
    n_classes : int
        Up to 255 classes give a palette PNG with 255 for void; more give 16-bit grey with 65535.

    Examples
    --------
    >>> import numpy as np
    >>> from mimseg.io import read_mask, write_mask
    >>> write_mask("mask.png", np.array([[0, 1, -1]]), n_classes=2)
    >>> read_mask("mask.png").tolist()
    [[0, 1, -1]]
    """
    data = encode_mask(stored_values(mask, n_classes))
    with atomic_write(path) as temporary:
        temporary.write_bytes(data)


def stored_values(mask: np.ndarray, n_classes: int) -> np.ndarray:
    """Return a mask as a file stores it: unsigned, with the largest value for `VOID`."""
    return check_mask(mask, n_classes, "mask").astype(np.uint8 if n_classes <= 255 else np.uint16)


def encode_mask(values: np.ndarray) -> bytes:
    """Encode the result of `stored_values` as a PNG."""
    image = Image.fromarray(values)
    if values.dtype == np.uint8:
        image.putpalette(_colours(255) + bytes(3))
    image.save(buffer := io.BytesIO(), "PNG", compress_type=zlib.Z_RLE)
    return buffer.getvalue()


def check_mask(mask: np.ndarray, n_classes: int, name: str) -> np.ndarray:
    """Return `mask` as an array, or raise an error that calls it `name` if it is no valid mask."""
    mask = np.asarray(mask)
    if mask.ndim != 2 or mask.dtype.kind not in "biu" or not mask.size:
        raise ValueError(f"{name} must be integers of shape (H, W), not {mask.dtype} {mask.shape}")
    low, high = int(mask.min()), int(mask.max())
    if low < VOID or high >= n_classes:
        raise ValueError(
            f"{name} holds {low if low < VOID else high}, but there are {n_classes} classes "
            f"(void is {VOID})"
        )
    return mask.view(np.uint8) if mask.dtype == bool else mask


def runs(*arrays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and length of each stretch over which none of some flat arrays changes."""
    change = np.zeros(len(arrays[0]), bool)
    change[0] = True
    for array in arrays:
        change[1:] |= array[1:] != array[:-1]
    starts = np.flatnonzero(change)
    return starts, np.diff(starts, append=len(change))


def values_in(mask: np.ndarray) -> np.ndarray:
    """Return the sorted values in a mask, much faster than by sorting its pixels."""
    flat = mask.ravel()
    return np.unique(flat[runs(flat)[0]])


def pack_colours(colours: np.ndarray) -> np.ndarray:
    """Turn (..., 3) colours into one number each, 0xRRGGBB."""
    colours = np.asarray(colours, np.int32)
    return colours[..., 0] << 16 | colours[..., 1] << 8 | colours[..., 2]


def relabel(values: np.ndarray, indices: dict[int, int]) -> np.ndarray:
    """Map stored values or packed colours to class indices; any other value becomes `VOID`."""
    flat = values.ravel()
    starts, lengths = runs(flat)
    found, inverse = np.unique(flat[starts], return_inverse=True)
    table = np.array([indices.get(value, VOID) for value in found.tolist()], np.int16)
    return np.repeat(table[inverse], lengths).reshape(values.shape)


def resize_mask(mask: np.ndarray, shape: tuple[int, ...] | list[int]) -> np.ndarray:
    """Resize a mask by taking the label nearest to the centre of each new pixel."""
    if mask.shape == tuple(shape):
        return mask
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in zip(mask.shape, shape, strict=True)
    )
    return mask.take(columns, axis=1).take(rows, axis=0)


def fill_from_nearest(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Give every pixel of (H, W) `values` that of the nearest pixel at which `known` is true."""
    from scipy import ndimage

    nearest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    return values[tuple(nearest)]
