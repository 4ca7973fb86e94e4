"""Ending training early, once the error on the held-out frames has levelled off."""

from collections.abc import Callable

import torch
from torch import Tensor

GROWTH = 1.5  # from the steps at one check to those at the next
CHECKS = 4
LEAST_GAIN = 0.003  # in units of the error of a constant prediction


class Levelling:
    """Checks the error at growing intervals, and lets the learning rate run out when it is level.

    It is level if its fall since the last check is negligible even with one standard error added.
    A few frames say little, so they seldom end training.

    Parameters
    ----------
    limit : int
        The most steps.
    errors : callable
        Returns the present error of each held-out frame, where a constant prediction averages 1.
    n_frames : int

    Attributes
    ----------
    state : dict
        The live tensors of a checkpoint.
    """

    def __init__(self, limit: int, errors: Callable[[], Tensor], n_frames: int) -> None:
        self.limit, self.errors = limit, errors
        self.checks = {round(limit / GROWTH ** (n + 2)) for n in range(CHECKS)}
        self.state = {"end": torch.tensor(limit), "errors": torch.zeros(n_frames)}

    @property
    def end(self) -> int:
        """How many steps training takes in all, as far as is known."""
        return int(self.state["end"])

    def share(self, step: int) -> float:
        """Return the share of the scheduled learning rate for a step."""
        if self.end == self.limit:
            return 1
        return min((self.end - step) / (self.end * (1 - 1 / GROWTH)), 1)

    def check(self, steps: int) -> None:
        """Look at the error, if that is due after this many steps."""
        if steps not in self.checks or self.end < self.limit:
            return
        errors = self.errors()
        gains = self.state["errors"] - errors
        if steps > min(self.checks) and gains.mean() + gains.std() / len(gains) ** 0.5 < LEAST_GAIN:
            self.state["end"].fill_(round(steps * GROWTH))
        self.state["errors"].copy_(errors)
