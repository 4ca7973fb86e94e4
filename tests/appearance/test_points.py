"""The term through which points move their look-alikes."""

from dataclasses import replace

import numpy as np
import pytest

from mimseg.appearance import Candidates, PointTerm
from mimseg.supervision import Supervision, constrain


@pytest.mark.parametrize("is_news", [False, True])
def test_only_a_point_that_corrects_the_labels_is_rewarded(tiny, is_news):
    corpus, rng = tiny.corpus, np.random.default_rng(0)
    # A boat, more water that looks much like it, and things that are unlike both.
    kinds = np.array([0, 1, 1, 2, 2, 2])[np.arange(len(corpus.areas)) % 6]
    looks = rng.normal(size=(3, corpus.descriptors.shape[1]))
    looks[1] = looks[0] + 0.3 * looks[1]
    corpus = replace(corpus, descriptors=looks[kinds].astype(np.float32))
    y, x = np.argwhere(corpus.superpixels[0].unpack() == 0)[0]
    points = [[("boat", x, y)], *[None] * (len(corpus) - 1)]
    sizes, tags = np.tile([48, 64], (len(corpus), 1)), [["boat"]] * len(corpus)
    constraints = constrain(Supervision.read(sizes, tags, points=points).with_background(), corpus)
    candidates = Candidates(corpus, constraints.tags, constraints)

    labels = np.where((kinds == 0) & (not is_news), 0, constraints.background)
    targets = constraints.matrix(constraints.chosen(labels) * corpus.areas[constraints.rows])
    costs = PointTerm().refit(candidates, targets, rng, 1).costs(candidates, 1)
    rewarded = constraints.matrix(costs).toarray()[1:, 0] < 0
    np.testing.assert_array_equal(rewarded, (kinds[1:] < 2) & is_news)
