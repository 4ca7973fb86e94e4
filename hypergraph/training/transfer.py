"""Taking weights from another run, to start from them or to reuse them as they are."""

from pathlib import Path

from hypergraph.data.store import load_tensors, save_json, save_tensors
from hypergraph.networks.model import ENCODER
from hypergraph.nodes.graph import FEATURES, Graph
from hypergraph.nodes.kinds import Classes
from hypergraph.training.request import Request
from hypergraph.training.run import STEPS, Run
from hypergraph.training.settings import Settings
from mimseg.runtime.files import PathLike

# The entries of run.json that an edge's first cycle does not depend on, or that are compared for
# each edge. The edges that read DINOv2 are never reused.
IRRELEVANT = {"edges", "tasks", "ensembles", "features", "feature_size", "steps", "other_steps"}
IRRELEVANT |= {"unlabeled", "backbone", "inputs", "outputs", "consistency"}


def source_run(source: PathLike) -> tuple[Run, int | None]:
    """Open a run, given its folder or that of a cycle, and return that cycle's number too."""
    source = Path(source).resolve()
    if (source / "metrics.json").exists():
        return Run(source.parent, "cpu"), int(source.name.removeprefix("cycle"))
    return Run(source, "cpu"), None


def starting_weights(source: PathLike, graph: Graph, settings: Settings) -> dict[str, Path]:
    """Return the latest weights, up to the given cycle, of the modules that another run shares."""
    other, last = source_run(source)
    ours, theirs = settings.networks(graph), other.settings.networks(other.graph)
    shared = [e for e in graph.edges if e in other.graph.edges]
    if not shared or any(ours[e.name].fingerprint != theirs[e.name].fingerprint for e in shared):
        raise ValueError(f"{source} has no edge of the same name and network to start from.")
    for node in {edge.output for edge in shared}:
        if isinstance(kind := graph.outputs[node], Classes) and kind != other.graph.outputs[node]:
            raise ValueError(
                f"{source} has other classes for {node}, or has them in another order."
            )
    names = [*(edge.name for edge in shared), *([ENCODER] if settings.pretrained else [])]
    files = [(n, other.weights(cycle + 1, n)) for cycle in range(other.choose(last)) for n in names]
    return {name: path for name, path in files if path.exists()}


def reuse_edges(other: Run, run: Run, request: Request, held_out: int) -> None:
    """Copy the first-cycle edges that `other` trained exactly as `run` would."""
    changed = other.differences(request).keys() - IRRELEVANT
    metrics = other.metrics(1)
    if changed or metrics["held_out_frames"] != held_out:
        raise ValueError(
            f"{other.path} has other labelled frames or settings, so it cannot be reused."
        )
    students, same = run.graph.students(), set(run.graph.inputs) - {FEATURES}
    # Students depend on each other if they share an encoder, or decide together when to stop.
    if run.settings.pretrained or run.settings.until_level:
        if students != other.graph.students() or run.settings.steps != other.settings.steps:
            return
        save_json(run.folder(1) / STEPS, {e.name: metrics["steps"][e.name] for e in students})
    copied = [ENCODER] if run.untrained(whole=True).decoders else []
    for edge in run.graph.edges:
        parent = run.graph.parent(edge)
        steps = [each.settings.steps_of(edge in each.graph.students(), 1) for each in (run, other)]
        if (
            edge in other.graph.edges
            and steps[0] == steps[1]
            and run.graph.outputs[edge.output] == other.graph.outputs[edge.output]
            and parent == other.graph.parent(edge)
            and same >= {*edge.inputs, *([parent.name] if parent else [])}
        ):
            same.add(edge.name)
            copied.append(edge.name)
    for name in copied:
        save_tensors(run.weights(1, name), load_tensors(other.weights(1, name)))
