"""Joining what is said of new photos to the classes that a model already has."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ..appearance import PriorTerm
from ..features import Corpus
from ..io import VOID, LazySequence, check_mask, name_key
from ..learning import Predictor
from ..results import ObjectModel
from ..supervision import Supervision
from ..supervision.tag_tables import column_names, read_tags

_POSSIBLE = 0.1  # the probability from which a guessed tag is allowed in a photo


def read_more(
    old: list[str],
    columns: list[str],
    sizes: np.ndarray,
    tags: Iterable[Any] | None,
    masks: Sequence[np.ndarray | None] | None,
    classes: Iterable[str] | None,
    boxes: Iterable[Any] | None,
    points: Iterable[Any] | None,
    n_jobs: int | None,
) -> Supervision:
    """Check the arguments of `mimseg.MIM.grow`. The `old` classes keep their numbers.

    `columns` names those of a table of tags, and `old` the values in masks, unless `classes` does.
    """
    listed = list(column_names(tags) if classes is None else classes)
    index = {name_key(name): k for k, name in enumerate(old)}
    names = old + [name for name in listed if name_key(name) not in index]
    if tags is not None:
        tags = read_tags(tags, len(sizes), listed or columns)
    if (given := masks) is not None and classes is not None:
        index = {name_key(name): k for k, name in enumerate(names)}
        table = np.array([*(index[name_key(name)] for name in listed), VOID], np.int16)

        def renumbered(i: int) -> np.ndarray | None:
            mask = given[i]
            return None if mask is None else table[check_mask(mask, len(listed), f"masks[{i}]")]

        masks = LazySequence(len(given), renumbered)
    return Supervision.read(sizes, tags, masks, names, boxes, points, n_jobs)


def with_old_classes(
    given: Supervision, corpus: Corpus, old: Predictor, background: bool, n_jobs: int | None
) -> Supervision:
    """Let new photos have the background; or else, if they name no old class, guess those tags.

    Without either, a photo that is tagged with a new class alone would be all of that class.
    """
    if background or given.named_background >= 0:
        return given.with_background()
    prior = cast(PriorTerm, old.unary.terms["prior"]).model
    if given.tags[:, : (n_old := len(prior.frequencies))].any():
        return given
    likely = np.zeros(given.tags.shape)
    likely[:, :n_old] = prior.probabilities(prior.similarities(corpus.image_descriptors, n_jobs))
    possible = given.with_tags(likely > _POSSIBLE)
    doubted = possible.tags & ~given.with_tags(likely > 0.5).tags
    return replace(possible, doubted=doubted | (False if given.doubted is None else given.doubted))


def joined_objects(old: ObjectModel, new: ObjectModel) -> ObjectModel:
    """Add the new classes' sizes to an object model. Its cues were not learned for them."""
    n_old = len(old.classes)
    return replace(
        old,
        classes=new.classes,
        sizes=np.concatenate([old.sizes, new.sizes[n_old:]]),
        trust=np.pad(old.trust, (0, len(new.classes) - n_old)),
    )
