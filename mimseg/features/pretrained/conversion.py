"""DINOv2's weights to ONNX graphs, in float32 or in 8-bit integers.

The network is cut at each attention, so that a faster kernel can compute that. Every *part* takes
two arrays with a row per token and returns two, except the last, which returns the tokens::

    first:   patches, positions  ->  stream, queries | keys | values
    middle:  stream, attended    ->  stream, queries | keys | values
    last:    stream, attended    ->  tokens

A few of DINOv2's channels are far larger than the rest, and would use up an 8-bit range. So the
residual stream is kept rotated, which spreads them over all channels [1]_. The rotation, and the
layer norms' gains and biases, are multiplied into the neighbouring weights and cost nothing. A
normalised token then has unit variance in every channel, so no photos are needed for calibration.

References
----------
.. [1] S. Ashkboos et al., "QuaRot: Outlier-Free 4-Bit Inference in Rotated LLMs", NeurIPS 2024.
"""

from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from ...runtime.cache import Arrays
from ...runtime.networks import IMAGENET_MEAN, IMAGENET_STD

_RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's own operators
_NORMALISED_STEP = np.float32(4.25 / 127)  # 8 bits cover this many standard deviations
_GELU_ZERO = 37  # the codes below this hold GELU's dip to -0.17, in a row whose maximum is 1
# Without VNNI, x86 adds each two products in 16 bits, and clips the sum. With two weights' codes
# kept to this total, that takes two inputs that are both far above their mean.
_PAIR_LIMIT = 160


class Linear(NamedTuple):
    """The layer ``x @ weight + bias``."""

    weight: np.ndarray
    bias: np.ndarray

    def then(self, matrix: np.ndarray) -> "Linear":
        """Return this layer followed by a product with `matrix`."""
        return Linear(self.weight @ matrix, self.bias @ matrix)

    def after(self, first: "Linear") -> "Linear":
        """Return one layer that applies `first` and then this one."""
        return Linear(first.weight @ self.weight, first.bias @ self.weight + self.bias)


class Graph:
    """An ONNX graph under construction. Its methods take and return the names of values."""

    def __init__(self, int8: bool = False, epsilon: float = 0) -> None:
        self.int8, self.epsilon = int8, epsilon
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add an operator. An input that is no name becomes a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"{kind}{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def columns(self, x: str, start: int, stop: int) -> str:
        """Take a range of the last axis."""
        return self.op("Slice", x, *np.array([[start], [stop], [-1]], np.int64))

    def linear(self, x: str, layer: Linear) -> str:
        """Apply a layer in float32."""
        return self.op("Add", self.op("MatMul", x, layer.weight), layer.bias)

    def normalised_linear(self, x: str, layer: Linear) -> str:
        """Scale each centred token to unit variance, and apply a layer."""
        ones = np.ones(len(layer.weight), np.float32)
        x = self.op("SimplifiedLayerNormalization", x, ones, epsilon=self.epsilon)
        if not self.int8:
            return self.linear(x, layer)
        codes = self.op("QuantizeLinear", x, _NORMALISED_STEP, np.uint8(128))
        return self._integer_product(codes, _NORMALISED_STEP, 128, layer.weight, layer.bias)

    def scaled_linear(self, x: str, layer: Linear, after_gelu: bool = False) -> str:
        """Apply a layer to tokens of any magnitude; in 8 bits, each gets a scale of its own."""
        if not self.int8:
            return self.linear(x, layer)
        zero, least = (_GELU_ZERO, 1) if after_gelu else (128, 1e-12)
        largest = self.op("ReduceMax", x if after_gelu else self.op("Abs", x), axes=[1], keepdims=0)
        steps = self.op("Div", self.op("Max", largest, np.float32(least)), np.float32(255 - zero))
        zeros = self.op("Expand", np.uint8(zero), self.op("Shape", steps))
        codes = self.op("QuantizeLinear", x, steps, zeros, axis=0)
        product = self._integer_product(codes, np.float32(1), zero, layer.weight)
        column = self.op("Unsqueeze", steps, np.array([1], np.int64))
        return self.op("Add", self.op("Mul", product, column), layer.bias)

    def serialised(self, inputs: dict[str, Any], outputs: list[str]) -> np.ndarray:
        """Return the bytes of a model with these typed inputs and float outputs."""
        graph = helper.make_graph(
            self._nodes,
            "dinov2",
            [helper.make_tensor_value_info(name, kind, None) for name, kind in inputs.items()],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self._constants,
        )
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_RUNTIME, 1)]
        model = helper.make_model(graph, ir_version=8, opset_imports=opsets)
        return np.frombuffer(model.SerializeToString(), np.uint8)

    def _constant(self, value: Any) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _integer_product(
        self, codes: str, step: np.float32, zero: int, weight: np.ndarray, *bias: np.ndarray
    ) -> str:
        pairs = np.abs(weight[:-1:2] + weight[1::2]).max(axis=0)
        steps = np.maximum(np.abs(weight).max(axis=0) / 127, pairs / _PAIR_LIMIT) + 1e-20
        inputs = codes, np.rint(weight / steps).astype(np.int8), step, steps, np.uint8(zero)
        return self.op("MatMulIntegerToFloat", *inputs, "", *bias, domain=_RUNTIME)


def convert(tensors: Arrays, n_heads: int, epsilon: float, int8: bool) -> Arrays:
    """Return the serialised graphs "part0", "part1"... and "attention", and the "positions".

    The positions are a (side, side, channels) grid, to be resized to each photo's tokens.
    """
    weights = _Weights(tensors, n_heads)
    arrays = {"positions": weights.positions(), "attention": _attention(weights.width, n_heads)}
    for index in range(weights.n_blocks + 1):
        graph = Graph(int8, epsilon)
        if index == 0:
            inputs = {"patches": TensorProto.UINT8, "positions": TensorProto.FLOAT}
            stream = _embed(graph, weights)
        else:
            inputs = dict.fromkeys(("stream", "attended"), TensorProto.FLOAT)
            stream = _finish_block(graph, weights, index - 1)
        if index < weights.n_blocks:
            outputs = [stream, graph.normalised_linear(stream, weights.attention(index)[0])]
        else:
            graph.int8 = False
            outputs = [graph.normalised_linear(stream, weights.norm("layernorm"))]
        arrays[f"part{index}"] = graph.serialised(inputs, outputs)
    return arrays


def _embed(graph: Graph, weights: "_Weights") -> str:
    pixels = graph.op("Cast", "patches", to=TensorProto.FLOAT)
    patches = graph.op("Add", graph.linear(pixels, weights.patches()), "positions")
    return graph.op("Concat", weights.prefix(), patches, axis=0)


def _finish_block(graph: Graph, weights: "_Weights", block: int) -> str:
    """Add what follows a block's attention: its projection, and the feed-forward layers."""
    stream = graph.op("Add", "stream", graph.scaled_linear("attended", weights.attention(block)[1]))
    first, second = weights.feed_forward(block)
    hidden, n = graph.normalised_linear(stream, first), len(second.weight)
    if gated := len(first.bias) == 2 * n:  # SwiGLU, in the largest model
        gate = graph.columns(hidden, 0, n)
        gate = graph.op("Mul", gate, graph.op("Sigmoid", gate))
        hidden = graph.op("Mul", gate, graph.columns(hidden, n, 2 * n))
    else:
        hidden = graph.op("Gelu", hidden, domain=_RUNTIME)
    return graph.op("Add", stream, graph.scaled_linear(hidden, second, after_gelu=not gated))


def _attention(width: int, n_heads: int) -> np.ndarray:
    """Return a graph for attention in float32, with a batch axis, where no kernel of ours runs."""
    graph = Graph()
    thirds = [graph.columns("qkv", i * width, (i + 1) * width) for i in range(3)]
    output = graph.op("MultiHeadAttention", *thirds, num_heads=n_heads, domain=_RUNTIME)
    return graph.serialised({"qkv": TensorProto.FLOAT}, [output])


class _Weights:
    """A checkpoint's layers, rewritten to read from and add to a centred, rotated stream."""

    def __init__(self, tensors: Arrays, n_heads: int) -> None:
        self.tensors, self.n_heads = tensors, n_heads
        self.width = len(tensors["layernorm.weight"])
        self.n_blocks = sum(name.endswith(".norm1.weight") for name in tensors)
        self.rotation = _rotation(self.width)
        self.to_stream = self.rotation - self.rotation.mean(axis=0)  # centres, then rotates

    def positions(self) -> np.ndarray:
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

    def attention(self, block: int) -> tuple[Linear, Linear]:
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

    def feed_forward(self, block: int) -> tuple[Linear, Linear]:
        """Return the layers before and after a block's activation."""
        name = f"encoder.layer.{block}"
        gated = f"{name}.mlp.weights_in.weight" in self.tensors
        first, second = ("weights_in", "weights_out") if gated else ("fc1", "fc2")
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
