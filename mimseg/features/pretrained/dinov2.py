"""Frozen DINOv2 as a map from photos to grids of tokens."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from ...runtime.checks import check_choice, check_number
from ...runtime.files import PathLike
from ...runtime.networks import frozen, onnx_runtime
from ...runtime.stages import LOCAL, digest
from ...runtime.threads import thread_map
from . import _layers, on_torch
from .backbone import Backbone
from .checkpoints import DEFAULT_MODEL, Architecture, read_checkpoint
from .conversion import Weights
from .converted import RECIPE, ConvertedNetwork
from .on_kernels import KernelNetwork
from .on_onnx import CPU, OnnxNetwork

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_LOADED = ("_device", "_network", "_module", "architecture")


@dataclass
class Dinov2(Backbone, kind="dinov2"):
    """A frozen DINOv2 network, which turns photos into maps of patch tokens.

    On first use, its makers' weights are downloaded and converted, and the result is kept in the
    user's cache folder. It runs on mimseg's own kernels on x86-64, and otherwise on ONNX Runtime.

    Parameters
    ----------
    model : str or path, default "facebook/dinov2-small"
        A name on huggingface.co, or a folder with its ``config.json`` and ``model.safetensors``.
        "facebook/dinov2-base" is more accurate, and takes three times as long.
    size : int, default 336
        Each photo is resized, at its own aspect ratio, to about ``size * size`` pixels. A token
        covers 14 x 14 of them, so raise it for small objects; time grows with its square.
    precision : {"auto", "float32"}, default "auto"
        "auto" is 8-bit integers on a CPU, and bfloat16 on a CUDA device that has it. "float32"
        gives transformers' tokens, in up to three times the time. A model that was fitted in one
        precision predicts as well in another.
    n_jobs : int or None, default -1
        How many photos are worked on at once; -1 uses every core.
    device : str, default "auto"
        "cpu"; "cuda", which needs the extra "dinov2"; or "auto", which is CUDA where that can run.
        It may also name an execution provider of ONNX Runtime, such as "CoreMLExecutionProvider".
        All but "CPUExecutionProvider" compute in float32.

    References
    ----------
    .. [1] M. Oquab et al., "DINOv2: Learning Robust Visual Features without Supervision",
       Transactions on Machine Learning Research, 2024.

    Examples
    --------
    >>> backbone = Dinov2(size=448)  # the weights are loaded on first use
    >>> backbone.settings()
    {'model': 'facebook/dinov2-small', 'size': 448, 'precision': 'auto'}
    """

    model: PathLike = DEFAULT_MODEL
    size: int = 336
    precision: str = "auto"
    n_jobs: int | None = field(default=-1, repr=False, compare=False, metadata=LOCAL)
    device: str = field(default="auto", repr=False, compare=False, metadata=LOCAL)

    map_dtype = np.float16

    def __post_init__(self) -> None:
        check_choice("precision", self.precision, ("auto", "float32"))
        check_number("size", self.size, Integral, 1, 4096)
        if self.device not in ("auto", "cpu", "cuda"):
            providers = onnx_runtime().get_available_providers()
            check_choice("device", self.device, ("auto", "cpu", "cuda", *providers))
        named = isinstance(self.model, str) and _HUB_NAME.fullmatch(self.model)
        if not named or Path(self.model).is_dir():
            self.model = str(Path(self.model).expanduser().absolute())

    def __getstate__(self) -> dict[str, Any]:
        # A worker chooses its device, and loads the weights, for itself.
        return {name: value for name, value in vars(self).items() if name not in _LOADED}

    @cached_property
    def architecture(self) -> Architecture:
        """The size of a patch, the number of channels, and so on."""
        if self._device == "cuda":
            return read_checkpoint(str(self.model))[0]
        return self._network.architecture

    @property
    def dtype(self) -> str:
        """The precision in use: "int8", "bfloat16" or "float32"."""
        if self._device == "cuda":
            return str(self._module.dtype).removeprefix("torch.")
        return "int8" if self._device == CPU and self.precision == "auto" else "float32"

    @property
    def fingerprint(self) -> str:
        """A hash of the weights, the size and the precision in use, but not of their location."""
        return digest(self.required_kind(), self.weights_hash, self.size, self.dtype, RECIPE)

    @property
    def weights_hash(self) -> str:
        """A hash of the weights alone, whatever their precision, source or names."""
        return self.architecture.weights_hashes[0]

    def has_weights(self, weights_hash: str | None) -> bool:
        """Return whether these are the weights that a model was fitted with."""
        return weights_hash in self.architecture.weights_hashes

    def with_weights_of(self, other: Self) -> Self:
        """Return a network of this size with the model, precision and device of `other`."""
        return replace(self, model=other.model, precision=other.precision, device=other.device)

    def weights(self) -> Weights:
        """Read the weights as plain linear layers, for code that trains or exports them."""
        architecture, tensors, epsilon = read_checkpoint(str(self.model))
        return Weights(tensors, architecture.n_heads, epsilon)

    def torch_module(self) -> Any:
        """Load the same weights as a float32 transformers model; this needs the extra "dinov2"."""
        return on_torch.torch_module(str(self.model))

    def grid(self, shape: Sequence[int]) -> tuple[int, int]:
        """Return the rows and columns of tokens for a photo of this height and width."""
        side = max(self.size / self.architecture.patch_size, 1)
        aspect = np.clip(np.sqrt(shape[0] / shape[1]), 1 / side, side)
        return round(side * aspect), round(side / aspect)

    def resized(self, image: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Resize an (H, W, 3) uint8 photo to the whole patches that the network sees."""
        image = np.asarray(image)
        if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            raise ValueError(
                f"A photo must be (H, W, 3) uint8, not {image.shape} {image.dtype}. "
                "mimseg.io.load_photos reads files, and converts other arrays."
            )
        height, width = (n * self.architecture.patch_size for n in self.grid(image.shape))
        method = cv2.INTER_AREA if height < image.shape[0] else cv2.INTER_CUBIC
        return np.asarray(cv2.resize(image, (width, height), interpolation=method), np.uint8)

    def __call__(self, images: Sequence[NDArray[np.uint8]]) -> list[NDArray[np.float32]]:
        """Return one (h, w, D) float32 map of tokens for each (H, W, 3) uint8 photo."""
        if not len(images):
            return []
        if self._device == "cuda":
            module, _ = self._module, self.architecture  # loaded before threads ask for it
            return on_torch.tokens_in_batches(module, thread_map(self.resized, images, self.n_jobs))
        tokens = self._network.start()
        return thread_map(lambda image: tokens(self.resized(image)), images, self.n_jobs)

    @cached_property
    def _device(self) -> str:
        """Either "cuda", or a provider of ONNX Runtime."""
        if self.device in ("auto", "cuda") and on_torch.has_cuda():
            return "cuda"
        if self.device == "cuda":
            raise ValueError(
                'device="cuda" needs an NVIDIA device, and a build of torch that can use it: '
                'pip install ".[dinov2]"'
            )
        return CPU if self.device in ("auto", "cpu") else self.device

    @cached_property
    def _network(self) -> ConvertedNetwork:
        if self.dtype == "int8" and self.device != CPU and _layers.KERNELS:
            return KernelNetwork(str(self.model))
        return OnnxNetwork(str(self.model), self.dtype == "int8", self._device)

    @cached_property
    def _module(self) -> Any:
        return frozen(self.torch_module(), self.precision)
