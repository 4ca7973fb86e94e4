# ruff: noqa: E402
import shutil

import pytest

torch = pytest.importorskip("torch")

import hypergraph
from hypergraph.data.rooms import CLASSES, render, write_rooms
from hypergraph.data.store import save_json
from mimseg.io import write_mask

from .helpers import write_picture


@pytest.fixture(scope="package", autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="package")
def tiny():
    """Settings with which a run takes a moment."""
    small = {"size": "32x24", "network": "unet", "width": 4}
    return small | {"steps": 4, "batch_size": 4, "learning_rate": 0.15}


@pytest.fixture(scope="package")
def rooms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rooms")
    write_rooms(folder, {"labeled": 14, "unlabeled1": 5, "unlabeled2": 3, "test": 4}, (52, 38))
    return folder


@pytest.fixture
def copied(rooms, tmp_path):
    """A labelled folder that a test may change."""
    return shutil.copytree(rooms, tmp_path / "data") / "labeled"


@pytest.fixture(scope="package")
def run(rooms, tiny, tmp_path_factory):
    """Three cycles of the whole graph."""
    sets = [rooms / "unlabeled1", rooms / "unlabeled2"]
    return hypergraph.fit(rooms / "labeled", tmp_path_factory.mktemp("run"), sets, **tiny)


@pytest.fixture(scope="package")
def trained(rooms, tiny, tmp_path_factory):
    """RGB edges that have learned something."""
    options = tiny | {"steps": 120, "edges": "rgb"}
    return hypergraph.fit(rooms / "labeled", tmp_path_factory.mktemp("trained"), **options)


@pytest.fixture(scope="package")
def clip(tmp_path_factory):
    """Thirteen consecutive frames: `all` has every label, `keyframes` those of 0, 6 and 12."""
    folder = tmp_path_factory.mktemp("clip")
    save_json(folder / "meta.json", {"classes": list(CLASSES)})
    for number in range(13):
        image, labels, _ = render(3, (96, 72), shift=0.08 * number)
        for part in ("all", "keyframes"):
            write_picture(folder / part / "rgb" / f"take_{number}.png", image)
            if part == "all" or number % 6 == 0:
                write_mask(folder / part / "sseg" / f"take_{number}.png", labels, len(CLASSES))
    return folder


@pytest.fixture(scope="package")
def small_dinov2(tmp_path_factory):
    """A DINOv2 of random weights, so that no test downloads."""
    transformers = pytest.importorskip("transformers")
    config = transformers.Dinov2Config(
        hidden_size=16, num_hidden_layers=2, num_attention_heads=2, image_size=56, patch_size=14
    )
    folder = tmp_path_factory.mktemp("dinov2")
    torch.manual_seed(0)
    transformers.Dinov2Model(config).save_pretrained(folder)
    return str(folder)
