"""A user's own term, extractor, backbone and preset."""

import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest

from mimseg import GMIM, Preset, load, presets
from mimseg.appearance import Candidates, Term
from mimseg.features import Backbone, Description, Extractor
from mimseg.superpixels import pool


@dataclass
class Forbid(Term, kind="test.forbid"):
    """Keeps a class out of the upper half."""

    name: str = "sky"
    which: np.ndarray | None = None

    def fit(self, corpus, constraints, rng, n_jobs):
        return replace(self, which=np.array(constraints.classes) == self.name)

    def costs(self, candidates, n_jobs):
        upper = candidates.per_superpixel(candidates.corpus.column("y") < 0.5)
        return 1000.0 * upper * candidates.per_class(self.which)


@dataclass
class Counting(Term, kind="test.counting"):
    rounds: int = 0
    follows_labels = True

    def refit(self, candidates, targets, rng, n_jobs):
        return replace(self, rounds=self.rounds + 1)

    def costs(self, candidates, n_jobs):
        return 0.0


@dataclass
class MeanColour(Extractor, kind="test.mean_colour"):
    step: int = 1
    distances = {"rgb": "cosine"}  # noqa: RUF012

    def describe(self, photo, regions, given):
        rgb = pool(regions.labels, (photo // self.step * self.step).astype("f")) / 128 - 1
        return Description(rgb.std(axis=0) / np.linalg.norm(rgb.std(axis=0)), {"rgb": rgb})


@dataclass
class Shrink(Backbone, kind="test.shrink"):
    step: int = 2

    def __call__(self, images):
        return [image[:: self.step, :: self.step] / 255 for image in images]


def test_a_term_acts_in_training_and_prediction(model, quick, train, unseen):
    changed = quick(terms=[Forbid("sky")]).fit(train.images, train.tags)
    sky = list(model.classes_).index("sky")
    for masks in (lambda m: m.masks_, lambda m: m.predict(unseen.images)):
        before, after = ((np.array(masks(m))[:, :12] == sky).mean() for m in (model, changed))
        assert before > 0.4 and after < 0.02


def test_a_term_acts_only_in_the_phases_that_it_has_a_weight_for(model, quick, train):
    changed = quick(terms=[Forbid(weights={"prediction": 1})]).fit(train.images, train.tags)
    assert np.array_equal(changed.masks_, model.masks_)
    assert not np.array_equal(changed.predict(train.images), model.predict(train.images))


def test_a_term_that_follows_the_labels_is_refitted_each_round(quick, train):
    terms = [Counting(), Counting(weights={"prediction": 1})]
    fitted = quick(terms=terms, n_rounds=3).fit(train.images, train.tags).predictor_.unary.terms
    assert (fitted["terms[0]"].rounds, fitted["terms[1]"].rounds, terms[0].rounds) == (3, 1, 0)


def test_training_costs_are_the_entries_of_the_prediction_costs(tiny):
    rng, corpus, constraints = np.random.default_rng(0), tiny.corpus, tiny.constraints
    n, n_classes = constraints.allowed.shape
    values = [rng.random(shape, "f") for shape in (n, n_classes, (12, n_classes), (n, n_classes))]

    def total(at):
        rows = at.per_pair(lambda run: values[3][corpus.rows(np.arange(12)[run])], 2)
        return (
            at.per_superpixel(values[0]) + at.per_class(values[1]) + at.per_image(values[2]) + rows
        )

    dense, sparse = (total(Candidates(corpus, constraints.tags, c)) for c in (None, constraints))
    assert np.array_equal(dense[constraints.allowed.nonzero()], sparse)


@pytest.mark.parametrize(
    "settings",
    [
        {"terms": [Forbid("grass")]},
        {"features": MeanColour(4)},
        {"features": Shrink(3)},
        {"preset": replace(presets.CLASSICAL, prior_weight=0.2, terms=(Forbid("water"),))},
    ],
    ids=["term", "extractor", "backbone", "preset"],
)
def test_a_stage_with_a_kind_is_searched_cached_and_saved(
    quick, train, accuracy, alike, tmp_path, settings
):
    def fit(**more):
        return quick(GMIM, n_candidates=2, **settings, **more).fit(train.images, train.tags)

    model = fit(cache_dir=tmp_path / "cache")
    assert accuracy(model, train) > 0.6 and any((tmp_path / "cache").iterdir())
    assert alike(model, fit(cache_dir=tmp_path / "cache")) and alike(model, fit())
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model", verbose=False)
    assert alike(loaded, model) and loaded.fingerprint == model.fingerprint
    assert loaded.preset_.fingerprint == model.preset_.fingerprint


@pytest.mark.parametrize("stage", [MeanColour, Shrink])
def test_other_settings_do_not_read_the_same_cache(quick, train, alike, tmp_path, stage):
    first, second, plain = (
        quick(features=stage(step), cache_dir=folder).fit(train.images, train.tags)
        for step, folder in ((2, tmp_path), (16, tmp_path), (16, None))
    )
    assert alike(second, plain) and first.fingerprint != second.fingerprint


def test_a_file_says_which_stage_must_be_imported_first(quick, train, tmp_path):
    quick(terms=[Forbid()]).fit(train.images, train.tags).save(tmp_path / "model")
    script = "import sys, mimseg; mimseg.load(sys.argv[1])"
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "model"], capture_output=True)
    assert b"'test.forbid' is defined. Import the code" in done.stderr


def test_a_term_without_a_kind_works_but_is_not_saved(quick, train, tmp_path):
    class Unnamed(Forbid):
        pass

    model = quick(terms=[Unnamed()]).fit(train.images, train.tags)
    with pytest.raises(ValueError, match=r"Unnamed.*needs a kind"):
        model.save(tmp_path / "model")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("costs", [np.nan, np.inf, np.ones(7), np.ones((3, 3, 3))])
def test_faulty_costs_are_named(quick, train, costs):
    faulty = type("Faulty", (Term,), {"costs": lambda *_: costs})
    with pytest.raises(ValueError, match=r"Faulty\.costs must return finite numbers"):
        quick(terms=[faulty()]).fit(train.images, train.tags)


def test_the_preset_that_was_used_gives_the_same_model_again(model, quick, train, alike):
    assert model.preset_ == replace(presets.CLASSICAL, n_rounds=2)
    assert alike(quick(preset=model.preset_, n_rounds=None).fit(train.images, train.tags), model)
    assert not alike(quick(preset=Preset(prior_weight=0)).fit(train.images, train.tags), model)


@pytest.mark.parametrize(
    "wrong", [{"balance": 2}, {"n_rounds": 0}, {"prior_weight": -1}, {"terms": ("sky",)}]
)
def test_a_bad_preset_is_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        Preset(**wrong)
