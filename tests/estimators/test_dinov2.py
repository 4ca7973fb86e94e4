"""DINOv2 features, from a tiny model with random weights."""

import pickle
import shutil
from functools import partial

import numpy as np
import pytest
import torch
import transformers

from mimseg import MIM, load
from mimseg.features import Dinov2
from mimseg.features.pretrained.names import BACKBONES


def save_weights(folder, seed):
    torch.manual_seed(seed)
    sizes = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 8}
    transformers.Dinov2Model(transformers.Dinov2Config(**sizes, image_size=64)).save_pretrained(
        folder
    )
    return folder


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return save_weights(tmp_path_factory.mktemp("weights"), 0)


@pytest.fixture(scope="module")
def fit(quick, train, weights):
    def fit(n_jobs=1, size=96, **settings):
        model = quick(features=Dinov2(weights, size, n_jobs=n_jobs), n_jobs=n_jobs, **settings)
        return model.fit(train.images, train.tags)

    return fit


@pytest.fixture(scope="module")
def fitted(fit):
    return fit()


def test_even_random_weights_learn_colours(fitted, train, accuracy):
    assert accuracy(fitted, train) > 0.65 and fitted.metrics_ == ["components", "colour"]


def test_threads_and_pickling_change_nothing(fit, fitted, alike):
    assert alike(pickle.loads(pickle.dumps(fit(n_jobs=2, cache_dir=None))), fitted)


def test_the_cache_changes_nothing_and_spares_the_network(
    fit, fitted, alike, tmp_path, monkeypatch
):
    assert alike(fit(cache_dir=tmp_path), fitted)
    forward, calls = Dinov2.__call__, []
    monkeypatch.setattr(
        Dinov2, "__call__", lambda me, some: calls.extend(some) or forward(me, some)
    )
    warm = fit(cache_dir=tmp_path)
    assert not calls and alike(warm, fitted)
    calls.clear()
    fit(size=64, cache_dir=tmp_path)
    assert len(calls) == 24


def test_a_damaged_cache_is_computed_again(fit, fitted, alike, tmp_path):
    fit(cache_dir=tmp_path)
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        path.write_bytes(path.read_bytes()[:200])
    assert alike(fit(cache_dir=tmp_path), fitted)


def test_a_saved_model_finds_its_weights_and_no_others(fitted, weights, alike, unseen, tmp_path):
    fitted.save(path := tmp_path / "model")
    assert alike(load(path), fitted)
    assert alike(load(path, features=shutil.copytree(weights, tmp_path / "moved")), fitted)
    with pytest.raises(ValueError, match="weights"):
        load(path, features=save_weights(tmp_path / "other", 1)).predict(unseen.images[:1])
    with pytest.raises(ValueError, match="needs Dinov2"):
        load(path, features="classical")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_relative_folder_is_found_from_elsewhere(quick, train, weights, tmp_path, monkeypatch):
    monkeypatch.chdir(weights.parent)
    model = quick(features=weights.name).fit(train.images[:2], train.tags[:2])
    model.save(tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    backbone = load("model").pipeline_.extractor.backbone
    assert weights.samefile(backbone.model)  # any other name would be looked up on the Hub


def test_it_is_the_default_except_with_the_paper_s_preset(quick, train, weights, monkeypatch):
    monkeypatch.setitem(BACKBONES, "dinov2", partial(Dinov2, weights, 64))
    for preset, kind in ((None, "map_features"), ("paper", "classical_features")):
        model = quick(features=MIM().features, preset=preset).fit(train.images, train.tags)
        assert model.pipeline_.extractor.kind == kind


def test_without_weights_no_other_features_step_in(quick, train, tmp_path):
    with pytest.raises(OSError, match="hf download facebook/dinov2-small"):
        quick(features=tmp_path).fit(train.images, train.tags)


def test_fitting_and_predicting_fill_the_user_s_cache(fit, unseen, user_cache, tmp_path):
    def n_kept():
        return len(list(user_cache.glob("maps/*")))

    fit(cache_dir=None).save(path := tmp_path / "model")
    load(path, cache_dir=None).predict(unseen.images)
    assert n_kept() == 0
    load(path).predict(unseen.images)
    assert n_kept() == 10
    fit()
    assert n_kept() == 34 and {path.name for path in user_cache.iterdir()} == {"maps", "networks"}


def test_a_model_predicts_alike_in_another_precision(fitted, weights, unseen, tmp_path):
    fitted.save(path := tmp_path / "model")
    exact = load(path, features=Dinov2(weights, precision="float32"))
    masks = [np.array(list(model.predict(unseen.images))) for model in (fitted, exact)]
    assert exact.pipeline_.extractor.backbone.dtype == "float32"
    assert np.equal(*masks).mean() > 0.97


class Mirrored(Dinov2):
    def __call__(self, images):
        return [grid[..., ::-1] for grid in super().__call__(images)]


def test_a_subclass_is_asked_for_and_reads_no_cache(fit, quick, train, weights, alike, tmp_path):
    fit(cache_dir=tmp_path)
    own = Mirrored(weights, 96)
    model = quick(features=own, cache_dir=tmp_path).fit(train.images, train.tags)
    assert alike(model, quick(features=own).fit(train.images, train.tags))
    model.save(tmp_path / "model")
    for given in ({}, {"features": weights}):
        with pytest.raises(ValueError, match=r"your own features \(Mirrored\)"):
            load(tmp_path / "model", **given)
    assert alike(load(tmp_path / "model", features=own, verbose=False), model)
