"""DINOv2's published files: finding or downloading them, reading them, and identifying them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...runtime.cache import Arrays
from ...runtime.stages import digest

DEFAULT_MODEL = "facebook/dinov2-small"
# Any other model is taken at its latest revision. A saved model still notices other weights.
REVISIONS = {
    DEFAULT_MODEL: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
}
_CONFIG, _WEIGHTS = "config.json", "model.safetensors"


@dataclass(frozen=True)
class Architecture:
    """What must be known of a network to run it, beside its layers.

    Attributes
    ----------
    patch_size : int
        The side of a token, in pixels.
    n_channels, n_heads : int
    has_registers : bool
        Whether it is of the later family, which also resizes its position embeddings differently.
    weights_hashes : list of str
        What identifies the weights, and then what did in model files of formats 1 and 2.
    """

    patch_size: int
    n_channels: int
    n_heads: int
    has_registers: bool
    weights_hashes: list[str]


def locate(model: str) -> Path:
    """Return the folder of a model, which is downloaded if it is a name on the model hub."""
    if Path(model).is_absolute():
        if (Path(model) / _CONFIG).is_file() and _weight_files(Path(model)):
            return Path(model)
        raise OSError(_advice(DEFAULT_MODEL, f"{model} lacks {_CONFIG} or {_WEIGHTS}."))
    from huggingface_hub import hf_hub_download

    try:
        config = Path(hf_hub_download(model, _CONFIG, revision=REVISIONS.get(model)))
        _read_config(config)  # refuse another kind of network before the large download
        hf_hub_download(model, _WEIGHTS, revision=config.parent.name)
    except NotDinov2Error:
        raise
    except Exception as error:  # the hub's client raises those of whichever HTTP library it uses
        problem = f"Cannot download the weights of {model!r} ({type(error).__name__})."
        raise OSError(_advice(model, problem)) from error
    return config.parent


def identity(model: str) -> list[str]:
    """Return what determines a model's files. For a pinned one, this needs no disk or network."""
    if model in REVISIONS:
        return [model, REVISIONS[model]]
    folder = locate(model)
    return [digest(path) for path in (folder / _CONFIG, *_weight_files(folder))]


def read_checkpoint(model: str) -> tuple[Architecture, Arrays, float]:
    """Return a model's architecture, its float32 tensors, and the epsilon of its layer norms."""
    import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, in which a model may be stored)
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    folder, tensors = locate(model), {}
    config = _read_config(folder / _CONFIG)
    for path in _weight_files(folder):
        try:
            stored = load_file(path)
        except SafetensorError as error:
            raise ValueError(f"{path} is damaged ({error}). Download it again.") from error
        for name, tensor in stored.items():
            name = name.removeprefix(f"{config['model_type']}.")  # as under a classifier
            if name.startswith(("embeddings.", "encoder.", "layernorm.")):
                tensors[name] = tensor.astype(np.float32, copy=False)
    if "embeddings.patch_embeddings.projection.weight" not in tensors:
        raise NotDinov2Error(f"The tensors in {folder} are not those of DINOv2.")
    n_channels, _, _, patch_size = tensors["embeddings.patch_embeddings.projection.weight"].shape
    if n_channels % (n_heads := config.get("num_attention_heads", 12)):
        raise NotDinov2Error(
            f"{folder} has {n_channels} channels, which {n_heads} heads cannot share."
        )
    # SwiGLU's two input layers are stored as one tensor, which older model files hashed as one.
    halves = (p for name, t in tensors.items() for p in np.split(t, 1 + ("weights_in" in name)))
    architecture = Architecture(
        patch_size=patch_size,
        n_channels=n_channels,
        n_heads=n_heads,
        has_registers=config["model_type"] == "dinov2_with_registers",
        weights_hashes=[_hash(halves), _hash(tensors.values())],
    )
    return architecture, tensors, config.get("layer_norm_eps", 1e-6)


class NotDinov2Error(ValueError):
    """A model that is no DINOv2, or one of a design that is not supported."""


def _read_config(path: Path) -> dict:
    try:
        config = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise NotDinov2Error(f"{path} is not the configuration of a model ({error}).") from error
    if (kind := config.get("model_type")) not in ("dinov2", "dinov2_with_registers"):
        raise NotDinov2Error(f"{path} describes a {kind} model, not DINOv2.")
    if (activation := config.get("hidden_act", "gelu")) != "gelu":
        raise NotDinov2Error(f"{path} names the activation {activation}, but DINOv2's is gelu.")
    return config


def _weight_files(folder: Path) -> list[Path]:
    whole = folder / _WEIGHTS
    return [whole] if whole.is_file() else sorted(folder.glob("model-*-of-*.safetensors"))


def _advice(model: str, problem: str) -> str:
    revision = f" --revision {REVISIONS[model]}" if model in REVISIONS else ""
    return (
        f"{problem} There are two ways forward.\n"
        "1. On a machine with internet access, run\n"
        f"     hf download {model} {_CONFIG} {_WEIGHTS} --local-dir dinov2{revision}\n"
        "   and copy that folder here. Give its path as `features` to the estimator or to "
        "mimseg.load; on the command line, as --features to fit, or --backbone with a model.\n"
        '2. Fit with features="classical" (--features classical), which needs no download and is '
        "far less accurate on real photos."
    )


def _hash(tensors: Iterable[np.ndarray]) -> str:
    """Hash the first values of each tensor, rounded to bfloat16, in any order."""
    starts = [tensor.ravel()[:64].astype("bfloat16").astype(np.float32) for tensor in tensors]
    return digest(b"".join(sorted(start.tobytes() for start in starts)))[:16]
