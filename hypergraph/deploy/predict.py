"""`predict`: write a run's predictions for a folder or a video."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from hypergraph.data.checks import check
from hypergraph.data.files import depth_units
from hypergraph.data.frames import Frame, Frames
from hypergraph.data.outputs import OutputFolder
from hypergraph.data.videos import write_video
from hypergraph.nodes.kinds import Array, Classes, Depth, Kind
from hypergraph.training.run import Run
from mimseg.plot import overlay
from mimseg.runtime.files import PathLike
from mimseg.runtime.progress_bars import progress
from mimseg.runtime.threads import thread_map

FRAMES_AT_ONCE = min(os.cpu_count() or 1, 8)  # whose files are written side by side


def predict(
    run: Run | PathLike,
    frames: PathLike,
    out: PathLike,
    *,
    cycle: int | None = None,
    ensemble: bool = False,
    video: PathLike | None = None,
    stride: int = 1,
    overwrite: bool = False,
    verbose: bool = False,
) -> int:
    """Write ``out/<layer>/<frame>.png`` at each frame's size.

    Each file says that it is a prediction, so it is not taken for a true label until it is edited.

    Parameters
    ----------
    run : Run or path
    frames : path
        A folder, a picture or a video.
    out : path
        A new folder, or one that this function wrote before.
    cycle : int, optional
        The latest by default.
    ensemble : bool, default False
        Combine all edges. It is slower than the RGB edges alone, and usually more accurate.
    video : path, optional
        Also write an .mp4 with the layers side by side, and the classes laid over the frame.
    stride : int, default 1
        Predict every n-th frame, and every frame that has a label.
    overwrite : bool, default False
        Also replace files that were edited, are of other frames, or that something else wrote.
    verbose : bool, default False
        Show a progress bar.

    Returns
    -------
    int
        The number of frames.

    Examples
    --------
    >>> import hypergraph
    >>> hypergraph.write_rooms("rooms", {"labeled": 4, "unlabeled": 2, "test": 2})
    >>> quick = dict(edges="rgb-sseg", network="unet", steps=2, width=2)
    >>> run = hypergraph.fit("rooms/labeled", "small_run", **quick)
    >>> hypergraph.predict(run, "rooms/unlabeled", "predicted_rooms")
    2
    """
    run = run if isinstance(run, Run) else Run(run)
    model = run.model(cycle, ensemble)
    source, out, kinds = Frames(frames, stride, run.meta), Path(out), run.graph.outputs
    if source.loose and out.resolve().is_relative_to(source.path.resolve()):
        raise ValueError(
            f"Inside {frames}, edited layers would be taken for frames. Write elsewhere."
        )
    depth = kinds.get("depth")
    units = depth_units(depth, run.meta.depth_units_per_metre) if isinstance(depth, Depth) else 1000
    output = OutputFolder(out, source, kinds, overwrite, units_per_metre=units)
    if video:
        if Path(video).suffix.lower() != ".mp4":
            raise ValueError(f"The name of a video to write must end in .mp4, unlike {video}.")
        output.guard.reserve(video, "video")
    check(source, model.graph, with_labels=False)

    def write(predicted: tuple[Frame, dict[str, Array]]) -> Array:
        frame, layers = predicted
        output.write(frame.name, layers)
        return panel(frame.image, layers, kinds) if video else frame.image

    with ExitStack() as stack:
        if video:
            temporary = stack.enter_context(output.guard.write(video))
            append = stack.enter_context(write_video(temporary, source.rate))
        stack.enter_context(output.writing())
        advance = stack.enter_context(progress("predicting", len(source), verbose))
        stream = run.stream(source, cycle, ensemble)
        while some := list(islice(stream, FRAMES_AT_ONCE)):
            for (frame, _), picture in zip(some, thread_map(write, some), strict=True):
                if video:
                    append(picture, source.time(frame))
            advance(len(some))
    return len(source)


def panel(image: Array, layers: Mapping[str, Array], kinds: Mapping[str, Kind]) -> Array:
    """Draw a frame's layers side by side, at most 3840 pixels wide; classes tint the frame."""
    row = np.hstack(
        [
            overlay(image, layer)
            if isinstance(kinds[node], Classes)
            else kinds[node].picture(layer)
            for node, layer in layers.items()
        ]
    )
    scale = 3840 / row.shape[1]
    return row if scale >= 1 else cv2.resize(row, None, None, scale, scale, cv2.INTER_AREA)
