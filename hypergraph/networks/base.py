"""`Network`: what the rest of the package needs to know about an architecture."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from mimseg.runtime.stages import Stage

DEFAULT_PIXELS = 128 * 96


class Network(Stage):
    """The architecture of an edge. Subclass it to train your own.

    A subclass is a dataclass that names its `kind` and defines `build`. Its fields must be plain
    data. A run records the kind and the fields, and can be opened wherever the class has been
    imported. Change the kind when you change what `build` returns.

    Attributes
    ----------
    step_limit : int
        The most steps that a cycle takes by default.
    balance : float
        Classes weigh their frequency to the minus this power. A higher one finds rare classes
        sooner, and draws them too large.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> import hypergraph
    >>> from torch import nn
    >>> @dataclass
    ... class Filter(hypergraph.Network, kind="example.filter"):
    ...     side: int = 5
    ...
    ...     def build(self, inputs, outputs):
    ...         return nn.Conv2d(inputs, outputs, self.side, padding="same")
    >>> hypergraph.Settings(network=Filter(3)).to_json()["network"]
    {'kind': 'example.filter', 'settings': {'side': 3}}
    """

    step_limit: ClassVar[int] = 2000
    balance: ClassVar[float] = 0.5

    def working_size(self, shape: tuple[float, float]) -> tuple[int, int]:
        """Return the default width and height to work at, for frames of this height and width."""
        scale = min((DEFAULT_PIXELS / (shape[0] * shape[1])) ** 0.5, 1)
        return round(shape[1] * scale / 8) * 8, round(shape[0] * scale / 8) * 8

    def build(self, inputs: int, outputs: int) -> nn.Module:
        """Return a new torch module. The caller seeds torch, and chooses the device and precision.

        Parameters
        ----------
        inputs, outputs : int
            Numbers of channels.

        Returns
        -------
        torch.nn.Module
            Maps (B, inputs, H, W), in about [0, 1], to (B, outputs, h, w) with no activation. The
            result is resized to (H, W). Weights that require no gradient stay as they are.
        """
        raise NotImplementedError(f"{type(self).__name__} must define build().")

    def warm_start(self, module: nn.Module, parent: Mapping[str, Tensor], rgb_first: bool) -> None:
        """Copy the trained weights of the RGB edge into the new module of another edge.

        The first convolution reads other channels, so it stays new. If `rgb_first`, three of those
        channels are RGB: they take the parent's weights, and the others start small.
        """
        own = module.state_dict()
        state = {
            name: w for name, w in parent.items() if name in own and w.shape == own[name].shape
        }
        first = next((name for name, w in parent.items() if w.ndim == 4 and w.shape[1] == 3), "")
        if first in own:
            new = own[first].cpu()
            state[first] = torch.cat([parent[first], new[:, 3:] / 4], 1) if rgb_first else new
        module.load_state_dict(state, strict=False)

    def to_json(self) -> dict[str, Any]:
        """Return the kind and settings, as a run records them."""
        return {"kind": self.kind, "settings": self.settings()}
