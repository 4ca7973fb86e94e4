"""Choosing, among a segmenter's many overlapping proposals, those that are whole objects.

A good one lies where the model believes in one class, is proposed from several prompts, is no part
of a larger segment of that class, and resembles an object that was found without the segmenter.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..io import Instance
from .proposals import Proposals

_LEAST_PURITY = 0.25  # the share of a proposal that must already have its class
_SAME, _WITHIN, _LARGER, _PURE = 0.8, 0.85, 1.3, 0.8
# A logistic model of whether a proposal matches a true object; see `select`.
_INTERCEPT, _WEIGHTS = -7.9, np.array([3.9, 1.1, 5.6, -3.1, -0.8])
_LEAST_SCORE, _MOST_OVERLAP = 0.08, 0.3


class Selection(NamedTuple):
    """The chosen segments: an (h, w) map that numbers them from 1, and their classes and scores."""

    segments: np.ndarray
    labels: np.ndarray
    scores: np.ndarray


def select(
    proposals: Proposals,
    mask: np.ndarray,
    probabilities: np.ndarray,
    is_thing: np.ndarray,
    found: list[tuple[int, Instance]],
) -> Selection:
    """Choose proposals from the best down, leaving out those that overlap the chosen ones.

    Parameters
    ----------
    proposals : Proposals
    mask : (h, w) int
        Indices into the K classes.
    probabilities : (K, h, w) float
    is_thing : (K,) bool
        False for the background.
    found : list of (int, Instance)
        The objects that were found without the segmenter, each with its class.
    """
    segments, small = proposals.segments, proposals.reduced
    areas = segments.sum(axis=1) + 1e-6
    planes = small(mask == np.arange(len(is_thing))[:, None, None])
    purities = segments @ planes.T / areas[:, None]
    labels, rows = (purities * is_thing).argmax(axis=1), np.arange(len(areas))
    shared = segments @ segments.T

    likeness = np.zeros(len(areas))
    for label, each in found:
        [pixels] = small(each.mask[None])
        common = segments @ pixels
        ious = common / (purities[:, label] * areas + pixels.sum() - common + 1e-6)
        likeness = np.maximum(likeness, ious * (labels == label))
    repeats = (shared > _SAME * (areas[:, None] + areas - shared)).sum(axis=1)
    beliefs = (segments @ small(probabilities).T)[rows, labels] / areas
    wholes = (shared > _WITHIN * areas[:, None]) & (areas > _LARGER * areas[:, None])
    wholes &= (purities[:, labels].T > _PURE) & ~proposals.from_box
    evidence = [
        likeness,
        np.log(repeats.clip(1)),
        beliefs,
        (wholes * proposals.qualities).max(axis=1),
        proposals.from_box,  # which is like a found object by design
    ]
    scores = expit(_INTERCEPT + _WEIGHTS @ evidence)
    scores *= is_thing[labels] & (purities[rows, labels] > _LEAST_PURITY)

    numbers, taken, chosen = np.zeros(mask.shape, np.int16), np.zeros(segments.shape[1], "f"), []
    for k in np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > _LEAST_SCORE)]:
        if segments[k] @ taken < _MOST_OVERLAP * areas[k]:
            chosen.append(k)
            taken = np.maximum(taken, segments[k])
            inside = proposals.enlarged(segments[k], mask.shape) > 0.5
            numbers[inside & (numbers == 0)] = len(chosen)
    return Selection(numbers, labels[chosen], scores[chosen])
