"""Muon for convolutions larger than 1x1, and AdamW for all other weights.

Muon (Jordan et al., 2024) replaces the momentum of each weight matrix by the nearest orthogonal
matrix. ``torch.optim.Muon`` takes no convolutions, and always computes in bfloat16, which is slow
on a processor that must emulate it.
"""

from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
WEIGHT_DECAY = 0.1
WARM_UP = 0.05  # the share of the steps over which the learning rate rises
FULL_RATE_STEPS = 2000  # shorter schedules have a lower peak


def orthogonalise(matrix: Tensor, steps: int = 3) -> Tensor:
    """Push the singular values of a matrix towards 1, by Newton-Schulz iteration."""
    gram = matrix @ matrix.T
    # This bound on the largest singular value is tighter than the norm, which saves two steps.
    bound = gram.float().norm() + 1e-24
    x, gram = matrix * bound.rsqrt(), gram / bound
    for step in range(steps):
        gram = x @ x.T if step else gram
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def schedule(step: int, steps: int) -> float:
    """Return the share of the learning rate at a step: a short rise, then a fall to zero.

    Short schedules peak lower, since they leave too few steps to settle from the full rate.
    """
    peak = min(max((steps / FULL_RATE_STEPS) ** 0.5, 1 / 3), 1)
    return peak * min((step + 1) / (WARM_UP * steps + 1), 1 - step / steps)


def averaging(step: int) -> float:
    """Return the newest weights' share of their running average, which spans at most 100 steps."""
    return max(10 / (step + 10), 0.01)


class Optimiser:
    """Updates one network. Its whole state is the flat dictionary of tensors `state`.

    AdamW's weights learn at half of `rate`, or at the share of it that `shares` has for their name.
    """

    def __init__(
        self,
        module: nn.Module,
        rate: float,
        dtype: torch.dtype,
        shares: Mapping[str, float] | None = None,
    ) -> None:
        self.rate, self.dtype = rate, dtype
        named = {name: w for name, w in module.named_parameters() if w.requires_grad}
        self.convolutions = {
            name: w for name, w in named.items() if w.ndim == 4 and w[0, 0].numel() > 1
        }
        self.state = {n: w.new_zeros(len(w), w[0].numel()) for n, w in self.convolutions.items()}
        rest = {name: weight for name, weight in named.items() if name not in self.convolutions}
        groups = defaultdict(list)
        for name, weight in rest.items():
            groups[shares[name] if shares else 0.5].append(weight)
        self.adam = torch.optim.AdamW(
            [{"params": w, "share": s} for s, w in groups.items()] or [{"params": [], "share": 0}],
            betas=(0.9, 0.99),
            weight_decay=0,
            fused=True,
            capturable=any(w.is_cuda for w in rest.values()),
        )
        # Create AdamW's state now, so that a checkpoint can be copied into it.
        for number, weight in enumerate(rest.values()):
            moments = {key: torch.zeros_like(weight) for key in ("exp_avg", "exp_avg_sq")}
            self.adam.state[weight] = {"step": weight.new_zeros(()), **moments}
            self.state |= {f"adam.{number}.{k}": v for k, v in self.adam.state[weight].items()}

    @torch.no_grad()
    def step(self, share: Tensor) -> None:
        """Apply and clear the gradients, at `share` of the learning rate."""
        rate = self.rate * share
        kept = 1 - rate * WEIGHT_DECAY
        for name, weight in self.convolutions.items():
            if weight.grad is None:
                continue
            gradient = weight.grad.permute(0, 2, 3, 1).flatten(1)
            momentum = self.state[name].lerp_(gradient, 1 - MOMENTUM)
            update = orthogonalise(gradient.lerp_(momentum, MOMENTUM).to(self.dtype))
            rows = weight.permute(0, 2, 3, 1)
            rows.mul_(kept).addcmul_(update.view(rows.shape), rate, value=-1)
            weight.grad = None
        for group in self.adam.param_groups:
            group["lr"] = rate * group["share"]
        self.adam.step()
        self.adam.zero_grad()
