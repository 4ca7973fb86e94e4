"""The term through which points move their look-alikes."""

from dataclasses import replace

import numpy as np
import pytest

from mimseg.appearance import Candidates, PointTerm
from mimseg.supervision import Supervision, constrain


def rewarded(corpus, kinds, is_boat):
    """Tell which superpixels a point in the first one rewards, given the present labels.

    The kinds are a boat, water that looks much like it, and things that are unlike both.
    """
    rng = np.random.default_rng(0)
    looks = rng.normal(size=(3, corpus.descriptors.shape[1]))
    looks[1] = looks[0] + 0.3 * looks[1]
    corpus = replace(corpus, descriptors=looks[kinds].astype(np.float32))
    y, x = np.argwhere(corpus.superpixels[0].unpack() == 0)[0]
    points = [[("boat", x, y)], *[None] * (len(corpus) - 1)]
    sizes, tags = np.tile([48, 64], (len(corpus), 1)), [["boat"]] * len(corpus)
    constraints = constrain(Supervision.read(sizes, tags, points=points).with_background(), corpus)
    candidates = Candidates(corpus, constraints.tags, constraints)

    labels = np.where(is_boat, 0, constraints.background)
    targets = constraints.matrix(constraints.chosen(labels) * corpus.areas[constraints.rows])
    costs = PointTerm().refit(candidates, targets, rng, 1).costs(candidates, 1)
    return constraints.matrix(costs).toarray()[1:, 0] < 0


@pytest.fixture
def kinds(tiny):
    return np.array([0, 1, 1, 2, 2, 2])[np.arange(len(tiny.corpus.areas)) % 6]


@pytest.mark.parametrize("is_news", [False, True])
def test_only_a_point_that_corrects_the_labels_is_rewarded(tiny, kinds, is_news):
    found = rewarded(tiny.corpus, kinds, (kinds == 0) & (not is_news))
    np.testing.assert_array_equal(found, (kinds[1:] < 2) & is_news)


def test_a_point_that_disputes_only_outlines_is_not_rewarded(tiny, kinds):
    # None of its closest look-alikes is a boat, but they all border on one.
    assert not rewarded(tiny.corpus, kinds, kinds != 0).any()
