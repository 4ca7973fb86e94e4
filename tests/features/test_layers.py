import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr, softmax

from mimseg.features.pretrained._layers import KERNELS, attend, linear, pack

pytestmark = pytest.mark.skipif(not KERNELS, reason="the kernels need x86-64 with AVX2")


def naive(qkv):
    query, key, value = qkv.astype(float).transpose(1, 2, 0, 3)
    weights = softmax(query @ key.mT / np.sqrt(qkv.shape[3]), axis=2)
    return (weights @ value).swapaxes(0, 1).reshape(len(qkv), -1)


@given(
    n=st.integers(1, 300),
    heads=st.integers(1, 3),
    dim=st.sampled_from([5, 24, 64, 136]),
    magnitude=st.sampled_from([1e-4, 1, 1e4]),
)
def test_every_kernel_matches_plain_attention(n, heads, dim, magnitude):
    qkv = np.random.default_rng(n).normal(size=(n, 3, heads, dim)).astype(np.float32)
    qkv[:, 1] += 50  # what all keys share must not use up their 8 bits
    qkv *= np.float32([magnitude, 1 / magnitude, magnitude])[:, None, None]
    expected = naive(qkv)
    for kernel in KERNELS:
        assert np.linalg.norm(attend(qkv, kernel) - expected) < 0.03 * np.linalg.norm(expected)


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_largest_sums_do_not_overflow(kernel):
    qkv = np.ones((5000, 3, 1, 128), np.float32)
    np.testing.assert_allclose(attend(qkv, kernel), 1, rtol=1e-3)
    qkv[::2, 1:] = -1  # every query now picks the odd tokens, with scores at both limits
    np.testing.assert_allclose(attend(qkv, kernel), 1, rtol=1e-3)
    assert not attend(0 * qkv[:9], kernel).any()


@pytest.mark.parametrize("kernel", KERNELS)
def test_many_small_weights_outweigh_one_large_one(kernel):
    qkv = np.zeros((1001, 3, 1, 8), np.float32)
    qkv[:, 0], qkv[0, 1], qkv[1:, 2] = 1, np.log(1000) / np.sqrt(8), 1
    np.testing.assert_allclose(attend(qkv, kernel), 0.5, atol=0.02)


@given(
    n=st.integers(1, 20),
    depth=st.sampled_from([7, 64, 100, 1536]),
    width=st.sampled_from([9, 32, 420]),
    magnitude=st.sampled_from([1e-4, 1, 1e4]),
)
def test_every_kernel_matches_a_plain_layer(n, depth, width, magnitude):
    rng = np.random.default_rng(n)
    x, weight, bias = (rng.normal(size=s).astype("f") for s in ((n, depth), (width, depth), width))
    x, weight = magnitude * x, weight / depth**0.5
    normalised = x / np.sqrt(np.mean(x**2, axis=1, keepdims=True) + 1e-8) @ weight.T + bias
    positive = np.maximum(x, -0.1 * magnitude)
    for kernel in KERNELS:
        layer, stream = (*pack(weight), bias, kernel), np.full((n, width), 3, np.float32)
        assert close(linear(x, *layer), x @ weight.T + bias)
        assert close(linear(x, *layer, epsilon=1e-8, gelu=True), normalised * ndtr(normalised))
        assert linear(positive, *layer, after_gelu=True, into=stream, add=True) is stream
        assert close(stream - 3, positive @ weight.T + bias)


def close(found, expected):
    return np.linalg.norm(found - expected) < 0.05 * np.linalg.norm(expected)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("after_gelu", [False, True])
def test_tokens_that_equal_the_weights_overflow_nothing(kernel, after_gelu):
    """Those give the largest sums, whether a few channels or all are large."""
    rng = np.random.default_rng(0)
    sparse = rng.random((200, 128)) < rng.random((200, 1)) ** 3
    runs = np.tri(128)
    x = np.vstack([runs, -runs, sparse, sparse * rng.choice([-1, 1], (200, 128))]).astype("f")
    found = linear(x, *pack(x), np.zeros(len(x), "f"), kernel, after_gelu=after_gelu)
    lengths = np.linalg.norm(x, axis=1)
    assert np.all(abs(found - x @ x.T) <= np.outer(lengths, lengths) / 30)  # codes reach 31 or more


def test_gelu_is_exact_to_a_thousandth():
    x = np.r_[-1000, np.linspace(-6, 6, 999), 1000].astype("f")
    zeros = np.zeros((len(x), 1), "f")
    found = linear(zeros[:1], *pack(zeros), x, KERNELS[-1], gelu=True)[0]
    np.testing.assert_allclose(found, x * ndtr(x), atol=1e-3)


def test_other_shapes_and_kernels_are_refused():
    for shape in (4, 2, 1, 8), (0, 3, 1, 8):
        with pytest.raises(ValueError, match="Cannot attend"):
            attend(np.zeros(shape, "f"), 0)
    with pytest.raises(ValueError, match="cannot run"):
        attend(np.zeros((4, 3, 1, 8), "f"), 2)
    layer = *pack(np.ones((40, 64), "f")), np.ones(40, "f"), 0
    for shape, into in ((3, 65), None), ((0, 64), None), ((3, 64), np.ones((2, 40), "f")):
        with pytest.raises(ValueError, match="cannot take"):
            linear(np.ones(shape, "f"), *layer, into=into)
