import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from mimseg.features.pretrained._attention import attend, kernels

pytestmark = pytest.mark.skipif(not kernels(64), reason="the kernels need x86-64 with AVX2")


def naive(qkv):
    query, key, value = qkv.astype(float).transpose(1, 2, 0, 3)
    weights = softmax(query @ key.mT / np.sqrt(qkv.shape[3]), axis=2)
    return (weights @ value).swapaxes(0, 1).reshape(len(qkv), -1)


@given(
    n=st.integers(1, 300),
    heads=st.integers(1, 3),
    dim=st.sampled_from([8, 24, 64, 128]),
    magnitude=st.sampled_from([1e-4, 1, 1e4]),
)
def test_every_kernel_matches_plain_attention(n, heads, dim, magnitude):
    qkv = np.random.default_rng(n).normal(size=(n, 3, heads, dim)).astype(np.float32)
    qkv[:, 1] += 50  # what all keys share must not use up their 8 bits
    qkv *= np.float32([magnitude, 1 / magnitude, magnitude])[:, None, None]
    expected = naive(qkv)
    for kernel in kernels(dim):
        assert np.linalg.norm(attend(qkv, kernel) - expected) < 0.03 * np.linalg.norm(expected)


@pytest.mark.parametrize("kernel", kernels(128))
def test_the_largest_sums_do_not_overflow(kernel):
    qkv = np.ones((5000, 3, 1, 128), np.float32)
    np.testing.assert_allclose(attend(qkv, kernel), 1, rtol=1e-3)
    qkv[::2, 1:] = -1  # every query now picks the odd tokens, with scores at both limits
    np.testing.assert_allclose(attend(qkv, kernel), 1, rtol=1e-3)
    assert not attend(0 * qkv[:9], kernel).any()


@pytest.mark.parametrize("kernel", kernels(8))
def test_many_small_weights_outweigh_one_large_one(kernel):
    qkv = np.zeros((1001, 3, 1, 8), np.float32)
    qkv[:, 0], qkv[0, 1], qkv[1:, 2] = 1, np.log(1000) / np.sqrt(8), 1
    np.testing.assert_allclose(attend(qkv, kernel), 0.5, atol=0.02)


@pytest.mark.parametrize("shape", [(4, 3, 1, 12), (4, 3, 1, 136), (4, 2, 1, 8), (0, 3, 1, 8)])
def test_other_shapes_are_refused(shape):
    with pytest.raises(ValueError, match="cannot attend"):
        attend(np.zeros(shape, np.float32), 1)
