"""What a collection's tags leave out, and what they cannot teach."""

from collections import defaultdict

import numpy as np

from ..appearance import TagPrior
from ..features import Corpus
from ..graph import nearest_in_other_images
from .supervision import Supervision

_SAMPLED_ROWS = 12_000
_NEIGHBOURS = 3
_UNEXPLAINED = 0.3
_UNTAGGED_IMAGES = 0.01
_FORGOTTEN = 0.5
_MAX_NAMED = 8


def unexplained_share(
    corpus: Corpus, tags: np.ndarray, rng: np.random.Generator, n_jobs: int | None = -1
) -> float:
    """Measure how often regions look most like regions of images that share no tag with theirs.

    Only the closer half of the matches count, since the rest are noise under weak features.

    Returns
    -------
    float
        0 if it never happens, and 1 if it happens as often as for images picked at random.
    """
    tagged = rng.permutation(np.flatnonzero(tags.any(axis=1)))
    n_images = np.searchsorted(np.cumsum(np.diff(corpus.offsets)[tagged]), 3 * _SAMPLED_ROWS) + 1
    images = np.sort(tagged[:n_images])
    rows = np.sort(rng.permutation(corpus.rows(images))[:_SAMPLED_ROWS])
    image_of = np.searchsorted(images, corpus.image_of[rows])
    table = tags[images].astype(np.float32)
    strangers = table @ table.T == 0
    if not strangers.any():
        return 0.0
    metric, distance = next(iter(corpus.layout.distances.items()))
    vectors = corpus.layout.vectors(corpus.descriptors[rows], metric)
    offsets = np.searchsorted(image_of, np.arange(len(images) + 1))
    nearest, distances = nearest_in_other_images(
        vectors, offsets, None, _NEIGHBOURS, 1, distance, rng, n_jobs, recall=0.8
    )
    close = (nearest >= 0) & (distances <= np.median(distances))
    own, other = image_of[np.nonzero(close)[0]], image_of[nearest[close]]
    chance = strangers.sum(axis=1)[own] / (len(images) - 1)
    return float(strangers[own, other].sum() / (chance.sum() + 1e-9))


def needs_background(
    corpus: Corpus,
    tags: np.ndarray,
    complete: np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None = -1,
) -> tuple[bool, str]:
    """Decide whether the (n_images, C) tags leave much of the photos unnamed, and say why."""
    n_empty = int((complete & ~tags.any(axis=1)).sum())
    if n_empty > _UNTAGGED_IMAGES * complete.sum():
        return True, f"{n_empty} of the photos have none of the classes"
    share = unexplained_share(corpus, tags, rng, n_jobs)
    return share > _UNEXPLAINED, (
        f"regions match photos with none of their tags at {share:.0%} of the chance rate, "
        f"against a threshold of {_UNEXPLAINED:.0%}"
    )


def forgotten_tags(
    corpus: Corpus,
    tags: np.ndarray,
    complete: np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None = -1,
) -> np.ndarray:
    """Return, as (n_images, C), the tags that the other photos strongly suggest for each."""
    _, likely = TagPrior.fit(corpus.image_descriptors, tags, complete, rng, n_jobs)
    return (likely > _FORGOTTEN) & complete[:, None]


def limits_of(given: Supervision) -> list[str]:
    """Say what cannot be learned from this supervision."""
    classes, tags = given.classes, given.tags[given.tags.any(axis=1) | given.complete]
    located = given.tags[given.annotated].any(axis=0) | (
        np.arange(len(classes)) == given.background
    )
    if given.background < 0 and tags.any(axis=0).sum() == 1:
        return [
            f"There is only one class, {classes[tags.any(axis=0).argmax()]!r}, so every pixel gets it."
        ]
    counts, alike = tags.sum(axis=0), defaultdict(list)
    for label in np.flatnonzero(~located & (counts > 0)):
        alike[tags[:, label].tobytes()].append(label)
    findings = [
        (np.flatnonzero(~located & (counts == 1)), "Tagged on one photo only, so barely learned"),
        (
            np.flatnonzero(~located & (counts == len(tags))),
            "Tagged on every photo, so learned only as what the other tags leave over",
        ),
        *(
            (group, "Always tagged together, so not told apart")
            for group in alike.values()
            if len(group) > 1 and counts[group[0]] > 1
        ),
    ]
    messages = [
        f"{text}: {_some([classes[k] for k in group])}." for group, text in findings if len(group)
    ]
    if given.background < 0 and (n_empty := (~tags.any(axis=1)).sum()):
        messages.append(
            f"{n_empty} of the photos have no tag, and there is no background class for them, so "
            "they are labelled as if their tags were unknown."
        )
    return messages


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(map(repr, names[:_MAX_NAMED])) + more
