"""Layer normalization, fused with the residual addition before it and the quantization after it."""

from typing import NamedTuple

import numpy as np
from numpy import float32

from plait.models.runtimes.cpu.kernels.dequantize import (
    BLOCK_ROWS,
    GemmOutput,
    compute_row_block,
    dequantize_vector,
)
from plait.models.runtimes.cpu.kernels.jit import allocate_aligned, jit_entry_point, jit_inline
from plait.models.runtimes.cpu.kernels.quantize import QuantizedActivations, quantize_row
from plait.models.runtimes.cpu.kernels.simd import (
    VECTOR_WIDTH,
    broadcast,
    load_vector,
    reduce_sum,
    store_vector,
)


class LayerNorm(NamedTuple):
    #: Shape (2, padded width): weights and biases. Both are zero in the padding, so its output is zero.
    affine: np.ndarray
    #: The width without the padding.
    hidden_size: int
    epsilon: float


@jit_inline
def normalize_row(
    row_buffer: np.ndarray, norm: LayerNorm, hidden_states: np.ndarray, output: QuantizedActivations, row: int
) -> None:
    """Normalize `row_buffer[0]`, which it overwrites, into `row` of `hidden_states` and of `output`."""
    sums = square_sums = broadcast(0)
    for column in range(0, row_buffer.shape[1], VECTOR_WIDTH):
        vector = load_vector(row_buffer, 0, column)
        sums, square_sums = sums + vector, square_sums + vector * vector
    mean = reduce_sum(sums) / norm.hidden_size
    inverse_std = 1 / np.sqrt(max(reduce_sum(square_sums) / norm.hidden_size - mean * mean, 0) + norm.epsilon)
    for column in range(0, row_buffer.shape[1], VECTOR_WIDTH):
        standardized = (load_vector(row_buffer, 0, column) - mean) * inverse_std
        vector = standardized * load_vector(norm.affine, 0, column) + load_vector(norm.affine, 1, column)
        store_vector(hidden_states, row, column, vector)
        store_vector(row_buffer, 0, column, vector)
    quantize_row(row_buffer, output, row)


@jit_entry_point
def add_and_normalize(
    update: GemmOutput, hidden_states: np.ndarray, norm: LayerNorm, output: QuantizedActivations
) -> None:
    """See `ops.add_and_normalize`."""
    row_count, width = hidden_states.shape
    row_buffer = allocate_aligned(1, width, float32)
    for first_row in range(0, row_count, BLOCK_ROWS):
        block = compute_row_block(update, first_row, row_count, 0, width)
        for row in range(len(block.row_parameters)):
            for column in range(0, width, VECTOR_WIDTH):
                vector = dequantize_vector(block, row, column) + load_vector(
                    hidden_states, first_row + row, column
                )
                store_vector(row_buffer, 0, column, vector)
            normalize_row(row_buffer, norm, hidden_states, output, first_row + row)
