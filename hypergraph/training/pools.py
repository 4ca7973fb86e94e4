"""Sorting a run's frames into labelled, held-out and unlabelled pools."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hypergraph.data.frames import Frames, evenly_spaced
from hypergraph.data.store import Sample, is_intact, load_tensors, save_tensors
from hypergraph.nodes.kinds import Classes
from hypergraph.training.inputs import cache
from hypergraph.training.request import Request
from hypergraph.training.run import Run
from hypergraph.video.propagation import between_keyframes, propagate_frames
from mimseg.runtime.progress_bars import progress


@dataclass
class Pools:
    """The frames of a run.

    Attributes
    ----------
    labelled : sequence of Sample
        All frames with labels, whether drawn, propagated or from an expert.
    held_out : sequence of Sample
        Those that the ensembles are fitted on, and that the students are scored on.
    not_held_out : sequence of Sample
        The rest, less any whose labels were propagated from `held_out`.
    unlabelled : sequence of sequence of Path
        One set for each cycle after the first.
    videos : sequence of bool
        Whether each of those sets is a video.
    spare : sequence of Path
        Where no frame is held out, unlabelled ones that nothing trains on, to score the students
        against their teacher.
    taught : bool
        Whether the classes of `held_out` are an expert's.
    """

    labelled: Sequence[Sample]
    held_out: Sequence[Sample]
    not_held_out: Sequence[Sample]
    unlabelled: Sequence[Sequence[Path]]
    videos: Sequence[bool]
    spare: Sequence[Path]
    taught: bool


MIN_HELD_OUT, MAX_HELD_OUT = 2, 64


def make_pools(run: Run, request: Request) -> Pools:
    """Store all frames at the working size, and sort them into pools."""
    graph, folder, frames, verbose = run.graph, run.path / "cache", request.frames, request.verbose
    taught = request.taught
    paths = cache(frames, folder / "labeled", request.inputs, graph.outputs, verbose)
    samples: dict[int, Sample] = {n: (path,) for n, path in enumerate(paths)}
    samples |= {n: (paths[n], path) for n, path in taught.items()}
    known = np.zeros((len(paths), len(graph.outputs)), bool)  # whether a frame has each output
    for number, sample in samples.items():
        layers = {name: layer for path in sample for name, layer in load_tensors(path).items()}
        known[number] = [kind.weight(layers[n][None]).any() for n, kind in graph.outputs.items()]
    for node, column in zip(graph.outputs, known.T, strict=True):
        if not column.any():
            raise ValueError(f"No pixel of {frames.path} has a label for {node}.")
    samples = {number: sample for number, sample in samples.items() if known[number].any()}
    held = _hold_out(run, known, taught.keys())
    hidden = set(held)
    if run.settings.propagate:
        samples |= _propagate(run, frames, paths, verbose)
        if held:  # frames after the last training keyframe get votes from a held-out one
            scarce = np.flatnonzero(known[:, known.sum(0).argmin()])
            hidden = set(range(scarce[scarce < held[0]].max() + 1, len(paths)))
    unlabelled = [
        cache(each, folder / f"unlabeled{number}", request.inputs, {}, verbose)
        for number, each in enumerate(request.unlabelled, 1)
    ]
    spare = []
    if unlabelled and run.settings.scored and not held:
        spare = _spread(unlabelled[-1], run.settings.held_out)
        unlabelled[-1] = [path for path in unlabelled[-1] if path not in spare]
    return Pools(
        labelled=[samples[n] for n in sorted(samples)],
        held_out=[samples[n] for n in held],
        not_held_out=[samples[n] for n in sorted(samples) if n not in hidden],
        unlabelled=unlabelled,
        videos=[bool(each.video) for each in request.unlabelled],
        spare=spare,
        taught=any(n in taught for n in held),
    )


def _hold_out(run: Run, known: np.ndarray, taught: Container[int]) -> list[int]:
    """Choose frames among those that have the scarcest layer; true labels, if there are enough."""
    settings, frames = run.settings, np.flatnonzero(known[:, known.sum(0).argmin()]).tolist()
    if not settings.scored and len(run.graph.edges) == len(run.graph.outputs):
        return []
    choices = [frames]
    if settings.scored:
        choices = [[n for n in frames if (n in taught) == by_expert] for by_expert in (False, True)]
    for some in choices:
        if held := _spread(some, settings.held_out):
            return some[-len(held) :] if settings.propagate else held
    return []  # a learned ensemble then keeps its initial weights


def _spread[Item](items: Sequence[Item], share: float) -> list[Item]:
    """Return an evenly spaced share of some items, or none if that is too few to tell anything."""
    count = min(round(len(items) * share), MAX_HELD_OUT)
    return evenly_spaced(items, count) if count >= MIN_HELD_OUT else []


def _propagate(run: Run, frames: Frames, paths: list[Path], verbose: bool) -> dict[int, Sample]:
    kind = run.graph.outputs.get("sseg")
    if not isinstance(kind, Classes):
        raise ValueError("Propagation fills sseg, which this run leaves out.")
    folder = run.path / "cache" / "propagated"
    filled = {number: folder / paths[number].name for number in between_keyframes(frames)}
    if not all(map(is_intact, filled.values())):
        with progress("propagating", len(frames), verbose) as advance:
            for frame, labels, confidence in propagate_frames(frames, kind, advance):
                if frame.number in filled:
                    target = kind.target(labels, run.settings.size, confidence).half()
                    save_tensors(filled[frame.number], {"sseg": target})
    return {number: (paths[number], path) for number, path in filled.items()}
