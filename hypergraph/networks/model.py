"""Running a graph's edges on a batch, and combining them into pseudo-labels."""

import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import cast

import torch
from torch import Tensor, nn

from hypergraph.data.store import load_tensors
from hypergraph.networks.base import Network
from hypergraph.networks.blocks import frozen, resized
from hypergraph.networks.encoder import Encoder
from hypergraph.networks.ensembles import ENSEMBLES, Ensemble
from hypergraph.networks.pretrained import Pretrained
from hypergraph.nodes.computed import hsv
from hypergraph.nodes.graph import FEATURES, Edge, Graph
from hypergraph.nodes.view import View

Values = dict[str, Tensor]
"""Batches of shape (B, C, H, W), by the name of an input node or of an edge."""

ENCODER = "shared.encoder"  # no edge or node has a dot in its name
STEM = "shared.stem"  # in a batch: what the encoder's frozen blocks make of its frames, if known
SECOND_SCALE = 1.5

_seeding = threading.Lock()


def seeded[Module: nn.Module](build: Callable[[], Module], *key: object) -> Module:
    """Build a module whose weights depend on `key` alone. Torch's generator is left as it was."""
    with _seeding, torch.random.fork_rng([]):
        torch.default_generator.manual_seed(zlib.crc32(repr(key).encode()))
        return build()


class Model:
    """A graph with weights, which passes batches along its edges.

    Attributes
    ----------
    networks : mapping
        The architecture of each edge, by the edge's name.
    decoders : list of Edge
        The edges that share a pretrained encoder.
    modules : dict
        The torch module of each edge that has been trained or loaded, and the `ENCODER`.
    ensembles : dict
        Fitted ensembles, by output node and then by name.
    """

    def __init__(
        self,
        graph: Graph,
        networks: Mapping[str, Network],
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.graph, self.networks, self.device, self.dtype = graph, networks, device, dtype
        self.edges = {edge.name: edge for edge in graph.edges}
        self.decoders = [e for e in graph.edges if isinstance(networks[e.name], Pretrained)]
        self._token_channels = 0
        self.modules: dict[str, nn.Module] = {}
        self.ensembles: dict[str, dict[str, Ensemble]] = {node: {} for node in graph.outputs}

    @property
    def names(self) -> list[str]:
        """The names of all modules, in the order in which to load them."""
        return [*([ENCODER] if self.decoders else []), *self.edges]

    def parts(self, edges: Sequence[Edge]) -> list[list[str]]:
        """Return the modules that learn together: one edge, or the encoder and its decoders."""
        decoders = [edge.name for edge in edges if edge in self.decoders]
        others = [[edge.name] for edge in edges if edge not in self.decoders]
        return [[ENCODER, *decoders], *others] if decoders else others

    def build(self, name: str, weights: Path | None = None, seed: int = 0) -> nn.Module:
        """Build a trainable module, with new weights or those in a file.

        The `ENCODER` starts from the published weights, and must come before the `decoders`.
        """
        with _reading(weights):
            state = load_tensors(weights) if weights else None
            if name == ENCODER:
                encoder = cast(Pretrained, self.networks[self.decoders[0].name]).encoder(state)
                self._token_channels = encoder.channels
                return encoder.to(self.device)
            inputs, outputs = self.graph.channels(edge := self.edges[name])
            inputs = self._token_channels if edge in self.decoders else inputs
            module = seeded(partial(self.networks[name].build, inputs, outputs), seed, name)
            if state:
                module.load_state_dict(state)
        return module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def load(self, name: str, weights: Path) -> None:
        """Add a trained module."""
        module = self.build(name, weights)
        self.modules[name] = module.freeze() if isinstance(module, Encoder) else frozen(module)

    def ensemble(self, node: str, name: str, weights: Path | None = None) -> Ensemble:
        """Add an ensemble over all paths to a node, new or from a file, and return it."""
        kind, paths = self.graph.outputs[node], len(self.graph.paths(node))
        ensemble = seeded(lambda: ENSEMBLES[name](kind, paths), node, name).to(self.device)
        if weights is not None:
            with _reading(weights):
                ensemble.load_state_dict(load_tensors(weights))
        elif any(pretrained := [self.is_pretrained(edge) for edge in self.graph.paths(node)]):
            ensemble.prefer(pretrained)
        self.ensembles[node][name] = ensemble
        return ensemble

    def is_pretrained(self, edge: Edge) -> bool:
        """Return whether an edge reads the tokens of DINOv2, tuned or frozen."""
        return edge in self.decoders or FEATURES in edge.inputs

    def stored_inputs(self, edges: Iterable[Edge]) -> list[str]:
        """Return the layers that must be read to run some edges. HSV comes from RGB."""
        needed = self.graph.keep(edge.name for edge in edges).inputs
        return ["rgb", *(name for name in needed if name not in ("rgb", "hsv"))]

    def read(self, edge: Edge, values: Values) -> Tensor:
        """Concatenate an edge's inputs at the size of the first, running the edges it reads."""
        first, *others = (self.value(name, values) for name in edge.inputs)
        others = [resized(other, first.shape[2:], "area") for other in others]
        return torch.cat([first, *others], 1) if others else first

    def raw(self, edge: Edge, modules: Mapping[str, nn.Module], values: Values) -> Tensor:
        """Return an edge's (B, C, h, w) float32 output from some modules, at its own resolution.

        A decoder leaves the encoder's tokens in `values`, for the next.
        """
        inputs = [self.read(edge, values).contiguous(memory_format=torch.channels_last)]
        with self._precision():
            if edge in self.decoders:
                if ENCODER not in values:
                    values[ENCODER] = modules[ENCODER](*inputs, values.get(STEM))
                inputs.append(values[ENCODER])
            raw = modules[edge.name](*inputs)
        return raw.float().contiguous()  # losses are fastest on one plane per channel

    @torch.no_grad()
    def predict(self, edge: Edge, modules: Mapping[str, nn.Module], values: Values) -> Tensor:
        """Return an edge's (B, C, H, W) value from some modules, at the working size."""
        raw = resized(self.raw(edge, modules, values), values["rgb"].shape[2:])
        return self.graph.outputs[edge.output].activate(raw)

    def _precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16)

    @torch.no_grad()
    def value(self, name: str, values: Values) -> Tensor:
        """Return an input node or an edge's prediction, computed once and kept in `values`."""
        if name == "hsv" and name not in values:
            values[name] = hsv(values["rgb"])
        elif name not in values:
            values[name] = self.predict(self.edges[name], self.modules, values)
        return values[name]

    def deployed(self, layers: Values) -> Values:
        """Return what each output node's student predicts."""
        values = dict(layers)
        return {edge.output: self.value(edge.name, values) for edge in self.graph.students()}

    def candidates(self, node: str, values: Values) -> Tensor:
        """Return the predictions of all P edges to an output node, as (B, P, C, H, W)."""
        return torch.stack([self.value(edge.name, values) for edge in self.graph.paths(node)], 1)

    @torch.no_grad()
    def teach(self, layers: Values, ensemble: str) -> Values:
        """Return each node's ensemble, averaged over the frames and their mirror images.

        An encoder sees the mirror images enlarged, so that it makes other mistakes on them.
        """
        plain, mirrored = dict(layers), {name: layer.flip(3) for name, layer in layers.items()}
        view = View.of([[1, 0, 0, -1]], self.device)

        def mirror(node: str, value: Tensor) -> Tensor:
            return self.graph.outputs[node].zoomed(value.flip(3), view)

        if self.decoders:
            shape = [round(SECOND_SCALE * side) for side in layers["rgb"].shape[2:]]
            with self._precision():
                mirrored[ENCODER] = self.modules[ENCODER](resized(mirrored["rgb"], shape))
        for edge in self.graph.edges:
            if FEATURES in edge.inputs:  # stored tokens, turned round, are not the mirror image's
                mirrored[edge.name] = mirror(edge.output, self.value(edge.name, plain))
        taught = {}
        for node, kind in self.graph.outputs.items():
            combine = self.ensembles[node][ensemble]
            first, second = (combine(self.candidates(node, each)) for each in (plain, mirrored))
            taught[node] = kind.project((first + mirror(node, second)) / 2)
        return taught


@contextmanager
def _reading(weights: Path | None) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, KeyError) as error:
        if weights is None:
            raise
        raise ValueError(f"{weights} holds the weights of another network.") from error
