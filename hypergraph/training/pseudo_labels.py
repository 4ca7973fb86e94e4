"""Having a cycle's ensembles label frames for the next cycle."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

from hypergraph.data.store import Reader, Sample, is_intact, save_tensors
from hypergraph.networks.device import training_dtype
from hypergraph.networks.model import Model, Values
from hypergraph.nodes.kinds import Classes, Kind
from hypergraph.training.inputs import in_batches
from hypergraph.training.run import Run
from hypergraph.video.neighbours import with_neighbours
from mimseg.runtime.clusters import share, spread
from mimseg.runtime.progress_bars import progress


def write_pseudo_labels(
    run: Run, cycle: int, frames: Sequence[Path], reader: Reader, verbose: bool = False
) -> list[Sample]:
    """Store targets for some cached frames in a cycle's folder, unless they are there."""
    folder = run.folder(cycle) / "pseudolabels"
    samples: list[Sample] = [(path, folder / path.parent.name / path.name) for path in frames]
    batches = in_batches(samples, run.settings.size, run.device)
    todo = [batch for batch in batches if not all(is_intact(path) for _, path in batch)]
    if not todo:
        return samples
    teacher = run.model(cycle - 1, whole=True, dtype=training_dtype(run.device))
    inputs = teacher.stored_inputs(run.graph.edges)
    layers = (reader.batch([sample[:1] for sample in batch], inputs) for batch in todo)
    taught = spread(_teach, share((teacher, run.settings.ensembles[0])), layers)
    with progress("pseudo-labels", sum(map(len, todo)), verbose) as advance:
        for batch, targets in zip(todo, taught, strict=True):
            for number, (_, path) in enumerate(batch):
                save_tensors(path, {node: target[number] for node, target in targets.items()})
            advance(len(batch))
    return samples


def add_neighbours(samples: Sequence[Sample], outputs: Mapping[str, Kind]) -> list[Sample]:
    """Let the pseudo-labelled frames of a video vote on each other's classes, in further files.

    Depth and normals are left alone, since they change as the camera moves.
    """
    samples = list(samples)
    for node, kind in outputs.items():
        if not isinstance(kind, Classes):
            continue
        paths = [sample[1].with_suffix(f".{node}.safetensors") for sample in samples]
        if not all(map(is_intact, paths)):
            read = Reader(torch.device("cpu")).read
            frames = (
                (read(s, "rgb").permute(1, 2, 0).contiguous().numpy(), read(s, node))
                for s in samples
            )
            for path, target in zip(paths, with_neighbours(kind, frames), strict=True):
                save_tensors(path, {node: target.half()})
        samples = [(*sample, path) for sample, path in zip(samples, paths, strict=True)]
    return samples


def _teach(teaching: tuple[Model, str], layers: Values) -> Values:
    """Return the pseudo-labels of a batch, here or on a worker of a cluster."""
    teacher, ensemble = teaching
    values = teacher.teach(layers, ensemble)
    return {
        name: teacher.graph.outputs[name].pseudo_label(v).half().cpu() for name, v in values.items()
    }
