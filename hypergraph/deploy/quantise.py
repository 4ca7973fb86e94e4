"""Quantising an exported model to 8 bits, and measuring what that changes."""

import tempfile
import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from hypergraph.data.frames import Frames
from hypergraph.nodes.kinds import Array, Classes, Kind, Scalar
from mimseg.runtime.extras import require
from mimseg.runtime.files import PathLike
from mimseg.runtime.networks import onnx_runtime

CALIBRATION_FRAMES = 32


def calibration_images(path: PathLike) -> list[Array]:
    """Return evenly spaced frames of a folder or video, each as a (1, H, W, 3) batch."""
    frames = Frames(path)
    frames.names = frames.names[:: max(len(frames) // CALIBRATION_FRAMES, 1)]
    return [frame.image[None] for frame in islice(frames, CALIBRATION_FRAMES)]


def quantise(model: Any, images: Sequence[Array], transformer: bool) -> Any:
    """Return an 8-bit copy of an ONNX model. Its resizing and decoding stay in float32."""
    tools, onnx = require("onnxruntime.quantization", "onnx"), require("onnx", "onnx")
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)
        if transformer:  # its activations have outliers, so their range is found on each call
            tools.quantize_dynamic(
                source, target, op_types_to_quantize=["MatMul"], per_channel=True
            )
        else:
            feeds = ({"image": image} for image in images)
            tools.quantize_static(
                source,
                target,
                SimpleNamespace(get_next=lambda: next(feeds, None)),
                nodes_to_quantize=_convolutional_part(model.graph.node),
                per_channel=True,
                activation_type=tools.QuantType.QUInt8,
            )
        return onnx.load(target)


def _convolutional_part(nodes: Sequence[Any]) -> list[str]:
    """Return the nodes to quantise, from the first convolution to the ReLU of the last."""
    places = [number for number, node in enumerate(nodes) if node.op_type == "Conv"]
    if not places:
        raise ValueError("Only networks with convolutions can be quantised.")
    part = nodes[places[0] : places[-1] + 2]
    return [node.name for node in part if node.op_type in ("Conv", "Relu", "Concat", "Add")]


def compare_models(
    original: Any, quantised: Any, images: Sequence[Array], kind: Kind
) -> dict[str, float]:
    """Return the `speedup` of the quantised model, and its `agreement` with the original."""
    runtime, answers, seconds = onnx_runtime(), [], []
    for model in (original, quantised):
        session = runtime.InferenceSession(
            model.SerializeToString(), providers=["CPUExecutionProvider"]
        )
        session.run(None, {"image": images[0]})
        start = time.perf_counter()
        answers.append(np.concatenate([session.run(None, {"image": i})[0].ravel() for i in images]))
        seconds.append(time.perf_counter() - start)
    if isinstance(kind, Classes):
        change = answers[0] != answers[1]
    else:
        span = kind.maximum - kind.minimum if isinstance(kind, Scalar) else 2
        change = np.abs(answers[0] - answers[1]) / span
    return {"speedup": seconds[0] / seconds[1], "agreement": 1 - float(change.mean())}
