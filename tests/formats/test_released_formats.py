"""Models that a release wrote must open in every later one. Never write these files again."""

from pathlib import Path

import numpy as np
import pytest

import mimseg
from mimseg.io import read_image, read_mask

FOLDER = Path(__file__).parent


def colours(photo):
    return photo[::2, ::2] / 255


@pytest.mark.parametrize("name", ["classical", "forest", "map", "activation"])
def test_format_1(name):
    folder = FOLDER / "v1"
    code = {} if name in ("classical", "forest") else {"features": colours}
    model = mimseg.load(folder / f"{name}.mimseg", verbose=False, **code)
    assert {"sky", "grass"} <= set(model.classes_)
    assert np.array_equal(model.masks_[0], read_mask(folder / f"{name}-training.png"))
    [mask] = model.predict([read_image(folder / "photo.png")])
    # Another processor may round a few superpixels the other way.
    assert (mask == read_mask(folder / f"{name}-predicted.png")).mean() > 0.9
