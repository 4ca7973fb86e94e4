"""``mimseg benchmark``."""

import json
from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mimseg

from . import _options as shared

Study = StrEnum("Study", (
    "mim gmim paper paper_search baselines alpha activation parts "
    "supervision forgotten objects background crowded confidence"
))  # fmt: skip
_ONE_MODEL = (Study.mim, Study.gmim, Study.paper, Study.activation)


def benchmark(
    name: Annotated[
        str, Argument(help="msrc21, siftflow, nyuv2 or voc; or a folder that holds train and test.")
    ],
    root: Annotated[Path | None, Argument(help="The folder of a data set that is named.")] = None,
    study: Annotated[
        list[Study] | None, Option(help="What to measure; mim by default. May be repeated.")
    ] = None,
    features: Annotated[str, Option(help="As for 'mimseg fit'.")] = "auto",
    refine: Annotated[str, Option(help="How to refine outlines: yes, no or sam.")] = "yes",
    seeds: Annotated[int, Option(min=1, help="How many fits each row is the mean of.")] = 3,
    validation: Annotated[
        bool, Option("--validation", help="Score the validation images, to choose settings.")
    ] = False,
    pooled: Annotated[
        bool, Option("--pooled", help="For a folder: score val and test together.")
    ] = False,
    squares: Annotated[
        int | None,
        Option(min=16, help="Learn from squares of this many pixels, tagged from the masks."),
    ] = None,
    tiled: Annotated[bool, Option("--tiled", help=shared.TILED)] = False,
    overlap: shared.Overlap = None,
    train_split: Annotated[
        bool, Option("--train-split", help="For voc: learn from train, in place of train_aug.")
    ] = False,
    by_class: Annotated[
        bool,
        Option("--by-class", help="Add a table of each class's IoU, as voc and defects always do."),
    ] = False,
    masks: Annotated[
        Path | None,
        Option(help="For voc: a folder for the first seed's masks, in VOC's numbering."),
    ] = None,
    candidates: Annotated[int, Option(min=2, help="Values of alpha in the alpha study.")] = 32,
    plot: Annotated[Path | None, Option(help="A PNG of the alpha study's candidates.")] = None,
    overwrite: shared.Overwrite = False,
    cache_dir: shared.CacheDir = "auto",
    jobs: shared.Jobs = -1,
    as_json: Annotated[bool, Option("--json", help="Print each row as a line of JSON.")] = False,
    quiet: shared.Quiet = False,
) -> None:
    """Learn from the tags of a benchmark, and score its test images."""
    from ..benchmark import (
        STUDIES,
        Row,
        VocMasks,
        alpha_ablation,
        class_table,
        detail_table,
        load_benchmark,
    )

    studies, guard = study or [Study.mim], mimseg.io.Guard(overwrite=overwrite)
    if masks and (name != "voc" or squares or len(studies) > 1 or studies[0] not in _ONE_MODEL):
        raise ValueError(f"--masks is for voc, with one --study out of {', '.join(_ONE_MODEL)}")
    if plot:
        if plot.suffix.lower() != ".png" or Study.alpha not in studies:
            raise ValueError("--plot draws the study --study alpha, to a file that ends in .png")
        guard.reserve(plot, "plot")
    setup = load_benchmark(name, root, validation, train_split, pooled=pooled, squares=squares)
    writer = VocMasks(masks, setup, guard) if masks else None
    setup.settings |= {
        "features": features,
        "refine": shared.refinement(refine),
        "tiled": tiled,
        "cache_dir": cache_dir,
        "n_jobs": jobs,
        "verbose": not quiet,
    }
    if overlap is not None:
        setup.settings["overlap"] = overlap
    setup.seeds = range(seeds)
    if not as_json:
        print(Row.HEADER, flush=True)
    rows = []
    for one in studies:
        alpha = one is Study.alpha
        with guard.write(plot) if plot and alpha else nullcontext() as picture:
            for row in alpha_ablation(setup, picture, candidates) if alpha else STUDIES[one](setup):
                print(json.dumps(row.as_dict()) if as_json else row.markdown(), flush=True)
                rows.append(row)
    if (details := detail_table(rows)) and not as_json:
        print(f"\n{details}", flush=True)
    if (by_class or details or name == "voc") and not as_json:
        print(f"\n{class_table(rows)}", flush=True)
    if writer:
        writer.write(rows[0], jobs)
