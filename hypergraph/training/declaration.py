"""Declaring a run's graph from the layers that its data folder has."""

import math
from pathlib import Path

import numpy as np

from hypergraph.data.files import read_depth
from hypergraph.data.frames import Frame, Frames
from hypergraph.nodes.graph import COMPUTED, FEATURES, TOKEN_HYPEREDGE, Graph
from hypergraph.nodes.kinds import Classes, Depth, Kind, UnitVector, kind_from_json
from hypergraph.training.experts import Expert
from hypergraph.training.inputs import backbone
from hypergraph.training.settings import Settings
from mimseg.io.files import read_all


def declare(
    frames: Frames, settings: Settings, expert: Expert | None = None, teaches: bool = False
) -> Graph:
    """Build the graph that a folder's layers call for, cut down as `settings` asks.

    `teaches` says whether the graph has unlabelled frames to label.
    """
    meta, first = frames.meta, frames.first
    for name in (*meta.inputs, *meta.outputs):
        if name.lower() in (*COMPUTED, FEATURES):
            raise ValueError(f"{name} is a built-in input node. Give the layer another name.")
        if name not in frames.files:
            raise ValueError(f"meta.json declares the layer {name}, which {frames.path} lacks.")
    if both := set(meta.inputs) & {*meta.outputs, "sseg", "depth", "normals"}:
        raise ValueError(
            f"{both.pop()} is an output layer. To supply it as an input, rename its folder."
        )
    present = ["sseg"] if expert or "sseg" in frames.files else []
    present += [node for node in ("depth", "normals", *meta.outputs) if frames.labelled(node)]
    if not present:
        raise ValueError(
            f"{frames.path} has no labels: no sseg, depth or normals folder beside rgb."
        )
    if unknown := set(settings.tasks) - set(map(str.lower, present)):
        raise ValueError(
            f"There are no labels for {', '.join(unknown)}, only for {', '.join(present)}."
        )
    chosen = [node for node in present if not settings.tasks or node.lower() in settings.tasks]
    edges, tokens = settings.edges, bool(settings.features)
    if settings.pretrained and edges:
        tokens |= any(FEATURES in word for word in edges)
    elif settings.pretrained:
        # Beside a pretrained network, those that learn to see from a few frames add nothing.
        tokens |= teaches or bool(meta.inputs)
        edges = ("rgb", *[FEATURES] * tokens, *[TOKEN_HYPEREDGE] * bool(meta.inputs))
    graph = Graph.complete(
        {node: _kind(node, frames, first, expert) for node in chosen},
        {layer: frames.supplied(first, layer).shape[2] for layer in meta.inputs},
        backbone(settings).architecture.n_channels if tokens else 0,
    )
    if tokens and settings.pretrained:
        graph = graph.with_token_hyperedges()
    return graph.keep(edges) if edges else graph


def _kind(node: str, frames: Frames, first: Frame, expert: Expert | None) -> Kind:
    meta = frames.meta
    if node in meta.outputs:
        return kind_from_json(meta.outputs[node])
    if node == "sseg":
        names = meta.classes or (
            expert.taught_classes() if expert and node not in frames.files else ()
        )
        if not names:
            raise ValueError(
                f'{frames.path} needs a meta.json such as {{"classes": ["sky", "road"]}}.'
            )
        return Classes(tuple(names))
    if node == "depth":
        return Depth(maximum=meta.max_depth or _greatest_depth(frames))
    if node in frames.files:
        return UnitVector()
    height, width = first.image.shape[:2]
    return UnitVector((width / 2 / meta.camera["fx"], height / 2 / meta.camera["fy"]))


def _greatest_depth(frames: Frames) -> float:
    def greatest(path: Path) -> float:
        return np.nan_to_num(read_depth(path, frames.meta.depth_units_per_metre)).max()

    paths = list(frames.files["depth"].values())
    greatest(paths[0])  # a missing unit is then reported once, not for every file
    if not (depth := max(read_all(greatest, paths, "depth files"))):
        raise ValueError(f"Every depth in {frames.path} is zero, which means missing.")
    return float(math.ceil(depth))
