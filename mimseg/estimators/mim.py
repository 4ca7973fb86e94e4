"""The Multi-Image Model: its parameters, and the method from top to bottom."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from ..appearance import Term
from ..features import Extractor, Metric
from ..io import number_classes
from ..io.bands import Bands
from ..learning import Learned, Preset, Problem
from ..learning.calibration import learn_and_calibrate
from ..learning.diagnosis import weak_features
from ..learning.growth import grown_problem
from ..learning.scarcity import compensated
from ..results import ObjectModel, Refiner
from ..runtime.cache import AUTO, Folder
from ..runtime.progress_bars import progress
from ..runtime.threads import serial_blas
from ..supervision import Supervision, constrain
from . import parameters
from .completion import completed
from .growing import joined_objects, read_more, with_old_classes
from .inspecting import Inspecting
from .outcome import TrainingPhotos, model_attributes
from .pipeline import Pipeline, check_superpixels
from .predicting import Predicting
from .tiling import Tiling


@dataclass(eq=False, repr=False)
class MIM(Predicting, Inspecting, kind="mim"):
    """Learn pixel masks from image tags, with fixed weights on the terms of the energy.

    Each photo is cut into superpixels, which are linked to their neighbours and to look-alikes in
    other photos that share a tag. Learning alternates between fitting an appearance model to their
    labels and finding the labels of least energy by graph cuts.

    Parameters
    ----------
    features : str, path, callable, Backbone or Extractor, default "auto"
        "auto" is "dinov2", a pretrained network that is downloaded on first use; or "classical"
        with ``preset="paper"``. "classical" needs no download, and is quicker but far less accurate
        on real photos. It may also be the name or folder of another DINOv2 model, a function from
        an (H, W, 3) uint8 photo to a (rows, columns, channels) map, or a `mimseg.features` stage.
    preset : Preset, "paper" or None, default None
        The finer settings. None picks those that suit the features. "paper" is
        the published method: a hashing forest, naive Bayes, a random start and hard labels.
    appearance : {"softmax", "erhf", "histogram"}, classifier or Appearance, optional
        Overrules the preset's appearance model. Any scikit-learn classifier with
        ``predict_proba`` will do, but then the model cannot be saved.
    alpha : float or sequence of float, optional
        The weight of the unary terms, above 0 and at most 1, and then optionally the weight of
        each metric. By default 0.5, and equal weights. Lower it for smoother masks.
    background : {"auto", True, False}, default "auto"
        Whether every photo may contain a class "background", beside its tags. Pass True if your
        tags name only the objects. "auto" asks the photos, and gives the class less room where
        their evidence is unclear.
    missing_tags : bool, default False
        Whether strong evidence may add a tag that a photo was not given. Turn it on if tags are
        often forgotten.
    balance : float, optional
        Overrules the preset's. 0 aims predictions at pixel accuracy, and 1 at per-class accuracy,
        so raise it if rare classes are missed.
    n_rounds : int, optional
        Overrules the preset's number of rounds of fitting appearance and minimising the energy,
        which is 5, or 20 with pretrained features.
    n_superpixels : int, optional
        Per photo; by default 100 with classical features, and 250 with a map. Raise it for small
        objects; time and memory grow in proportion.
    segmenter : callable, optional
        From a photo to an integer label map, such as one of scikit-image's, in place of SLIC.
    metrics : sequence of mimseg.features.Metric, default ()
        Similarity metrics to add to those of the features. Each adds a set of edges.
    terms : sequence of mimseg.appearance.Term, default ()
        Unary terms to add to the energy.
    n_neighbours, per_image : int, optional
        Overrule the preset's number of links from a superpixel to other photos under each metric,
        and the most of those in any one photo.
    refine : bool, "sam", path or Refiner, default True
        Whether to move outlines onto the photo's edges, pixel by pixel. "sam" then redraws them
        with Segment Anything 2, which is more accurate and needs the extra of that name. It takes
        a few seconds of one core per photo, and runs when a photo's mask is first read. It may
        also be the name or folder of a SAM 2 model, or a `mimseg.results.Sam` with other settings.
    max_side : int, default 384
        Larger photos are worked on at this size, and masks come back at full size. Raise it for
        fine detail; time grows with its square.
    tiled : bool, default False
        Whether a pixel is the same size in every picture, as in aerial pictures and slides. Large
        ones are then cut into overlapping tiles, to learn from and to predict, and are not shrunk.
    tile_size : int, optional
        The side of a tile in pixels. By default a tile is like a typical training picture, or has
        sides of `max_side` if that is large. Lower it for finer detail, and raise it for context.
    overlap : float, default 0.5
        The share of its side that a tile of a new picture has in common with the next, up to 0.75.
        0.25 halves the time, and is a little less accurate. With 0 there are seams.
    bands : sequence of int or callable, optional
        For pictures with more than red, green and blue: the three bands to use as those, counted
        from 1, as in ``(8, 4, 3)``. Or a function from (h, w, B) values to one or three numbers for
        each pixel, which must treat every pixel alike and on its own.
    solver : {"native", "pygco"}, default "native"
        The graph-cut solver. "pygco" needs the extra of that name.
    block_images : int, default 4000
        A larger collection is labelled in blocks of this many photos, which can run side by side.
        Lower it to keep a cluster's workers busy.
    cache_dir : path, "auto" or None, default "auto"
        "auto" keeps what the networks make of each photo in the user's cache folder, which has a
        size limit. A folder that you name keeps the results of every slow stage, so that a killed
        fit resumes. None keeps nothing of the photos.
    n_jobs : int or None, default -1
        The number of threads; -1 uses every core. It does not affect the result.
    random_state : int, RandomState or None, default None
        Pass an integer for repeatable masks.
    verbose : bool, default True
        Whether to show progress on stderr.

    Attributes
    ----------
    classes_ : (C,) array of str
        The names that mask values index.
    masks_ : sequence of (H, W) int16
        The masks inferred for the training photos.
    instances_ : sequence of lists of mimseg.io.Instance
        The objects in those masks.
    segmentations_ : sequence of mimseg.results.Segmentation
        The same, with superpixels and probabilities.
    tags_ : (n_images, C) bool
    background_ : bool
        Whether there is a background class.
    preset_ : Preset
        The settings that were used.
    alpha_ : (K + 1,) float64
        The weights that prediction uses.
    metrics_ : list of K str
    energies_ : list of float
        The energy after each round.

    References
    ----------
    .. [1] A. Vezhnevets, V. Ferrari and J. M. Buhmann, "Weakly Supervised Semantic Segmentation
       with a Multi-Image Model", ICCV 2011.

    Examples
    --------
    >>> import mimseg
    >>> data = mimseg.datasets.make_scenes(20, 0, size=(48, 64))
    >>> model = mimseg.MIM("classical", random_state=0, verbose=False).fit(data.images, data.tags)
    >>> mask = model.predict(data.images[:1])[0]
    >>> mask.shape, model.classes_[:3].tolist()
    ((48, 64), ['balloon', 'boat', 'grass'])
    """

    features: Any = "auto"
    _: KW_ONLY
    preset: Preset | str | None = None
    appearance: Any = None
    alpha: float | Sequence[float] | None = None
    background: bool | str = "auto"
    missing_tags: bool = False
    balance: float | None = None
    n_rounds: int | None = None
    n_superpixels: int | None = None
    segmenter: Callable[[np.ndarray], np.ndarray] | None = None
    metrics: Sequence[Metric] = ()
    terms: Sequence[Term] = ()
    n_neighbours: int | None = None
    per_image: int | None = None
    refine: Any = True
    max_side: int = 384
    tiled: bool = False
    tile_size: int | None = None
    overlap: float = 0.5
    bands: Bands = None
    solver: str = "native"
    block_images: int = 4000
    cache_dir: Folder = AUTO
    n_jobs: int | None = -1
    random_state: int | np.random.RandomState | None = None
    verbose: bool = True

    @serial_blas()
    def fit(
        self,
        images: Iterable[Any],
        tags: Iterable[Any] | None = None,
        *,
        masks: Sequence[np.ndarray | None] | None = None,
        classes: Iterable[str] | None = None,
        boxes: Iterable[Any] | None = None,
        points: Iterable[Any] | None = None,
        superpixels: Sequence[np.ndarray] | None = None,
    ) -> Self:
        """Learn from photos and whatever is known of them.

        If it fails or is interrupted, a model that was fitted before is left as it was.

        Parameters
        ----------
        images : sequence of paths or (H, W, 3) arrays
        tags : sequence, optional
            For each photo, its class names. None means unknown, and an empty list that no tagged
            class is there. It may also be a table of 0 and 1, whose columns are `classes` or a
            data frame's own. Left out, a photo has just the classes that are drawn or boxed in it.
        masks : sequence of (H, W) integer arrays or None, optional
            Indices into `classes`, and -1 where nothing is drawn; scribbles are masks too.
        classes : sequence of str, optional
            The first classes, in order. Any others follow alphabetically.
        boxes, points : sequence, optional
            For each photo, None or a list of ``(name, x0, y0, x1, y1)`` or of ``(name, x, y)``.
            Points move the regions that look like them, in every photo; see `looks`.
            A class that is boxed in a photo is kept to its boxes there, and each box gives
            one object.
        superpixels : sequence of (H, W) integer arrays, optional
            Label maps to use in place of the segmenter's.

        Returns
        -------
        self
        """
        chosen, n_jobs = self._checked_parameters(), self.n_jobs
        features = parameters.chosen_features(self.features, self.preset)
        extractor = parameters.as_extractor(features, n_jobs, self.cache_dir)
        refiner = parameters.as_refiner(self.refine)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))

        # Read the photos and their annotations, and describe every superpixel.
        tiling = Tiling.learn(images, self.tiled, self.tile_size, self.bands, self.max_side, n_jobs)
        check_superpixels(superpixels, tiling.sizes)
        photos, superpixels = tiling.photos, tiling.cut_maps(superpixels)
        stated = Supervision.read(tiling.sizes, tags, masks, classes, boxes, points, n_jobs)
        pipeline = _pipeline(self, extractor.fit(photos, rng, n_jobs), refiner, tiling)
        n_metrics = len(pipeline.extractor.distances) + len(self.metrics)
        alpha = parameters.as_alpha(self.alpha, n_metrics)
        corpus = pipeline.describe(photos, superpixels, n_jobs, self.cache_dir, self.verbose)

        # Build the energy: the labels that each superpixel may take, the unary terms, the edges.
        given = tiling.cut_supervision(stated, corpus, rng, n_jobs)
        given, doubt = completed(
            given,
            corpus,
            rng,
            n_jobs,
            background=self.background,
            missing_tags=self.missing_tags,
            pretrained=extractor.pretrained,
            verbose=self.verbose,
        )
        preset = parameters.as_preset(chosen, extractor.pretrained, doubt)
        problem = Problem.prepare(
            corpus,
            constrain(given, corpus, n_jobs),
            self.adapt_preset(preset),
            rng,
            n_jobs,
            cache_dir=self.cache_dir,
            solver=self.solver,
            block_images=self.block_images,
        )
        if features == "classical" and (message := weak_features(problem)):
            warnings.warn(message, stacklevel=3)
        problem, alpha, selection = self.select(problem, alpha, rng)

        # Alternate between appearance and labels, then keep what prediction needs.
        learned = _learn(self, problem, alpha)
        inferred = learned.labelling, alpha, learned.calibration
        training = TrainingPhotos(tiling, stated, given, corpus, problem.constraints, *inferred)
        objects = ObjectModel.fit(corpus, learned.labelling.labels, given.classes, given.background)
        problem, learned, alpha, tuning = self.tune(problem, learned, alpha, rng)
        outcome = model_attributes(problem, learned, alpha, pipeline, objects, n_jobs)

        # One update, so that an interruption cannot leave a mixture of two models.
        self.__dict__.update(
            selection | tuning | outcome | training.attributes(self, outcome),
            graph_=tiling.join_graph(learned.graph(problem)),
        )
        return self

    @serial_blas()
    def grow(
        self,
        images: Iterable[Any],
        tags: Iterable[Any] | None = None,
        *,
        masks: Sequence[np.ndarray | None] | None = None,
        classes: Iterable[str] | None = None,
        boxes: Iterable[Any] | None = None,
        points: Iterable[Any] | None = None,
        superpixels: Sequence[np.ndarray] | None = None,
    ) -> Self:
        """Add photos, and any new classes in them, to a fitted or loaded model.

        The old photos are not needed, and ten new ones start a class. The arguments are those
        of `fit`, and tags should name the old classes that a photo has, too. The old classes keep
        their numbers, and the model keeps its settings. `masks_`, `tags_` and `looks` are then of
        the new photos. If it fails or is interrupted, the model is left as it was.

        Returns
        -------
        self

        Examples
        --------
        >>> import mimseg
        >>> data = mimseg.datasets.make_scenes(40, 0, size=(48, 64))
        >>> has_boat = np.array(["boat" in names for names in data.tags])
        >>> old, new = data[~has_boat], data[has_boat]
        >>> model = mimseg.MIM("classical", verbose=False).fit(old.images, old.tags)
        >>> model.grow(new.images, new.tags).classes_[-1].item()
        'boat'
        """
        exemplars = self._result("exemplars_", "The file keeps nothing to grow from; fit again.")
        tile, pipeline, n_jobs = self._prepare(), self.pipeline_, self.n_jobs
        old = self.classes_.tolist()
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))

        tiling = Tiling.read(
            images, pipeline.reading, tile, self.overlap, pipeline.max_side, n_jobs
        )
        check_superpixels(superpixels, tiling.sizes)
        photos, superpixels = tiling.photos, tiling.cut_maps(superpixels)
        said = tags, masks, classes, boxes, points
        stated = read_more(old, self._columns(tags), tiling.sizes, *said, n_jobs)
        corpus = pipeline.describe(photos, superpixels, n_jobs, self.cache_dir, self.verbose)

        given = tiling.cut_supervision(stated, corpus, rng, n_jobs)
        given = with_old_classes(given, corpus, self.predictor_, self.background_, n_jobs)
        constraints = constrain(given, corpus, n_jobs)
        # A few new photos say less about the calibration than the old ones did.
        calibration = float(self.predictor_.sharpness * self.alpha_[0])
        preset = replace(self.preset_, calibration=calibration, calibrates=False)
        problem = grown_problem(
            exemplars, self.predictor_, corpus, constraints, preset, rng, n_jobs
        )

        alpha = self._training_alpha()
        learned = _learn(self, problem, alpha)
        learned = compensated(learned, problem, self.predictor_.unary, rng, n_jobs)
        whole, new = learned.labelling, slice(len(corpus.areas))
        labelling = replace(whole, labels=whole.labels[new], costs=whole.costs[new])
        objects = ObjectModel.fit(corpus, labelling.labels, given.classes, given.background)
        objects = joined_objects(self.object_model_, objects)
        outcome = model_attributes(problem, learned, self.alpha_, pipeline, objects, n_jobs)
        inferred = labelling, alpha, calibration
        training = TrainingPhotos(tiling, stated, given, corpus, constraints, *inferred)

        self.__dict__.update(
            outcome | training.attributes(self, outcome),
            class_list_=tuple(number_classes(old, self.class_list_)),
            graph_=None,
        )
        return self

    def adapt_preset(self, preset: Preset) -> Preset:
        """Return the preset to learn with. The baselines override this to leave parts out."""
        return preset

    def select(
        self, problem: Problem, alpha: np.ndarray, rng: np.random.Generator
    ) -> tuple[Problem, np.ndarray, dict[str, Any]]:
        """Return the problem and alpha to learn with, and fitted attributes that record why.

        `MIM` keeps what it is given. `mimseg.GMIM` overrides this to search.
        """
        return problem, alpha, {}

    def tune(
        self, problem: Problem, learned: Learned, alpha: np.ndarray, rng: np.random.Generator
    ) -> tuple[Problem, Learned, np.ndarray, dict[str, Any]]:
        """Return what to predict with, now that the labels are inferred, and fitted attributes.

        `MIM` keeps what it is given. `mimseg.GMIM` overrides this to search.
        """
        return problem, learned, alpha, {}

    def _training_alpha(self) -> np.ndarray:
        return self.alpha_

    def _checked_parameters(self) -> dict[str, Any]:
        parameters.check(given := self.get_params(deep=False))
        return given


def _learn(model: MIM, problem: Problem, alpha: np.ndarray) -> Learned:
    with progress("learning", problem.preset.n_rounds, model.verbose) as advance:
        return learn_and_calibrate(
            problem, alpha, model.n_jobs, lambda e: advance(note=f"energy {e:,.1f}")
        )


def _pipeline(
    model: MIM, extractor: Extractor, refiner: Refiner | None, tiling: Tiling
) -> Pipeline:
    return Pipeline(
        extractor=extractor,
        segmenter=model.segmenter,
        n_superpixels=model.n_superpixels or extractor.n_superpixels,
        rough=bool(model.refine) and extractor.rough,
        metrics=list(model.metrics),
        max_side=model.max_side,
        refinement=extractor.refinement if model.refine else (),
        refiner=refiner,
        reading=tiling.reading,
        tile=tiling.tile,
    )
