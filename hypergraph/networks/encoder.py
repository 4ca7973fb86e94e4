"""DINOv2 as a torch module that can be fine-tuned, and stored without its original files."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hypergraph.networks.blocks import resized
from mimseg.features.pretrained import Block, Linear, PackedBlocks, Weights
from mimseg.runtime.threads import thread_map

RATE, RATE_DECAY = 0.07, 0.85
LEVELS = (0.5, 0.75, 1)  # the depths that tokens are read at, as shares of the blocks


class Encoder(nn.Module):
    """Maps RGB in [0, 1], (B, 3, H, W), to a token for each patch, (B, channels, h, w).

    A token joins the outputs of three blocks, its levels. The last knows best what a thing is, and
    the earlier ones its texture and slant.

    The layers are those of mimseg's `Weights`: plain linear ones, which lose little in 8 bits.

    Parameters
    ----------
    state : mapping
        What `state_dict` or `converted` returned. It decides the architecture too.
    tuned : int, default 0
        How many of the last blocks may change. On a CPU, the others run in 8-bit integers.
    """

    positions: Tensor
    prefix: Tensor
    heads: Tensor
    epsilon: Tensor

    def __init__(self, state: Mapping[str, Tensor], tuned: int = 0) -> None:
        super().__init__()
        for name in ("positions", "prefix", "heads", "epsilon"):
            self.register_buffer(name, state[name].clone())
        self.patches, self.norm = _linear(state, "patches"), _linear(state, "norm")
        count = sum(name.endswith(".qkv.weight") for name in state)
        self.blocks = nn.ModuleList(_Block(state, f"blocks.{n}") for n in range(count))
        self._epsilon = float(self.epsilon)
        self.channels = len(LEVELS) * self.patches.out_features
        self.patch = round((self.patches.in_features / 3) ** 0.5)
        self.requires_grad_(False)
        self.fixed = max(count - tuned, 0)
        self.blocks[self.fixed :].requires_grad_(True)

    def freeze(self) -> Self:
        """Let no block change any more."""
        self.fixed = len(self.blocks)
        return self.requires_grad_(False)

    def for_export(self, shape: tuple[int, int]) -> Encoder:
        """Return a copy for frames of one height and width, which computes in torch alone."""
        positions = self._positions(self.grid(shape)).contiguous()
        copy = Encoder({**self.state_dict(), "positions": positions}, tuned=len(self.blocks))
        return copy.requires_grad_(False)

    def grid(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """Return the rows and columns of tokens for frames of this height and width."""
        return max(round(shape[0] / self.patch), 1), max(round(shape[1] / self.patch), 1)

    def forward(self, rgb: Tensor, stem: Tensor | None = None) -> Tensor:
        """Encode frames, resized to whole patches. Give their `stem` if it is known."""
        tokens = self.stem(rgb) if stem is None else stem
        if self.fixed < len(self.blocks):
            *levels, stream = tokens.split(self.patches.out_features, 2)
            for n in range(self.fixed, len(self.blocks)):
                stream = self.blocks[n](stream)
                levels += self._levels(n, stream)
            tokens = torch.cat(levels, 2)
        return tokens[:, len(self.prefix) :].mT.unflatten(2, self.grid(rgb.shape[2:]))

    def stem(self, rgb: Tensor) -> Tensor:
        """Return all that depends only on blocks that do not change, as (B, tokens, C).

        The channels are the levels among those blocks, and then the input of any tuned block.
        """
        (rows, columns), side = self.grid(rgb.shape[2:]), self.patch
        pixels = resized(rgb, (rows * side, columns * side)).unflatten(3, (columns, side))
        pixels = pixels.unflatten(2, (rows, side)).permute(0, 2, 4, 3, 5, 1)
        with torch.autocast(rgb.device.type, enabled=False):  # the stream stays in float32
            patches = self.patches(pixels.reshape(-1, rows * columns, 3 * side**2) * 255)
        patches = patches + self._positions((rows, columns)).flatten(0, 1)
        stream = torch.cat([self.prefix.expand(patches.shape[0], -1, -1), patches], 1)
        levels = []
        for n in range(self.fixed):
            if stream.is_cpu and PackedBlocks.available:
                thread_map(self._packed[n], stream.numpy(), torch.get_num_threads())
            else:
                stream = self.blocks[n](stream)
            levels += self._levels(n, stream)
        return torch.cat([*levels, stream] if self.fixed < len(self.blocks) else levels, 2)

    def layers(self) -> list[Block]:
        """Return each block's weights, as arrays that share their memory."""

        def plain(layer: Any) -> Linear:
            return Linear(layer.weight.numpy(force=True).T, layer.bias.numpy(force=True))

        return [Block(*map(plain, block.children())) for block in self.blocks]

    def rates(self) -> dict[str, float]:
        """Return the learning rate of each tuned weight, as a share of the run's.

        It is in proportion to the layer's weights, whose sizes differ widely, and falls towards
        the first blocks, whose features are the most general.
        """
        rates: dict[str, float] = {}
        for n, block in enumerate(self.blocks):
            for name, layer in block.named_children():
                size = float(layer.get_parameter("weight").detach().square().mean().sqrt())
                rate = RATE * size * RATE_DECAY ** (len(self.blocks) - 1 - n)
                rates |= {f"blocks.{n}.{name}.{part}": rate for part in ("weight", "bias")}
        return rates

    def _levels(self, block: int, stream: Tensor) -> list[Tensor]:
        """Return a block's normalised output, once for each level that is read there."""
        here = (depth for depth in LEVELS if math.ceil(depth * len(self.blocks)) == block + 1)
        return [self.norm(_normalised(stream, self._epsilon)) for _ in here]

    def _positions(self, grid: tuple[int, int]) -> Tensor:
        if self.positions.shape[:2] == grid:
            return self.positions
        smooth = len(self.prefix) > 1  # as the models with registers were trained
        planes = self.positions.permute(2, 0, 1)[None]
        planes = functional.interpolate(planes, grid, mode="bicubic", antialias=smooth)
        return planes[0].permute(1, 2, 0)

    @cached_property
    def _packed(self) -> list[PackedBlocks]:
        frozen = self.layers()[: self.fixed]
        return [PackedBlocks.pack([each], int(self.heads), self._epsilon) for each in frozen]


class _Block(nn.Module):
    def __init__(self, state: Mapping[str, Tensor], name: str) -> None:
        super().__init__()
        self.heads, self.epsilon = int(state["heads"]), float(state["epsilon"])
        self.qkv, self.attended, self.widen, self.narrow = (
            _linear(state, f"{name}.{layer}") for layer in Block._fields
        )

    def forward(self, stream: Tensor) -> Tensor:
        thirds = self.qkv(_normalised(stream, self.epsilon)).unflatten(2, (3, self.heads, -1))
        attended = _attention(*thirds.permute(2, 0, 3, 1, 4))
        stream = stream + self.attended(attended.transpose(1, 2).flatten(2))
        hidden = self.widen(_normalised(stream, self.epsilon))
        if self.widen.out_features == self.narrow.in_features:
            return stream + self.narrow(functional.gelu(hidden))
        gate, hidden = hidden.chunk(2, 2)  # SwiGLU, as in the largest DINOv2
        return stream + self.narrow(functional.silu(gate) * hidden)


def _normalised(stream: Tensor, epsilon: float) -> Tensor:
    return functional.rms_norm(stream, stream.shape[-1:], eps=epsilon)


def _attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    if query.is_cpu and query.dtype == torch.bfloat16 and query.requires_grad:
        # In bfloat16, torch's fused CPU kernel takes twice as long over both passes.
        return ((query * query.shape[3] ** -0.5) @ key.mT).softmax(3) @ value
    return functional.scaled_dot_product_attention(query, key, value)


def _linear(state: Mapping[str, Tensor], name: str) -> nn.Linear:
    weights = {key: state[f"{name}.{key}"].clone() for key in ("weight", "bias")}
    outputs, inputs = weights["weight"].shape
    layer = nn.Linear(inputs, outputs, device="meta")
    layer.load_state_dict(weights, assign=True)
    return layer


def converted(weights: Weights) -> dict[str, Tensor]:
    """Return the state of an `Encoder` with the published weights."""
    layers: dict[str, Linear] = {"patches": weights.patches(), "norm": weights.norm("layernorm")}
    for n in range(weights.n_blocks):
        layers |= {f"blocks.{n}.{name}": x for name, x in weights.block(n)._asdict().items()}
    arrays = {"positions": weights.positions(), "prefix": weights.prefix()}
    for name, layer in layers.items():
        arrays |= {f"{name}.weight": layer.weight.T, f"{name}.bias": layer.bias}
    state = {name: torch.tensor(np.ascontiguousarray(x, np.float32)) for name, x in arrays.items()}
    return state | {
        "heads": torch.tensor(weights.n_heads),
        "epsilon": torch.tensor(weights.epsilon),
    }
