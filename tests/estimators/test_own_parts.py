"""A user's own segmenter, label maps, metric, features and classifier."""

import pickle

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from mimseg import GMIM, load
from mimseg.features import Metric
from mimseg.superpixels import pool


def tiles(photo):
    """Squares of 8 pixels, with gaps in their numbers."""
    rows, columns = np.indices(photo.shape[:2]) // 8
    return 1000 * rows + 3 * columns + 1


def colours(photo):
    return photo[::2, ::2] / 255


def mean_colour(photo, superpixels):
    return pool(superpixels, photo.astype(np.float32)) - 128


@pytest.mark.parametrize(
    ("name", "part", "known_as"),
    [
        ("segmenter", tiles, "tiles"),
        ("features", colours, "colours"),
        ("metrics", [Metric("hue", mean_colour, "cosine")], "hue"),
    ],
)
def test_own_code_is_asked_for_on_loading(
    quick, train, accuracy, alike, tmp_path, name, part, known_as
):
    model, path = quick(**{name: part}).fit(train.images, train.tags), tmp_path / "model"
    assert accuracy(model, train) > 0.7
    model.save(path)
    with pytest.raises(ValueError, match=rf"\({known_as}\).*load\(path, {name}=\.\.\.\)"):
        load(path)
    loaded = load(path, verbose=False, **{name: part})
    assert alike(loaded, model) and loaded.get_params()[name] == part


def test_label_maps_stand_for_a_segmenter(quick, train):
    maps = [tiles(photo) for photo in train.images]
    given = quick(refine=False).fit(train.images, train.tags, superpixels=maps)
    cut = quick(refine=False, segmenter=tiles).fit(train.images, train.tags)
    assert np.array_equal(list(given.masks_), list(cut.masks_))
    [mask] = given.predict(train.images[:1], superpixels=maps[:1])
    assert np.array_equal(mask, cut.predict(train.images[:1])[0])
    assert np.array_equal(mask, np.kron(mask[::8, ::8], np.ones((8, 8))))


def test_an_own_metric_gets_a_weight_and_must_keep_its_name(quick, train, tmp_path):
    model = quick(GMIM, n_candidates=2, metrics=[Metric("hue", mean_colour, "cosine")])
    model.fit(train.images, train.tags).save(tmp_path / "model")
    assert (model.metrics_[6:], model.search_.alphas.shape) == (["hue"], (2, 8))
    with pytest.raises(ValueError, match="hue"):
        load(tmp_path / "model", metrics=[Metric("other", mean_colour, "cosine")])


def test_a_classifier_is_cloned_seeded_and_pickled_but_not_saved(
    quick, train, unseen, accuracy, alike, tmp_path
):
    tree = make_pipeline(StandardScaler(), DecisionTreeClassifier(max_features=30))
    first, second = (quick(appearance=tree).fit(train.images, train.tags) for _ in range(2))
    assert alike(first, pickle.loads(pickle.dumps(second)))
    assert accuracy(first, unseen, predict=True) > 0.5
    assert not hasattr(tree[-1], "tree_") and tree[-1].random_state is None
    with pytest.raises(ValueError, match="your own classifier"):
        first.save(tmp_path / "model")
    assert not any(tmp_path.iterdir())


def test_a_classifier_s_parameters_can_be_set_through_the_model(quick):
    assert quick(appearance=LogisticRegression()).set_params(appearance__C=3).appearance.C == 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"segmenter": lambda photo: np.zeros((3, 3), int)}, "segmenter gave shape"),
        ({"segmenter": lambda photo: photo[..., 0] / 255}, "integer"),
        ({"features": lambda photo: photo[..., 0]}, "features must return"),
        ({"features": lambda photo: photo * np.nan}, "features must return"),
        ({"metrics": [Metric("hue", mean_colour, "l2")]}, "'hue'"),
        ({"metrics": [Metric("hue", mean_colour, "cosine")] * 2}, "'hue'"),
        ({"metrics": [Metric("colour", mean_colour, "cosine")]}, "'colour'"),
        ({"metrics": [Metric("shape", mean_colour, "cosine")]}, "'shape'"),
    ],
)
def test_a_faulty_part_is_named(quick, train, settings, message):
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit(train.images[:2], train.tags[:2])


@pytest.mark.parametrize(
    ("shapes", "message"),
    [([(48, 64)], "1 maps for 2"), ([(48, 64), (64, 48)], r"superpixels\[1\]")],
)
def test_label_maps_that_do_not_fit_are_named(model, train, shapes, message):
    with pytest.raises(ValueError, match=message):
        model.predict(train.images[:2], superpixels=[np.zeros(shape, int) for shape in shapes])


def test_other_features_than_were_fitted_are_refused(quick, train, tmp_path):
    quick(features=colours).fit(train.images, train.tags).save(tmp_path / "model")
    model = load(tmp_path / "model", features=lambda photo: photo[..., :2])
    with pytest.raises(ValueError, match="2 channels"):
        model.predict(train.images[:1])
