"""How well ten tagged photos add a class to a model of PASCAL VOC's other classes.

    python -m benchmarks.growing data/voc2007

The classes are every fourth in alphabetical order. The first model never sees a photo of the class;
with --untagged it sees all but the ten, without their tag.
"""

import argparse

import numpy as np

import mimseg
from mimseg.benchmark import load_benchmark

N_PHOTOS = 10


def main():
    """Print the IoU of each added class, and the mean IoU of the others."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root")
    parser.add_argument("--classes", nargs="+")
    parser.add_argument("--untagged", action="store_true")
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--photos", type=int, help="learn from a random sample of so many")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    setup = load_benchmark("voc", options.root, options.validation)
    train, test, rng = setup.train, setup.test, np.random.default_rng(options.seed)
    train = (
        train[np.sort(rng.permutation(len(train))[: options.photos])] if options.photos else train
    )

    def fit(images, tags):
        model = mimseg.MIM(random_state=options.seed, n_jobs=options.jobs, verbose=False)
        return model.set_params(**setup.settings).fit(images, tags)

    def ious(model):
        masks = model.predict(test.images)
        return 100 * mimseg.metrics.evaluate(masks, test.masks, model.classes_, test.classes).ious

    full, rows = ious(fit(train.images, train.tags)), []
    print("| Class | Its IoU | In the full fit | Others, before | After | In the full fit |")
    for name in options.classes or test.classes[1::4]:
        shows = np.array([name in names for names in train.tags])
        added = rng.choice(np.flatnonzero(shows), N_PHOTOS, replace=False)
        old = train[np.delete(np.arange(len(train)), added if options.untagged else shows)]
        model = fit(old.images, [set(names) - {name} for names in old.tags])
        before = ious(model)
        after = ious(model.grow(train[added].images, train[added].tags))
        k = test.classes.index(name)
        others = (np.nanmean(np.delete(each, k)) for each in (before, after, full))
        rows.append([after[k], full[k], *others])
        print(f"| {name} |", *(f"{value:.1f} |" for value in rows[-1]), flush=True)
    print("| Mean |", *(f"{value:.1f} |" for value in np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
