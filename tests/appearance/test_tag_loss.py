from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from mimseg.appearance import TagLoss
from mimseg.appearance.linear import Linear


def tag_loss(scores, areas, allowed, tags, settings):
    """The loss of one image's (C, n) scores, as the module's docstring defines it."""
    possible = softmax(scores - settings.centring * scores @ areas[:, None], axis=0) * allowed
    power_means = (possible[tags] ** settings.power @ areas) ** (1 / settings.power)
    return -areas @ np.log(possible.sum(axis=0)) - settings.coverage * np.log(power_means).mean()


def finite_differences(function, point, step=1e-5):
    steps = step * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(function(point + delta) - function(point - delta)) / (2 * step) for delta in steps]
    return np.reshape(slopes, point.shape)


@pytest.mark.parametrize(
    "settings", [TagLoss(), TagLoss(power=4, coverage=0.3, centring=0.7), TagLoss(centring=0)]
)
def test_the_gradient_matches_finite_differences(tiny, monkeypatch, settings):
    rng, images, batches = np.random.default_rng(0), np.array([3]), []
    corpus = tiny.corpus.take(images)
    constraints = tiny.constraints.take(images, tiny.corpus.rows(images))
    monkeypatch.setattr(Linear, "descend", lambda self, draw, *_: batches.append(draw(rng, 1.0)))
    settings.fit(corpus, constraints, rng)
    [(descriptors, gradient)] = batches  # of several copies of the one image

    n, allowed = len(corpus.areas), constraints.allowed.T.toarray()
    scores = rng.normal(size=(len(allowed), len(descriptors)))
    known = corpus.areas, allowed, constraints.tags[0], settings
    for copy in (slice(0, n), slice(-n, None)):
        expected = finite_differences(lambda s: tag_loss(s, *known), scores[:, copy])
        np.testing.assert_allclose(gradient(scores.copy())[:, copy], expected, atol=1e-5)


def test_descent_reaches_the_least_squares_solution():
    rng = np.random.default_rng(0)
    points = rng.normal(5, 2, (64, 3)).astype(np.float32)
    start = Linear(points.mean(axis=0), 1 / points.std(axis=0), np.zeros((2, 4), np.float32))
    wanted = rng.uniform(-0.3, 0.3, (2, 4))
    targets = wanted[:, :3] @ ((points - start.mean) * start.scale).T + wanted[:, 3:]
    found = start.descend(lambda *_: (points, lambda scores: scores - targets), 800, 0, rng, 1)
    np.testing.assert_allclose(found.parameters, wanted, atol=0.01)
    assert not start.parameters.any()


def test_scores_at_entries_are_the_dense_scores(tiny):
    model = TagLoss().fit(tiny.corpus, tiny.constraints, np.random.default_rng(0))
    dense, allowed = model.scores(tiny.corpus, slice(0, 12)), tiny.constraints.allowed
    entries = model.scores_at(tiny.corpus, allowed, 2)
    np.testing.assert_allclose(entries, dense[allowed.nonzero()], atol=1e-4)
    centred = replace(model, centring=1).scores(tiny.corpus, slice(0, 12))
    np.testing.assert_allclose(tiny.corpus.pooling @ centred, 0, atol=1e-4)
