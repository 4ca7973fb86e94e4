"""The tables of results. Each study yields its rows as they are measured."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from .. import baselines
from ..datasets import Dataset
from ..estimators import GMIM, MIM
from ..io import VOID
from ..learning import Preset
from ..metrics import Scores, evaluate
from . import variations
from .protocol import Benchmark, Row


def mim(benchmark: Benchmark) -> Iterator[Row]:
    """Score the model with fixed weights."""
    yield benchmark.row("MIM", MIM(**benchmark.settings))


def gmim(benchmark: Benchmark) -> Iterator[Row]:
    """Score the model that chooses its weights."""
    yield benchmark.row("GMIM", GMIM(**benchmark.settings))


def paper(benchmark: Benchmark) -> Iterator[Row]:
    """Score the method as it was published."""
    yield benchmark.row("MIM, paper preset", MIM(preset="paper", **benchmark.settings))


def paper_search(benchmark: Benchmark) -> Iterator[Row]:
    """Score the published method with its search for alpha."""
    yield benchmark.row("GMIM, paper preset", GMIM(preset="paper", **benchmark.settings))


def activation(benchmark: Benchmark) -> Iterator[Row]:
    """Score class activation maps."""
    yield benchmark.row(
        "Class activation maps", baselines.ClassActivationMaps(**benchmark.settings)
    )


def simpler(benchmark: Benchmark) -> Iterator[Row]:
    """Score the classical baselines, and two ceilings."""
    settings = benchmark.settings
    for name, baseline in (
        ("Image-level prior alone", baselines.ImagePrior),
        ("Multiple-instance learning", baselines.MultipleInstanceLearning),
        ("Constrained clustering", baselines.ConstrainedClustering),
        ("Within-image CRF", baselines.WithinImageCRF),
    ):
        yield benchmark.row(name, baseline(**settings))
    yield benchmark.row("MIM, test tags given", MIM(**settings), tags_given=True)
    yield _ceiling(benchmark, "Fully supervised")


def _ceiling(benchmark: Benchmark, name: str) -> Row:
    """Score the same model learned from masks, on the training images that have one."""
    train = benchmark.train[benchmark.train.masked]
    if not train:
        return Row(name, note="not run: no training photo has a mask")
    model = baselines.FullySupervised(**benchmark.settings)
    row = replace(benchmark, train=train).row(name, model, masks=train.masks, classes=train.classes)
    if len(train) < len(benchmark.train):
        row.note = f"from the {len(train)} photos that have a mask"
    return row


class _WithoutPrior(MIM):
    def adapt_preset(self, preset: Preset) -> Preset:
        return replace(preset, retrieves=False)


def parts(benchmark: Benchmark) -> Iterator[Row]:
    """Score the model with each part left out."""
    settings = benchmark.settings
    yield from mim(benchmark)
    yield benchmark.row("No edges between images", baselines.WithinImageCRF(**settings))
    yield benchmark.row("No graph cut", baselines.ConstrainedClustering(**settings))
    yield benchmark.row("No prior", _WithoutPrior(**settings))
    yield benchmark.row("No refinement", MIM(**settings).set_params(refine=False))


def supervision(benchmark: Benchmark) -> Iterator[Row]:
    """Score the model with more and more supervision, on the training images that have a mask."""
    benchmark.require_training_masks("supervision")
    model, train, rng = MIM(**benchmark.settings), benchmark.train, np.random.default_rng(0)
    points, boxes = variations.points_and_boxes(train, rng)
    known: dict[str, Any] = {"points": points, "boxes": boxes, "classes": train.classes}
    yield benchmark.row("Tags", model)
    yield benchmark.row("Plus points", model, points=points)
    yield benchmark.row("Plus boxes", model, points=points, boxes=boxes)
    yield benchmark.row(
        "Plus 5% of masks", model, masks=variations.some_masks(train, 0.05, rng), **known
    )
    yield benchmark.row("All masks", model, masks=train.masks, classes=train.classes)


def forgotten(benchmark: Benchmark) -> Iterator[Row]:
    """Score the model with a fifth of the tags dropped."""
    tags = variations.forget_tags(benchmark.train, 0.2, np.random.default_rng(0))
    for name, missing_tags in (("A fifth of tags dropped", False), ("With missing_tags", True)):
        yield benchmark.row(name, MIM(missing_tags=missing_tags, **benchmark.settings), tags=tags)


def objects(benchmark: Benchmark) -> Iterator[Row]:
    """Score the model where tags name objects alone, and the rest is background."""
    train, test = (
        variations.objects_only(data, benchmark.objects)
        for data in (benchmark.train, benchmark.test)
    )
    merged = replace(benchmark, train=train, test=test, instances=None)
    settings = benchmark.settings
    yield merged.row("Objects only", MIM(**settings))
    yield merged.row("Objects only, background=False", MIM(**settings).set_params(background=False))
    declared = replace(merged, settings=settings | {"background": True})
    yield _ceiling(declared, "Objects only, from full masks")


def background(benchmark: Benchmark) -> Iterator[Row]:
    """Score each value of `background` on five small samples, and on 100 of the test images."""
    train, test = benchmark.train, benchmark.test
    if benchmark.objects is not None:
        train, test = (variations.objects_only(data, benchmark.objects) for data in (train, test))
    test = variations.sample(test, 100, np.random.default_rng(0))
    for size in (30, 200):
        n = min(size, len(train))
        rows = {value: Row(f"{n} photos, background={value}") for value in ("auto", True, False)}
        beliefs = []
        for seed in range(5):
            some = variations.sample(train, size, np.random.default_rng(seed))
            model = MIM(**benchmark.settings).set_params(background="auto", random_state=seed)
            model.fit(some.images, some.tags)
            beliefs.append(model.background_ - model.preset_.doubt.doubt)
            rows["auto"].test.append(automatic := _scores(model, test))
            for value in (True, False):
                if value == beliefs[-1]:  # a sure "auto" gives the model of what it decides
                    rows[value].test.append(automatic)
                else:
                    model.set_params(background=value).fit(some.images, some.tags)
                    rows[value].test.append(_scores(model, test))
        auto, *declared = ([run.mean_iou for run in row.test] for row in rows.values())
        rows["auto"].note = (
            f"belief in a background {', '.join(f'{belief:.2f}' for belief in beliefs)}; at worst "
            f"{100 * (auto - np.max(declared, axis=0)).min():+.1f} mIoU against the better"
        )
        yield from rows.values()


def _scores(model: MIM, test: Dataset) -> Scores:
    masks, classes = model.predict(test.images), model.classes_.tolist()
    return evaluate(masks, test.masks or (), classes, test.classes, n_jobs=model.n_jobs)


def crowded(benchmark: Benchmark) -> Iterator[Row]:
    """Score the model on the images that share most of their tags."""
    train, test = map(variations.crowded, (benchmark.train, benchmark.test))
    if not (train and test):
        raise ValueError("The study crowded needs photos with three of the four commonest tags.")
    thinned = replace(benchmark, train=train, test=test, instances=None)
    yield thinned.row(f"{len(train)} images that share most tags", MIM(**benchmark.settings))
    yield from activation(thinned)


def confidence(benchmark: Benchmark) -> Iterator[Row]:
    """Score how well probabilities rank pixels and images, with the first seed."""
    train, test, row = benchmark.train, benchmark.test, Row("MIM")
    model = MIM(random_state=benchmark.seeds[0], **benchmark.settings)
    benchmark.score(model.fit(train.images, train.tags, classes=train.classes), row)
    numbers = np.array([test.classes.index(n) if n in test.classes else -2 for n in model.classes_])
    claims, hits, per_image = [], [], []
    for result, truth in zip(model.segment(test.images), test.masks or (), strict=True):
        if (known := truth[::4, ::4] != VOID).any():
            claims.append(result.proba()[::4, ::4].max(axis=2)[known])
            hits.append((numbers[result.mask()] == truth)[::4, ::4][known])
            per_image.append((result.confidence, hits[-1].mean()))
    claimed, right = np.concatenate(claims), np.concatenate(hits)
    # The expected calibration error: the gap between confidence and accuracy, in 15 bins.
    gaps = np.bincount(np.minimum(claimed * 15, 14).astype(int), claimed - right)
    error = np.abs(gaps).sum() / len(right)
    row.note = (
        f"mean confidence {claimed.mean():.1%}; calibration error {error:.1%}; "
        f"pixel AUROC {roc_auc_score(right, claimed):.2f}; "
        f"rank correlation over images {spearmanr(per_image)[0]:.2f}"
    )
    yield row


STUDIES: dict[str, Callable[[Benchmark], Iterator[Row]]] = {
    "mim": mim,
    "gmim": gmim,
    "paper": paper,
    "paper_search": paper_search,
    "baselines": simpler,
    "activation": activation,
    "parts": parts,
    "supervision": supervision,
    "forgotten": forgotten,
    "objects": objects,
    "background": background,
    "crowded": crowded,
    "confidence": confidence,
}
