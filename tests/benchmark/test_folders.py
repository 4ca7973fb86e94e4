import json

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from mimseg.benchmark import load_benchmark
from mimseg.benchmark.small_things import defect_scores, size_scores
from mimseg.cli._app import app
from mimseg.datasets import Dataset
from mimseg.datasets.dataset import tags_in
from mimseg.io import write_mask

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CLASSES = ["background", "dent", "stain"]


@pytest.fixture
def root(tmp_path):
    """Photos of 40 x 70 pixels: a sound one, then a dent, then a stain, and so on."""
    rng, colours = np.random.default_rng(0), np.array([[120] * 3, [20] * 3, [220, 60, 30]])
    (tmp_path / "classes.txt").write_text("\n".join(CLASSES))
    for split, n in (("train", 12), ("val", 3), ("test", 4)):
        (tmp_path / split / "photos").mkdir(parents=True)
        for i in range(n):
            mask = np.zeros((40, 70), int)
            mask[8:24, 8:24] = i % 3
            photo = np.uint8(colours[mask] + rng.integers(20, size=(40, 70, 3)))
            Image.fromarray(photo).save(tmp_path / f"{split}/photos/{i}.png")
            write_mask(tmp_path / f"{split}/masks/{i}.png", mask, 3)
    return tmp_path


def dataset(masks):
    tags = [tuple(n for n in tags_in(np.array(m), CLASSES) if n != "background") for m in masks]
    blank = [None] * len(masks)
    return Dataset(blank, blank, tags, list(np.array(masks)), CLASSES)


def test_which_splits_are_scored(root):
    test, val, both = (
        load_benchmark(root, **options).test
        for options in ({}, {"validation": True}, {"pooled": True})
    )
    assert (len(test), len(val), both.names) == (4, 3, val.names + test.names)
    assert np.array_equal(list(both.masks), [*val.masks, *test.masks])
    assert np.array_equal(list(both.images), [*val.images, *test.images])
    with pytest.raises(ValueError, match="excludes --validation"):
        load_benchmark(root, validation=True, pooled=True)
    (root / "val").rename(root / "other")
    with pytest.raises(FileNotFoundError, match="no folder named val"):
        load_benchmark(root, validation=True)
    with pytest.raises(ValueError, match="no folder named train"):
        load_benchmark(root / "test")


def test_squares_are_whole_and_have_their_own_tags(root):
    whole, cut = load_benchmark(root), load_benchmark(root, squares=32)
    assert cut.train.tags[:6] == [(), (), ("dent",), (), ("stain",), ()]
    assert len(cut.train) == 24 and cut.test.names == whole.test.names
    assert (cut.train.images[3] == whole.train.images[1][:32, 32:64]).all()
    assert (cut.train.masks[2] == whole.train.masks[1][:32, :32]).all()
    with pytest.raises(ValueError, match="square of 41"):
        load_benchmark(root, squares=41)


def test_defects_are_scored_photo_by_photo():
    truth = dataset([[[0, 0, 0]], [[0, 0, 0]], [[1, 0, 0]], [[1, 0, 0]], [[2, 0, -1]]])
    # Sound; a false alarm; found but misnamed; named but elsewhere; right.
    guess = np.array([[[2, 2, 2]], [[2, 2, 0]], [[1, 0, 0]], [[2, 2, 1]], [[0, 2, 2]]])
    scores = defect_scores(guess, CLASSES[::-1], truth)
    assert scores == {"Named rightly": 3 / 5, "Defects found": 2 / 3, "False alarms": 1 / 2}
    assert defect_scores(guess[2:], CLASSES[::-1], truth[2:]) == {}


def test_objects_are_scored_by_size():
    numbers = np.zeros((100, 200), int)
    numbers[:10, :10], numbers[:, 100:] = 1, 2
    guess = np.zeros_like(numbers)
    guess[:10, :40] = guess[:, 150:] = 1
    scores = size_scores([guess], CLASSES, dataset([numbers.clip(0, 1)]), [numbers])
    assert scores == {"IoU of small objects": 0.25, "IoU of large objects": 0.5}


def test_the_command_takes_a_folder(root):
    line = ["benchmark", str(root), "--features", "classical", "--study", "mim", "--seeds", "1"]
    table = CliRunner().invoke(app, [*line, "--pooled"]).stdout
    [details] = json.loads(CliRunner().invoke(app, [*line, "--pooled", "--json"]).stdout)["details"]
    cells = " | ".join(f"{100 * value:.1f}" for value in details.values())
    assert "| Method | Named rightly | Defects found | False alarms |" in table
    assert f"\n| MIM | {cells} |\n" in table and "\n| dent | " in table
