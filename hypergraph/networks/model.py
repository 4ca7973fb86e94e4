"""Running a graph's edges on a batch, and combining them into pseudo-labels."""

import threading
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from hypergraph.data.store import load_tensors
from hypergraph.networks.base import Network
from hypergraph.networks.blocks import frozen
from hypergraph.networks.ensembles import ENSEMBLES, Ensemble
from hypergraph.nodes.computed import hsv
from hypergraph.nodes.graph import Edge, Graph
from hypergraph.nodes.view import View

Values = dict[str, Tensor]
"""Batches of shape (B, C, H, W), by the name of an input node or of an edge."""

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
    modules : dict
        The frozen torch module of each edge that has been trained or loaded.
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
        self.modules: dict[str, nn.Module] = {}
        self.ensembles: dict[str, dict[str, Ensemble]] = {node: {} for node in graph.outputs}

    def build(self, edge: Edge, weights: Path | None = None, seed: int = 0) -> nn.Module:
        """Build the trainable module of an edge, with new weights or those in a file."""
        build = partial(self.networks[edge.name].build, *self.graph.channels(edge))
        module = seeded(build, seed, edge.name)
        if weights is not None:
            _load(module, weights)
        return module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def load_edge(self, edge: Edge, weights: Path) -> None:
        """Add an edge's trained network."""
        self.modules[edge.name] = frozen(self.build(edge, weights))

    def ensemble(self, node: str, name: str, weights: Path | None = None) -> Ensemble:
        """Add an ensemble over all paths to a node, new or from a file, and return it."""
        kind, paths = self.graph.outputs[node], len(self.graph.paths(node))
        ensemble = seeded(lambda: ENSEMBLES[name](kind, paths), node, name).to(self.device)
        if weights is not None:
            _load(ensemble, weights)
        self.ensembles[node][name] = ensemble
        return ensemble

    def stored_inputs(self, edges: Iterable[Edge]) -> list[str]:
        """Return the layers that must be read to run some edges. HSV comes from RGB."""
        needed = self.graph.keep(edge.name for edge in edges).inputs
        return ["rgb", *(name for name in needed if name not in ("rgb", "hsv"))]

    def read(self, edge: Edge, values: Values) -> Tensor:
        """Concatenate an edge's inputs, running the edges that it reads."""
        parts = [self.value(name, values) for name in edge.inputs]
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)

    def apply(self, module: nn.Module, x: Tensor, shape: torch.Size) -> Tensor:
        """Run a module in this model's precision; return float32 of the given height and width."""
        with torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16):
            raw = module(x.contiguous(memory_format=torch.channels_last))
        raw = raw.float().contiguous()  # losses are fastest on one plane per channel
        return (
            raw if raw.shape[2:] == shape else functional.interpolate(raw, shape, mode="bilinear")
        )

    @torch.no_grad()
    def value(self, name: str, values: Values) -> Tensor:
        """Return an input node or an edge's prediction, computed once and kept in `values`."""
        if name == "hsv" and name not in values:
            values[name] = hsv(values["rgb"])
        elif name not in values:
            edge = self.edges[name]
            raw = self.apply(self.modules[name], self.read(edge, values), values["rgb"].shape[2:])
            values[name] = self.graph.outputs[edge.output].activate(raw)
        return values[name]

    def candidates(self, node: str, values: Values) -> Tensor:
        """Return the predictions of all P edges to an output node, as (B, P, C, H, W)."""
        return torch.stack([self.value(edge.name, values) for edge in self.graph.paths(node)], 1)

    @torch.no_grad()
    def teach(self, layers: Values, ensemble: str) -> Values:
        """Return each node's ensemble, averaged over the frames and their mirror images."""
        plain, mirrored = dict(layers), {name: layer.flip(3) for name, layer in layers.items()}
        mirror = View.of([[1, 0, 0, -1]], self.device)
        taught = {}
        for node, kind in self.graph.outputs.items():
            combine = self.ensembles[node][ensemble]
            first, second = (combine(self.candidates(node, view)) for view in (plain, mirrored))
            taught[node] = kind.project((first + kind.zoomed(second.flip(3), mirror)) / 2)
        return taught


def _load(module: nn.Module, weights: Path) -> None:
    try:
        module.load_state_dict(load_tensors(weights))
    except RuntimeError as error:
        raise ValueError(f"{weights} holds the weights of another network.") from error
