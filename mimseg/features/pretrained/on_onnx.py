"""DINOv2 on ONNX Runtime: converted once, kept in the user's cache, and run a photo per thread."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import cache, cached_property, lru_cache, partial
from typing import Any

import cv2
import numpy as np
from PIL import Image

from ...runtime.cache import AUTO, Arrays, cached
from ...runtime.networks import onnx_runtime
from ...runtime.threads import serial_blas
from . import _attention
from .checkpoints import Architecture, identity, read_checkpoint

RECIPE = 1  # raise it when the conversion or the arithmetic changes, to leave old caches behind
CPU = "CPUExecutionProvider"


class OnnxNetwork:
    """A converted network. Any number of threads may call it at once.

    Parameters
    ----------
    model : str
        A name on the model hub, or an absolute folder.
    int8 : bool
        Whether to compute in 8-bit and 16-bit integers, in place of float32.
    provider : str
        One of ONNX Runtime's execution providers.

    Attributes
    ----------
    architecture : Architecture
    """

    def __init__(self, model: str, int8: bool, provider: str = CPU) -> None:
        key = RECIPE, identity(model), int8
        self._arrays = cached(AUTO, "networks", key, partial(_convert, model, int8))
        self.architecture = Architecture(**json.loads(self._arrays["architecture"].tobytes()))
        self._int8, self._provider = int8, provider
        resize = _resize_smoothly if self.architecture.has_registers else _resize
        self._positions = lru_cache(16)(partial(resize, self._arrays["positions"]))

    def start(self) -> Callable[[np.ndarray], np.ndarray]:
        """Start the runtime; return a function from (H, W, 3) uint8 pixels to (h, w, D) tokens.

        The pixels must be a whole number of patches high and wide.
        """
        return partial(self._tokens, self._parts, self._attend)

    def _tokens(self, parts: list[Any], attend: Callable, pixels: np.ndarray) -> np.ndarray:
        side = self.architecture.patch_size
        rows, columns = pixels.shape[0] // side, pixels.shape[1] // side
        patches = pixels.reshape(rows, side, columns, -1).swapaxes(1, 2).reshape(rows * columns, -1)
        positions = self._positions(rows, columns).reshape(rows * columns, -1)
        outputs = parts[0].run(None, {"patches": patches, "positions": positions})
        for part in parts[1:]:
            stream, qkv = outputs
            outputs = part.run(None, {"stream": stream, "attended": attend(qkv)})
        return outputs[0][-rows * columns :].reshape(rows, columns, -1).copy()

    @cached_property
    def _parts(self) -> list[Any]:
        n_parts = sum(name.startswith("part") for name in self._arrays)
        return [self._session(f"part{index}") for index in range(n_parts)]

    @cached_property
    def _attend(self) -> Callable[[np.ndarray], np.ndarray]:
        n_heads = self.architecture.n_heads
        dim = self.architecture.n_channels // n_heads
        if self._int8 and (kernels := _attention.kernels(dim)):
            return lambda qkv: _attention.attend(qkv.reshape(-1, 3, n_heads, dim), kernels[-1])
        session = self._session("attention")
        return lambda qkv: session.run(None, {"qkv": qkv[None]})[0][0]

    def _session(self, name: str) -> Any:
        runtime = onnx_runtime()
        options = runtime.SessionOptions()
        # One photo per thread is faster than splitting each product, and gives the same bits for
        # any number of threads.
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_pattern = False  # it would keep a plan for every size of photo
        _share_memory()
        options.add_session_config_entry("session.use_env_allocators", "1")
        return runtime.InferenceSession(self._arrays[name].tobytes(), options, [self._provider])


@cache
def _share_memory() -> None:
    """Give all parts one pool of working memory, which then stays in the processor's cache."""
    runtime = onnx_runtime()
    pool = runtime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = runtime.OrtMemoryInfo("Cpu", pool, 0, runtime.OrtMemType.DEFAULT)
    with suppress(RuntimeError):  # the program has registered one already
        runtime.create_and_register_allocator(memory, runtime.OrtArenaCfg({}))


@serial_blas()
def _convert(model: str, int8: bool) -> Arrays:
    from .conversion import convert  # onnx is slow to import, and is needed only this once

    architecture, tensors, epsilon = read_checkpoint(model)
    try:
        arrays = convert(tensors, architecture.n_heads, epsilon, int8)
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
