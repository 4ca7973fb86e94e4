"""``mimseg evaluate``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import mimseg

from . import _options as shared

if TYPE_CHECKING:
    from ..metrics import Scores


@shared.reads_folder
def evaluate(
    model: Annotated[Path, Argument(help="A model, or a folder of masks that were predicted.")],
    photos: shared.Photos,
    use_tags: Annotated[
        bool, Option("--use-tags", help="Give the model each photo's tags, an easier test.")
    ] = False,
    backbone: shared.Backbone = None,
    refine: shared.Refine = None,
    tiled: shared.Tiled = False,
    cache_dir: shared.CacheDir = "auto",
    jobs: shared.Jobs = -1,
    as_json: shared.Json = False,
    quiet: shared.Quiet = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Score a model, or predicted masks, on the photos that have true masks."""
    if use_tags and model.is_dir():
        raise ValueError("--use-tags needs a model, not masks that are already predicted")
    fitted = (
        None
        if model.is_dir()
        else shared.load_model(model, backbone, refine, tiled, cache_dir, jobs, quiet)
    )
    data = shared.load_folder(photos, reading, jobs)
    if data.masks is None:
        raise ValueError(f"{photos} has no true masks or polygons: give them with --annotations")
    data = data[data.masked]
    if fitted is not None:
        results = fitted.segment(data.images, data.tags if use_tags else None)
        masks, classes = results.masks, fitted.classes_
    else:
        guess = mimseg.load_dataset(
            photos, False, annotations=model, skip_missing=True, n_jobs=jobs
        )
        known = {guess.names[i]: i for i in guess.masked}
        if missing := [name for name in data.names if name not in known]:
            raise ValueError(f"{model} has no mask for {len(missing)} photos, such as {missing[0]}")
        masks, classes = guess[[known[name] for name in data.names]].masks, guess.classes
    common = {*map(mimseg.io.name_key, classes)} & {*map(mimseg.io.name_key, data.classes)}
    if not common - {mimseg.io.BACKGROUND}:
        raise ValueError(
            f"No class has the same name in both: {list(map(str, classes[:5]))} are predicted, "
            f"and {data.classes[:5]} are true. Name the true ones with --classes or --synonyms."
        )
    scores = mimseg.metrics.evaluate(
        masks, data.masks or (), classes, data.classes, boundary=True, n_jobs=jobs
    )
    result = {"photos": len(data), "tags_given": use_tags, **scores.as_dict()}
    lines = [*_table(scores), f"\n{len(data)} photos{', tags given' * use_tags}: {scores}"]
    if fitted is not None and any(truth := data.instances or ()):
        objects = mimseg.metrics.evaluate_instances(results.instances, truth, n_jobs=jobs)
        result["objects"] = objects.as_dict()
        lines.append(f"Objects, at IoU 0.5: {objects}")
    shared.finish(as_json, result, *lines)


def _table(scores: Scores) -> list[str]:
    rows = scores.as_dict()["classes"]
    width = max(map(len, ["class", *rows]))
    return [f"{'class':<{width}}  accuracy     IoU"] + [
        f"{name:<{width}}  {row['accuracy']:8.1%}  {row['iou']:6.1%}" for name, row in rows.items()
    ]
