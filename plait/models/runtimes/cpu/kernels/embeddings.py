"""The embedding lookup, fused with layer normalization and quantization."""

import numpy as np
from numpy import float32

from plait.models.runtimes.cpu.kernels.jit import allocate_aligned, jit_entry_point
from plait.models.runtimes.cpu.kernels.layer_norm import LayerNorm, normalize_row
from plait.models.runtimes.cpu.kernels.quantize import QuantizedActivations
from plait.models.runtimes.cpu.kernels.simd import VECTOR_WIDTH, load_vector, store_vector


@jit_entry_point
def embed_tokens(
    indexes: np.ndarray, tables: tuple[np.ndarray, ...], norm: LayerNorm, output: QuantizedActivations
) -> np.ndarray:
    """See `ops.embed_tokens`."""
    token_table, position_table, type_table = tables
    row_count, width = indexes.shape[1], token_table.shape[1]
    hidden_states = allocate_aligned(row_count, width, float32)
    row_buffer = allocate_aligned(1, width, float32)
    for row in range(row_count):
        token_id, position, token_type = indexes[0, row], indexes[1, row], indexes[2, row]
        for column in range(0, width, VECTOR_WIDTH):
            vector = (
                load_vector(token_table, token_id, column)
                + load_vector(position_table, position, column)
                + load_vector(type_table, token_type, column)
            )
            store_vector(row_buffer, 0, column, vector)
        normalize_row(row_buffer, norm, hidden_states, output, row)
    return hidden_states
