import base64
import csv
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import mimseg
from mimseg import io
from mimseg.cli._options import Extra
from mimseg.io.exporting import FORMATS
from mimseg.io.origin import LOG, MANIFEST
from mimseg.io.run_lengths import decode_counts
from mimseg.io.shapes import IGNORE, class_name
from mimseg.io.tags import clean_name
from mimseg.io.text import as_cell

RELEASED = Path(__file__).parents[1] / "formats" / "outputs-0.2.0"
ONE = [np.zeros((4, 6), int)]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder, scenes = tmp_path_factory.mktemp("export"), mimseg.datasets.make_scenes(5, 0)
    names = ["a.jpg", "a.png", "sub/a.jpg", "my cat.v2.jpg", "猫.JPG"]
    paths = [folder / "photos" / name for name in names]
    for path, image in zip(paths, scenes.images, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    classes = ["background", "=1+1", "<b>", *scenes.classes[3:]]
    io.export(folder / "out", names, scenes.masks, classes, images=paths, formats=FORMATS)
    return folder, dict(zip(names, scenes.masks, strict=True)), classes


@pytest.mark.parametrize(
    ("part", "least"),
    [
        ("", 1),
        ("labelme", 0.99),
        ("coco.json", 1),
        ("yolo", 0.99),
        ("cvat", 1),
        ("label-studio", 1),
    ],
)
def test_export_then_import(exported, part, least):
    folder, masks, classes = exported
    data = mimseg.load_dataset(folder / "photos", annotations=folder / "out" / part)
    assert len(data) == 5
    for name, mask in zip(data.names, data.masks, strict=True):
        scores = mimseg.metrics.evaluate([mask], [masks[name]], data.classes, classes)
        assert scores.pixel_accuracy >= least


def test_outputs_mirror_the_photos(exported):
    out = exported[0] / "out"
    masks = {path.relative_to(out).as_posix() for path in out.rglob("*.png")}
    masks -= {name for name in masks if name.startswith(("yolo", "cvat"))}
    assert masks == {"a.jpg.png", "a.png.png", "sub/a.png", "my cat.v2.png", "猫.png"}
    assert io.image_size(out / "overlays/sub/a.jpg") == (144, 192)
    drawing = json.loads((out / "labelme/sub/a.json").read_text())
    assert (out / "labelme/sub" / drawing["imagePath"]).samefile(out / "../photos/sub/a.jpg")


def average_precision(truth, results):
    truth = COCO(truth)
    scoring = COCOeval(truth, truth.loadRes(str(results)), "segm")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    return scoring.stats[0]


def test_pycocotools_scores_the_export(exported):
    out = exported[0] / "out"
    assert average_precision(out / "coco.json", out / "coco_results.json") == pytest.approx(1)
    objects = COCO(out / "coco.json").anns.values()
    assert all(coco_mask.area(item["segmentation"]) == item["area"] for item in objects)


@given(arrays(bool, (9, 11)), st.integers(1, 40))
def test_run_lengths_decode_as_pycocotools_encodes(small, scale):
    mask = np.asfortranarray(small.repeat(scale, 0).repeat(scale, 1), np.uint8)
    lengths = decode_counts(coco_mask.encode(mask)["counts"])
    assert (np.repeat(np.arange(len(lengths)) % 2, lengths) == mask.ravel("F")).all()


def test_areas_keep_names_as_text(tmp_path):
    mask = np.array([[0, 1, 0, io.VOID]])
    io.export(tmp_path, ["@a.jpg"], [mask], ["=1+1", "b"], formats=["areas"])
    rows = list(csv.reader((tmp_path / "areas.csv").read_text("utf-8-sig").splitlines()))
    assert rows[1:] == [
        ["'@a.jpg", "'=1+1", "2", "0.500000", "2"],
        ["'@a.jpg", "b", "1", "0.250000", "1"],
    ]


def test_holes_void_and_single_pixels_survive_labelme(tmp_path):
    mask = np.zeros((12, 12), int)
    mask[2:10, 2:10], mask[4:8, 4:8], mask[5, 5], mask[0] = 1, 0, 1, io.VOID
    photo = np.zeros((12, 12, 3), np.uint8)
    io.export(tmp_path / "out", ["a.png"], [mask], "ab", images=[photo], formats=["labelme"])
    with pytest.raises(ValueError, match=r"own predictions.*annotations="):
        mimseg.load_dataset(tmp_path / "out/labelme")
    data = mimseg.load_dataset(tmp_path / "out/labelme", annotations=tmp_path / "out/labelme")
    assert (data.masks[0] == mask).all()
    assert (data.images[0] == photo).all()


def test_names_that_differ_only_in_case_or_extension_stay_apart(tmp_path):
    names = ["a.jpg", "A.jpg", "a.png", "a.jpg.jpg"]
    targets = io.Exporter(tmp_path, names).files["masks"]
    assert len({path.name.casefold() for path in targets}) == len(names)


@pytest.mark.parametrize("name", ["../a.jpg", "/a.jpg", ""])
def test_a_name_cannot_lead_out_of_the_folder(tmp_path, name):
    with pytest.raises(ValueError, match="within a folder"):
        io.export(tmp_path / "out", [name], ONE, ["a"])


def test_an_input_is_never_replaced(tmp_path):
    Image.new("RGB", (6, 4)).save(photo := tmp_path / "a.png")
    with pytest.raises(FileExistsError, match="is an input"):
        io.export(tmp_path, ["a.png"], ONE, ["a"], images=[photo], overwrite=True)


def test_own_output_is_replaced_but_corrections_are_not(tmp_path):
    io.export(tmp_path, ["a.jpg"], ONE, ["a", "b"])
    io.export(tmp_path, ["a.jpg"], ONE, ["a", "b"])
    io.write_mask(tmp_path / "a.png", ONE[0] + 1, 2)
    with pytest.raises(FileExistsError, match=r"a\.png"):
        io.export(tmp_path, ["a.jpg"], ONE, ["a", "b"])
    assert io.read_mask(tmp_path / "a.png").all()
    io.export(tmp_path, ["a.jpg"], ONE, ["a", "b"], overwrite=True)
    assert not io.read_mask(tmp_path / "a.png").any()


def test_earlier_masks_keep_their_class_list(tmp_path):
    io.export(tmp_path, ["a.jpg"], ONE, ["cat"])
    io.export(tmp_path, ["b.jpg"], ONE, ["cat"])
    with pytest.raises(FileExistsError, match="other classes"):
        io.export(tmp_path, ["b.jpg"], ONE, ["dog"])
    io.export(tmp_path, ["a.jpg", "b.jpg"], ONE * 2, ["dog"])
    assert (tmp_path / "classes.txt").read_text() == "dog\n"


def put_photos(folder, names):
    """Write small photos, no two alike, and return their paths."""
    paths = [Path(folder, name) for name in names]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(list(os.fsencode(f"{Path(folder).name}{path.name}")))
        Image.fromarray(rng.integers(0, 256, (12, 16, 3), np.uint8)).save(path)
    return paths


def stripes(n_classes, first=0):
    return np.tile((np.arange(16) // 4 + first) % n_classes, (12, 1))


def export_all(out, folder, names, classes=("cat", "dog"), **options):
    masks, photos = [stripes(len(classes))] * len(names), [Path(folder, name) for name in names]
    io.export(out, names, masks, classes, images=photos, formats=FORMATS, **options)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}


def tabled(out):
    """Return the photos that the two tables agree on."""
    with Path(out, "areas.csv").open(encoding="utf-8-sig", newline="") as file:
        names = {row["image"] for row in csv.DictReader(file)}
    assert names == {image["file_name"] for image in COCO(Path(out, "coco.json")).imgs.values()}
    return names


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


AWKWARD = [
    "1 euro",
    "10 mm",
    "# 1",
    "void",
    "3: x",
    "0,0,0",
    "=1+1",
    '"a"',
    "a, b",
    "<b>",
    "猫",
    "NA",
]
class_names = st.lists(
    (st.sampled_from(AWKWARD) | st.text(st.characters(categories="LNPS"), min_size=1, max_size=6))
    .map(clean_name)
    .filter(lambda name: name and class_name(name) not in (IGNORE, io.BACKGROUND)),
    min_size=1,
    max_size=4,
    unique_by=io.name_key,
)
stems = st.sampled_from(["a ", " a", "a.b", "a.png", "a_mask", "0007", "7", "=a", "classes", "é"])
file_names = st.lists(
    st.builds(
        "{}{}{}".format,
        st.sampled_from(["", "sub/", "my sub/deep/"]),
        stems | st.text("ab #%&',;-猫", min_size=1, max_size=4),
        st.sampled_from([".jpg", ".JPG", ".png"]),
    ),
    min_size=1,
    max_size=3,
    unique_by=str.casefold,
)


@pytest.mark.filterwarnings("ignore:CVAT's labelmap")
@given(file_names, class_names)
@example(["a.jpg", "A.jpg", "a .jpg", "a.png", "labelme/a.jpg"], ["void", "1 euro"])
def test_every_format_reads_back_for_awkward_names(tmp_path_factory, names, classes):
    root = tmp_path_factory.mktemp("awkward")
    masks = {name: np.roll(stripes(len(classes)), 2 * i) for i, name in enumerate(names)}
    photos = put_photos(root / "photos", names)
    io.export(root / "out", names, [*masks.values()], classes, images=photos, formats=FORMATS)
    for part in ("", "labelme", "coco.json", "yolo", "cvat", "label-studio"):
        data = mimseg.load_dataset(root / "photos", annotations=root / "out" / part)
        assert sorted(data.names) == sorted(names)
        for name, mask in zip(data.names, data.masks, strict=True):
            assert (np.array(data.classes)[mask] == np.array(classes)[masks[name]]).all(), part
    with (root / "out/areas.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [(row["image"], row["class"], int(row["pixels"])) for row in csv.DictReader(file)]
    assert rows == [
        (as_cell(name), as_cell(label), (masks[name] == i).sum())
        for name in names
        for i, label in enumerate(classes)
    ]


def test_a_second_folder_adds_to_the_output(here):
    put_photos("monday", ["a.jpg", "b.jpg"]), put_photos("tuesday", ["a.jpg", "c.jpg"])
    export_all("out", "monday", ["a.jpg", "b.jpg"])
    before = contents("out")
    with pytest.raises(FileExistsError, match="another photo"):
        export_all("out", "tuesday", ["c.jpg", "a.jpg"])
    assert contents("out") == before
    export_all("out", "tuesday", ["c.jpg"])
    export_all("out", "monday", ["a.jpg"])
    assert tabled("out") == {"a.jpg", "b.jpg", "c.jpg"}
    coco = COCO("out/coco.json")
    assert {i: image["file_name"][0] for i, image in coco.imgs.items()} == {1: "a", 2: "b", 3: "c"}
    assert [len(coco.imgToAnns[i]) for i in coco.imgs] == [4, 4, 4]


def test_a_name_that_is_given_twice_keeps_both_results(here):
    io.export("out", ["a.jpg"] * 2, ONE * 2, ["cat"], formats=["masks", "areas", "coco"])
    assert len(tabled("out")) == len(list(Path("out").glob("*.png"))) == 2


def test_runs_at_once_lose_nothing(here):
    names = [f"{i}.jpg" for i in range(12)]
    put_photos("photos", names)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: export_all("out", "photos", names[i::4]), range(4)))
    assert tabled("out") == set(names)


@pytest.mark.parametrize(("name", "classes"), [("b.jpg", ["dog"]), ("a.tif", ["cat"])])
def test_a_run_that_was_overtaken_loses_nothing(here, name, classes):
    slow = io.Exporter("out", [name], classes=classes)
    io.export("out", ["a.jpg"], ONE, ["cat"])
    before = contents("out")
    with pytest.raises(FileExistsError):
        slow.write(ONE, classes)
    assert contents("out") == before


@pytest.mark.parametrize("damage", [None, b"", b"\xff{[", b'{"version": 9}', b"[" * 9999])
def test_outputs_are_known_without_the_hidden_files(here, damage):
    put_photos("photos", ["a.jpg", "b.jpg"])
    export_all("photos/masks", "photos", ["a.jpg", "b.jpg"])
    for name in (LOG, MANIFEST):
        Path("photos/masks", name).unlink(missing_ok=True)
        if damage is not None:
            Path("photos/masks", name).write_bytes(damage)
    data = mimseg.load_dataset("photos", tags=False)
    assert (data.names, data.masks) == (["a.jpg", "b.jpg"], None)
    for name, old, new in (("classes.txt", b"cat", b"cow"), ("areas.csv", b"96", b"97")):
        edited = Path(shutil.copytree("photos/masks", f"edited-{name}"), name)
        edited.write_bytes(edited.read_bytes().replace(old, new))
        with pytest.raises(FileExistsError, match=name):
            export_all(edited.parent, "photos", ["a.jpg", "b.jpg"])
        export_all(edited.parent, "photos", ["a.jpg", "b.jpg"], overwrite=True)
    export_all("photos/masks", "photos", ["a.jpg"])
    assert tabled("photos/masks") == {"a.jpg", "b.jpg"}
    export_all("photos/masks", "photos", ["a.jpg", "b.jpg"], classes=["cow", "pig"])


def test_an_edited_output_is_truth_and_its_neighbours_are_not(here):
    put_photos("photos", ["a.jpg", "b.jpg", "c.jpg"])
    export_all("photos/out", "photos", ["a.jpg", "b.jpg", "c.jpg"])
    io.write_mask("photos/out/a.png", stripes(2, 1), 2)
    drawing = Path("photos/out/labelme/b.json")
    drawing.write_text(drawing.read_text().replace("dog", "cow"))
    data = mimseg.load_dataset("photos")
    assert (len(data), data.masked, data.tags[1]) == (3, [0, 1], ("cat", "cow"))


def test_a_failure_among_new_classes_misnames_no_mask(here):
    io.export("out", ["a.jpg", "b.jpg"], ONE * 2, ["cat"])
    with pytest.raises(ValueError, match="holds 5"):
        io.export("out", ["a.jpg", "b.jpg"], [ONE[0], ONE[0] + 5], ["dog"], n_jobs=1)
    assert not Path("out/classes.txt").exists()
    with pytest.raises(FileExistsError, match=r"other classes, such as b\.png"):
        io.export("out", ["a.jpg"], ONE, ["dog"])
    io.export("out", ["a.jpg", "b.jpg"], ONE * 2, ["dog"])
    assert Path("out/classes.txt").read_text() == "dog\n"


def test_an_output_folder_of_version_0_2_is_recognised(here):
    shutil.copytree(RELEASED, "photos")
    data = mimseg.load_dataset("photos", tags=False)
    assert (data.names, data.masks) == (["a.jpg", "sub/b.jpg"], None)
    assert (mimseg.load_dataset("photos", annotations="photos/out").masks[1] == stripes(2)).all()
    export_all("photos/out", "photos", ["a.jpg"])
    assert tabled("photos/out") == {"a.jpg", "sub/b.jpg"}
    io.write_mask("photos/out/sub/b.png", stripes(2, 1), 2)
    assert mimseg.load_dataset("photos", tags=False).masked == [1]
    with pytest.raises(FileExistsError, match=r"b\.png \(changed"):
        export_all("photos/out", "photos", ["sub/b.jpg"])


def put_truth(path, images):
    """Write a COCO file for `stripes`, with its own ids, spellings and order."""
    objects = []
    for number in images.values():
        for start, category in zip(range(0, 16, 4), (90, 0, 90, 0), strict=True):
            corners = [start, 0, start + 4, 0, start + 4, 12, start, 12]
            ids = {"id": len(objects) + 1, "image_id": number, "category_id": category}
            objects.append({"segmentation": [corners], "area": 48, "iscrowd": 0} | ids)
    content = {
        "info": {},
        "images": [{"id": i, "file_name": n, "height": 12, "width": 16} for n, i in images.items()],
        "annotations": objects,
        "categories": [{"id": 0, "name": "Dog"}, {"id": 90, "name": "cat"}],
    }
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps(content))


@pytest.mark.parametrize("truth", ["photos/t.json", "photos/annotations/t.json", "elsewhere.json"])
def test_perfect_masks_score_one_against_the_users_coco_file(here, truth):
    put_photos("photos", ["a.jpg", "sub/b.jpg", "unlisted.jpg"])
    put_truth(truth, {"b.jpg": 0, "a.jpg": 42})
    options = {"coco_ids": truth} if truth == "elsewhere.json" else {}
    for names in (["a.jpg"], ["unlisted.jpg", "sub/b.jpg"]):
        export_all("out", "photos", names, **options)
    assert average_precision(truth, "out/coco_results.json") == pytest.approx(1)
    assert sorted(COCO("out/coco.json").imgs) == [0, 42, 43]


def test_coco_files_that_do_not_fit_are_reported(here):
    put_photos("photos", names := ["train/a.jpg", "valid/a.jpg"])
    for split in ("train", "valid"):
        put_truth(f"photos/{split}/t.json", {"a.jpg": 0})
    with pytest.warns(UserWarning, match="share ids"):
        export_all("out", "photos", names)
    assert len(COCO("out/coco.json").imgs) == 2
    put_truth("other.json", {"z.jpg": 1})
    with pytest.raises(ValueError, match="none of these photos"):
        export_all("out", "photos", names, coco_ids="other.json")


def turned(orientation):
    (exif := Image.Exif())[274] = orientation
    return exif


def save(mode="RGB", **options):
    return lambda path, pixels: Image.fromarray(pixels).convert(mode).save(path, **options)


@pytest.mark.parametrize(
    ("name", "write", "embedded"),
    [
        ("a.jpg", save(exif=turned(6)), False),
        ("a.png", save("RGBA"), False),
        ("a.tif", save(), False),
        ("a.jpg", save("CMYK"), True),
        ("a.jpg", save(xmp=b'<x tiff:Orientation="3"/>'), True),
        ("a.png", save(exif=turned(8)), True),
        ("a.tif", save(exif=turned(3)), True),
        ("a.png", save("I;16"), True),
        ("a.gif", save("P"), True),
        ("a.tif", lambda path, pixels: tifffile.imwrite(path, pixels * np.uint16(16)), True),
        (
            "a.tif",
            lambda path, pixels: tifffile.imwrite(path, pixels / 255, photometric="rgb"),
            True,
        ),
    ],
)
def test_a_photo_that_labelme_would_misread_is_embedded(here, name, write, embedded):
    write(name, np.dstack([stripes(4) * 60] * 3).astype(np.uint8))
    mask = np.zeros(io.image_size(name), int)
    io.export("out", [name], [mask], ["a"], images=[name], formats=["labelme"])
    drawing = json.loads(Path("out/labelme/a.json").read_text())
    assert (drawing["imagePath"], bool(drawing["imageData"])) == (f"../../{name}", embedded)
    if embedded:
        shown = Image.open(BytesIO(base64.b64decode(drawing["imageData"])))
        assert np.abs(np.asarray(shown, int) - io.read_image(name)).mean() < 3
    assert len(mimseg.load_dataset(".", annotations="out")) == 1


def test_the_command_line_offers_every_format():
    assert ["masks", *Extra] == list(FORMATS)


@pytest.mark.parametrize(
    ("photos", "truth"),
    [
        ("val2017", "annotations/instances_val2017.json"),
        ("images/default", "annotations/instances_default.json"),
        ("images", "result.json"),
    ],
)
def test_coco_ids_come_from_a_file_above_the_photos(tmp_path, photos, truth):
    (tmp_path / photos).mkdir(parents=True), (tmp_path / "annotations").mkdir()
    Image.new("RGB", (4, 4)).save(photo := tmp_path / photos / "a.jpg")
    for name, number in ((truth, 42), ("annotations/instances_train2017.json", 9)):
        images, categories = [{"id": number, "file_name": "a.jpg"}], [{"id": 7, "name": "cat"}]
        content = {"images": images, "categories": categories, "annotations": []}
        (tmp_path / name).write_text(json.dumps(content))
    mask = np.zeros((4, 4), int)
    io.export(tmp_path / "out", ["a.jpg"], [mask], ["cat"], images=[photo], formats=["coco"])
    (result,) = json.loads((tmp_path / "out/coco_results.json").read_text())
    assert (result["image_id"], result["category_id"]) == (42, 7)
