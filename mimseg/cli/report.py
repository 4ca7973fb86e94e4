"""``mimseg report``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import mimseg

from . import _options as shared


@shared.reads_folder
def report(
    model: shared.ModelFile,
    photos: shared.Photos,
    output: Annotated[Path, Option("--output", "-o", help="The page to write.")] = Path(
        "report.html"
    ),
    overwrite: shared.Overwrite = False,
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
    """Write an HTML page with a model's results on a folder, and advice on what to do next."""
    from ..io.text import NoTagsError

    fitted = shared.load_model(model, backbone, refine, tiled, cache_dir, jobs, quiet)
    try:
        data = shared.load_folder(photos, reading, jobs)
    except NoTagsError:
        if reading["tags"]:  # a folder may lack tags, but a table that was named may not
            raise
        data = mimseg.load_dataset(photos, tags=False)
    guard = mimseg.io.Guard([model, *data.files], overwrite)
    guard.reserve(output, "report")
    guard.write_bytes(output, mimseg.report.render_report(fitted, data))
    shared.finish(as_json, {"photos": len(data), "report": output}, f"Wrote the report to {output}")
