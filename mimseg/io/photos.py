"""A collection of photos at working size, checked before the long work starts."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageOps

from .bands import Raster
from .files import read_all
from .images import ImageFiles, as_rgb, open_image, raster_of, read_reduced, reduce_image
from .lazy import LazySequence
from .limits import check_size
from .reading import Reading

MEMORY_BUDGET = 600_000_000
_SAMPLED_PHOTOS = 64  # enough to learn a collection's intensity scales from


class Photos(LazySequence[np.ndarray]):
    """Photos at working size, as `load_photos` returns them.

    ``photos[i]`` is upright, C-contiguous, of shape (h, w, 3) and type uint8. The arrays are shared
    between callers and threads, so do not modify them.
    """

    def __init__(self, sizes: ArrayLike, read: Callable[[int], np.ndarray]) -> None:
        self._sizes = np.array(sizes, np.int64).reshape(-1, 2)
        super().__init__(len(self._sizes), read)

    @property
    def sizes(self) -> np.ndarray:
        """The full upright height and width of each photo, of shape (n, 2)."""
        return self._sizes[self._indices]


def load_photos(
    images: Iterable[Any],
    max_side: int | None,
    n_jobs: int | None = -1,
    reading: Reading | None = None,
) -> Photos:
    """Read photos at working size, so that unreadable ones are found before the long work.

    As many as fit in 600 MB stay in memory. The rest are read again when they are asked for.

    Parameters
    ----------
    images : sequence of paths or arrays
        Arrays may be grey, RGB or RGBA, of any number type. Torch's tensors may have their channels
        first.
    max_side : int or None
        Larger photos are reduced until their longer side is this; none is enlarged.
    n_jobs : int, default -1
        The number of threads; -1 is one for each core.
    reading : Reading, optional
        A model's bands and intensity scales. By default, each is read as by `read_image`.

    Returns
    -------
    Photos

    Raises
    ------
    ValueError
        Naming every photo that cannot be read.

    Examples
    --------
    >>> import numpy as np
    >>> from mimseg.io import load_photos
    >>> photos = load_photos([np.zeros((480, 640), np.uint8)], max_side=64)
    >>> photos[0].shape, photos.sizes.tolist()
    ((48, 64, 3), [[480, 640]])
    """
    sources = as_sources(images)
    kept: dict[int, np.ndarray] = {}
    lock, room = threading.Lock(), MEMORY_BUDGET

    def read_and_keep(i: int) -> tuple[int, ...]:
        nonlocal room
        try:
            photo, size = read_photo(sources[i], max_side, reading)
        except ValueError as error:
            named = isinstance(sources[i], str | os.PathLike)
            raise (error if named else ValueError(f"images[{i}]: {error}")) from None
        with lock:
            if photo.nbytes <= room:
                room -= photo.nbytes
                kept[i] = photo
        return size

    sizes = read_all(read_and_keep, range(len(sources)), "images", n_jobs)
    return Photos(sizes, partial(_kept_or_read, kept, sources, max_side, reading))


def read_photo(
    photo: Any, max_side: int | None, reading: Reading | None = None
) -> tuple[np.ndarray, tuple[int, ...]]:
    """Read a file, array or Pillow image at a bounded size. Also return its full size."""
    photo = _from_tensor(photo)
    if isinstance(photo, str | bytes | os.PathLike):
        return read_reduced(photo, max_side, reading)
    if reading and (raster := _raster(photo, reading)) is not None:
        return reduce_image(reading.image(raster), max_side)
    if isinstance(photo, Image.Image):
        return reduce_image(ImageOps.exif_transpose(photo), max_side)
    return as_rgb(photo, max_side), np.shape(photo)[:2]


def fit_reading(reading: Reading, sources: Sequence[Any]) -> Reading:
    """Learn the intensity scales of a collection from a sample of its photos."""

    def colours() -> Iterator[np.ndarray]:
        for i in range(0, len(sources), len(sources) // _SAMPLED_PHOTOS + 1):
            with suppress(ValueError, OSError):  # `load_photos` names every such photo
                if (raster := _raster(sources[i], reading)) is not None:
                    yield reading.colours(raster)

    return reading.fit(colours())


def _raster(photo: Any, reading: Reading) -> Raster | None:
    """Return a photo's numbers, unless it is an 8-bit one of which no bands are to be chosen."""
    if isinstance(photo, str | bytes | os.PathLike):
        with open_image(photo) as image:
            return raster_of(image, photo, reading)
    if isinstance(photo, Image.Image):
        return raster_of(ImageOps.exif_transpose(photo), None, reading)
    raster = Raster.of(_from_tensor(photo), any_bands=reading.bands is not None)
    check_size(*raster.values.shape)
    return None if reading.bands is None and raster.values.dtype == np.uint8 else raster


def _from_tensor(photo: Any) -> Any:
    """Return a torch tensor as an array with its channels last, and any other photo as it is."""
    if not _is_tensor(photo):
        return photo
    photo = photo.detach().cpu()
    array = (photo.float() if photo.is_floating_point() else photo).numpy()
    return array.transpose(1, 2, 0) if _channels_first(array.shape) else array


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "detach")  # so that torch need not be imported


def _channels_first(shape: Sequence[int]) -> bool:
    return len(shape) == 3 and shape[0] < min(shape[1:]) and shape[2] > 4


def _kept_or_read(
    kept: dict[int, np.ndarray],
    sources: Sequence[Any],
    max_side: int | None,
    reading: Reading | None,
    i: int,
) -> np.ndarray:
    return kept[i] if i in kept else read_photo(sources[i], max_side, reading)[0]


def as_sources(images: Any) -> Sequence[Any]:
    """Return the file or array of each photo, in a sequence that can be read more than once."""
    if isinstance(images, ImageFiles):
        return images.paths
    if isinstance(images, str | bytes | os.PathLike):
        raise ValueError(
            "images must be a sequence of photos, not one path: pass [path], "
            "or mimseg.io.find_images(folder) for a folder"
        )
    shape: Any = getattr(images, "shape", ())
    has_channels = len(shape) == 3 and (shape[2] <= 4 or (_is_tensor(images) and shape[0] <= 4))
    if isinstance(images, Image.Image) or len(shape) == 2 or has_channels:
        raise ValueError("images must be a sequence of photos, not one photo: pass [image]")
    if isinstance(images, Mapping | set) or not isinstance(images, Iterable):
        raise ValueError(
            f"images must be a sequence of paths or arrays, not {type(images).__name__}"
        )
    return images if isinstance(images, Sequence) else list(images)
