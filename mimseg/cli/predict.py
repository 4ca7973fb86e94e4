"""``mimseg predict``."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import mimseg

from . import _options as shared

_STREAMED_PIXELS = 10_000_000  # smaller pictures are quicker when predicted together


@shared.reads_folder
def predict(
    model: shared.ModelFile,
    photos: Annotated[list[Path], Argument(help="Photos, or folders of them.")],
    output: Annotated[
        Path, Option("--output", "-o", help="The folder to write.", rich_help_panel=shared.OUTPUT)
    ],
    also: shared.Also = None,
    coco_ids: shared.CocoIds = None,
    overwrite: shared.Overwrite = False,
    backbone: shared.Backbone = None,
    refine: shared.Refine = None,
    tiled: shared.Tiled = False,
    overlap: shared.Overlap = None,
    cache_dir: shared.CacheDir = "auto",
    jobs: shared.Jobs = -1,
    scheduler: shared.Scheduler = None,
    as_json: shared.Json = False,
    quiet: shared.Quiet = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Write a mask for each photo. Give --tags if the photos' tags are known."""
    formats = shared.output_formats(also, coco_ids)
    fitted = shared.load_model(model, backbone, refine, tiled, cache_dir, jobs, quiet)
    if overlap is not None:
        fitted.set_params(overlap=overlap)
    tags, inputs = None, [model]
    if reading["tags"] is None and reading["annotations"] is True:
        names, paths = _collect(photos)
        images: Any = paths
    elif len(photos) == 1:
        if reading["annotations"] is True:  # true masks in the folder must not leak into the tags
            reading["annotations"] = False
        data = shared.load_folder(photos[0], reading, jobs)
        names, images, tags, inputs = data.names, data.images, data.tags, [model, *data.files]
    else:
        raise ValueError("with --tags, give one folder of photos")
    listed = fitted.class_list_
    if reading["classes"]:
        listed = mimseg.io.read_class_list(reading["classes"]).for_masks
        inputs.append(reading["classes"])
    guard = mimseg.io.Guard(inputs, overwrite)
    exporter = mimseg.io.Exporter(
        output,
        names,
        images,
        formats,
        classes=mimseg.io.number_classes(fitted.classes_, listed) if listed else None,
        coco_ids=coco_ids,
        tiffs=fitted.tiled,
        guard=guard,
        n_jobs=jobs,
    )
    numbered = exporter.numbered(fitted.classes_, listed)
    sources = getattr(images, "paths", images)
    streamed = _streamed(sources, bool(also)) if fitted.tiled else []
    with mimseg.cluster(scheduler):
        masks = _masks(fitted, sources, tags, streamed)
        # A streamed mask is computed as it is written: on this thread, which knows the cluster.
        n_jobs, verbose = 1 if streamed else jobs, not (quiet or streamed)
        exporter.write(masks, fitted.classes_, numbered=numbered, n_jobs=n_jobs, verbose=verbose)
    files = dict(zip(names, exporter.files["masks"], strict=True))
    shared.finish(
        as_json,
        {"photos": len(names), "classes": numbered, "masks": files},
        f"Wrote {len(names)} mask{'s' * (len(names) > 1)} to {output}",
    )


def _streamed(sources: Sequence[Any], other_formats: bool) -> list[int]:
    """Return the pictures to predict window by window. Other formats need whole masks."""
    from ..io.limits import MAX_PIXELS
    from ..io.windows import windowed_size

    areas = [math.prod(windowed_size(source) or [0]) for source in sources]
    if other_formats and max(areas) > MAX_PIXELS:
        raise ValueError(
            f"{sources[areas.index(max(areas))]} is over the limit of {MAX_PIXELS:,} pixels for "
            "--also. Without that, its mask is written window by window."
        )
    return [] if other_formats else [i for i, area in enumerate(areas) if area > _STREAMED_PIXELS]


def _masks(model: Any, sources: Sequence[Any], tags: Any, streamed: list[int]) -> Sequence[Any]:
    """Predict the pictures that are not `streamed` now, and the others as they are written."""
    tags = tags or [None] * len(sources)
    rows = {i: model.predict_rows(sources[i], tags[i]) for i in streamed}  # checked, not computed
    others = {i: k for k, i in enumerate(sorted({*range(len(sources))} - {*streamed}))}
    masks = model.predict([sources[i] for i in others], [tags[i] for i in others])

    def mask(i: int) -> Any:
        return masks[others[i]] if i in others else rows[i]

    # The model's own sequence of masks also knows their objects.
    return mimseg.io.LazySequence(len(sources), mask) if streamed else masks


def _collect(places: list[Path]) -> tuple[list[str], list[Path]]:
    """Find the photos in some files and folders. Name each by its path from their common parent."""
    paths = []
    for place in places:
        if not place.exists():
            raise FileNotFoundError(f"{place}: no such file or folder")
        found = mimseg.datasets.find_photos(place) if place.is_dir() else [place]
        if not found:
            raise ValueError(f"{place} holds no photos")
        paths += [Path(os.path.abspath(path)) for path in found]  # noqa: PTH100  (keeps links)
    folders = [place if place.is_dir() else place.parent for place in places]
    root = os.path.commonpath(list(map(os.path.abspath, folders)))
    paths = list(dict.fromkeys(paths))
    return [path.relative_to(root).as_posix() for path in paths], paths
