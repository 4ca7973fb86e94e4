"""The estimators' parameters, checked and turned into stages. Only here does their type matter."""

import os
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from ..appearance import (
    Appearance,
    ClassifierAppearance,
    ForestAppearance,
    HistogramAppearance,
    SoftmaxAppearance,
)
from ..features import ClassicalFeatures, Extractor, MapFeatures, Metric
from ..features.extraction import MAX_SUPERPIXELS
from ..features.pretrained import named_backbone
from ..graph.potentials import MAX_NEIGHBOURS
from ..inference.expansion import SOLVERS
from ..io.bands import check_bands
from ..learning import Preset
from ..results import Refiner, Sam
from ..runtime.cache import Folder
from ..runtime.checks import check_choice, check_number
from ..runtime.extras import require
from . import presets
from .tiling import SMALLEST_TILE

_APPEARANCES: dict[str, type[Appearance]] = {
    "softmax": SoftmaxAppearance,
    "erhf": ForestAppearance,
    "histogram": HistogramAppearance,
}
# The type and limits of the numbers that the preset does not check itself.
_NUMBERS = {
    "max_side": (Integral, 32, 4096),
    "tile_size": (Integral, SMALLEST_TILE, 4096),
    "block_images": (Integral, 1, None),
    "n_superpixels": (Integral, 1, MAX_SUPERPIXELS),
    "n_neighbours": (Integral, 0, MAX_NEIGHBOURS),
    "per_image": (Integral, 1, None),
}
_REQUIRED = ("max_side", "block_images")


def check(given: dict[str, Any]) -> None:
    """Refuse bad parameters, before the long work starts."""
    check_choice("background", given["background"], ("auto", True, False))
    check_choice("missing_tags", given["missing_tags"], (True, False))
    check_choice("tiled", given["tiled"], (True, False))
    if given["tile_size"] is not None and not given["tiled"]:
        raise ValueError("tile_size (--tile-size) needs tiled=True (--tiled).")
    check_choice("solver", given["solver"], SOLVERS)
    check_overlap(given["overlap"])
    check_bands(given["bands"])
    for name, (kind, low, high) in _NUMBERS.items():
        if given[name] is not None or name in _REQUIRED:
            check_number(name, given[name], kind, low, high)
    if given["solver"] == "pygco":
        require("gco", "pygco")
    if not (given["segmenter"] is None or callable(given["segmenter"])):
        raise ValueError(f"segmenter must be a callable or None, not {given['segmenter']!r}.")
    for metric in given["metrics"]:
        if not isinstance(metric, Metric):
            raise ValueError(f"metrics must hold mimseg.features.Metric objects, not {metric!r}.")
        check_choice(f"The distance of {metric.name!r}", metric.distance, ("chi2", "cosine"))
    as_preset(given, pretrained=False)


def check_overlap(overlap: Any) -> None:
    """Refuse a bad `overlap`, which may also be set after a fit."""
    check_number("overlap", overlap, Real, 0, 0.75)


def chosen_features(features: Any, preset: Any) -> Any:
    """Return the parameter `features`, with "auto" replaced by the name that it stands for."""
    if isinstance(features, str) and features == "auto":
        return "classical" if preset == "paper" else "dinov2"
    return features


def as_extractor(features: Any, n_jobs: int | None = -1, cache_dir: Folder = None) -> Extractor:
    """Return the extractor, not yet fitted, that the parameter `features` stands for."""
    match features:
        case Extractor():
            return features
        case "classical":
            return ClassicalFeatures()
        case str() | os.PathLike():
            return MapFeatures(named_backbone(features, n_jobs), cache_dir, n_jobs=n_jobs)
        case _ if callable(features):
            return MapFeatures(features, cache_dir, n_jobs=n_jobs)
    raise ValueError(
        "features must be a name, a folder, a function from a photo to a map, or a Backbone or "
        f"Extractor of mimseg.features; not {features!r}."
    )


def as_refiner(refine: Any) -> Refiner | None:
    """Return the slow refiner that the parameter `refine` stands for, if any, ready to run."""
    match refine:
        case Refiner():
            refiner = refine
        case bool() | np.bool_():
            return None
        case "sam":
            refiner = Sam()
        case os.PathLike():
            refiner = Sam(refine)
        case str() if "/" in refine or (refine and Path(refine).is_dir()):
            refiner = Sam(refine)
        case _:
            raise ValueError(
                "refine must be True, False, 'sam', the name or folder of a SAM 2 model, or a "
                f"mimseg.results.Refiner; not {refine!r}."
            )
    refiner.prepare()
    return refiner


def as_preset(given: dict[str, Any], pretrained: bool, doubt: float = 0.0) -> Preset:
    """Return the preset, with whatever the other parameters overrule in it."""
    base = given["preset"]
    if not isinstance(base, Preset):
        check_choice("preset, if it is no mimseg.Preset,", base, (None, "paper"))
        default = presets.PRETRAINED if pretrained else presets.CLASSICAL
        base = presets.PAPER if base == "paper" else default
    choice = given["appearance"]
    return replace(
        base,
        appearance=base.appearance if choice is None else as_appearance(choice),
        linking=replace(base.linking, **_set(k=given["n_neighbours"], p=given["per_image"])),
        doubt=replace(base.doubt, doubt=doubt),
        terms=(*base.terms, *given["terms"]),
        **_set(n_rounds=given["n_rounds"], balance=given["balance"]),
    )


def as_appearance(choice: Any) -> Appearance:
    """Return the appearance model that a name, a classifier or a model stands for."""
    if isinstance(choice, Appearance):
        return choice
    if isinstance(choice, str) and choice in _APPEARANCES:
        return _APPEARANCES[choice]()
    if hasattr(choice, "predict_proba"):
        return ClassifierAppearance(choice)
    raise ValueError(
        f"appearance must be one of {', '.join(map(repr, _APPEARANCES))}, or a classifier with "
        f"predict_proba; not {choice!r}."
    )


def as_alpha(given: Any, n_metrics: int) -> np.ndarray:
    """Return (K + 1,) weights, of which the last K sum to one."""
    weights = np.array(0.5 if given is None else given, float, ndmin=1)
    if weights.shape == (1,):
        weights = np.append(weights, np.ones(n_metrics))
    if not (
        weights.shape == (n_metrics + 1,)
        and 0 < weights[0] <= 1
        and weights.min() >= 0
        and 0 < weights[1:].sum() < np.inf
    ):
        raise ValueError(
            "alpha must be the weight of the unary terms, above 0 and at most 1, alone or followed "
            f"by {n_metrics} weights for the metrics, none negative; not {given!r}."
        )
    return np.append(weights[0], weights[1:] / weights[1:].sum())


def _set(**values: Any) -> dict[str, Any]:
    """Keep the parameters that were set, which overrule the preset."""
    return {name: value for name, value in values.items() if value is not None}
