"""The term that holds back a background class, and the belief that sets its strength."""

from dataclasses import replace

import numpy as np
import pytest

from mimseg.appearance import Candidates, DoubtTerm
from mimseg.supervision import Supervision, background_belief, constrain


def read(tags):
    return Supervision.read(np.tile([48, 64], (len(tags), 1)), tags)


def test_the_background_pays_where_look_alikes_share_a_tag(tiny):
    corpus, rng = tiny.corpus, np.random.default_rng(0)
    # Photos alternate between two tags. Their first five regions show it, and the rest scenery.
    shows_tag = np.arange(len(corpus.areas)) - corpus.offsets[corpus.image_of] < 5
    kinds = rng.normal(size=(3, corpus.descriptors.shape[1]))
    descriptors = kinds[np.where(shows_tag, corpus.image_of % 2, 2)]
    descriptors += rng.normal(0, 0.1, descriptors.shape)
    corpus = replace(corpus, descriptors=descriptors.astype(np.float32))
    constraints = constrain(read([["cat"], ["dog"]] * 6).with_background(), corpus)
    term = DoubtTerm(0.5).fit(corpus, constraints, rng, 1)
    costs = term.costs(Candidates(corpus, constraints.tags, constraints), 1)
    costs = constraints.matrix(costs).toarray()
    assert not costs[:, :2].any()
    assert (costs[shows_tag, 2] == 0.5).all() and costs[~shows_tag, 2].mean() < 0.15
    new = term.costs(Candidates(corpus, np.zeros_like(constraints.tags)), 1)
    np.testing.assert_allclose(new, [0, 0, costs[:, 2].mean()], rtol=1e-5)


def test_photos_with_unknown_tags_get_the_usual_cost(tiny):
    given = read([*tiny.data.tags[:2], *[None] * 10]).with_background()
    term = DoubtTerm(1).fit(tiny.corpus, constrain(given, tiny.corpus), np.random.default_rng(0), 1)
    np.testing.assert_allclose(term.explained[tiny.corpus.offsets[2] :], term.usual)
    assert set(term.explained[: tiny.corpus.offsets[2]]) <= {0, 1}  # each has one photo to match


@pytest.mark.parametrize("pretrained", [True, False])
def test_belief_has_no_cliff_and_is_surer_with_more_photos(pretrained):
    def beliefs(n_photos, n_single=0):
        given = read([["a"]] * n_single + [["a", "b"]] * (n_photos - n_single))
        shares = np.linspace(0, 1, 101)
        return np.array([background_belief(given, pretrained, lambda _, u=u: u)[0] for u in shares])

    few, many = beliefs(30), beliefs(300)
    assert few[0] == 0 and few[-1] == 1 and 0 <= np.diff(few).min() <= np.diff(few).max() < 0.05
    assert (many % 1 > 0).sum() < (few % 1 > 0).sum() / 2
    assert np.abs(beliefs(30, 16) - beliefs(30, 15)).max() < 0.2
