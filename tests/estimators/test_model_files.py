import json
import pickle
import sys
from subprocess import PIPE, Popen

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from sklearn.dummy import DummyClassifier

from mimseg import GMIM, MIM, load
from mimseg.appearance import ForestAppearance
from mimseg.estimators import model_files
from mimseg.runtime.cache import checksum


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "a.mimseg")
    return tmp_path / "a.mimseg"


def rewrite(source, target, arrays=None, **header):
    """Copy a model file with some changes, under a checksum that matches."""
    with safe_open(source, "np") as file:
        header = file.metadata() | header
    arrays = load_file(source) | (arrays or {})
    save_file(arrays, target, header | {"checksum": checksum(arrays)})


def test_a_loaded_model_can_be_saved_and_fitted_again(model, path, train, alike):
    load(path).save(path)
    loaded = load(path, verbose=False)
    assert alike(loaded, model) and loaded.energies_ == model.energies_
    with pytest.raises(ValueError, match="training graph"):
        loaded.neighbours(0, 0)
    assert alike(loaded.fit(train.images, train.tags), model)


def test_numpy_settings_are_saved_and_local_ones_are_not(quick, train, tmp_path, alike):
    settings = {"alpha": np.ones(7) / 2, "n_rounds": np.int64(1), "cache_dir": tmp_path / "cache"}
    model = quick(random_state=np.random.RandomState(0), **settings).fit(train.images, train.tags)
    model.save(str(tmp_path / "model"))
    loaded = load(str(tmp_path / "model"))
    assert alike(loaded, model) and (loaded.n_rounds, loaded.n_jobs) == (1, MIM().n_jobs)
    assert loaded.cache_dir == "auto" and bytes(tmp_path) not in (tmp_path / "model").read_bytes()


def test_training_masks_are_left_out_of_a_file_that_would_be_too_large(
    model, path, unseen, monkeypatch
):
    monkeypatch.setattr(model_files, "MAX_BYTES", 0)
    with pytest.warns(UserWarning, match="training masks"):
        model.save(path)
    loaded = load(path)
    assert np.array_equal(loaded.predict(unseen.images[:1])[0], model.predict(unseen.images[:1])[0])
    with pytest.raises((AttributeError, ValueError), match="training masks"):
        loaded.masks_[0]


def test_a_fitted_setting_cannot_be_changed_on_loading(path):
    with pytest.raises(ValueError, match="n_rounds"):
        load(path, n_rounds=3)


def test_a_classical_model_refuses_other_features(path):
    with pytest.raises(ValueError, match="features"):
        load(path, features="dinov2")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="gone"):
        load(tmp_path / "gone")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:100],
        lambda data: data[:-1],
        lambda data: data + b"\n",
        lambda data: data[:-1] + bytes([data[-1] ^ 1]),
        lambda data: data[:50_000] + bytes(512) + data[50_512:],
        lambda data: data.replace(b'"F32"', b'"I32"', 1),
        lambda data: data.replace(b'"mim"', b'"mam"', 1),
        lambda data: b"image,tags\n",
        lambda data: pickle.dumps(MIM()),
    ],
)
def test_a_damaged_or_foreign_file_is_named(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=r"a\.mimseg is damaged"):
        load(path)


def test_other_safetensors_are_not_taken_for_a_model(path):
    save_file({"weight": np.ones(3)}, path)
    with pytest.raises(ValueError, match="not a mimseg model"):
        load(path)


def test_a_newer_format_asks_for_an_upgrade(path):
    rewrite(path, path, mimseg=str(model_files.FORMAT + 1))
    with pytest.raises(ValueError, match="Upgrade"):
        load(path)


@pytest.mark.parametrize(
    "description",
    ["{", "[]", "{}", '{"Path":{}}', '{"array":"none"}', '{"csr":[]}', "[" * 100_000],
    ids=lambda text: text[:20],
)
def test_a_description_of_something_else_is_refused(path, description):
    rewrite(path, path, {"description": np.frombuffer(description.encode(), np.uint8)})
    with pytest.raises(ValueError, match="damaged"):
        load(path)


def altered_arrays(path):
    """Yield arrays of a file with a wrong size or wrong values: one for each kind of field."""
    arrays, names = load_file(path), {}

    def note(node):
        for field, value in node.items():
            if isinstance(value, dict) and "array" in value:
                names[field, *node] = value["array"]
        return node

    json.loads(arrays["description"].tobytes(), object_hook=note)
    for name in names.values():
        array = arrays[name]
        wild = [np.nan] if array.dtype.kind != "i" else np.iinfo(array.dtype).max // np.r_[-2, 2]
        yield from ({name: part.copy()} for part in (array[:0], array[::2], array[..., :1]))
        yield from ({name: np.full(array.shape, x).astype(array.dtype)} for x in wild)


READER = """
import sys, numpy, mimseg
for line in sys.stdin:
    try:
        model = mimseg.load(line.strip(), n_jobs=1, verbose=False)
        model.predict_proba([numpy.eye(32)])[0], model.masks_[0], model.most_useful(2)
        print("used", flush=True)
    except Exception:
        print("refused", flush=True)
"""


@pytest.mark.filterwarnings("ignore")
def test_altered_content_under_a_valid_checksum_never_crashes(quick, train, tmp_path):
    model = quick(appearance=ForestAppearance(4, 3), n_superpixels=4)
    model.fit(train.images[:3], train.tags[:3]).save(tmp_path / "model")
    command, answers = [sys.executable, "-W", "ignore", "-c", READER], []
    with Popen(command, stdin=PIPE, stdout=PIPE, text=True) as reader:
        for arrays in [{}, *altered_arrays(tmp_path / "model")]:
            rewrite(tmp_path / "model", tmp_path / "altered", arrays)
            print(tmp_path / "altered", file=reader.stdin, flush=True)
            answers.append(reader.stdout.readline().strip())
            assert answers[-1], f"The interpreter died on {arrays}"
    assert reader.returncode == 0 and answers[0] == "used" and answers.count("refused") > 50


def test_a_loaded_model_shows_in_a_notebook(path):
    loaded = load(path)
    assert "MIM" in loaded._repr_html_() and "MIM" in loaded._repr_mimebundle_()["text/plain"]
    assert hasattr(loaded, "masks_") and not hasattr(loaded, "salience_")


def test_a_file_holds_no_name_of_a_python_class(path):
    description = load_file(path)["description"].tobytes().decode()
    assert '"stage"' in description and description == description.lower()


def test_a_classifier_that_gmim_did_not_choose_does_not_block_saving(quick, train, alike, tmp_path):
    choices = [DummyClassifier(strategy="stratified"), "softmax"]
    model = quick(GMIM, appearance=choices, n_candidates=1).fit(train.images, train.tags)
    model.save(tmp_path / "model")
    assert alike(load(tmp_path / "model", verbose=False), model)


def test_a_file_cannot_choose_a_cache_folder(quick, train, tmp_path):
    def features(photo):
        return photo[::4, ::4] / 255

    quick(features=features).fit(train.images, train.tags).save(path := tmp_path / "model")
    text = load_file(path)["description"].tobytes()
    for key in (b'"weights_hash":', b'"max_side":'):
        text = text.replace(key, b'"cache_dir":"elsewhere",' + key, 1)
    rewrite(path, path, {"description": np.frombuffer(text, np.uint8)})
    loaded = load(path, features=features)
    assert text.count(b"elsewhere") == 2
    assert loaded.cache_dir == "auto" and loaded.pipeline_.extractor.cache_dir == "auto"
