"""The files of a run: tensors with a checksum, JSON, and batches read from them."""

import json
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from mimseg.io.text import read_json, reading
from mimseg.runtime.files import atomic_write
from mimseg.runtime.stages import digest

Sample = tuple[Path, ...]
"""The files that hold one frame's layers. A layer is read from the last file that has it."""

CPU_CACHE_BYTES = 256 << 20


def checksum(tensors: Mapping[str, Tensor]) -> str:
    """Hash the names, shapes, types and values of contiguous tensors on the CPU."""
    return digest(
        {
            n: (t.shape, str(t.dtype), t.flatten().view(torch.uint8).numpy())
            for n, t in tensors.items()
        }
    )


def save_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    """Write a safetensors file atomically, with a checksum in its metadata."""
    plain = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    with atomic_write(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(plain, {"sha256": checksum(plain)}))


def load_tensors(path: Path) -> dict[str, Tensor]:
    """Read what `save_tensors` wrote, and raise a ValueError if it is damaged."""
    try:
        tensors = safetensors.torch.load(path.read_bytes())
        with safetensors.safe_open(path, "pt") as file:
            expected = (file.metadata() or {}).get("sha256")  # runs of format 1 have none
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is damaged: {error}.") from error
    if expected and expected != checksum(tensors):
        raise ValueError(f"{path} is damaged: its checksum does not match.")
    return tensors


def is_intact(path: Path) -> bool:
    """Return whether a file of tensors exists and is undamaged. If not, it is computed again."""
    try:
        load_tensors(path)
    except ValueError, FileNotFoundError:
        return False
    return True


def save_json(path: Path, data: Any) -> None:
    """Write JSON atomically."""
    with atomic_write(path) as temporary:
        temporary.write_text(json.dumps(data, indent=1, ensure_ascii=False) + "\n", "utf-8")


def load_json(path: Path) -> dict[str, Any]:
    """Read a JSON object."""
    with reading(path):
        if not isinstance(data := read_json(path), dict):
            raise ValueError("must hold a JSON object, in braces")
    return data


def stack(layers: Sequence[Tensor]) -> Tensor:
    """Stack stored layers as float32; bytes become [0, 1]."""
    batch = torch.stack(list(layers))
    return batch / 255 if batch.dtype == torch.uint8 else batch.float()


class Reader:
    """Reads batches, and keeps the frames last used on the device, within a fixed budget."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        cuda = device.type == "cuda"
        self.room = torch.cuda.mem_get_info(device)[0] // 4 if cuda else CPU_CACHE_BYTES
        self.cache: OrderedDict[tuple[Sample, str], Tensor] = OrderedDict()

    def batch(self, samples: Sequence[Sample], layers: Iterable[str]) -> dict[str, Tensor]:
        """Return a (B, C, H, W) float32 tensor for each layer."""
        return {layer: stack([self.read(s, layer) for s in samples]) for layer in layers}

    def read(self, sample: Sample, layer: str) -> Tensor:
        """Return one frame's (C, H, W) layer, as it is stored."""
        tensor = self.cache.pop((sample, layer), None)
        if tensor is None:
            tensor = self._load(sample, layer)
            self.room -= tensor.nbytes
        while self.room < 0 and self.cache:
            self.room += self.cache.popitem(last=False)[1].nbytes
        self.cache[sample, layer] = tensor
        return tensor

    def _load(self, sample: Sample, layer: str) -> Tensor:
        for path in reversed(sample):
            with safetensors.safe_open(path, "pt") as file:
                if layer in file.keys():  # noqa: SIM118 (not a dict)
                    return file.get_tensor(layer).to(self.device, copy=True)
        raise ValueError(f"{sample[0]} lacks the layer {layer}.")
