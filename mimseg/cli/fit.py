"""``mimseg fit``."""

import time
from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import mimseg

from ..runtime.commands import say
from . import _options as shared
from ._options import MODEL, OUTPUT

if TYPE_CHECKING:
    from ..datasets import Dataset


Method = StrEnum("Method", "gmim mim")
Background = StrEnum("Background", "auto yes no")


def _model_option(text: str, *names: str) -> Any:
    return Option(*names, help=text, rich_help_panel=MODEL)


@shared.reads_folder
def fit(
    photos: shared.Photos,
    output: Annotated[
        Path, Option("--output", "-o", help="The model to write.", rich_help_panel=OUTPUT)
    ] = Path("model.mimseg"),
    masks_out: Annotated[
        Path | None, Option(help="A folder for the masks of these photos.", rich_help_panel=OUTPUT)
    ] = None,
    also: shared.Also = None,
    coco_ids: shared.CocoIds = None,
    report: Annotated[
        Path | None, Option(help="An HTML report on these photos.", rich_help_panel=OUTPUT)
    ] = None,
    overwrite: shared.Overwrite = False,
    grow: Annotated[
        Path | None,
        _model_option("A model to add these photos and their classes to. It keeps its settings."),
    ] = None,
    features: Annotated[
        str,
        _model_option(
            "'dinov2', or the name or folder of another DINOv2 model; or 'classical', which needs "
            "no download and is far less accurate. 'auto' is dinov2, except with --preset paper."
        ),
    ] = "auto",
    method: Annotated[
        Method | None,
        _model_option(
            "mim, the default, has fixed settings; gmim takes longer to search for them."
        ),
    ] = None,
    preset: Annotated[
        str | None, _model_option("'paper' for the method as published, with gmim.")
    ] = None,
    background: Annotated[
        Background, _model_option("Whether photos hold things that no tag names.")
    ] = Background.auto,
    refine: Annotated[
        str,
        _model_option(
            "Whether to move outlines onto edges: 'yes' or 'no'; or 'sam', or the folder of a "
            "SAM 2 model, which is slow and more accurate."
        ),
    ] = "yes",
    missing_tags: Annotated[
        bool, _model_option("Allow a class in a photo that lacks its tag.", "--missing-tags")
    ] = False,
    tags_only: Annotated[
        bool, _model_option("Learn from tags alone; ignore masks, boxes and points.", "--tags-only")
    ] = False,
    max_seconds: Annotated[float | None, _model_option("Use gmim, with this time limit.")] = None,
    tiled: Annotated[bool, _model_option(shared.TILED, "--tiled")] = False,
    tile_size: Annotated[
        int | None, _model_option("The side of a tile in pixels. Default: from the pictures.")
    ] = None,
    bands: Annotated[
        str | None, _model_option("For pictures with more bands: the three to use, such as 8,4,3.")
    ] = None,
    cache_dir: shared.CacheDir = "auto",
    seed: Annotated[int, _model_option("The same seed gives the same masks.")] = 0,
    jobs: shared.Jobs = -1,
    scheduler: shared.Scheduler = None,
    as_json: shared.Json = False,
    quiet: shared.Quiet = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Learn a model from a folder of photos and their tags or annotations."""
    start = time.perf_counter()
    formats = shared.output_formats(also, coco_ids)
    if also and masks_out is None:
        raise ValueError("--also writes beside the masks: give their folder with --masks-out")
    if max_seconds is not None and method is Method.mim:
        raise ValueError("--max-seconds limits gmim's search; --method mim has no search")
    # The published method needs its search; the default one gains little from it.
    searches = method is Method.gmim or (not method and (preset or max_seconds is not None))
    chosen_bands = None if bands is None else _band_numbers(bands)
    if grow:
        changed = [tiled, tile_size, bands, preset, missing_tags, max_seconds is not None]
        if any(changed) or method or background is not Background.auto:
            raise ValueError(
                "--grow keeps the model's settings. Of the model's options it takes only "
                "--features and --refine, to say where weights have moved, and --tags-only."
            )
        weights = None if features == "auto" else features, None if refine == "yes" else refine
        model = shared.load_model(grow, *weights, False, cache_dir, jobs, quiet)
        tiled = model.set_params(random_state=seed).tiled
    data = shared.load_folder(photos, reading, jobs)
    guard = mimseg.io.Guard([*data.files, *filter(None, [coco_ids, grow])], overwrite)
    exporter = None
    guard.reserve(output, "model")
    if report:
        guard.reserve(report, "report")
    if masks_out:
        exporter = mimseg.io.Exporter(
            masks_out,
            data.names,
            data.images,
            formats,
            coco_ids=coco_ids,
            tiffs=tiled,
            guard=guard,
            n_jobs=jobs,
        )

    annotations = {} if tags_only else data.annotations
    if not quiet:
        say(_describe(data, annotations))
    if reading["no_tag"] and background is Background.auto:  # however few such photos there are
        background = Background.yes
    if not grow:
        settings: dict[str, Any] = {} if max_seconds is None else {"max_seconds": max_seconds}
        model = (mimseg.GMIM if searches else mimseg.MIM)(
            features=features,
            preset=preset,
            background="auto" if background is Background.auto else background is Background.yes,
            missing_tags=missing_tags,
            refine=shared.refinement(refine),
            tiled=tiled,
            tile_size=tile_size,
            bands=chosen_bands,
            cache_dir=cache_dir,
            n_jobs=jobs,
            random_state=seed,
            verbose=not quiet,
            **settings,
        )
    with mimseg.cluster(scheduler):
        (model.grow if grow else model.fit)(data.images, data.tags, **annotations)
    listed = model.class_list_
    if data.class_list[: len(listed)] == listed:  # the folder's list, unless it would renumber
        model.class_list_ = listed = data.class_list
    with guard.write(output) as temporary:
        model.save(temporary)
    numbered = mimseg.io.number_classes(model.classes_, listed)
    if exporter:
        numbered = exporter.numbered(model.classes_, listed)
        exporter.write(
            model.masks_,
            model.classes_,
            instances=None if tags_only else data.with_outlined(model.instances_),
            numbered=numbered,
            n_jobs=jobs,
            verbose=not quiet,
        )
    if report:
        page = mimseg.report.render_report(model, data, training=True, score=tags_only)
        guard.write_bytes(report, page)

    seconds = time.perf_counter() - start
    written = {"model": output, "masks": masks_out, "report": report}
    shared.finish(
        as_json,
        {"photos": len(data), "classes": numbered, "seconds": round(seconds, 2), **written},
        f"Learned {len(model.classes_)} classes from {len(data)} photos in {seconds:.0f} s.",
        *(f"Wrote the {kind} to {path}" for kind, path in written.items() if path),
    )


def _band_numbers(text: str) -> tuple[int, ...]:
    words = text.replace(",", " ").split()
    if not all(map(str.isdecimal, words)):
        raise ValueError(f"--bands takes numbers that count from 1, such as 8,4,3; not {text!r}")
    return tuple(map(int, words))


def _describe(data: Dataset, annotations: dict[str, Any]) -> str:
    """Describe the tags that were read, so that the user can spot a mistake before the fit."""
    counts = Counter(name for tags in data.tags for name in tags or ())
    common = ", ".join(f"{name} ({count})" for name, count in counts.most_common(12))
    lines = [
        f"{len(data)} photos, with tags from {' and '.join(data.origins)}.",
        f"Tags: {common}" + f", and {len(counts) - 12} more" * (len(counts) > 12),
    ]
    if unknown := data.tags.count(None):
        lines.append(f"Photos whose tags are unknown: {unknown}.")
    if empty := data.tags.count(()):
        lines.append(f"Photos with none of the classes: {empty}. Write ? where tags are unknown.")
    if drawn := [kind for kind in ("masks", "boxes", "points") if kind in annotations]:
        lines.append(f"Learning from the {' and '.join(drawn)} too; --tags-only leaves them out.")
    return "\n".join(lines)
