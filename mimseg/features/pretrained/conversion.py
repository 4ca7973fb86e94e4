"""DINOv2's weights, rewritten as plain linear layers that lose little when rounded to 8 bits.

A few of DINOv2's channels are far larger than the rest, and would use up an 8-bit range. So the
residual stream is kept rotated, which spreads them over all channels [1]_. The rotation, and the
layer norms' gains and biases, are multiplied into the neighbouring weights and cost nothing. A
normalised token then has unit variance in every channel, so no photos are needed for calibration.

References
----------
.. [1] S. Ashkboos et al., "QuaRot: Outlier-Free 4-Bit Inference in Rotated LLMs", NeurIPS 2024.
"""

from typing import NamedTuple

import numpy as np

from ...runtime.cache import Arrays
from ...runtime.networks import IMAGENET_MEAN, IMAGENET_STD


class Linear(NamedTuple):
    """The layer ``x @ weight + bias``."""

    weight: np.ndarray
    bias: np.ndarray

    def then(self, matrix: np.ndarray) -> Linear:
        """Return this layer followed by a product with `matrix`."""
        return Linear(self.weight @ matrix, self.bias @ matrix)

    def after(self, first: Linear) -> Linear:
        """Return one layer that applies `first` and then this one."""
        return Linear(first.weight @ self.weight, first.bias @ self.weight + self.bias)


class Block(NamedTuple):
    """A transformer block: the layers before and after its attention, and its activation."""

    qkv: Linear
    attended: Linear
    widen: Linear
    narrow: Linear

    @property
    def gated(self) -> bool:
        """Whether the activation is SwiGLU, which takes a gate beside each value, and not GELU."""
        return len(self.widen.bias) > len(self.narrow.weight)


class Weights:
    """A checkpoint's layers, rewritten to read from and add to a centred, rotated stream."""

    def __init__(self, tensors: Arrays, n_heads: int, epsilon: float) -> None:
        self.tensors, self.n_heads, self.epsilon = tensors, n_heads, epsilon
        self.width = len(tensors["layernorm.weight"])
        self.n_blocks = sum(name.endswith(".norm1.weight") for name in tensors)
        self.gated = "encoder.layer.0.mlp.weights_in.weight" in tensors  # SwiGLU, in place of GELU
        self.rotation = _rotation(self.width)
        self.to_stream = self.rotation - self.rotation.mean(axis=0)  # centres, then rotates

    def positions(self) -> np.ndarray:
        """Return the (side, side, channels) embeddings, to be resized to each photo's tokens."""
        grid = self.tensors["embeddings.position_embeddings"][0, 1:] @ self.to_stream
        return grid.reshape(round(len(grid) ** 0.5), -1, self.width)

    def prefix(self) -> np.ndarray:
        """Return the class token and any registers, which come before the patches."""
        first = self.tensors["embeddings.cls_token"][0]
        first = first + self.tensors["embeddings.position_embeddings"][0, :1]
        registers = self.tensors.get("embeddings.register_tokens", first[None, :0])[0]
        return np.concatenate([first, registers]) @ self.to_stream

    def patches(self) -> Linear:
        """Return the layer that takes a patch's bytes, in the order row, column, colour."""
        name = "embeddings.patch_embeddings.projection"
        mean, std = np.array([IMAGENET_MEAN, IMAGENET_STD], np.float32)[..., None] * 255
        kernel = self.tensors[f"{name}.weight"].transpose(2, 3, 1, 0) / std
        bias = self.tensors[f"{name}.bias"] - (kernel * mean).sum(axis=(0, 1, 2))
        return Linear(kernel.reshape(-1, self.width), bias).then(self.to_stream)

    def norm(self, name: str) -> Linear:
        """Return a layer norm's gain and bias, as a layer on the normalised, rotated stream."""
        gain, bias = self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]
        return Linear(self.rotation.T * gain, bias)

    def block(self, number: int) -> Block:
        """Return the layers of a block."""
        return Block(*self._attention(number), *self._feed_forward(number))

    def _attention(self, block: int) -> tuple[Linear, Linear]:
        """Return the layers before and after a block's attention."""
        name = f"encoder.layer.{block}"
        query, key, value = (
            self._layer(f"{name}.attention.attention.{kind}").after(self.norm(f"{name}.norm1"))
            for kind in ("query", "key", "value")
        )
        output = self._onto_stream(f"{name}.attention.output.dense", f"{name}.layer_scale1")
        # Any mixing of a head's channels can be undone in the layer that they meet: the queries'
        # in the keys, and the values' in the output. So even them out, and rotate them.
        into_query, into_key = self._balanced(query.weight, key.weight)
        into_value, into_output = self._balanced(value.weight, output.weight.T)
        query = query.then(into_query)
        weight = np.hstack([query.weight, key.weight @ into_key, value.weight @ into_value])
        # The softmax ignores the keys' bias, and its average passes the values' on unchanged.
        output = output.after(Linear(into_output.T, value.bias))
        return Linear(weight, np.pad(query.bias, (0, 2 * self.width))), output

    def _feed_forward(self, block: int) -> tuple[Linear, Linear]:
        """Return the layers before and after a block's activation."""
        name = f"encoder.layer.{block}"
        first, second = ("weights_in", "weights_out") if self.gated else ("fc1", "fc2")
        return (
            self._layer(f"{name}.mlp.{first}").after(self.norm(f"{name}.norm2")),
            self._onto_stream(f"{name}.mlp.{second}", f"{name}.layer_scale2"),
        )

    def _balanced(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a mixing of each matrix's columns that leaves each head's dot products alone."""
        lengths = np.linalg.norm([first, second], axis=1) + 1e-12
        sizes = np.sqrt(lengths[0] / lengths[1])[:, None]
        mixing = np.kron(np.eye(self.n_heads, dtype="f4"), _rotation(self.width // self.n_heads))
        return mixing / sizes, mixing * sizes

    def _layer(self, name: str) -> Linear:
        weight = self.tensors[f"{name}.weight"].T
        return Linear(weight, self.tensors.get(f"{name}.bias", np.zeros_like(weight[0])))

    def _onto_stream(self, name: str, scale: str) -> Linear:
        return self._layer(name).then(self.tensors[f"{scale}.lambda1"][:, None] * self.to_stream)


def _rotation(n: int) -> np.ndarray:
    """Return the orthogonal matrix of the DCT-IV, which spreads each axis evenly over all.

    Its columns are shuffled, so that neighbouring weights are not large together.
    """
    centres = np.arange(n) + 0.5
    cosines = np.cos(np.pi / n * np.outer(centres, np.random.default_rng(0).permutation(centres)))
    return (cosines * np.sqrt(2 / n)).astype(np.float32)
