"""Fifty 24-megapixel photos: fit, predict and write full-size masks, against only the file work.

The floor decodes each photo with Pillow and writes its mask with mimseg's own writer, on as many
threads. The photos are generated scenes, enlarged, with grain that makes them as large as a
camera's JPEGs. Give a folder to keep them between runs.

    python -m benchmarks.large_photos [FOLDER]
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import mimseg
from mimseg.runtime.threads import thread_map

N_PHOTOS, WIDTH, HEIGHT = 50, 6000, 4000


def make_photos(folder: Path) -> None:
    """Write the photos, unless they are there."""
    if (folder / "tags.csv").exists():
        return
    scenes = mimseg.datasets.make_scenes(N_PHOTOS, 0, size=(HEIGHT // 10, WIDTH // 10))
    grain = np.random.default_rng(0).integers(0, 20, (HEIGHT, WIDTH, 3), np.uint8)
    folder.mkdir(parents=True, exist_ok=True)
    for i, image in enumerate(scenes.images):
        large = cv2.add(cv2.resize(image, (WIDTH, HEIGHT)), grain)
        Image.fromarray(large).save(folder / f"{i}.jpg", quality=93)
    rows = (f"{i}.jpg,{';'.join(tags)}\n" for i, tags in enumerate(scenes.tags))
    (folder / "tags.csv").write_text("".join(rows))


def whole_job(folder: Path, out: Path, estimator: str) -> tuple[float, float, float]:
    """Return the seconds to fit, the seconds in all, and the peak memory in GB."""
    model = getattr(mimseg, estimator)("classical", random_state=0, verbose=False)
    start = time.perf_counter()
    data = mimseg.load_dataset(folder)
    model.fit(data.images, data.tags)
    fitted = time.perf_counter()
    mimseg.io.export(out, data.names, model.predict(data.images), model.classes_)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    unit = 1 if sys.platform == "darwin" else 1024
    return fitted - start, time.perf_counter() - start, peak * unit / 1e9


def file_work(folder: Path, out: Path) -> float:
    """Return the seconds to decode the photos and to write the masks in `out` again."""
    photos = mimseg.io.find_images(folder)
    masks = [mimseg.io.read_mask(out / f"{path.stem}.png").astype(np.uint8) for path in photos]
    if any(mask.shape != (HEIGHT, WIDTH) for mask in masks):
        raise SystemExit("A mask is not at full size.")

    def one(i: int) -> None:
        with Image.open(photos[i]) as image:
            np.asarray(image)
        mimseg.io.write_mask(out / f"floor{i}.png", masks[i], 10)

    start = time.perf_counter()
    thread_map(one, range(len(photos)))
    return time.perf_counter() - start


def apart(function, *arguments):
    """Call a function in a process of its own, whose peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    """Print the table."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1]) if sys.argv[1:] else Path(scratch, "photos")
        apart(make_photos, folder)
        jobs = {
            name: apart(whole_job, folder, Path(scratch, name), name) for name in ("MIM", "GMIM")
        }
        floor = apart(file_work, folder, Path(scratch, "GMIM"))
    print(
        "| Job | Fit, s | In all, s | Against the floor | Peak memory, GB |\n|---|--:|--:|--:|--:|"
    )
    print(f"| Decode and write only | | {floor:.1f} | 1 | |")
    for name, (fit, total, memory) in jobs.items():
        print(f"| {name} | {fit:.1f} | {total:.1f} | {total / floor:.2f} | {memory:.2f} |")


if __name__ == "__main__":
    main()
