"""Completing what the user said of the photos: a background class, and forgotten tags."""

import sys
import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from ..features import Corpus
from ..learning.diagnosis import forgotten_tags, unexplained_share
from ..supervision import Supervision, needs_background, unlearnable


def completed(
    given: Supervision,
    corpus: Corpus,
    rng: np.random.Generator,
    n_jobs: int | None,
    *,
    background: bool | str,
    missing_tags: bool,
    pretrained: bool,
    verbose: bool,
) -> Supervision:
    """Add a background class and forgotten tags where called for, and warn of what is lacking."""
    if background == "auto":
        # It has draws of its own, so that "auto" gives the same model as whatever it decides.
        own = np.random.default_rng(0)
        measure = partial(unexplained_share, corpus, rng=own, n_jobs=n_jobs)
        sure = given if given.doubted is None else replace(given, tags=given.tags & ~given.doubted)
        background, reason = needs_background(sure, pretrained, measure)
        if verbose:
            decision = "Added a" if background else "No"
            print(f"{decision} background class: {reason}.", file=sys.stderr)
    if missing_tags:
        given = given.with_tags(forgotten_tags(corpus, given, bool(background), rng, n_jobs))
    given = given.with_background() if background else given
    for message in unlearnable(given):
        warnings.warn(message, stacklevel=4)
    return given
