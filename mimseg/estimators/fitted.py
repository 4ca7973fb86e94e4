"""What a fitted estimator holds, and how that goes into a model file and back."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ..learning import Predictor, Preset
from ..results import ObjectModel
from ..runtime.cache import Folder
from ..runtime.files import PathLike
from ..runtime.stages import Stage, digest
from .model_files import LOCAL_PARAMETERS, write_model
from .pipeline import Pipeline

# The key in a model file of each fitted attribute that is saved.
_SAVED = {
    "pipeline": "pipeline_",
    "predictor": "predictor_",
    "object_model": "object_model_",
    "preset": "preset_",
    "tags": "tags_",
    "background": "background_",
    "metrics": "metrics_",
    "energies": "energies_",
    "search": "search_",
    "training": "segmentations_",
    "questions": "questions_",
    "exemplars": "exemplars_",
    "class_list": "class_list_",
}


class NotSavedError(ValueError, AttributeError):
    """A result that a model file does not hold. To ``hasattr`` and notebooks it is just absent."""


class FittedModel(BaseEstimator, Stage):
    """The state of a fitted estimator. `mimseg.MIM` adds the parameters and the methods."""

    cache_dir: Folder
    n_jobs: int | None
    verbose: bool
    tiled: bool
    overlap: float
    classes_: np.ndarray
    background_: bool
    preset_: Preset
    pipeline_: Pipeline
    predictor_: Predictor
    object_model_: ObjectModel
    #: The user's own numbers for written masks. ``mimseg fit`` sets it, for ``mimseg predict``.
    class_list_: tuple[str | None, ...] = ()

    def save(self, path: PathLike) -> None:
        """Write the model to one file, which `mimseg.load` reads.

        The training masks are left out, with a warning, if they would take it past 100 MB.
        Saving never runs SAM: only the training masks that have been read keep its outlines.
        """
        check_is_fitted(self)
        write_model(path, self)

    @property
    def alpha_(self) -> np.ndarray:
        """The weight of the unary terms, then of each metric, (K + 1,) float64."""
        check_is_fitted(self)
        return self.predictor_.alpha

    def settings(self) -> dict[str, Any]:
        """Return the parameters and what was learned, under the keys that a model file uses."""
        given = {k: v for k, v in self.get_params(deep=False).items() if k not in LOCAL_PARAMETERS}
        if not isinstance(given["random_state"], int | np.integer):
            given["random_state"] = None
        learned = {key: vars(self)[name] for key, name in _SAVED.items() if name in vars(self)}
        return {"parameters": given, "classes": self.classes_.tolist()} | learned

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Build the fitted model that `settings` describe."""
        model = cls(
            **{k: v for k, v in settings["parameters"].items() if k not in LOCAL_PARAMETERS}
        )
        model.__dict__.update(
            {name: settings[key] for key, name in _SAVED.items() if key in settings}
        )
        model.classes_ = np.array(settings["classes"], str)
        if "object_model" not in settings:  # as in files of 0.2.0
            model.object_model_ = ObjectModel.unlearned(settings["classes"])
            if "training" in settings:
                settings["training"].object_model = model.object_model_
        return model

    @property
    def fingerprint(self) -> str:
        """A hash of all that the model's predictions depend on."""
        check_is_fitted(self)
        stages, tiles = (self.pipeline_, self.predictor_), self.overlap if self.tiled else None
        return digest(self.classes_.tolist(), self.background_, tiles, *stages)

    def _result(self, name: str, why_absent: str) -> Any:
        check_is_fitted(self)
        if vars(self).get(name) is None:
            raise NotSavedError(why_absent)
        return vars(self)[name]
