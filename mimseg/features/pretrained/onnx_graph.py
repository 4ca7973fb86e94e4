"""The rewritten network as one ONNX graph, in float32 or in 8-bit integers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from .conversion import Block, Linear, Weights

RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's own operators
_NORMALISED_STEP = np.float32(4.25 / 127)  # 8 bits cover this many standard deviations
_GELU_ZERO = 37  # the codes below this hold GELU's dip to -0.17, in a row whose maximum is 1
# Without VNNI, x86 adds each two products in 16 bits, and clips the sum. With two weights' codes
# kept to this total, that takes two inputs that are both far above their mean.
_PAIR_LIMIT = 160


class Graph:
    """An ONNX graph under construction. Its methods take and return the names of values."""

    def __init__(self, int8: bool, epsilon: float) -> None:
        self.int8, self.epsilon = int8, epsilon
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add an operator. An input that is no name becomes a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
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
        largest = self.op("ReduceMax", x if after_gelu else self.op("Abs", x), _ints(1), keepdims=0)
        steps = self.op("Div", self.op("Max", largest, np.float32(least)), np.float32(255 - zero))
        zeros = self.op("Expand", np.uint8(zero), self.op("Shape", steps))
        codes = self.op("QuantizeLinear", x, steps, zeros, axis=0)
        product = self._integer_product(codes, np.float32(1), zero, layer.weight)
        column = self.op("Unsqueeze", steps, _ints(1))
        return self.op("Add", self.op("Mul", product, column), layer.bias)

    def serialised(self, inputs: dict[str, Any], outputs: list[str]) -> np.ndarray:
        """Return the bytes of a model with these typed inputs and float outputs."""
        graph = helper.make_graph(
            self.nodes,
            "dinov2",
            [helper.make_tensor_value_info(name, kind, None) for name, kind in inputs.items()],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self.constants,
        )
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(RUNTIME, 1)]
        model = helper.make_model(graph, ir_version=8, opset_imports=opsets)
        return np.frombuffer(model.SerializeToString(), np.uint8)

    def _constant(self, value: Any) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _integer_product(
        self, codes: str, step: np.float32, zero: int, weight: np.ndarray, *bias: np.ndarray
    ) -> str:
        pairs = np.abs(weight[:-1:2] + weight[1::2]).max(axis=0)
        steps = np.maximum(np.abs(weight).max(axis=0) / 127, pairs / _PAIR_LIMIT) + 1e-20
        inputs = codes, np.rint(weight / steps).astype(np.int8), step, steps, np.uint8(zero)
        return self.op("MatMulIntegerToFloat", *inputs, "", *bias, domain=RUNTIME)


def as_onnx(weights: Weights, int8: bool) -> np.ndarray:
    """Return the bytes of a model from "patches" and "positions" to tokens, a row for each."""
    graph = Graph(int8, weights.epsilon)
    pixels = graph.op("Cast", "patches", to=TensorProto.FLOAT)
    patches = graph.op("Add", graph.linear(pixels, weights.patches()), "positions")
    stream = graph.op("Concat", weights.prefix(), patches, axis=0)
    stream = transform(graph, stream, map(weights.block, range(weights.n_blocks)), weights.n_heads)
    graph.int8 = False
    tokens = graph.normalised_linear(stream, weights.norm("layernorm"))
    inputs = {"patches": TensorProto.UINT8, "positions": TensorProto.FLOAT}
    return graph.serialised(inputs, [tokens])


def transform(
    graph: Graph, stream: str, blocks: Iterable[Block], n_heads: int, n_tokens: int = 0
) -> str:
    """Add transformer blocks over rows of tokens: `n_tokens` to a photo, or all of one."""
    photos = [-1, n_tokens] if n_tokens else [1, -1]
    for block in blocks:
        stream = graph.op("Add", stream, _attention(graph, stream, block, n_heads, photos))
        stream = graph.op("Add", stream, _feed_forward(graph, stream, block))
    return stream


def _attention(graph: Graph, stream: str, block: Block, n_heads: int, photos: list[int]) -> str:
    n = len(block.qkv.weight)
    qkv = graph.op("Reshape", graph.normalised_linear(stream, block.qkv), _ints(*photos, 3 * n))
    thirds = [graph.columns(qkv, i * n, (i + 1) * n) for i in range(3)]
    attended = graph.op("MultiHeadAttention", *thirds, num_heads=n_heads, domain=RUNTIME)
    return graph.scaled_linear(graph.op("Reshape", attended, _ints(-1, n)), block.attended)


def _feed_forward(graph: Graph, stream: str, block: Block) -> str:
    hidden, n = graph.normalised_linear(stream, block.widen), len(block.narrow.weight)
    if block.gated:
        gate = graph.columns(hidden, 0, n)
        gate = graph.op("Mul", gate, graph.op("Sigmoid", gate))
        hidden = graph.op("Mul", gate, graph.columns(hidden, n, 2 * n))
    else:
        hidden = graph.op("Gelu", hidden, domain=RUNTIME)
    return graph.scaled_linear(hidden, block.narrow, after_gelu=not block.gated)


def _ints(*values: int) -> np.ndarray:
    return np.array(values, np.int64)
