"""Segment Anything 2 as a refiner: the network, and the way to prompt it."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from safetensors import SafetensorError

from ..runtime.checks import check_choice, check_number
from ..runtime.extras import require
from ..runtime.files import PathLike
from ..runtime.networks import frozen, normalised, quiet_loading
from ..runtime.stages import digest
from ..runtime.threads import blocks
from .proposals import Prompter, Proposals, vote
from .refiner import Refiner

DEFAULT_MODEL = "facebook/sam2.1-hiera-tiny"
_REVISIONS = {DEFAULT_MODEL: "de431c4043854a71d8101e17995dfe596bf101a5"}
_PROMPTS_AT_ONCE = 8

_lock = threading.Lock()
_thread_counts: list[int] = []  # torch's own setting, once for each thread that has replaced it


@dataclass
class Sam(Refiner, kind="sam"):
    """Redraws outlines with Segment Anything 2. ``refine="sam"`` stands for ``Sam()``.

    SAM proposes segments, which know nothing of classes, and each votes for the class that the
    model finds in it. Those that look like whole objects also part the objects that touch.
    It runs on CUDA if there is a device, and otherwise on one core per photo.

    Parameters
    ----------
    model : str or path, default "facebook/sam2.1-hiera-tiny"
        The name of a SAM 2 model on huggingface.co, downloaded on first use, or a folder that holds
        one. The default is pinned to one revision.
    size : int, default 512
        The side of the square that the network sees, a multiple of 32 from 64 to 2,048. It was
        trained at 1,024, which takes about five times as long; raise `max_side` along with it.
    precision : {"auto", "float32"}, default "auto"
        "auto" uses bfloat16 where the device computes in it natively.

    References
    ----------
    .. [1] N. Ravi et al., "SAM 2: Segment Anything in Images and Videos", ICLR 2025.

    Examples
    --------
    >>> import mimseg
    >>> from mimseg.results import Sam
    >>> model = mimseg.MIM(refine=Sam(size=1024), max_side=1024)  # fit loads the weights
    >>> model.refine.settings()
    {'model': 'facebook/sam2.1-hiera-tiny', 'size': 1024, 'precision': 'auto'}
    """

    model: PathLike = DEFAULT_MODEL
    size: int = 512
    precision: str = "auto"

    def __post_init__(self) -> None:
        check_choice("precision", self.precision, ("auto", "float32"))
        check_number("size", self.size, Integral, 64, 2048)
        if self.size % 32:
            raise ValueError(f"size must be a multiple of 32, not {self.size}.")
        folder = Path(self.model)
        self.model = str(folder.absolute()) if folder.is_dir() else os.fspath(self.model)

    def __getstate__(self) -> dict[str, Any]:
        return self.settings()  # a copy loads the weights for itself

    def __call__(self, photo: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """Return (K, h, w) scores for the classes whose (K, h, w) probabilities are given."""
        return self.propose(photo, probabilities)[0]

    def propose(
        self, photo: np.ndarray, probabilities: np.ndarray, background: int = -1
    ) -> tuple[np.ndarray, Proposals]:
        """Return those scores, and the segments that voted."""
        proposals = Proposals.of(self.prompter(photo), probabilities.argmax(axis=0), background)
        return vote(proposals, probabilities), proposals

    def prepare(self) -> None:
        """Load the weights, or raise an error that says how to get them."""
        with _lock:  # transformers cannot load in two threads at once
            _ = self._module

    def prompter(self, photo: np.ndarray) -> Prompter:
        """Encode an (h, w, 3) uint8 photo, and return a function that segments it from prompts."""
        self.prepare()
        method = cv2.INTER_AREA if min(photo.shape[:2]) > self.size else cv2.INTER_CUBIC
        pixels = normalised(cv2.resize(photo, (self.size, self.size), interpolation=method))
        with _inference() as torch:
            batch = torch.from_numpy(pixels)[None]
            embeddings = self._module.get_image_embeddings(
                batch.to(self._module.device, self._module.dtype)
            )
        return partial(self._decode, embeddings)

    @property
    def fingerprint(self) -> str:
        """A hash of the weights, the size and the precision in use, but not of their location."""
        self.prepare()
        return digest(self.required_kind(), self._weights_hash, self.size, str(self._module.dtype))

    def _decode(self, embeddings: Any, prompts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits, qualities = [], []
        with _inference() as torch:
            places = torch.from_numpy(prompts * self.size).float().to(self._module.device)[None]
            for some in blocks(len(prompts), _PROMPTS_AT_ONCE):
                if prompts.shape[1] == 4:
                    given = {"input_boxes": places[:, some]}
                else:
                    given = {"input_points": places[:, some, None]}
                output = self._module(image_embeddings=embeddings, **given)
                logits.append(output.pred_masks[0].float().cpu().numpy())
                qualities.append(output.iou_scores[0].float().cpu().numpy())
        return np.concatenate(logits), np.concatenate(qualities)

    @cached_property
    def _weights_hash(self) -> str:
        return digest([digest(t.float().cpu().numpy()) for t in self._module.parameters()])

    @cached_property
    def _module(self) -> Any:
        require("torch", "sam")
        transformers = require("transformers", "sam")
        source = {"revision": _REVISIONS.get(str(self.model), "main")}
        # The checkpoint also holds weights for video, which transformers would warn of.
        with quiet_loading(hide_warnings=True), self._advice():
            stored = transformers.Sam2Config.get_config_dict(self.model, **source)[0]
            if stored.get("model_type") not in ("sam2", "sam2_video"):
                raise ValueError("it does not hold a SAM 2 model")
            config = transformers.Sam2Config.from_pretrained(self.model, **source)
            config.prompt_encoder_config.image_size = self.size
            config.vision_config.backbone_feature_sizes = [[self.size // n] * 2 for n in (4, 8, 16)]
            module, loading = transformers.Sam2Model.from_pretrained(
                self.model, config=config, use_safetensors=True, output_loading_info=True, **source
            )
            if loading["missing_keys"]:
                raise ValueError("some of its weights are missing")
        return frozen(module, self.precision)

    @contextmanager
    def _advice(self) -> Iterator[None]:
        """Add the way forward to an error in loading."""
        try:
            yield
        except (OSError, ValueError, SafetensorError) as error:
            name = DEFAULT_MODEL if Path(self.model).is_absolute() else str(self.model)
            pinned = f" --revision {_REVISIONS[name]}" if name in _REVISIONS else ""
            cause = str(error).partition("\n")[0].rstrip(".")
            raise OSError(
                f"Cannot load SAM 2 from {self.model!r} ({cause}). "
                f"On a machine with internet access, run `hf download {name}{pinned} --local-dir "
                "sam2` and copy that folder here. Give its path as `refine` to the estimator or to "
                "mimseg.load, or as --refine. To do without SAM, give refine=True or --refine yes."
            ) from error


@contextmanager
def _inference() -> Iterator[Any]:
    """Yield torch, kept to the calling thread, so that no result depends on the number of cores."""
    torch = require("torch", "sam")
    with _lock:
        current = torch.get_num_threads()  # which may be the 1 that another thread has just set
        _thread_counts.append(_thread_counts[0] if _thread_counts else current)
        torch.set_num_threads(1)
    try:
        with torch.inference_mode():
            yield torch
    finally:
        with _lock:
            torch.set_num_threads(_thread_counts.pop())
