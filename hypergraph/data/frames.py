"""Sources of frames: a folder of layers, a folder of pictures, or a video."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hypergraph.data import dronescapes, videos
from hypergraph.data.files import (
    is_binary,
    list_layer,
    listed_classes,
    read_classes,
    read_confidence,
    read_depth,
    read_input,
    read_rgb,
    read_scalar,
    read_vectors,
)
from hypergraph.data.meta import Meta, read_meta
from hypergraph.nodes.computed import normals_from_depth
from hypergraph.nodes.kinds import Array, Classes, Depth, Kind, UnitVector
from mimseg.io import VOID, LazySequence, name_key, read_origin
from mimseg.io.files import listing
from mimseg.io.masks import resize_mask
from mimseg.io.origin import generated
from mimseg.runtime.files import PathLike
from mimseg.runtime.stages import digest

STANDARD = ("sseg", "depth", "normals")
CONFIDENCE = "_confidence"
PROPAGATED = "propagated mask"  # the kind of output that `propagate` writes


def evenly_spaced[Item](items: Sequence[Item], most: int) -> list[Item]:
    """Return the middle item of each of `most` equal stretches, or all if there are no more."""
    count = min(most, len(items))
    return [items[int((n + 0.5) * len(items) / count)] for n in range(count)]


def scene_of(name: str) -> str:
    """Return what the frames of one video have in common: their name less its last number."""
    return re.sub(r"\d+(?=\D*$)", "", name)


class Frame(NamedTuple):
    """One frame: its position in `Frames.names`, its name and its (H, W, 3) image."""

    number: int
    name: str
    image: Array


class Frames:
    """The frames at a path, and the layers that go with them. Iterate over it to stream the frames.

    Parameters
    ----------
    path : path
        A folder laid out as ``<layer>/<frame>.<ext>``, in which a video named ``rgb`` can take the
        place of the ``rgb`` folder; a folder of pictures; one picture; or a video.
    stride : int, default 1
        Keep every n-th frame, and every frame that has a label.
    meta : Meta, optional
        Fills in what the folder's meta.json leaves out.
    for_scoring : bool, default False
        Treat unedited propagated labels as predictions. They are fit to train on, but are no truth.

    Attributes
    ----------
    names : list of str
        The frames of a video are named by their number, from 000000.
    files : dict
        For each layer, its files by frame name.
    predictions : list of Path
        Unedited outputs of mimseg or hypergraph among the labels. They are not in `files`.

    Examples
    --------
    >>> import hypergraph
    >>> hypergraph.write_rooms("rooms", {"labeled": 4, "unlabeled": 2, "test": 2})
    >>> frames = hypergraph.Frames("rooms/test")
    >>> [(frame.name, frame.image.shape) for frame in frames], list(frames.files)
    ([('0', (32, 48, 3)), ('1', (32, 48, 3))], ['rgb', 'sseg', 'depth'])
    """

    def __init__(
        self, path: PathLike, stride: int = 1, meta: Meta | None = None, for_scoring: bool = False
    ) -> None:
        self.path = path = Path(path)
        if stride < 1:
            raise ValueError(f"stride must be at least 1, not {stride}.")
        if not path.exists():
            raise FileNotFoundError(f"{path}: no such file or folder")
        self.meta = read_meta(path, meta)
        entries = sorted(path.iterdir()) if path.is_dir() else []
        folders = {
            dronescapes.FOLDERS.get(p.name, p.name.lower()): p for p in entries if p.is_dir()
        }
        outputs = [*STANDARD, *self.meta.outputs]
        known = ["rgb", *outputs, *(name + CONFIDENCE for name in outputs), *self.meta.inputs]
        self.files = {n: list_layer(folders[n.lower()]) for n in known if n.lower() in folders}
        self.video = self._find_video(entries or [path])
        self.loose = not self.video and "rgb" not in self.files
        self._binary: dict[str, bool] = {}
        self._listed = {n: listed_classes(folders[n.lower()]) for n in outputs if n in self.files}
        self._probe = videos.probe(self.video) if self.video else None
        if self._probe:
            names = [f"{number:06d}" for number in range(len(self._probe.times))]
            self.files = {layer: by_number(files) for layer, files in self.files.items()}
        else:
            if self.loose:
                self.files["rgb"] = self._loose_pictures(folders.values())
            names = list(self.files["rgb"])
        self._check_names(names)
        self.predictions: list[Path] = []
        for layer in [layer for layer in outputs if layer in self.files]:
            self._set_predictions_aside(layer, for_scoring)
        self.with_labels = {name for layer in outputs for name in self.files.get(layer, ())}
        self.names = [
            name for n, name in enumerate(names) if n % stride == 0 or name in self.with_labels
        ]
        self.rate = self._probe.rate / stride if self._probe else videos.DEFAULT_RATE / stride

    def _set_predictions_aside(self, layer: str, for_scoring: bool) -> None:
        outputs = generated(self.files[layer].values())
        if not for_scoring:
            outputs = {p for p in outputs if (o := read_origin(p)) and o.kind != PROPAGATED}
        self.predictions += sorted(outputs)
        self.files[layer] = {n: p for n, p in self.files[layer].items() if p not in outputs}
        if not self.files[layer]:
            del self.files[layer]

    def report_predictions(self) -> None:
        """Warn that some files are not taken for labels, or raise if no label is left."""
        if not self.predictions:
            return
        message = (
            f"{len(self.predictions)} files in {self.path} are unedited output of mimseg or "
            "hypergraph, and are not taken for true labels. To learn from such masks, give their "
            f"folder as the expert (--expert).{listing(self.predictions, 3)}"
        )
        if not self.with_labels:
            raise ValueError(message)
        warnings.warn(message, stacklevel=3)

    def _find_video(self, entries: list[Path]) -> Path | None:
        found = [p for p in entries if p.suffix.lower() in videos.SUFFIXES and p.is_file()]
        named = [p for p in found if p == self.path or p.stem.lower() == "rgb"]
        return named[0] if named and "rgb" not in self.files else None

    def _loose_pictures(self, folders: Iterable[Path]) -> dict[str, Path]:
        if self.files:
            raise ValueError(
                f"{self.path} has {', '.join(self.files)} but no rgb folder or rgb video."
            )
        if self.path.is_file():
            return {self.path.stem: self.path}
        if inner := [folder for folder in folders if (folder / "rgb").is_dir()]:
            raise ValueError(
                f"{self.path} holds data folders. Give one of them:{listing(inner, 5)}"
            )
        return list_layer(self.path, only_photos=True)

    def _check_names(self, names: list[str]) -> None:
        if not names:
            raise ValueError(f"{self.path} holds no frames.")
        if empty := [layer for layer, files in self.files.items() if not files]:
            raise ValueError(f"In {self.path}, the folder {', '.join(empty)} is empty.")
        frames = set(names)
        strays = [p for files in self.files.values() for n, p in files.items() if n not in frames]
        if strays:
            raise ValueError(
                f"These files match no frame, or share one; frames have names such as {names[0]}:"
                f"{listing(strays, 10)}"
            )

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Frame]:
        """Stream the frames."""
        if self.video:
            images: Iterable[Array] = videos.read_video(self.video, set(map(int, self.names)))
        else:
            images = LazySequence(len(self), self.image)
        return map(Frame, range(len(self)), self.names, images, strict=False)

    @cached_property
    def first(self) -> Frame:
        """The first frame."""
        return Frame(0, self.names[0], self.image(0))

    def time(self, frame: Frame) -> Fraction:
        """Return when a frame is shown, in seconds. Pictures follow each other at `rate`."""
        return self._probe.times[int(frame.name)] if self._probe else frame.number / self.rate

    def source(self, name: str) -> Path:
        """Return the file that holds a frame: its picture, or the video."""
        return self.video or self.files["rgb"][name]

    def image(self, number: int) -> Array:
        """Read one frame. For a video, iterating is much faster."""
        if self.video:
            return next(videos.read_video(self.video, {int(self.names[number])}))
        return read_rgb(self.files["rgb"][self.names[number]])

    def labelled(self, node: str) -> dict[str, Path]:
        """Return the files that hold the truth of a node. Normals can come from depth."""
        derived = node == "normals" and node not in self.files and self.meta.camera
        return self.files.get("depth" if derived else node, {})

    def truth(self, frame: Frame, node: str, kind: Kind) -> Array | None:
        """Read a frame's truth, with classes numbered as in `kind`; None if it has none."""
        if (path := self.labelled(node).get(frame.name)) is None:
            return None
        if isinstance(kind, Classes):
            table = self._class_table(node, kind)
            truth = table[read_classes(path, len(table) - 1)]
        elif isinstance(kind, UnitVector) and node in self.files:
            truth = read_vectors(path)
        elif isinstance(kind, Depth | UnitVector):
            truth = read_depth(path, self.meta.depth_units_per_metre)
            if isinstance(kind, UnitVector):
                truth = normals_from_depth(truth, self._camera(truth.shape))
        else:
            truth = read_scalar(path)
        return self._matching(truth, frame, path)

    def confidence(self, frame: Frame, node: str) -> Array | None:
        """Read the (H, W) weights of a frame's truth, if it has any."""
        if (path := self.files.get(node + CONFIDENCE, {}).get(frame.name)) is None:
            return None
        return self._matching(read_confidence(path), frame, path)

    def supplied(self, frame: Frame, layer: str) -> Array:
        """Read an input layer as (h, w, C). Its resolution may differ from the frame's."""
        if (path := self.files.get(layer, {}).get(frame.name)) is None:
            raise ValueError(f"{self.path}: the frame {frame.name} lacks the input layer {layer}")
        return read_input(path)

    def _matching(self, layer: Array, frame: Frame, path: Path) -> Array:
        shape = frame.image.shape[:2]
        # Tools that extract a video's frames often ignore that its pixels are not square.
        if self._probe and layer.shape[:2] == self._probe.stored_shape:
            layer = resize_mask(layer, shape) if layer.shape[:2] != shape else layer
        if layer.shape[:2] != shape:
            sizes = (f"{array.shape[1]}x{array.shape[0]}" for array in (layer, frame.image))
            raise ValueError(f"{path}: is {next(sizes)}, but its frame is {next(sizes)}")
        return layer

    def _camera(self, shape: tuple[int, ...]) -> dict[str, float]:
        camera = self.meta.camera
        if max(abs(camera["cx"] / shape[1] - 0.5), abs(camera["cy"] / shape[0] - 0.5)) > 0.2:
            raise ValueError(
                f"{self.path}: the camera's centre is far from that of frames of "
                f"{shape[1]}x{shape[0]}; if they were resized, scale the camera in meta.json too"
            )
        return camera

    def _class_table(self, node: str, kind: Classes) -> Array:
        in_meta = self.meta.outputs.get(node, {}).get("names", self.meta.classes)
        declared = self._listed[node] or in_meta or kind.names
        index = {name_key(name): number for number, name in enumerate(kind.names)}
        if unknown := [name for name in declared if name and name_key(name) not in index]:
            raise ValueError(f"{self.path}: the run has no class {', '.join(unknown)}")
        if node not in self._binary:
            self._binary[node] = is_binary(self.files[node].values(), len(declared))
        table = [VOID if name is None else index[name_key(name)] for name in declared]
        return np.array([*table, table[1] if self._binary[node] else VOID], np.int16)

    def fingerprint(self) -> str:
        """Hash the frames' names and the contents of all their files, wherever the folder is."""
        return digest(self.names, self.files, self.video, self._listed)


def by_number(files: dict[str, Path]) -> dict[str, Path]:
    """Rename the files of a video's layer by the last number in their names."""
    renamed: dict[str, Path] = {}
    for name, path in files.items():
        numbers = re.findall(r"\d+", name)
        number = f"{int(numbers[-1]):06d}" if numbers else name
        renamed[str(path) if number in renamed else number] = path
    return renamed
