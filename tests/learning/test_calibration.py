"""Probabilities are tempered by how well half of the photos predict the others."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from mimseg import MIM, presets
from mimseg.datasets import make_scenes
from mimseg.inference.field import Labelling
from mimseg.learning.calibration import matching_sharpness


@pytest.mark.parametrize("accuracy", [0.6, 0.75, 0.9])
def test_the_sharpness_gives_the_accuracy_that_was_asked_for(accuracy):
    costs = sparse.csr_array((np.tile([0, 1.0], 5), np.tile([0, 1], 5), np.arange(0, 11, 2)))
    found = matching_sharpness(Labelling(np.zeros(5, int), costs, 0), np.ones(5), accuracy, 1)
    assert found == pytest.approx(np.log(accuracy / (1 - accuracy)), rel=0.02)


@pytest.mark.filterwarnings("ignore:Classical features")
def test_tags_that_say_nothing_of_their_photos_lower_the_confidence_and_no_mask_changes():
    data, new = (make_scenes(n, seed, size=(48, 64)) for n, seed in ((40, 0), (8, 1)))
    shuffled = [[f"class {k}" for k in np.random.default_rng(i).choice(8, 2)] for i in range(40)]

    def fit(tags, **settings):
        model = MIM("classical", background=False, random_state=0, verbose=False, **settings)
        results = model.fit(data.images, tags).segment(new.images)
        return np.mean([result.confidence for result in results]), results.labels

    (sound, _), (unsound, labels) = fit(data.tags), fit(shuffled)
    claimed, same = fit(shuffled, preset=replace(presets.CLASSICAL, calibrates=False))
    assert unsound < claimed - 0.05 and unsound < sound - 0.2
    assert np.array_equal(labels, same)
