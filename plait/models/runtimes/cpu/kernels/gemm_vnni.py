"""Multiplies uint8 activations by int8 weights with AVX-512 VNNI. The int32 result equals ONNX Runtime's.

Winograd's inner product (1968) is ax + by = (a + y)(b + x) - ab - xy, where ab depends only on the row and xy
only on the column. It replaces one of two multiplications with two additions, which is faster on a core whose
add ports are otherwise idle. a + y and b + x must fit in a byte, so it needs 7-bit activations and weights.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import int16, int32

from plait.models.runtimes.cpu.kernels.gemm_tiles import TILE_COLUMNS, TILE_ROWS, multiply_int8_tile
from plait.models.runtimes.cpu.kernels.jit import allocate_aligned, jit_internal
from plait.models.runtimes.cpu.kernels.simd import VECTOR_WIDTH

#: Added to y and subtracted from x, since vpdpbusd needs a + y unsigned and b + x signed.
_WINOGRAD_OFFSET = 64
_SEGMENT_CHANNELS = 4 * VECTOR_WIDTH
#: A group has three segments of input channels. The first two use Winograd's inner product.
GROUP_CHANNELS = 3 * _SEGMENT_CHANNELS


class PackedWeights(NamedTuple):
    #: Vertically stacked panels of TILE_COLUMNS columns. An int32 element packs four consecutive channels.
    panels: np.ndarray
    #: Shape (1, columns): -xy, the initial value of each column's accumulators.
    column_terms: np.ndarray
    #: Number of groups at the start of the channels. The remaining channels are multiplied directly.
    group_count: int


def pack_weights(matrices: Sequence[np.ndarray], use_winograd: bool) -> list[PackedWeights]:
    """Pack int8 matrices of shape (input channels, columns) into one allocation."""
    end_rows = np.cumsum([len(matrix) // 4 * -(-matrix.shape[1] // TILE_COLUMNS) for matrix in matrices])
    # NumPy requests huge pages for an array this large. On scattered pages, a matrix that is small enough
    # for the CPU cache evicts parts of itself.
    buffers = np.split(allocate_aligned.py_func(end_rows[-1], TILE_COLUMNS, int32), end_rows[:-1])
    return [
        _pack_matrix(matrix, use_winograd, buffer) for matrix, buffer in zip(matrices, buffers, strict=True)
    ]


def _pack_matrix(matrix: np.ndarray, use_winograd: bool, panels: np.ndarray) -> PackedWeights:
    matrix = np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % TILE_COLUMNS)])
    depth, width = matrix.shape
    group_count = depth // GROUP_CHANNELS if use_winograd else 0
    groups = matrix[: group_count * GROUP_CHANNELS].reshape(group_count, 3, _SEGMENT_CHANNELS, width)
    x, y, _ = groups.swapaxes(0, 1)
    x -= _WINOGRAD_OFFSET
    y += _WINOGRAD_OFFSET
    elements = np.stack([matrix[offset::4] for offset in range(4)], axis=-1).view(int32)
    panel_elements = elements.reshape(depth // 4, -1, TILE_COLUMNS).swapaxes(0, 1)
    panels.reshape(-1, depth // 4, TILE_COLUMNS)[:] = panel_elements
    column_terms = -np.multiply(x, y, dtype=int16).sum(axis=(0, 1), dtype=int32)[None]
    return PackedWeights(panels, column_terms, group_count)


@jit_internal
def multiply_packed(
    activations: np.ndarray, row_count: int, weights: PackedWeights, first_column: int, end_column: int
) -> np.ndarray:
    """Return the product of the first `row_count` rows, defined only in columns [first_column, end_column).

    It reads and returns rows up to the next multiple of TILE_ROWS, so `activations` must have that many.
    """
    padded_rows = -(-row_count // TILE_ROWS) * TILE_ROWS
    depth, group_count = activations.shape[1] // 4, weights.group_count
    output = allocate_aligned(padded_rows, weights.column_terms.shape[1], int32)
    row_terms = np.zeros((padded_rows, 1), int32)
    for row in range(row_count):
        term = int32(0)
        for group in range(group_count):
            segments = activations[row, group * GROUP_CHANNELS :]
            for channel in range(_SEGMENT_CHANNELS):
                a = int16(segments[channel] + _WINOGRAD_OFFSET)
                b = int16(segments[_SEGMENT_CHANNELS + channel] - _WINOGRAD_OFFSET)
                term = int32(term - a * b - _WINOGRAD_OFFSET**2)
        row_terms[row, 0] = term
    elements = activations.view(int32)
    for panel in range(first_column // TILE_COLUMNS, -(-end_column // TILE_COLUMNS)):
        column = panel * TILE_COLUMNS
        for first_row in range(0, padded_rows, TILE_ROWS):
            multiply_int8_tile(
                elements, (first_row, 0), weights.panels, (panel * depth, 0), output, (first_row, column),
                row_terms, (first_row, 0), weights.column_terms, (0, column), depth, group_count,
            )  # fmt: skip
    return output
