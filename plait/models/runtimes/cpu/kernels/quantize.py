"""Quantizes the input of a GEMM, one token's row at a time, while that row is in the L1 cache.

Each row has its own scale, so no result depends on the rest of the batch.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32

from plait.models.runtimes.cpu.kernels.hadamard import HADAMARD_CHANNELS, apply_hadamard8
from plait.models.runtimes.cpu.kernels.jit import jit_inline
from plait.models.runtimes.cpu.kernels.simd import (
    VECTOR_WIDTH,
    broadcast,
    load_vector,
    maximum,
    minimum,
    reduce_max,
    store_vector,
)


class QuantizedActivations(NamedTuple):
    """The input x of a GEMM, with hadamard(x * smoothing_scales) = (values - zero_point) * scale.

    float32 values have no Hadamard transform, a scale of 1 and a zero point of 0.
    """

    #: uint8 or float32. It may have padding rows after those of `row_parameters`.
    values: np.ndarray
    #: Shape (rows, 2): the scale and the zero point of each row.
    row_parameters: np.ndarray
    #: Shape (1, columns).
    smoothing_scales: np.ndarray
    #: The maximum of uint8 `values`; 0 for float32.
    max_value: int


@jit_inline
def quantize_row(row_buffer: np.ndarray, output: QuantizedActivations, row: int) -> None:
    """Quantize `row_buffer[0]`, which it overwrites, into `row` of `output`."""
    low = high = broadcast(0)
    width = output.values.shape[1]
    hadamard_width = width // HADAMARD_CHANNELS * HADAMARD_CHANNELS if output.values.itemsize == 1 else 0
    for column in range(0, hadamard_width, HADAMARD_CHANNELS):
        for index, vector in enumerate(apply_hadamard8(row_buffer, output.smoothing_scales, column)):
            store_vector(row_buffer, 0, column + index * VECTOR_WIDTH, vector)
            low, high = minimum(low, vector), maximum(high, vector)
    for column in range(hadamard_width, width, VECTOR_WIDTH):
        vector = load_vector(row_buffer, 0, column) * load_vector(output.smoothing_scales, 0, column)
        store_vector(row_buffer, 0, column, vector)
        low, high = minimum(low, vector), maximum(high, vector)
    scale, zero_point = float32(1), float32(0)
    if output.values.itemsize == 1:
        negative_range = reduce_max(0 - low)
        # One quantization level is reserved for rounding the zero point up to an integer.
        scale = max(reduce_max(high) + negative_range, float32(1e-20)) * float32(1 / (output.max_value - 1))
        zero_point = np.ceil(negative_range / scale)
    output.row_parameters[row, 0], output.row_parameters[row, 1] = scale, zero_point
    for column in range(0, width, VECTOR_WIDTH):
        quantized = load_vector(row_buffer, 0, column) * (float32(1) / scale) + zero_point
        store_vector(output.values, row, column, quantized)
