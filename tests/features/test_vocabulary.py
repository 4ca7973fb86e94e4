import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

from mimseg.features.vocabulary import Projection, Vocabulary, unit


@st.composite
def clouds(draw):
    """Points, and a vocabulary of the same depth."""
    n, n_words, depth = (draw(st.integers(1, most)) for most in (200, 40, 128))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    points, centres = (rng.standard_normal((k, depth), np.float32) for k in (n, n_words))
    return points, Vocabulary(centres, 0.5 + rng.random(centres.shape, np.float32))


@given(clouds())
def test_words_are_the_nearest_centres(cloud):
    points, vocabulary = cloud
    distances = cdist(points, vocabulary.centres, "sqeuclidean")
    found = distances[np.arange(len(points)), vocabulary.words(points)]
    np.testing.assert_allclose(found, distances.min(axis=1), atol=1e-3)


@given(clouds())
def test_fisher_vectors_match_the_definition(cloud):
    points, vocabulary = cloud
    words, moments = vocabulary.words(points), []
    for word, centre in enumerate(vocabulary.centres):
        offsets = (points[words == word] - centre) * vocabulary.precisions[word].astype(float)
        moments += [offsets.sum(axis=0), (offsets**2 - 1).sum(axis=0) / np.sqrt(2)]
    moments, vector = np.concatenate(moments), vocabulary.fisher_vector(points)
    # Squaring undoes the signed root, which would magnify rounding near zero.
    np.testing.assert_allclose(vector * abs(vector), moments / abs(moments).sum(), atol=1e-5)


@pytest.mark.parametrize(("depth", "centre_depth"), [(3, 4), (129, 129)])
def test_points_of_the_wrong_depth_are_refused(depth, centre_depth):
    centres = np.ones((2, centre_depth), np.float32)
    with pytest.raises(ValueError, match="depth"):
        Vocabulary(centres, centres).words(np.ones((5, depth), np.float32))


def test_a_vocabulary_needs_a_word():
    with pytest.raises(ValueError, match="vocabulary"):
        Vocabulary(*np.ones((2, 0, 3), np.float32))


def test_centres_move_to_the_clusters():
    rng = np.random.default_rng(0)
    points = (rng.normal(size=(600, 1)) + np.tile([[-20], [20]], (300, 1))).astype(np.float32)
    vocabulary = Vocabulary.fit(points, 2, rng)
    np.testing.assert_allclose(np.sort(vocabulary.centres.ravel()), [-20, 20], atol=0.2)
    np.testing.assert_allclose(vocabulary.precisions, 1, atol=0.15)


def test_fewer_distinct_points_than_words():
    points = np.ones((3, 4), np.float32)
    vocabulary = Vocabulary.fit(points, 8, np.random.default_rng(0))
    assert np.linalg.norm(vocabulary.fisher_vector(points)) == pytest.approx(1)


@pytest.mark.parametrize("whiten", [False, True])
def test_projection_matches_scikit_learn_up_to_sign(whiten):
    points = np.random.default_rng(0).normal(5, [1, 6, 2, 4], (2000, 4)).astype(np.float32)
    ours = Projection.fit(points, 2, float(whiten))(points)
    theirs = PCA(2, whiten=whiten).fit_transform(points)
    np.testing.assert_allclose(abs(ours), abs(theirs), atol=0.01)


def test_unit_leaves_zero_alone():
    np.testing.assert_allclose(unit(np.array([[3.0, 4], [0, 0]])), [[0.6, 0.8], [0, 0]])
