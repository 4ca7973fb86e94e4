"""What 200 answers about looks are worth, against 200 single points and all the training masks.

    python -m benchmarks.looks voc data/voc2007

Each answer is simulated from the places that the report shows. It is the class at more than half of
them, or else a skip, which still counts as one of the 200. A photo without a mask has its boxes
filled in, so the background inside a box passes for its object.
"""

import argparse
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np

import mimseg
from mimseg.benchmark import load_benchmark
from mimseg.io import VOID, image_size
from mimseg.io.formats import LabelFile, voc

N_ANSWERS = 200


def filled_boxes(photo, classes):
    """Return a VOC photo's boxes as a mask, with the smaller ones in front."""
    mask = np.full(image_size(photo), classes.index("background"), np.int8)
    (annotation,) = voc.read(LabelFile(photo.parents[1] / f"Annotations/{photo.stem}.xml"), None)
    boxes = [shape for shape in annotation.shapes if shape.role == "box"]
    for box in sorted(boxes, key=lambda box: -np.diff(box.points, axis=0).prod()):
        (left, top), (right, bottom) = box.points.astype(int)
        mask[top:bottom, left:right] = classes.index(box.name)
    return mask


def random_places(results, rng):
    """Return pixels that are drawn evenly from the training photos."""
    photos = rng.integers(len(results), size=N_ANSWERS).tolist()
    return [(i, *rng.integers(results.sizes[i][::-1]).tolist()) for i in photos]


def doubtful_places(results):
    """Return a central pixel of each of the least confident superpixels."""
    places = []
    for row in np.argsort(results.probabilities.max(axis=1).toarray().ravel(), kind="stable"):
        i = int(np.searchsorted(results.offsets, row, side="right") - 1)
        superpixels = results[i].superpixels
        if len(pixels := np.argwhere(superpixels == row - results.offsets[i])):
            centre = pixels[np.square(pixels - pixels.mean(axis=0)).sum(axis=1).argmin()]
            y, x = (centre + 0.5) * results.sizes[i] / superpixels.shape
            places.append((i, int(x), int(y)))
        if len(places) == N_ANSWERS:
            break
    return places


def main():
    """Print a row for each kind of supervision."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["voc", "siftflow", "nyuv2", "msrc21"])
    parser.add_argument("root")
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--photos", type=int, help="learn from a random sample of so many")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    setup = load_benchmark(options.name, options.root, options.validation)
    train, test, rng = setup.train, setup.test, np.random.default_rng(options.seed)
    train = (
        train[np.sort(rng.permutation(len(train))[: options.photos])] if options.photos else train
    )
    in_use = sorted({name for names in train.tags for name in names})

    @cache
    def truth(i):
        mask = train.masks[i] if train.masks else None
        return filled_boxes(Path(train.images.paths[i]), train.classes) if mask is None else mask

    def answer(places):
        votes = Counter(value for i, x, y in places if (value := truth(i)[y, x]) != VOID)
        return next((train.classes[k] for k, n in votes.items() if 2 * n > votes.total()), None)

    def row(title, **known):
        model = mimseg.MIM(random_state=options.seed, n_jobs=options.jobs, verbose=False)
        model.set_params(**setup.settings).fit(train.images, train.tags, **known)
        masks = model.predict(test.images)
        scores = mimseg.metrics.evaluate(masks, test.masks, model.classes_, test.classes)
        print(f"{title}: {scores}", flush=True)
        return model

    def answered(title, groups, names):
        points = [[] for _ in train.tags]
        for places, name in zip(groups, names, strict=True):
            for i, x, y in places if name else ():
                points[i].append((name, x, y))
        row(title, points=points)

    model = row("Tags")
    looks = model.looks(N_ANSWERS)
    groups = [look.points for look in looks]
    names = list(map(answer, groups))
    changed = sum(name not in (None, look.name) for name, look in zip(names, looks, strict=True))
    answered(f"Looks ({changed} changed, {names.count(None)} skipped)", groups, names)
    given = [k for k, name in enumerate(names) if name]
    for k in rng.choice(given, len(given) // 10, replace=False):
        others = [*in_use, *["background"] * model.background_]
        names[k] = str(rng.choice([name for name in others if name != names[k]]))
    answered("Looks, a tenth of them wrong", groups, names)
    results = model.segmentations_
    for title, places in (
        ("Random points", random_places(results, rng)),
        ("Least confident points", doubtful_places(results)),
    ):
        answered(title, [[place] for place in places], [answer([place]) for place in places])
    if 0 < len(train.masked) < len(train):
        rng, places = np.random.default_rng(options.seed), []
        for i in rng.choice(list(train.masked), N_ANSWERS).tolist():
            places.append([(i, *rng.integers(results.sizes[i]).tolist()[::-1])])
        answered("Random points in masks alone", places, list(map(answer, places)))
    if train.masked:
        row(f"All {len(train.masked)} training masks", masks=train.masks, classes=train.classes)


if __name__ == "__main__":
    main()
