import json
import subprocess
import sys

from typer.testing import CliRunner

from hypergraph.cli import app, demo
from mimseg.io import read_image


def call(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_fit_predict_evaluate_and_graph(rooms, small_dinov2, tmp_path):
    run, small = (
        tmp_path / "run",
        ["--size", "32X24", "--steps", 2, "--edges", "rgb, HSV", "--tasks", "sseg"],
    )
    folders = [rooms / "labeled", "--unlabeled", rooms / "unlabeled2", "-o", run]
    network = ["--network", small_dinov2, "--tuned-blocks", 1]
    for more in ([], ["--quiet"]):
        assert call("fit", *folders, *small, *network, *more).count("mIoU against the labels") == 1
    call("predict", run, rooms / "test", "-o", tmp_path / "out", "--cycle", 1, "--ensemble")
    assert len(list(tmp_path.glob("out/sseg/*.png"))) == 4
    assert list(json.loads(call("evaluate", run, rooms / "test", "--paths", "--json"))["sseg"]) == [
        "rgb-sseg",
        "hsv-sseg",
        "linear",
    ]
    assert "sseg mIoU" in call("evaluate", run, rooms / "test")
    assert "hsv-sseg" in call("graph", run, "-o", tmp_path / "graph.png")
    assert read_image(tmp_path / "graph.png").std() > 0


def test_demo_ends_with_a_picture(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "SPLITS", {"labeled": 3, "unlabeled": 2, "test": 4})
    assert "normals degrees" in call("demo", "-o", tmp_path, "--steps", 2)
    assert read_image(tmp_path / "demo.png").shape[1] > 1000


def test_benchmark_prints_the_three_tables(rooms, tmp_path, monkeypatch):
    monkeypatch.setattr("hypergraph.networks.ensembles.Neural.steps", 2)
    folders = [
        rooms / "labeled",
        "--unlabeled",
        rooms / "unlabeled2",
        "--test",
        rooms / "test",
        "-o",
        tmp_path,
    ]
    text = call(
        "benchmark", *folders, "--size", "16x16", "--steps", 2, "--edges", "rgb-sseg,ah-sseg"
    )
    for row in (
        "E: rgb",
        "mean of hyperedges",
        "CShift (median) + HE",
        "NN (v3)",
        "control, 4 steps",
        "cycle 2, 4 steps",
    ):
        assert f"| {row} " in text


def test_benchmark_needs_no_data():
    assert "in a plain loop" in call(
        "benchmark", "--size", "16x16", "--steps", 1, "--edges", "dh_depth-sseg"
    )


def test_without_torch_the_install_command_is_given(tmp_path):
    script = "import sys; sys.modules['torch'] = None; from hypergraph.cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", script, "fit", tmp_path, "-o", tmp_path],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1 and 'pip install ".[hypergraph]"' in result.stderr
    assert "Traceback" not in result.stderr
