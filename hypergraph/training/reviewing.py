"""Scoring and drawing a run's last networks on the held-out frames."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import torch
from matplotlib.figure import Figure

from hypergraph.data.frames import evenly_spaced
from hypergraph.data.store import Reader, Sample, save_tensors
from hypergraph.networks.model import Model
from hypergraph.nodes.kinds import Array, Kind
from hypergraph.training.held_out import HeldOut
from hypergraph.training.pools import Pools
from hypergraph.training.pseudo_labels import write_pseudo_labels
from hypergraph.training.review import Review
from hypergraph.training.run import HELD_OUT, PICTURE, Run
from mimseg.runtime.files import atomic_write

ROWS, TRAINING_FRAMES = 6, 32
Row = tuple[Array, Mapping[str, Array], Mapping[str, Array | None]]
"""A frame's image, its predicted layers, and its true ones."""


def review(run: Run, model: Model, pools: Pools, reader: Reader, steps: int) -> Review:
    """Score the last cycle's students. Keep their picture and the frames in that cycle's folder."""
    kinds, cycle = run.graph.outputs, run.cycles
    samples = pools.held_out or write_pseudo_labels(run, cycle, pools.spare, reader)
    if not samples:
        return Review()
    inputs = model.stored_inputs(run.graph.students())
    held_out = HeldOut(reader, samples, inputs, kinds)
    taught = list(kinds) if pools.spare else ["sseg"] if pools.taught else []
    trained = evenly_spaced(pools.not_held_out, min(len(samples), TRAINING_FRAMES))
    result = Review(
        frames=len(samples),
        scores=held_out.scores(model.deployed),
        taught=taught,
        constant=held_out.scores(held_out.constant),
        training=replace(held_out, samples=trained).scores(model.deployed),
        steps=steps,
        levelled=steps < run.settings.steps,
        pretrained=model.is_pretrained(run.graph.students()[0]),
    )
    if cycle > 1 and not taught:
        teacher = run.model(cycle - 1, whole=True)
        everything = replace(held_out, inputs=teacher.stored_inputs(run.graph.edges))
        result.ensemble = everything.scores(
            partial(teacher.teach, ensemble=run.settings.ensembles[0])
        )
        result.first_cycle = held_out.scores(run.model(1).deployed)
    for number, sample in enumerate(samples):
        layers = {name: reader.read(sample, name) for name in ("rgb", *kinds)}
        save_tensors(run.folder(cycle) / HELD_OUT / f"{number}.safetensors", layers)
    rows = [_row(model, reader, s, inputs) for s in evenly_spaced(samples, ROWS)]
    with atomic_write(run.folder(cycle) / PICTURE) as path:
        picture(rows, kinds, taught).savefig(path, format="png")
    return result


def _row(model: Model, reader: Reader, sample: Sample, inputs: Sequence[str]) -> Row:
    kinds = model.graph.outputs
    layers = reader.batch([sample], [*inputs, *kinds])
    image = (255 * layers["rgb"][0]).permute(1, 2, 0).to("cpu", torch.uint8).numpy()
    predicted = {node: kinds[node].decode(v[0]) for node, v in model.deployed(layers).items()}
    return image, predicted, {node: kind.unpack(layers[node][0]) for node, kind in kinds.items()}


def picture(rows: Sequence[Row], kinds: Mapping[str, Kind], taught: Iterable[str] = ()) -> Figure:
    """Draw some frames, with each predicted layer beside its truth, or its teacher's."""
    titles = ["frame"]
    for node in kinds:
        titles += [f"{node}: predicted", f"{node}: {'teacher' if node in taught else 'true'}"]
    height, width = rows[0][0].shape[:2]
    size = 2 * len(titles), 2 * min(height / width, 2) * len(rows) + 0.3
    figure = Figure(size, layout="constrained")
    grid = figure.subplots(len(rows), len(titles), squeeze=False)
    for line, (image, *layers) in zip(grid, rows, strict=True):
        pairs = [(kind, each[node]) for node, kind in kinds.items() for each in layers]
        drawn = [None if layer is None else kind.picture(layer) for kind, layer in pairs]
        for axes, pixels in zip(line, [image, *drawn], strict=True):
            axes.set_axis_off()
            if pixels is not None:
                axes.imshow(pixels)
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title, fontsize=10, parse_math=False)
    return figure
