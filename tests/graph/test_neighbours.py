from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mimseg.graph import NeighbourIndex, nearest_in_other_images, nearest_in_retrieved
from mimseg.graph.index import cluster

DISTANCES = ["chi2", "cosine"]


def naive_distances(query, corpus, distance):
    rows = np.vstack([query, corpus]).astype(float)
    norms = np.linalg.norm(rows, ord=1 if distance == "chi2" else 2, axis=1)
    rows /= np.where(norms > 0, norms, 1)[:, None]
    a, b = rows[0], rows[1:]
    if distance == "chi2":
        result = ((a - b) ** 2 / np.maximum(a + b, 1e-300)).sum(1) / 2
    else:
        result = (1 - b @ a) / 2
    return np.where((norms[0] > 0) & (norms[1:] > 0), result, 1)


def image_of(offsets):
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def recall_of(result, queries, query_offsets, corpus, offsets, allowed, p, distance, step=1):
    """Check every constraint, and return the share of true neighbours found, ties allowed."""
    indices, distances = result
    assert (indices.dtype, distances.dtype) == (np.int32, np.float32)
    assert len(indices) == len(queries)
    k, images, query_images = indices.shape[1], image_of(offsets), image_of(query_offsets)
    hits = total = 0
    for i in range(0, len(queries), step):
        candidates = np.flatnonzero(allowed[query_images[i]][images])
        exact = naive_distances(queries[i], corpus[candidates], distance)
        best, taken = [], Counter()
        for j in np.argsort(exact):
            taken[images[candidates[j]]] += 1
            if taken[images[candidates[j]]] <= p:
                best.append(exact[j])
            if len(best) == k:
                break
        n = len(best)
        found = indices[i, :n]
        assert (indices[i, n:] == -1).all()
        assert (distances[i, n:] == 1).all()
        assert len(np.intersect1d(found, candidates)) == n
        if n:
            assert np.bincount(images[found]).max() <= p
            assert (np.diff(distances[i]) >= 0).all()
            true = exact[np.searchsorted(candidates, found)]
            np.testing.assert_allclose(distances[i, :n], true, atol=2e-6)
            hits, total = hits + (true <= best[-1] + 2e-6).sum(), total + n
    return hits / total if total else 1


def sharing(tags):
    return (tags @ tags.T) & ~np.eye(len(tags), dtype=bool)


def collection(seed, n_images, most, depth, distance, n_classes=4, tag_rate=0.4, least=0):
    """Noisy mixtures of a few prototypes, with some empty and some repeated descriptors."""
    random = np.random.default_rng(seed)
    offsets = np.cumsum([0, *random.integers(least, most + 1, n_images)])
    prototypes = np.random.default_rng(0).dirichlet(np.full(depth, 0.2), 12)
    means = random.dirichlet(np.full(12, 0.3), offsets[-1]) @ prototypes
    rows = random.poisson(100 * means).astype(np.float32)
    if distance == "cosine":
        rows -= np.float32(99.5 / depth)
    rows[random.random(len(rows)) < 0.02] = 0
    rows[random.random(len(rows)) < 0.02] = 1
    return rows, offsets, random.random((n_images, n_classes)) < tag_rate


small = {
    "seed": st.integers(0, 1000),
    "n_images": st.integers(0, 12),
    "most": st.sampled_from([2, 10, 70]),
    "depth": st.sampled_from([1, 3, 32, 45, 128]),
    "k": st.integers(1, 8),
    "p": st.integers(1, 4),
    "distance": st.sampled_from(DISTANCES),
}


@given(**small, n_classes=st.sampled_from([None, 1, 4, 31, 32, 70]))
def test_small_corpus_is_exact(seed, n_images, most, depth, k, p, distance, n_classes):
    rate = min(0.9, 0.7 / np.sqrt(n_classes or 1))
    rows, offsets, tags = collection(seed, n_images, most, depth, distance, n_classes or 1, rate)
    allowed = sharing(tags | (n_classes is None))
    result = nearest_in_other_images(rows, offsets, tags if n_classes else None, k, p, distance)
    assert recall_of(result, rows, offsets, rows, offsets, allowed, p, distance) == 1


@given(**small, tagged=st.booleans())
def test_outside_queries_are_exact(seed, n_images, most, depth, k, p, distance, tagged):
    rows, offsets, tags = collection(seed, n_images, most, depth, distance, 40, 0.06)
    queries, query_offsets, query_tags = collection(seed + 1, 5, 8, depth, distance, 40, 0.06)
    allowed = (query_tags @ tags.T) | (not tagged)
    index = NeighbourIndex(rows, offsets, tags, k, p, distance)
    result = index.search(queries, query_offsets, query_tags if tagged else None)
    assert recall_of(result, queries, query_offsets, rows, offsets, allowed, p, distance) == 1


@given(**small)
def test_retrieved_images_are_searched_exactly(seed, n_images, most, depth, k, p, distance):
    rows, offsets, _ = collection(seed, n_images, most, depth, distance)
    rows = rows.astype(np.float16)
    queries, query_offsets, _ = collection(seed + 1, 4, 8, depth, distance)
    random = np.random.default_rng(seed)
    retrieved = [random.integers(-1, n_images, n).tolist() for n in (5, 0, 1, 9)]
    allowed = [np.isin(np.arange(n_images), images) for images in retrieved]
    result = nearest_in_retrieved(queries, query_offsets, rows, offsets, retrieved, k, p, distance)
    assert recall_of(result, queries, query_offsets, rows, offsets, allowed, p, distance) == 1


@pytest.fixture(scope="module", params=DISTANCES)
def large(request):
    """Three common tags, and images that have only a rare one; the last two share theirs."""
    rows, offsets, tags = collection(0, 200, 40, 24, request.param, 40, 0.02, least=30)
    tags[:120, :3] = np.random.default_rng(0).random((120, 3)) < 0.5
    tags[-2:] = tags[:, -1] = False
    tags[-2:, -1] = True
    return rows, offsets, tags, request.param


@pytest.mark.parametrize(("recall", "low", "high"), [(0.7, 0.6, 0.9), (0.97, 0.95, 1), (1, 1, 1)])
def test_recall_follows_the_request(large, recall, low, high):
    rows, offsets, tags, distance = large
    result = nearest_in_other_images(rows, offsets, tags, 5, 2, distance, recall=recall)
    measured = recall_of(result, rows, offsets, rows, offsets, sharing(tags), 2, distance, step=17)
    assert low <= measured <= high


def test_two_steps_put_nearly_all_rows_in_their_nearest_cell(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(30_000, 4)).astype(np.float32)

    def cells():
        pool = cluster(rows, True, np.arange(len(rows), dtype=np.int32), 0, 1)
        return np.repeat(np.arange(len(pool.sizes)), pool.sizes)[np.argsort(pool.rows)]

    nearest = cells()
    monkeypatch.setattr("mimseg.graph.index.MAX_FLAT_CELLS", 0)
    monkeypatch.setattr("mimseg.graph.index.SHORTLIST", 12)
    assert 0.95 < np.mean(cells() == nearest) < 1


def test_rare_tag_finds_its_neighbours(large):
    rows, offsets, tags, distance = large
    indices, _ = nearest_in_other_images(rows, offsets, tags, 3, 3, distance)
    assert (indices[offsets[-3] : offsets[-2]] >= offsets[-2]).all()


def test_threads_do_not_change_the_answer(large):
    rows, offsets, tags, distance = large
    one, three = (
        nearest_in_other_images(rows, offsets, tags, 5, 2, distance, 7, n) for n in (1, 3)
    )
    np.testing.assert_array_equal(one, three)


def test_outside_queries_have_high_recall_in_any_batch(large):
    rows, offsets, tags, distance = large
    queries, query_offsets, _ = collection(1, 4, 30, 24, distance, least=25)
    index = NeighbourIndex(rows, offsets, tags, distance=distance)
    result = index.search(queries, query_offsets)
    allowed = np.ones((4, len(tags)), bool)
    assert recall_of(result, queries, query_offsets, rows, offsets, allowed, 2, distance) > 0.94
    alone, _ = index.search(queries[: query_offsets[1]], query_offsets[:2])
    np.testing.assert_array_equal(alone, result[0][: query_offsets[1]])


@pytest.mark.parametrize("value", [0, 1])
def test_large_corpus_of_one_descriptor(value):
    offsets = np.arange(0, 6001, 100)
    indices, distances = nearest_in_other_images(np.full((6000, 8), value), offsets, None, 3, 1)
    assert (np.diff(np.sort(np.column_stack([indices, np.arange(6000)]) // 100)) > 0).all()
    np.testing.assert_allclose(distances, 1 - value, atol=1e-6)


@pytest.mark.parametrize("distance", DISTANCES)
@pytest.mark.parametrize(("depth", "scale"), [(16, 1e-25), (16, 1e25), (4096, 1)])
def test_extreme_scales_and_depths(distance, depth, scale):
    rows = (np.random.default_rng(0).uniform(1, 1.2, (30, depth)) * scale).astype(np.float32)
    offsets, allowed = [0, 10, 20, 30], ~np.eye(3, dtype=bool)
    result = nearest_in_other_images(rows, offsets, None, 3, 2, distance)
    assert recall_of(result, rows, offsets, rows, offsets, allowed, 2, distance) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"descriptors": [[1, np.nan], [1, 1]]}, "finite"),
        ({"descriptors": [[1, np.inf], [1, 1]], "distance": "cosine"}, "finite"),
        ({"descriptors": [[2, -1], [1, 1]]}, "negative"),
        ({"descriptors": [1, 1]}, "N x D"),
        ({"offsets": [0, 1, 3]}, "offsets"),
        ({"offsets": np.array([0, 3, 2], np.uint8)}, "offsets"),
        ({"offsets": [0, 2**63 - 1, -2, 2]}, "offsets"),
        ({"tags": [[True]]}, "tags"),
        ({"k": 2**32 + 1}, "k must be at most"),
        ({"k": 0}, "k must"),
        ({"p": 1.5}, "p must"),
        ({"distance": "l2"}, "distance"),
        ({"recall": 0}, "recall"),
    ],
)
def test_bad_corpus_is_named(change, message):
    good = {"descriptors": np.ones((2, 2)), "offsets": [0, 1, 2], "tags": None, "k": 1, "p": 1}
    with pytest.raises(ValueError, match=message):
        nearest_in_other_images(**good | change)


def test_the_caller_may_edit_its_arrays_afterwards():
    rows, offsets, tags = collection(0, 6, 20, 32, "chi2", least=5)
    index = NeighbourIndex(rows, offsets, tags)
    expected = index.within()
    offsets[:], tags[:] = 2**30, False
    rows.resize((1, rows.size), refcheck=False)
    np.testing.assert_array_equal(index.within(), expected)


def test_bad_queries_are_named():
    corpus = np.ones((2, 2)), [0, 1, 2]
    index = NeighbourIndex(*corpus, [[True], [True]])
    with pytest.raises(ValueError, match="queries must be finite"):
        index.search([[np.nan, 1]], [0, 1])
    with pytest.raises(ValueError, match="dimensions"):
        index.search([[1, 1, 1]], [0, 1])
    with pytest.raises(ValueError, match="classes"):
        index.search([[1, 1]], [0, 1], [[True, False]])
    for retrieved in ([[2]], [[-2]], [[0.5]], [0], [[0], [1]]):
        with pytest.raises(ValueError, match="retrieved"):
            nearest_in_retrieved([[1, 1]], [0, 1], *corpus, retrieved, 1, 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("distance", DISTANCES)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_clustered_corpus_is_checked_too(distance, value):
    rows = np.random.default_rng(0).random((2000, 8))
    rows[::3, 0] = value
    with pytest.raises(ValueError, match="descriptors must be finite"):
        nearest_in_other_images(rows, [0, 1000, 2000], None, 1, 1, distance)
