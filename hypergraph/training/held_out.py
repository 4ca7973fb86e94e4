"""Scoring predictions on stored frames, at the working size."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from hypergraph.data.store import Reader, Sample
from hypergraph.networks.model import Values
from hypergraph.nodes.kinds import TINY, Classes, Kind
from hypergraph.training.batches import class_balance

Predictor = Callable[[Values], Values]
"""From a batch's input layers to a value for each output node."""
Scores = dict[str, dict[str, float]]
"""Metrics by output node, and then by name."""

BATCH = 4


@dataclass
class HeldOut:
    """Frames with targets, on which to compare ways of predicting.

    Attributes
    ----------
    reader : Reader
    samples : sequence of Sample
    inputs : sequence of str
        The layers that predictors read.
    outputs : mapping
        The kinds of the nodes to score.
    """

    reader: Reader
    samples: Sequence[Sample]
    inputs: Sequence[str]
    outputs: Mapping[str, Kind]

    def __iter__(self) -> Iterator[Values]:
        """Yield batches of input layers and targets."""
        for start in range(0, len(self.samples), BATCH):
            some = self.samples[start : start + BATCH]
            yield self.reader.batch(some, [*self.inputs, *self.outputs])

    def scores(self, predict: Predictor) -> Scores:
        """Return each node's metrics, as `evaluate` names them."""
        scorers = {node: kind.scorer() for node, kind in self.outputs.items()}
        for layers in self:
            values = predict(layers)
            for node, kind in self.outputs.items():
                for value, target in zip(values[node], layers[node], strict=True):
                    scorers[node].add(kind.decode(value), kind.unpack(target))
        return {node: scorer.result() for node, scorer in scorers.items()}

    def errors(self, predict: Predictor) -> Tensor:
        """Return each frame's error, averaged over the nodes, where `constant` averages 1."""
        return (self._errors(predict) / self._constant_errors).mean(1)

    def constant(self, layers: Values) -> Values:
        """Predict the commonest class, or the mean value, at every pixel."""
        count, _, *shape = layers["rgb"].shape
        return {node: mean.expand(count, -1, *shape) for node, mean in self._means.items()}

    def _errors(self, predict: Predictor) -> Tensor:
        rows = []
        for layers in self:
            values, columns = predict(layers), []
            for node, kind in self.outputs.items():
                target = layers[node]
                if isinstance(kind, Classes):  # so that the error follows mIoU
                    target = kind.reweigh(target, self._balance[node])
                columns.append(kind.error(values[node], target))
            rows.append(torch.stack(columns, 1))
        return torch.cat(rows).cpu()

    @cached_property
    def _balance(self) -> Values:
        return class_balance(self.reader, self.outputs, self.samples)

    @cached_property
    def _constant_errors(self) -> Tensor:
        return self._errors(self.constant).mean(0).clamp(min=TINY)

    @cached_property
    def _means(self) -> Values:
        means = {}
        for node, kind in self.outputs.items():
            targets = [self.reader.batch([sample], [node])[node] for sample in self.samples]
            total = torch.stack([kind.total(target[0]) for target in targets]).sum(0)
            weight = torch.stack([kind.weight(target).sum() for target in targets]).sum()
            means[node] = kind.project((total / weight.clamp(min=TINY))[None, :, None, None])
        return means
