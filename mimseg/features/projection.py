"""Principal components, and vectors of which only the direction counts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..runtime.stages import Stage

type Floats = NDArray[np.float32]


@dataclass
class Projection(Stage, kind="projection"):
    """A projection onto principal components: ``(points - mean) @ axes``.

    Attributes
    ----------
    mean : (D,) float32
    axes : (D, size) float32
    """

    mean: Floats
    axes: Floats

    @classmethod
    def fit(cls, points: Floats, size: int, whiten: float = 0.0) -> Projection:
        """Find the `size` leading components of (N, D) points.

        Each is divided by its standard deviation to the power `whiten`: 0 leaves the variances as
        they are, and 1 makes them equal.
        """
        mean = points.mean(axis=0)
        centred = points - mean
        variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64) / len(points))
        variances, axes = variances[::-1][:size], axes[:, ::-1][:, :size]
        axes = axes / (variances + 1e-3 * variances.mean() + 1e-12) ** (whiten / 2)
        return cls(mean, np.ascontiguousarray(axes, np.float32))

    def __call__(self, points: Floats) -> Floats:
        """Project (N, D) points to (N, size)."""
        projected = points @ self.axes
        projected -= self.mean @ self.axes
        return projected


def unit(vectors: Floats) -> Floats:
    """Scale vectors along the last axis to length one; zero stays zero."""
    return vectors / (np.sqrt(np.einsum("...d,...d->...", vectors, vectors))[..., None] + 1e-12)


def to_bytes(vectors: Floats) -> NDArray[np.int8]:
    """Scale each row so that its largest magnitude is 127, and round it to eight bits."""
    scales = 127 / (np.abs(vectors).max(axis=1, keepdims=True) + 1e-30)
    return np.rint(vectors * scales).astype(np.int8)
