"""What holds for every estimator."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from mimseg import GMIM, MIM, baselines, load

# Each estimator, its settings, and the pixel accuracy that it must reach on new scenes.
CASES = {
    "MIM": (MIM, {}, 0.8),
    "GMIM": (GMIM, {"n_candidates": 5}, 0.7),  # halves of twelve scenes choose noisily
    "paper": (MIM, {"preset": "paper"}, 0.3),
    "erhf": (MIM, {"appearance": "erhf"}, 0.75),
    "histogram": (MIM, {"appearance": "histogram"}, 0.75),
    "pygco": (MIM, {"solver": "pygco"}, 0.8),
    **{cls.__name__: (cls, {}, 0.7) for cls in baselines.ESTIMATORS},
    "ClassActivationMaps": (baselines.ClassActivationMaps, {}, 0.4),
    "ImagePrior": (baselines.ImagePrior, {}, 0.15),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return CASES[request.param]


@pytest.fixture(scope="module")
def fit(case, train):
    supervised = case[0] is baselines.FullySupervised
    known = {"masks": train.masks, "classes": train.classes} if supervised else {}
    return lambda model: model.fit(train.images, train.tags, **known)


@pytest.fixture(scope="module")
def fitted(case, fit, quick):
    return fit(quick(case[0], **case[1]))


def test_it_learns(case, fitted, unseen, accuracy):
    assert accuracy(fitted, unseen, predict=True) > case[2]


def test_training_masks_keep_to_the_tags(fitted, train):
    for mask, tags, row in zip(fitted.masks_, train.tags, fitted.tags_, strict=True):
        assert (mask.shape, mask.dtype) == ((48, 64), np.int16)
        assert set(fitted.classes_[np.unique(mask)]) <= set(tags) == set(fitted.classes_[row])


def test_probabilities_sum_to_one_and_peak_at_the_mask(fitted, unseen):
    for result in [*fitted.segment(unseen.images[:3]), *fitted.segmentations_[:3]]:
        proba = result.proba()
        assert (proba.shape, proba.dtype) == ((48, 64, 10), np.float32)
        np.testing.assert_allclose(proba.sum(axis=2), 1, atol=1e-5)
        assert np.array_equal(proba.argmax(axis=2), result.mask())


def test_a_clone_on_two_threads_gives_the_same(fitted, fit, alike):
    twin = clone(fitted)
    assert twin.get_params() == fitted.get_params() and not hasattr(twin, "classes_")
    assert alike(fit(twin.set_params(n_jobs=2)), fitted)


def test_saving_changes_nothing(fitted, alike, tmp_path):
    fitted.save(tmp_path / "model")
    loaded = load(tmp_path / "model", n_jobs=1, verbose=False)
    assert type(loaded) is type(fitted) and loaded.get_params() == fitted.get_params()
    assert alike(loaded, fitted)


def test_pickling_changes_nothing(fitted, alike):
    assert alike(pickle.loads(pickle.dumps(fitted)), fitted)


@pytest.mark.parametrize("estimator", [MIM, GMIM, *baselines.ESTIMATORS])
def test_repr_shows_what_was_set(estimator):
    assert repr(estimator(n_rounds=3)) == f"{estimator.__name__}(n_rounds=3)"


@pytest.mark.parametrize(
    "use",
    [
        lambda model: model.predict([]),
        lambda model: model.predict_proba([]),
        lambda model: model.save("never-written"),
        lambda model: model.masks_,
        lambda model: model.most_useful(),
        lambda model: model.neighbours(0, 0),
        lambda model: model.training_energy(),
    ],
    ids=["predict", "predict_proba", "save", "masks_", "most_useful", "neighbours", "energy"],
)
def test_use_before_fitting_is_refused(use):
    with pytest.raises(NotFittedError):
        use(MIM())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("features", "dino"),
        ("preset", "slides"),
        ("appearance", "forest"),
        ("appearance", []),
        ("background", "yes"),
        ("missing_tags", "no"),
        ("balance", 2),
        ("balance", float("nan")),
        ("n_rounds", 0),
        ("n_rounds", 2.5),
        ("n_superpixels", 10**6),
        ("segmenter", "slic"),
        ("metrics", ["colour"]),
        ("n_neighbours", -1),
        ("per_image", 0),
        ("max_side", 8),
        ("solver", "gco"),
        ("n_candidates", 0),
        ("max_seconds", -1),
        ("strategy", "best"),
        ("kappa", -1),
        ("search_images", 1),
    ],
)
def test_a_bad_parameter_is_named_before_any_photo_is_read(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        GMIM(**{name: value}).fit(["missing.jpg"], ["cat"])


@pytest.mark.parametrize("alpha", [0, 1.5, np.nan, [0.5, 1], [0.5, *[0] * 6], [0.5, -1, *[1] * 5]])
def test_a_bad_alpha_is_named(quick, train, alpha):
    with pytest.raises(ValueError, match="alpha must be"):
        quick(alpha=alpha).fit(train.images[:1], train.tags[:1])


def test_a_classical_fit_imports_neither_torch_nor_pygco():
    script = """
import sys, mimseg
data = mimseg.datasets.make_scenes(6, 0, size=(32, 32))
mimseg.GMIM("classical", n_candidates=5).fit(data.images, data.tags).predict(data.images)[0]
print(*{"torch", "transformers", "gco"} & set(sys.modules), end="")
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr


def test_gmim_is_as_accurate_as_mim_must_be_over_seeds(quick, train, unseen, accuracy):
    models = (quick(GMIM, n_candidates=5, random_state=seed) for seed in range(6))
    scores = [accuracy(m.fit(train.images, train.tags), unseen, predict=True) for m in models]
    assert np.mean(scores) > CASES["MIM"][2]
