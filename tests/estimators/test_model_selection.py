"""The estimators in scikit-learn's own loops."""

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score

from mimseg import baselines
from mimseg.estimators.scoring import tag_score
from mimseg.metrics import evaluate
from mimseg.results import Segmentation
from mimseg.runtime.progress_bars import progress

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_the_score_of_known_masks():
    def result(*labels):
        return Segmentation(np.arange(4)[None], np.array(labels), np.ones((4, 3)), (1, 4))

    classes = ["cat", "dog", "background"]
    results = [result(0, 0, 0, 2), result(0, 1, 2, 2), result(2, 2, 2, 2), result(1, 1, 1, 1)]
    tags = [("Cat",), ("dog", "bird"), ("cat", "background"), None]
    # Cat has precision 3/4 and recall 1/2. Dog is perfect, and the model has never seen a bird.
    assert tag_score(results, classes, tags) == pytest.approx((0.6 + 1 + 0) / 3)


def test_score_ranks_models_and_tags(model, quick, train, unseen):
    score = model.score(unseen.images, unseen.tags)
    prior = quick(baselines.ImagePrior).fit(train.images, train.tags)
    assert 1 >= score > prior.score(unseen.images, unseen.tags) + 0.2
    assert score > model.score(unseen.images, unseen.tags[::-1]) + 0.2
    with pytest.raises(ValueError, match="nothing to score"):
        model.score(unseen.images)


def test_score_with_true_masks_is_mean_iou(model, unseen):
    scores = evaluate(model.predict(unseen.images), unseen.masks, model.classes_, unseen.classes)
    assert model.score(unseen.images, masks=unseen.masks, classes=unseen.classes) == scores.mean_iou


def test_cross_validation_and_grid_search(quick, train):
    assert (cross_val_score(quick(), train.images, train.tags, cv=2) > 0.5).all()
    search = GridSearchCV(quick(), {"alpha": [0.001, 0.5]}, cv=2, error_score="raise")
    assert search.fit(train.images, train.tags).best_params_ == {"alpha": 0.5}
    assert len(search.predict(train.images[:2])) == 2


@pytest.mark.parametrize("terminal", ["0", "1"])
def test_progress_bars_need_a_terminal(terminal, monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", terminal)
    with progress("counting", 2) as advance:
        advance(2)
    assert bool(capsys.readouterr().err) == (terminal == "1")


def test_tensors_may_have_their_channels_first(model, unseen):
    torch = pytest.importorskip("torch")
    images = np.array(unseen.images[:3])
    batch = torch.from_numpy(images).permute(0, 3, 1, 2)
    scaled = (batch / 255).requires_grad_()
    for given in (batch, list(batch), scaled, batch.bfloat16(), torch.from_numpy(images)):
        assert np.array_equal(model.predict(given), model.predict(images))
    assert model.predict(batch[:, :1])[0].shape == (48, 64)
    with pytest.raises(ValueError, match="not one photo"):
        model.predict(batch[0])
