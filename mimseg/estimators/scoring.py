"""How well masks agree with tags: a score for photos that have no true masks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from ..io import BACKGROUND, name_key
from ..io.tags import Tags
from ..results import Segmentation


def tag_score(
    results: Iterable[Segmentation], classes: Sequence[str], tags: Sequence[Tags]
) -> float:
    """Return the mean F-score of the tagged classes; see `mimseg.MIM.score`.

    Precision is by area and recall is by photo. So a stray speck costs little, and a model gains
    nothing by calling everything background.
    """
    keys = [name_key(name) for name in classes]
    n_tagged, n_found = Counter[str](), Counter[str]()
    area, right = defaultdict[str, float](float), defaultdict[str, float](float)
    for result, names in zip(results, tags, strict=True):
        if names is None:
            continue
        n_tagged.update(tagged := set(map(name_key, names)) - {BACKGROUND})
        areas = np.bincount(result.labels, result.areas)
        for label in np.flatnonzero(areas):
            area[key := keys[label]] += areas[label]
            if key in tagged:
                right[key] += areas[label]
                n_found[key] += 1
    if not n_tagged:
        raise ValueError("No photo has a tag, so there is nothing to score against.")
    scores = (2 / (area[key] / right[key] + n_tagged[key] / n) for key, n in n_found.items())
    return float(sum(scores) / len(n_tagged))
