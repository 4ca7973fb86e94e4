from dataclasses import replace

import numpy as np
import pytest

import mimseg
from mimseg.report import render_report


def six_bands(photos):
    """Return 12-bit pictures that have a photo's colours in the bands 6, 2 and 4."""
    pictures = np.zeros((len(photos), 48, 64, 6), np.uint16)
    pictures[..., [5, 1, 3]] = np.rint(np.array(list(photos)) * (4095 / 255))
    return pictures


def colours(values):
    return values[..., [5, 1, 3]]


@pytest.mark.parametrize("bands", [(6, 2, 4), colours])
def test_chosen_bands_are_learned_from_and_saved(quick, model, train, unseen, tmp_path, bands):
    quick(bands=bands).fit(six_bands(train.images), train.tags).save(path := tmp_path / "m.mimseg")
    if callable(bands):
        with pytest.raises(ValueError, match="your own bands"):
            mimseg.load(path)
    loaded = mimseg.load(path, verbose=False, **({"bands": bands} if callable(bands) else {}))
    expected = list(model.predict(unseen.images))
    assert np.array_equal(list(loaded.predict(six_bands(unseen.images))), expected)
    assert loaded.pipeline_.reading.scales == {"integer": [(0, 4095)]}
    if not callable(bands):
        assert render_report(loaded, replace(unseen, images=six_bands(unseen.images))[:2])
        plain = mimseg.load(path, bands=(1, 2, 3), verbose=False)
        assert np.array_equal(list(plain.predict(unseen.images)), expected)


@pytest.mark.parametrize("bands", [(0, 1, 2), (1, 2), "432", 4])
def test_bad_bands_are_refused(quick, train, bands):
    with pytest.raises(ValueError, match="counted from 1"):
        quick(bands=bands).fit(train.images, train.tags)
