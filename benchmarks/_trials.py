"""Samples of the six sets, described once for all the settings that are tried on them."""

import json
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from mimseg import MIM, datasets, presets
from mimseg.benchmark import folders, variations
from mimseg.datasets import Dataset
from mimseg.estimators.parameters import as_alpha, as_extractor
from mimseg.features import describe
from mimseg.io import load_photos
from mimseg.io.masks import resize_mask
from mimseg.learning import Learned, Predictor, Problem, Reference, learn
from mimseg.learning.reference import Evidence
from mimseg.metrics import Scores
from mimseg.superpixels import count
from mimseg.supervision import Supervision, constrain

from ._timing import data_folder
from .selection import SQUARE, load

WITH_BACKGROUND = ("voc2007", "magnetic_tile")


@cache
def samples(name: str, sizes: tuple[int, int]) -> tuple[Dataset, Dataset]:
    """Return at most so many of a set's training photos, and of its validation photos."""
    if name == "nyuv2":  # it has no validation split, but truth for the frames outside `labeled`
        root = data_folder(name)
        classes = json.loads((root / "meta.json").read_bytes())["classes"]
        train, scored = (
            datasets.load_dataset(root / a / "rgb", annotations=root / b / "sseg", classes=classes)
            for a, b in (("labeled", "labeled"), ("unlabeled1", "withheld/unlabeled1"))
        )
    else:
        setup = load(name, validation=True)
        train = setup.train
        scored = folders.squares(setup.test, SQUARE) if name == "dubai" else setup.test
    pairs = zip((train, scored), sizes, strict=True)
    return tuple(variations.sample(data, n, np.random.default_rng(7)) for data, n in pairs)


class Trial:
    """MIM on one sample. It is scored superpixel by superpixel, without refining outlines."""

    def __init__(
        self,
        name: str,
        features: Any,
        sizes: tuple[int, int],
        seed: int,
        density: float = 1,
        scale: float = 1,
    ) -> None:
        (train, scored), self.seed = samples(name, sizes), seed
        photos = [list(load_photos(data.images, MIM.max_side)) for data in (train, scored)]
        if scale < 1:
            side = round(scale * max(max(photo.shape) for photo in photos[0]))
            photos = [list(load_photos(some, side)) for some in photos]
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
        self.evidence = self._evidence(self.problem)
        self.learned = learn(self.problem, self.alpha(0.5))
        self.default = self.accuracy(self.learned, self.alpha(0.5))

    def rng(self) -> np.random.Generator:
        """Return the same draws each time, so that settings differ in nothing else."""
        return np.random.default_rng(self.seed)

    def accuracy(
        self, learned: Learned, alpha: np.ndarray, evidence: Evidence | None = None
    ) -> float:
        """Return the mIoU of the validation photos."""
        evidence = evidence or self.evidence
        evidence = replace(evidence, candidates=evidence.candidates.without_term("offsets"))
        predictor = Predictor.of(self.problem, self.reference, learned, alpha)
        costs, weights = predictor.energy(evidence)
        labels = predictor.label(costs, self.scored.edges, weights)
        known = self.classes
        order = [known.index(n) if n in known else -1 for n in self.constraints.classes]
        table = np.zeros((len(known) + 1, len(known)), np.int64)
        np.add.at(table, np.take(order, labels), self.counts)
        return 100 * Scores(table.T, known).mean_iou

    def accuracy_with(self, name: str, **changes: object) -> float:
        """Return the mIoU with one term changed, and everything learned again."""
        term = replace(self.problem.unary.terms[name], **changes)
        problem = self.problem.with_term(
            name, term.fit(self.corpus, self.constraints, self.rng(), -1)
        )
        alpha = self.alpha(0.5)
        return self.accuracy(learn(problem, alpha), alpha, self._evidence(problem))

    def _evidence(self, problem: Problem) -> Evidence:
        no_tags = np.zeros((len(self.scored), len(self.constraints.classes)), bool)
        return self.reference.evidence(problem.unary, self.scored, no_tags)
