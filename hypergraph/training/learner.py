"""`Learner`: the modules that one backward pass trains, and a running average of their weights."""

import copy
from collections.abc import Mapping, Sequence
from typing import cast

import torch
from torch import Tensor, nn

from hypergraph.networks.blocks import resized
from hypergraph.networks.encoder import Encoder
from hypergraph.networks.model import ENCODER, Model, Values
from hypergraph.nodes.graph import Edge
from hypergraph.training.augment import Augmentation
from hypergraph.training.batches import CHANGES
from hypergraph.training.optimiser import Optimiser


class Learner:
    """One edge, or all that share an encoder, with their optimisers.

    Parameters
    ----------
    model : Model
        Has the frozen edges that these read.
    modules : mapping
        The trainable module of each edge by its name, and any `ENCODER`.
    rate : float
        The run's learning rate.
    averaged : bool, default False
        Keep a running average of the weights, as `averages`.
    consistency : float, default 0
        The share of the loss in which the averaged weights, not the stored pseudo-labels, say what
        an unlabelled frame shows. They see the weak view of it, and the edges the strong one [1]_.

    References
    ----------
    .. [1] K. Sohn et al., "FixMatch: Simplifying Semi-Supervised Learning with Consistency and
       Confidence", NeurIPS 2020.
    """

    def __init__(
        self,
        model: Model,
        modules: Mapping[str, nn.Module],
        rate: float,
        averaged: bool = False,
        consistency: float = 0,
    ) -> None:
        self.model, self.modules, self.consistency = model, modules, consistency
        self.edges: Sequence[Edge] = [model.edges[name] for name in modules if name != ENCODER]
        self.optimisers = {
            name: Optimiser(
                module,
                rate,
                model.dtype,
                cast(Encoder, module).rates() if name == ENCODER else None,
            )
            for name, module in modules.items()
        }
        self.averages = {
            name: _average(module) for name, module in modules.items() if averaged or consistency
        }
        self._live = _changing(modules)
        self._averaged = {
            name: average
            for part, module in self.averages.items()
            for key, average in module.state_dict().items()
            if (name := f"{part}/{key}") in self._live and average.is_floating_point()
        }

    def step(self, weak: Values, strong: Values, n_labelled: int, rates: Tensor) -> None:
        """Learn from one batch, whose first frames are labelled.

        `rates` holds the share of the learning rate, and the new weights' share of the average.
        """
        lessons = [(1 - self.consistency, strong)]
        if self.consistency:
            lessons.append((self.consistency, self._own_targets(weak, n_labelled)))
        values, losses = dict(strong), []
        for edge in self.edges:
            raw = self.model.raw(edge, self.modules, values)
            parts = [
                share * loss(self.model, edge, raw, batch) for share, batch in lessons if share
            ]
            losses.append(torch.stack(parts).sum())
        total = torch.stack(losses)
        # In logarithms, every output pulls on a shared encoder alike, whatever its unit.
        (total.add(1e-2).log().sum() if len(total) > 1 else total[0]).backward()
        for optimiser in self.optimisers.values():
            optimiser.step(rates[0])
        for name, average in self._averaged.items():
            average.lerp_(self._live[name], rates[1])

    def state(self) -> Values:
        """Return the tensors of a checkpoint. They are live, so copying into them restores it."""
        state = {name.replace("/", "/network/"): t for name, t in self._live.items()}
        state |= {name.replace("/", "/average/"): t for name, t in self._averaged.items()}
        for name, optimiser in self.optimisers.items():
            state |= {f"{name}/optimiser/{key}": t for key, t in optimiser.state.items()}
        return state

    def averaged_values(self, layers: Values) -> Values:
        """Return what the averaged weights predict for each of the edges' output nodes."""
        layers = dict(layers)
        return {e.output: self.model.predict(e, self.averages, layers) for e in self.edges}

    def _own_targets(self, weak: Values, n_labelled: int) -> Values:
        values = self.averaged_values({name: layer[n_labelled:] for name, layer in weak.items()})
        change, targets = Augmentation(weak[CHANGES]), {}
        for node, value in values.items():
            own = self.model.graph.outputs[node].pseudo_label(value)
            targets[node] = change.mix(torch.cat([weak[node][:n_labelled], own]))
        return targets


def loss(model: Model, edge: Edge, raw: Tensor, batch: Values) -> Tensor:
    """Return the loss of an edge's raw output against the targets in a batch."""
    target = batch[edge.output]
    # The target is sampled at the output's resolution, unless that is coarse: it is much quicker.
    sides = zip(target.shape[2:], raw.shape[2:], strict=True)
    shape = [min(side, max(own, side // 4)) for side, own in sides]
    kind = model.graph.outputs[edge.output]
    return kind.loss(resized(raw, shape), resized(target, shape, "nearest-exact"))


def _average(module: nn.Module) -> nn.Module:
    """Return a module to hold the average of another's weights: itself, if none of them learn."""
    learns = any(weight.requires_grad for weight in module.parameters())
    return copy.deepcopy(module).eval().requires_grad_(False) if learns else module


def _changing(modules: Mapping[str, nn.Module]) -> Values:
    """Return the tensors of some modules that training changes, as "module/name"."""
    tensors: Values = {}
    for name, module in modules.items():
        fixed = {key for key, weight in module.named_parameters() if not weight.requires_grad}
        tensors |= {f"{name}/{k}": t for k, t in module.state_dict().items() if k not in fixed}
    return tensors
