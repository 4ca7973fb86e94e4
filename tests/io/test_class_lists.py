import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mimseg.io import class_list_text, find_class_list, read_class_list
from mimseg.io.tags import clean_name

PETS = ["background", "cat", "big dog"]
AWKWARD = [
    "1 euro", "2 euro", "10 mm", "0 road", "3: cat", "cat,1", "# 1", "# note", "void", "Unlabeled",
    "__ignore__", "_background_", "name,id", "class", '"cat"', "a, b", "red 255 0 0", "#ff0000",
    " cat", "a\nb", "a\u2028b", "\ufeffcat", "=1+1", "猫", "7", "sep=;", "a.jpg", "filename,x",
]  # fmt: skip
names = (st.sampled_from(AWKWARD) | st.text(min_size=1, max_size=8)).filter(clean_name)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lists")

    def read(content, name="classes.txt"):
        text = content if isinstance(content, str) else json.dumps(content)
        (folder / name).write_bytes(text.encode())
        return read_class_list(folder / name)

    return read


@settings(max_examples=400)
@given(st.lists(names, min_size=1, max_size=4))
@example(["0 road", "1 car"])
def test_a_written_list_reads_back(read, classes):
    text = class_list_text(classes)
    assert read(text).names == classes
    assert len(text.splitlines()) == len(classes)


@pytest.mark.parametrize(
    "classes",
    [PETS, ["1 euro", "2 euro", "5 euro"], ["10 mm", "2 cm"], ["# 1", "# 2"], ["label", "7"]],
)
def test_names_stand_plainly_where_they_can(read, classes):
    text = "".join(f"{name}\n" for name in classes)
    assert (class_list_text(classes), read(text).names) == (text, classes)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("classes.txt", "\ufeff# mine\r\n\r\nBackground \r\ncat\r\nbig  dog"),
        ("classes.txt", "background, cat, big dog"),
        ("classes.txt", "0 background\n1 cat\n2 big dog"),
        ("classes.txt", "0. background\n1. cat\n2. big dog"),
        ("classes.txt", "2: big dog\n1: cat\n0: background\n255: void"),
        ("classes.txt", "background=0\nbig dog=2\ncat=1"),
        ("classes.txt", "0\tbackground\t0 0 0\n2\tbig dog\t9 9 9\n1\tcat\t#ff0000"),
        ("_classes.csv", "Pixel Value, Class\n0, background\n1, cat\n2, big dog"),
        ("classes.csv", "Pets;;\n;;\nname;id;notes\ncat;1;small\nbackground;0;\nbig dog;2;"),
        ("classes.csv", "label,name\n2,big dog\n0,background\n1,cat"),
        ("classes.csv", "id,class\n0.0,background\n1.0,cat\n2.0,big dog"),
        ("classes.csv", 'class\nbackground\n"cat"\nbig dog'),
        ("classes.json", PETS),
        ("classes.json", {"cat": 1, "background": 0, "big dog": 2}),
        ("classes.json", [{"id": i, "name": name} for i, name in enumerate(PETS)][::-1]),
        ("id2label.json", dict(enumerate(PETS))),
        ("config.json", {"model_type": "segformer", "id2label": dict(enumerate(PETS))}),
        ("metadata.json", {"classes": {}, "default_mask_targets": dict(enumerate(PETS))}),
        ("obj_class_to_machine_color.json", {"cat": [1, 1, 1], "big dog": [2, 2, 2]}),
        ("meta.json", {"classes": [{"title": name, "color": "#D0021B"} for name in PETS[1:]]}),
    ],
)
def test_ways_to_list_classes(read, name, content):
    assert read(content, name).names == PETS


@pytest.mark.parametrize(
    "content",
    ["name,r,g,b\ncat,1,2,3\nvoid,0,0,0", "1 2 3 cat\n0 0 0 Void", "cat (1, 2, 3)\nvoid #000000"],
)
def test_colours(read, content):
    assert read(content).colours == {0x010203: "cat", 0: None}


@pytest.mark.parametrize(
    "content",
    [
        '# label:color_rgb:parts:actions\n"sky:0,0,9::"\n"big cat:128,0,0::"',
        '"# label:color_rgb:parts:actions"\n"sky:0","0","9::"\n"big cat:128","0","0::"',
        "# label:color_rgb:parts:actions\t\t\nsky:0\t0\t9::\nbig cat:128\t0\t0::",
        "sky:0,0.0,9::\nbig cat:128,0.00E+00,0::",
        "sep=;\n;sky:0;0;9::;\n;;;\n;big cat:128;0;0::;",
    ],
)
def test_a_label_map_that_was_saved_from_a_spreadsheet(read, content):
    listed = read(content, "labelmap.txt")
    assert listed.names == ["sky", "big cat"]
    assert listed.colours == {0x000009: "sky", 0x800000: "big cat"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("classes.txt", "\n", "is empty"),
        ("classes.txt", "0: a\n0: b", "index 0 has two names"),
        ("classes.txt", "0: a\n1: b\nc", "'c' has no index"),
        ("_classes.csv", "filename, cat, dog\na.jpg, 1, 0", "a table of tags"),
        ("labelmap.txt", "sky:0,0,9::\nMy list\ncat:128,0,0::", "'My list' is not like the others"),
        ("labelmap.txt", "sky:0,,9::\ncat:128,0,0::", "colour of 'sky' is not three numbers"),
        ("map.pbtxt", "item {}", "one name on each line"),
        ("classes.json", {"cat": "small"}, "expected a list of names"),
    ],
)
def test_a_refusal_names_its_cause(read, name, content, message):
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        read(content, name)


def test_files_that_only_share_a_name_are_no_list(tmp_path):
    (tmp_path / "labels.txt").write_text("a.jpg cat")
    (tmp_path / "meta.json").write_text('{"camera": 1}')
    assert find_class_list(tmp_path) is None
    (tmp_path / "Classes.TXT").write_text("a.jpg")
    assert find_class_list(tmp_path).name == "Classes.TXT"
