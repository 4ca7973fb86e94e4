import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

import mimseg
from mimseg.cli import main, predict
from mimseg.cli._options import Extra
from mimseg.datasets.example import save_example
from mimseg.io import limits, read_mask, write_mask

SCENES = mimseg.datasets.make_scenes(28, 0, size=(48, 64))
PLACE = [(33550, "d", 3, (2, 2, 0), True), (33922, "d", 6, (0, 0, 0, 500, 900, 0), True)]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in a folder with small photos, and two large pictures in ``large``."""
    monkeypatch.chdir(tmp_path)
    save_example(tmp_path, SCENES[4:], SCENES[:4])
    picture, truth = (np.hstack(list(each[:4]) * 2) for each in (SCENES.images, SCENES.masks))
    (tmp_path / "large/photos").mkdir(parents=True)
    for name in ("a.tif", "b.TIFF"):
        tifffile.imwrite(f"large/photos/{name}", picture, tile=(32, 32), extratags=PLACE)
        write_mask(f"large/masks/{name[0]}.png", truth, len(SCENES.classes))
    (tmp_path / "large/classes.txt").write_text("\n".join(SCENES.classes))

    def run(line, code=0):
        quick = "--features classical --method mim" if line.startswith("fit ") else ""
        monkeypatch.setattr(sys, "argv", ["mimseg", *shlex.split(f"{line} {quick} -j 1 -q")])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert stop.value.code == code, err
        return json.loads(out) if "--json" in line else err

    return run


def test_large_tiffs_get_the_same_tiff_masks_whole_or_in_windows(run, monkeypatch):
    run("fit photos --tags tags.csv")
    assert run("predict model.mimseg large -o shrunk").count("--tiled") == 1
    run("predict model.mimseg large/photos -o whole --tiled --also areas --also overlays")
    scores = run("evaluate whole large --json")
    assert scores == run("evaluate model.mimseg large --tiled --json")

    monkeypatch.setattr(predict, "_STREAMED_PIXELS", 10_000)
    monkeypatch.setattr(limits, "MAX_PIXELS", 10_000)
    line = "predict model.mimseg large/photos new_photos -o out --tiled"
    assert "for --also" in run(f"{line} --also areas", code=1)
    run(line)
    masks = run(f"{line} --json")["masks"]  # its own masks are replaced
    assert sorted(path[-4:] for path in masks.values()) == [".png"] * 4 + [".tif"] * 2
    for name in ("a", "b"):
        with tifffile.TiffFile(f"out/large/photos/{name}.tif") as file:
            assert file.pages[0].tags[33922].value == PLACE[1][3]
            assert (file.asarray() == tifffile.imread(f"whole/{name}.tif")).all()


def test_learning_from_large_pictures(run):
    also = " ".join(f"--also {name}" for name in Extra)
    run(f"fit large --tiled --tile-size 48 --bands 3,2,1 --masks-out out {also} --report a.html")
    objects = json.loads(Path("out/coco.json").read_text())["annotations"]
    assert max(each["bbox"][0] for each in objects) > 400
    assert read_mask("out/photos/a.tif").shape == (48, 512)
    assert mimseg.load("model.mimseg").pipeline_.reading.bands == (3, 2, 1)
    assert "needs tiled" in run("fit large --tile-size 48", code=1)
    assert "count from 1" in run("fit large --bands red", code=1)
