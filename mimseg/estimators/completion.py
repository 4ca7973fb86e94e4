"""Completing what the user said of the photos: a background class, and forgotten tags."""

import sys
import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from ..features import Corpus
from ..learning.diagnosis import forgotten_tags, unexplained_share
from ..supervision import Supervision, background_belief, unlearnable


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
) -> tuple[Supervision, float]:
    """Add a background class and forgotten tags where called for, and warn of what is lacking.

    Also returns the doubt, from 0 to 1, about a background class that was added.
    """
    doubt = 0.0
    if background == "auto":
        # It has draws of its own, so that a sure "auto" gives the same model as True or False.
        own = np.random.default_rng(0)
        measure = partial(unexplained_share, corpus, rng=own, n_jobs=n_jobs)
        sure = given if given.doubted is None else replace(given, tags=given.tags & ~given.doubted)
        belief, reason = background_belief(sure, pretrained, measure)
        background, doubt = (True, 1.0 - belief) if belief else (False, 0.0)
        if verbose:
            decision = "Added a" if background else "No"
            print(f"{decision} background class: {reason}.", file=sys.stderr)
    if missing_tags:
        given = given.with_tags(forgotten_tags(corpus, given, bool(background), rng, n_jobs))
    given = given.with_background() if background else given
    for message in unlearnable(given):
        warnings.warn(message, stacklevel=4)
    return given, doubt
