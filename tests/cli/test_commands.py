import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from functools import partial

import pytest

import mimseg
from mimseg.cli import main
from mimseg.datasets.example import save_example


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, scenes = (
        tmp_path_factory.mktemp("cli"),
        mimseg.datasets.make_scenes(44, 0, size=(72, 96)),
    )
    save_example(folder, scenes[4:], scenes[:4])
    model = mimseg.MIM("classical", random_state=0, verbose=False)
    model.fit(scenes.images[4:], scenes.tags[4:]).save(folder / "m.mimseg")
    return folder


@pytest.fixture
def run(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    monkeypatch.delenv("MIMSEG_TRACEBACK", raising=False)

    def run(line, code=0, stderr=False):
        offline = ["--features", "classical"] if line.startswith("fit ") else []
        monkeypatch.setattr(sys, "argv", ["mimseg", *shlex.split(line), *offline])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert stop.value.code == code, err
        if stderr:
            return err
        return json.loads(out) if "--json" in line else out + err

    return run


def test_exported_objects_are_the_ones_that_evaluate_scores(run, folder):
    run("predict m.mimseg new_photos -o objects --also coco")
    written = json.loads((folder / "objects/coco.json").read_text())["annotations"]
    assert len({each["score"] for each in written}) > len(written) / 2
    scores = run("evaluate m.mimseg new_photos --annotations objects/coco.json --json")
    assert scores["objects"]["n_matched"] == scores["objects"]["n_true"] == len(written)


def test_fit_then_predict_then_evaluate(run, folder):
    fitted = run(
        "fit photos --tags tags.csv -o f.mimseg --masks-out f --also areas --method mim --json"
    )
    assert fitted["photos"] == len(list(folder.glob("f/*.png"))) == 40
    assert (folder / "f/classes.txt").read_text().split() == fitted["classes"]
    predicted = run("predict f.mimseg new_photos -o p --json")
    assert mimseg.io.read_mask(predicted["masks"]["scene000.jpg"]).shape == (72, 96)
    direct = run("evaluate f.mimseg new_photos --annotations truth --json")
    assert direct == run("evaluate p new_photos --annotations truth --json")
    assert direct["pixel_accuracy"] > 0.6


def test_fit_says_what_it_learns_from(run, folder):
    line = "fit new_photos --annotations truth -o g.mimseg --method mim --report g.html"
    assert "Learning from the masks too" in run(line)
    assert 'id="scores"' not in (folder / "g.html").read_text("utf-8")
    assert "Learning from the masks" not in run(f"{line} --tags-only")
    assert 'id="scores"' in (folder / "g.html").read_text("utf-8")


def test_predict_takes_files_and_known_tags(run, folder):
    both = run("predict m.mimseg photos/scene004.jpg new_photos/scene000.jpg -o two --json")
    assert list(both["masks"]) == ["photos/scene004.jpg", "new_photos/scene000.jpg"]
    (folder / "one.csv").write_text("scene000.jpg,sheep")
    run("predict m.mimseg new_photos --tags one.csv -o told")
    classes = (folder / "told/classes.txt").read_text().split()
    assert {classes[i] for i in mimseg.io.read_mask("told/scene000.png").flat} <= {
        "sheep",
        "background",
    }


def test_report_needs_no_tags(run, folder):
    run("report m.mimseg new_photos -o plain.html")
    assert "scene003.jpg" in (folder / "plain.html").read_text("utf-8")


def test_predictions_are_neither_learned_nor_scored_unless_named(run, folder):
    shutil.copytree(folder / "new_photos", folder / "bare")
    run("predict m.mimseg bare -o bare/masks --also coco --also labelme")
    assert "own predictions" in run("fit bare -o bare.mimseg", code=1)
    assert "own predictions" in run("evaluate m.mimseg bare", code=1)
    run("report m.mimseg bare -o bare.html")
    assert 'id="scores"' not in (folder / "bare.html").read_text("utf-8")
    named = run("evaluate m.mimseg bare --annotations bare/masks/coco.json")
    assert "4 photos" in named
    assert "unedited predictions" in named


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "line",
    [
        "fit photos --tags tags.csv -o q --method mim --masks-out q1 --also coco --report q.html",
        "predict m.mimseg new_photos -o q2 --also overlays",
        "evaluate m.mimseg new_photos --annotations truth",
        "report m.mimseg new_photos -o q3.html",
    ],
)
def test_quiet_leaves_only_the_result(run, line):
    assert not run(f"{line} --quiet", stderr=True)


def test_demo(run, folder, monkeypatch):
    monkeypatch.setattr(mimseg, "GMIM", partial(mimseg.GMIM, n_candidates=3))
    result = run("demo --scenes 24 -o demo.png --json")
    assert result["training"]["pixel_accuracy"] > 0.6
    assert mimseg.io.image_size(folder / "demo.png")[1] > 1000


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit nowhere", "is not a folder"),
        ("fit photos", "Found no tags"),
        ("fit photos --tags nothing.csv", "nothing.csv: no such file"),
        ("fit photos --tags tags.csv -o tags.csv", "is an input"),
        ("fit photos --tags tags.csv -o photos", "is a folder"),
        ("fit photos --tags tags.csv -o tags.csv/m", "cannot be written"),
        ("fit photos --tags tags.csv -o x --report x", "same name"),
        ("fit photos --tags tags.csv --also coco", "--masks-out"),
        ("fit photos --tags tags.csv --preset book", "preset"),
        ("predict tags.csv photos -o x", "tags.csv"),
        ("predict photos m.mimseg -o x", "model file comes first"),
        ("predict m.mimseg tags.csv -o x", "not a picture"),
        ("predict m.mimseg new_photos -o truth", "would be lost"),
        ("evaluate m.mimseg photos --tags tags.csv", "no true masks"),
        ("report m.mimseg new_photos -o m.mimseg", "is an input"),
        ("demo --scenes 8 --save-to photos", "not empty"),
        ("demo -o photos/scene004.jpg", "would be lost"),
        ("report m.mimseg new_photos -o tags.csv", "would be lost"),
        ("fit photos --tags tags.csv -o truth/classes.txt", "would be lost"),
        ("fit photos --tags tags.csv -o x --report m.mimseg", "another kind of output: model"),
        ("fit photos --tags tags.csv -o x --masks-out x", "same name"),
        ("predict m.mimseg photos -o tags.csv", "is a file"),
        ("predict m.mimseg photos -o x --coco-ids tags.csv", "needs --also coco"),
        ("predict m.mimseg photos -o x --also coco --coco-ids tags.csv", "not valid JSON"),
        ("benchmark voc nowhere --study alpha --plot truth/scene000.png", "would be lost"),
        ("benchmark voc nowhere --plot x.png", "--study alpha"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_nothing(run, folder, line, message):
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    output = run(line, code=1)
    assert message in output.partition("Error: ")[2]
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_only_whole_files(run, folder, monkeypatch, interrupt):
    stamp, out = mimseg.io.guard.stamp, f"stopped{int(interrupt)}"

    def interrupted(*arguments):
        if any(folder.glob(f"{out}/scene*")):
            signal.raise_signal(interrupt)
        return stamp(*arguments)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    with monkeypatch.context() as patch:
        patch.setattr(mimseg.io.guard, "stamp", interrupted)
        run(f"predict m.mimseg new_photos -o {out} -j 1", code=130)
    signal.signal(signal.SIGINT, previous)
    assert [path.name for path in (folder / out).glob("*.p*")] == ["scene000.png"]
    run(f"predict m.mimseg new_photos -o {out}")


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "mimseg.cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in done.stdout
    assert "numpy" not in done.stderr


@pytest.mark.parametrize(("name", "option"), [("no_cat", "--no-tag no_cat"), ("Background", "")])
def test_a_folder_of_photos_with_none_of_the_classes(run, folder, tmp_path, name, option):
    for i, photo in enumerate(sorted(folder.glob("photos/*.jpg"))[:6]):
        (home := tmp_path / ["cat", name][i % 2]).mkdir(exist_ok=True)
        shutil.copy(photo, home)
    run(f"fit {tmp_path} -o {tmp_path}/m --masks-out {tmp_path}/out --method mim {option}")
    data = mimseg.load_dataset(tmp_path / name, annotations=tmp_path / "out" / name)
    assert sorted(data.classes) == ["background", "cat"]
    assert data.tags == [()] * 3


def test_a_report_does_not_pass_over_a_table_without_tags(run, folder, tmp_path):
    names = (path.name for path in folder.glob("photos/*.jpg"))
    (table := tmp_path / "names.csv").write_text("\n".join(["image", *names]))
    line = f"report m.mimseg photos --tags {table} -o {table} --overwrite"
    assert "no column of tags" in run(line, 1)
