"""Models that a release wrote must open in every later one. Never write these files again."""

from pathlib import Path

import numpy as np
import pytest

import mimseg
from mimseg.io import read_image, read_mask

FOLDER = Path(__file__).parent


def colours(photo):
    return photo[::2, ::2] / 255


@pytest.mark.parametrize(
    "example", ["v1/classical", "v1/forest", "v1/map", "v1/activation", "v2/classical", "v3/figure"]
)
def test_a_released_model_opens_and_predicts_as_it_did(example):
    folder, name = (FOLDER / example).parent, Path(example).name
    code = {} if name in ("classical", "forest") else {"features": colours}
    model = mimseg.load(folder / f"{name}.mimseg", verbose=False, **code)
    assert model.pipeline_.rough == (example == "v2/classical")
    assert ({"boat", "background"} if name == "figure" else {"sky", "grass"}) <= set(model.classes_)
    assert np.array_equal(model.masks_[0], read_mask(folder / f"{name}-training.png"))
    assert model.instances_[0] and model.instances([read_image(FOLDER / "v1" / "photo.png")])[0]
    [mask] = model.predict([read_image(FOLDER / "v1" / "photo.png")])
    # Another processor may round a few superpixels the other way.
    assert (mask == read_mask(folder / f"{name}-predicted.png")).mean() > 0.9
