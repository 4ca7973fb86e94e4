"""`export`: an ONNX model from the bytes of a picture to its layers."""

import json
from pathlib import Path
from typing import Any

import onnx

from hypergraph.data.store import load_tensors
from hypergraph.deploy.quantise import calibrated, calibration_images, compare_models, with_blocks
from hypergraph.deploy.tracing import Deployed
from hypergraph.networks.encoder import Encoder, converted
from hypergraph.networks.model import ENCODER
from hypergraph.nodes.graph import FEATURES, Edge
from hypergraph.nodes.kinds import Array
from hypergraph.training.run import HELD_OUT, Run
from mimseg.io import Guard
from mimseg.runtime.checks import check_choice
from mimseg.runtime.extras import require
from mimseg.runtime.files import PathLike
from mimseg.runtime.networks import onnx_runtime

FORMAT = 1
LEAST_AGREEMENT = 0.95  # with float32, for 8 bits to be chosen


def export(
    run: Run | PathLike,
    out: PathLike,
    *,
    edge: str | None = None,
    cycle: int | None = None,
    precision: str = "auto",
    int8: PathLike | None = None,
    probabilities: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a network as an ONNX model that takes frames of any size.

    The input ``image`` is (N, H, W, 3) uint8 RGB. Each output is named after its node. The metadata
    holds the class names, or the range of a scalar.

    Parameters
    ----------
    run : Run or path
    out : path
        Must end in ``.onnx``.
    edge : str, optional
        An RGB or DINOv2 edge, such as "rgb-depth". By default the RGB edge of the first output, and
        all that share its encoder.
    cycle : int, optional
        By default the latest that trained the edge.
    precision : {"auto", "int8", "float32"}, default "auto"
        "auto" is 8 bits for the pretrained network, unless it then differs from float32 on the
        held-out frames, and otherwise float32. An encoder in 8 bits needs ONNX Runtime's own
        operators, so choose "float32" for other runtimes.
    int8 : path, optional
        Use 8 bits, and calibrate a network that has no encoder on these frames, not the held-out
        ones. Where no frame was held out, the file is checked on these too.
    probabilities : bool, default False
        Add an output ``<node>_probabilities``, (N, H, W, classes) float32, for nodes of classes.
    overwrite : bool, default False
        Also replace a file that was edited, or that something else wrote.

    Returns
    -------
    dict
        Empty unless 8 bits were tried. Then ``bits`` says what was written. If there were frames to
        check on, ``speedup`` is that over float32 on this machine, and ``agreement`` the share of
        pixels that keep their class, or else one less the mean change over the node's range, for
        the worst output. Held-out frames fill ``scores[node]["int8" or "float32"][metric]``.

    Examples
    --------
    >>> import hypergraph
    >>> hypergraph.write_rooms("rooms", {"labeled": 4, "unlabeled": 2, "test": 2})
    >>> quick = dict(edges="rgb-sseg", network="unet", steps=2, width=2)
    >>> hypergraph.export(hypergraph.fit("rooms/labeled", "small_run", **quick), "classes.onnx")
    {}
    """
    check_choice("precision", precision, ("auto", "int8", "float32"))
    if int8 and precision == "float32":
        raise ValueError("Frames to calibrate 8 bits on make no sense with float32.")
    onnx_runtime()  # turns its telemetry off before the exporter can start it
    require("onnxscript", "onnx")
    run = Run(run.path if isinstance(run, Run) else run, "cpu")
    if Path(out).suffix.lower() != ".onnx":
        raise ValueError(f"The name of the model must end in .onnx, unlike {out}.")
    guard = Guard(overwrite=overwrite)
    guard.reserve(out, "network")
    edges = _choose_edges(run, edge)
    deployed = _deployed(run, edges, cycle, probabilities)
    forced = bool(int8) or precision == "int8"
    model, report = None, dict[str, Any]()
    if forced or (precision == "auto" and deployed.encoder and deployed.guided):
        model, report = _quantised(run, deployed, calibration_images(int8) if int8 else [])
        report["bits"] = 8 if forced or report.get("agreement", 1) >= LEAST_AGREEMENT else 32
    if model is None or report["bits"] == 32:
        model = deployed.to_onnx()
    kinds = {node: kind.to_json() for node, kind in deployed.kinds.items()}
    about = {"format": FORMAT, "edge": edges[0].name, "size": run.settings.size, "outputs": kinds}
    about |= kinds[edges[0].output]
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in about.items()})
    guard.write_bytes(out, model.SerializeToString())
    return report


def _choose_edges(run: Run, name: str | None) -> list[Edge]:
    edges = [edge for edge in run.graph.edges if edge.inputs in (("rgb",), (FEATURES,))]
    called = [e for e in edges if not name or e.is_called(name) or name.lower() == e.output.lower()]
    if not called:
        known = ", ".join(edge.name for edge in edges) or "none"
        raise ValueError(f"Only RGB and DINOv2 edges export. This run has: {known}.")
    decoders = run.untrained(whole=True).decoders
    return [edge for edge in called if edge in decoders] if called[0] in decoders else called[:1]


def _deployed(run: Run, edges: list[Edge], cycle: int | None, probabilities: bool) -> Deployed:
    model = run.model(cycle, whole=edges[0] not in run.graph.students())
    encoder: Any = model.modules[ENCODER] if edges[0] in model.decoders else None
    seen = None
    if edges[0].inputs == (FEATURES,):
        inputs = run.inputs(run.graph)
        encoder, seen = Encoder(converted(inputs.backbone.weights())), inputs.token_input()
    networks = {edge.output: model.modules[edge.name] for edge in edges}
    kinds = {node: run.graph.outputs[node] for node in networks}
    return Deployed(networks, kinds, run.settings.size, encoder, seen, probabilities)


def _quantised(run: Run, deployed: Deployed, given: list[Array]) -> tuple[Any, dict[str, Any]]:
    """Return the model in 8 bits, and how it compares with float32 on frames that it never saw."""
    stored = [load_tensors(path) for path in sorted(run.path.glob(f"cycle*/{HELD_OUT}/[0-9]*"))]
    images = [layers["rgb"].permute(1, 2, 0).contiguous().numpy() for layers in stored]
    kinds = deployed.kinds
    truths = [{n: kind.unpack(each[n].float()) for n, kind in kinds.items()} for each in stored]
    traced = deployed.to_onnx(without_blocks=True)
    if encoder := deployed.encoder:
        original, model = (with_blocks(traced, encoder, int8) for int8 in (False, True))
    elif calibration := (given or images)[::2]:
        original, model = traced, calibrated(traced, calibration)
    else:
        raise ValueError(
            f"{run.path} held no frame out. Name frames to calibrate on: --int8 FRAMES."
        )
    images = images or given[1::2] or given
    return model, compare_models(original, model, images, kinds, truths) if images else {}
