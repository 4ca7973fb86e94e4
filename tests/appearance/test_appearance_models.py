"""What every appearance model must do."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.naive_bayes import GaussianNB

from mimseg import appearance
from mimseg.superpixels import count


@pytest.fixture(scope="module")
def truth(tiny):
    """Each superpixel's commonest true class. The eleventh class has none."""
    pairs = zip(tiny.corpus.superpixels, tiny.data.masks, strict=True)
    return np.concatenate([count(packed.unpack(), mask, 11).argmax(1) for packed, mask in pairs])


@pytest.fixture(
    scope="module",
    params=[
        appearance.SoftmaxAppearance(),
        appearance.ForestAppearance(20, 6),
        appearance.HistogramAppearance(),
        appearance.ClassifierAppearance(GaussianNB(var_smoothing=1e-3)),
    ],
    ids=["softmax", "erhf", "histogram", "classifier"],
)
def prepared(request, tiny):
    model = request.param.prepare(tiny.corpus, np.random.default_rng(0), 1)
    return model, model.encode(tiny.corpus, 1)


def fit(model, codes, labels, n_jobs=1):
    weights = sparse.csr_array(np.eye(11, dtype=np.float32)[labels] / 20)
    return model.fit(codes, weights, np.random.default_rng(0), n_jobs)


def test_it_learns_true_labels(prepared, truth):
    model, codes = prepared
    scores = fit(model, codes, truth).scores(codes)
    assert scores.shape == (len(truth), 11) and np.isfinite(scores).all()
    assert (scores.argmax(axis=1) == truth).mean() > 0.75


def test_entries_are_the_dense_scores_on_any_number_of_threads(prepared, truth):
    model, codes = prepared
    pattern = sparse.csr_array(np.random.default_rng(0).random((len(truth), 11)) < 0.3)
    one, two = (fit(model, codes, truth, n).scores_at(codes, pattern, n) for n in (1, 2))
    assert np.array_equal(one, two)
    dense = fit(model, codes, truth).scores(codes)
    np.testing.assert_allclose(one, dense[pattern.nonzero()], atol=1e-4)


def test_it_recovers_from_a_round_with_one_label(prepared, truth):
    model, codes = prepared
    collapsed = fit(model, codes, 0 * truth)
    assert np.isfinite(collapsed.scores(codes)).all()
    assert (fit(collapsed, codes, truth).scores(codes).argmax(axis=1) == truth).mean() > 0.7
