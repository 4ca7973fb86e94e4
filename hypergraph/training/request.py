"""What a call to `fit` asks for, and the record of it that run.json keeps."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import torch

from hypergraph.data.frames import Frames
from hypergraph.data.store import checksum, load_tensors
from hypergraph.nodes.graph import Graph
from hypergraph.nodes.kinds import Classes
from hypergraph.training.experts import Expert
from hypergraph.training.inputs import Inputs
from hypergraph.training.settings import Settings
from hypergraph.training.teaching import teach
from mimseg.runtime.stages import digest

FORMAT = 2
# Folders for an expert's targets: kept until the run ends, or only for one call to `fit`.
ANSWERS, SCRATCH = ".answers", ".scratch"


@dataclass
class Request:
    """Everything that decides the weights of a run.

    Attributes
    ----------
    settings : Settings
    graph : Graph
    frames : Frames
        The labelled frames, or those that the expert labels.
    unlabelled : list of Frames
        One set for each cycle after the first.
    expert : Expert or None
    start : dict
        The file of weights that an edge starts from, by the edge's name.
    out : Path
        The folder of the run.
    device : torch.device
    verbose : bool
    """

    settings: Settings
    graph: Graph
    frames: Frames
    unlabelled: list[Frames]
    expert: Expert | None
    start: dict[str, Path]
    out: Path
    device: torch.device
    verbose: bool = False

    @cached_property
    def inputs(self) -> Inputs:
        """What computes the input layers of the frames."""
        return Inputs(self.graph, self.settings, self.device)

    @cached_property
    def taught(self) -> dict[int, Path]:
        """The files of the expert's targets, by frame number. The first use asks the expert."""
        if self.expert is None:
            return {}
        kind = cast(Classes, self.graph.outputs["sseg"])
        folder = self.out / SCRATCH
        if self.expert.fingerprint:  # its targets can then outlast an interruption
            key = digest(self.record["data"], self.record["graph"], self.settings.size)
            folder = self.out / ANSWERS / key[:16]
        return teach(self.expert, self.frames, kind, self.settings.size, folder, self.verbose)

    @cached_property
    def record(self) -> dict[str, Any]:
        """The contents of run.json. Data is identified by hashes of its content."""
        return {
            "format": FORMAT,
            "settings": self.settings.to_json(),
            "graph": self.graph.to_json(),
            "meta": asdict(self.frames.meta),
            "data": {
                "labeled": self.frames.fingerprint(),
                "unlabeled": [frames.fingerprint() for frames in self.unlabelled],
                "expert": self.expert and self._expert_hash(self.expert),
                "backbone": self.inputs.weights_hash,
                "start_from": digest(self.start) if self.start else None,
            },
        }

    def _expert_hash(self, expert: Expert) -> str:
        if expert.fingerprint:
            return digest(expert.fingerprint(), expert.mapping)
        return digest({n: checksum(load_tensors(path)) for n, path in self.taught.items()})
