"""Converts one head's attention scores for a tile of queries into unnormalized int16 softmax weights.

Rows are keys and columns are queries, so every operation is on whole vectors, with no horizontal reduction.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32

from plait.models.runtimes.cpu.kernels.jit import jit_inline
from plait.models.runtimes.cpu.kernels.simd import (
    Float32x16,
    broadcast,
    exp2_integer,
    floor,
    load_vector,
    maximum,
    pack_int16_pairs,
    store_vector,
)

#: A query's maximum weight is 2**WEIGHT_BITS. The caller divides by the weights' sum, which saves a pass.
WEIGHT_BITS = 14


class Logits(NamedTuple):
    """`scores * scale + bias` is the base-2 logarithm of a weight, up to a constant for each query."""

    scores: np.ndarray
    scale: float
    #: One row for each head; the column is `bias.shape[1] // 2 + query - key`.
    bias: np.ndarray | None
    head: int
    #: The index of the query in column 0 of `scores`.
    first_query: int


@jit_inline
def load_logits(logits: Logits, key: int, column: int) -> Float32x16:
    unbiased = load_vector(logits.scores, key, column) * logits.scale
    return _add_bias(unbiased, logits.bias, logits.head, logits.first_query + column - key)


@jit_inline
def _add_bias(vector: Float32x16, bias: np.ndarray | None, head: int, distance: int) -> Float32x16:
    # Numba prunes an `is None` branch only if it tests an argument.
    return vector if bias is None else vector + load_vector(bias, head, bias.shape[1] // 2 + distance)


@jit_inline
def compute_softmax_weights(
    logits: Logits, first_key: int, key_count: int, column: int, max_logits: Float32x16, weights: np.ndarray
) -> Float32x16:
    """Write the weights of `key_count` keys to `weights`, two keys to a row, and return their sums."""
    weight_sums, offset, weight_pairs = broadcast(0), max_logits - WEIGHT_BITS, weights.view(float32)
    for pair in range(key_count // 2):
        even = _approximate_exp2(load_logits(logits, first_key + 2 * pair, column) - offset)
        odd = _approximate_exp2(load_logits(logits, first_key + 2 * pair + 1, column) - offset)
        store_vector(weight_pairs, pair, column, pack_int16_pairs(even, odd))
        weight_sums = weight_sums + (even + odd)
    if key_count % 2:
        last = _approximate_exp2(load_logits(logits, first_key + key_count - 1, column) - offset)
        store_vector(weight_pairs, key_count // 2, column, pack_int16_pairs(last, 0))
        weight_sums = weight_sums + last
    return weight_sums


@jit_inline
def _approximate_exp2(x: Float32x16) -> Float32x16:
    """Return 2**x with a relative error of at most 0.2%."""
    x = maximum(x, -60)
    exponent = floor(x)
    fraction = x - exponent
    return exp2_integer(exponent) * (1.00172476 + fraction * (0.65763628 + fraction * 0.33718944))
