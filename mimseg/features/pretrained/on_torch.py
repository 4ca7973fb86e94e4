"""DINOv2 as a transformers model, for CUDA devices and for code that needs a torch module."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from ...runtime.extras import require
from ...runtime.networks import normalised, quiet_loading
from ...runtime.threads import blocks
from .checkpoints import locate

_BATCH = 32


def has_cuda() -> bool:
    """Return whether torch has a CUDA device. Without a driver, it is not even imported."""
    if shutil.which("nvidia-smi") and find_spec("torch") and find_spec("transformers"):
        return bool(require("torch", "dinov2").cuda.is_available())
    return False


def torch_module(model: str) -> Any:
    """Return a name or folder's transformers model, in float32 on the CPU, without gradients."""
    torch, transformers = require("torch", "dinov2"), require("transformers", "dinov2")
    with quiet_loading():
        module = transformers.AutoModel.from_pretrained(
            locate(model), use_safetensors=True, trust_remote_code=False
        )
    return module.to(torch.float32).eval().requires_grad_(False)


def tokens_in_batches(module: Any, pixels: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return (h, w, D) float32 tokens for each (H, W, 3) uint8 array of whole patches."""
    torch, alike = require("torch", "dinov2"), defaultdict(list)
    for index, each in enumerate(pixels):
        alike[tuple(side // module.config.patch_size for side in each.shape[:2])].append(index)
    maps: dict[int, np.ndarray] = {}
    for (rows, columns), indices in alike.items():
        for some in blocks(len(indices), _BATCH):
            batch = torch.from_numpy(np.stack([normalised(pixels[i]) for i in indices[some]]))
            with torch.inference_mode():
                tokens = module(batch.to(module.device, module.dtype)).last_hidden_state
            patches = tokens[:, -rows * columns :].float().cpu().numpy()
            grids = patches.reshape(len(batch), rows, columns, -1)
            maps.update(zip(indices[some], grids, strict=True))
    return [maps[index] for index in range(len(pixels))]
