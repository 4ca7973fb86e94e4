"""Turning frames into tensors at the working size."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
import torch
from torch import Tensor

from hypergraph.data.frames import Frame, Frames
from hypergraph.data.store import is_intact, save_tensors
from hypergraph.nodes.computed import soft_edges, soft_segmentation
from hypergraph.nodes.graph import COMPUTED, FEATURES, Graph
from hypergraph.nodes.kinds import Array, Kind, resize
from hypergraph.training.settings import Settings
from mimseg.runtime.progress_bars import progress

if TYPE_CHECKING:
    from mimseg.features import Dinov2


BATCH_PIXELS = {"cpu": 60_000, "cuda": 2_000_000}  # to stay in the cache, and to fill the device


def in_batches[Item](
    items: Iterable[Item], size: tuple[int, int], device: torch.device
) -> Iterator[list[Item]]:
    """Group frames for inference: several small ones, or one large one."""
    count = min(BATCH_PIXELS[device.type] // math.prod(size) + 1, 16)
    return map(list, batched(items, count, strict=False))


def backbone(settings: Settings, device: str = "auto") -> Dinov2:
    """Return the model behind the DINOv2 node. It loads on first use."""
    from mimseg.features.pretrained.dinov2 import DEFAULT_MODEL, Dinov2

    name = settings.features or (settings.network.model if settings.pretrained else FEATURES)
    name = DEFAULT_MODEL if name == FEATURES else name
    return Dinov2(name, size=settings.feature_size, device=device)


class Inputs:
    """Computes the input layers of frames, as stored: bytes for pictures, float16 for the rest."""

    def __init__(self, graph: Graph, settings: Settings, device: torch.device) -> None:
        self.channels, self.size, self.device = graph.inputs, settings.size, device
        self.weights_hash: str | None = None
        if FEATURES in self.channels:
            self.backbone = backbone(settings, "cpu" if device.type == "cpu" else "auto")
            self.weights_hash = self.backbone.weights_hash

    def __call__(self, frames: Frames | None, batch: Sequence[Frame]) -> list[dict[str, Tensor]]:
        """Return the (C, h, w) layers of each frame."""
        stored = [self._layers(frames, frame) for frame in batch]
        if FEATURES in self.channels:
            shape = self.token_input()[::-1]
            images = [resize(frame.image, shape).transpose(1, 2, 0) for frame in batch]
            for layers, tokens in zip(stored, self.backbone(images), strict=True):
                layers[FEATURES] = tokens.transpose(2, 0, 1).astype(np.float16)
        return [{n: torch.from_numpy(layer) for n, layer in each.items()} for each in stored]

    def token_input(self) -> tuple[int, int]:
        """Return the height and width at which DINOv2 sees every frame."""
        rows, columns = self.backbone.grid(self.size[::-1])
        patch = self.backbone.architecture.patch_size
        return rows * patch, columns * patch

    def _layers(self, frames: Frames | None, frame: Frame) -> dict[str, Array]:
        layers = {"rgb": resize(frame.image, self.size)}
        image = np.ascontiguousarray(layers["rgb"].transpose(1, 2, 0))
        for name, compute in (("softedges", soft_edges), ("softseg", soft_segmentation)):
            if name in self.channels:
                layer = np.atleast_3d(cv2.convertScaleAbs(compute(image), alpha=255))
                layers[name] = layer.transpose(2, 0, 1)
        for name in self.channels.keys() - {*COMPUTED, FEATURES}:
            if frames is None:
                raise ValueError(f"These edges read the layer {name}: predict from a data folder.")
            layer = resize(frames.supplied(frame, name), self.size)
            if len(layer) != self.channels[name] or np.abs(layer).max() > 16:
                raise ValueError(
                    f"{frames.files[name][frame.name]}: must have {self.channels[name]} channels "
                    f"scaled to about [0, 1], but has {len(layer)} "
                    f"that reach {np.abs(layer).max():g}"
                )
            layers[name] = layer.astype(np.float16)
        return layers


def cache(
    frames: Frames,
    folder: Path,
    inputs: Inputs,
    outputs: Mapping[str, Kind],
    verbose: bool = False,
) -> list[Path]:
    """Store each frame's inputs and targets, unless they are there, and return the files."""
    paths = [folder / f"{number}.safetensors" for number in range(len(frames))]
    missing = {number for number, path in enumerate(paths) if not is_intact(path)}
    if not missing:
        return paths
    with progress("reading frames", len(missing), verbose) as advance:
        todo = (frame for frame in frames if frame.number in missing)
        for batch in in_batches(todo, inputs.size, inputs.device):
            for frame, layers in zip(batch, inputs(frames, batch), strict=True):
                for node, kind in outputs.items():
                    layers[node] = _target(frames, frame, node, kind, inputs.size).half()
                save_tensors(paths[frame.number], layers)
            advance(len(batch))
    return paths


def _target(frames: Frames, frame: Frame, node: str, kind: Kind, size: tuple[int, int]) -> Tensor:
    if (truth := frames.truth(frame, node, kind)) is None:
        return kind.missing(size)
    return kind.target(truth, size, frames.confidence(frame, node))
