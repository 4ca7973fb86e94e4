"""`Run`: reading a run folder, and predicting with it."""

import json
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hypergraph.data.frames import Frame, Frames
from hypergraph.data.meta import Meta
from hypergraph.data.store import is_intact, load_json, stack
from hypergraph.networks.device import choose_device
from hypergraph.networks.model import Model, Values
from hypergraph.nodes.graph import Graph
from hypergraph.nodes.kinds import Array, Kind
from hypergraph.training.inputs import Inputs, in_batches
from hypergraph.training.migrations import comparable, upgraded
from hypergraph.training.request import Request
from hypergraph.training.review import Review
from hypergraph.training.settings import Settings
from mimseg.io import as_rgb, read_image
from mimseg.io.files import listing
from mimseg.runtime.files import PathLike

STEPS = "steps.json"  # in a cycle's folder: how many each student took, where that is not fixed
HELD_OUT, PICTURE = "held_out", "held_out.png"


class Run:
    """The folder that `fit` writes, opened for prediction.

    Parameters
    ----------
    path : path
    device : {"auto", "cpu", "cuda", "cuda:N"}, default "auto"
        "auto" uses CUDA where there is a device.

    Attributes
    ----------
    settings : Settings
    graph : Graph
    meta : Meta
        The meta.json of the labelled frames.
    cycles : int
        How many cycles the run has in all; `finished` counts those that are done.

    Examples
    --------
    >>> import hypergraph
    >>> hypergraph.write_rooms("rooms", {"labeled": 4, "unlabeled": 2, "test": 2})
    >>> quick = dict(edges="rgb-sseg", network="unet", steps=2, width=2)
    >>> run = hypergraph.fit("rooms/labeled", "small_run", **quick)
    >>> (layers,) = hypergraph.Run("small_run").predict(["rooms/test/rgb/0.png"])
    >>> layers["sseg"].shape
    (32, 48)
    """

    def __init__(self, path: PathLike, device: str = "auto") -> None:
        self.path, self.device = Path(path), choose_device(device)
        if not (self.path / "run.json").is_file():
            raise FileNotFoundError(f"{path} is not a run: it has no run.json.")
        self._loaded: dict[tuple[int, bool], tuple[Model, Inputs]] = {}
        try:
            self.record = record = upgraded(load_json(self.path / "run.json"), self.path)
            self.settings = Settings(**record["settings"])
            self.graph = Graph.from_json(record["graph"])
            self.meta = Meta(**record["meta"])
            self.cycles = 1 + len(record["data"]["unlabeled"])
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"{self.path / 'run.json'} is damaged: {error!r}") from error

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self.finished} of {self.cycles} cycles>"

    def differences(self, request: Request) -> dict[str, str]:
        """Say how a request differs from the one that made this run, by the key in run.json."""
        new = json.loads(json.dumps(comparable(request, self.record, self.path)))
        return {
            key: f"{key} was {value}" if part == "settings" else f"{key} has changed"
            for part in ("settings", "data", "meta", "graph")
            for key, value in self.record[part].items()
            if value != new[part].get(key)
        }

    def folder(self, cycle: int) -> Path:
        """Return the folder of a cycle, counted from 1."""
        return self.path / f"cycle{cycle}"

    def weights(self, cycle: int, name: str) -> Path:
        """Return the file of an edge's weights after a cycle, or of the shared encoder's."""
        return self.folder(cycle) / "edges" / f"{name}.safetensors"

    def ensemble_weights(self, cycle: int, node: str, name: str) -> Path:
        """Return the file of a fitted ensemble."""
        return self.folder(cycle) / "ensembles" / f"{name}-{node}.safetensors"

    @property
    def finished(self) -> int:
        """The number of cycles that are done."""
        done = (n for n in range(1, self.cycles + 1) if (self.folder(n) / "metrics.json").exists())
        return max(done, default=0)

    def metrics(self, cycle: int | None = None) -> dict[str, Any]:
        """Return a cycle's counts of frames and steps, and its edges' held-out scores."""
        return load_json(self.folder(self.choose(cycle)) / "metrics.json")

    @property
    def review(self) -> Review | None:
        """How the finished networks score on the held-out frames; ``print`` it for advice."""
        if recorded := self.metrics().get("review"):
            return Review(**recorded | {"picture": str(self.folder(self.cycles) / PICTURE)})
        return None

    def trains_all(self, cycle: int) -> bool:
        """Whether a cycle trains every edge and ensemble. The last of several trains students."""
        return cycle == 1 or cycle < self.cycles

    def subgraph(self, whole: bool) -> Graph:
        """Return the whole graph, or only its students and the edges that they read."""
        return self.graph if whole else self.graph.keep(e.name for e in self.graph.students())

    def untrained(self, whole: bool, dtype: torch.dtype = torch.float32) -> Model:
        """Return a model of the `subgraph`, without weights."""
        graph = self.subgraph(whole)
        return Model(graph, self.settings.networks(graph), self.device, dtype)

    def incomplete(self) -> list[int]:
        """Return the cycles that lack a file, and raise a ValueError if any weights are damaged."""
        cycles = []
        for cycle in range(1, self.cycles + 1):
            whole = self.trains_all(cycle)
            files = [self.weights(cycle, name) for name in self.untrained(whole).names]
            pairs = product(self.graph.outputs, self.settings.ensembles if whole else ())
            files += [self.ensemble_weights(cycle, *pair) for pair in pairs]
            if damaged := [path for path in files if path.exists() and not is_intact(path)]:
                raise ValueError(
                    "These weights are damaged. Delete them and repeat the fit command to train "
                    f"them again:{listing(damaged, 10)}"
                )
            if not all(path.exists() for path in (*files, self.folder(cycle) / "metrics.json")):
                cycles.append(cycle)
        return cycles

    def inputs(self, graph: Graph) -> Inputs:
        """Return what computes the input layers of some of the run's edges."""
        inputs = Inputs(graph, self.settings, self.device)
        recorded = self.record["data"].get("backbone")
        if recorded and inputs.weights_hash not in (None, recorded):
            raise ValueError(
                f"{inputs.backbone.model} has other weights than {self.path} was trained with."
            )
        return inputs

    def choose(self, cycle: int | None, whole: bool = False) -> int:
        """Check a cycle's number. None is the latest, or the latest with ensembles if `whole`."""
        if not self.finished:
            raise ValueError(
                f"{self.path} has finished no cycle. Repeat the fit command to resume it."
            )
        if cycle is None:
            return self.finished - (whole and not self.trains_all(self.finished))
        if not 1 <= cycle <= self.finished:
            raise ValueError(f"cycle must be from 1 to {self.finished}, not {cycle}.")
        if whole and not self.trains_all(cycle):
            raise ValueError(
                f"Cycle {cycle} retrains only the RGB edges; cycle {cycle - 1} has the rest."
            )
        return cycle

    def model(
        self, cycle: int | None = None, whole: bool = False, dtype: torch.dtype = torch.float32
    ) -> Model:
        """Load a cycle's RGB edges or, if `whole`, all of its edges and ensembles."""
        cycle = self.choose(cycle, whole)
        model = self.untrained(whole, dtype)
        for name in model.names:
            model.load(name, self.weights(cycle, name))
        for node in model.graph.outputs if whole else ():
            for name in self.settings.ensembles:
                model.ensemble(node, name, self.ensemble_weights(cycle, node, name))
        return model

    def batches(self, model: Model, frames: Frames) -> Iterator[tuple[list[Frame], Values]]:
        """Stream frames with the input layers that `model` needs."""
        inputs = self.inputs(model.graph)
        for batch in in_batches(frames, self.settings.size, self.device):
            yield batch, self._stacked(inputs(frames, batch))

    def stream(
        self, frames: Frames, cycle: int | None = None, ensemble: bool = False
    ) -> Iterator[tuple[Frame, dict[str, Array]]]:
        """Yield each frame with its predicted layers, at the frame's size. See `predict`."""
        model = self.model(cycle, ensemble)
        for batch, layers in self.batches(model, frames):
            values = self._values(model, layers, ensemble)
            for number, frame in enumerate(batch):
                yield frame, self._decoded(values, number, frame.image)

    def predict(
        self, images: Any, cycle: int | None = None, ensemble: bool = False
    ) -> list[dict[str, Array]]:
        """Predict the output layers of some images.

        Parameters
        ----------
        images : sequence of paths or (H, W, 3) arrays
        cycle : int, optional
            The latest by default.
        ensemble : bool, default False
            Combine all edges, as for pseudo-labels. It is slower than the RGB edges alone, and
            usually more accurate.

        Returns
        -------
        list of dict
            By node: (H, W) class indices, (H, W) metres or (H, W, 3) unit vectors.
        """
        if isinstance(images, str | Path) or getattr(images, "ndim", 4) < 4:
            raise ValueError(
                "images must be a sequence: pass [image], or use hypergraph.predict for a folder."
            )
        key = self.choose(cycle, ensemble), ensemble
        if key not in self._loaded:
            model = self.model(*key)
            self._loaded = {key: (model, self.inputs(model.graph))}
        (model, inputs), results = self._loaded[key], []
        for batch in in_batches(images, self.settings.size, self.device):
            pixels = [read_image(i) if isinstance(i, str | Path) else as_rgb(i) for i in batch]
            layers = self._stacked(inputs(None, [Frame(0, "", image) for image in pixels]))
            values = self._values(model, layers, ensemble)
            results += [self._decoded(values, n, image) for n, image in enumerate(pixels)]
        return results

    def _stacked(self, frames: list[Values]) -> Values:
        return {name: stack([each[name].to(self.device) for each in frames]) for name in frames[0]}

    def _values(self, model: Model, layers: Values, ensemble: bool) -> Values:
        if ensemble:
            return model.teach(layers, self.settings.ensembles[0])
        return model.deployed(layers)

    def _decoded(self, values: Mapping[str, Tensor], number: int, image: Array) -> dict[str, Array]:
        kinds = self.graph.outputs
        return {n: enlarged(kinds[n], value[number], image.shape) for n, value in values.items()}


def enlarged(kind: Kind, value: Tensor, shape: tuple[int, ...]) -> Array:
    """Decode a (C, h, w) value at a frame's size, in strips, which bounds the memory."""
    height, width = shape[:2]
    tall = functional.interpolate(value[None], (height, value.shape[2]), mode="bilinear")
    tall = tall.contiguous(memory_format=torch.channels_last)
    strips = tall.split(max((1 << 23) // (width * len(value)), 1), 2)
    wide = (functional.interpolate(s, (s.shape[2], width), mode="bilinear")[0] for s in strips)
    return np.concatenate([kind.decode(strip) for strip in wide])
