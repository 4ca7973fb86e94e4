"""Which settings matter, and whether GMIM's criterion finds them: all from one pass.

``python -m benchmarks.settings [SET ...]`` learns from a sample of each set's training photos, and
scores a sample of its validation photos, superpixel by superpixel, without refining outlines.
"""

import argparse
import itertools
import json
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from types import SimpleNamespace

import numpy as np
from scipy.stats import spearmanr

from mimseg import GMIM, datasets, presets
from mimseg.benchmark import folders, load_benchmark, variations
from mimseg.datasets import Dataset
from mimseg.estimators.parameters import as_alpha, as_extractor
from mimseg.estimators.scoring import tag_score
from mimseg.features import describe
from mimseg.io import BACKGROUND, load_photos
from mimseg.io.masks import resize_mask
from mimseg.learning import (
    ExpectedAgreement,
    Learned,
    Predictor,
    Problem,
    Reference,
    agreement,
    learn,
    split,
)
from mimseg.learning.reference import Evidence
from mimseg.metrics import Scores
from mimseg.superpixels import count
from mimseg.supervision import Supervision, constrain

from ._timing import data_folder

SETS = ("msrc21", "siftflow", "nyuv2", "voc2007", "magnetic_tile", "dubai")
WITH_BACKGROUND = ("voc2007", "magnetic_tile")
N_TRAINING, N_SCORED, N_CANDIDATES = 150, 80, 14
ALPHAS = (0.25, 0.5, 0.75)

type Settings = dict[str, float]


@cache
def load(name: str) -> tuple[Dataset, Dataset]:
    """Return samples of a set's training photos and of its validation photos."""
    root = data_folder(name)
    if name == "nyuv2":  # it has no validation split, but truth for the frames outside `labeled`
        classes = json.loads((root / "meta.json").read_bytes())["classes"]
        train, scored = (
            datasets.load_dataset(root / a / "rgb", annotations=root / b / "sseg", classes=classes)
            for a, b in (("labeled", "labeled"), ("unlabeled1", "withheld/unlabeled1"))
        )
    else:
        side = 224 if name == "dubai" else None
        setup = load_benchmark(name.removesuffix("2007"), root, validation=True, squares=side)
        train, scored = setup.train, folders.squares(setup.test, side) if side else setup.test
    return tuple(
        variations.sample(data, n, np.random.default_rng(7))
        for data, n in ((train, N_TRAINING), (scored, N_SCORED))
    )


class Trial:
    """One set under one kind of features, described once for all the settings that are tried."""

    def __init__(self, name: str, features: str, seed: int, density: float = 1) -> None:
        (train, scored), self.seed = load(name), seed
        photos = [list(load_photos(data.images, GMIM.max_side)) for data in (train, scored)]
        extractor = as_extractor(features, cache_dir="auto").fit(photos[0], self.rng())
        n_superpixels = round(extractor.n_superpixels * density)
        self.corpus, self.scored = (
            describe(some, extractor, n_superpixels, rough=extractor.rough) for some in photos
        )
        self.classes = scored.classes
        cuts = (packed.unpack() for packed in self.scored.superpixels)
        self.counts = np.vstack(
            [
                count(resize_mask(cut, mask.shape), mask, len(self.classes))
                for cut, mask in zip(cuts, scored.masks, strict=True)
            ]
        )
        given = Supervision.read(np.array([photo.shape[:2] for photo in photos[0]]), train.tags)
        given = given.with_background() if name in WITH_BACKGROUND else given
        self.constraints = constrain(given, self.corpus)
        preset = presets.PRETRAINED if extractor.pretrained else presets.CLASSICAL
        self.problem = Problem.prepare(self.corpus, self.constraints, preset, self.rng())
        self.reference = Reference.of(self.problem)
        self.alpha = partial(as_alpha, n_metrics=len(extractor.distances))
        self.learned = cache(self._learned)
        self.evidence = self._evidence(self.problem)

    def rng(self) -> np.random.Generator:
        """Return the same draws each time, so that settings differ in nothing else."""
        return np.random.default_rng(self.seed)

    def accuracy(self, alpha: float = 0.5, level: float | None = None, **settings: float) -> float:
        """Return the mIoU under searchable settings. Only alpha and the level need a new fit."""
        if level == self.problem.preset.figure.level:
            level = None
        learned = self.learned(alpha, level)
        problem = self.problem.with_settings(learned.unary, **settings)
        # The size term is the one that `balance` changes, so it is fitted to the labels again.
        size = problem.unary.terms["size"]
        targets = self.constraints.matrix(
            learned.labelling.beliefs(problem.preset.sharpness / alpha).data
            * self.corpus.areas[self.constraints.rows]
        )
        unary = problem.unary.with_terms({"size": size.refit(problem.candidates, targets, None, 1)})
        return self._scored(replace(learned, unary=unary), self.alpha(alpha), self.evidence)

    def accuracy_with(self, name: str, **changes: object) -> float:
        """Return the mIoU with one term changed and fitted again."""
        term = replace(self.problem.unary.terms[name], **changes)
        problem = self.problem.with_term(
            name, term.fit(self.corpus, self.constraints, self.rng(), -1)
        )
        alpha = self.alpha(0.5)
        return self._scored(learn(problem, alpha), alpha, self._evidence(problem))

    def _learned(self, alpha: float, level: float | None) -> Learned:
        return learn(self.problem.with_settings(None, level=level), self.alpha(alpha))

    def _evidence(self, problem: Problem) -> Evidence:
        no_tags = np.zeros((len(self.scored), len(self.constraints.classes)), bool)
        return self.reference.evidence(problem.unary, self.scored, no_tags)

    def _scored(self, learned: Learned, alpha: np.ndarray, evidence: Evidence) -> float:
        predictor = Predictor.of(self.problem, self.reference, learned, alpha)
        costs, weights = predictor.energy(evidence)
        labels = predictor.label(costs, self.scored.edges, weights)
        known = self.classes
        order = [known.index(n) if n in known else -1 for n in self.constraints.classes]
        table = np.zeros((len(known) + 1, len(known)), np.int64)
        np.add.at(table, np.take(order, labels), self.counts)
        return 100 * Scores(table.T, known).mean_iou


def searchable(trial: Trial) -> dict[str, tuple[float, ...]]:
    """Return the least, default and greatest value of what GMIM searches."""
    return {"alpha": ALPHAS} | GMIM().spans(trial.problem)


def what_matters(trial: Trial, coarser: Trial) -> dict[str, list[float]]:
    """Return the mIoU with each setting lowered and raised, and with half the superpixels."""
    found = {
        name: [trial.accuracy(**{name: value}) for value in (low, high)]
        for name, (low, _, high) in searchable(trial).items()
    }
    loss, weights = trial.problem.preset.tag_loss, trial.problem.preset.figure.weights
    found["power"] = [
        trial.accuracy_with("tags", loss=replace(loss, power=loss.power * k)) for k in (0.5, 2)
    ]
    found["figure"] = [
        trial.accuracy_with("figure", weights={phase: k * w for phase, w in weights.items()})
        for k in (0.5, 2)
    ]
    return found | {"superpixels": [coarser.accuracy()]}


def criteria(trial: Trial) -> Callable[..., tuple[float, float]]:
    """Return a function from settings to GMIM's agreement, and the F-score of held-out tags."""
    rng, names = trial.rng(), np.array(trial.constraints.classes)
    score = ExpectedAgreement.of(trial.problem, split(trial.constraints.tags, rng), rng)
    score = score.anchored(trial.alpha(0.5))
    halves = [half.problem for half in score.halves]
    areas = np.concatenate([half.corpus.areas for half in halves])
    tags = [set(names[row]) - {BACKGROUND} for half in halves for row in half.constraints.tags]

    def measure(alpha: float, **settings: float) -> tuple[float, float]:
        pairs = score.labellings(trial.alpha(alpha), **settings)
        photos = [
            SimpleNamespace(labels=predicted[a:b], areas=half.corpus.areas[a:b])
            for half, (_, predicted) in zip(halves, pairs, strict=True)
            for a, b in itertools.pairwise(half.corpus.offsets)
        ]
        inferred, predicted = map(np.concatenate, zip(*pairs, strict=True))
        overlap = agreement(inferred, predicted, range(len(names)), areas, iou_weight=1)
        return overlap, tag_score(photos, names, tags)

    return measure


def candidates(trial: Trial) -> list[Settings]:
    """Return the defaults, and random points of the grid that need no fit of their own."""
    spans = searchable(trial)
    default = {name: span[1] for name, span in spans.items()}
    grid = [
        dict(zip(spans, values, strict=True))
        for values in itertools.product(*map(dict.fromkeys, spans.values()))
    ]
    others = [
        point
        for point in grid
        if point != default
        and (point["alpha"] == 0.5 or point.get("level") == default.get("level"))
    ]
    return [default, *trial.rng().permutation(others)[: N_CANDIDATES - 1]]


def report(name: str, features: str, seed: int) -> None:
    """Print one set's changes in mIoU, and how well each criterion ranks the candidates."""
    trial = Trial(name, features, seed)
    default = trial.accuracy()
    changes = (
        f"{setting} " + " ".join(f"{value - default:+.1f}" for value in values)
        for setting, values in what_matters(trial, Trial(name, features, seed, 0.5)).items()
    )
    print(f"{name}, {features}: {default:.1f} mIoU; {', '.join(changes)}", flush=True)
    points, measure = candidates(trial), criteria(trial)
    gains = np.array([trial.accuracy(**point) for point in points]) - default
    overlap, tags = np.transpose([measure(**point) for point in points])
    picks = (
        f"{title} {gains[scores.argmax()]:+.1f} (correlation {spearmanr(scores, gains)[0]:.2f})"
        for title, scores in (("agreement", overlap), ("tags", tags), ("both", overlap + tags))
    )
    print(f"    best candidate {gains.max():+.1f}; picked by {', '.join(picks)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--features", nargs="+", default=["dinov2", "classical"])
    parser.add_argument("--seed", type=int, default=0)
    chosen = parser.parse_args()
    for one in itertools.product(chosen.sets, chosen.features):
        report(*one, chosen.seed)
