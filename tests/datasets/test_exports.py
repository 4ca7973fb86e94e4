"""Folders as other tools export them are read, or are refused by name."""

import base64
import io
import json
import zlib

import numpy as np
import pytest
from PIL import Image

from mimseg import load_dataset
from mimseg.datasets import find_photos

pytestmark = pytest.mark.filterwarnings("error")

BLOCK = np.pad(np.ones((10, 20), np.uint8), 10)
PETS = [("cat",), ("cat", "dog")]


def lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def labels(kind, *names):
    items = [{"_cls": kind[:-1], "label": name} for name in names]
    return {"_cls": kind, kind.lower(): items}


# Each has train/1.jpg and val/1.jpg, so a table must find the photos of its own split.
TABLES = {
    "roboflow": {
        "train/_classes.csv": "filename, cat, dog\n1.jpg, 1, 0",
        "val/_classes.csv": "filename, dog, cat\n1.jpg, 1, 1",
        "README.roboflow.txt": "version 1 of 1",
    },
    "roboflow boxes": {
        f"{split}/_annotations.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\n"
        + "".join(f"1.jpg,40,30,{name},1,0,9,9\n" for name in names)
        for split, names in zip(("train", "val"), PETS, strict=True)
    },
    "hugging face csv": {
        "train/metadata.csv": "file_name,label\n1.jpg,cat",
        "val/metadata.csv": "file_name,label\n1.jpg,\"['cat', 'dog']\"",
    },
    "hugging face objects": {
        "train/metadata.jsonl": lines({"file_name": "1.jpg", "objects": {"categories": [0]}}),
        "val/metadata.jsonl": lines(
            {"file_name": "1.jpg", "objects": {"bbox": [[1, 2, 3, 4]] * 2, "category": [1, 0]}}
        ),
        "id2label.json": {"0": "cat", "1": "dog"},
    },
    "hugging face flags": {
        "metadata.jsonl": lines(
            {"file_name": "train/1.jpg", "labels": [1, 0]},
            {"file_name": "val/1.jpg", "labels": [1.0, 1.0]},
        ),
        "classes.txt": "cat\ndog",
    },
    "fiftyone labels": {
        "train/labels.json": {"classes": ["dog", "cat"], "labels": {"1": 1}},
        "val/labels.json": {"classes": None, "labels": {"1": [{"label": "cat"}, "dog"]}},
    },
    "fiftyone samples": {
        "samples.json": {
            "samples": [
                {
                    "filepath": f"{split}/1.jpg",
                    "tags": [split],
                    "ground_truth": labels("Detections", *names),
                    "predictions": labels("Classifications", "cow"),
                }
                for split, names in zip(("train", "val"), PETS, strict=True)
            ]
        },
        "metadata.json": {"name": "pets", "classes": {}, "default_mask_targets": {}},
    },
    "fiftyone csv": {"labels.csv": 'filepath,ground_truth.label\ntrain/1.jpg,cat\nval/1,"cat,dog"'},
    "a table named after each split": {
        "train.csv": "1.jpg,cat",
        "val_labels.csv": "1.jpg,cat,dog",
        "test.csv": "id\n1.jpg",
        "sample_submission.csv": "1.jpg,cow",
    },
    "a table in each split": {"train/tags.csv": "1,cat", "val/tags.json": {"1": ["cat", "dog"]}},
    "voc": {
        "ImageSets/Main/train.txt": "1",
        "ImageSets/Main/cat_train.txt": "1  1\n",
        "ImageSets/Main/dog_train.txt": "1 -1\n",
        "ImageSets/Main/cat_val.txt": "train/1  1\r\nval/1  0\r\n",
        "ImageSets/Main/dog_val.txt": "1  1\n",
        "ImageSets/Main/cow_test.txt": "1  0\n",
        "ImageSets/Action/jumping_train.txt": "1  1 -1\n",
    },
}


@pytest.mark.parametrize("name", TABLES)
def test_tables(put, tmp_path, name):
    put("train/1.jpg"), put("val/1.jpg")
    for path, content in TABLES[name].items():
        put(path, content)
    assert load_dataset(tmp_path).tags == PETS


def test_a_row_does_not_stray_into_another_split(put, tmp_path):
    put("train/1.jpg"), put("val/2.jpg"), put("train/tags.csv", "1.jpg,cat\n2.jpg,dog")
    with pytest.raises(ValueError, match=r"line 2: '2\.jpg'"):
        load_dataset(tmp_path)
    assert load_dataset(tmp_path, "train/tags.csv").tags == [("cat",), ("dog",)]


def test_voc_lists_can_be_named(put, tmp_path):
    put("JPEGImages/a.jpg"), put("JPEGImages/b.jpg")
    main = put("ImageSets/Main/big_cat_train.txt", "a  1\nb -1").parent
    for tags in (main, main / "big_cat_train.txt"):
        assert load_dataset(tmp_path / "JPEGImages", tags).tags == [("big_cat",), ()]


def test_a_folder_of_tables_can_be_named(put, tmp_path):
    put("train/1.jpg"), put("val/1.jpg"), put("meta/info.json", {"year": 2024})
    put("meta/train.json", {"1.jpg": ["cat"]}), put("meta/val.txt", "1.jpg,cat,dog")
    assert load_dataset(tmp_path, "meta").tags == PETS


def test_tables_beside_the_main_one_are_reported(put, tmp_path):
    put("a.jpg"), put("tags.csv", "a.jpg,cat"), put("new/b.jpg"), put("new/tags.csv", "b.jpg,dog")
    with pytest.warns(UserWarning, match=r"(?s)not read.*new.tags\.csv"):
        assert load_dataset(tmp_path).tags == [("cat",), None]


@pytest.mark.parametrize(
    ("content", "message"),
    [("a.jpg,10,20,30,40,cat", "columns of numbers"), ("img,rle\na.jpg,12 3 50 4", "no tags")],
)
def test_coordinates_are_not_tags(put, tmp_path, content, message):
    put("train/a.jpg"), put("train/_annotations.csv", content)
    with pytest.raises(ValueError, match=message):
        load_dataset(tmp_path)


def test_fiftyones_masks(put, tmp_path):
    put("data/a.jpg"), put("labels/a.png", BLOCK * 2)
    put("metadata.json", {"classes": {}, "default_mask_targets": {"1": "cat", "2": "dog"}})
    data = load_dataset(tmp_path)
    assert (data.tags, data.classes) == ([("dog",)], ["background", "cat", "dog"])


def test_roboflows_columns_are_all_classes_but_unlabeled(put, tmp_path):
    put("a.jpg"), put("b.jpg")
    put("_classes.csv", "filename, Unlabeled, done, id\na.jpg, 0, 1, 1\nb.jpg, 1, 0, 0")
    assert load_dataset(tmp_path).tags == [("done", "id"), None]


def test_roboflows_masks(put, tmp_path):
    for split, value in (("train", 1), ("valid", 2)):
        put(f"{split}/p_jpg.rf.0a.jpg"), put(f"{split}/p_jpg.rf.0a_mask.png", BLOCK * value)
        put(f"{split}/_classes.csv", "Pixel Value, Class\n0, background\n1, cat\n2, dog")
    data = load_dataset(tmp_path)
    assert (data.tags, data.classes) == ([("cat",), ("dog",)], ["background", "cat", "dog"])


def test_captions_are_not_tags(put, tmp_path):
    put("cat/1.jpg"), put("dog/2.jpg")
    for column in ("text", "story"):
        put("metadata.csv", f"file_name,{column}\ncat/1.jpg,A cat on a mat\n2.jpg,This is a dog")
        assert load_dataset(tmp_path).tags == [("cat",), ("dog",)]


def test_label_studios_table_of_choices(put, tmp_path):
    put("sub/a.jpg"), put("b.jpg")
    put(
        "project-1.csv",
        "annotation_id,annotator,choice,created_at,id,image,lead_time\n"
        "1,1,cat,2024-01-02T03Z,1,/data/upload/1/9f8e7d6c-b.jpg,2.5\n"
        '2,1,"{""choices"": [""cat"", ""dog""]}",2024-01-02T04Z,2,/data/upload/1/0a1b2c3d-a.jpg,1',
    )
    assert load_dataset(tmp_path).tags == PETS


@pytest.fixture
def supervisely(put, tmp_path):
    def load(tags=(), objects=()):
        kinds = {"cat": "none", "place": "oneof_string", "by": "any_string"}
        put(
            "meta.json",
            {"classes": [], "tags": [{"name": n, "value_type": kinds[n]} for n in kinds]},
        )
        put("ds0/img/a.jpg"), put("ds1/img/a.jpg")
        empty = {"size": {"height": 30, "width": 40}, "tags": [], "objects": []}
        put("ds0/ann/a.jpg.json", empty | {"tags": tags, "objects": objects})
        put("ds1/ann/a.jpg.json", empty)
        return load_dataset(tmp_path)

    return load


def test_supervisely_tags(supervisely):
    tags = [{"name": "cat", "value": None}, {"name": "place", "value": "garden"}]
    assert supervisely(tags).tags == [("cat", "garden"), None]
    with pytest.warns(UserWarning, match="'by'"):
        assert supervisely([*tags, {"name": "by", "value": "me"}]).tags[0] == ("cat", "garden")


def test_supervisely_objects(supervisely):
    patch = Image.fromarray(np.eye(3, dtype=np.uint8))
    patch.putpalette([0, 0, 0, 255, 255, 255])
    patch.save(png := io.BytesIO(), "PNG", transparency=0)
    packed = base64.b64encode(zlib.compress(png.getvalue())).decode()
    ring = [[[a, a], [b, a], [b, b], [a, b]] for a, b in ((2, 20), (8, 12))]
    objects = [
        ("ring", "polygon", {"points": {"exterior": ring[0], "interior": ring[1:]}}),
        ("dot", "bitmap", {"bitmap": {"data": packed, "origin": [30, 5]}}),
        ("box", "rectangle", {"points": {"exterior": [[1, 2], [3, 4]], "interior": []}}),
    ]
    data = supervisely(objects=[{"classTitle": n, "geometryType": k} | r for n, k, r in objects])
    found = [data.masks[0][y, x] for x, y in [(4, 4), (10, 10), (31, 6), (32, 6)]]
    assert found == [data.classes.index("ring"), -1, data.classes.index("dot"), -1]
    assert data.boxes == [[("box", 1, 2, 4, 5)], []]


def test_supervisely_masks(put, tmp_path):
    put("ds/img/a.jpg"), put("ds/masks_human/a.png"), put("ds/masks_instances/a/dog_0.png", BLOCK)
    put("ds/masks_machine/a.png", np.dstack([BLOCK * 2] * 3))
    put("obj_class_to_machine_color.json", {"dog": [2, 2, 2], "cat": [1, 1, 1]})
    data = load_dataset(tmp_path)
    assert (data.names, data.tags) == (["ds/img/a.jpg"], [("dog",)])
    assert data.classes[data.masks[0][0, 0]] == "background"


def test_cityscapes(put, tmp_path):
    for town, value in (("ulm", 7), ("bonn", 26)):
        stem = f"train/{town}/{town}_000000_000019"
        put(f"leftImg8bit/{stem}_leftImg8bit.png")
        put(f"gtFine/{stem}_gtFine_labelIds.png", BLOCK * value)
        put(f"gtFine/{stem}_gtFine_color.png", np.dstack([BLOCK, BLOCK, BLOCK * value]))
        put(f"gtFine/{stem}_gtFine_polygons.json", {"imgHeight": 30, "objects": []})
    photos = tmp_path / "leftImg8bit"
    for data in (load_dataset(tmp_path), load_dataset(photos, annotations=tmp_path / "gtFine")):
        assert (data.tags, len(data.classes)) == ([("car",), ("road",)], 19)
        assert data.masks[0][0, 0] == -1
    assert len(find_photos(tmp_path)) == 2
    with pytest.raises(ValueError, match=r"Cityscapes.*gtFine"):
        load_dataset(photos)


UNREAD = [
    ("cls_labels.npy", b"\x93NUMPY", "NumPy.*CSV"),
    ("tags.pkl", b"\x80\x04", "pickle.*CSV"),
    ("north/metadata.parquet", b"PAR1", "Parquet.*CSV"),
]


@pytest.mark.parametrize(("name", "content", "message"), UNREAD, ids=[row[0] for row in UNREAD])
def test_a_format_that_is_not_read_is_named(put, tmp_path, name, content, message):
    put("north/1.jpg"), put("south/2.jpg")
    path = put(name, content)
    for options in ({}, {"tags": path}, {"annotations": path}, {"annotations": tmp_path}):
        with pytest.raises(ValueError, match=f"{path.name}.*{message}"):
            load_dataset(tmp_path, **options)
    assert load_dataset(tmp_path, "folders").classes == ["north", "south"]
    put("tags.csv", "1.jpg,cat")
    with pytest.warns(UserWarning, match=message):
        assert load_dataset(tmp_path).classes == ["cat"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("via_project.json", {"1.jpg77": {"filename": "1.jpg", "regions": []}}),
        ("lists/train.txt", "north/1.jpg 3\nsouth/2.jpg 5"),
        ("notes/survey.csv", "id,what\n1,cat\n2,dog"),
        ("north/1.txt", "cat"),
        ("outlines/1.mat", b"MATLAB"),
        ("export.xml", "<set><item file='x'>2.jpg</item></set>"),
        ("trimaps/1.png", BLOCK),
    ],
)
def test_folders_are_no_tags_while_other_files_seem_to_hold_labels(put, tmp_path, name, content):
    put("north/1.jpg"), put("south/2.jpg")
    with pytest.raises(ValueError, match=f"(?s)may hold the labels.*{put(name, content).name}"):
        load_dataset(tmp_path)


def test_files_that_hold_no_labels_do_not_stand_in_the_way(put, tmp_path):
    put("north/1.jpg"), put("south/2.jpg")
    put("README.txt", "Version 1\nof our photos,\nin 2 folders.\nEnjoy."), put("model.pt", b"PK")
    put("train.txt", "north/1.jpg\nsouth/2.jpg"), put("classes.txt", "north\nsouth")
    put("info.json", {"version": "1", "size": 3}), put("docs/prices.csv", "apple,7.5")
    assert load_dataset(tmp_path).tags == [("north",), ("south",)]


@pytest.mark.parametrize("ending", ["leftImg8bit.jpg", "leftImg8bit_foggy_beta_0.01.png"])
def test_towns_in_copies_of_cityscapes_are_no_classes(put, tmp_path, ending):
    put(f"ulm/ulm_0_0_{ending}"), put(f"bonn/bonn_0_0_{ending}")
    with pytest.raises(ValueError, match="Cityscapes"):
        load_dataset(tmp_path)
