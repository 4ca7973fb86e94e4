"""Gather what the report shows, and fill in its template."""

import io
from collections import Counter, defaultdict
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from .. import plot
from ..datasets import Dataset
from ..io import Guard, load_photos, name_key, palette
from ..io.files import natural_key
from ..io.masks import resize_mask
from ..io.tags import is_background
from ..metrics import Scores, evaluate
from ..plot.crops import confidences, extremes, spotlight
from ..runtime.files import PathLike
from ..runtime.progress_bars import progress
from ..runtime.threads import thread_map
from .pictures import data_uri, picture_uri
from .questions import earlier_answers, questions

# The page has pictures of at most so many photos and classes. Its figures cover them all.
MAX_PHOTOS, MAX_CLASSES = 600, 60
_REGIONS = 4  # examples of each class, among its most and among its least confident regions
_TO_ANNOTATE = 8  # photos that are suggested for annotation
_THUMBNAIL = 288  # pixels


def write_report(
    path: PathLike,
    model: Any,
    data: Dataset,
    *,
    training: bool = False,
    score: bool = True,
    overwrite: bool = False,
) -> None:
    """Write a page with each class's regions, the overlays, the scores and what to do next.

    For the training photos it also asks about the model's looks, and saves the answers as a file.

    Parameters
    ----------
    path : path
        The HTML file. It holds its own pictures, and opens without a server.
    model : MIM or GMIM
        Fitted.
    data : Dataset
        The photos to show.
    training : bool, default False
        Whether to show the masks that `fit` inferred; `data` must then be what it was given.
        Otherwise the photos are segmented anew, with their tags unless they are to be scored.
    score : bool, default True
        Whether to score the photos that have true masks. Turn it off if the model saw those.
    overwrite : bool, default False
        Whether to replace a file that is not an unedited report of mimseg's.

    Examples
    --------
    >>> import mimseg
    >>> from mimseg.report import write_report
    >>> data = mimseg.datasets.make_scenes(12, 0, size=(48, 64))
    >>> model = mimseg.MIM(features="classical", verbose=False).fit(data.images, data.tags)
    >>> write_report("report.html", model, data, training=True)
    """
    guard = Guard(data.files, overwrite)
    guard.reserve(path, "report")
    guard.write_bytes(path, render_report(model, data, training=training, score=score))


def render_report(
    model: Any, data: Dataset, *, training: bool = False, score: bool = True
) -> bytes:
    """Return the page that `write_report` writes, as UTF-8."""
    classes, scored = model.classes_.tolist(), data.masked if score else []
    if training and len(model.segmentations_) != len(data):
        raise ValueError(
            f"the model was fitted on {len(model.segmentations_)} photos, not {len(data)}"
        )
    if training:
        results = model.segmentations_
    else:
        results = model.segment(data.images, _tags(data, classes, scored))
    scores = None
    if scored:
        truth: Any = data[scored].masks
        scores = evaluate(
            results.masks[scored], truth, classes, data.classes, boundary=True, n_jobs=model.n_jobs
        )

    found = [confidences(result) for result in results]
    confidence = np.array([sum(area * p for area, p in row.values()) for row in found])
    by_class: dict[int, dict[int, float]] = defaultdict(dict)
    for i, row in enumerate(found):
        for label, (_, probability) in row.items():
            by_class[label][i] = probability
    common = sorted(by_class, key=lambda label: -len(by_class[label]))[:MAX_CLASSES]
    examples = {label: extremes(by_class[label], _REGIONS) for label in common}
    # Photos that already have a mask are not suggested for annotation.
    drawn = set(data.masked) if scored or training else set()
    ranked = results.most_useful(_TO_ANNOTATE + min(len(drawn), 200)).tolist()
    useful = [i for i in ranked if i not in drawn][:_TO_ANNOTATE]
    shown = _sample(confidence, useful)
    photos, regions = _pictures(model, data, results, shown, examples)

    colours = [f"#{colour.tobytes().hex()}" for colour in palette(len(classes))]
    colours = ["none" if is_background(n) else c for n, c in zip(classes, colours, strict=True)]
    gallery = [
        {
            "name": data.names[i],
            "tags": data.tags[i],
            "classes": sorted(found[i], key=lambda label: -found[i][label][0]),
            "confidence": round(float(confidence[i]), 3),
            "useful": useful.index(i) if i in useful else -1,
            **photos[i],
        }
        for i in sorted(shown, key=lambda i: natural_key(data.names[i]))
    ]
    page = _template().render(
        method=type(model).__name__,
        n_photos=len(data),
        confidence=confidence.mean(),
        training=training,
        classes=_class_rows(classes, data, found, examples, regions, scores),
        gallery=gallery,
        useful=useful,
        legend={"names": classes, "colours": colours},
        inseparable=inseparable(model.tags_, classes),
        scores=scores,
        n_scored=len(scored),
        confusion=_confusion(scores) if scores else None,
        search=_search(model),
        choice=model.search_.summary() if hasattr(model, "search_") else None,
        looks=questions(model, data, results),
        answers=earlier_answers(data),
    )
    return page.encode(errors="replace")


def inseparable(tags: np.ndarray, classes: Sequence[str]) -> list[list[str]]:
    """Return the groups of classes that are on exactly the same photos, given (n, C) tags."""
    groups = defaultdict(list)
    for column, name in zip(tags.T, classes, strict=True):
        if column.any():
            groups[column.tobytes()].append(name)
    return [names for names in groups.values() if len(names) > 1]


def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["percent"] = lambda share, digits=0: f"{share:.{digits}%}"
    return environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))


def _tags(data: Dataset, classes: list[str], scored: list[int]) -> list[Any]:
    """Return the tags to segment with: none for a scored photo, and only those the model knows."""
    known, hidden = set(map(name_key, classes)), set(scored)
    return [
        None if tags is None or i in hidden else [name for name in tags if name_key(name) in known]
        for i, tags in enumerate(data.tags)
    ]


def _class_rows(
    classes: list[str],
    data: Dataset,
    found: list[dict[int, tuple[float, float]]],
    examples: dict[int, tuple[list[int], list[int]]],
    regions: dict[tuple[int, int], str],
    scores: Scores | None,
) -> list[dict[str, Any]]:
    """Return what the page says about each class."""
    tagged = Counter(name_key(name) for tags in data.tags for name in tags or ())
    measured = (
        {name_key(name): row for name, row in scores.as_dict()["classes"].items()} if scores else {}
    )
    counts, areas = Counter[int](), defaultdict[int, float](float)
    for row in found:
        for label, (area, _) in row.items():
            counts[label] += 1
            areas[label] += area / len(data)
    return [
        {
            "name": name,
            "tagged": tagged[name_key(name)],
            "found": counts[label],
            "area": areas[label],
            "scores": measured.get(name_key(name)),
            "regions": [
                [(regions[i, label], data.names[i], found[i][label][1]) for i in chosen]
                for chosen in examples.get(label, ())
            ],
        }
        for label, name in enumerate(classes)
    ]


def _sample(confidence: np.ndarray, wanted: list[int]) -> list[int]:
    """Choose the photos to show: the least confident, and as many from across the rest."""
    order = np.argsort(confidence, kind="stable")
    if len(order) <= MAX_PHOTOS:
        return list(range(len(order)))
    half = (MAX_PHOTOS - len(wanted)) // 2
    spread = order[np.linspace(half, len(order) - 1, half).astype(int)]
    return sorted({*order[:half].tolist(), *spread.tolist(), *wanted})


def _pictures(
    model: Any,
    data: Dataset,
    results: Sequence[Any],
    shown: list[int],
    examples: dict[int, tuple[list[int], list[int]]],
) -> tuple[dict[int, dict[str, str]], dict[tuple[int, int], str]]:
    """Encode the thumbnails, and the region of each (photo, class) example."""
    wanted: dict[int, list[int]] = {i: [] for i in shown}
    for label, (most, least) in examples.items():
        for i in most + least:
            wanted.setdefault(i, []).append(label)
    photos, regions, in_gallery = {}, {}, set(shown)
    colours = palette(len(model.classes_))

    def encode(i: int) -> None:
        photo = load_photos(data.images[i : i + 1], 2 * _THUMBNAIL, 1, model.pipeline_.reading)[0]
        mask = results[i].small_mask
        for label in wanted[i]:
            regions[i, label] = picture_uri(
                Image.fromarray(spotlight(photo, mask == label)), "jpeg"
            )
        if i in in_gallery:
            (small := Image.fromarray(photo)).thumbnail((_THUMBNAIL, _THUMBNAIL))
            mask = resize_mask(mask, small.size[::-1])
            # The tint is a layer of its own: a slider fades it, and it compresses well.
            black = np.zeros((*mask.shape, 3), np.uint8)
            tint = plot.overlay(black, mask, 1, colours, classes=model.classes_)
            layer = Image.fromarray(tint).convert("P", palette=Image.Palette.ADAPTIVE)
            layer.info["transparency"] = layer.palette.colors.get((0, 0, 0))  # type: ignore[union-attr]
            photos[i] = {"photo": picture_uri(small, "jpeg"), "mask": picture_uri(layer, "png")}
        advance()

    with progress("reporting", len(wanted), model.verbose) as advance:
        thread_map(encode, wanted, model.n_jobs)
    return photos, regions


def _confusion(scores: Scores) -> list[tuple[str, list[float]]]:
    chosen, shares = scores.shares(40)
    return [(scores.classes[i], row) for i, row in zip(chosen, shares.tolist(), strict=True)]


def _search(model: Any) -> str | None:
    if not hasattr(model, "search_") or len(model.search_.scores) < 2:
        return None
    plot.search_trace(model.search_, model.metrics_).savefig(
        buffer := io.BytesIO(), format="png", dpi=130
    )
    return data_uri(buffer, "png")
