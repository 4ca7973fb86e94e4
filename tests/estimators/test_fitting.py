"""The parameters of MIM and GMIM, and what sets the baselines apart."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier

from mimseg import GMIM, MIM, alpha_expansion, baselines, load, presets
from mimseg.inference import potts_energy
from mimseg.learning import CrossValidation, ExpectedAgreement


def test_another_seed_gives_another_model_and_a_refit_the_first(model, quick, train, alike):
    other = quick(random_state=1).fit(train.images, train.tags)
    assert not alike(other, model)
    assert alike(other.set_params(random_state=0).fit(train.images, train.tags), model)


def test_only_a_verbose_fit_speaks(quick, train, capfd):
    quick().fit(train.images, train.tags)
    assert capfd.readouterr() == ("", "")
    quick(verbose=True).fit(train.images, train.tags)
    out, err = capfd.readouterr()
    assert out == "" and "No background class" in err


def test_the_training_energy_is_the_one_that_was_minimised(model):
    energy, labels = model.training_energy(), model.segmentations_.labels
    assert len(model.energies_) == model.n_rounds == model.preset_.n_rounds
    assert potts_energy(*energy, labels) == pytest.approx(model.energies_[-1], rel=1e-4)
    for solver in ("native", "pygco"):
        again = alpha_expansion(*energy, solver=solver)
        assert potts_energy(*energy, again) == pytest.approx(model.energies_[-1], rel=0.01)


def test_salience_is_low_on_what_no_tag_names(quick):
    rng, colours = np.random.default_rng(0), {"a": (220, 30, 30), "b": (30, 200, 30)}
    tags = [[name] for name in colours] * 8
    photos = rng.integers(119, 137, (len(tags), 48, 192, 3))
    for photo, (name,) in zip(photos, tags, strict=True):
        photo[:, 128:] += np.subtract(colours[name], 128)
    model = quick(background=False).fit(photos.astype(np.uint8), tags)
    salience = np.array(model.salience_)
    assert salience.shape == photos.shape[:3] and (salience.max(axis=(1, 2)) == 1).all()
    assert 0 <= 2 * salience[..., :96].mean() < salience[..., 136:].mean()
    paper = quick(background=False, preset="paper").fit(photos.astype(np.uint8), tags)
    assert (paper.salience_[0] == 1).all()


def test_neighbours_are_in_other_photos_that_share_a_tag(model):
    links = model.neighbours(2, 5)
    images, superpixels, weights = map(list, zip(*links, strict=True))
    assert 2 not in images and (model.tags_[images] & model.tags_[2]).any(axis=1).all()
    assert weights == sorted(weights, reverse=True)
    assert (2, 5, pytest.approx(weights[0])) in model.neighbours(images[0], superpixels[0])
    for place, message in (((24, 0), "image must"), ((0, 30), "superpixel must")):
        with pytest.raises(ValueError, match=message):
            model.neighbours(*place)


def test_alpha_is_normalised_and_one_turns_the_edges_off(quick, train):
    model = quick(alpha=[1, 3, 1, 0, 0, 0, 0]).fit(train.images, train.tags)
    unary, _, weights = model.training_energy()
    assert model.alpha_.tolist() == [1, 0.75, 0.25, 0, 0, 0, 0] and not weights.any()
    assert np.array_equal(model.segmentations_.labels, unary.argmin(axis=1))


def test_refinement_sharpens_outlines(model, quick, train, accuracy):
    assert accuracy(model, train) > accuracy(
        quick(refine=False).fit(train.images, train.tags), train
    )


def test_baselines_lack_their_edges(quick, train):
    crf, clustering = (
        quick(baseline).fit(train.images, train.tags)
        for baseline in (baselines.WithinImageCRF, baselines.ConstrainedClustering)
    )
    assert crf.training_energy()[2].any() and crf.neighbours(2, 5) == []
    assert not clustering.training_energy()[2].any()


def test_the_prior_alone_gives_a_photo_one_class(quick, train, unseen):
    model = quick(baselines.ImagePrior).fit(train.images, train.tags)
    assert not any(np.ptp(mask) for mask in model.predict(unseen.images))


def test_the_ceiling_needs_masks(quick, train):
    with pytest.raises(ValueError, match="needs masks"):
        quick(baselines.FullySupervised).fit(train.images, train.tags)


@pytest.mark.parametrize(
    ("settings", "n_tried"),
    [
        ({"n_candidates": 1}, 1),
        ({"n_candidates": 2, "strategy": "grid", "search_images": 2}, 2),
        ({"max_seconds": 0, "strategy": "random"}, 4),
    ],
)
def test_gmim_keeps_the_best_of_its_budget(quick, train, tmp_path, settings, n_tried):
    model = quick(GMIM, **settings).fit(train.images, train.tags)
    trace = model.search_
    assert trace.alphas.shape == (n_tried, 7) and trace.alphas[0, 0] == 0.5
    assert np.array_equal(model.alpha_, trace.alphas[trace.best])
    model.save(tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").search_.scores, trace.scores)


def test_gmim_with_a_given_alpha_is_mim(quick, train, monkeypatch):
    monkeypatch.delattr(ExpectedAgreement, "of")
    monkeypatch.delattr(CrossValidation, "__call__")
    given, fixed = (quick(cls, alpha=0.3).fit(train.images, train.tags) for cls in (GMIM, MIM))
    assert given.fingerprint == fixed.fingerprint and not len(given.search_.scores)


def test_gmim_is_mim_unless_a_candidate_is_clearly_better(quick, train, model, alike):
    searched = quick(GMIM, n_candidates=8).fit(train.images, train.tags)
    assert searched.search_.summary().startswith("Kept the default settings")
    assert alike(searched, model)


def test_gmim_mends_predictions_and_leaves_the_training_masks(
    quick, train, unseen, accuracy, alike, tmp_path, capsys
):
    preset = replace(presets.CLASSICAL, offsets={"sheep": -12.0})
    fixed = quick(preset=preset).fit(train.images, train.tags)
    searched = quick(GMIM, preset=preset, n_candidates=12, strategy="random", verbose=True).fit(
        train.images, train.tags
    )
    assert "less room for sheep" in capsys.readouterr().err
    assert accuracy(searched, unseen, predict=True) > accuracy(fixed, unseen, predict=True) + 0.03
    assert searched.alpha_[0] != 0.5
    for ours, theirs in zip(searched.segmentations_, fixed.segmentations_, strict=True):
        assert np.array_equal(ours.proba(), theirs.proba())
    searched.save(tmp_path / "model")
    loaded = load(tmp_path / "model", verbose=False)
    assert alike(loaded, searched) and loaded.search_.summary() == searched.search_.summary()
    grown, plain = (each.grow(unseen.images, unseen.tags) for each in (loaded, fixed))
    assert (
        grown.preset_.offsets == searched.preset_.offsets and grown.alpha_[0] == searched.alpha_[0]
    )
    assert all(map(np.array_equal, grown.masks_, plain.masks_, strict=True))


def test_a_given_balance_is_not_corrected(quick, train):
    model = quick(GMIM, balance=1, n_candidates=2).fit(train.images, train.tags)
    assert list(model.search_.settings_tried) == ["prior_weight"]


def test_agreement_picks_the_useful_appearance_model(quick, train):
    choices = [DummyClassifier(strategy="stratified"), "softmax"]
    model = quick(GMIM, appearance=choices, n_candidates=1).fit(train.images, train.tags)
    assert model.preset_.appearance.kind == "softmax_appearance"
    assert model.predictor_.unary.terms["appearance"].model.kind == "softmax_appearance"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("step", ["mim.learn_and_calibrate", "outcome.paint"])
def test_an_interrupted_refit_leaves_the_old_model_whole(quick, train, monkeypatch, step):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    model = quick(GMIM, n_candidates=2).fit(train.images, train.tags)
    before = dict(vars(model))
    monkeypatch.setattr(f"mimseg.estimators.{step}", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(train.images[:9], [[f"other {name}" for name in row] for row in train.tags[:9]])
    assert vars(model).keys() == before.keys()
    assert all(value is before[name] for name, value in vars(model).items())


def test_results_can_be_pickled(model, unseen):
    images = unseen.images[:2]
    for results in (
        model.masks_,
        model.salience_,
        model.predict(images),
        model.predict_proba(images),
    ):
        assert np.array_equal(pickle.loads(pickle.dumps(results[1:]))[0], results[1])
    assert pickle.loads(pickle.dumps(model.segment(images)))[1].confidence > 0
