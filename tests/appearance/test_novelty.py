"""The term that finds what only the tagged photos have."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from mimseg.appearance import Candidates, NoveltyTerm
from mimseg.supervision import Supervision, constrain


def costs_of(corpus, tags, n_jobs=2):
    given = Supervision.read(np.tile([48, 64], (len(tags), 1)), tags).with_background()
    constraints = constrain(given, corpus)
    term = NoveltyTerm().fit(corpus, constraints, np.random.default_rng(0), 1)
    costs = term.costs(Candidates(corpus, constraints.tags, constraints), n_jobs)
    return term, constraints, constraints.matrix(costs).toarray()


def test_costs_match_a_naive_twin(tiny):
    corpus = tiny.corpus
    term, constraints, costs = costs_of(corpus, [*tiny.data.tags[:-1], None])
    looks = corpus.descriptors[:, corpus.layout.blocks["shape"][1] : corpus.layout.n_local]
    sample = term.sample(corpus)
    expected = np.zeros(costs.shape)
    for image, tag in np.argwhere(constraints.tags[:, :-1]):
        own = np.flatnonzero(corpus.image_of == image)
        others = [row for row in sample if corpus.image_of[row] not in (image, len(corpus) - 1)]
        has = constraints.tags[corpus.image_of[others], tag]
        if has.all():
            continue
        distances = cdist(looks[own], looks[others])
        nearest_with = distances[:, has].min(axis=1) if has.any() else 0
        scores = distances[:, ~has].min(axis=1) - term.recurrence * nearest_with
        low = np.quantile(scores, 0.25)
        expected[own, tag] = 0.5 - (scores - low) / (scores.max() - low)
        n_without = (~constraints.tags[:-1, tag]).sum()
        expected[own, tag] *= n_without / (n_without + 400)
    assert expected.any()
    np.testing.assert_allclose(costs, expected, atol=5e-5)


def test_it_finds_one_odd_superpixel_in_each_tagged_photo(tiny):
    corpus, rng = tiny.corpus, np.random.default_rng(0)
    descriptors = rng.normal(0, 0.1, corpus.descriptors.shape).astype(np.float32)
    kinds = rng.normal(size=(4, descriptors.shape[1]))
    descriptors += kinds[rng.integers(3, size=len(descriptors))]
    flaws = corpus.offsets[:6] + 5
    descriptors[flaws] += 2 * kinds[3]
    costs = costs_of(replace(corpus, descriptors=descriptors), [["flaw"]] * 6 + [[]] * 6)[2]
    assert np.array_equal(np.flatnonzero(costs[:, 0] < 0), flaws)


def test_a_tag_that_no_photo_lacks_costs_nothing(tiny):
    assert not costs_of(tiny.corpus, [["part"]] * 12)[2].any()
