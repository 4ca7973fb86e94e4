"""Export the objects of VOC's val in each format, read them back, and compare.

python -m benchmarks.round_trips VOC_ROOT
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import mimseg
from mimseg.benchmark import load_benchmark
from mimseg.datasets import Dataset
from mimseg.io.polygons import polygons
from mimseg.metrics import evaluate, evaluate_instances

FORMATS = ("coco", "cvat", "cvat-masks", "label-studio", "labelme", "yolo")


def compare(model: mimseg.MIM, data: Dataset, folder: Path) -> None:
    """Print a table of what survives each format."""
    data = data[np.argsort(data.names)]  # the order in which a folder is read
    (folder / "photos").mkdir()
    photos = [shutil.copy(path, folder / "photos") for path in data.images.paths]
    results, classes = model.segment(photos), model.classes_
    masks, objects = list(results.masks), list(results.instances)
    corners = [sum(map(len, pieces)) for found in objects for pieces in polygons(found)]
    print(f"{len(corners)} objects, with a median of {np.median(corners):.0f} corners")
    print("| Format | Pixels, % | In the worst photo | Objects | At IoU 0.9 | Write, ms | Read |")
    for name in FORMATS:
        options = {"images": photos, "formats": [name], "instances": objects, "n_jobs": 1}
        start = time.process_time()
        mimseg.io.export(folder / name, data.names, masks, classes, **options)
        middle, place = (
            time.process_time(),
            folder / name / ("coco.json" if name == "coco" else name),
        )
        back = mimseg.load_dataset(folder / "photos", annotations=place, n_jobs=1)
        read_masks, read_objects = list(back.masks), list(back.instances)
        seconds = np.diff([start, middle, time.process_time()])
        pixels = [
            100 * evaluate([new], [old], back.classes, classes, n_jobs=1).pixel_accuracy
            for new, old in zip(read_masks, masks, strict=True)
        ]
        same = evaluate_instances(read_objects, objects, iou=0.9, n_jobs=1)
        cells = [name, f"{np.mean(pixels):.2f}", f"{min(pixels):.2f}", same.n_predicted]
        cells += [same.n_matched, *np.rint(1000 * seconds / len(photos)).astype(int)]
        print("| " + " | ".join(map(str, cells)) + " |")


if __name__ == "__main__":
    setup = load_benchmark("voc", sys.argv[1])
    fitted = mimseg.MIM(random_state=0, **setup.settings).fit(setup.train.images, setup.train.tags)
    with tempfile.TemporaryDirectory() as scratch:
        compare(fitted, setup.test, Path(scratch))
