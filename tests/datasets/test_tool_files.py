"""The finer points of YOLO, CVAT and Label Studio. `test_other_tools` has their own packages."""

import numpy as np
import pytest

from mimseg import io, load_dataset

BOX, TRIANGLE = "1 0.5 0.5 0.5 0.4\n", "0 0 0 0.5 0 0 0.5\n"


@pytest.mark.parametrize(
    ("photo", "label", "names"),
    [
        ("images/train/a.jpg", "labels/train/a.txt", "data.yaml"),
        ("train/images/a.jpg", "train/labels/a.txt", "data.yaml"),
        ("images/a.jpg", "labels/a.txt", "classes.txt"),
        ("a.jpg", "a.txt", "classes.txt"),
    ],
)
def test_yolo_layouts(put, tmp_path, photo, label, names):
    put(photo), put(label, BOX + TRIANGLE)
    put(names, "train: x\nnames: [no, dog]" if names == "data.yaml" else "no\ndog\n")
    data = load_dataset(tmp_path)
    assert data.tags == [("dog", "no")] and data.boxes == [[("dog", 10, 9, 30, 21)]]
    assert [(each.name, each.box) for each in data.instances[0]] == [("no", (0, 0, 21, 16))]
    assert data.class_list == (None, "no", "dog")


def test_a_yolo_photo_without_labels_is_empty_only_in_a_labelled_split(put, tmp_path):
    for name in ("test/d", "train/a", "train/b", "train/c"):
        put(f"images/{name}.jpg")
    put("labels/train/a.txt", BOX), put("labels/train/b.txt", "")
    put("data.yaml", "train: images/train\nnames: {0: cat, 1: dog}")
    assert load_dataset(tmp_path).tags == [None, ("dog",), (), ()]


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_a_yolo_description_may_have_any_line_ending(put, tmp_path, ending):
    put("images/a.jpg"), put("labels/a.txt", "1 0.5 0.5 0.1 0.1")
    put("pets.yaml", ending.join(["# pets", "train: images", "names: [cat, dog]"]))
    assert load_dataset(tmp_path).tags == [("dog",)]


@pytest.mark.parametrize(
    ("name", "names"), [("data.yaml", "names: {0: cat, 2: dog}"), ("classes.txt", "0: cat\n2: dog")]
)
def test_a_yolo_object_whose_number_the_list_skips_is_refused(put, tmp_path, name, names):
    put("images/a.jpg"), put("labels/a.txt", "2 0.5 0.5 0.1 0.1"), put(name, names)
    assert load_dataset(tmp_path).tags == [("dog",)]
    put("labels/a.txt", "1 0.5 0.5 0.1 0.1")
    with pytest.raises(ValueError, match="line 1: class 1 is not among the 2 that are named"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2 0.5 0.5 0.1 0.1", "line 2: class 2 is not among"),
        ("0 20 15 10 10", "shares of the photo's size"),
        ("0 0,5 0,5 0,1 0,1", "expected numbers"),
    ],
)
def test_bad_yolo_lines_are_named(put, tmp_path, line, message):
    put("images/a.jpg"), put("labels/a.txt", BOX + line), put("data.yaml", "names: [cat, dog]")
    with pytest.raises(ValueError, match=message):
        load_dataset(tmp_path)


def test_yolo_splits_follow_folders_and_never_change(tmp_path):
    def splits(folder, names):
        masks, images = np.zeros((len(names), 4, 4), int), np.zeros((len(names), 4, 4, 3), "u1")
        io.export(tmp_path / folder, names, masks, ["cat"], images=images, formats=["yolo"])
        found = list((tmp_path / folder / "yolo/images").rglob("*.jpg"))
        assert len(found) == len({path.name for path in found})
        return {path.name: path.parent.name for path in found}

    named = splits("a", ["train/a.jpg", "valid/b.jpg", "test/c.jpg"])
    assert named == {"a.jpg": "train", "b.jpg": "val", "c.jpg": "test"}
    names = [f"{i}.jpg" for i in range(40)]
    few = splits("b", names[:2])
    assert sorted(few.values()) == ["train", "val"]
    many = splits("b", names)
    assert few.items() <= many.items() and 4 <= [*many.values()].count("val") <= 14


def test_cvat_shapes(put, tmp_path):
    for name in "abc":
        put(f"{name}.jpg")
    shapes = """
        <polygon label="cat" points="5,5;15,5;15,15;5,15" z_order="2"/>
        <polygon label="dog" points="0,0;10,0;10,10;0,10" z_order="1" group_id="1"/>
        <mask label="dog" rle="0, 4" left="30" top="0" width="2" height="2" group_id="1"/>
        <box label="hat" xtl="20" ytl="20" xbr="30" ybr="24" rotation="90"/>
        <points label="fly" points="1,20;2,25"/> <tag label="night"/>"""
    images = zip("abc", (shapes, "", '<tag label="background"/>'), strict=True)
    body = "".join(f'<image name="{n}.jpg" width="40" height="30">{s}</image>' for n, s in images)
    put("annotations.xml", f"<annotations><version>1.1</version>{body}</annotations>")
    data = load_dataset(tmp_path)
    assert data.tags == [("cat", "dog", "fly", "hat", "night"), None, ()]
    assert {each.name: each.area for each in data.instances[0]} == {"cat": 100, "dog": 79}
    assert data.boxes[0] == [("hat", 23, 17, 27, 27)]
    assert data.points[0] == [("fly", 1, 20), ("fly", 2, 25)]
    put("annotations.xml", '<annotations><version>1.1</version><track id="0"/></annotations>')
    with pytest.raises(ValueError, match="CVAT for images"):
        load_dataset(tmp_path)


def answer(name, **fields):
    return {"result": [{"type": "choices", "value": {"choices": [name]}}], **fields}


def test_which_answer_of_label_studio_counts(put, tmp_path):
    tasks = {
        "https://example.org/photos/a.jpg?token=1": [answer("cat", ground_truth=True), answer("x")],
        "/data/local-files/?d=photos/b%20b.jpg": [answer("x"), answer("dog")],
        "/data/upload/1/0a1b2c3d-c_c.jpg": [answer("cat"), answer("x", was_cancelled=True)],
        "d.jpg": [{"result": []}],
        "e.jpg": [],
    }
    for name in ("a", "b b", "c c", "d", "e"):
        put(f"photos/{name}.jpg")
    records = [
        {"data": {"picture": address}, "annotations": answers, "predictions": [answer("x")]}
        for address, answers in tasks.items()
    ]
    put("export.json", records)
    assert load_dataset(tmp_path).tags == [("cat",), ("dog",), ("cat",), (), None]


def test_label_studio_shapes_with_their_labels_apart(put, tmp_path):
    size = {"original_width": 40, "original_height": 30}
    square = {"points": [[0, 0], [25, 0], [25, 50], [0, 50]]}
    results = [
        {"id": "p", "type": "polygon", "value": square, **size},
        {"id": "p", "type": "labels", "value": square | {"labels": ["cat"]}, **size},
        {"id": "k", "value": {"x": 50, "y": 50, "width": 1, "keypointlabels": ["dog"]}, **size},
        {"type": "relation", "from_id": "p", "to_id": "k"},
    ]
    put("a.jpg")
    put("export.json", [{"data": {"image": "a.jpg"}, "annotations": [{"result": results}]}])
    data = load_dataset(tmp_path)
    assert [(each.name, each.area) for each in data.instances[0]] == [("cat", 150)]
    assert data.points == [[("dog", 20, 15)]]
