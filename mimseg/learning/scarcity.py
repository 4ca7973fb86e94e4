"""Making up for how few photos a class has when it is added to a model.

Ten photos beside a hundred of each old class mislead the model in three ways. The class seems rare.
Its surroundings are few among all the background, so they pass for the class. And it seems to vary
little, so that an unfamiliar horse goes to the cows. So its photos are weighted as if they were as
many as an old class has, and it borrows the variety of the classes that are most like it.

References
----------
.. [1] B. Hariharan and R. Girshick, "Low-Shot Visual Recognition by Shrinking and Hallucinating
   Features", ICCV 2017.
"""

from dataclasses import replace
from typing import cast

import numpy as np
from scipy import sparse

from ..appearance import AppearanceTerm, PriorTerm, SoftmaxAppearance, Unary
from ..features import Corpus
from ..features.projection import unit
from ..runtime.ragged import starts
from .alternation import Learned
from .problem import Problem

_N_LENDERS = 3
_SPREAD = 5.5  # times the lenders' variety, over the square root of the number of photos
_LEAST_SPREAD, _MOST_SPREAD = 0.25, 2.0
_MOST_COPIES = 4000  # of a class's superpixels
_N_FITS = 4
_PRIOR_GAIN = 0.3  # the power of a class's shortfall that undoes the shrinkage of its regression


def compensated(
    learned: Learned, problem: Problem, old: Unary, rng: np.random.Generator, n_jobs: int | None
) -> Learned:
    """Refit the prior and the appearance of a grown model for the classes that are short of photos.

    `old` has the terms from before. Its prior remembers the frequencies that were assumed then, so
    a class that was added earlier is made up for again.
    """
    terms, tags = learned.unary.terms, problem.constraints.tags
    prior, appearance = cast(PriorTerm, terms["prior"]), cast(AppearanceTerm, terms["appearance"])
    counts = tags.sum(axis=0)
    wanted = _frequencies(cast(PriorTerm, old.terms["prior"]), len(counts)) * (counts > 0)
    counts = np.maximum(counts, 1)
    shortfalls = np.maximum(wanted * len(tags) / counts, 1).astype(np.float32)
    raised = replace(
        prior.model,
        weights=prior.model.weights * shortfalls**_PRIOR_GAIN,
        frequencies=np.maximum(prior.model.frequencies, wanted),
    )
    model, corpus, labels = appearance.model, problem.corpus, learned.labelling.labels
    spreads = np.minimum(_SPREAD * np.sqrt((1 - 1 / shortfalls) / counts), _MOST_SPREAD)
    if isinstance(model, SoftmaxAppearance) and (spreads > _LEAST_SPREAD).any():
        weights = corpus.areas * (tags * shortfalls).max(axis=1, initial=1)[corpus.image_of]
        background = problem.constraints.background
        codes, targets = _varied(corpus, labels, weights, spreads, background, rng)
        for _ in range(_N_FITS):
            model = model.fit(codes, targets, rng, n_jobs)
    changed = {
        "prior": replace(prior, prior=raised),
        "appearance": replace(appearance, model=model),
    }
    return replace(learned, unary=learned.unary.with_terms(changed))


def _frequencies(old: PriorTerm, n_classes: int) -> np.ndarray:
    """Return the share of photos to assume for each class: a new one has that of a usual one."""
    known = old.model.frequencies
    usual = min(np.median(known), 0.5)  # a class that every photo has is no guide
    return np.pad(known, (0, n_classes - len(known)), constant_values=usual)


def _varied(
    corpus: Corpus,
    labels: np.ndarray,
    weights: np.ndarray,
    spreads: np.ndarray,
    background: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, sparse.csr_array]:
    """Return descriptors and their targets, with varied copies in place of the scarce classes.

    A copy is moved as far as a random region of a similar class lies from the mean of that class,
    times the (C,) `spreads`.
    """
    codes, n_classes = corpus.descriptors[:, : corpus.layout.n_appearance], len(spreads)
    regions, region_of = np.unique(
        corpus.image_of.astype(np.int64) * n_classes + labels, return_inverse=True
    )
    owners, means = regions % n_classes, _means(codes, region_of, corpus.areas, len(regions))
    means[:, slice(*corpus.layout.blocks["shape"])] = 0  # position is not borrowed
    centres = _means(means, owners, np.ones(len(owners), np.float32), n_classes)
    present = np.unique(owners)
    directions = unit(centres - centres[present].mean(axis=0))
    is_scarce = spreads > _LEAST_SPREAD
    lenders = present[~is_scarce[present] & (present != background)]
    scarce = present[is_scarce[present]] if len(lenders) else present[:0]
    kept = ~np.isin(labels, scarce)
    parts = [(codes[kept], labels[kept], weights[kept])]
    for label in scarce:
        own, n = np.flatnonzero(labels == label), min(_MOST_COPIES, len(codes) // len(scarce))
        rows = rng.choice(own, n, p=weights[own] / weights[own].sum())
        nearest = lenders[np.argsort(-directions[lenders] @ directions[label])[:_N_LENDERS]]
        lent = rng.choice(np.flatnonzero(np.isin(owners, nearest)), n)
        copies = codes[rows] + spreads[label] * (means[lent] - centres[owners[lent]])
        parts.append((copies, labels[rows], np.ones(n)))  # the softmax balances the classes
    codes, labels, weights = map(np.concatenate, zip(*parts, strict=True))
    entries = weights.astype(np.float32), labels.astype(np.int32), starts(np.ones(len(codes), int))
    return codes.astype(np.float32, copy=False), sparse.csr_array(entries, (len(codes), n_classes))


def _means(values: np.ndarray, groups: np.ndarray, weights: np.ndarray, n: int) -> np.ndarray:
    """Return the weighted mean of the (N, D) values in each of `n` groups."""
    members = sparse.csr_array((weights, (groups, np.arange(len(groups)))), (n, len(groups)))
    return members @ values / (members.sum(axis=1)[:, None] + 1e-12)
