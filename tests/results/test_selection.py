"""Choosing whole objects among a segmenter's proposals."""

import numpy as np

from mimseg.io import Instance
from mimseg.results.proposals import Proposals
from mimseg.results.selection import select


def box(left, top, right, bottom):
    mask = np.zeros((64, 64), bool)
    mask[top:bottom, left:right] = True
    return mask


def test_wholes_are_chosen_over_their_parts_and_over_what_is_not_believed():
    first, second, head = box(4, 10, 24, 50), box(24, 10, 44, 50), box(4, 10, 24, 20)
    cows, bush = first | second, box(48, 48, 60, 60)
    segments = np.array([head, first, second, bush, ~cows] * 4, np.float32).reshape(20, -1)
    chosen = select(
        Proposals(segments, np.full(20, 0.9), np.zeros(20, bool)),
        mask=cows.astype(int),
        probabilities=np.where([~cows, cows], 0.9, 0.1),
        is_thing=np.array([False, True]),
        found=[(1, Instance.of("cow", cows))],
    )
    assert chosen.labels.tolist() == [1, 1] and (chosen.scores < 1).all()
    assert (chosen.segments != first + 2 * second).sum() <= 8  # smoothing rounds the corners
