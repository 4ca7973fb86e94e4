"""Opening a saved model, of any estimator, and giving it back what a file cannot hold."""

from dataclasses import replace
from typing import Any

from . import baselines  # noqa: F401  (a file can only name an estimator that is defined)
from .estimators import MIM
from .estimators.model_files import (
    FUNCTION_PARAMETERS,
    LOCAL_PARAMETERS,
    MissingCodeError,
    read_model,
)
from .estimators.parameters import as_extractor, as_refiner
from .io.bands import check_bands
from .runtime.cache import AUTO
from .runtime.files import PathLike

_CODE_PARAMETERS = (*FUNCTION_PARAMETERS, "metrics")


def load(path: PathLike, **settings: Any) -> MIM:
    """Read a model that ``model.save`` wrote. Nothing in the file is run.

    Parameters
    ----------
    path : path
    **settings
        `cache_dir`, `n_jobs` and `verbose` are not saved, and can be given here. Functions are not
        saved either: give your own `features`, `segmenter`, `metrics` or `bands` again. For a
        pretrained network, `features` may name another place to find the same weights. `refine` may
        turn SAM on ("sam", or its folder) or off (True) for new photos, since learning does not use
        it. `bands` may say where new pictures have the same bands. `tiled` may be turned on if
        the training photos were all of one size, and `overlap` may be changed.

    Returns
    -------
    MIM, GMIM or a baseline

    Raises
    ------
    ValueError
        If the file is damaged or newer than this mimseg, or needs code that was not given.

    Examples
    --------
    >>> import mimseg
    >>> data = mimseg.datasets.make_scenes(20, 0, size=(48, 64))
    >>> mimseg.MIM("classical", verbose=False).fit(data.images, data.tags).save("model.mimseg")
    >>> mimseg.load("model.mimseg", n_jobs=1).predict(data.images[:1])[0].shape
    (48, 64)
    """
    if unknown := settings.keys() - {
        *LOCAL_PARAMETERS,
        *_CODE_PARAMETERS,
        "refine",
        "tiled",
        "overlap",
    }:
        raise ValueError(f"A fitted model cannot take another {', '.join(sorted(unknown))}.")

    def own_code(parameter: str, name: str) -> Any:
        if parameter not in _CODE_PARAMETERS:  # a classifier that GMIM did not choose
            return name
        if parameter == "metrics":
            found = {metric.name: metric for metric in settings.get("metrics", ())}.get(name)
        else:
            found = settings[parameter] if callable(settings.get(parameter)) else None
        if found is None:
            raise MissingCodeError(
                f"It was fitted with your own {parameter} ({name}), which a file cannot hold. "
                f"Load it with mimseg.load(path, {parameter}=...)."
            )
        return found

    local = {"cache_dir": AUTO} | {k: v for k, v in settings.items() if k in LOCAL_PARAMETERS}
    model = read_model(path, own_code, local)
    if not isinstance(model, MIM) or {"pipeline_", "predictor_"} - vars(model).keys():
        raise ValueError(f"{path} is damaged: it does not describe a model.")
    if "features" in settings:
        source = as_extractor(settings["features"])
        model.pipeline_.extractor = model.pipeline_.extractor.with_weights_of(source)
    if "bands" in settings:
        check_bands(settings["bands"])
        model.pipeline_.reading = replace(model.pipeline_.reading, bands=settings["bands"])
    if "refine" in settings:
        model.pipeline_.refiner = as_refiner(settings["refine"])
        if bool(settings["refine"]) != bool(model.refine):
            raise ValueError(
                "A fitted model cannot take another refine to or from False, which changes how its "
                "photos are cut. Fit it again."
            )
    return model.set_params(**settings)
