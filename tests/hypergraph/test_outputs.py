"""No command loses a user's file, even when it is killed, and no output passes for truth."""

import multiprocessing
import os
import shutil
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import hypergraph
import mimseg
from hypergraph.cli import app, demo
from hypergraph.data.rooms import CLASSES
from hypergraph.networks.ensembles import Neural
from mimseg.io import read_origin

from .helpers import write_picture

SMALL = "--size 16x16 --steps 2 --edges rgb-sseg -q"
# Each command, and the files of it that a user might edit.
COMMANDS = {
    "predict run rooms/test -o out --video out.mp4 -q": [
        "out/sseg/1.png",
        "out/depth/1.png",
        "out/meta.json",
        "out.mp4",
    ],
    "propagate clip/keyframes -o out -q": ["out/sseg/take_3.png", "out/sseg_confidence/take_3.png"],
    "graph run -o out.svg": ["out.svg"],
    "export run -o out.onnx": ["out.onnx"],
    "demo -o out --steps 1 -q": ["out/demo.png", "out/data/test/sseg/0.png"],
    f"fit rooms/unlabeled2 --expert rooms/labeled --unlabeled rooms/test -o out {SMALL}": [],
    f"benchmark rooms/test --test rooms/test -o out {SMALL}": [],
}


def first_word(command):
    return command.split()[0]


def call(command):
    if "--video" in command or "onnx" in command:
        pytest.importorskip("av" if "--video" in command else "onnxscript")
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def contents(pattern):
    return {path: path.read_bytes() for path in Path().glob(pattern) if path.is_file()}


@pytest.fixture(autouse=True)
def project(rooms, clip, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "SPLITS", {"labeled": 2, "unlabeled": 1, "test": 1})
    monkeypatch.setattr(demo, "evaluate", lambda *_: {})
    monkeypatch.setattr(Neural, "steps", 1)
    for name, folder in {"rooms": rooms, "clip": clip, "run": trained.path}.items():
        shutil.copytree(folder, name)


@pytest.mark.parametrize("command", [c for c in COMMANDS if COMMANDS[c]], ids=first_word)
def test_edited_and_foreign_files_are_replaced_only_with_overwrite(command):
    call(command)
    for path in map(Path, COMMANDS[command]):
        ours = path.read_bytes()
        for mine in (b"notes", ours[:20] + b" " + ours[20:].replace(b"wall", b"mur")):
            path.write_bytes(mine)
            before = contents("**/*")
            with pytest.raises(FileExistsError, match=path.name):
                call(command)
            assert contents("**/*") == before
        path.write_bytes(ours)
    path.write_bytes(b"notes")
    call(command + " --overwrite")
    assert read_origin(path).state == "intact"


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.parametrize("command", COMMANDS, ids=first_word)
def test_a_killed_command_loses_nothing_and_a_rerun_finishes(command, monkeypatch):
    inputs, renames, fatal, rename = contents("**/*"), count(), [-1], Path.replace

    def rename_or_die(*arguments):  # every file takes its place by a rename
        if next(renames) == fatal[0]:
            os._exit(9)
        return rename(*arguments)

    def outputs():
        files = contents("**/*").items()
        return {p: data for p, data in files if p not in inputs and p.name[0] != "."}

    monkeypatch.setattr(Path, "replace", rename_or_die)
    call(command)
    expected, total = outputs(), next(renames)
    for path in expected:
        path.unlink()
    shutil.rmtree("out", ignore_errors=True)
    # Each attempt starts from what the last one left.
    for point in sorted({0, min(1, total - 1), total // 3}):
        renames, fatal[0] = count(), point
        child = multiprocessing.get_context("fork").Process(target=call, args=[command])
        child.start()
        child.join()
        assert child.exitcode == 9
        assert all(read_origin(path) for path in outputs() if path.suffix == ".png")
    fatal[0] = -1
    call(command)
    assert inputs.items() <= contents("**/*").items() and not contents("**/.mimseg-*-*")
    found = outputs()
    assert found.keys() == expected.keys()
    assert all(found[path] == expected[path] for path in found if path.suffix != ".svg")


def test_inputs_are_never_replaced():
    pytest.importorskip("av")
    call("predict run rooms/test -o out --video film.mp4")
    with pytest.raises(FileExistsError, match="is an input"):
        call("predict run film.mp4 -o again --video film.mp4 --overwrite")
    with pytest.raises(FileExistsError, match=r"meta\.json is an input"):
        call("predict run rooms/test -o rooms --overwrite")
    with pytest.raises(ValueError, match="already holds layers"):
        call("propagate clip/keyframes -o clip/keyframes --overwrite")


def test_another_frame_of_the_same_name_keeps_its_layers():
    call("predict run rooms/test -o out")
    with pytest.raises(FileExistsError, match="another photo"):
        call("predict run rooms/unlabeled1 -o out")
    call("predict run clip/all -o out")
    assert len(contents("out/sseg/*")) == 4 + 13


def test_files_that_stay_keep_their_meaning():
    call("predict run rooms/test -o out")
    with pytest.raises(ValueError, match="classes or units may differ"):
        call("propagate clip/keyframes -o out --overwrite")


def test_predictions_are_labels_only_once_edited_or_named(tiny):
    call("predict run rooms/test -o out")
    shutil.copytree("rooms/test/rgb", "out/rgb")
    options = tiny | {"edges": "rgb"}
    for use in (
        lambda: hypergraph.evaluate("run", "out"),
        lambda: hypergraph.fit("out", "student", **options),
        lambda: hypergraph.propagate("out", "filled"),
    ):
        with pytest.raises(ValueError, match="12 files in out are unedited output"):
            use()
    assert hypergraph.fit("out", "named", expert="out", **options).metrics()["labelled_frames"] == 4
    write_picture(Path("out/sseg/2.png"), np.ones((38, 52), np.uint8))
    with pytest.warns(UserWarning) as caught:
        assert hypergraph.fit("out", "student", **options).metrics()["labelled_frames"] == 1
    assert "11 files" in str(caught[0].message)


def test_mimsegs_masks_are_neither_frames_nor_labels():
    masks = [np.zeros((38, 52), int)] * 3
    for folder in ("rooms/unlabeled2/sseg", "rooms/unlabeled1/rgb/masks"):
        mimseg.io.export(folder, ["0.png", "1.png", "2.png"], masks, CLASSES)
    assert not hypergraph.Frames("rooms/unlabeled2").with_labels
    assert len(hypergraph.Frames("rooms/unlabeled1/rgb")) == 5


def test_propagated_labels_train_but_do_not_score(tiny):
    call("propagate clip/keyframes -o filled")
    options = tiny | {"edges": "rgb"}
    named = hypergraph.fit("clip/keyframes", "named", expert="filled", **options)
    shutil.copytree("clip/all/rgb", "filled/rgb")
    beside = hypergraph.fit("filled", "beside", **options)
    for run in (named, beside):
        assert run.metrics()["labelled_frames"] + run.metrics()["held_out_frames"] == 13
    with pytest.raises(ValueError, match="unedited output"):
        hypergraph.evaluate("run", "filled")


def test_another_programs_run_is_not_overwritten(tmp_path):
    hypergraph.write_rooms(tmp_path, {"labeled": 2})
    (cache := tmp_path / "theirs/cache").mkdir(parents=True)
    (cache / "notes.txt").write_text("mine"), (cache.parent / "run.json").write_text('{"lr": 1}')
    with pytest.raises(ValueError, match="not a run"):
        hypergraph.fit(tmp_path / "labeled", cache.parent, steps=1, edges="rgb", overwrite=True)
    assert (cache / "notes.txt").read_text() == "mine"
    assert (cache.parent / "run.json").read_text() == '{"lr": 1}'
