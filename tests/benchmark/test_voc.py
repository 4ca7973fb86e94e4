import json
import shutil

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from mimseg.benchmark import load_benchmark
from mimseg.cli._app import app
from mimseg.datasets import make_scenes
from mimseg.io import read_mask, read_origin
from mimseg.io.formats.voc import VOC_CLASSES
from mimseg.metrics import evaluate

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

AP = "AP of objects at IoU 0.5"
NUMBERS = {"balloon": 1, "boat": 4, "sheep": 17, "house": 20}
STEMS = [f"2008_{i:06}" for i in range(18)]
TRAIN_AUG, TRAIN, VAL = STEMS[:14], STEMS[8:14], STEMS[14:]


@pytest.fixture
def root(tmp_path):
    """Generated scenes in the layout of VOC 2012, with SBD's masks and DeepLab's list."""
    voc, scenes = tmp_path / "VOCdevkit/VOC2012", make_scenes(len(STEMS), 0, size=(32, 40))
    for name in ("Annotations", "JPEGImages", "SegmentationClass", "SegmentationClassAug"):
        (voc / name).mkdir(parents=True)
    numbers = np.uint8([NUMBERS.get(name, 0) for name in scenes.classes])
    for stem, image, mask in zip(STEMS, scenes.images, scenes.masks, strict=True):
        truth = numbers[mask]
        names = [VOC_CLASSES[k] for k in np.unique(truth) if k]
        objects = "".join(f"<object><name>{name}</name></object>" for name in names)
        (voc / f"Annotations/{stem}.xml").write_text(f"<annotation>{objects}</annotation>")
        Image.fromarray(image).save(voc / f"JPEGImages/{stem}.jpg")
        Image.fromarray(0 * truth).save(voc / f"SegmentationClassAug/{stem}.png")
        truth[0] = 255
        if stem in TRAIN + VAL:
            Image.fromarray(truth).save(voc / f"SegmentationClass/{stem}.png")
    lines = [f"/JPEGImages/{stem}.jpg /SegmentationClassAug/{stem}.png" for stem in TRAIN_AUG]
    for folder, name, listed in (
        ("Main", "train", STEMS[:1]),
        ("Segmentation", "train", TRAIN),
        ("Segmentation", "val", VAL),
        ("Segmentation", "train_aug", lines),
    ):
        (voc / "ImageSets" / folder).mkdir(parents=True, exist_ok=True)
        (voc / f"ImageSets/{folder}/{name}.txt").write_text("\n".join(listed))
    return voc


def stems(data):
    return [name.removesuffix(".jpg") for name in data.names]


def run(root, *options):
    line = [
        "benchmark",
        "voc",
        root.parents[1],
        "--study",
        "mim",
        "--features",
        "classical",
        "--seeds",
        1,
        "--quiet",
        *options,
    ]
    return CliRunner().invoke(app, list(map(str, line)))


def test_the_papers_protocol(root):
    setup = load_benchmark("voc", root)
    assert (stems(setup.train), stems(setup.test)) == (TRAIN_AUG, VAL)
    assert setup.settings == {"background": True}
    scored = setup.train[setup.train.masked]
    assert stems(scored) == TRAIN
    for stem, mask in zip(TRAIN, scored.masks, strict=True):
        assert (mask == read_mask(root / f"SegmentationClass/{stem}.png")).all()
    assert stems(load_benchmark("voc", root, train_split=True).train) == TRAIN


def test_validation_needs_neither_val_nor_sbd(root):
    (root / "ImageSets/Segmentation/val.txt").unlink()
    shutil.rmtree(root / "SegmentationClassAug")
    setup = load_benchmark("voc", root, validation=True)
    assert (stems(setup.train), stems(setup.test), setup.train.masked) == (STEMS[:8], TRAIN, [])


def test_splits_that_overlap_are_refused(root):
    with pytest.raises(ValueError, match="--train-split cannot"):
        load_benchmark("voc", root, validation=True, train_split=True)
    with pytest.raises(ValueError, match="for voc alone"):
        load_benchmark("msrc21", root, train_split=True)
    (root / "ImageSets/Segmentation/train_aug.txt").write_text("\n".join(STEMS))
    with pytest.raises(ValueError, match="4 photos of val"):
        load_benchmark("voc", root)
    (root / "ImageSets/Segmentation/train_aug.txt").write_text("\n".join(TRAIN))
    with pytest.raises(ValueError, match="none can be held out"):
        load_benchmark("voc", root, validation=True)


def test_objects_are_scored_where_they_are_numbered(root):
    assert not json.loads(run(root, "--json").stdout)["details"][0].keys() & {AP}
    shutil.copytree(root / "SegmentationClass", root / "SegmentationObject")
    [details] = json.loads(run(root, "--json").stdout)["details"]
    assert 0 <= details[AP] <= 1 and details["Objects, as a share of the true number"] > 0


def test_the_written_masks_score_what_the_tables_say(root, tmp_path):
    out = tmp_path / "out"
    row = json.loads(run(root, "--masks", out, "--json").stdout)
    assert sorted(path.stem for path in (out / "train").iterdir()) == TRAIN_AUG
    assert (out / "classes.txt").read_text().split() == list(VOC_CLASSES)
    for folder, scored, key in (("train", TRAIN, "training"), ("val", VAL, "test")):
        found, truth = (
            [read_mask(parent / f"{stem}.png") for stem in scored]
            for parent in (out / folder, root / "SegmentationClass")
        )
        assert evaluate(found, truth, VOC_CLASSES).as_dict()["classes"] == row[key][0]["classes"]
    path = out / f"val/{VAL[0]}.png"
    with Image.open(path) as image:
        colours = np.reshape(image.getpalette(), (-1, 3))[[0, 1, 15, 20, 255]].tolist()
    assert colours == [[0, 0, 0], [128, 0, 0], [192, 128, 128], [0, 64, 128], [224, 224, 192]]
    assert read_origin(path).state == "intact"

    table = run(root, "--masks", out).stdout  # its own masks are replaced
    test, training = (
        100 * row[key][0]["classes"]["background"]["iou"] for key in ("test", "training")
    )
    assert "\n| IoU | MIM | MIM, training masks |\n" in table
    assert f"\n| background | {test:.1f} | {training:.1f} |\n" in table


def test_masks_that_cannot_be_written_are_refused_before_the_fit(root, tmp_path):
    (tmp_path / "out/val").mkdir(parents=True)
    mine = shutil.copy(root / f"SegmentationClass/{VAL[0]}.png", tmp_path / "out/val")
    before = read_mask(mine)
    for options, message in (((), "would be lost"), (("--study", "gmim"), "with one --study")):
        result = run(root, "--masks", tmp_path / "out", *options)
        assert message in str(result.exception) and not result.stdout
    assert (read_mask(mine) == before).all()
