"""What the runtimes share: a network that is converted once, and kept in the user's cache."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict
from functools import lru_cache, partial

import cv2
import numpy as np
from PIL import Image

from ...runtime.cache import AUTO, Arrays, cached
from ...runtime.threads import serial_blas
from .checkpoints import Architecture, identity, read_checkpoint
from .conversion import Weights

RECIPE = 1  # raise it when tokens change by more than rounding, to leave cached ones behind


class ConvertedNetwork(ABC):
    """DINOv2, ready to run on one photo per thread.

    That is faster than splitting each product, and gives the same bits for any number of threads.

    Parameters
    ----------
    model : str
        A name on the model hub, or an absolute folder.
    layout : str
        Names what `_converted` returns. Change it with that, to leave cached networks behind.

    Attributes
    ----------
    architecture : Architecture
    """

    def __init__(self, model: str, layout: str) -> None:
        key = RECIPE, identity(model), layout
        self._arrays = cached(AUTO, "networks", key, partial(self._convert, model))
        self.architecture = Architecture(**json.loads(self._arrays["architecture"].tobytes()))
        resize = _resize_smoothly if self.architecture.has_registers else _resize
        self._positions = lru_cache(16)(partial(resize, self._arrays["positions"]))

    def start(self) -> Callable[[np.ndarray], np.ndarray]:
        """Start the runtime; return a function from (H, W, 3) uint8 pixels to (h, w, D) tokens.

        The pixels must be a whole number of patches high and wide.
        """
        return partial(self._tokens, self._started())

    @abstractmethod
    def _converted(self, weights: Weights) -> Arrays:
        """Return the layers in the runtime's own form."""

    @abstractmethod
    def _started(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """Return a function from patches and their positions to all tokens, with a row for each."""

    def _tokens(self, run: Callable, pixels: np.ndarray) -> np.ndarray:
        side = self.architecture.patch_size
        rows, columns = pixels.shape[0] // side, pixels.shape[1] // side
        patches = pixels.reshape(rows, side, columns, -1).swapaxes(1, 2).reshape(rows * columns, -1)
        tokens = run(patches, self._positions(rows, columns).reshape(rows * columns, -1))
        return tokens[-rows * columns :].reshape(rows, columns, -1)

    @serial_blas()
    def _convert(self, model: str) -> Arrays:
        architecture, tensors, epsilon = read_checkpoint(model)
        try:
            weights = Weights(tensors, architecture.n_heads, epsilon)
            arrays = self._converted(weights) | {"positions": weights.positions()}
        except KeyError as error:
            raise ValueError(f"The weights of {model!r} lack the tensor {error}.") from error
        described = np.frombuffer(json.dumps(asdict(architecture)).encode(), np.uint8)
        return arrays | {"architecture": described}


def _resize(grid: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Resize a square grid of vectors as torch's bicubic interpolation does."""
    axis = np.eye(len(grid), dtype=np.float32)
    down, across = (
        cv2.resize(axis, (len(grid), n), interpolation=cv2.INTER_CUBIC) for n in (rows, columns)
    )
    return across @ np.tensordot(down, grid, 1)


def _resize_smoothly(grid: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Resize a square grid of vectors as torch's antialiased bicubic interpolation does."""
    axis = Image.fromarray(np.eye(len(grid), dtype=np.float32))
    down, across = (
        np.asarray(axis.resize((len(grid), n), Image.Resampling.BICUBIC)) for n in (rows, columns)
    )
    return across @ np.tensordot(down, grid, 1)
