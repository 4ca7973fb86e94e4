"""Our files are read by the other projects' own packages, and theirs are written with them."""

import json
import shutil
from urllib.parse import parse_qs, urlsplit

import datumaro as dm
import numpy as np
import pytest
import supervision as sv
import yaml
from label_studio_sdk.converter import Converter, brush
from label_studio_sdk.converter.imports.yolo import convert_yolo_to_ls
from label_studio_sdk.label_interface import LabelInterface
from PIL import Image
from skimage import draw

import mimseg
from mimseg import io
from mimseg.io import Instance
from mimseg.io.exporting import FORMATS

SIZE, CLASSES = (120, 160), ["background", "dog", "red car"]


def oval(y, x, height, width):
    mask = np.zeros(SIZE, bool)
    mask[draw.ellipse(y, x, height, width, SIZE)] = True
    return mask


LEFT, STRIPE = oval(60, 40, 35, 28), np.abs(np.arange(160) - 80) < 4
OBJECTS = {
    "touching.png": [
        Instance.of("dog", LEFT, 0.9),
        Instance.of("dog", oval(60, 85, 30, 28) & ~LEFT, 0.8),
        Instance.of("red car", oval(110, 150, 25, 30), 0.7),  # cut by two borders
    ],
    "my ring.png": [Instance.of("red car", oval(60, 80, 50, 60) & ~oval(60, 80, 15, 20), 0.6)],
    "hidden.png": [Instance.of("dog", oval(60, 80, 40, 60) & ~STRIPE, 0.5)],
    "nothing.png": [],
}
STEMS = {name.removesuffix(".png"): name for name in OBJECTS}


def mask_of(objects):
    return sum((CLASSES.index(o.name) * o.mask for o in objects), np.zeros(SIZE, int))


def check(found, name, least=1.0):
    """Compare pairs of a class and a mask with the true objects of a photo."""
    truth = OBJECTS[name]
    assert sorted(label for label, _ in found) == sorted(each.name for each in truth)
    for each in truth:
        masks = [mask for label, mask in found if label == each.name]
        assert max((m & each.mask).sum() / (m | each.mask).sum() for m in masks) >= least


def check_loaded(data, least=1.0):
    assert sorted(name.rpartition("/")[2] for name in data.names) == sorted(OBJECTS)
    right = []
    for path, mask, objects in zip(data.names, data.masks, data.instances, strict=True):
        name = path.rpartition("/")[2]
        check([(each.name, each.mask) for each in objects], name, least)
        right.append(np.take(data.classes, mask) == np.take(CLASSES, mask_of(OBJECTS[name])))
    assert np.mean(right) >= (1 if least == 1 else 0.99)


def check_boxes(found, name):
    expected = sorted((each.name, *each.box) for each in OBJECTS[name])
    assert sorted((label, *np.rint(box).tolist()) for label, *box in found) == expected


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A folder with photos/, and every export of them in out/."""
    folder, rng = tmp_path_factory.mktemp("tools"), np.random.default_rng(0)
    (folder / "photos").mkdir()
    paths, objects = [folder / "photos" / name for name in OBJECTS], list(OBJECTS.values())
    for path in paths:
        Image.fromarray(rng.integers(0, 256, (*SIZE, 3), np.uint8)).save(path)
    masks = list(map(mask_of, objects))
    options = {"images": paths, "formats": FORMATS, "instances": objects}
    io.export(folder / "out", list(OBJECTS), masks, CLASSES, **options)
    return folder


@pytest.mark.parametrize(
    ("part", "least"),
    [
        ("coco.json", 1),
        ("cvat", 1),
        ("cvat-masks", 1),
        ("label-studio", 1),
        ("labelme", 0.96),
        ("yolo", 0.96),
    ],
)
def test_export_then_import_gives_the_same_objects(folder, part, least):
    check_loaded(mimseg.load_dataset(folder / "photos", annotations=folder / "out" / part), least)


def test_a_yolo_data_set_opens_wherever_it_is_moved(folder, tmp_path):
    home = shutil.copytree(folder / "out/yolo", tmp_path / "moved")
    check_loaded(mimseg.load_dataset(home, annotations=home), 0.96)


# YOLO, with supervision


def read_with_supervision(home, **options):
    description, found = yaml.safe_load((home / "data.yaml").read_text()), {}
    for split in ("train", "val"):
        images = home / description[split]
        paths = map(str, (images, home / "labels" / images.name, home / "data.yaml"))
        data = sv.DetectionDataset.from_yolo(*paths, **options)
        assert data.classes == CLASSES[1:] and len(data)
        found |= {path.rpartition("/")[2]: detections for path, _, detections in data}
    assert found.keys() == OBJECTS.keys()
    return found


def test_supervision_reads_our_polygons(folder):
    for name, found in read_with_supervision(folder / "out/yolo", force_masks=True).items():
        check([(CLASSES[1 + row[3]], row[1]) for row in found], name, 0.95)


def test_supervision_reads_our_boxes(folder):
    for name, found in read_with_supervision(folder / "out/yolo-boxes").items():
        check_boxes([(CLASSES[1 + row[3]], *row[0]) for row in found], name)


def write_with_supervision(folder, home, names, masks):
    def detections(objects):
        return sv.Detections(
            np.array([each.box for each in objects], float).reshape(-1, 4),
            np.array([each.mask for each in objects]) if masks and objects else None,
            class_id=np.array([CLASSES.index(each.name) - 1 for each in objects], int),
        )

    found = {str(folder / "photos" / name): detections(OBJECTS[name]) for name in names}
    paths = (home / "train/images", home / "train/labels", home / "data.yaml")
    sv.DetectionDataset(CLASSES[1:], list(found), found).as_yolo(*map(str, paths))
    return mimseg.load_dataset(home)


def test_we_read_the_polygons_of_supervision(folder, tmp_path):
    # It writes neither holes nor objects in several pieces.
    data = write_with_supervision(folder, tmp_path, ["nothing.png", "touching.png"], masks=True)
    assert data.tags == [(), ("dog", "red car")]
    check([(each.name, each.mask) for each in data.instances[1]], "touching.png", 0.99)


def test_we_read_the_boxes_of_supervision(folder, tmp_path):
    data = write_with_supervision(folder, tmp_path, OBJECTS, masks=False)
    for name, boxes in zip(data.names, data.boxes, strict=True):
        check_boxes(boxes, name.rpartition("/")[2])


# CVAT, with Datumaro, on which its imports and exports are built


def masks_in(data):
    labels, found = data.categories()[dm.AnnotationType.label], {}
    for item in data:
        shapes = [a for a in item.annotations if a.type == dm.AnnotationType.mask]
        pairs = [(labels[shape.label].name, shape.image.astype(bool)) for shape in shapes]
        found[STEMS[item.id]] = [pair for pair in pairs if pair[0] != "background"]
    assert found.keys() == OBJECTS.keys()
    return found


@pytest.mark.parametrize(
    ("part", "kind"),
    [("cvat", "cvat"), ("cvat-masks", "voc_segmentation")],
)
def test_datumaro_reads_our_masks(folder, part, kind):
    for name, found in masks_in(dm.Dataset.import_from(str(folder / "out" / part), kind)).items():
        check(found, name)


def test_datumaro_reads_our_tags(folder):
    data = dm.Dataset.import_from(str(folder / "out/cvat"), "cvat")
    labels = data.categories()[dm.AnnotationType.label]
    for item in data:
        tags = {labels[a.label].name for a in item.annotations if a.type == dm.AnnotationType.label}
        assert tags == ({each.name for each in OBJECTS[STEMS[item.id]]} or {"background"})


def write_with_datumaro(folder, home, kind, annotate, classes=CLASSES, **options):
    items = [
        dm.DatasetItem(
            stem,
            subset="train",
            media=dm.Image.from_file(str(folder / "photos" / name)),
            annotations=[annotate(o, classes.index(o.name)) for o in OBJECTS[name]],
        )
        for stem, name in STEMS.items()
    ]
    data = dm.Dataset.from_iterable(items, categories=classes)
    data.export(str(home), kind, save_media=True, image_ext=".png", **options)
    return mimseg.load_dataset(home)


def as_mask(each, label):
    return dm.Mask(each.mask, label=label)


def as_box(each, label):
    return dm.Bbox(*each.corner, *each.crop.shape[::-1], label=label)


@pytest.mark.parametrize("colours", [None, [(0, 0, 0), (9, 200, 30), (250, 50, 83)]])
@pytest.mark.parametrize("painted", [True, False])
def test_we_read_the_mask_format_of_datumaro(folder, tmp_path, colours, painted):
    rows = zip(CLASSES, colours or [None] * 3, strict=True)
    label_map = {name: [colour, ["head", "tail"], []] for name, colour in rows}
    options = {"label_map": label_map if colours else "source", "apply_colormap": painted}
    data = write_with_datumaro(folder, tmp_path, "voc_segmentation", as_mask, **options)
    assert [data.names[i] for i in range(4) if i not in data.masked] == ["JPEGImages/nothing.png"]
    for i in data.masked:
        check([(each.name, each.mask) for each in data.instances[i]], data.names[i].split("/")[1])


def test_we_read_the_masks_in_the_xml_of_datumaro(folder, tmp_path):
    data = write_with_datumaro(folder, tmp_path, "cvat", as_mask)
    for name, objects in zip(data.names, data.instances, strict=True):
        check([(each.name, each.mask) for each in objects or ()], name.rpartition("/")[2])


@pytest.mark.parametrize("kind", ["cvat", "yolo"])
def test_we_read_the_boxes_of_datumaro(folder, tmp_path, kind):
    data = write_with_datumaro(folder, tmp_path, kind, as_box, CLASSES[1:])
    assert len(data) == len(OBJECTS)
    for name, boxes in zip(data.names, data.boxes, strict=True):
        check_boxes(boxes, name.rpartition("/")[2])


def test_we_read_the_tags_of_datumaro(folder, tmp_path):
    data = write_with_datumaro(folder, tmp_path, "cvat", lambda _, label: dm.Label(label))
    assert data.tags == [("dog",), ("red car",), None, ("dog", "red car")]


# Label Studio, with its SDK


@pytest.fixture(scope="module")
def project(folder):
    home = folder / "out/label-studio"
    return (home / "config.xml").read_text(), json.loads((home / "tasks.json").read_text())


def test_label_studio_accepts_our_configuration_and_tasks(folder, project):
    interface = LabelInterface(project[0])
    interface.validate()
    assert list(interface.get_control("objects").labels) == CLASSES[1:]
    for task, name in zip(project[1], OBJECTS, strict=True):
        assert interface.validate_task({"data": task["data"]})
        [prediction] = task["predictions"]
        assert interface.validate_prediction(prediction, return_errors=True) == []
        [path] = parse_qs(urlsplit(task["data"]["image"]).query)["d"]
        assert (folder / path).samefile(folder / "photos" / name)
        values = [region["value"] for region in prediction["result"]]
        pictures = [brush.decode_rle(value["rle"]).reshape(*SIZE, 4) for value in values]
        labels = [value["brushlabels"][0] for value in values]
        check([(n, p[..., 3] > 0) for n, p in zip(labels, pictures, strict=True)], name)


def uploaded(name):
    """Return the address that Label Studio gives to a photo that was uploaded."""
    return f"/data/upload/3/0a1b2c3d-{name.replace(' ', '_')}"


@pytest.fixture
def answered(tmp_path):
    """An export of tasks with brush masks, as the SDK encodes them."""
    tasks = []
    for number, (name, objects) in enumerate(OBJECTS.items(), 1):
        results = []
        for each in objects:
            Image.fromarray(each.mask).save(path := tmp_path / "mask.png")
            results += brush.image2annotation(path, each.name, "objects", "image")["result"]
        answer = {"id": number, "result": results, "completed_by": 1}
        tasks.append({"id": number, "data": {"image": uploaded(name)}, "annotations": [answer]})
    (path := tmp_path / "export.json").write_text(json.dumps(tasks))
    return path


def test_we_read_the_brush_masks_of_label_studio(folder, answered):
    check_loaded(mimseg.load_dataset(folder / "photos", annotations=answered))


def test_we_read_the_short_export_of_label_studio(folder, project, answered, tmp_path):
    converter = Converter(project[0], str(tmp_path), download_resources=False)
    converter.convert(str(answered), str(tmp_path / "short"), "JSON_MIN", is_dir=False)
    data = mimseg.load_dataset(folder / "photos", annotations=tmp_path / "short")
    for name, objects in zip(data.names, data.instances, strict=True):
        check([(each.name, each.mask) for each in objects or ()], name)


def test_we_read_the_boxes_of_label_studio(folder, tmp_path):
    write_with_supervision(folder, tmp_path, OBJECTS, masks=False)
    (tmp_path / "train/classes.txt").write_text("dog\nred car\n")
    convert_yolo_to_ls(
        str(tmp_path / "train"), str(path := tmp_path / "tasks.json"), image_ext=".png"
    )
    data = mimseg.load_dataset(folder / "photos", annotations=path)
    for name, boxes in zip(data.names, data.boxes, strict=True):
        check_boxes(boxes, name)
