"""What 8-bit integers cost in accuracy: a `MIM` that is fitted and scored in each precision.

python -m benchmarks.precision msrc21     # trainval, scored on test
python -m benchmarks.precision voc2007    # the 209 photos of train, scored on val
"""

import sys

import numpy as np

import mimseg
from mimseg.datasets import load_msrc21, load_voc
from mimseg.features import Dinov2

from ._timing import data_folder

SEEDS = 0, 1, 2
SETS = {"msrc21": (load_msrc21, "trainval", "test"), "voc2007": (load_voc, "train", "val")}


def main(name: str) -> None:
    """Print the mIoU of each precision and seed."""
    load, *splits = SETS[name]
    train, test = (load(data_folder(name), split) for split in splits)
    for backbone in Dinov2(), Dinov2(precision="float32"):
        scores = []
        for seed in SEEDS:
            model = mimseg.MIM(backbone, random_state=seed, verbose=False)
            model.fit(train.images, train.tags, classes=train.classes)
            scores.append(100 * model.score(test.images, masks=test.masks, classes=test.classes))
        print(f"{name}, {backbone.dtype}: {np.mean(scores):.2f} {np.round(scores, 2)}", flush=True)


if __name__ == "__main__":
    for each in sys.argv[1:] or SETS:
        main(each)
