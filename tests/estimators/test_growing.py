"""Adding photos and classes to a fitted model."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mimseg
from mimseg.cli._app import app
from mimseg.datasets import make_scenes
from mimseg.datasets.example import save_example
from mimseg.io import number_classes, read_class_list
from mimseg.learning import exemplars
from mimseg.metrics import evaluate

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def parts():
    """Scenes without boats, ten with boats, and others to score."""
    data = make_scenes(110, 2, size=(48, 64))
    boats = np.array(["boat" in names for names in data.tags[:70]])
    return data[:70][~boats], data[:70][boats][:10], data[70:]


@pytest.fixture(scope="module")
def base(quick, parts):
    return quick().fit(parts[0].images, parts[0].tags)


@pytest.fixture(scope="module")
def grown(base, parts):
    return copy.copy(base).grow(parts[1].images, parts[1].tags)


def ious(model, data):
    scores = evaluate(model.predict(data.images), data.masks, model.classes_, data.classes)
    boat = data.classes.index("boat")
    return scores.ious[boat], np.nanmean(np.delete(scores.ious, boat))


def test_a_class_is_added_last_and_the_others_are_kept(base, grown, parts, quick):
    old, new, unseen = parts
    assert grown.classes_.tolist() == [*base.classes_, "boat"]
    assert len(grown.masks_) == len(grown.tags_) == len(new)
    assert max(i for look in grown.looks(20) for i, _, _ in look.points) < len(new)
    whole = quick().fit([*old.images, *new.images], old.tags + new.tags)
    (boat, others), (_, before), (best, _) = (ious(m, unseen) for m in (grown, base, whole))
    assert boat > 0.85 * best > 0.1 and others > before - 0.01
    assert not hasattr(grown, "salience_") and hasattr(base, "salience_")


def test_a_saved_model_grows_alike_and_again(base, grown, parts, alike, tmp_path):
    base.save(tmp_path / "model")
    model = mimseg.load(tmp_path / "model", n_jobs=2, verbose=False)
    assert alike(model.grow(parts[1].images, parts[1].tags), grown)
    model.save(tmp_path / "model")
    model = mimseg.load(tmp_path / "model", verbose=False).grow(parts[1].images[:1], [["anchor"]])
    assert model.classes_.tolist() == [*grown.classes_, "anchor"]


def test_an_added_class_counts_as_usual_however_few_its_photos(base, parts):
    def frequencies(model):
        return model.predictor_.unary.terms["prior"].model.frequencies

    usual = np.median(frequencies(base))
    model = copy.copy(base).grow(parts[1].images[:2], parts[1].tags[:2])
    assert frequencies(model)[-1] == pytest.approx(usual) and usual > 4 / len(parts[0])
    model.grow(parts[0].images[:2], parts[0].tags[:2])
    assert frequencies(model)[-1] == pytest.approx(usual)


def test_more_photos_improve_a_small_model(quick, parts, accuracy):
    model = quick().fit(parts[0].images[:8], parts[0].tags[:8])
    before = accuracy(model, parts[2], predict=True)
    model.grow(parts[0].images[8:], parts[0].tags[8:])
    assert accuracy(model, parts[2], predict=True) > before + 0.05


def test_the_old_classes_explain_what_the_new_tags_leave_out(base, parts, accuracy):
    assert accuracy(copy.copy(base).grow(parts[1].images, [["boat"]] * 10), parts[1]) > 0.75


def test_masks_and_tables_are_matched_by_name(base, parts):
    new = parts[1][:3]
    classes, masks = new.classes[::-1], [len(new.classes) - 1 - mask for mask in new.masks]
    table = np.array([[name in names for name in classes] for names in new.tags])
    model = copy.copy(base).grow(new.images, table, masks=masks, classes=classes)
    assert model.classes_[:-1].tolist() == base.classes_.tolist()
    assert np.array_equal(model.classes_[model.masks_[0]], np.array(new.classes)[new.masks[0]])


def test_a_new_background_renumbers_nothing(base, parts):
    points = [[("background", 0, 0)]]
    model = copy.copy(base).grow(parts[1].images[:1], [["boat"]], points=points)
    numbered = number_classes(model.classes_, model.class_list_)
    assert model.background_ and numbered == [*base.classes_, "background", "boat"]


def test_a_tiled_model_grows(quick, parts):
    model = quick(tiled=True, tile_size=32).fit(parts[0].images[:4], parts[0].tags[:4])
    model.grow(parts[1].images[:2], parts[1].tags[:2])
    assert "boat" in model.classes_ and model.masks_[1].shape == (48, 64)


def test_a_failed_call_changes_nothing(base, parts):
    before = vars(base).copy()
    with pytest.raises(ValueError, match="2 entries"):
        base.grow(parts[1].images, [["boat"]] * 2)
    assert all(vars(base)[name] is value for name, value in before.items())
    with pytest.raises(ValueError, match="not fitted"):
        mimseg.MIM().grow(parts[1].images, parts[1].tags)


def test_exemplars_are_bounded_and_stand_for_whole_photos(quick, train, monkeypatch):
    monkeypatch.setattr(exemplars, "_MAX_BYTES", 100_000)
    kept = (model := quick().fit(train.images, train.tags)).exemplars_
    assert kept.descriptors.packed.nbytes < 105_000 and len(kept.tags) < len(train)
    assert kept.tags.any(axis=0).sum() >= len(model.classes_) - 1
    np.testing.assert_allclose(np.add.reduceat(kept.areas, kept.offsets[:-1]), 1, rtol=1e-4)


@given(st.integers(1, 300), st.integers(1, 9), st.integers(0, 99))
def test_nibbles_are_within_half_a_level(n, depth, seed):
    values = np.random.default_rng(seed).normal(size=(n, depth)).astype(np.float32)
    errors = np.abs(exemplars.Nibbles.of(values).unpack() - values)
    assert (errors <= np.ptp(values, axis=0) / 30 + 1e-5).all()


def test_the_command_line_keeps_the_numbers(parts, tmp_path, monkeypatch):
    def fit(line):
        app(["fit", "-q", *line.split()], standalone_mode=False)
        return read_class_list(tmp_path / line.split()[-1] / "classes.txt").names

    monkeypatch.chdir(tmp_path)
    for name, data in (("old", parts[0][:8]), ("new", parts[1][:3])):
        save_example(tmp_path / name, data, data[:1])
    old = fit("old/photos --tags old/tags.csv --features classical --method mim --masks-out a")
    (tmp_path / "new/photos/classes.txt").write_text("boat\nwater\n")
    line = "new/photos --tags new/tags.csv --grow model.mimseg"
    new = fit(f"{line} -o grown.mimseg --report page.html --masks-out b")
    assert new[: len(old)] == old and "boat" in new[len(old) :]
    for refused, message in (("", "input"), ("-o x --background yes", "keeps the model's")):
        with pytest.raises((ValueError, OSError), match=message):
            fit(f"{line} {refused} --masks-out c")
