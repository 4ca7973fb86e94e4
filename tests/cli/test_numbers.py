"""Which value each class has in the masks that the command line writes."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

import mimseg
from mimseg.cli import main
from mimseg.datasets.example import save_example
from mimseg.io import read_class_list, read_mask

FIT = "fit photos -o m.mimseg --features classical --method mim --background yes -q -j 1"


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder, scenes = (
        tmp_path_factory.mktemp("cli"),
        mimseg.datasets.make_scenes(12, 0, size=(48, 64)),
    )
    save_example(folder, scenes[2:], scenes[:2])
    return folder


@pytest.fixture
def run(example, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example, tmp_path / "work"))

    def run(line, code=0):
        monkeypatch.setattr(sys, "argv", ["mimseg", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        assert stop.value.code == code

    return run


def listed(folder):
    """Return a folder's class list, once it is seen to name the model's own prediction."""
    names, model = read_class_list(Path(folder, "classes.txt")).names, mimseg.load("m.mimseg")
    if (path := Path(folder, "scene000.png")).exists():
        [expected] = model.predict(["new_photos/scene000.jpg"])
        np.testing.assert_array_equal(np.take(names, read_mask(path)), model.classes_[expected])
    return names


def test_background_is_zero(run):
    run(f"{FIT} --tags tags.csv --masks-out a")
    run("predict m.mimseg new_photos -o b")
    *things, last = mimseg.load("m.mimseg").classes_
    assert listed("a") == listed("b") == [last, *things] and last == "background"


def test_a_class_list_sets_the_numbers_and_stays_with_the_model(run):
    Path("mine.txt").write_text("1: sky\n2: unicorn\n4: grass\n")
    run(f"{FIT} --tags tags.csv --classes mine.txt --masks-out a")
    run("predict m.mimseg new_photos -o b")
    assert listed("a") == listed("b")
    assert listed("b")[:5] == ["background", "sky", "unicorn", None, "grass"]
    Path("other.txt").write_text("grass\nsky\n")
    run("predict m.mimseg new_photos -o c --classes other.txt")
    assert listed("c")[:2] == ["grass", "sky"] and listed("c")[-1] == "background"
    run("predict m.mimseg new_photos -o a --classes other.txt", code=1)  # it would misname others


def test_masks_that_stay_in_the_folder_keep_their_numbers(run):
    run(f"{FIT} --tags tags.csv")
    model = mimseg.load("m.mimseg")
    mimseg.io.export("a", ["old.jpg"], model.masks_[:1], model.classes_)  # as 0.2.0 numbered them
    run("predict m.mimseg new_photos -o a")
    assert listed("a") == model.classes_.tolist()


def test_yolo_labels_go_out_with_the_numbers_that_they_came_with(run):
    Path("photos/data.yaml").write_text("train: .\nnames: [zebra, unseen, ant]\n")
    for i, photo in enumerate(sorted(Path("photos").glob("*.jpg"))):
        photo.with_suffix(".txt").write_text(f"{i % 2 * 2} 0.5 0.5 0.4 0.4\n")
    run(f"{FIT} --masks-out a --also yolo-boxes")
    written = yaml.safe_load(Path("a/yolo-boxes/data.yaml").read_text())
    assert written["names"] == {0: "zebra", 1: "unseen", 2: "ant"}
    assert listed("a") == ["background", "zebra", "unseen", "ant"]


def test_outlined_and_boxed_objects_go_out_as_they_came_in(run):
    Path("drawn/labels").mkdir(parents=True)
    Path("drawn/data.yaml").write_text("train: .\nnames: [sheep]\n")
    halves = "0 0.1 0.1 0.3 0.1 0.3 0.4 0.1 0.4\n0 0.3 0.1 0.5 0.1 0.5 0.4 0.3 0.4\n"
    Path("drawn/labels/scene002.txt").write_text(halves + "0 0.8 0.8 0.2 0.2\n")
    run(f"{FIT} --tags tags.csv --annotations drawn --masks-out a --also coco")
    data = mimseg.load_dataset("photos", False, annotations="a/coco.json")
    sheep = sorted(each.box for each in data.instances[0] if each.name == "sheep")
    first, second, boxed = sheep  # the outlines share the column 19
    assert first[:2] == (6, 5) and second[2:] == (33, 20) and boxed[0] >= 44
