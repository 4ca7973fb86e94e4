import json
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from mimseg import MIM
from mimseg.benchmark import STUDIES, Benchmark, Row, alpha_ablation, load_benchmark, variations
from mimseg.cli._app import app
from mimseg.cli.benchmark import Study
from mimseg.datasets import make_scenes
from mimseg.datasets.published import MSRC_COLOURS
from mimseg.metrics import evaluate

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SETTINGS = {
    "features": "classical",
    "n_superpixels": 12,
    "n_rounds": 1,
    "n_jobs": 1,
    "verbose": False,
}
N_ROWS = {"baselines": 6, "parts": 5, "supervision": 5, "forgotten": 2, "objects": 3, "crowded": 2}
SHORT = [name for name in STUDIES if name != "background"]


@pytest.fixture(scope="module")
def scenes():
    return make_scenes(24, 0, size=(32, 40))


@pytest.fixture(scope="module")
def setup(scenes):
    # A feature map of plain colours keeps the many fits short.
    return Benchmark(scenes[:14], scenes[14:], SETTINGS | {"features": lambda photo: photo / 255})


@pytest.mark.parametrize("name", SHORT)
def test_each_study_yields_its_rows(setup, name):
    rows = list(STUDIES[name](setup))
    assert len({row.name for row in rows}) == len(rows) == N_ROWS.get(name, 1)
    for row in rows:
        assert row.markdown().count("|") == Row.HEADER.count("|") / 2
        assert "nan" not in row.markdown()
        assert json.loads(json.dumps(row.as_dict()))["name"] == row.name
        if row.name in ("All masks", "Fully supervised", "Objects only, from full masks"):
            assert row.training[0].pixel_accuracy == 1


def test_the_background_study_scores_auto_as_a_fit_of_its_own_would(setup):
    auto, *declared = islice(STUDIES["background"](setup), 3)
    assert [len(row.test) for row in (auto, *declared)] == [5] * 3 and "nan" not in auto.markdown()
    model = MIM(random_state=0, **setup.settings).fit(setup.train.images, setup.train.tags)
    same = MIM(random_state=0, background=model.background_, **setup.settings)
    same.fit(setup.train.images, setup.train.tags)
    assert same.predictor_.fingerprint == model.predictor_.fingerprint
    masks, classes = model.predict(setup.test.images), model.classes_.tolist()
    expected = evaluate(masks, setup.test.masks, classes, setup.test.classes).mean_iou
    assert auto.test[0].mean_iou == expected != declared[model.background_].test[0].mean_iou


def test_a_row_is_the_mean_and_spread_of_plain_fits(setup):
    train, test, accuracies = setup.train, setup.test, []
    for seed in (3, 4):
        model = MIM(random_state=seed, **setup.settings).fit(train.images, train.tags)
        masks = model.predict(test.images)
        scores = evaluate(masks, test.masks, model.classes_.tolist(), test.classes)
        accuracies.append(100 * scores.per_class_accuracy)
    [row] = STUDIES["mim"](replace(setup, seeds=(3, 4)))
    expected = f"| MIM | {np.mean(accuracies):.1f} ± {np.std(accuracies, ddof=1):.1f} |"
    assert row.markdown().startswith(expected)


def test_the_alpha_ablation(setup, tmp_path):
    unrefined = replace(setup, settings=setup.settings | {"refine": False})
    rows = list(alpha_ablation(unrefined, tmp_path / "plot.png", n_candidates=3))
    accuracies = np.reshape([row.training[0].per_class_accuracy for row in rows], (2, 4))
    _, equal, by_labels, balanced = accuracies.T
    assert (by_labels == accuracies.max(axis=1)).all() and (balanced >= equal).all()
    assert "rank correlation" in rows[0].note
    assert Image.open(tmp_path / "plot.png").format == "PNG"


def test_points_and_boxes_come_from_the_masks(scenes):
    shapes = variations.points_and_boxes(scenes, np.random.default_rng(0))
    for mask, tags, points, boxes in zip(scenes.masks, scenes.tags, *shapes, strict=True):
        names = np.array(scenes.classes)[mask]
        assert sorted(name for name, x, y in points if names[y, x] == name) == list(tags)
        covered = np.zeros(mask.shape, bool)
        for name, x0, y0, x1, y1 in boxes:
            covered[y0:y1, x0:x1] |= names[y0:y1, x0:x1] == name
        assert covered.all()


def test_shares_of_masks_and_tags_are_kept(scenes):
    rng = np.random.default_rng(0)
    assert sum(mask is not None for mask in variations.some_masks(scenes, 0.25, rng)) == 6
    kept = variations.forget_tags(scenes, 0.2, rng)
    assert all(set(few or ()) <= set(tags) for few, tags in zip(kept, scenes.tags, strict=True))
    assert 0.7 < sum(len(few or ()) for few in kept) / sum(map(len, scenes.tags)) < 0.9


def test_stuff_becomes_background(scenes):
    objects = variations.objects_only(scenes)
    assert objects.classes == ["house", "balloon", "sheep", "boat", "background"]
    for mask, tags in zip(objects.masks, objects.tags, strict=True):
        assert {objects.classes[k] for k in np.unique(mask)} == {*tags, "background"} and tags


def test_a_benchmark_may_name_its_objects(setup):
    rows = list(STUDIES["objects"](replace(setup, objects=("sheep", "sky"))))
    assert all(set(row.test[0].classes) == {"sheep", "sky", "background"} for row in rows)


def with_masks(data, n):
    """Keep the masks of the last `n` photos."""
    known = [i >= len(data) - n for i in range(len(data))]
    masks = [mask if kept else None for mask, kept in zip(data.masks, known, strict=True)]
    return replace(data, masks=masks, has_mask=known)


@pytest.mark.parametrize("name", SHORT)
@pytest.mark.parametrize("n_masks", [0, 6])
def test_studies_do_with_the_training_masks_that_there_are(setup, name, n_masks):
    study = STUDIES[name](replace(setup, train=with_masks(setup.train, n_masks)))
    if name == "supervision" and not n_masks:
        with pytest.raises(ValueError, match="needs training photos with masks"):
            next(study)
        return
    rows = list(study)
    assert len(rows) == N_ROWS.get(name, 1)
    for row in rows:
        assert row.markdown().count("|") == Row.HEADER.count("|") / 2
        assert bool(row.test) != row.note.startswith("not run")
        assert bool(row.training) == bool(n_masks)
        assert all(scores.counts.sum() <= n_masks * 32 * 40 for scores in row.training)


def test_the_alpha_ablation_with_few_masks_or_none(setup):
    few = replace(setup, train=with_masks(setup.train, 6))
    few.settings = setup.settings | {"refine": False}
    rows = list(islice(alpha_ablation(few, n_candidates=3), 4))
    accuracies = [row.training[0].per_class_accuracy for row in rows]
    assert accuracies[2] == max(accuracies)
    with pytest.raises(ValueError, match="needs training photos with masks"):
        next(alpha_ablation(replace(setup, train=with_masks(setup.train, 0))))


def test_a_collection_that_is_not_crowded_is_refused(setup):
    lonely = replace(setup.train, tags=[tags[:1] for tags in setup.train.tags])
    with pytest.raises(ValueError, match="three of the four commonest"):
        next(STUDIES["crowded"](replace(setup, train=lonely)))


@pytest.fixture(scope="module")
def msrc_folder(scenes, tmp_path_factory):
    """The scenes, in the layout and colours of MSRC-21."""
    root = tmp_path_factory.mktemp("msrc")
    colours = np.array([[*colour.to_bytes(3)] for colour in MSRC_COLOURS.values()], np.uint8)
    (root / "Images").mkdir(), (root / "GroundTruth").mkdir()
    for i, (image, mask) in enumerate(zip(scenes.images, scenes.masks, strict=True)):
        Image.fromarray(image).save(root / f"Images/{i}.bmp")
        Image.fromarray(colours[mask]).save(root / f"GroundTruth/{i}_GT.bmp")
    for name, images in (("Train", range(8)), ("Validation", [8, 9]), ("Test", [10, 11, 12])):
        (root / f"{name}.txt").write_text("".join(f"{i}.bmp\n" for i in images))
    return root


def test_validation_leaves_the_test_images_alone(msrc_folder):
    reporting, choosing = (load_benchmark("msrc21", msrc_folder, flag) for flag in (False, True))
    assert reporting.train.names == choosing.train.names + choosing.test.names
    assert reporting.test.names == ["10.bmp", "11.bmp", "12.bmp"]
    with pytest.raises(ValueError, match="msrc21"):
        load_benchmark("msrc", msrc_folder)


def test_the_command_prints_a_table_or_json(msrc_folder):
    assert set(Study) == {*STUDIES, "alpha"}
    line = ["benchmark", "msrc21", str(msrc_folder), "--features", "classical"]
    line += ["--study", "mim", "--quiet", "--seeds"]
    table = CliRunner().invoke(app, [*line, "1", "--study", "paper"]).stdout
    assert table.startswith(Row.HEADER + "\n| MIM | ") and "\n| MIM, paper preset | " in table
    row = json.loads(CliRunner().invoke(app, [*line, "2", "--json"]).stdout)
    assert (row["name"], len(row["test"]), len(row["training"])) == ("MIM", 2, 2)
