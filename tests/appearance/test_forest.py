import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.utils.estimator_checks import parametrize_with_checks

from mimseg.appearance.forest import HashingForest


def histograms(n_rows, n_features=30, seed=0):
    rng = np.random.default_rng(seed)
    shape = (n_rows, n_features)
    return (rng.exponential(size=shape) ** 2 * (rng.random(shape) < 0.3)).astype(np.float32)


def naive_leaf(x, features, thresholds):
    node = 0
    while node < len(features):
        node = 2 * node + (2 if x[features[node]] > thresholds[node] else 1)
    return node - len(features)


@parametrize_with_checks([HashingForest(5, 3)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@given(n_rows=st.integers(1, 60), n_trees=st.integers(1, 35), depth=st.integers(1, 7))
def test_leaves_match_a_walk_down_each_tree(n_rows, n_trees, depth):
    forest = HashingForest(n_trees, depth, n_jobs=1, random_state=0).fit(histograms(n_rows))
    X = histograms(10, seed=1)
    trees = list(zip(forest.features_, forest.thresholds_, strict=True))
    leaves = forest.apply(X)
    assert leaves.dtype == np.int32
    assert leaves.tolist() == [[naive_leaf(x, *tree) for tree in trees] for x in X]
    indicators = np.eye(2**depth)[leaves].reshape(10, -1)
    np.testing.assert_array_equal(forest.transform(X).toarray(), indicators)


@pytest.mark.parametrize("values", [(0, 1), (1, np.nextafter(np.float32(1), 2)), (-1e37, 1e37)])
def test_each_split_parts_the_rows_that_reach_it(values):
    X = np.float32(values)[np.random.default_rng(0).integers(2, size=(100, 20))]
    forest = HashingForest(10, 5, random_state=0).fit(X)
    for thresholds, leaves in zip(forest.thresholds_, forest.apply(X).T, strict=True):
        assert len(set(leaves)) == np.isfinite(thresholds).sum() + 1 > 16


def test_sparse_histograms_spread_over_the_leaves():
    X = histograms(2000, 200)
    leaves = HashingForest(20, 8, random_state=0).fit(X).apply(X)
    assert np.median([np.bincount(tree).max() for tree in leaves.T]) < len(X) / 3


def test_equal_rows_share_one_leaf():
    assert not HashingForest(3, 4).fit(np.ones((20, 3))).apply(histograms(5, 3)).any()


def test_the_seed_alone_decides_the_result():
    X = histograms(5000)
    one, two, other = (
        HashingForest(8, 6, n_jobs=n_jobs, random_state=seed).fit(X).apply(X)
        for n_jobs, seed in [(1, 0), (2, 0), (1, 1)]
    )
    np.testing.assert_array_equal(one, two)
    assert (one != other).mean() > 0.5


@pytest.mark.parametrize(
    "damage",
    [
        lambda f, t: (f + 30, t),
        lambda f, t: (f - 30, t),
        lambda f, t: (f[:, :-1], t[:, :-1]),
        lambda f, t: (f, t[:-1]),
        lambda f, t: (f[:0], t[:0]),
        lambda f, t: (f[0], t[0]),
        lambda f, t: (f.astype(float), t),
        lambda f, t: (f, t * np.nan),
    ],
)
def test_damaged_trees_are_refused(damage):
    forest = HashingForest(3, 4, random_state=0).fit(histograms(50))
    forest.features_, forest.thresholds_ = damage(forest.features_, forest.thresholds_)
    with pytest.raises(ValueError, match="damaged"):
        forest.apply(histograms(5))


@pytest.mark.parametrize(("name", "value"), [("max_depth", 17), ("n_estimators", 0)])
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        HashingForest(**{name: value}).fit(histograms(5))
