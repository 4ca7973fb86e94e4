"""What pretrained networks need: input scaling, a runtime, a device, a precision, quiet loading.

The runtimes are imported only when a function is called; torch and transformers are extras.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

from .extras import require

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def normalised(photo: np.ndarray) -> np.ndarray:
    """Scale an (H, W, 3) uint8 photo by ImageNet's statistics, to (3, H, W) float32."""
    mean, std = np.array([IMAGENET_MEAN, IMAGENET_STD], np.float32) * 255
    return ((photo - mean) / std).transpose(2, 0, 1)


def onnx_runtime() -> ModuleType:
    """Import ONNX Runtime with its telemetry off; by default it reports its use to Microsoft."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read once, when the library starts
    onnxruntime = require("onnxruntime", "onnx")
    onnxruntime.disable_telemetry_events()  # for Windows' tracing, or if it had started already
    return onnxruntime


def has_bfloat16(device_type: str) -> bool:
    """Return whether a "cpu" or "cuda" device has native bfloat16; emulation is slower."""
    import torch

    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def frozen(module: Any, precision: str) -> Any:
    """Ready a module for inference, on CUDA if there is one. "auto" uses any native bfloat16."""
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    dtype = torch.bfloat16 if precision == "auto" and has_bfloat16(device) else torch.float32
    return module.to(device, dtype).eval().requires_grad_(False)


@contextmanager
def quiet_loading(*, hide_warnings: bool = False) -> Iterator[None]:
    """Hide transformers' progress bars, and optionally its warnings."""
    from transformers.utils import logging

    shown, verbosity = logging.is_progress_bar_enabled(), logging.get_verbosity()
    logging.disable_progress_bar()
    if hide_warnings:
        logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if shown:
            logging.enable_progress_bar()
