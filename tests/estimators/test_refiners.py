"""Slow refiners: when they run, what they may change, and what is saved. SAM has its own file."""

import pickle
import warnings
from collections import OrderedDict
from dataclasses import dataclass

import numpy as np
import pytest
from distributed import Client

from mimseg import GMIM, cluster, load
from mimseg.results import Refiner, Segmentations, deferred

calls = []


@dataclass
class Stripes(Refiner, kind="test.stripes"):
    """Wants every class everywhere, whatever the model thinks."""

    width: int = 4

    def __call__(self, photo, probabilities):
        calls.append(photo)
        n, height, width = probabilities.shape
        wanted = np.tile(np.arange(width) // self.width % n, (height, 1))
        return wanted == np.arange(n)[:, None, None]


class Kindless(Stripes):
    pass


@pytest.fixture(autouse=True)
def forget(monkeypatch):
    """Start each test, and go on after each call of this, as a new process would."""

    def forget():
        calls.clear()
        monkeypatch.setattr(deferred, "_recent", OrderedDict())

    forget()
    return forget


@pytest.fixture(scope="module")
def fit(quick, train):
    return lambda **given: quick(**{"refine": Stripes(), "cache_dir": None} | given).fit(
        train.images, train.tags
    )


@pytest.fixture(scope="module")
def pickled(fit):
    return pickle.dumps(fit())


@pytest.fixture
def fitted(pickled):
    return pickle.loads(pickled)


def same(first, second):
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))


def test_only_the_photos_that_are_read_are_refined(fit, train, unseen, tmp_path):
    model = fit(estimator=GMIM, n_candidates=2)
    model.save(tmp_path / "model")
    model.most_useful(3)
    masks = pickle.loads(pickle.dumps(model.predict(unseen.images)))
    assert not calls
    model.masks_[5], model.segmentations_[5], model.salience_[5], masks[2], masks[2]
    model.predict_proba(unseen.images)[2]
    assert same(calls, [train.images[5], unseen.images[2]])


def test_learning_is_unaffected_and_results_agree(fitted, model, unseen):
    assert fitted.energies_ == model.energies_ and fitted.fingerprint != model.fingerprint
    for result, plain in zip(*(m.segment(unseen.images) for m in (fitted, model)), strict=True):
        mask, proba = result.mask(), result.proba()
        assert (mask != plain.mask()).mean() > 0.2
        assert set(np.unique(mask)) <= set(np.unique(plain.mask()))
        np.testing.assert_array_equal(proba.argmax(axis=2), mask)
        np.testing.assert_allclose(proba.sum(axis=2), 1, atol=1e-5)


def test_tags_boxes_and_drawings_still_hold(quick, train, unseen):
    def first(value):
        return [value, *[None] * (len(train) - 1)]

    name, drawn = train.tags[0][0], np.full((48, 64), -1)
    drawn[20:24, 5:20] = train.classes.index(name)
    model = quick(refine=Stripes()).fit(
        train.images,
        train.tags,
        classes=train.classes,
        boxes=first([(name, 0, 0, 24, 48)]),
        masks=first(drawn),
    )
    found = model.masks_[0] == drawn.max()
    assert calls and found[drawn >= 0].all() and not found[:, 44:].any()
    masks = [*model.masks_, *model.predict(unseen.images, unseen.tags)]
    for mask, tags in zip(masks, [*train.tags, *unseen.tags], strict=True):
        assert set(model.classes_[np.unique(mask)]) <= set(tags)


def test_a_photo_with_one_class_is_skipped(fitted, unseen):
    [mask] = fitted.predict(unseen.images[:1], [["sky"]])
    assert not np.ptp(mask) and not calls and not list(fitted.predict([]))


def test_threads_slices_and_joins_change_nothing(fitted, unseen, forget):
    expected = list(fitted.predict(unseen.images))
    forget()
    results = fitted.set_params(n_jobs=3).segment(unseen.images)
    assert same(results.masks[::-2], expected[::-2]) and len(calls) == 5
    assert same(Segmentations.join([results, results]).masks, expected * 2) and len(calls) == 10


def test_a_cluster_changes_nothing(fitted, unseen, forget):
    expected = list(fitted.predict(unseen.images))
    forget()
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with Client(processes=False, n_workers=1, **local) as client, cluster(client):
        masks = fitted.predict(unseen.images)
    assert same(masks, expected) and len(calls) == len(unseen)


def test_the_cache_serves_another_process_but_not_other_settings(fit, tmp_path, forget):
    expected = fit(cache_dir=tmp_path).masks_[0]
    forget()
    assert np.array_equal(fit(cache_dir=tmp_path).masks_[0], expected) and not calls
    assert not np.array_equal(fit(cache_dir=tmp_path, refine=Stripes(7)).masks_[0], expected)
    kindless = fit(cache_dir=tmp_path, refine=Kindless())
    assert same([kindless.masks_[0], kindless.masks_[0]], [expected] * 2) and len(calls) == 2
    assert len(list((tmp_path / "outlines").iterdir())) == 2


def test_a_reused_array_is_never_mistaken_for_the_photo(fitted, unseen, monkeypatch):
    frames = [photo.copy() for photo in unseen.images[:3]]
    monkeypatch.setattr(deferred, "MEMORY_BUDGET", frames[0].nbytes)
    masks = fitted.predict(frames)
    frames[0][:] = frames[1][:] = 0
    masks[0], masks[2]
    assert same(calls, unseen.images[:3:2])
    with pytest.raises(ValueError, match=r"images\[1\] has changed"):
        masks[1]


def test_a_file_keeps_the_masks_that_were_read(fitted, model, unseen, tmp_path):
    read = fitted.masks_[1]
    fitted.save(tmp_path / "model")
    load(tmp_path / "model").save(tmp_path / "model")
    loaded = load(tmp_path / "model", verbose=False)
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(loaded.masks_[1], read)
    with pytest.warns(UserWarning, match="not read before the model was saved"):
        np.testing.assert_array_equal(loaded.masks_[0], model.masks_[0])
    assert loaded.fingerprint == fitted.fingerprint
    assert same(loaded.predict(unseen.images), fitted.predict(unseen.images))


def test_loading_turns_the_refiner_on_or_off(fitted, model, unseen, tmp_path):
    for saved, wanted in ((model, fitted), (fitted, model)):
        saved.save(tmp_path / "model")
        loaded = load(tmp_path / "model", refine=wanted.refine, verbose=False)
        assert same(loaded.predict(unseen.images), wanted.predict(unseen.images))
    with pytest.raises(ValueError, match="Fit it again"):
        load(tmp_path / "model", refine=False)


@pytest.mark.parametrize("refine", ["SAM3", "", None, 1, print])
def test_other_values_are_refused(fit, refine):
    with pytest.raises(ValueError, match="refine must be True, False, 'sam'"):
        fit(refine=refine)
