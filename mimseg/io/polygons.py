"""Objects as polygons with few enough corners to edit, and back.

Corners are the integer x and y of pixels, and a polygon includes the pixels on its outline, as in
OpenCV and Pillow. The polygon formats have neither holes nor objects in several pieces, so such
rings are joined by *bridges*: edges that are walked there and back, and so enclose nothing.
"""

from collections.abc import Sequence

import numpy as np

from .instances import Instance

# The share of pixels that a polygon may get wrong: of its object, and of all in the photo.
_OBJECT_ERROR, _PHOTO_ERROR = 0.04, 0.006
# How far an edge may stray from the outline, in units of the square root of the object's area.
_TOLERANCES = 0.04 * 0.84 ** np.arange(22)


def polygons(objects: Sequence[Instance]) -> list[list[np.ndarray]]:
    """Return each object of a photo as an (n, 2) polygon for each of its pieces, largest first."""
    covered = sum(each.area / np.prod(each.size) for each in objects)
    error = min(_OBJECT_ERROR, _PHOTO_ERROR / covered) if objects else 0
    return [[piece + each.corner for piece in _pieces(each.crop, error)] for each in objects]


def bridged(rings: Sequence[np.ndarray]) -> np.ndarray:
    """Join (n, 2) rings into one polygon, by the shortest bridge from the first to each other.

    The far end of a bridge is given twice, which tells it from a part that is one pixel wide.
    """
    from scipy.spatial import KDTree

    main, *others = rings
    if not others:
        return main
    tree, parts = KDTree(main), [[corner] for corner in main[:, None]]
    for ring in others:
        distances, nearest = tree.query(ring)
        start = int(distances.argmin())
        end = ring[[start]]
        parts[nearest[start]] += [end, np.roll(ring, -start, axis=0), end, main[[nearest[start]]]]
    return np.concatenate([part for group in parts for part in group])


def unbridged(polygon: np.ndarray) -> list[np.ndarray]:
    """Split an (n, 2) integer polygon into rings again, leaving out the bridges of `bridged`."""
    path: list[tuple[int, ...]] = []
    rings, crossed = [], dict[tuple, int]()  # for each edge, the place in `path` of its end
    for corner in map(tuple, polygon.tolist()):
        far = crossed.get((corner, path[-1]), 0) if path else 0
        if far and path[far - 1 : far + 2] == [corner, path[-1], path[-1]]:
            rings.append(path[far:])
            del path[far:]
            continue
        if path and corner != path[-1]:
            crossed[path[-1], corner] = len(path)
        path.append(corner)
    return [np.array(ring, np.int32) for ring in (path, *rings)]


def fill(rings: Sequence[np.ndarray], size: Sequence[int]) -> np.ndarray:
    """Return the (h, w) pixels that lie on some int32 rings, or inside an odd number of them."""
    import cv2

    return cv2.fillPoly(np.zeros(size, np.uint8), list(rings), (1,)).view(bool)


def _pieces(crop: np.ndarray, error: float) -> list[np.ndarray]:
    """Trace an object's outlines, and simplify them as far as the allowed error permits."""
    import cv2

    pixels, area = np.ascontiguousarray(crop).view(np.uint8), np.count_nonzero(crop)
    contours, tree = cv2.findContours(pixels, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings = exact = [contour[:, 0] for contour in contours]
    for tolerance in _TOLERANCES * np.sqrt(area):
        simple = [cv2.approxPolyDP(ring, tolerance, True)[:, 0] for ring in exact]
        if np.count_nonzero(fill(simple, crop.shape) != crop) <= error * area:
            rings = simple
            break
    rings = [np.resize(ring, (max(3, len(ring)), 2)) for ring in rings]  # the least that tools take
    parents = tree[0, :, 3]
    outer = sorted(np.flatnonzero(parents < 0), key=lambda i: -cv2.contourArea(exact[i]))
    return [bridged([rings[j] for j in (i, *np.flatnonzero(parents == i))]) for i in outer]
