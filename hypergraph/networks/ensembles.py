"""Ensembles, which combine the predictions (candidates) of all edges to one output node.

The baselines are Neural Graph Consensus (Leordeanu et al., AAAI 2021) and Consensus Shift (Haller,
Burceanu and Leordeanu, BMVC 2021). The learned ones are those of the hypergraph paper.
"""

# Overrides are documented on the base class.
# ruff: noqa: D102

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hypergraph.nodes.kinds import TINY, Kind


class Ensemble(nn.Module):
    """Combines candidates (B, P, C, H, W), one per path, into a value (B, C, H, W)."""

    def __init__(self, kind: Kind, paths: int) -> None:
        super().__init__()
        self.kind, self.paths = kind, paths

    def prefer(self, paths: Sequence[bool]) -> None:
        """Start from the mean of these paths alone. Baselines treat all paths alike."""

    def fit(self, candidates: Tensor, targets: Tensor) -> None:
        """Learn from labelled frames that the edges did not see. Baselines learn nothing."""


class Mean(Ensemble):
    """The plain mean of Neural Graph Consensus (NGC)."""

    def forward(self, candidates: Tensor) -> Tensor:
        return self.kind.project(candidates.mean(1))


class Median(Ensemble):
    """NGC's median, per channel."""

    def forward(self, candidates: Tensor) -> Tensor:
        return self.kind.project(weighted_median(candidates, torch.ones_like(candidates)))


class CShiftMean(Ensemble):
    """Consensus Shift: a mean in which candidates far from the consensus weigh less or nothing."""

    threshold = 0.25

    def weights(self, candidates: Tensor) -> Tensor:
        """Return each candidate's weight; equal ones where every candidate is too far."""
        distance = (candidates - candidates.mean(1, keepdim=True)).abs_()
        low, high = distance.amin((1, 3, 4), True), distance.amax((1, 3, 4), True)
        distance = distance.sub_(low).div_((high - low).clamp(min=TINY))
        weights = (1 - distance) * (distance <= self.threshold)
        return weights.add_(weights.sum(1, keepdim=True) == 0)

    def forward(self, candidates: Tensor) -> Tensor:
        weights = self.weights(candidates)
        return self.kind.project((weights * candidates).sum(1) / weights.sum(1))


class CShiftMedian(CShiftMean):
    """Consensus Shift with a weighted median."""

    def forward(self, candidates: Tensor) -> Tensor:
        return self.kind.project(weighted_median(candidates, self.weights(candidates)))


def weighted_median(values: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted median over axis 1; the middle of the two values where they tie."""
    # With a handful of paths, comparing all pairs is much faster than sorting at each pixel.
    half = weights.sum(1) / 2 - TINY
    lower, upper = values.amax(1), values.amin(1)
    for value in values.unbind(1):
        side = (values - value[:, None]).sign_()
        excess = (side * weights).sum(1)  # weight above minus weight below
        equal = 2 * half - (side.abs_() * weights).sum(1)
        lower = torch.where(excess <= equal + 4 * TINY, torch.minimum(lower, value), lower)
        upper = torch.where(-excess <= equal + 4 * TINY, torch.maximum(upper, value), upper)
    return (lower + upper) / 2


class Linear(Ensemble):
    """One weight per path and one offset per channel: logistic regression for classes.

    The sum is taken over raw outputs (log probabilities, log depth) and fitted with the node's
    own loss.
    """

    pixels = 60_000
    ridge = 0.02

    def __init__(self, kind: Kind, paths: int) -> None:
        super().__init__(kind, paths)
        self.weights = nn.Parameter(torch.full((paths, 1, 1, 1), 1 / paths))
        self.offsets = nn.Parameter(torch.zeros(kind.channels, 1, 1))

    def prefer(self, paths: Sequence[bool]) -> None:
        self.weights.data.copy_(torch.tensor(paths).view_as(self.weights) / sum(paths))

    def combine(self, raw: Tensor) -> Tensor:
        """Map raw candidates to a raw output."""
        return (raw * self.weights).sum(1) + self.offsets

    def forward(self, candidates: Tensor) -> Tensor:
        return self.kind.activate(self.combine(self.kind.raw(candidates)))

    def fit(self, candidates: Tensor, targets: Tensor) -> None:
        stride = max(round((targets[:, 0].numel() / self.pixels) ** 0.5), 1)
        raw = self.kind.raw(candidates[..., ::stride, ::stride].float())
        targets = targets[..., ::stride, ::stride].float()
        with torch.no_grad():
            start = self.kind.loss(Linear.combine(self, raw), targets).clamp(min=TINY)
        prior = self.weights.detach().clone()
        solver = torch.optim.LBFGS(
            [self.weights, self.offsets], max_iter=40, line_search_fn="strong_wolfe"
        )

        def objective() -> Tensor:
            solver.zero_grad()
            # Offsets fitted to a few frames do not carry over, so they are held near zero.
            spread = self.ridge * (self.weights - prior).var(correction=0) * self.paths
            penalty = spread + self.offsets.square().mean()
            loss = self.kind.loss(Linear.combine(self, raw), targets) / start + penalty
            loss.backward()
            return loss

        solver.step(objective)


class Neural(Linear):
    """A small network that starts as the linear ensemble and learns a correction to it."""

    steps, batch, width, patch = 120, 8, 16, 32

    def __init__(self, kind: Kind, paths: int) -> None:
        super().__init__(kind, paths)
        last = nn.Conv2d(self.width, self.outputs(), 1)
        for weight in last.parameters():
            nn.init.zeros_(weight)
        self.network = nn.Sequential(
            nn.Conv2d(paths * kind.channels, self.width, 1),
            nn.ReLU(),
            nn.Conv2d(self.width, self.width, 3, padding=1),
            nn.ReLU(),
            last,
        )

    def outputs(self) -> int:
        """Return the number of channels that the network emits."""
        raise NotImplementedError

    def correction(self, raw: Tensor, emitted: Tensor) -> Tensor:
        """Turn what the network emits into a change of the raw output."""
        raise NotImplementedError

    def combine(self, raw: Tensor) -> Tensor:
        emitted = self.network((raw - raw.mean((1, 2), keepdim=True) / 2).flatten(1, 2))
        return super().combine(raw) + self.correction(raw, emitted)

    def fit(self, candidates: Tensor, targets: Tensor) -> None:
        super().fit(candidates, targets)
        optimiser = torch.optim.AdamW(self.network.parameters(), 1e-3)
        random = np.random.default_rng(0)
        room = np.maximum([len(targets), *(np.array(targets.shape[2:]) - self.patch + 1)], 1)
        for step in range(self.steps):
            patches = [
                (n, ..., slice(y, y + self.patch), slice(x, x + self.patch))
                for n, y, x in random.integers(room, size=(self.batch, 3))
            ]
            raw = self.kind.raw(torch.stack([candidates[at] for at in patches]).float())
            target = torch.stack([targets[at] for at in patches]).float()
            self.zero_grad()
            self.kind.loss(self.combine(raw), target).backward()
            optimiser.param_groups[0]["lr"] = 1e-3 * (1 - step / self.steps)
            optimiser.step()


class NeuralDirect(Neural):
    """Version 1: the network emits the output map."""

    def outputs(self) -> int:
        return self.kind.channels

    def correction(self, raw: Tensor, emitted: Tensor) -> Tensor:
        return emitted


class NeuralPerPixel(Neural):
    """Version 3: the network emits a weight per candidate and pixel."""

    def outputs(self) -> int:
        return self.paths

    def correction(self, raw: Tensor, emitted: Tensor) -> Tensor:
        return (raw * emitted[:, :, None]).sum(1) / self.paths


class NeuralPerFrame(NeuralPerPixel):
    """Version 2: the network emits a weight per candidate and frame."""

    def correction(self, raw: Tensor, emitted: Tensor) -> Tensor:
        return super().correction(raw, emitted.mean((2, 3), keepdim=True))


BASELINES = ("mean", "median", "cshift-mean", "cshift-median")
ENSEMBLES: dict[str, Callable[[Kind, int], Ensemble]] = {
    "mean": Mean,
    "median": Median,
    "cshift-mean": CShiftMean,
    "cshift-median": CShiftMedian,
    "linear": Linear,
    "nn1": NeuralDirect,
    "nn2": NeuralPerFrame,
    "nn3": NeuralPerPixel,
}
