"""How the time and memory of a classical fit grow with photos and with classes.

    python -m benchmarks.scale photos     # 2,500 and 25,000 crops and flips of SIFT Flow
    python -m benchmarks.scale recall     # the same, with the recall of the neighbour search
    python -m benchmarks.scale classes    # 2,500 generated photos with 30 and 300 classes
    python -m benchmarks.scale blocks     # SIFT Flow's energy, in one piece and in blocks

Each fit runs in a process of its own. Time is by the clock, so run nothing beside it. Memory is the
peak that is not mapped from a file (Linux).
"""

import multiprocessing
import re
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image
from scipy import sparse

import mimseg
from mimseg.inference.blocks import BlockField
from mimseg.inference.field import Field
from mimseg.runtime.threads import thread_map

from ._timing import data_folder
from .search import fit_problem

N_SMALL, N_CROPS, CROP, N_QUERIES = 2500, 10, 232, 200


def write_crops(folder: Path) -> tuple[list[Path], list[list[str]]]:
    """Write ten distinct crops or flips of each of 2,500 photos; crop i is of photo i % 2,500."""
    splits = [mimseg.datasets.load_siftflow(data_folder("siftflow"), s) for s in ("train", "test")]
    sources = [(data, i) for data in splits for i in range(len(data))][:N_SMALL]
    corners = [(0, 0), (0, 24), (24, 0), (24, 24), (12, 12)]

    def write(number: int) -> list[list[str]]:
        data, i = sources[number]
        photo, mask, tags = data.images[i], data.masks[i], []
        for crop in range(N_CROPS):
            window = tuple(slice(start, start + CROP) for start in corners[crop // 2])
            pixels = photo[window][:, :: 1 - 2 * (crop % 2)]
            Image.fromarray(pixels).save(folder / f"{crop * N_SMALL + number}.jpg", quality=90)
            tags.append([data.classes[k] for k in np.unique(mask[window]) if k >= 0])
        return tags

    tags = thread_map(write, range(N_SMALL))
    numbers = range(N_SMALL * N_CROPS)
    return [folder / f"{n}.jpg" for n in numbers], [
        tags[n % N_SMALL][n // N_SMALL] for n in numbers
    ]


def write_patchworks(folder: Path, n_classes: int) -> tuple[list[Path], list[list[str]]]:
    """Write photos of five bands, each with the colour and grain of a class."""
    rng = np.random.default_rng(0)
    colours, grains = rng.integers(40, 215, (n_classes, 3)), rng.integers(8, 200, (n_classes, 2))
    paths, tags = [folder / f"{i}.jpg" for i in range(N_SMALL)], []
    for path in paths:
        classes = rng.choice(n_classes, 5, replace=False)
        noises = [rng.normal(0, 20, grains[k] // (4, 1)).astype("f") for k in classes]
        bands = [
            cv2.resize(n, (256, 51))[..., None] + colours[k]
            for n, k in zip(noises, classes, strict=True)
        ]
        Image.fromarray(np.vstack(bands).clip(0, 255).astype(np.uint8)).save(path, quality=90)
        tags.append([f"class {k}" for k in classes])
    return paths, tags


def neighbour_recall(problem: Any) -> float:
    """Return the share of sampled true neighbours that are linked, crops of one photo aside."""
    corpus, potentials, tags = problem.corpus, problem.potentials, problem.constraints.tags
    rng, first, hits = np.random.default_rng(0), potentials.within.shape[1], []
    for metric, weights in zip(corpus.layout.distances, potentials.between, strict=True):
        edges, first = potentials.edges[first : first + len(weights)], first + len(weights)
        vectors, k = corpus.layout.vectors(corpus.descriptors, metric), problem.preset.linking.k
        queries = rng.choice(np.unique(edges[::97, 0]), N_QUERIES)
        index = mimseg.graph.NeighbourIndex(vectors, corpus.offsets, tags, k + 1, 1, recall=1)
        images = corpus.image_of[queries]
        exact, _ = index.search(vectors[queries], np.arange(N_QUERIES + 1), tags[images])
        for query, image, row in zip(queries, images, exact, strict=True):
            found = edges[slice(*np.searchsorted(edges[:, 0], [query, query + 1])), 1]
            true = row[corpus.image_of[row] != image][:k]
            hits += list(np.isin(true[corpus.image_of[true] % N_SMALL != image % N_SMALL], found))
    return float(np.mean(hits))


def current_stage(thread: int) -> str:
    """Return the function that `MIM.fit` has called, and is waiting for."""
    calls = [frame.f_code for frame, _ in traceback.walk_stack(sys._current_frames()[thread])]
    names = [code.co_qualname for code in calls]
    return names[names.index("MIM.fit") - 1] if "MIM.fit" in names[1:] else "other"


def measure(
    paths: list[Path], tags: list[list[str]], with_recall: bool
) -> tuple[float, float, str]:
    """Return the seconds and GB of a fit, and a remark."""
    peak, stages, done, fitter = [0.0], Counter(), threading.Event(), threading.get_ident()

    def watch() -> None:
        while not done.wait(0.05):
            stages[current_stage(fitter)] += 1
            kilobytes = re.findall(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[0]
            peak[0] = max(peak[0], int(kilobytes) * 1024 / 1e9)

    model = mimseg.MIM("classical", background=False, random_state=0, verbose=False)
    threading.Thread(target=watch).start()
    start = time.perf_counter()
    try:
        problem = fit_problem(model, paths, tags)
    finally:
        done.set()
    seconds = time.perf_counter() - start
    model.save(file := paths[0].with_name("model.mimseg"))
    remark = f"model {file.stat().st_size / 1e6:.0f} MB"
    for stage, count in stages.most_common(6):
        remark += f", {stage} {seconds * count / stages.total():.1f} s"
    if with_recall:
        remark += f", neighbour recall {neighbour_recall(problem):.2f}"
    return seconds, peak[0], remark


def compare(jobs: dict[str, tuple]) -> None:
    """Print each job's time and memory, and their ratios to the first's."""
    base = None
    for name, job in jobs.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seconds, memory, remark = pool.submit(measure, *job).result()
        base = base or (seconds, memory)
        cost = f"{seconds:.1f} s ({seconds / base[0]:.1f} times)"
        print(
            f"{name}: {cost}, {memory:.2f} GB ({memory / base[1]:.1f} times), {remark}", flush=True
        )


def photos(folder: Path, with_recall: bool = False) -> None:
    """Compare a tenth of the crops with all of them."""
    paths, tags = write_crops(folder)
    compare({f"{n:,} photos": (paths[:n], tags[:n], with_recall) for n in (N_SMALL, len(paths))})


def recall(folder: Path) -> None:
    """Do as `photos`, and compare the neighbours with those of an exact search."""
    photos(folder, with_recall=True)


def classes(folder: Path) -> None:
    """Compare 30 classes with 300."""
    compare(
        {
            f"{n} classes": (*write_patchworks(Path(tempfile.mkdtemp(dir=folder)), n), False)
            for n in (30, 300)
        }
    )


def blocks(_: Path) -> None:
    """Compare the energy of block-wise inference with that of one graph cut."""
    train = mimseg.datasets.load_siftflow(data_folder("siftflow"))
    model = mimseg.MIM("classical", random_state=0, verbose=False).fit(train.images, train.tags)
    unary, edges, weights = model.training_energy()
    allowed, costs = sparse.csr_array(np.isfinite(unary)), unary[np.isfinite(unary)]
    whole = Field(allowed, edges, "native").minimise(costs, weights).energy
    for n_blocks in (2, 8, 32):
        firsts = model.segmentations_.offsets[np.arange(n_blocks + 1) * len(train) // n_blocks]
        energy = BlockField(allowed, edges, "native", firsts).minimise(costs, weights).energy
        print(f"{n_blocks} blocks: energy {energy / whole - 1:+.3%}", flush=True)


if __name__ == "__main__":
    STUDIES = {study.__name__: study for study in (photos, recall, classes, blocks)}
    for study in sys.argv[1:] or STUDIES:
        with tempfile.TemporaryDirectory() as scratch:
            STUDIES[study](Path(scratch))
