import numpy as np
import pytest

from mimseg import MIM
from mimseg.datasets import make_scenes
from mimseg.metrics import evaluate

QUICK = {
    "features": "classical",
    "n_superpixels": 30,
    "n_rounds": 2,
    "n_jobs": 1,
    "random_state": 0,
    "verbose": False,
}


@pytest.fixture(scope="session")
def train():
    return make_scenes(24, 0, size=(48, 64))


@pytest.fixture(scope="session")
def unseen():
    return make_scenes(10, 1, size=(48, 64))


@pytest.fixture(scope="session")
def quick():
    """Make an estimator that fits in a fraction of a second."""
    return lambda estimator=MIM, **settings: estimator(**QUICK | settings)


@pytest.fixture(scope="session")
def model(quick, train):
    return quick().fit(train.images, train.tags)


@pytest.fixture(scope="session")
def accuracy():
    """Score pixels: of the training masks, or with `predict`, of predictions."""

    def accuracy(model, data, predict=False):
        masks = model.predict(data.images) if predict else model.masks_
        return evaluate(masks, data.masks, model.classes_.tolist(), data.classes).pixel_accuracy

    return accuracy


@pytest.fixture(scope="session")
def alike(unseen):
    """Whether two models have the same training masks and, to the bit, the same predictions."""

    def results(model):
        images = unseen.images[:3]
        return [model.classes_, model.alpha_, *model.masks_, *model.predict_proba(images)]

    return lambda first, second: all(
        map(np.array_equal, results(first), results(second), strict=True)
    )
