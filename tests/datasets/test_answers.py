"""The file of answers about looks."""

import json

import pytest
from PIL import Image

from mimseg import load_dataset

ANSWERS = [
    {"name": "Cat", "points": [["a.jpg", 0.5, 0.25], ["c.jpg", 1, 0]]},
    {"name": "background", "points": [["a.jpg", 0.1, 0.5]]},
]
POINTS = [[("cat", 20, 5), ("background", 4, 10)], [], [("cat", 40, 0)]]


def write(path, answers=ANSWERS, version=1, **options):
    path.write_text(json.dumps({"mimseg_answers": version, "answers": answers}, **options))
    return path


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for name in "abc":
        Image.new("RGB", (40, 20)).save(folder / f"{name}.jpg")
    (folder / "tags.csv").write_text("image,tags\na.jpg,cat\nb.jpg,dog\n")
    return folder


def test_answers_are_points_and_leave_the_tags_alone(photos, tmp_path):
    path = write(tmp_path / "answers.json", sort_keys=True, indent=2)
    data = load_dataset(photos, annotations=path)
    assert (data.points, data.tags) == (POINTS, [("cat",), ("dog",), None])
    assert path in data.files and data.origins == ("tags.csv", "answers")


def test_answers_are_found_among_the_photos_and_repeats_count_once(photos):
    write(photos / "answers.json", ANSWERS[:1])
    write(photos / "answers (1).json")
    assert sorted(load_dataset(photos).points[0]) == sorted(POINTS[0])
    assert load_dataset(photos, annotations=False).points is None


@pytest.mark.parametrize("named", ["answers", "answers/1.json"])
def test_answers_add_to_the_folder_s_own_annotations(photos, tmp_path, named):
    (photos / "tags.csv").unlink()
    shape = {"label": "cat", "shape_type": "rectangle", "points": [[1, 2], [9, 8]]}
    drawing = {"imagePath": "a.jpg", "imageHeight": 20, "imageWidth": 40, "shapes": [shape]}
    (photos / "a.json").write_text(json.dumps(drawing))
    (tmp_path / "answers").mkdir()
    write(tmp_path / "answers/1.json")
    data = load_dataset(photos, annotations=tmp_path / named)
    assert (data.points, data.boxes[0]) == (POINTS, [("cat", 1, 2, 9, 8)])


def test_answers_outlive_a_renamed_class_and_a_deleted_photo(photos, tmp_path):
    path = write(tmp_path / "answers.json")
    (photos / "c.jpg").unlink()
    with pytest.raises(ValueError, match=r"(?s)c\.jpg.*--skip-missing"):
        load_dataset(photos, annotations=path)
    data = load_dataset(photos, annotations=path, skip_missing=True, synonyms={"cat": "kitten"})
    assert data.points[0][0] == ("kitten", 20, 5)


@pytest.mark.parametrize(
    ("answers", "version", "message"),
    [
        (ANSWERS, 2, "Upgrade mimseg"),
        ([{"name": "cow", "points": [["a.jpg", 0, 0]]}], 1, "'cow' is not a class"),
        ([{"name": "cat", "points": [["a.jpg", 20, 5]]}], 1, "from 0 to 1"),
        ([{"name": "cat", "points": [["a.jpg", float("nan"), 0]]}], 1, "from 0 to 1"),
        ([{"points": []}], 1, "'name' is missing"),
        ([*ANSWERS, {"name": "dog", "points": [["a.jpg", 0.5, 0.25]]}], 1, "also answered"),
        (None, 1, "wrong kind of value"),
    ],
)
def test_bad_answers_are_refused_by_name(photos, tmp_path, answers, version, message):
    with pytest.raises(ValueError, match=f"bad.json: .*{message}"):
        load_dataset(photos, annotations=write(tmp_path / "bad.json", answers, version))


def test_answers_are_no_tags(photos, tmp_path):
    with pytest.raises(ValueError, match="--annotations"):
        load_dataset(photos, tags=write(tmp_path / "answers.json"))
