"""Label propagation, and one cycle on video, on the CamVid clip."""

import argparse
import shutil
from collections.abc import Iterable
from pathlib import Path

import hypergraph
from benchmarks._timing import data_folder
from hypergraph.cli.tables import control, markdown, students
from mimseg.io import read_mask
from mimseg.metrics import evaluate

GAP = 25


def part(
    clip: hypergraph.Frames, folder: Path, frames: Iterable[int], labelled: Iterable[int]
) -> Path:
    """Copy some frames of the clip, and the labels of some, as a data folder."""
    for layer, numbers in (("rgb", frames), ("sseg", labelled)):
        for number in numbers:
            (folder / layer).mkdir(parents=True, exist_ok=True)
            shutil.copy(clip.files[layer][clip.names[number]], folder / layer)
    shutil.copy(clip.path / "meta.json", folder)
    return folder


def propagation(clip: hypergraph.Frames, out: Path) -> None:
    """Score the frames between keyframes. Settings were chosen on the first gap."""
    keyframes = part(clip, out / "keyframes", range(len(clip)), range(0, len(clip), GAP))
    hypergraph.propagate(keyframes, out / "propagated")
    truth = [read_mask(clip.files["sseg"][name]) for name in clip.names]
    found = [read_mask(out / "propagated" / "sseg" / f"{name}.png") for name in clip.names]
    nearest = [truth[round(number / GAP) * GAP] for number in range(len(clip))]
    for title, masks, start in (
        ("nearest keyframe", nearest, 0),
        ("propagated", found, 0),
        ("propagated, after the first gap", found, GAP),
    ):
        between = [number for number in range(start, len(clip)) if number % GAP]
        scores = evaluate(
            [masks[n] for n in between], [truth[n] for n in between], clip.meta.classes
        )
        print(
            f"{title}: {scores}\n ",
            dict(zip(scores.classes, (100 * scores.ious).round(1).tolist(), strict=True)),
        )


def cycle(clip: hypergraph.Frames, out: Path, steps: int) -> None:
    """Compare a cycle with training as long on the propagated labels alone."""
    labeled = part(clip, out / "labeled", range(51), range(0, 51, GAP))
    unlabeled = part(clip, out / "unlabeled", range(51, 76), ())
    test = part(clip, out / "test", range(76, 101), range(76, 101))
    options = {"size": "128x96", "steps": steps, "edges": "rgb,hsv,ah", "propagate": True}
    options |= {"network": "unet", "scored": False}
    run = hypergraph.fit(labeled, out / "graph", unlabeled, **options)
    runs = {"control": control(run, labeled, out / "control"), "after a cycle": run}
    print(
        markdown(
            {
                title: students(hypergraph.evaluate(each, test, consistency=True))
                for title, each in runs.items()
            }
        )
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=1000)
    arguments = parser.parse_args()
    camvid = hypergraph.Frames(data_folder("camvid_clip"))
    propagation(camvid, arguments.out)
    cycle(camvid, arguments.out, arguments.steps)
