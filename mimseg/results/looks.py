"""Looks: the groups of look-alike training regions that are most worth asking about.

A superpixel is worth asking about in proportion to the mean IoU that it is expected to cost. A fit
keeps a sample that is drawn by that worth. Looks are found when they are asked for, by clustering
the sample within each class, so the largest clusters are those whose answers would change most.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy import ndimage

from ..features import Corpus
from ..features.projection import to_bytes, unit
from ..graph.likeness import group, likeness, look_space
from ..inference.field import Labelling
from ..io.tags import is_background
from ..runtime.ragged import ranks
from ..runtime.stages import Stage
from ..runtime.threads import blocks, serial_blas, thread_map
from ..superpixels.packing import PackedMap
from ..supervision import Constraints
from .segmentation import Segmentations

N_POINTS = 8  # of a look
_SAMPLED_ROWS = 20_000
_GROUPS_PER_LOOK = 1.5  # more groups are formed than are asked about, which makes them purer
_FEWEST_GROUPS = 100
_SOFTENING = 0.6  # a model that has learned from its own labels is surer than it should be
_LEAST_DOUBT = 0.02  # and is sometimes wrong without any doubt
_LEAST_AREA = 0.2  # in photos, so that a class of a few specks does not get every question
_INSIDE = 4  # how strongly to avoid the outlines, where a superpixel has no one right answer
_STEPS = 2  # of the walk that measures how far inside a superpixel lies
_RIVAL = 0.3  # the weight of a rival class's loss, since small classes tend to spread, not shrink
_N_RIVALS = 4
_MAX_ANSWERED = 2000


@dataclass(frozen=True)
class Look:
    """A group of training regions that look alike and have the same label.

    Attributes
    ----------
    name : str
        The class that the model gives them.
    points : list of (photo, x, y)
        A pixel in each of up to eight of them, the most typical first. They lie in different photos
        as far as possible, and `photo` indexes the training photos.
    rivals : list of str
        The other classes that the model finds likeliest.
    """

    name: str
    points: list[tuple[int, int, int]]
    rivals: list[str] = field(default_factory=list)


@dataclass
class Questions(Stage, kind="questions"):
    """A sample of S training superpixels, from which looks are formed.

    Attributes
    ----------
    rows : (S,) int32
        Their places among the superpixels of the training results.
    vectors : (S, d) int8
        Their directions in `mimseg.graph.likeness.look_space`.
    worth : (S,) float32
        That of all the superpixels that each stands for.
    """

    rows: np.ndarray
    vectors: np.ndarray
    worth: np.ndarray

    @classmethod
    def of(
        cls, corpus: Corpus, constraints: Constraints, labelling: Labelling, sharpness: float
    ) -> Self:
        """Sample the superpixels of a labelling, whose costs times `sharpness` are log-odds."""
        worth = _worth(corpus, constraints, labelling, sharpness)
        rng, step = np.random.default_rng(0), worth.sum() / _SAMPLED_ROWS + 1e-30
        rows = np.flatnonzero(rng.random(len(worth)) * step < worth)
        worth, look = np.maximum(worth[rows], step), look_space(corpus)
        vectors = look(rows)
        # What resembles a point or a mask has been answered already.
        if len(drawn := rng.permutation(np.flatnonzero(constraints.drawn))[:_MAX_ANSWERED]):
            answered = look(drawn).T
            for some in blocks(len(rows), 1024):
                worth[some] *= 1.01 - likeness((vectors[some] @ answered).max(axis=1))
        return cls(rows.astype(np.int32), to_bytes(vectors), worth.astype(np.float32))

    def looks(
        self, n: int, results: Segmentations, classes: Sequence[str], n_jobs: int | None = -1
    ) -> list[Look]:
        """Return up to `n` looks in the training `results`, the most worthwhile first."""
        photos = np.searchsorted(results.offsets, self.rows, side="right") - 1
        groups = self._groups(n, self._kinds(results, classes))
        # Outlines have moved since the labelling, so spare members stand in for any that vanished.
        shown = [_spread(members, photos[members])[: 3 * N_POINTS // 2] for members in groups]
        wanted = defaultdict(list)
        for member in (member for members in shown for member in members):
            wanted[int(photos[member])].append(self.rows[member])
        found = thread_map(lambda photo: _places(results, photo, wanted[photo]), wanted, n_jobs)
        places = {row: place for some in found for row, place in some.items()}
        looks = []
        for members, first in zip(groups, shown, strict=True):
            label = results.labels[self.rows[members[0]]]
            chances = results.probabilities[self.rows[members]].sum(axis=0)
            rivals = [k for k in np.argsort(-chances, kind="stable") if k != label and chances[k]]
            if points := [places[row] for row in self.rows[first] if row in places]:
                names = [classes[k] for k in rivals[:_N_RIVALS]]
                looks.append(Look(classes[label], points[:N_POINTS], names))
        return looks

    def _kinds(self, results: Segmentations, classes: Sequence[str]) -> np.ndarray:
        """Return each row's class, or for background, a further number for its likeliest rival.

        The missed legs of cows and of sheep look alike, but a group of both has no one answer.
        """
        kinds = results.labels[self.rows].astype(int)
        for label in np.flatnonzero(list(map(is_background, classes))):
            chances = results.probabilities[self.rows[kinds == label]].toarray()
            chances[:, label] = -1
            kinds[kinds == label] = len(classes) + chances.argmax(axis=1)
        return kinds

    @serial_blas()
    def _groups(self, n: int, kinds: np.ndarray) -> list[np.ndarray]:
        """Return the members of the `n` best groups, each from the most typical to the least."""
        rng, groups = np.random.default_rng(0), []
        totals = np.bincount(kinds, self.worth)
        for kind in np.flatnonzero(totals):
            members = np.flatnonzero(kinds == kind)
            wanted = max(_GROUPS_PER_LOOK * n, _FEWEST_GROUPS) * totals[kind] / totals.sum()
            n_groups = int(np.ceil(min(wanted, len(members) / N_POINTS)))
            found, typicality = group(unit(self.vectors[members].astype(np.float32)), n_groups, rng)
            order = np.lexsort((-typicality, found))
            groups += np.split(members[order], np.flatnonzero(np.diff(found[order])) + 1)
        return sorted(groups, key=lambda members: -self.worth[members].sum())[:n]


def _worth(
    corpus: Corpus, constraints: Constraints, labelling: Labelling, sharpness: float
) -> np.ndarray:
    """Return how much mean IoU each superpixel is expected to cost, up to a factor, (N,)."""
    labels = labelling.labels
    # A wrong label takes a share of the area from each of two classes.
    stakes = 1 / (np.bincount(labels, corpus.areas, len(constraints.classes)) + _LEAST_AREA)
    others = labelling.beliefs(_SOFTENING * sharpness)
    others.data[constraints.chosen(labels)] = 0
    loss = (others.sum(axis=1) + _LEAST_DOUBT) * stakes[labels] + _RIVAL * (others @ stakes)
    open_to_change = np.diff(constraints.allowed.indptr) > 1
    worth = open_to_change * corpus.areas * loss
    # Within each class, so that one of small things keeps its share of the questions.
    inside = worth * (_depth(corpus, labels) ** _INSIDE + 1e-3)
    return inside * (np.bincount(labels, worth) / (np.bincount(labels, inside) + 1e-30))[labels]


def _depth(corpus: Corpus, labels: np.ndarray) -> np.ndarray:
    """Return the chance that a short random walk from each superpixel stays on its label, (N,)."""
    ends, n = corpus.edges.ravel(), len(labels)
    others, lengths = corpus.edges[:, ::-1].ravel(), corpus.lengths.repeat(2)
    outlines, inner = np.bincount(ends, lengths, n), lengths * (labels[ends] == labels[others])
    staying = np.ones(n)
    for _ in range(_STEPS):
        staying = (np.bincount(ends, inner * staying[others], n) + 1e-6) / (outlines + 1e-6)
    return staying


def _spread(members: np.ndarray, photos: np.ndarray) -> np.ndarray:
    """Put the first member from each photo before the second from any, and so on."""
    repeats = ranks(photos, np.arange(len(members)))
    return members[np.argsort(repeats, kind="stable")]


def _places(results: Segmentations, photo: int, rows: list[int]) -> dict[int, tuple[int, int, int]]:
    """Return (photo, x, y) for the innermost pixel of each of these superpixels that has one."""
    # This form needs no slow refiner to run first.
    superpixels = PackedMap.unpack(results.superpixels[photo].compact())
    windows = ndimage.find_objects(superpixels + 1, np.diff(results.offsets)[photo])
    scale, places = results.sizes[photo] / superpixels.shape, {}
    for row in rows:
        if window := windows[number := row - results.offsets[photo]]:
            depth = ndimage.distance_transform_edt(np.pad(superpixels[window] == number, 1))
            deepest = np.unravel_index(depth.argmax(), depth.shape)
            y, x = (np.add(deepest, [span.start for span in window]) - 0.5) * scale
            places[row] = photo, int(x), int(y)
    return places
