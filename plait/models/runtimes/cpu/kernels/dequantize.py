"""Reads the output of a GEMM as float32, one block of rows at a time."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from plait.models.runtimes.cpu.kernels.gemm_vnni import PackedWeights, multiply_packed
from plait.models.runtimes.cpu.kernels.jit import jit_inline, jit_internal
from plait.models.runtimes.cpu.kernels.simd import Float32x16, load_vector

#: A block's accumulators stay in the CPU cache, beside the weights, until they are dequantized.
BLOCK_ROWS = 16


class GemmOutput(NamedTuple):
    """The accumulators of a GEMM, with the parameters that dequantize them."""

    #: int32 or float32 accumulators; with `weights`, the uint8 input including its padding rows.
    values: np.ndarray
    #: Shape (rows, 2): the scale and the zero point of each input row.
    row_parameters: np.ndarray
    #: Shape (3, columns): each weight column's scale, the sum of its quantized weights, and its bias.
    column_parameters: np.ndarray
    #: If not None, `compute_row_block` computes the accumulators on demand.
    weights: PackedWeights | None = None


@jit_internal
def compute_row_block(
    gemm_output: GemmOutput, first_row: int, end_row: int, first_column: int, end_column: int
) -> GemmOutput:
    """Return up to BLOCK_ROWS rows of [first_row, end_row), defined in columns [first_column, end_column)."""
    block_end = min(first_row + BLOCK_ROWS, end_row)
    accumulators = _get_accumulators(
        gemm_output.weights, gemm_output.values[first_row:], block_end - first_row, first_column, end_column
    )
    row_parameters = gemm_output.row_parameters[first_row:block_end]
    return GemmOutput(accumulators, row_parameters, gemm_output.column_parameters, None)


@jit_inline
def dequantize_vector(block: GemmOutput, row: int, column: int) -> Float32x16:
    scale, zero_point = block.row_parameters[row, 0], block.row_parameters[row, 1]
    columns = block.column_parameters
    centered = load_vector(block.values, row, column) - load_vector(columns, 1, column) * zero_point
    return centered * load_vector(columns, 0, column) * scale + load_vector(columns, 2, column)


def _get_accumulators(
    weights: PackedWeights | None, values: np.ndarray, row_count: int, first_column: int, end_column: int
) -> np.ndarray:
    raise NotImplementedError("Only compiled code calls this function, through its overload.")


@overload(_get_accumulators, strict=False)
def _select_by_weights_type(weights: Any, *_: Any) -> Any:
    if weights == types.none:
        return lambda weights, values, row_count, first_column, end_column: values[:row_count]
    return lambda weights, values, row_count, first_column, end_column: multiply_packed(
        values, row_count, weights, first_column, end_column
    )
