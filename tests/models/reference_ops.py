"""The operations of `runtimes/cpu/ops.py` in plain NumPy, in float64 or int64: the tests' oracle."""

import numpy as np
from scipy.special import erf, softmax


def multiply_integers(activations, weights):
    return activations.astype(np.int64) @ weights.astype(np.int64)


def dequantize_product(accumulators, row_parameters, column_parameters):
    scales, zero_points = np.hsplit(np.float64(row_parameters), 2)
    weight_scales, weight_sums, bias = np.float64(column_parameters)
    return (accumulators - weight_sums * zero_points) * weight_scales * scales + bias


def apply_gelu(x):
    return x * (1 + erf(x / np.sqrt(2))) / 2


def normalize_rows(x, affine, epsilon):
    standardized = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + epsilon)
    return standardized * affine[0] + affine[1]


def embed_tokens(indexes, tables, affine, epsilon):
    embeddings = sum(np.float64(table[rows]) for table, rows in zip(tables, indexes, strict=True))
    return normalize_rows(embeddings, affine, epsilon)


def compute_attention(queries, keys, values, head_count, bias=None):
    """Attention within one sequence, with a softmax in base 2 and no scale."""
    query_heads, key_heads, value_heads = (
        matrix.reshape(len(matrix), head_count, -1).swapaxes(0, 1) for matrix in (queries, keys, values)
    )
    logits = query_heads @ key_heads.mT
    if bias is not None:
        logits += bias[:, bias.shape[1] // 2 + np.arange(len(queries))[:, None] - np.arange(len(keys))]
    return (softmax(logits * np.log(2), axis=2) @ value_heads).swapaxes(0, 1).reshape(queries.shape)
