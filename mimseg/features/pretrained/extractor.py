"""Descriptors pooled from a feature map: a backbone's tokens, or the output of any function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, cast

import cv2
import numpy as np

from ...runtime.cache import Entry, Folder
from ...runtime.stages import LOCAL, digest
from ...runtime.threads import serial_blas, thread_map
from ..extractor import Description, Distance, Extractor
from ..projection import Projection, unit
from ..regions import Regions
from .backbone import Backbone, FunctionBackbone

_SAMPLED_PHOTOS, _POINTS_PER_PHOTO = 48, 256
_N_COMPONENTS = 64
_COLOUR_BINS = np.array([4, 6, 6])  # along L, a and b, between these 8-bit limits
_COLOUR_LIMITS = np.array([[0, 92, 92], [256, 164, 164]])


@dataclass
class MapFeatures(Extractor, kind="map_features"):
    """A feature map, averaged over each superpixel.

    There are two similarity metrics: the cosine between the leading principal components of those
    averages, and chi-square between colour histograms, which helps to place outlines.

    Parameters
    ----------
    backbone : Backbone or callable
        A callable takes one (H, W, 3) uint8 photo and returns a (rows, columns, channels) map.
    cache_dir : path, "auto" or None, default None
        Where to keep a backbone's maps, under a hash of the photo and the backbone. "auto" is the
        user's cache folder.
    n_jobs : int or None, default -1
        The number of threads that read and write the cache; -1 uses every core.

    Examples
    --------
    >>> from mimseg.datasets import make_scenes
    >>> from mimseg.features import describe
    >>> photos = list(make_scenes(4, 0, size=(48, 64)).images)
    >>> features = MapFeatures(lambda photo: photo / 255).fit(photos, np.random.default_rng(0))
    >>> list(describe(photos, features).layout.blocks)
    ['shape', 'map', 'components', 'colour']
    """

    backbone: Backbone | Callable[[np.ndarray], np.ndarray]
    cache_dir: Folder = field(default=None, metadata=LOCAL)
    projection: Projection | None = field(default=None, repr=False)
    weights_hash: str | None = field(default=None, repr=False)
    n_jobs: int | None = field(default=-1, repr=False, compare=False, kw_only=True, metadata=LOCAL)
    # The maps that `fit` computed, by a hash of their photo, so that `inputs` need not do it again.
    _sampled: dict[str, np.ndarray] = field(default_factory=dict, repr=False, metadata=LOCAL)

    pretrained = True
    n_superpixels = 250
    refinement = (5, 3, 1)
    cache_descriptors = False

    @property
    def distances(self) -> dict[str, Distance]:
        """The two metrics."""
        return {"components": "cosine", "colour": "chi2"}

    def fit(
        self, photos: Sequence[np.ndarray], rng: np.random.Generator, n_jobs: int | None = -1
    ) -> Self:
        """Learn the principal components from a sample of (H, W, 3) uint8 photos."""
        sample = [photos[index] for index in rng.permutation(len(photos))[:_SAMPLED_PHOTOS]]
        maps = self._maps(sample)
        points = [rng.choice(grid.reshape(-1, grid.shape[2]), _POINTS_PER_PHOTO) for grid in maps]
        with serial_blas():
            projection = Projection.fit(np.concatenate(points, dtype=np.float32), _N_COMPONENTS)
        return replace(
            self,
            projection=projection,
            weights_hash=self._network.weights_hash,
            _sampled=dict(zip(map(digest, sample), maps, strict=True)),
        )

    def inputs(self, photos: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return each photo's (rows, columns, channels) feature map."""
        if not self._network.has_weights(self.weights_hash):
            raise ValueError(f"{self.backbone!r} has other weights than the model was fitted with.")
        return self._maps(photos)

    def describe(self, photo: np.ndarray, regions: Regions, given: np.ndarray) -> Description:
        """Describe the superpixels of an (H, W, 3) uint8 photo, given its feature map."""
        if (projection := self.projection) is None:
            raise ValueError("Call fit() before describe().")
        grid = np.ascontiguousarray(given, np.float32)
        if grid.shape[2] != len(projection.mean):
            raise ValueError(
                f"features gave {grid.shape[2]} channels, but the model was fitted on "
                f"{len(projection.mean)}."
            )
        means, _ = regions.moments(grid)
        colours, _ = regions.root_histograms(_colour_words(photo), int(_COLOUR_BINS.prod()))
        # A small object hardly moves the mean of the map, but it does show in the extremes.
        centred = grid.reshape(-1, grid.shape[2]) - projection.mean
        extremes = np.concatenate([centred.max(axis=0), centred.min(axis=0)])
        return Description(
            whole=unit(np.concatenate([unit(centred.mean(axis=0)), 3 * unit(extremes)])),
            local={"map": means},
            metrics={"components": projection(means), "colour": colours},
        )

    def with_weights_of(self, other: Extractor) -> Self:
        """Return this extractor, loading the backbone's weights from wherever `other` does."""
        source = cast(MapFeatures, other)
        if other.kind != self.kind or source._network.kind != self._network.kind:
            raise ValueError(f"This model needs {self.backbone!r} as its features.")
        if self._network.kind is None:
            return self
        return replace(self, backbone=self._network.with_weights_of(source._network))

    @property
    def _network(self) -> Backbone:
        backbone = self.backbone
        return backbone if isinstance(backbone, Backbone) else FunctionBackbone(backbone)

    def _maps(self, photos: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Take each map from the sample or the cache, and compute the rest in one batch."""
        network = self._network

        def look_up(photo: np.ndarray) -> tuple[Entry, np.ndarray | None]:
            entry = Entry(self.cache_dir, "maps", (network, photo))
            if self._sampled and (grid := self._sampled.pop(digest(photo), None)) is not None:
                return entry, grid
            return entry, (entry.read() or {}).get("map")

        def keep(i: int) -> np.ndarray:
            entry, grid = found[i]
            if grid is None:
                grid = _checked(np.asarray(computed[i], network.map_dtype))
                entry.write({"map": grid})
            return grid

        _ = network.weights_hash  # load the network before several threads ask for it
        found = thread_map(look_up, photos, self.n_jobs)
        missing = [i for i, (_, grid) in enumerate(found) if grid is None]
        computed = dict(zip(missing, network([photos[i] for i in missing]), strict=True))
        return thread_map(keep, range(len(photos)), self.n_jobs)


def _checked(grid: np.ndarray) -> np.ndarray:
    if grid.ndim != 3 or not grid.size or not np.isfinite(grid).all():
        raise ValueError(
            "features must return a rows x columns x channels array of finite numbers; "
            f"it returned one of shape {grid.shape}."
        )
    return grid


def _colour_words(photo: np.ndarray) -> np.ndarray:
    """Return the Lab bin of every second pixel, through one look-up table per channel."""
    low, high = _COLOUR_LIMITS
    bins = np.clip(
        (np.arange(256)[:, None] - low) * _COLOUR_BINS // (high - low), 0, _COLOUR_BINS - 1
    )
    table = (bins * [_COLOUR_BINS[1:].prod(), _COLOUR_BINS[2], 1]).astype(np.uint8)
    parts = cv2.LUT(cv2.cvtColor(photo[::2, ::2], cv2.COLOR_RGB2Lab), table[None])
    return (parts[..., 0] + parts[..., 1] + parts[..., 2]).astype(np.int32)
