"""The feed-forward activation, fused with quantization."""

from numpy import float32

from plait.models.runtimes.cpu.kernels.dequantize import (
    BLOCK_ROWS,
    GemmOutput,
    compute_row_block,
    dequantize_vector,
)
from plait.models.runtimes.cpu.kernels.jit import allocate_aligned, jit_entry_point
from plait.models.runtimes.cpu.kernels.quantize import QuantizedActivations, quantize_row
from plait.models.runtimes.cpu.kernels.simd import VECTOR_WIDTH, maximum, minimum, store_vector

#: On [-4, 4], the normal CDF is 0.5 + x (A + B x² + C x⁴ ...). The error of GELU is about 0.0002.
_A, _B, _C, _D = 0.39787037, -0.064554517, 0.0087637272, -8.1219332e-4
_E, _F, _G = 4.776437e-5, -1.5888471e-6, 2.2588536e-8


@jit_entry_point
def apply_gelu(projection: GemmOutput, output: QuantizedActivations) -> None:
    """See `ops.apply_gelu`."""
    row_count, width = len(output.row_parameters), output.values.shape[1]
    row_buffer = allocate_aligned(1, width, float32)
    for first_row in range(0, row_count, BLOCK_ROWS):
        block = compute_row_block(projection, first_row, row_count, 0, width)
        for row in range(len(block.row_parameters)):
            for column in range(0, width, VECTOR_WIDTH):
                vector = dequantize_vector(block, row, column)
                x = minimum(maximum(vector, -4), 4)
                x2 = x * x
                cdf = 0.5 + x * (_A + x2 * (_B + x2 * (_C + x2 * (_D + x2 * (_E + x2 * (_F + x2 * _G))))))
                store_vector(row_buffer, 0, column, vector * cdf)
            quantize_row(row_buffer, output, first_row + row)
