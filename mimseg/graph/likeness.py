"""A few numbers for each superpixel that say what it looks like, and groups of look-alikes."""

from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse

from ..features import Corpus
from ..features.projection import Projection, unit

_N_COMPONENTS = 64
_SAMPLED_ROWS = 2048
_ITERATIONS = 10
_SHARPNESS = 8.0  # likeness halves for each 0.09 that the cosine falls


def look_space(corpus: Corpus) -> Callable[[np.ndarray | slice], np.ndarray]:
    """Return a function from rows of a corpus to (n, d) unit vectors, to be compared by cosine.

    They are the leading components of the local descriptors. Position is left out.
    """
    local = corpus.descriptors[:, corpus.layout.blocks["shape"][1] : corpus.layout.n_local]
    rng = np.random.default_rng(0)
    sample = local[np.sort(rng.choice(len(local), min(len(local), _SAMPLED_ROWS), replace=False))]
    sample -= (mean := sample.mean(axis=0))
    # Two steps of subspace iteration cost far less than all the eigenvectors of wide descriptors.
    axes = rng.standard_normal((len(mean), min(len(mean), _N_COMPONENTS)), np.float32)
    for _ in range(2):
        axes = linalg.qr(sample.T @ (sample @ axes), mode="economic", check_finite=False)[0]
    projection = Projection(mean, axes)
    return lambda rows: unit(projection(local[rows]))


def likeness(cosines: np.ndarray) -> np.ndarray:
    """Turn cosines in `look_space` into weights from 0 to 1."""
    return np.exp(_SHARPNESS * (cosines - 1))


def group(
    vectors: np.ndarray, n_groups: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Cluster (n, d) unit vectors by spherical k-means.

    Returns
    -------
    groups : (n,) int
    typicality : (n,) float32
        The cosine between each vector and the centre of its group.
    """
    centres, rows = rng.choice(vectors, n_groups, replace=False), np.arange(len(vectors))
    for _ in range(_ITERATIONS):
        groups = (vectors @ centres.T).argmax(axis=1)
        members = np.ones(len(rows), np.float32), (groups, rows)
        centres = unit(sparse.csr_array(members, (n_groups, len(rows))) @ vectors)
    return groups, np.einsum("nd,nd->n", vectors, centres[groups])
