"""Lending the variety of old classes to one that has few photos."""

from dataclasses import replace

import numpy as np

from mimseg.learning.scarcity import _varied


def test_a_scarce_class_varies_as_the_classes_like_it_do(tiny):
    corpus, rng = tiny.corpus, np.random.default_rng(0)
    labels = np.arange(len(corpus.areas)) % 5
    # Classes 0 to 3 resemble each other. From photo to photo, 1 to 3 vary in one column, 4 in
    # another, and 0 in none.
    place, alike, unlike = corpus.layout.blocks["shape"][1] + np.arange(3)
    descriptors, shifts = np.zeros_like(corpus.descriptors), rng.normal(size=len(corpus))
    descriptors[:, place] = np.where(labels < 4, 10, -10)
    descriptors[:, alike] = shifts[corpus.image_of] * np.isin(labels, [1, 2, 3])
    descriptors[:, unlike] = shifts[corpus.image_of] * (labels == 4)
    corpus, spreads = replace(corpus, descriptors=descriptors), np.array([2, 0, 0, 0, 0])

    codes, targets = _varied(corpus, labels, corpus.areas, spreads, -1, rng)
    copies, others = codes[targets.indices == 0], codes[targets.indices != 0]
    np.testing.assert_array_equal(others, descriptors[labels != 0, : codes.shape[1]])
    np.testing.assert_allclose(copies[:, alike].std(), 2 * shifts.std(), rtol=0.2)
    np.testing.assert_allclose(copies[:, [place, unlike]] - [10, 0], 0, atol=1e-3)
