"""`fit`: check the data, start or resume a run, and take it through its cycles."""

import os
import shutil
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hypergraph.data.checks import check
from hypergraph.data.frames import Frames, evenly_spaced
from hypergraph.data.meta import read_meta
from hypergraph.networks.device import choose_device
from hypergraph.nodes.graph import Graph
from hypergraph.nodes.kinds import Classes
from hypergraph.training.cycles import Cycles
from hypergraph.training.declaration import declare
from hypergraph.training.experts import load_expert
from hypergraph.training.migrations import defaults_of
from hypergraph.training.pools import make_pools
from hypergraph.training.request import ANSWERS, Request
from hypergraph.training.run import Run
from hypergraph.training.run_folder import earlier_run, locked, start_or_resume, trained_files
from hypergraph.training.settings import Settings
from hypergraph.training.tags import expert_from_tags
from hypergraph.training.transfer import reuse_edges, source_run, starting_weights
from mimseg.runtime.files import PathLike


def fit(
    labeled: PathLike,
    out: PathLike,
    unlabeled: PathLike | Sequence[PathLike] = (),
    *,
    expert: Any = None,
    tags: PathLike | None = None,
    tag_features: str = "dinov2",
    start_from: PathLike | None = None,
    reuse: PathLike | None = None,
    graph: Graph | None = None,
    device: str = "auto",
    overwrite: bool = False,
    verbose: bool = False,
    **options: Any,
) -> Run:
    """Train a hypergraph. Called again with the same arguments, it resumes where it stopped.

    Parameters
    ----------
    labeled : path
        A data folder. The layers in it decide the tasks.
    out : path
        The folder of the run: new, empty, or that of an earlier call.
    unlabeled : path or sequence of paths, optional
        Folders or videos. Each adds a cycle of pseudo-labelling and training.
    expert : optional
        Labels the classes of the frames in `labeled` that have none: see `load_expert`.
    tags : path, optional
        Tags of the photos in `labeled`, from which mimseg makes the expert. Unless `edges` or
        `unlabeled` is given, only the RGB edge is trained.
    tag_features : str, default "dinov2"
        The features that mimseg uses. "classical" needs no download, and is less accurate.
    start_from : path, optional
        A run, or one of its cycle folders, whose weights the edges start from. Its network is the
        default.
    reuse : path, optional
        A run on the same labelled frames. Edges that its first cycle trained just as this run
        would are copied, which saves time when comparing graphs.
    graph : Graph, optional
        Replaces the graph that the layers call for.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default "auto"
        "auto" uses CUDA where there is a device.
    overwrite : bool, default False
        If `out` holds a run with other data or settings, delete its weights and start again.
    verbose : bool, default False
        Show progress bars, and end by printing `Run.review`.
    **options
        The fields of `Settings`, such as `size`, `steps`, `edges` and `network`.

    Returns
    -------
    Run

    References
    ----------
    .. [1] A. Marcu, M. Pirvu, D. Costea, E. Haller, E. Slusanschi, A. N. Belbachir, R. Sukthankar
       and M. Leordeanu, "Self-supervised Hypergraphs for Learning Multiple World Interpretations",
       ICCV Workshops, 2023.

    Examples
    --------
    >>> import hypergraph
    >>> hypergraph.write_rooms("rooms", {"labeled": 4, "unlabeled": 2, "test": 2})
    >>> quick = dict(edges="rgb,hsv", tasks="sseg", network="unet", steps=2, width=2)
    >>> hypergraph.fit("rooms/labeled", "two_cycles", "rooms/unlabeled", **quick)
    <Run two_cycles: 2 of 2 cycles>
    """
    out = Path(out)
    Settings(**options)  # a mistake then shows before anything is read
    where = choose_device(device)
    if tags is not None and expert is not None:
        raise ValueError("Give tags or an expert, not both.")
    if overwrite and reuse and Path(reuse).resolve() == out.resolve():
        raise ValueError(f"{out} is the run to reuse. Choose another folder.")
    paths = [unlabeled] if isinstance(unlabeled, str | os.PathLike) else unlabeled
    with locked(out):
        earlier = earlier_run(out, overwrite)
        settings = Settings(**_defaults(earlier, overwrite, start_from, reuse) | options)
        # If meta.json was only reordered, keep the order that the run began with.
        meta = earlier.meta if earlier and earlier.meta == read_meta(Path(labeled)) else None
        frames = Frames(labeled, settings.stride, meta)
        sets = [Frames(path, settings.stride, frames.meta) for path in paths]
        settings = settings.sized_for(
            _typical_shape(frames) if settings.pretrained else frames.first.image.shape[:2]
        )
        if tags is not None:
            expert = expert_from_tags(
                labeled, tags, out / "teacher", tag_features, verbose, overwrite
            )
            if not settings.edges and not sets:
                settings = replace(settings, edges=("rgb",))
        if expert is None:
            frames.report_predictions()
        else:
            expert = load_expert(expert, classes=frames.meta.classes if callable(expert) else ())

        graph = graph or declare(frames, settings, expert, teaches=bool(sets))
        if expert is not None:
            expert.table(_classes(graph))
        elif not settings.propagate:
            _leave_out_unlabelled(frames)
        if overwrite or not trained_files(out):  # otherwise an earlier call checked them
            for each in (frames, *sets):
                check(each, graph, with_labels=each is frames)
        start = starting_weights(start_from, graph, settings) if start_from else {}
        request = Request(settings, graph, frames, sets, expert, start, out, where, verbose)
        start_or_resume(out, earlier, request, overwrite)

        run = Run(out, device)
        if run.incomplete():
            pools = make_pools(run, request)
            if reuse:
                reuse_edges(Run(reuse, device), run, request, len(pools.held_out))
            Cycles(run, pools, start, verbose).finish()
        for name in ("cache", ANSWERS):
            shutil.rmtree(out / name, ignore_errors=True)
    if verbose and run.review:
        print(run.review)
    return run


def _defaults(
    earlier: Run | None,
    overwrite: bool,
    start_from: PathLike | None,
    reuse: PathLike | None,
) -> dict[str, Any]:
    """Return the settings that follow from the run to resume, to reuse or to start from."""
    if earlier and not overwrite and (defaults := defaults_of(earlier.record)):
        return defaults
    if not (source := reuse or start_from):
        return {}
    other = source_run(source)[0]
    return {"network": other.settings.network} | (defaults_of(other.record) if reuse else {})


def _typical_shape(frames: Frames) -> tuple[float, float]:
    """Return the geometric mean of the heights, and of the widths, of some of the frames."""
    numbers = [0] if frames.video else evenly_spaced(range(len(frames)), 32)
    height, width = np.exp(np.log([frames.image(n).shape[:2] for n in numbers]).mean(0))
    return height, width


def _classes(graph: Graph) -> Classes:
    if not isinstance(kind := graph.outputs.get("sseg"), Classes):
        raise ValueError("An expert teaches sseg, which this run leaves out.")
    return kind


def _leave_out_unlabelled(frames: Frames) -> None:
    if count := len(frames) - len(frames.with_labels):
        warnings.warn(
            f"{count} frames of {frames.path} have no label and are left out. To use them, "
            "propagate, or give the folder as unlabeled too.",
            stacklevel=3,
        )
        frames.names = [name for name in frames.names if name in frames.with_labels]
