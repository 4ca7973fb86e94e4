"""Arguments and options that several commands share."""

import functools
import inspect
import json
import warnings
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import mimseg

if TYPE_CHECKING:
    from ..datasets import Dataset

FOLDER, OUTPUT, MODEL = "Reading the folder", "Output", "Model"
TILED = "A pixel is the same size in every picture, so cut large ones into tiles; do not shrink."


Extra = StrEnum("Extra", "overlays areas coco labelme yolo yolo-boxes cvat cvat-masks label-studio")
Undrawn = StrEnum("Undrawn", "auto background void")
Photos = Annotated[Path, Argument(help="A folder of photos; the folders inside it are read too.")]
ModelFile = Annotated[Path, Argument(help="A file that 'mimseg fit' wrote.")]
Also = Annotated[
    list[Extra] | None,
    Option(
        help="Another format to write beside the masks. May be repeated.", rich_help_panel=OUTPUT
    ),
]
CocoIds = Annotated[
    Path | None,
    Option(
        help="Your COCO file, whose ids --also coco keeps. Default: the one with the photos.",
        rich_help_panel=OUTPUT,
    ),
]
Overwrite = Annotated[
    bool,
    Option(
        "--overwrite",
        help="Replace files that mimseg did not write, or that were changed since.",
        rich_help_panel=OUTPUT,
    ),
]
Jobs = Annotated[int, Option("--jobs", "-j", help="Threads to use; -1 is one for each core.")]
Scheduler = Annotated[str | None, Option(help="The address of a Dask scheduler to work on.")]
Backbone = Annotated[
    str | None, Option(help="Where the model's DINOv2 weights are now, if they have moved.")
]
CacheDir = Annotated[
    str,
    Option(
        metavar="FOLDER",
        help="Where to keep slow results for next time. 'auto' is your user's cache; or 'off'.",
    ),
]
Refine = Annotated[
    str | None,
    Option(
        help="'sam', or the folder of a SAM 2 model, for slow and accurate outlines; 'yes' for "
        "the quick ones. Default: as the model was fitted."
    ),
]
Tiled = Annotated[bool, Option("--tiled", help=f"{TILED} Default: as the model was fitted.")]
Overlap = Annotated[
    float | None,
    Option(min=0, max=0.75, help="How much tiles overlap. 0.25 is twice as fast as the usual 0.5."),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON, for scripts.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]


def _folder_option(text: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=text, rich_help_panel=FOLDER, **settings)


def folder_options(
    tags: Annotated[
        str | None,
        _folder_option(
            "A CSV, TSV, xlsx or JSON table, or 'folders', or 'keywords'.", metavar="FILE"
        ),
    ] = None,
    annotations: Annotated[
        Path | None,
        _folder_option("A file or folder of annotations or masks. Default: those in the folder."),
    ] = None,
    classes: Annotated[
        Path | None, _folder_option("A list of the class that each value in a mask stands for.")
    ] = None,
    undrawn: Annotated[Undrawn, _folder_option("What lies outside the polygons.")] = Undrawn.auto,
    synonyms: Annotated[
        Path | None,
        _folder_option("A table of names to merge; each row starts with the one to keep."),
    ] = None,
    no_tag: Annotated[
        list[str] | None,
        _folder_option("A folder or tag that means none of the classes. May be repeated."),
    ] = None,
    min_count: Annotated[int, _folder_option("Drop classes on fewer photos than this.")] = 1,
    column: Annotated[
        list[str] | None, _folder_option("A column that holds tags. May be repeated.")
    ] = None,
    separator: Annotated[str | None, _folder_option("The text between the tags in a cell.")] = None,
    skip_missing: Annotated[
        bool, _folder_option("Skip rows and annotations whose photo is missing.", "--skip-missing")
    ] = False,
) -> dict[str, Any]:
    """Return the arguments for `mimseg.load_dataset`."""
    return {
        "tags": tags,
        "annotations": annotations or True,
        "classes": classes,
        "undrawn": undrawn.value,
        "synonyms": synonyms,
        "no_tag": no_tag or (),
        "min_count": min_count,
        "columns": column or None,
        "separator": separator,
        "skip_missing": skip_missing,
    }


def reads_folder(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options of `folder_options` to a command, which gets their values as `reading`."""
    shared = inspect.signature(folder_options).parameters
    own = dict(inspect.signature(command).parameters)
    del own["reading"]

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        command(reading=folder_options(**{name: values.pop(name) for name in shared}), **values)

    merged = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own.values(), *shared.values())]
    wrapper.__signature__ = inspect.Signature(merged)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in merged}
    return wrapper


def finish(as_json: bool, result: dict[str, Any], *lines: str) -> None:
    """Print a command's result on stdout, for a script or for a person."""
    print(json.dumps(result, default=str) if as_json else "\n".join(lines))


def output_formats(also: Also, coco_ids: CocoIds) -> list[str]:
    """Return the formats to write."""
    if coco_ids and Extra.coco not in (also or ()):
        raise ValueError("--coco-ids needs --also coco")
    return ["masks", *(also or ())]


def load_folder(photos: Path, reading: dict[str, Any], jobs: int) -> Dataset:
    """Load a folder with the options of `folder_options`, and warn of predictions in its labels."""
    from ..io.origin import generated

    data = mimseg.load_dataset(photos, **reading, n_jobs=jobs)
    if isinstance(named := reading["annotations"], Path):
        named = named.resolve()
        if own := generated(path for path in data.files if path.is_relative_to(named)):
            message = f"--annotations holds unedited predictions, such as {min(own).name}."
            warnings.warn(message, stacklevel=2)
    return data


def refinement(refine: str) -> bool | str:
    """Return the estimators' parameter `refine` for a value of --refine."""
    if refine in ("yes", "no", "sam") or "/" in refine or (refine and Path(refine).is_dir()):
        return {"yes": True, "no": False}.get(refine, refine)
    raise ValueError(f"--refine must be yes, no, sam or the folder of a SAM 2 model: {refine!r}")


def load_model(
    path: Path,
    backbone: str | None,
    refine: str | None,
    tiled: bool,
    cache_dir: str,
    jobs: int,
    quiet: bool,
) -> Any:
    """Load a model, to be run with this command's settings."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder: the model file comes first, then the photos")
    settings: dict[str, Any] = {"features": backbone} if backbone else {}
    if refine is not None:
        settings["refine"] = refinement(refine)
    if tiled:
        settings["tiled"] = True
    return mimseg.load(path, cache_dir=cache_dir, n_jobs=jobs, verbose=not quiet, **settings)
