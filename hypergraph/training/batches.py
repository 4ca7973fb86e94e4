"""Drawing and augmenting the batches that edges train on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from hypergraph.data.store import Reader, Sample
from hypergraph.networks.model import Values
from hypergraph.nodes.graph import FEATURES
from hypergraph.nodes.kinds import Classes, Kind
from hypergraph.training.augment import COLOUR_LAYERS, Augmentation, draw_changes

LABELLED_SHARE = 0.25
CHANGES = "random changes"  # a key in a batch; no node has a space in its name


@dataclass
class Batches:
    """Augmented batches. Each depends only on `seed` and its step, so training can resume anywhere.

    Attributes
    ----------
    labelled, pseudo_labelled : sequence of Sample
        Labelled frames fill at least a quarter of each batch, however few they are.
    balance : mapping
        For nodes of classes, a weight per class. It applies to labels only: pseudo-labels come from
        a teacher that was trained with it.
    """

    reader: Reader
    outputs: Mapping[str, Kind]
    labelled: Sequence[Sample]
    pseudo_labelled: Sequence[Sample] = ()
    size: int = 8
    seed: tuple[int, ...] = (0,)
    balance: Mapping[str, Tensor] = field(default_factory=dict)

    @property
    def n_labelled(self) -> int:
        """How many frames, at the start of each batch, are labelled."""
        share = len(self.labelled) / (len(self.labelled) + len(self.pseudo_labelled))
        count = max(round(self.size * max(share, LABELLED_SHARE)), 1)
        return min(count, self.size - bool(self.pseudo_labelled))

    def choose(self, step: int) -> tuple[list[Sample], Tensor]:
        """Return one step's frames, and the changes to make to them."""
        random = np.random.default_rng([*self.seed, step])
        counts = (
            (self.labelled, self.n_labelled),
            (self.pseudo_labelled, self.size - self.n_labelled),
        )
        samples = [
            pool[index]
            for pool, count in counts
            for index in random.choice(len(pool), count, replace=len(pool) < count)
        ]
        return samples, draw_changes(random, self.size).to(self.reader.device, non_blocking=True)

    def draw(self, step: int, names: Iterable[str]) -> Values:
        """Return some layers of one step's frames as stored, and the `CHANGES` to make to them."""
        samples, changes = self.choose(step)
        return {**self.reader.batch(samples, names), CHANGES: changes}

    def crop(self, drawn: Values) -> Values:
        """Turn what `draw` returned into the weak view: input layers and targets, cropped."""
        view, batch = Augmentation(drawn[CHANGES]).view, dict(drawn)
        for name, layer in drawn.items():
            if name in self.outputs:
                layer[: self.n_labelled] = self.balanced(name, layer[: self.n_labelled])
            # Stored tokens cannot show that a view is nearer, or that left and right have changed.
            if layer.ndim < 4 or FEATURES in drawn:
                continue
            batch[name] = view.sample(layer, smooth=name not in self.outputs)
            if name in self.outputs:
                batch[name] = self.outputs[name].zoomed(batch[name], view)
        return batch

    def perturb(self, weak: Values) -> Values:
        """Turn the weak view into the strong one: recoloured, and pasted over one another."""
        change = Augmentation(weak[CHANGES])
        return {
            name: change.mix(change.recolour(layer) if name in COLOUR_LAYERS else layer)
            for name, layer in weak.items()
            if layer.ndim == 4
        }

    def balanced(self, node: str, target: Tensor) -> Tensor:
        """Apply the class weights, if the node has any, to a batch of labels."""
        kind = self.outputs[node]
        if isinstance(kind, Classes) and node in self.balance:
            return kind.reweigh(target, self.balance[node])
        return target


def class_balance(
    reader: Reader, outputs: Mapping[str, Kind], samples: Sequence[Sample], power: float = 0.5
) -> Values:
    """Weigh each class by its frequency to the minus `power`, so that rare ones are learned too."""
    balance = {}
    for node, kind in outputs.items():
        if isinstance(kind, Classes):
            some = samples[:: len(samples) // 1000 + 1]
            counts = sum(kind.total(reader.batch([s], [node])[node][0]) for s in some)
            shares = nn.functional.normalize(torch.as_tensor(counts), p=1, dim=0)
            weights = (shares + 0.02 / kind.channels) ** -power
            balance[node] = weights / (weights * shares).sum().clamp(min=1)
    return balance
