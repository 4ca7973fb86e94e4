"""Training a group of edges on shared batches, with checkpoints."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from hypergraph.augment import COLOUR_LAYERS, Augmentation, draw_changes
from hypergraph.device import Job, stepper
from hypergraph.graph import Edge
from hypergraph.kinds import Classes, Kind
from hypergraph.model import Model, Values
from hypergraph.optimiser import Optimiser, schedule
from hypergraph.store import Reader, Sample, load_tensors, save_tensors

CHECKPOINT_SECONDS = 30.0
LABELLED_SHARE = 0.25
CHANGES, SHARE = "random changes", "share of the rate"  # no node has a space in its name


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

    @property
    def true(self) -> int:
        """How many frames, at the start of each batch, are labelled."""
        share = len(self.labelled) / (len(self.labelled) + len(self.pseudolabelled))
        count = max(round(self.size * max(share, LABELLED_SHARE)), 1)
        return min(count, self.size - bool(self.pseudolabelled))

    def draw(self, step: int, names: Iterable[str]) -> Values:
        """Return some layers of one step's frames as stored, and the `CHANGES` to make to them."""
        random = np.random.default_rng([*self.seed, step])
        counts = (self.labelled, self.true), (self.pseudolabelled, self.size - self.true)
        samples = [
            pool[index]
            for pool, count in counts
            for index in random.choice(len(pool), count, replace=len(pool) < count)
        ]
        changes = draw_changes(random, self.size).to(self.reader.device, non_blocking=True)
        return {**self.reader.batch(samples, names), CHANGES: changes}

    def augment(self, drawn: Values) -> Values:
        """Turn what `draw` returned into input layers and targets."""
        change, batch = Augmentation(drawn[CHANGES]), {}
        for name, layer in drawn.items():
            if name in self.outputs:
                layer[: self.true] = self.balanced(name, layer[: self.true])
                layer = change.view.sample(layer, smooth=False)
                batch[name] = change.mix(self.outputs[name].zoomed(layer, change.view))
            elif name != CHANGES:
                layer = change.view.sample(layer, smooth=True)
                batch[name] = change.mix(change.recolour(layer) if name in COLOUR_LAYERS else layer)
        return batch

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

    def step(self, batch: Values, share: Tensor) -> None:
        """Learn from one batch, at `share` of the learning rate."""
        target = batch[self.edge.output]
        raw = self.model.apply(self.network, self.model.read(self.edge, batch), target.shape[2:])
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
    names = [*model.stored_inputs(edges), *sorted({edge.output for edge in edges})]
    state = {name: tensor for learner in learners for name, tensor in learner.state().items()}
    first = 0
    saved = load_tensors(checkpoint) if checkpoint is not None and checkpoint.exists() else {}
    if saved.keys() > state.keys():
        for name, tensor in state.items():
            tensor.copy_(saved[name])
        first = int(saved["step"])
        advance(first * len(edges))

    def jobs(drawn: Values) -> list[Job]:
        share, batch = drawn.pop(SHARE), batches.augment(drawn)
        for edge in edges:
            for name in edge.inputs:
                model.value(name, batch)
        return [partial(each.step, batch, share) for each in learners]

    saved_at = time.monotonic()
    with stepper(jobs, model.device, len(learners)) as learn:
        for step in range(first, steps):
            share = torch.full((), schedule(step, steps), device=model.device)
            learn({**batches.draw(step, names), SHARE: share})
            advance(len(edges))
            if checkpoint is not None and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                save_tensors(checkpoint, {**state, "step": torch.tensor(step + 1)})
                saved_at = time.monotonic()
    if not torch.stack([tensor.sum() for tensor in state.values()]).isfinite().all():
        raise ValueError("Training diverged: lower the learning rate.")
