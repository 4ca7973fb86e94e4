"""Where a classical fit on MSRC-21 spends its time, and how near each stage is to its floor.

All on one thread. A floor is the time to decode the files, to read and write the stage's arrays
once at this machine's memory bandwidth, or to do its products at the rate of its BLAS.
"""

import cProfile
import pstats
from functools import partial

import numpy as np
from PIL import Image

import mimseg
from mimseg.runtime.threads import serial_blas

from ._timing import data_folder, timed


def main() -> None:
    """Print the table."""
    train = mimseg.datasets.load_msrc21(data_folder("msrc21"), split="trainval")
    source, square = np.ones(200_000_000, np.uint8), np.ones((2048, 2048), np.float32)
    bandwidth = 2 * len(source) / timed(partial(np.copyto, source.copy(), source))[0]
    with serial_blas():
        rate = 2 * 2048**3 / timed(lambda: square @ square)[0]
    decoding, _ = timed(
        lambda: [Image.open(path).convert("RGB").size for path in train.images.paths]
    )

    model = mimseg.MIM("classical", n_jobs=1, random_state=0, verbose=False)
    profile = cProfile.Profile()
    profile.runcall(model.fit, train.images, train.tags)
    calls = pstats.Stats(profile).stats

    def spent(file: str, function: str) -> float:
        return sum(
            row[3]
            for (path, _, name), row in calls.items()
            if name == function and path.endswith(file)
        )

    unary, edges, _ = model.training_energy()
    (n, n_classes), pixels = unary.shape, model.segmentations_.sizes.prod(axis=1).sum()
    # Multiply-adds per pixel: each channel's projection and its comparison with every word.
    per_pixel = (
        (3 * 64) / 4
        + (20 * 16 + 16 * 96 + 128 * 40 + 40 * 160) / 16
        + (128 * 40 + 40 * 160 + 54 * 24 + 24 * 32) / 64
    )
    rows_seen = 2 * (20 * len(train) ** 0.5 * 200 * 640 + 5 * 0.4 * n**0.5 * 128 * 1024)
    stages = {
        "Decoding": (spent("photos.py", "load_photos"), decoding, "Pillow alone"),
        "Superpixels": (spent("segmenter.py", "slic"), 7 * pixels / bandwidth, "memory"),
        "Features": (
            spent("classical/extractor.py", "describe"),
            2 * per_pixel * pixels / rate,
            "products",
        ),
        "Neighbours": (spent("potentials.py", "link"), 4 * 512 * n / bandwidth, "memory"),
        "Appearance": (spent("linear.py", "descend"), 4 * rows_seen * n_classes / rate, "products"),
        "Graph cuts": (
            spent("expansion.py", "minimise"),
            6 * 12 * len(edges) / bandwidth,
            "memory",
        ),
        "Refinement": (spent("painting.py", "paint"), 11 * pixels / bandwidth, "memory"),
    }
    print(f"{bandwidth / 1e9:.0f} GB/s and {rate / 1e9:.0f} GFLOP/s")
    print(f"The fit: {spent('mim.py', 'fit'):.2f} s\n")
    print("| Stage | Seconds | Floor, s | Bound by |\n|---|--:|--:|---|")
    for name, (seconds, floor, bound) in stages.items():
        print(f"| {name} | {seconds:.2f} | {floor:.3f} | {bound} |")


if __name__ == "__main__":
    main()
