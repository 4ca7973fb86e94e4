"""Optical flow between neighbouring frames, and tracks chained from it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float32]
MIN_SIDE = 32  # of what DIS flow accepts
SMALL_PIXELS = 640 * 360
MAX_PIXELS = 960 * 540


def reduced(image: NDArray[Any]) -> NDArray[Any]:
    """Shrink a large frame to the resolution at which flow is computed."""
    scale = (MAX_PIXELS / (image.shape[0] * image.shape[1])) ** 0.5
    return image if scale >= 1 else cv2.resize(image, None, None, scale, scale, cv2.INTER_AREA)


def flow(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> Floats:
    """Return the (H, W, 2) motion of each pixel of one RGB frame to its place in another."""
    height, width = first.shape[:2]
    # DIS matches patches of 8 pixels, too coarse for thin objects in a small frame.
    zoom = max(2 if height * width <= SMALL_PIXELS else 1, -(-MIN_SIDE // min(height, width)))
    a, b = (
        cv2.resize(cv2.cvtColor(f, cv2.COLOR_RGB2GRAY), None, None, zoom, zoom, cv2.INTER_CUBIC)
        for f in (first, second)
    )
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    dis.setFinestScale(0)
    dis.setPatchStride(4)
    dis.setGradientDescentIterations(16)
    dis.setVariationalRefinementIterations(2)
    dis.setVariationalRefinementAlpha(5)
    return cv2.resize(dis.calc(a, b, None), (width, height), interpolation=cv2.INTER_AREA) / zoom  # type: ignore[call-overload]


def pixel_grid(shape: tuple[int, ...]) -> Floats:
    """Return the (H, W, 2) coordinates, x then y, of every pixel."""
    return np.ascontiguousarray(np.indices(shape[:2], np.float32)[::-1].transpose(1, 2, 0))


def sample(layer: NDArray[Any], places: Floats, nearest: bool = False) -> NDArray[Any]:
    """Read a layer at (H, W, 2) places; the border continues outwards."""
    method = cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR
    return cv2.remap(layer, places, None, method, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


def inside(places: Floats, shape: tuple[int, ...] = ()) -> NDArray[np.bool_]:
    """Return which places are within a frame; by default, one of their own height and width."""
    height, width = (shape or places.shape)[:2]
    x, y = places[..., 0], places[..., 1]
    return (x >= -0.5) & (x <= width - 0.5) & (y >= -0.5) & (y <= height - 0.5)


@dataclass
class Hop:
    """The optical flow from a frame to its neighbour.

    Attributes
    ----------
    places : (H, W, 2) array
        Where each pixel is in the neighbour, x then y.
    miss : (H, W) array
        The forward-backward error in pixels. It is large where the pixel is hidden in the
        neighbour, or the flow is wrong.
    """

    places: Floats
    miss: Floats


def hops(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> tuple[Hop, Hop]:
    """Return the hops from `first` to `second`, and back."""
    grid, there, back = pixel_grid(first.shape), flow(first, second), flow(second, first)

    def hop(there: Floats, back: Floats) -> Hop:
        error = there + sample(back, grid + there)
        return Hop(grid + there, np.hypot(error[..., 0], error[..., 1]))

    return hop(there, back), hop(back, there)


def follow(chain: Iterable[Hop]) -> Iterator[Floats]:
    """Yield where each pixel of a frame is after each of a chain of hops."""
    places = None
    for hop in chain:
        places = hop.places if places is None else sample(hop.places, places)
        yield places
