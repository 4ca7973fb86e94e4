"""Edges as one ONNX graph, from the bytes of a picture to layers of its size."""

import copy
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from hypergraph.networks.blocks import resized
from hypergraph.networks.encoder import LEVELS, Encoder
from hypergraph.nodes.kinds import Classes, Kind, Scalar

BLOCK = "EncoderBlock"  # the operator that stands for one, until `quantise` replaces it
MARGIN = 3.0  # a class whose logit is everywhere this far below the best cannot win after resizing


def _area_weights(old: Any, new: int) -> Tensor:
    """Return the (new, old) matrix that averages a box of at least one pixel around each new one.

    It shrinks by area and enlarges linearly, as the frames were resized for training. No operator
    of ONNX does that.
    """
    pixels = torch.arange(old, dtype=torch.float32)
    scale = (pixels[-1] + 1) / new
    centres, half = (torch.arange(new)[:, None] + 0.5) * scale, scale.clamp(min=1) / 2
    overlap = torch.minimum(pixels + 1, centres + half) - torch.maximum(pixels, centres - half)
    return functional.normalize(overlap.clamp(min=0), p=1, dim=1)


class Deployed(nn.Module):
    """Edges with their resizing and decoding: (N, H, W, 3) uint8 to layers of the same size.

    Parameters
    ----------
    networks, kinds : mapping
        The frozen module and the kind of each output node.
    size : (int, int)
        The working width and height.
    encoder : Encoder, optional
        Makes the tokens that the networks read.
    seen : (int, int), optional
        The height and width at which a frozen encoder sees frames. The networks then read its
        tokens alone, and otherwise the frame as well.
    probabilities : bool, default False
        Add an output of probabilities for each node of classes.
    """

    def __init__(
        self,
        networks: Mapping[str, nn.Module],
        kinds: Mapping[str, Kind],
        size: tuple[int, int],
        encoder: Encoder | None = None,
        seen: tuple[int, int] | None = None,
        probabilities: bool = False,
    ) -> None:
        super().__init__()
        self.networks, self.kinds = nn.ModuleList(networks.values()), kinds
        self.shape, self.seen, self.guided = size[::-1], seen or size[::-1], seen is None
        self.encoder = encoder and encoder.for_export(self.seen)
        self.likely = [
            n for n, kind in kinds.items() if probabilities and isinstance(kind, Classes)
        ]
        self.names = [*kinds, *(f"{node}_probabilities" for node in self.likely)]
        self.to(memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]

    def forward(self, image: Tensor) -> list[Tensor]:
        """Return the outputs, in the order of `names`."""
        height, width = image.shape[1:3]
        rows = _area_weights(height, self.seen[0]) @ image.flatten(2).float()
        planes = rows.reshape(-1, self.seen[0], width, 3).permute(0, 3, 1, 2)
        inputs = [(planes @ _area_weights(width, self.seen[1]).T + 0.501).floor() / 255]
        if self.encoder:
            tokens = self.encoder(*inputs)
            inputs = [*inputs, tokens] if self.guided else [tokens.chunk(len(LEVELS), 1)[-1]]
        layers, probabilities = [], []
        for (node, kind), network in zip(self.kinds.items(), self.networks, strict=True):
            raw, classes = network(*inputs), None
            if isinstance(kind, Classes) and node not in self.likely:
                # Few classes are in any one picture, and enlarging them all would take longest.
                classes = ((raw - raw.amax(1, True)).amax((0, 2, 3)) > -MARGIN).nonzero()[:, 0]
                torch._check(classes.shape[0] > 0)
                raw = raw.index_select(1, classes)
            # An encoder's coarse logits are smooth, so one enlargement finds the same best class.
            if classes is None or not self.encoder:
                raw = kind.activate(resized(raw, self.shape))
            value = functional.interpolate(raw, (height, width), mode="bilinear")
            if node in self.likely:
                probabilities.append(value.permute(0, 2, 3, 1))
            layers.append(_decoded(kind, value, classes))
        return layers + probabilities

    def to_onnx(self, without_blocks: bool = False) -> Any:
        """Return the ONNX model; if `without_blocks`, one operator stands for each block."""
        module = copy.deepcopy(self)
        if without_blocks and module.encoder:
            module.encoder.blocks = nn.ModuleList(_Placeholder() for _ in module.encoder.blocks)
        with quiet():
            program: Any = torch.onnx.export(
                module,
                (torch.zeros(2, 24, 40, 3, dtype=torch.uint8),),
                input_names=["image"],
                output_names=self.names,
                dynamic_shapes=({0: "frames", 1: "height", 2: "width"},),
                opset_version=18,
                verbose=False,
            )
        model = program.model_proto
        for node in model.graph.node:
            del node.metadata_props[:]  # stack traces, with the paths of the machine that exported
        return model


def _decoded(kind: Kind, value: Tensor, classes: Tensor | None) -> Tensor:
    """Return class indices, numbers in the node's unit, or (N, H, W, 3) unit vectors."""
    if isinstance(kind, Classes):
        best = value.argmax(1)
        if classes is not None:
            best = classes.index_select(0, best.flatten()).reshape(best.shape)
        return best.int()
    if isinstance(kind, Scalar):
        return kind.minimum + value[:, 0].clamp(0, 1) * (kind.maximum - kind.minimum)
    return kind.project(value).permute(0, 2, 3, 1)


class _Placeholder(nn.Module):
    def forward(self, stream: Tensor) -> Tensor:
        rows = stream.flatten(0, 1)
        rows = torch.onnx.ops.symbolic(
            f"hypergraph::{BLOCK}",
            [rows],
            {"n_tokens": stream.shape[1]},
            dtype=rows.dtype,
            shape=rows.shape,
            version=1,
        )
        return rows.reshape(stream.shape)


@contextmanager
def quiet() -> Iterator[None]:
    """Hide what torch and ONNX Runtime say about their own internals, which no user can act on."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            yield
    finally:
        logging.disable(before)
