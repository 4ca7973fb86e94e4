"""A whole classical fit on MSRC-21, from files: against the assembled pipeline, and one thread."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import mimseg
from mimseg.metrics import evaluate

from . import assembled
from ._timing import Row, data_folder, print_table, timed


def rows() -> Iterator[Row]:
    """Yield the rows, each with the per-class accuracy of the training masks."""
    train = mimseg.datasets.load_msrc21(data_folder("msrc21"), split="trainval")

    def fit(**settings: object) -> tuple[float, mimseg.MIM]:
        model = mimseg.MIM(features="classical", random_state=0, verbose=False, **settings)
        return timed(partial(model.fit, train.images, train.tags, classes=train.classes))

    def accuracy(masks: object) -> str:
        return f"{evaluate(masks, train.masks, train.classes).per_class_accuracy:.1%}"

    ours, model = fit()
    alone, single = fit(n_jobs=1)
    same = all(map(np.array_equal, model.masks_, single.masks_, strict=True))
    yield Row("Whole fit", "one thread", ours, alone, "same masks" if same else "OTHER MASKS")
    theirs, (masks, size) = timed(partial(assembled.fit, train.images.paths, model.tags_))
    unary, edges, _ = model.training_energy()
    quality = (
        f"per-class {accuracy(model.masks_)} against {accuracy(masks)}; {len(unary):,} "
        f"superpixels and {len(np.unique(np.sort(edges), axis=0)):,} distinct edges against {size}"
    )
    yield Row("Whole fit", "assembled pipeline", ours, theirs, quality)
    ours, model = fit(preset="paper", n_neighbours=assembled.K, per_image=1, refine=False)
    quality = f"per-class {accuracy(model.masks_)} against {accuracy(masks)}"
    yield Row("Whole fit, paper preset", "assembled pipeline", ours, theirs, quality)


if __name__ == "__main__":
    print_table(rows())
