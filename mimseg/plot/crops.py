"""Choosing and cropping the regions that plots and the report show as examples of a class."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..io import load_photos
from ..io.masks import resize_mask
from ..runtime.threads import thread_map

if TYPE_CHECKING:
    from ..results import Look, Segmentation, Segmentations

_CROP_SIDE = 128  # pixels
_CONTEXT = 4  # how far the crop of a point reaches, in superpixels


def confidences(result: Segmentation) -> dict[int, tuple[float, float]]:
    """Return, for each class in a photo, its share of the area and its mean probability there."""
    own = result.probabilities[np.arange(len(result.labels)), result.labels]
    areas = np.bincount(result.labels, result.areas)
    sums = np.bincount(result.labels, result.areas * own)
    return {c: (float(areas[c]), float(sums[c] / areas[c])) for c in np.flatnonzero(areas).tolist()}


def extremes(values: dict[int, float], n: int) -> tuple[list[int], list[int]]:
    """Return up to `n` keys with the highest values, and up to `n` others with the lowest."""
    ranked = sorted(values, key=lambda key: -values[key])
    top = min(n, (len(ranked) + 1) // 2)
    return ranked[:top], ranked[top:][::-1][:n]


def spotlight(photo: np.ndarray, region: np.ndarray, side: int = 160) -> np.ndarray:
    """Crop a photo around a boolean region, dim the rest, and scale it to `side` pixels."""
    import cv2

    region = np.ascontiguousarray(resize_mask(region, photo.shape[:2]), np.uint8)
    x, y, width, height = cv2.boundingRect(region)
    span = max(1.3 * width, 1.3 * height, max(region.shape) / 4)
    window = []
    for centre, length in zip((y + height / 2, x + width / 2), region.shape, strict=True):
        start = int(np.clip(centre - span / 2, 0, max(0, length - span)))
        window.append(slice(start, start + int(np.ceil(span))))
    photo, region = photo[tuple(window)], region[tuple(window)]
    size = [max(1, round(length * side / max(region.shape))) for length in region.shape[::-1]]
    photo = cv2.resize(photo, size, interpolation=cv2.INTER_AREA)
    region = (cv2.resize(region * 255, size, interpolation=cv2.INTER_LINEAR) > 127).view(np.uint8)
    photo[region == 0] //= 3
    photo[cv2.dilate(region, np.ones((3, 3), np.uint8)) > region] = 255
    return photo


def look_crops(
    model: Any, images: Sequence[Any], looks: Sequence[Look], results: Segmentations
) -> list[list[np.ndarray]]:
    """Return a picture of each point of each look, given the training photos and their results."""
    wanted = defaultdict(list)
    for photo, x, y in (point for look in looks for point in look.points):
        wanted[photo].append((x, y))

    def crop(i: int) -> dict[tuple[int, int, int], np.ndarray]:
        superpixels = results.superpixels[i].unpack()
        photo = load_photos(images[i : i + 1], max(superpixels.shape), 1, model.pipeline_.reading)
        places = np.add(wanted[i], 0.5)[:, ::-1] / results.sizes[i] * superpixels.shape
        n_superpixels = results.offsets[i + 1] - results.offsets[i]
        reach = round(_CONTEXT * (superpixels.size / n_superpixels) ** 0.5)
        return {
            (i, *point): _outlined(photo[0], superpixels, place, reach)
            for point, place in zip(wanted[i], places.astype(int), strict=True)
        }

    crops = {k: v for some in thread_map(crop, wanted, model.n_jobs) for k, v in some.items()}
    return [[crops[point] for point in look.points] for look in looks]


def _outlined(
    photo: np.ndarray, superpixels: np.ndarray, place: np.ndarray, reach: int
) -> np.ndarray:
    """Crop a photo to `reach` pixels around a (row, column), and outline the superpixel there."""
    import cv2

    firsts = np.clip(place - reach, 0, np.maximum(np.subtract(superpixels.shape, 2 * reach), 0))
    window = tuple(slice(first, first + 2 * reach) for first in firsts)
    region = (superpixels[window] == superpixels[tuple(place)]).view(np.uint8)
    size = [max(1, round(n * _CROP_SIDE / max(region.shape))) for n in region.shape[::-1]]
    picture = cv2.resize(photo[window], size, interpolation=cv2.INTER_LINEAR)
    region = (cv2.resize(region * 255, size) > 127).view(np.uint8)
    # Yellow with a dark rim shows on any colour.
    for width, colour in ((7, (0, 0, 0)), (5, (255, 230, 0))):
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width))
        picture[cv2.dilate(region, disc) > region] = colour
    return picture
