"""A 20,000 x 20,000 GeoTIFF and a quarter of it: the time and memory of ``mimseg predict``.

The picture is a patchwork of generated scenes, in 12 bits, and its lower right is in deep shadow.
Were windows read on scales of their own, the shadow would look like the rest. It takes about 2 GB
of disk. Give a folder to keep the files between runs.

    python -m benchmarks.large_picture [FOLDER] [--jobs N] [--overlap SHARE]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile

import mimseg
from mimseg.io.windows import TiffWindows

from .large_photos import apart

SIDE, PATCH, N_SCENES, SHADOW = 20_000, 384, 64, 8
PLACE = [(33550, "d", 3, (0.5, 0.5, 0), True), (33922, "d", 6, (0, 0, 0, 325e3, 2785e3, 0), True)]


def make_files(folder: Path) -> None:
    """Write the model and both pictures, unless they are there."""
    if (folder / "model.mimseg").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    scenes = mimseg.datasets.make_scenes(N_SCENES, 0, size=(PATCH, PATCH))
    patches = [image * np.uint16(16) for image in scenes.images]
    for side in (SIDE // 2, SIDE):
        n = -(-side // PATCH)
        tiles = (
            patches[(row * 11 + column) % N_SCENES] // (SHADOW if min(row, column) >= n - 2 else 1)
            for row, column in np.ndindex(n, n)
        )
        options = {
            "tile": (PATCH, PATCH),
            "compression": "zlib",
            "compressionargs": {"level": 1},
            "photometric": "rgb",
        }
        path, shape = folder / f"{side}.tif", (side, side, 3)
        tifffile.imwrite(path, tiles, shape=shape, dtype=np.uint16, extratags=PLACE, **options)
    model = mimseg.MIM("classical", tiled=True, random_state=0, verbose=False)
    model.fit(patches, scenes.tags).save(folder / "model.mimseg")


def predict(folder: Path, side: int, options: list[str]) -> tuple[float, float, float]:
    """Run the command; return its seconds, its seconds of processor time, and its peak GB."""
    files = folder / "model.mimseg", folder / f"{side}.tif", "-o", folder / "out"
    command = [sys.executable, "-m", "mimseg.cli", "predict", *files, "-q", *options]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit("mimseg predict failed.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak


def check(folder: Path, side: int) -> None:
    """Check the mask's size and place, and that the shadow was read as dark."""
    with tifffile.TiffFile(folder / f"out/{side}.tif") as file:
        if file.pages[0].shape != (side, side) or file.pages[0].tags[33922].value != PLACE[1][3]:
            raise SystemExit("The mask does not lie on its picture.")
    reading = mimseg.load(folder / "model.mimseg").pipeline_.reading
    picture = TiffWindows(folder / f"{side}.tif", reading, PATCH)
    corner = slice(side - PATCH, side)
    if not picture[corner, corner].max() <= 256 // SHADOW < picture[0:PATCH, 0:PATCH].mean():
        raise SystemExit("The picture was not read on one scale.")


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--jobs", default="-1")
    parser.add_argument("--overlap", default="0.5")
    arguments = parser.parse_args()
    options = ["--jobs", arguments.jobs, "--overlap", arguments.overlap]
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        apart(make_files, folder)
        print("| Pixels | Seconds | Processor seconds | Peak memory, GB |\n|---|--:|--:|--:|")
        for side in (SIDE // 2, SIDE):
            seconds, processor, peak = predict(folder, side, options)
            cells = f"{seconds:.1f} | {processor:.1f} | {peak:.2f}"
            print(f"| {side:,} x {side:,} | {cells} |", flush=True)
            check(folder, side)


if __name__ == "__main__":
    main()
