"""Joining the tags and drawings that were found in a folder into a `Dataset`."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from ..io import BACKGROUND, VOID, ImageFiles, Instance, LazySequence, name_key
from ..io.files import read_all
from ..io.formats import PhotoTags
from .dataset import Dataset
from .discovery import Found
from .drawings import UNDRAWN, Drawing
from .names import Classes

_SLIVERS = 0.05  # outlines that leave less than this share of the photos bare leave no background


def assemble(
    found: Found,
    listed: PhotoTags,
    origins: list[str],
    synonyms: dict[str, str],
    no_tag: set[str],
    min_count: int,
    undrawn: str,
    n_jobs: int | None,
) -> Dataset:
    """Add what is drawn to the `listed` tags, settle the classes, and prepare the masks."""

    def draw(i: int) -> Drawing:
        return Drawing(found.sources[i], found.annotations[i], found.masks[i], found.generated)

    n, annotated = len(found.sources), sorted({*found.annotations, *found.masks})
    drawings = dict(zip(annotated, read_all(draw, annotated, "annotations", n_jobs), strict=True))
    tags = dict(listed)
    for i, drawing in drawings.items():
        if (drawn := drawing.tags) is not None:
            tags[i] = tags.get(i, []) + drawn
    tags = _without(no_tag, tags)
    synonyms = synonyms | dict.fromkeys(no_tag, BACKGROUND)

    with_background = _with_background(drawings, found.classes, undrawn)
    painted = {i: names for i, drawing in drawings.items() if (names := drawing.painted)}
    has_background = bool(with_background) or any(
        name == BACKGROUND or name_key(name) in no_tag for row in painted.values() for name in row
    )
    classes = Classes(
        found.classes, [*tags.values(), [BACKGROUND] * has_background], synonyms, min_count
    )
    if undrawn == "auto":  # a tag that is not outlined lies somewhere in the rest of its photo
        with_background = {
            i
            for i in with_background
            if classes.of(tags.get(i, ())) <= classes.of(painted.get(i, ()))
        }
    rests = dict.fromkeys(painted, VOID) | dict.fromkeys(with_background, classes.index(BACKGROUND))
    masked = {i: (drawings[i], rest) for i, rest in rests.items()}
    separate = {i: drawings[i] for i in masked if drawings[i].has_instances}

    def marks(role: str) -> Any:
        rows = [drawings[i].marks(role) if i in drawings else [] for i in range(n)]
        kept = [[(c, *xy) for name, xy in row for c in classes.of([name])] for row in rows]
        return kept if any(kept) else None

    return Dataset(
        names=found.photos.names,
        images=ImageFiles(found.sources),
        tags=[tuple(sorted(classes.of(tags[i]))) if i in tags else None for i in range(n)],
        masks=LazySequence(n, partial(_paint, masked, classes)) if masked else None,
        classes=classes.names,
        boxes=marks("box"),
        points=marks("point"),
        has_mask=[i in masked for i in range(n)],
        origins=(*origins, *sorted({f for drawing in drawings.values() for f in drawing.formats})),
        files=frozenset(found.files),
        instances=LazySequence(n, partial(_instances, separate, classes)) if separate else None,
        class_list=classes.numbered(found.numbered),
    )


def _without(no_tag: set[str], tags: PhotoTags) -> PhotoTags:
    """Leave out the names that mean "none of the classes", and warn if that changes nothing."""
    if not no_tag:
        return tags
    kept = {i: [name for name in row if name_key(name) not in no_tag] for i, row in tags.items()}
    if kept == tags and all(tags.values()):
        warnings.warn(
            f"No photo has any of the names {sorted(no_tag)} of no_tag (--no-tag).", stacklevel=4
        )
    return kept


def _paint(masked: dict[int, tuple[Drawing, int]], classes: Classes, i: int) -> np.ndarray | None:
    if i not in masked:
        return None
    drawing, rest = masked[i]
    return drawing.mask(classes.index, rest)


def _instances(separate: dict[int, Drawing], classes: Classes, i: int) -> list[Instance] | None:
    return separate[i].instances(classes.index, classes.names) if i in separate else None


def _with_background(drawings: dict[int, Drawing], declared: list[str], undrawn: str) -> set[int]:
    """Return the photos in which whatever is not outlined is background."""
    outlined = {i for i, drawing in drawings.items() if drawing.outlined(undrawn == "background")}
    drawn = [drawings[i] for i in sorted(outlined) if drawings[i].painted]
    if undrawn == "void" or not drawn:
        return set()
    named = BACKGROUND in declared or any(BACKGROUND in drawing.painted for drawing in drawn)
    if undrawn == "background" or named:
        return outlined
    sample = drawn[:: 1 + len(drawn) // 16]
    bare = np.mean([(d.mask(lambda name: 0, UNDRAWN) == UNDRAWN).mean() for d in sample])
    return outlined if bare > _SLIVERS else set()
