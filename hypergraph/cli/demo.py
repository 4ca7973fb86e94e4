"""The demo: a short run on synthetic rooms, and a picture of the result."""

from itertools import islice
from pathlib import Path

from hypergraph.data.frames import Frames
from hypergraph.data.rooms import write_rooms
from hypergraph.training.evaluation import evaluate
from hypergraph.training.fit import fit
from hypergraph.training.reviewing import picture
from mimseg.io import Guard

SPLITS = {"labeled": 12, "unlabeled": 120, "test": 24}


def demo(
    out: Path, steps: int = 200, verbose: bool = False, overwrite: bool = False
) -> dict[str, dict[str, dict[str, float]]]:
    """Make rooms, run two cycles on them, draw ``out/demo.png`` and return the test scores."""
    data = out / "data"
    guard = Guard(overwrite=overwrite)
    guard.reserve(out / "demo.png", "demo")
    write_rooms(data, SPLITS, (96, 72), overwrite)
    run = fit(
        data / "labeled",
        out / "run",
        data / "unlabeled",
        size=(48, 40),
        steps=steps,
        edges="rgb,ah",
        network="unet",
        scored=False,  # the test frames do that
        learning_rate=0.1,
        overwrite=overwrite,
        verbose=verbose,
    )
    kinds, test = run.graph.outputs, Frames(data / "test")
    rows = [
        (frame.image, layers, {node: test.truth(frame, node, kinds[node]) for node in kinds})
        for frame, layers in islice(run.stream(test), 4)
    ]
    with guard.write(out / "demo.png") as path:
        picture(rows, kinds).savefig(path)
    return evaluate(run, data / "test")
