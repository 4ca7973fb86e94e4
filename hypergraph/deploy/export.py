"""`export`: an ONNX model from the bytes of a picture to a layer, with the resizing inside."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from hypergraph.deploy.quantise import calibration_images, compare_models, quantise
from hypergraph.nodes.graph import FEATURES, Edge
from hypergraph.nodes.kinds import Classes, Kind, Scalar
from hypergraph.training.run import Run
from mimseg.io import Guard
from mimseg.runtime.extras import require
from mimseg.runtime.files import PathLike
from mimseg.runtime.networks import IMAGENET_MEAN, IMAGENET_STD, onnx_runtime

FORMAT = 1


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
    """An edge with its resizing and decoding: (N, H, W, 3) uint8 to a layer of the same size."""

    def __init__(
        self, network: nn.Module, kind: Kind, size: tuple[int, int], seen: tuple[int, int]
    ) -> None:
        super().__init__()
        self.network, self.kind, self.shape, self.seen = network, kind, size[::-1], seen

    def forward(self, image: Tensor) -> Tensor:
        """Return class indices, numbers in the node's unit, or (N, H, W, 3) unit vectors."""
        height, width = image.shape[1:3]
        rows = _area_weights(height, self.seen[0]) @ image.flatten(2).float()
        planes = rows.reshape(-1, self.seen[0], width, 3).permute(0, 3, 1, 2)
        pixels = (planes @ _area_weights(width, self.seen[1]).T + 0.501).floor() / 255
        raw = self.network(pixels)
        if raw.shape[2:] != self.shape:
            raw = functional.interpolate(raw, self.shape, mode="bilinear")
        value = functional.interpolate(self.kind.activate(raw), (height, width), mode="bilinear")
        if isinstance(self.kind, Classes):
            return value.argmax(1).int()
        if isinstance(self.kind, Scalar):
            low, high = self.kind.minimum, self.kind.maximum
            return low + value[:, 0].clamp(0, 1) * (high - low)
        return self.kind.project(value).permute(0, 2, 3, 1)


class _Tokens(nn.Module):
    """DINOv2 at one input size, from RGB in [0, 1] to a map of tokens."""

    def __init__(self, backbone: Any, seen: tuple[int, int]) -> None:
        super().__init__()
        self.backbone, self.grid = backbone, [side // backbone.config.patch_size for side in seen]
        self.mean, self.std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD])[..., None, None]
        # ONNX Runtime would interpolate the positions again on every call.
        count = self.grid[0] * self.grid[1]
        blank = torch.zeros(1, count + 1, backbone.config.hidden_size)
        positions = backbone.embeddings.interpolate_pos_encoding(blank, *seen).detach()
        backbone.embeddings.interpolate_pos_encoding = lambda *_: positions

    def forward(self, pixels: Tensor) -> Tensor:
        tokens = self.backbone((pixels - self.mean) / self.std).last_hidden_state
        rows, columns = self.grid
        patches = tokens[:, -rows * columns :].transpose(1, 2)
        return patches.reshape(-1, tokens.shape[2], rows, columns)


def export(
    run: Run | PathLike,
    out: PathLike,
    *,
    edge: str | None = None,
    cycle: int | None = None,
    int8: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, float]:
    """Write an edge as an ONNX model that takes frames of any size.

    The input ``image`` is (N, H, W, 3) uint8 RGB. The one output is named after the node. The
    metadata holds the class names, or the range of a scalar.

    Parameters
    ----------
    run : Run or path
    out : path
        Must end in ``.onnx``.
    edge : str, optional
        An RGB or DINOv2 edge, such as "rgb-depth". By default the RGB edge of the first output.
    cycle : int, optional
        By default the latest that trained the edge.
    int8 : path, optional
        Frames on which to calibrate 8-bit weights and activations, for a file a third of the size.
    overwrite : bool, default False
        Also replace a file that was edited, or that something else wrote.

    Returns
    -------
    dict
        With `int8`, its ``speedup`` on this machine and its ``agreement`` with float32: the share
        of pixels that keep their class, or else one less the mean change over the node's range.

    Examples
    --------
    >>> import hypergraph
    >>> hypergraph.write_rooms("rooms", {"labeled": 4, "unlabeled": 2, "test": 2})
    >>> run = hypergraph.fit("rooms/labeled", "small_run", edges="rgb-sseg", steps=2, width=2)
    >>> hypergraph.export(run, "classes.onnx")
    {}
    """
    onnx = require("onnx", "onnx")
    onnx_runtime()  # turns its telemetry off before the exporter can start it
    require("onnxscript", "onnx")
    run = Run(run.path if isinstance(run, Run) else run, "cpu")
    if Path(out).suffix.lower() != ".onnx":
        raise ValueError(f"The name of the model must end in .onnx, unlike {out}.")
    guard = Guard(overwrite=overwrite)
    guard.reserve(out, "network")
    chosen = _choose_edge(run, edge)
    kind, size = run.graph.outputs[chosen.output], run.settings.size
    whole = chosen not in run.graph.students()
    network = run.model(cycle, whole).modules[chosen.name]
    network, seen = network.to(memory_format=torch.contiguous_format), size[::-1]  # type: ignore[call-overload]
    if chosen.inputs == (FEATURES,):
        inputs = run.inputs(run.graph, "float32")
        seen = inputs.token_input()
        network = nn.Sequential(_Tokens(inputs.backbone.torch_module(), seen), network)
    images = calibration_images(int8) if int8 else []
    report: dict[str, float] = {}
    with _quiet():
        model = _to_onnx(Deployed(network, kind, size, seen).eval(), chosen.output)
        if images:
            original, model = model, quantise(model, images[::2], chosen.inputs == (FEATURES,))
            report = compare_models(original, model, images[1::2] or images, kind)
    about = {"format": FORMAT, "edge": chosen.name, "size": size, **kind.to_json()}
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in about.items()})
    guard.write_bytes(out, model.SerializeToString())
    return report


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide what torch and ONNX Runtime say about their own internals, which no user can act on."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            yield
    finally:
        logging.disable(before)


def _to_onnx(module: nn.Module, output: str) -> Any:
    """Trace a module that takes (N, H, W, 3) bytes, and return its ONNX model."""
    program: Any = torch.onnx.export(
        module,
        (torch.zeros(2, 24, 40, 3, dtype=torch.uint8),),
        input_names=["image"],
        output_names=[output],
        dynamic_shapes=({0: "frames", 1: "height", 2: "width"},),
        opset_version=18,
        verbose=False,
    )
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of the machine that exported
    return model


def _choose_edge(run: Run, name: str | None) -> Edge:
    edges = [edge for edge in run.graph.edges if edge.inputs in (("rgb",), (FEATURES,))]
    for edge in edges:
        if name is None or name.lower() in (edge.name.lower(), edge.label, edge.output.lower()):
            return edge
    known = ", ".join(edge.name for edge in edges) or "none"
    raise ValueError(f"Only RGB and DINOv2 edges export. This run has: {known}.")
