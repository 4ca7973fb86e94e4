import pickle
import warnings

import numpy as np
import pytest
import tifffile

import mimseg
from mimseg.datasets import Dataset
from mimseg.estimators import predicting
from mimseg.io import limits
from mimseg.metrics import evaluate
from mimseg.report import render_report
from mimseg.results import Refiner

CLASSES = ["field", "lake", "town"]
COLOURS = np.array([[60, 160, 60], [40, 70, 200], [200, 90, 80]])

pytestmark = pytest.mark.filterwarnings("ignore:Classical features learned", "ignore:Tagged on")


def land(seed, size, classes=(0, 1, 2)):
    """Return an aerial picture of patches about 40 pixels wide, and its mask."""
    rng = np.random.default_rng(seed)
    n = max(3, size[0] * size[1] // 1600)
    centres, labels = rng.random((n, 2)) * size, rng.permutation(np.resize(classes, n))
    distances = np.square(np.indices(size).T[..., None, :] - centres).sum(axis=-1)
    mask = labels[distances.argmin(axis=-1).T].astype(np.int16)
    picture = COLOURS[mask] + rng.normal(0, 12, (*size, 3))
    return picture.clip(0, 255).astype(np.uint8), mask


def tags_of(mask):
    return [CLASSES[k] for k in np.unique(mask)]


def accuracy(model, masks, truth):
    return evaluate(masks, truth, model.classes_.tolist(), CLASSES).pixel_accuracy


@pytest.fixture(scope="module")
def patches():
    pairs = [land(seed, (48, 48), np.roll([0, 1, 2], seed)[:2]) for seed in range(24)]
    return [picture for picture, _ in pairs], [tags_of(mask) for _, mask in pairs]


@pytest.fixture(scope="module")
def tiled(quick, patches):
    return quick(tiled=True, background=False).fit(*patches)


@pytest.fixture(scope="module")
def large():
    return land(99, (150, 260))


def test_a_large_picture_is_cut_at_the_scale_that_was_learned(quick, patches, tiled, large):
    picture, truth = large
    whole = quick(background=False).fit(*patches)
    with pytest.warns(UserWarning, match=r"260 x 150 .* 48 x 48 .*tiled=True"):
        shrunk = accuracy(whole, whole.predict([picture]), [truth])
    with warnings.catch_warnings(action="error"):
        whole.predict([picture])  # the hint comes once
        mask = tiled.predict([picture])[0]
    assert accuracy(tiled, [mask], [truth]) > max(shrunk, 0.97)
    assert (whole.set_params(tiled=True).predict([picture])[0] == mask).all()


def test_photos_of_many_sizes_give_no_hint_and_no_scale(quick, patches, large):
    pictures, tags = patches
    model = quick().fit([land(0, (90, 90))[0], *pictures], [CLASSES, *tags])
    with warnings.catch_warnings(action="error"):
        model.predict([large[0]])
    with pytest.raises(ValueError, match="Fit it again with tiled=True"):
        model.set_params(tiled=True).predict([large[0]])


def test_the_results_for_a_picture_agree_with_each_other(tiled, large, tmp_path):
    pictures = [large[0], large[0][:48, :48], large[0][:20, :130], large[0][:1, :1]]
    results = tiled.segment(pictures)
    for picture, result in zip(pictures, results, strict=True):
        assert result.mask().shape == picture.shape[:2]
        assert (result.proba().argmax(axis=2) == result.mask()).all()
        assert np.allclose(result.proba().sum(axis=2), 1, atol=1e-4)
        assert 0.5 < result.confidence <= 1.0001
    assert accuracy(tiled, results.masks[2:3], [large[1][:20, :130]]) > 0.9
    tiled.save(tmp_path / "model.mimseg")
    loaded = mimseg.load(tmp_path / "model.mimseg", n_jobs=2, verbose=False)
    for same in (loaded.segment(pictures), pickle.loads(pickle.dumps(results))):
        assert all(map(np.array_equal, same.probas, results.probas, strict=True))
    assert len(tiled.predict([])) == 0


def test_tags_and_superpixels_of_a_large_picture(quick, patches, tiled, large):
    picture, truth = large
    assert set(np.unique(tiled.predict([picture], [["field", "town"]])[0])) == {0, 2}
    cells = np.arange(15 * 26).reshape(15, 26).repeat(10, axis=0).repeat(10, axis=1)
    model = quick(tiled=True, background=False, refine=False).fit(*patches)
    mask = model.predict([picture], superpixels=[cells])[0]
    assert accuracy(model, [mask], [truth]) > 0.8
    assert (np.ptp(mask.reshape(15, 10, 26, 10), axis=(1, 3)) == 0).mean() > 0.9


@pytest.mark.parametrize("kind", ["tags", "points", "boxes", "masks"])
def test_learning_from_large_pictures(quick, large, tmp_path, kind):
    present = [np.roll([0, 1, 2], i)[: 2 if kind in ("tags", "boxes") else 3] for i in range(6)]
    pictures, masks = zip(*(land(i, (100, 130), c) for i, c in enumerate(present)), strict=True)
    tags, spots = list(map(tags_of, masks)), np.random.default_rng(0).integers(0, 100, (12, 2))

    def box(mask, k):
        rows, columns = np.nonzero(mask == k)
        return CLASSES[k], columns.min(), rows.min(), columns.max() + 1, rows.max() + 1

    known = {
        "tags": {"tags": tags},
        "points": {"points": [[(CLASSES[m[y, x]], x, y) for x, y in spots] for m in masks]},
        "boxes": {"tags": tags, "boxes": [[box(m, m.max())] for m in masks]},
        "masks": {"masks": masks, "classes": CLASSES},
    }[kind]
    model = quick(tiled=True, tile_size=48, background=False).fit(pictures, **known)
    assert accuracy(model, model.masks_, masks) > (0.9999 if kind == "masks" else 0.95)
    assert accuracy(model, model.predict([large[0]]), [large[1]]) > 0.95
    assert model.tags_.shape == (6, 3)
    points = [(look.name, *point) for look in model.looks(4) for point in look.points]
    assert bool(points) == (kind != "masks")
    assert all(name == CLASSES[model.masks_[i][int(y), int(x)]] for name, i, x, y in points)
    for found in model.instances_[0]:
        assert (model.masks_[0][found.mask] == CLASSES.index(found.name)).mean() > 0.9
    assert model.salience_[5].shape == (100, 130)
    assert all(image < 6 for image, _, _ in model.neighbours(5, 100))
    model.save(tmp_path / "model.mimseg")
    assert all(
        map(
            np.array_equal,
            mimseg.load(tmp_path / "model.mimseg").masks_,
            model.masks_,
            strict=True,
        )
    )
    if kind == "tags":
        data = Dataset(list("abcdef"), pictures, tags, masks, CLASSES)
        assert b"lake" in render_report(model, data, training=True)


@pytest.mark.parametrize(
    ("sizes", "tile"),
    [
        ([(60, 80)] * 3, (60, 80)),
        ([(48, 48), (48, 48), (120, 99)], (48, 48)),
        ([(40, 140)], (40, 64)),
    ],
)
def test_the_size_of_a_tile_follows_the_training_pictures(quick, sizes, tile):
    pictures, masks = zip(*(land(i, size) for i, size in enumerate(sizes)), strict=True)
    model = quick(tiled=True, max_side=64).fit(pictures, masks=masks, classes=CLASSES)
    assert model.pipeline_.tile == tile
    picture, truth = land(9, (130, 100))
    assert accuracy(model, model.predict([picture]), [truth]) > 0.8


class Rarest(Refiner):
    def __call__(self, photo, probabilities):
        return -probabilities


def test_a_slow_refiner_runs_on_the_tiles(quick, patches, large):
    model = quick(tiled=True, background=False, refine=Rarest()).fit(*patches)
    mask = model.predict([large[0]])[0]
    assert accuracy(model, [mask], [large[1]]) < 0.9
    assert (np.vstack(list(model.predict_rows(large[0]).rows)) == mask).all()


def test_bad_settings(quick, patches):
    with pytest.raises(ValueError, match="needs tiled=True"):
        quick(tile_size=64).fit(*patches)
    with pytest.raises(ValueError, match="tiled must be"):
        quick(tiled=224).fit(*patches)
    with pytest.raises(ValueError, match="overlap"):
        quick(tiled=True).fit(*patches).set_params(overlap=1).predict(patches[0])


def test_a_file_is_predicted_window_by_window(quick, patches, tiled, tmp_path, monkeypatch):
    picture = np.rint(land(5, (600, 70))[0] * (4095 / 255)).astype(np.uint16)
    picture[500:, 40:] = 0
    options = {"tile": (64, 64), "extratags": [(42113, "s", 0, "0", True)], "photometric": "rgb"}
    tifffile.imwrite(path := tmp_path / "scene.tif", picture, **options)
    expected = tiled.predict([path], [["lake", "town"]])[0]
    expected[500:, 40:] = -1
    monkeypatch.setattr(limits, "MAX_PIXELS", 10_000)
    monkeypatch.setattr(predicting, "_PREDICTED_AT_ONCE", 5)
    with pytest.raises(ValueError, match="predict_file"):
        tiled.predict([path])
    tiled.predict_file(path, output := tmp_path / "mask.tif", ["lake", "town"])
    assert (tifffile.imread(output).astype(np.int8) == expected).all()
    with pytest.raises(FileExistsError, match="is an input"):
        tiled.predict_file(path, path, overwrite=True)
    with pytest.raises(ValueError, match=r"ends in \.tif"):
        tiled.predict_file(path, tmp_path / "mask.png")
    with pytest.raises(ValueError, match="tiled=True"):
        quick().fit(*patches).predict_file(path, output)


def test_a_tag_on_a_small_part_of_a_slide_is_found(quick):
    def slide(seed):
        picture, mask = land(seed, (120, 156), [0, 1])
        if seed % 2:
            y, x = np.random.default_rng(seed).integers(0, 90, 2)
            picture[y : y + 30, x : x + 30] = land(seed, (30, 30), [2])[0]
            mask[y : y + 30, x : x + 30] = 2
        return picture, mask == 2

    pictures, lesions = zip(*map(slide, range(8)), strict=True)
    model = quick(features=lambda photo: photo[::2, ::2] / 255, tiled=True, tile_size=48)
    model.fit(pictures, [["lesion"] * (i % 2) for i in range(8)])
    assert model.classes_.tolist() == ["lesion", "background"]
    assert model.tags_[:, 0].tolist() == [False, True] * 4
    picture, lesion = slide(9)
    for found, true in (
        (np.equal(model.masks_, 0), lesions),
        (model.predict([picture])[0] == 0, lesion),
    ):
        assert (found & true).sum() / (found | true).sum() > 0.7
    [whole] = model.instances([picture])[0]  # one object, although several tiles hold it
    assert (whole.mask & lesion).sum() / (whole.mask | lesion).sum() > 0.7
