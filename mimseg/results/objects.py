"""From a mask to its objects: specks and pinholes go, touching objects part, and each is scored."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ..io import Instance
from ..io.instances import numbered_instances
from ..io.masks import resize_mask
from ..io.tags import is_background
from .boxed import boxed_masks
from .cells import Cells
from .object_model import PLACE, SLOW, STEPS, ObjectModel
from .parting import part

_SPECK = 0.01  # of the usual size of a class's objects
_SLIVER = 2.0  # the boundary with a segment, over the root of the area, of what belongs to it
_USUAL_OFFSET = 0.4
# A logistic model of whether an object matches a true one; see `_Graph.scores`.
_INTERCEPT, _WEIGHTS = -0.3, np.array([-1.2, 0.45, -1.6, -2.2])


@dataclass
class Hints:
    """What is known of one photo's objects, beside its mask.

    Attributes
    ----------
    model : ObjectModel
    cues : (n, 16) int8 or None
        Those of its superpixels.
    boxes : (n_boxes, 5) float
        The user's: the class, then left, top, right and bottom as shares of the photo.
    share : float
        How much of the picture the model sees at once: 1, unless it is tiled.
    segments : (h, w) int or None
        The objects that a refiner found, numbered from 1.
    segment_scores : (n_segments,) float or None
    """

    model: ObjectModel
    cues: np.ndarray | None
    boxes: np.ndarray
    share: float = 1.0
    segments: np.ndarray | None = None
    segment_scores: np.ndarray | None = None


def find_objects(
    mask: np.ndarray,
    superpixels: np.ndarray,
    probabilities: np.ndarray,
    hints: Hints,
    size: tuple[int, int],
    drawn: np.ndarray | None = None,
) -> list[Instance]:
    """Return the objects in a mask, from the highest score down.

    Parameters
    ----------
    mask, superpixels : (h, w) int
    probabilities : (n, C) float
        Those of the superpixels.
    hints : Hints
    size : (H, W)
        That of the objects' masks. With boxes, it must be the mask's own.
    drawn : (h, w) bool, optional
        Where the user drew the mask. What is drawn is never a speck.
    """
    graph = _Graph(mask, superpixels, probabilities, hints, drawn)
    cells, classes = graph.cells, hints.model.classes
    groups, labels = graph.objects()
    boxed = graph.boxed(groups, labels)
    names = [None if is_boxed else classes[k] for k, is_boxed in zip(labels, boxed, strict=True)]
    numbers = resize_mask(cells.paint((groups + 1).astype(np.min_scalar_type(len(names)))), size)
    found = numbered_instances(numbers, names, graph.scores(groups, labels).tolist())
    if len(hints.boxes):
        places = graph.cues[:, PLACE] * hints.model.trust[cells.labels, None]
        shared = np.where(boxed, labels, -1)[groups]
        found += boxed_masks(cells, shared, places, probabilities, hints.boxes, classes)
    return sorted(found, key=lambda each: -each.score)


class _Graph:
    """The cells of a photo, with what is known of each."""

    def __init__(
        self,
        mask: np.ndarray,
        superpixels: np.ndarray,
        probabilities: np.ndarray,
        hints: Hints,
        drawn: np.ndarray | None,
    ) -> None:
        segments = None if hints.segments is None else resize_mask(hints.segments, mask.shape)
        self.cells = cells = Cells.of(mask, superpixels, segments, mask.size * hints.share)
        self.hints, self.model = hints, hints.model
        self.is_thing = ~np.array(list(map(is_background, self.model.classes)))
        self.cues = np.zeros((len(cells), SLOW.stop))
        if hints.cues is not None:
            self.cues = hints.cues[cells.superpixels] / STEPS
        self.beliefs = probabilities[cells.superpixels, cells.labels]
        self.n_drawn: np.ndarray = np.zeros(len(cells), int)
        if drawn is not None:
            self.n_drawn = np.bincount(cells.runs.unpack()[drawn], minlength=len(cells))
            share = self.n_drawn / (cells.areas * mask.size * hints.share)
            self.beliefs += share * (1 - self.beliefs)

    def objects(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the (n,) group of each cell, and the class of each group, background included."""
        cells = self.cells
        groups = self._by_segments() if cells.segments.any() else cells.regions
        segmented = np.bincount(groups, cells.segments) > 0
        trust = (self.model.trust * self.is_thing)[cells.labels] * ~segmented[groups]
        groups = part(cells, groups, self.cues, trust) if trust.any() else groups
        groups = self._without_chips(groups) if trust.any() or segmented.any() else groups
        labels = self._labels(groups)
        kept, groups = np.unique(self._hosts(groups, labels)[groups], return_inverse=True)
        return groups, labels[kept]

    def boxed(self, groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Tell which groups are left to their class's boxes: all but those drawn outside them."""
        cells, boxed = self.cells, np.isin(labels, self.hints.boxes[:, 0])
        if not (boxed.any() and self.n_drawn.any()):
            return boxed
        geometry, inside = cells.runs.geometry(), np.zeros(len(cells), bool)
        y, x = ((geometry.centroids + 0.5) / cells.runs.shape).T
        for label, left, top, right, bottom in self.hints.boxes:
            inside |= (cells.labels == label) & (left < x) & (x < right) & (top < y) & (y < bottom)
        apart = np.bincount(groups, self.n_drawn * ~inside) / np.bincount(groups, geometry.areas)
        return boxed & (apart < 0.5)

    def scores(self, groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Estimate the probability that each group matches a true object.

        It rises with the model's belief and the group's size. It falls with the share of the
        outline that was cut, and where the cells' places are off centre, as those of a part are.
        """
        cells, areas = self.cells, np.bincount(groups, self.cells.areas)

        def mean(values: np.ndarray) -> np.ndarray:
            return np.bincount(groups, cells.areas * values) / areas

        contacts, trust = cells.contacts(groups).tocoo(), self.model.trust[labels]
        alike = labels[contacts.row] == labels[contacts.col]
        cut = np.bincount(contacts.row, contacts.data * alike, len(areas))
        offsets = np.hypot(*map(mean, self.cues[:, PLACE].T))
        evidence = [
            np.log(1.01 - mean(self.beliefs)),
            np.log(areas / self.model.sizes[labels]),
            cut / (contacts.sum(axis=1) + 1e-9),
            trust * offsets + (1 - trust) * _USUAL_OFFSET,
        ]
        scores = expit(_INTERCEPT + _WEIGHTS @ evidence)
        if (given := self.hints.segment_scores) is not None and len(given):
            segmented = mean(cells.segments > 0)
            scores += mean(np.append(0, given)[cells.segments]) - segmented * scores
        return scores

    def _labels(self, groups: np.ndarray) -> np.ndarray:
        labels = np.zeros(groups.max() + 1, int)
        labels[groups] = self.cells.labels
        return labels

    def _by_segments(self) -> np.ndarray:
        """Group the cells by the refiner's segments. What lies along one, and is thin, joins it."""
        cells = self.cells
        sizes = np.bincount(cells.regions, cells.areas)[cells.regions]
        usable = self.is_thing[cells.labels] & (sizes >= _SPECK * self.model.sizes[cells.labels])
        segments = cells.segments * usable
        keys = segments * len(self.is_thing) + cells.labels
        keys = np.where(segments > 0, keys, -1 - cells.connected(keys))
        kept, groups = np.unique(keys, return_inverse=True)
        labels, contacts = self._labels(groups), cells.contacts(groups).tocoo()
        rest, segment = contacts.coords
        contacts.data *= (kept[rest] < 0) & (kept[segment] > 0) & (labels[rest] == labels[segment])
        thin = contacts.sum(axis=1) > _SLIVER * np.sqrt(np.bincount(groups, cells.areas))
        hosts = np.where(thin, contacts.argmax(axis=1), np.arange(len(kept)))
        return np.unique(hosts[groups], return_inverse=True)[1]

    def _without_chips(self, groups: np.ndarray) -> np.ndarray:
        """Give each speck that a cut has left to the group of its class that it touches most."""
        pieces = self.cells.connected(groups)
        labels, contacts = self._labels(pieces), self.cells.contacts(pieces).tocoo()
        small = np.bincount(pieces, self.cells.areas) < _SPECK * self.model.sizes[labels]
        chip, other = contacts.coords
        contacts.data *= small[chip] & ~small[other] & (labels[chip] == labels[other])
        owners = np.zeros(len(labels), int)
        owners[pieces] = groups
        owners = np.where(contacts.sum(axis=1) > 0, owners[contacts.argmax(axis=1)], owners)
        return np.unique(owners[pieces], return_inverse=True)[1]

    def _hosts(self, groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return the group that each belongs to: itself, or what surrounds a speck or pinhole."""
        cells, own = self.cells, np.arange(len(labels))
        areas, contacts = np.bincount(groups, cells.areas), cells.contacts(groups)
        sizes, is_thing = self.model.sizes[labels], self.is_thing[labels]
        around = contacts.argmax(axis=1)
        usual = np.where(is_thing, sizes, np.minimum(sizes, areas)[around])
        small = areas < _SPECK * usual
        # A point that the user marked is one pixel, and no object.
        small &= (np.bincount(groups, self.n_drawn) < 2) & ~np.isin(labels, self.hints.boxes[:, 0])
        hosts = own.copy()
        while small.any():  # a speck may touch only other specks
            settled = (contacts * ~small).tocsr()
            if not (now := small & (settled.sum(axis=1) > 0)).any():
                break
            hosts[now] = hosts[settled.argmax(axis=1)[now]]
            small &= ~now
        return hosts
