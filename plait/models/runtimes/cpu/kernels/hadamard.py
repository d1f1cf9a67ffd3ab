"""Spreads a row's outliers over other channels, which reduces its quantization error.

Blocks of channels get a Hadamard transform, and the weights its inverse (QuaRot, Ashkboos et al. 2024). The
transform combines eight whole vectors, so it costs three additions for each. `apply_hadamard` in
`conversion/quantization.py` is the same transform in NumPy.
"""

import numpy as np

from plait.models.runtimes.cpu.kernels.jit import jit_inline
from plait.models.runtimes.cpu.kernels.simd import VECTOR_WIDTH, Float32x16, load_vector

HADAMARD_CHANNELS = 8 * VECTOR_WIDTH


@jit_inline
def apply_hadamard8(row_buffer: np.ndarray, scales: np.ndarray, column: int) -> tuple[Float32x16, ...]:
    """Transform the HADAMARD_CHANNELS channels of `row_buffer[0] * scales[0]` from `column`."""
    a, b, c, d = _apply_hadamard4(row_buffer, scales, column)
    e, f, g, h = _apply_hadamard4(row_buffer, scales, column + HADAMARD_CHANNELS // 2)
    return a + e, b + f, c + g, d + h, a - e, b - f, c - g, d - h


@jit_inline
def _apply_hadamard4(row_buffer: np.ndarray, scales: np.ndarray, column: int) -> tuple[Float32x16, ...]:
    a, b = _apply_hadamard2(row_buffer, scales, column)
    c, d = _apply_hadamard2(row_buffer, scales, column + HADAMARD_CHANNELS // 4)
    return a + c, b + d, a - c, b - d


@jit_inline
def _apply_hadamard2(row_buffer: np.ndarray, scales: np.ndarray, column: int) -> tuple[Float32x16, ...]:
    a = load_vector(row_buffer, 0, column) * load_vector(scales, 0, column)
    b = load_vector(row_buffer, 0, column + VECTOR_WIDTH) * load_vector(scales, 0, column + VECTOR_WIDTH)
    return a + b, a - b
