"""The exported network's accuracy, size and speed, beside its teacher, control or ablations."""

import argparse
import csv
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import hypergraph
import mimseg
from benchmarks._timing import data_folder
from hypergraph.cli.tables import control, markdown
from hypergraph.data.store import save_json
from mimseg.io import write_mask
from mimseg.metrics import evaluate
from mimseg.runtime.networks import onnx_runtime

STREETS = ("street", "insidecity", "highway")  # SIFT Flow's file names begin with the scene
SQUARE = 224
ABLATIONS = {
    "self-training": {"edges": "rgb", "consistency": 0},
    "self-training with consistency": {"edges": "rgb"},
    "mean ensemble": {"ensembles": "mean"},
    "with hyperedges": {"edges": "rgb,dinov2,ch_dinov2"},
}


def exported(run: hypergraph.Run, test: Path) -> dict[str, dict[str, float]]:
    """Export each output with the defaults, and score the files on a data folder."""
    frames, scores = hypergraph.Frames(test, meta=run.meta), dict[str, dict[str, float]]()
    for edge in run.graph.students():
        if edge.output in scores:
            continue
        hypergraph.export(
            run, path := run.path.with_suffix(".onnx"), edge=edge.name if scores else None
        )
        session, seconds = onnx_runtime().InferenceSession(path), []
        kinds = {each.name: run.graph.outputs[each.name] for each in session.get_outputs()}
        scorers = {node: kind.scorer() for node, kind in kinds.items()}
        for frame in frames:
            start = time.perf_counter()
            layers = session.run(None, {"image": frame.image[None]})
            seconds.append(time.perf_counter() - start)
            for (node, kind), layer in zip(kinds.items(), layers, strict=True):
                scorers[node].add(layer[0], frames.truth(frame, node, kind))
        scores |= {node: scorer.result() for node, scorer in scorers.items()}
    return scores | {"file": {"MB": path.stat().st_size / 1e6, "ms": 1000 * np.mean(seconds)}}


def show(title: str, run: hypergraph.Run, test: Path, started: float) -> None:
    """Print a run's steps, the minutes since `started`, and the scores of its exported file."""
    name = run.graph.students()[0].name
    steps = sum(run.metrics(cycle + 1)["steps"][name] for cycle in range(run.cycles))
    training = {"steps": steps, "minutes": (time.perf_counter() - started) / 60}
    print(markdown({title: exported(run, test) | {"fit": training}}), flush=True)


def compare(
    folders: Sequence[Path], out: Path, rows: Sequence[str], **options: Any
) -> hypergraph.Run:
    """Train on the labelled and unlabelled folders and score on the last; then the other `rows`."""
    labeled, *unlabeled, test = folders
    started = time.perf_counter()
    run = hypergraph.fit(labeled, out / "graph", unlabeled, **options)
    show("hypergraph", run, test, started)
    for title in rows:
        started, folder = time.perf_counter(), out / title.replace(" ", "-")
        if title == "control":
            other = control(run, labeled, folder)
        else:
            changed = options | ABLATIONS[title]
            other = hypergraph.fit(labeled, folder, unlabeled, reuse=run.path, **changed)
        show(title, other, test, started)
    return run


def from_tags(data: Path, out: Path, count: int, **options: Any) -> None:
    """Go from the tags of VOC's photos to a file, and score it beside its teacher."""
    train = mimseg.datasets.load_voc(data_folder("voc2007"), "train_aug", xml_tags=True)
    train = train[np.sort(np.random.default_rng(0).permutation(len(train))[:count]).tolist()]
    photos, tags = copied(train.names, data / f"photos{count}"), data / f"tags{count}.csv"
    with tags.open("w", newline="") as file:
        rows = zip(train.names, map(";".join, train.tags), strict=True)
        csv.writer(file).writerows([("image", "tags"), *rows])
    started = time.perf_counter()
    run = hypergraph.fit(photos, out / "tags", tags=tags, **options)
    show(f"from {len(train)} photos", run, voc(data)[-1], started)
    test = mimseg.datasets.load_voc(data_folder("voc2007"), "val")
    teacher = mimseg.load(run.path / "teacher" / "model.mimseg", verbose=False)
    print(
        "teacher:",
        evaluate(teacher.predict(test.images), test.masks, teacher.classes_, test.classes),
    )


def copied(names: Iterable[str], folder: Path) -> Path:
    """Copy some of VOC's photos to a folder."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        shutil.copyfile(data_folder("voc2007") / "JPEGImages" / name, folder / name)
    return folder


def written(folder: Path, pairs: Iterable[Any], classes: Sequence[str] = ()) -> Path:
    """Write pairs of image and mask as a data folder, unless it is there; masks need `classes`."""
    if not (folder / "meta.json").exists():
        (folder / "rgb").mkdir(parents=True, exist_ok=True)
        for number, (image, mask) in enumerate(pairs):
            Image.fromarray(image).save(folder / "rgb" / f"{number}.png", compress_level=1)
            if classes:
                write_mask(folder / "sseg" / f"{number}.png", mask, len(classes))
        save_json(folder / "meta.json", {"classes": list(classes)} if classes else {})
    return folder


def pairs(data: mimseg.datasets.Dataset) -> Iterator[Any]:
    """Yield each image with its mask."""
    return zip(data.images, data.masks, strict=True)


def voc(data: Path) -> list[Path]:
    """Return VOC's 209 masks, its 2,000 other photos, and `val`."""
    train, photos, test = (
        mimseg.datasets.load_voc(data_folder("voc2007"), split)
        for split in ("train", "train_aug", "val")
    )
    return [
        written(data / "labeled", pairs(train), train.classes),
        copied(set(photos.names) - set(train.names), data / "unlabeled"),
        written(data / "test", pairs(test), test.classes),
    ]


def nyuv2(data: Path) -> list[Path]:
    """Return NYUv2's folders as they are."""
    return [data_folder("nyuv2") / name for name in ("labeled", "unlabeled1", "unlabeled2", "test")]


def few(data: Path, train: list[Any], test: list[Any], classes: Sequence[str]) -> list[Path]:
    """Write 30 labelled and 300 unlabelled pictures, drawn at random, and the test pictures."""
    drawn = [train[n] for n in np.random.default_rng(1).permutation(len(train))]
    return [
        written(data / "labeled", drawn[:30], classes),
        written(data / "unlabeled", drawn[30:330]),
        written(data / "test", test, classes),
    ]


def streets(data: Path) -> list[Path]:
    """Return a few of SIFT Flow's street scenes, and those among its test images."""
    parts = []
    for split in ("train", "test"):
        part = mimseg.datasets.load_siftflow(data_folder("siftflow"), split)
        parts.append(
            part[[n for n, x in enumerate(part.names) if Path(x).name.startswith(STREETS)]]
        )
    return few(data, list(pairs(parts[0])), list(pairs(parts[1])), part.classes)


def dubai(data: Path) -> list[Path]:
    """Return a few squares of Dubai's training pictures, and all those of its test pictures."""
    root, parts = data_folder("dubai"), list[list[Any]]()
    for split in ("train", "test"):
        part = mimseg.load_dataset(root / split, classes=root / "classes.txt")
        parts.append(
            [
                [layer[top : top + SQUARE, left : left + SQUARE] for layer in pair]
                for pair in pairs(part)
                for top in range(0, pair[1].shape[0] - SQUARE + 1, SQUARE)
                for left in range(0, pair[1].shape[1] - SQUARE + 1, SQUARE)
            ]
        )
    return few(data, *parts, part.classes)


SETS = {"voc": voc, "nyuv2": nyuv2, "streets": streets, "dubai": dubai}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=["tags", *SETS])
    parser.add_argument("out", type=Path)
    parser.add_argument("--photos", type=int, default=2209, help="with tags")
    parser.add_argument("--rows", nargs="*", default=["control"], choices=["control", *ABLATIONS])
    for option, kind in (("network", str), ("size", str), ("steps", int), ("seed", int)):
        parser.add_argument(f"--{option}", type=kind, default=argparse.SUPPRESS)
    settings = vars(parser.parse_args())
    name, top, n_photos, others = map(settings.pop, ("set", "out", "photos", "rows"))
    if name == "tags":
        from_tags(top / "data", top, n_photos, **settings)
    else:
        compare(SETS[name](top / "data"), top, others, **settings)
