"""What a fitted estimator does with new photos."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..io import BACKGROUND, VOID, Guard, Instance, LazySequence, Photos, load_photos, name_key
from ..io.photos import as_sources
from ..io.reading import Reading
from ..io.tiff_masks import MaskRows, write_tiff_mask
from ..io.tiles import Grid, Size, cut_photos
from ..io.windows import TiffWindows, is_tiff, windowed_size
from ..learning import Predictor
from ..metrics import evaluate
from ..results import ObjectModel, Segmentations, defer, paint
from ..results.mosaic import join_rows
from ..runtime.clusters import share, spread
from ..runtime.files import PathLike
from ..runtime.progress_bars import progress
from ..runtime.threads import blocks, thread_map
from ..supervision.annotations import read_boxes, scale_boxes
from ..supervision.tag_tables import read_tags
from .fitted import FittedModel
from .parameters import check_overlap
from .pipeline import Pipeline, check_superpixels
from .scoring import tag_score
from .tiling import Tiling

_PREDICTED_AT_ONCE = 128
_MUCH_LARGER = 4  # in area, of a new picture against the training photos


class Predicting(FittedModel):
    """The methods that segment new photos, and score the result."""

    def predict(
        self,
        images: Iterable[Any],
        tags: Iterable[Any] | None = None,
        *,
        superpixels: Sequence[np.ndarray] | None = None,
    ) -> LazySequence[np.ndarray]:
        """Return an (H, W) int16 mask for each photo; the arguments are those of `segment`."""
        return self.segment(images, tags, superpixels=superpixels).masks

    def predict_proba(
        self,
        images: Iterable[Any],
        tags: Iterable[Any] | None = None,
        *,
        superpixels: Sequence[np.ndarray] | None = None,
    ) -> LazySequence[np.ndarray]:
        """Return (H, W, C) float32 probabilities for each photo; see `segment`."""
        return self.segment(images, tags, superpixels=superpixels).probas

    def instances(
        self,
        images: Iterable[Any],
        tags: Iterable[Any] | None = None,
        *,
        boxes: Iterable[Any] | None = None,
        superpixels: Sequence[np.ndarray] | None = None,
    ) -> LazySequence[list[Instance]]:
        """Find the single objects in new photos.

        They are the regions of `predict`'s masks, without specks and pinholes. Objects that touch
        are parted where pretrained features tell them apart, or by SAM with ``refine="sam"``.

        Parameters
        ----------
        images, tags, superpixels
            As for `segment`.
        boxes : sequence, optional
            For each photo, None or a list of ``(name, x0, y0, x1, y1)``. Each gives exactly one
            object, and its class has no others in that photo. Without `tags`, a photo with boxes
            has just their classes.

        Returns
        -------
        sequence of lists of mimseg.io.Instance
            Each has a ``name``, an (H, W) ``mask`` and a ``score``. The highest score comes first.

        Examples
        --------
        >>> import mimseg
        >>> data = mimseg.datasets.make_scenes(20, 0, size=(48, 64))
        >>> model = mimseg.MIM("classical", verbose=False).fit(data.images, data.tags)
        >>> [[boat]] = model.instances(data.images[:1], boxes=[[("boat", 10, 20, 40, 30)]])
        >>> boat.name, boat.mask.shape
        ('boat', (48, 64))
        """
        if boxes is None:
            return self.segment(images, tags, superpixels=superpixels).instances
        check_is_fitted(self)
        images, boxes, classes = as_sources(images), list(boxes), self.classes_.tolist()
        # Check the boxes before the long work. Their limits can be checked only after it.
        named = read_boxes(boxes, classes, len(images))
        if tags is None:
            tags = [[name for name, _ in some] or None for some in named]
        results = self.segment(images, tags, superpixels=superpixels)
        return results.boxed(scale_boxes(named, classes, results.sizes)).instances

    def segment(
        self,
        images: Iterable[Any],
        tags: Iterable[Any] | None = None,
        *,
        superpixels: Sequence[np.ndarray] | None = None,
    ) -> Segmentations:
        """Segment new photos.

        Parameters
        ----------
        images : sequence of paths or (H, W, 3) arrays
        tags : sequence, optional
            For each photo, its class names, or None where they are unknown; or a table of 0 and 1
            like `tags_`. Known tags make masks much more accurate.
        superpixels : sequence of (H, W) integer arrays, optional
            Label maps to use in place of the segmenter's.

        Returns
        -------
        sequence of mimseg.results.Segmentation
            Each has the photo's mask, probabilities, superpixels and confidence. With
            ``refine="sam"``, SAM runs on a photo when its result is first read.
        """
        tile, pipeline = self._prepare(), self.pipeline_
        tiling = Tiling.read(
            images, pipeline.reading, tile, self.overlap, pipeline.max_side, self.n_jobs
        )
        check_superpixels(superpixels, tiling.sizes)
        if tile is None:
            self._suggest_tiles(tiling.sizes)
        classes = tiling.cut_tags(*self._possible_classes(tags, len(tiling.sizes)))
        parts = list(self._segment_photos(tiling.photos, *classes, tiling.cut_maps(superpixels)))
        results = Segmentations.join(parts) if parts else Segmentations.empty(len(self.classes_))
        refined = defer(pipeline.refiner, results, tiling.photos, self.cache_dir, self.n_jobs)
        return tiling.join(results, refined, None, self.n_jobs)

    def predict_file(
        self,
        picture: PathLike,
        output: PathLike,
        tags: Iterable[str] | None = None,
        *,
        overwrite: bool = False,
    ) -> None:
        """Write the mask of one picture as a tiled TIFF. It needs a model with ``tiled=True``.

        A TIFF is read window by window, so it may be far larger than memory.

        Parameters
        ----------
        picture : path
        output : path
            Ends in ".tif". Its values index `classes_`, and are void where the picture has no
            data. It gets a GeoTIFF's georeferencing.
        tags : sequence of str, optional
            The only classes that the picture has.
        overwrite : bool, default False
            Whether to replace a file other than an unedited mask of this picture.
        """
        if not is_tiff(output):
            raise ValueError(f"output must be a file name that ends in .tif, not {output}")
        mask, guard = self.predict_rows(picture, tags), Guard(overwrite=overwrite)
        guard.reserve(output, "mask", photos=[picture])
        write_tiff_mask(guard, Path(output), mask, self.classes_.tolist(), picture)

    def predict_rows(self, picture: Any, tags: Iterable[str] | None = None) -> MaskRows:
        """Return the mask that `predict_file` writes, to be computed as its ``rows`` are read."""
        if (tile := self._prepare()) is None:
            raise ValueError("Only a model with tiled=True predicts a picture window by window.")
        pipeline, pixels = self.pipeline_, picture
        if not (size := windowed_size(picture)):
            pixels = load_photos([picture], None, 1, pipeline.reading)[0]
        grid = Grid.of(size or pixels.shape[:2], tile, self.overlap)
        if size:
            pixels = TiffWindows(picture, pipeline.reading, grid.tile[0])
        photos = cut_photos([pixels], [grid], pipeline.max_side)
        tiling = Tiling(photos, np.array([grid.size]), pipeline.reading, tile, [grid])
        classes = tiling.cut_tags(*self._possible_classes([tags], 1))

        def parts() -> Iterator[Segmentations]:
            spans = blocks(len(photos), _PREDICTED_AT_ONCE)
            for part, some in zip(self._segment_photos(photos, *classes), spans, strict=True):
                yield defer(pipeline.refiner, part, photos[some], self.cache_dir, self.n_jobs)

        def rows() -> Iterator[np.ndarray]:
            for span, mask in join_rows(parts(), grid, self.n_jobs):
                if size:
                    mask[pixels.missing(span)] = VOID
                yield mask

        return MaskRows(grid.size, rows())

    def score(
        self,
        images: Iterable[Any],
        tags: Iterable[Any] | None = None,
        *,
        masks: Sequence[np.ndarray | None] | None = None,
        classes: Sequence[str] | None = None,
    ) -> float:
        """Segment new photos without their tags, and score the masks from 0 to 1.

        It is what ``cross_val_score`` and ``GridSearchCV`` maximise. From tags alone it is the mean
        F-score of the tagged classes. A class's precision is the share of its predicted area that
        lies in photos with its tag, and its recall is the share of those photos where it is found.
        That tells whether the right things are found, but not whether their outlines are right.

        Parameters
        ----------
        images : sequence of paths or (H, W, 3) arrays
        tags : sequence, optional
            As for `segment`. Photos whose tags are unknown do not count.
        masks : sequence of (H, W) integer arrays or None, optional
            True masks. With these, the score is their mean IoU.
        classes : sequence of str, optional
            The names that `masks` index, or of the columns of `tags`. By default `classes_`.
        """
        results, own = self.segment(images), self.classes_.tolist()
        if masks is not None:
            return evaluate(results.masks, masks, own, classes, n_jobs=self.n_jobs).mean_iou
        columns = self._columns(tags) if classes is None else classes
        return tag_score(results, own, read_tags(tags, len(results), columns))

    def _prepare(self) -> Size | None:
        """Get ready to predict. Return the size of a tile, or None if pictures stay whole."""
        check_is_fitted(self)
        check_overlap(self.overlap)
        if self.tiled and self.pipeline_.tile is None:
            raise ValueError(
                "This model knows no one size of its training photos, so it has no scale to cut "
                "tiles at. Fit it again with tiled=True (--tiled)."
            )
        if self.pipeline_.refiner is not None:
            self.pipeline_.refiner.prepare()
        return self.pipeline_.tile if self.tiled else None

    def _suggest_tiles(self, sizes: np.ndarray) -> None:
        """Say once that tiles exist, if a picture is far larger than all training photos."""
        pipeline = self.pipeline_
        if pipeline.tile is None or pipeline.hinted:
            return
        if len(large := sizes[sizes.prod(axis=1) > _MUCH_LARGER * np.prod(pipeline.tile)]):
            pipeline.hinted = True
            warnings.warn(
                f"A picture of {large[0, 1]} x {large[0, 0]} pixels is treated as one photo, like "
                f"those of {pipeline.tile[1]} x {pipeline.tile[0]} that the model learned from. If "
                "a pixel is the same size in both, as in aerial pictures and slides, "
                "set_params(tiled=True) or --tiled gives far better masks.",
                stacklevel=3,
            )

    def _segment_photos(
        self,
        photos: Photos,
        possible: np.ndarray,
        known: np.ndarray,
        superpixels: Sequence[np.ndarray] | None = None,
    ) -> Iterator[Segmentations]:
        """Yield the results for one chunk of photos after another, here or from a cluster."""

        def chunks() -> Iterator[_Chunk]:
            for some in blocks(len(photos), _PREDICTED_AT_ONCE):
                indices = range(len(photos))[some]
                maps = None if superpixels is None else [superpixels[i] for i in indices]
                pixels = thread_map(photos.__getitem__, indices, self.n_jobs)
                yield _Chunk(pixels, photos[some].sizes, maps, possible[some], known[some])

        # Workers have no use for the refiner, nor for a function that chooses bands.
        pipeline = replace(self.pipeline_, refiner=None, reading=Reading())
        shared = share((pipeline, self.predictor_, self.object_model_, self.n_jobs))
        with progress("predicting", len(photos), self.verbose and len(photos) > 8) as advance:
            for part in spread(_segment_chunk, shared, chunks()):
                advance(len(part))
                yield part

    def _columns(self, tags: Any) -> list[str]:
        """Return the classes of a table of tags, which may lack the background as in `fit`."""
        columns = self.classes_.tolist()
        if self.background_ and getattr(tags, "shape", ())[1:] == (len(columns) - 1,):
            return [name for name in columns if name_key(name) != BACKGROUND]
        return columns

    def _possible_classes(self, tags: Any, n_images: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the classes that each new photo may contain, and whether its tags say so."""
        index = {name_key(name): k for k, name in enumerate(self.classes_)}
        possible = np.zeros((n_images, len(index)), bool)
        for i, names in enumerate(read_tags(tags, n_images, self._columns(tags))):
            for name in names or ():
                if name_key(name) not in index:
                    raise ValueError(
                        f"tags[{i}] has {name!r}, which is not one of the model's classes."
                    )
                possible[i, index[name_key(name)]] = True
            if self.background_ and names is not None:
                possible[i, index[BACKGROUND]] = True
        known = possible.sum(axis=1) > 0
        return possible | ~known[:, None], known


class _Chunk(NamedTuple):
    photos: list[np.ndarray]
    sizes: np.ndarray
    superpixels: list[np.ndarray] | None
    possible: np.ndarray
    known: np.ndarray


def _segment_chunk(
    model: tuple[Pipeline, Predictor, ObjectModel, int | None], chunk: _Chunk
) -> Segmentations:
    """Segment some new photos, here or on a worker."""
    (pipeline, predictor, objects, n_jobs), photos = model, chunk.photos
    corpus = pipeline.describe(photos, chunk.superpixels, n_jobs)
    labelling = predictor.predict(corpus, chunk.possible, chunk.known, n_jobs)
    style = predictor.sharpness, pipeline.refinement
    return paint(
        photos,
        chunk.sizes,
        corpus,
        labelling,
        *style,
        n_jobs,
        background=predictor.ground,
        object_model=objects,
    )
