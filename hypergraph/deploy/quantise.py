"""Quantising an exported model to 8 bits, and measuring what that changes."""

import copy
import tempfile
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx

from hypergraph.data.frames import Frames, evenly_spaced
from hypergraph.deploy.tracing import BLOCK, quiet
from hypergraph.networks.encoder import Encoder
from hypergraph.nodes.kinds import Array, Classes, Kind, Scalar
from hypergraph.training.review import in_words
from mimseg.features.pretrained import onnx_graph
from mimseg.runtime.extras import require
from mimseg.runtime.files import PathLike
from mimseg.runtime.networks import onnx_runtime

CALIBRATION_FRAMES = 32


def calibration_images(path: PathLike) -> list[Array]:
    """Return evenly spaced frames of a folder or video."""
    frames = Frames(path)
    frames.names = evenly_spaced(frames.names, CALIBRATION_FRAMES)
    return [frame.image for frame in frames]


def with_blocks(model: Any, encoder: Encoder, int8: bool) -> Any:
    """Return a copy of a model, with ONNX Runtime's operators in the place of an encoder's blocks.

    They need no calibration, and the rest of the model stays in float32.
    """
    graph, blocks = onnx_graph.Graph(int8, float(encoder.epsilon)), iter(encoder.layers())
    for node in model.graph.node:
        if node.op_type == BLOCK:
            (stream,), (n_tokens,), domain = node.input, node.attribute, node.domain
            onnx_graph.transform(graph, stream, [next(blocks)], int(encoder.heads), n_tokens.i)
            graph.nodes[-1].output[:] = node.output
        else:
            graph.nodes.append(node)
    model = copy.deepcopy(model)
    del model.graph.node[:]
    model.graph.node.extend(graph.nodes)
    model.graph.initializer.extend(graph.constants)
    (opset,) = (each for each in model.opset_import if each.domain == domain)
    opset.domain = onnx_graph.RUNTIME
    return model


def calibrated(model: Any, images: Sequence[Array]) -> Any:
    """Return an 8-bit copy of a convolutional model. Its resizing and decoding stay in float32."""
    tools = require("onnxruntime.quantization", "onnx")
    feeds = ({"image": image[None]} for image in images)
    with tempfile.TemporaryDirectory() as folder, quiet():
        source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)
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
    original: Any,
    quantised: Any,
    images: Sequence[Array],
    kinds: Mapping[str, Kind],
    truths: Sequence[Mapping[str, Array]] = (),
) -> dict[str, Any]:
    """Return what `export` reports about a quantised model; with `truths`, both models' scores."""
    (before, slow), (after, quick) = (_answers(model, images) for model in (original, quantised))
    scores, changes = defaultdict[str, dict[str, Any]](dict), []
    for number, (node, kind) in enumerate(kinds.items()):
        old, new = (np.concatenate([each[number].ravel() for each in x]) for x in (before, after))
        span = kind.maximum - kind.minimum if isinstance(kind, Scalar) else 2
        changes.append(np.mean(old != new if isinstance(kind, Classes) else abs(old - new) / span))
        for precision, answers in (("float32", before), ("int8", after)) if truths else ():
            scorer = kind.scorer()
            for answer, truth in zip(answers, truths, strict=True):
                scorer.add(answer[number][0], truth[node])
            scores[node][precision] = scorer.result()
    return {"speedup": slow / quick, "agreement": 1 - float(max(changes)), "scores": dict(scores)}


def summary(report: Mapping[str, Any]) -> str:
    """Put what `export` reports about 8 bits into words."""
    if "agreement" not in report:
        return "It was not checked, since no frame was held out. To check it, add --int8 FRAMES."
    lines = [
        f"8 bits against float32 here: {report['speedup']:.2f} times the speed, "
        f"{report['agreement']:.1%} agreement"
    ]
    for node, both in report["scores"].items():
        texts = (f"{in_words(metrics)} in {precision}" for precision, metrics in both.items())
        lines.append(f"  {node} on the held-out frames: {', '.join(texts)}")
    return "\n".join(lines)


def _answers(model: Any, images: Sequence[Array]) -> tuple[list[list[Array]], float]:
    """Return a model's outputs for each image, and the seconds that they took."""
    session = onnx_runtime().InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    session.run(None, {"image": images[0][None]})
    start = time.perf_counter()
    answers = [session.run(None, {"image": image[None]}) for image in images]
    return answers, time.perf_counter() - start
