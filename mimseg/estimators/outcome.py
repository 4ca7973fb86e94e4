"""From what was learned to the fitted attributes of an estimator."""

from typing import Any, NamedTuple

import numpy as np

from ..features import Corpus
from ..inference.field import Labelling
from ..learning import Exemplars, Learned, Predictor, Problem, Reference
from ..results import ObjectModel, Questions, defer, paint
from ..supervision import Constraints, Supervision
from .fitted import FittedModel
from .pipeline import Pipeline
from .tiling import Tiling


def model_attributes(
    problem: Problem,
    learned: Learned,
    alpha: np.ndarray,
    pipeline: Pipeline,
    objects: ObjectModel,
    n_jobs: int | None,
) -> dict[str, Any]:
    """Return the fitted attributes that predicting and growing need."""
    return {
        "classes_": np.array(problem.constraints.classes),
        "background_": problem.constraints.background >= 0,
        "preset_": problem.preset,
        "metrics_": list(problem.corpus.layout.distances),
        "energies_": learned.energies,
        "pipeline_": pipeline,
        "predictor_": Predictor.of(problem, Reference.of(problem, n_jobs), learned, alpha),
        "object_model_": objects,
        "exemplars_": Exemplars.of(problem, learned),
    }


class TrainingPhotos(NamedTuple):
    """The photos of one call to `fit` or `grow`, with their inferred labels."""

    tiling: Tiling
    stated: Supervision  # of the whole pictures
    given: Supervision  # of their tiles, completed
    corpus: Corpus
    constraints: Constraints
    labelling: Labelling
    alpha: np.ndarray  # that the labels were inferred with; prediction may use another
    calibration: float

    def attributes(self, model: FittedModel, outcome: dict[str, Any]) -> dict[str, Any]:
        """Return the fitted attributes that describe these photos."""
        tiling, photos, n_jobs = self.tiling, self.tiling.photos, model.n_jobs
        predictor, pipeline = outcome["predictor_"], outcome["pipeline_"]
        results = paint(
            photos,
            photos.sizes,
            self.corpus,
            self.labelling,
            self.calibration / self.alpha[0],
            pipeline.refinement,
            n_jobs,
            self.given.drawn,
            predictor.ground,
            outcome["object_model_"],
        )
        refined = defer(pipeline.refiner, results, photos, model.cache_dir, n_jobs)
        joined = tiling.join(results, refined, self.stated.drawn, n_jobs)
        # Where calibration doubts every label, it no longer tells which looks to ask about.
        usual = outcome["preset_"].calibration / self.alpha[0]
        return {
            "tags_": tiling.join_tags(self.constraints.tags | self.given.tags),
            "segmentations_": joined.boxed(self.stated.boxes),
            "questions_": Questions.of(self.corpus, self.constraints, self.labelling, usual),
        }
