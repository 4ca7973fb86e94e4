"""DINOv2 in 8-bit integers on our own kernels, for x86-64 with AVX2 or better."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from ...runtime.cache import Arrays
from . import _layers
from .conversion import Block, Linear, Weights
from .converted import ConvertedNetwork

_PARTS = "panels", "steps", "bias"  # of each layer of a block


class PackedBlocks:
    """Transformer blocks in 8-bit integers, which `pack` makes of plain layers."""

    #: Whether this processor can run them.
    available = bool(_layers.KERNELS)

    def __init__(self, arrays: Arrays, n_heads: int) -> None:
        self.arrays, self.n_heads = arrays, n_heads

    @classmethod
    def pack(cls, blocks: Sequence[Block], n_heads: int, epsilon: float) -> PackedBlocks:
        """Round the layers of some blocks, and lay them out for the kernels."""
        arrays = {"epsilon": np.array([epsilon]), "gated": np.array([blocks[0].gated])}
        for name, layers in zip(Block._fields, zip(*blocks, strict=True), strict=True):
            for part, stack in zip(_PARTS, zip(*map(_packed, layers), strict=True), strict=True):
                arrays[f"{name} {part}"] = np.stack(stack)
        return cls(arrays, n_heads)

    def __call__(self, stream: np.ndarray) -> None:
        """Pass one photo's (tokens, channels) float32 through the blocks, in place."""
        # Blocks share their large arrays, since touching new memory is slow.
        qkv, wide = (
            np.empty((len(stream), self.arrays[f"{name} bias"].shape[1]), np.float32)
            for name in ("qkv", "widen")
        )
        for block in range(len(self.arrays["qkv bias"])):
            self._add_block(stream, block, qkv, wide)

    def _add_block(self, stream: np.ndarray, block: int, qkv: np.ndarray, wide: np.ndarray) -> None:
        arrays, kernel = self.arrays, _layers.KERNELS[-1]
        epsilon, n_heads = arrays["epsilon"].item(), self.n_heads

        def linear(name: str, x: np.ndarray, **options: Any) -> np.ndarray:
            panels, steps, bias = (arrays[f"{name} {part}"][block] for part in _PARTS)
            return _layers.linear(x, panels, steps, bias, kernel, **options)

        heads = linear("qkv", stream, epsilon=epsilon, into=qkv).reshape(len(qkv), 3, n_heads, -1)
        linear("attended", _layers.attend(heads, kernel), into=stream, add=True)
        gated = arrays["gated"].item()
        hidden = linear("widen", stream, epsilon=epsilon, gelu=not gated, into=wide)
        if gated:
            gate, value = np.split(hidden, 2, axis=1)
            hidden = gate * expit(gate) * value
        linear("narrow", hidden, after_gelu=not gated, into=stream, add=True)


class KernelNetwork(ConvertedNetwork):
    """The network as packed layers. Its first and last stay in float32."""

    def __init__(self, model: str) -> None:
        super().__init__(model, "panels")

    def _converted(self, weights: Weights) -> Arrays:
        blocks = [weights.block(number) for number in range(weights.n_blocks)]
        arrays = PackedBlocks.pack(blocks, weights.n_heads, weights.epsilon).arrays
        arrays["prefix"] = weights.prefix()
        for name, layer in ("first", weights.patches()), ("last", weights.norm("layernorm")):
            arrays |= {f"{name} weight": layer.weight, f"{name} bias": layer.bias}
        return {name: np.ascontiguousarray(array) for name, array in arrays.items()}

    def _started(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        return self._run

    def _run(self, patches: np.ndarray, positions: np.ndarray) -> np.ndarray:
        arrays = self._arrays
        embedded = patches.astype(np.float32) @ arrays["first weight"] + arrays["first bias"]
        stream = np.concatenate([arrays["prefix"], embedded + positions])
        PackedBlocks(arrays, self.architecture.n_heads)(stream)
        variances = np.vecdot(stream, stream) / stream.shape[1] + arrays["epsilon"].item()
        return stream / np.sqrt(variances)[:, None] @ arrays["last weight"] + arrays["last bias"]


def _packed(layer: Linear) -> tuple[np.ndarray, ...]:
    return *_layers.pack(np.ascontiguousarray(layer.weight.T)), layer.bias
