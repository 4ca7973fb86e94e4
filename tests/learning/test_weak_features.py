import warnings

import numpy as np
import pytest

from mimseg import MIM
from mimseg.datasets import make_scenes


@pytest.mark.parametrize("shuffled", [False, True])
def test_classical_features_say_once_if_they_learned_little(shuffled):
    data = make_scenes(40, 0, size=(48, 64))
    order = np.random.default_rng(0).permutation(40) if shuffled else range(40)
    model = MIM("classical", n_superpixels=20, n_rounds=1, random_state=0, verbose=False)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(data.images, [data.tags[i] for i in order])
    assert sum('features="dinov2"' in str(each.message) for each in caught) == shuffled
