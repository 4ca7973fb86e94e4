"""Training a group of edges on shared batches, with checkpoints."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from hypergraph.augment import COLOUR_LAYERS, Augmentation
from hypergraph.device import together
from hypergraph.graph import Edge
from hypergraph.kinds import Classes, Kind
from hypergraph.model import Model, Values
from hypergraph.optimiser import Optimiser, schedule
from hypergraph.store import Reader, Sample, load_tensors, save_tensors

CHECKPOINT_SECONDS = 30.0
LABELLED_SHARE = 0.25


@dataclass
class Batches:
    """Augmented batches. Each depends only on `seed` and its step, so training can resume anywhere.

    Attributes
    ----------
    labelled, pseudolabelled : sequence of Sample
        Labelled frames fill at least a quarter of each batch, however few they are.
    balance : mapping
        For nodes of classes, a weight per class. It applies to labels only: pseudo-labels come from
        a teacher that was trained with it.
    """

    reader: Reader
    outputs: Mapping[str, Kind]
    labelled: Sequence[Sample]
    pseudolabelled: Sequence[Sample] = ()
    size: int = 8
    seed: tuple[int, ...] = (0,)
    balance: Mapping[str, Tensor] = field(default_factory=dict)

    def draw(self, step: int, inputs: Iterable[str], nodes: Iterable[str]) -> tuple[Values, Values]:
        """Return the input layers and the targets of one step."""
        random = np.random.default_rng([*self.seed, step])
        share = len(self.labelled) / (len(self.labelled) + len(self.pseudolabelled))
        true = max(round(self.size * max(share, LABELLED_SHARE)), 1)
        if self.pseudolabelled:
            true = min(true, self.size - 1)
        samples = [
            pool[index]
            for pool, count in ((self.labelled, true), (self.pseudolabelled, self.size - true))
            for index in random.choice(len(pool), count, replace=len(pool) < count)
        ]
        change = Augmentation(random, self.size, self.reader.device)
        layers, targets = self.reader.batch(samples, inputs), self.reader.batch(samples, nodes)
        for name, layer in layers.items():
            layer = change.view.sample(layer, smooth=True)
            layers[name] = change.mix(change.recolour(layer) if name in COLOUR_LAYERS else layer)
        for node, target in targets.items():
            kind = self.outputs[node]
            target[:true] = self.balanced(node, target[:true])
            target = kind.zoomed(change.view.sample(target, smooth=False), change.view)
            targets[node] = change.mix(target)
        return layers, targets

    def balanced(self, node: str, target: Tensor) -> Tensor:
        """Apply the class weights, if the node has any, to a batch of labels."""
        kind = self.outputs[node]
        if isinstance(kind, Classes) and node in self.balance:
            return kind.reweigh(target, self.balance[node])
        return target


def class_balance(reader: Reader, outputs: Mapping[str, Kind], samples: Sequence[Sample]) -> Values:
    """Weigh each class by the inverse root of its frequency, so that rare ones are learned too."""
    balance = {}
    for node, kind in outputs.items():
        if isinstance(kind, Classes):
            some = samples[:: len(samples) // 1000 + 1]
            counts = sum(kind.count(reader.batch([s], [node])[node][0]) for s in some)
            shares = nn.functional.normalize(torch.as_tensor(counts), p=1, dim=0)
            weights = (shares + 0.02 / kind.channels).rsqrt()
            balance[node] = weights / (weights * shares).sum().clamp(min=1)
    return balance


class Learner:
    """One edge in training."""

    def __init__(self, model: Model, edge: Edge, network: nn.Module, rate: float) -> None:
        self.model, self.edge, self.network = model, edge, network
        self.optimiser = Optimiser(network, rate, model.dtype)

    def step(self, values: Values, targets: Values, share: float) -> None:
        """Learn from one batch, at `share` of the learning rate."""
        target = targets[self.edge.output]
        raw = self.model.apply(self.network, self.model.read(self.edge, values), target.shape[2:])
        self.model.graph.outputs[self.edge.output].loss(raw, target).backward()
        self.optimiser.step(share)

    def state(self) -> Values:
        """Return the live tensors that a checkpoint must hold."""
        parts = {"network": self.network.state_dict(), "optimiser": self.optimiser.state}
        return {
            f"{self.edge.name}/{p}/{k}": v for p, part in parts.items() for k, v in part.items()
        }


def train(
    learners: Sequence[Learner],
    batches: Batches,
    steps: int,
    checkpoint: Path | None = None,
    advance: Callable[[int], None] = lambda steps: None,
) -> None:
    """Train edges that do not read each other, continuing from `checkpoint` if it exists.

    The edges share each batch, so frames are read and augmented once for all. The edges that they
    read run on that same batch: a second hop learns from the mistakes that the first makes on
    views it has not seen, and never from the truth.
    """
    model, edges = learners[0].model, [learner.edge for learner in learners]
    inputs, nodes = model.stored_inputs(edges), sorted({edge.output for edge in edges})
    state = {name: tensor for learner in learners for name, tensor in learner.state().items()}
    first = 0
    saved = load_tensors(checkpoint) if checkpoint is not None and checkpoint.exists() else {}
    if saved.keys() > state.keys():
        for name, tensor in state.items():
            tensor.copy_(saved[name])
        first = int(saved["step"])
        advance(first * len(edges))
    saved_at = time.monotonic()
    with together(model.device, len(learners)) as run:
        for step in range(first, steps):
            values, targets = batches.draw(step, inputs, nodes)
            for name in {name for edge in edges for name in edge.inputs}:
                model.value(name, values)
            run([partial(each.step, values, targets, schedule(step, steps)) for each in learners])
            advance(len(edges))
            if checkpoint is not None and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                save_tensors(checkpoint, {**state, "step": torch.tensor(step + 1)})
                saved_at = time.monotonic()
    if not all(tensor.isfinite().all() for tensor in state.values()):
        raise ValueError("Training diverged: lower the learning rate.")
