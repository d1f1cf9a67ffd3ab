"""Self-attention in int16 within each of several concatenated sequences."""

from typing import NamedTuple

import numpy as np
from numpy import float32, int16, int32

from plait.models.runtimes.cpu.kernels.dequantize import (
    BLOCK_ROWS,
    GemmOutput,
    compute_row_block,
    dequantize_vector,
)
from plait.models.runtimes.cpu.kernels.gemm_tiles import TILE_COLUMNS, TILE_ROWS, multiply_int16_tile
from plait.models.runtimes.cpu.kernels.jit import allocate_aligned, jit_entry_point, jit_inline, jit_internal
from plait.models.runtimes.cpu.kernels.quantize import QuantizedActivations, quantize_row
from plait.models.runtimes.cpu.kernels.simd import (
    VECTOR_WIDTH,
    absolute,
    broadcast,
    load_vector,
    maximum,
    reduce_max,
    store_vector,
)
from plait.models.runtimes.cpu.kernels.softmax import (
    WEIGHT_BITS,
    Logits,
    compute_softmax_weights,
    load_logits,
)

#: The weighted values of this many keys are accumulated in int32, which limits each quantized value.
_BLOCK_KEYS = 256
_MAX_QUANTIZED_VALUE = 0.98 * 2 ** (31 - WEIGHT_BITS) // _BLOCK_KEYS


class AttentionWorkspace(NamedTuple):
    """The buffers for one sequence. The int32 matrices before `scores` hold pairs of int16."""

    #: One row for each token: the dequantized queries, keys or values, and finally the result.
    rows: np.ndarray
    #: The quantized queries or values, before they are rearranged.
    scratch: np.ndarray
    transposed_queries: np.ndarray
    keys: np.ndarray
    #: An element holds one channel of two consecutive tokens.
    values: np.ndarray
    weights: np.ndarray
    #: This and the following buffers are for TILE_COLUMNS queries of one head.
    scores: np.ndarray
    #: Both of shape (1, TILE_COLUMNS).
    max_logits: np.ndarray
    weight_sums: np.ndarray
    #: One row for each query: its weighted values summed over one block of keys, and over all blocks so far.
    block_context: np.ndarray
    context: np.ndarray


@jit_entry_point
def allocate_workspace(max_length: int, width: int, head_count: int) -> AttentionWorkspace:
    """Allocate one workspace for all layers, because new memory costs a page fault for every few rows."""
    # Tiles extend past the last token and the last head. Those results are never read, or have zero weight.
    padded_length = -(-max_length // TILE_COLUMNS) * TILE_COLUMNS
    # A row stride of an odd number of vectors spreads the rows over the cache sets.
    return AttentionWorkspace(
        rows=allocate_aligned(padded_length, width, float32),
        scratch=allocate_aligned(padded_length, width // 2 + VECTOR_WIDTH, int32),
        transposed_queries=allocate_aligned(width // 2, padded_length + VECTOR_WIDTH, int32),
        keys=allocate_aligned(padded_length, width // 2 + VECTOR_WIDTH, int32),
        values=allocate_aligned(padded_length // 2, width + VECTOR_WIDTH, int32),
        weights=allocate_aligned(_BLOCK_KEYS // 2, TILE_COLUMNS, int32),
        scores=allocate_aligned(padded_length, TILE_COLUMNS, int32),
        max_logits=allocate_aligned(1, TILE_COLUMNS, float32),
        weight_sums=allocate_aligned(1, TILE_COLUMNS, float32),
        block_context=allocate_aligned(TILE_COLUMNS, width // head_count + VECTOR_WIDTH, int32),
        context=allocate_aligned(TILE_COLUMNS, width // head_count, float32),
    )


@jit_entry_point
def compute_attention(
    query_projection: GemmOutput,
    key_value_projection: GemmOutput,
    sequences: np.ndarray,
    bias: np.ndarray | None,
    workspace: AttentionWorkspace,
    output: QuantizedActivations,
) -> None:
    """See `ops.compute_attention`."""
    head_size, width = workspace.context.shape[1], output.values.shape[1]
    value_column = key_value_projection.column_parameters.shape[1] - width
    key_column = value_column - width
    # With this limit on queries and keys, their dot product fits in int32.
    max_value = np.floor(np.sqrt(2**31 / head_size)) - 1
    rows, scratch, keys = workspace.rows, workspace.scratch.view(int16), workspace.keys.view(int16)
    for first_query, query_count, first_key, key_count in sequences:
        logit_scale = _quantize_to_int16(
            query_projection, first_query, 0, max_value, rows[:query_count], scratch
        )
        _transpose_matrix(workspace.scratch[:query_count], workspace.transposed_queries)
        logit_scale *= _quantize_to_int16(
            key_value_projection, first_key, key_column, max_value, rows[:key_count], keys
        )
        value_scale = _quantize_to_int16(
            key_value_projection, first_key, value_column, _MAX_QUANTIZED_VALUE, rows[:key_count], scratch
        )
        _interleave_row_pairs(scratch, workspace.values[: (key_count + 1) // 2])
        for head in range(width // head_size):
            for query in range(0, query_count, TILE_COLUMNS):
                tile_query_count = min(TILE_COLUMNS, query_count - query)
                logits = Logits(workspace.scores, logit_scale, bias, head, query)
                _compute_scores(workspace, logits, key_count)
                _apply_attention_weights(workspace, logits, tile_query_count, key_count)
                _normalize_context(
                    workspace, value_scale, rows[query : query + tile_query_count], head * head_size
                )
        for query in range(query_count):
            quantize_row(rows[query:], output, first_query + query)


@jit_inline
def _compute_scores(workspace: AttentionWorkspace, logits: Logits, key_count: int) -> None:
    """Fill `scores` and `max_logits`. The comparisons overlap with the next tile's multiplications."""
    depth, left_max, right_max = workspace.context.shape[1] // 2, broadcast(-1e30), broadcast(-1e30)
    head_offset = logits.head * depth
    for first_key in range(0, key_count, TILE_ROWS):
        multiply_int16_tile(
            workspace.keys, (first_key, head_offset),
            workspace.transposed_queries, (head_offset, logits.first_query),
            workspace.scores, (first_key, 0), depth,
        )  # fmt: skip
        for row in range(TILE_ROWS):
            key = min(first_key + row, key_count - 1)
            left_max = maximum(left_max, load_logits(logits, key, 0))
            right_max = maximum(right_max, load_logits(logits, key, VECTOR_WIDTH))
    store_vector(workspace.max_logits, 0, 0, left_max)
    store_vector(workspace.max_logits, 0, VECTOR_WIDTH, right_max)


@jit_inline
def _apply_attention_weights(
    workspace: AttentionWorkspace, logits: Logits, query_count: int, key_count: int
) -> None:
    """Fill `context` and `weight_sums`."""
    head_size, weights_by_query = workspace.context.shape[1], workspace.weights.T
    for first_key in range(0, key_count, _BLOCK_KEYS):
        block_key_count = min(_BLOCK_KEYS, key_count - first_key)
        for column in range(0, query_count, VECTOR_WIDTH):
            max_logits = load_vector(workspace.max_logits, 0, column)
            sums = compute_softmax_weights(
                logits, first_key, block_key_count, column, max_logits, workspace.weights
            )
            sums = sums + load_vector(workspace.weight_sums, 0, column) if first_key else sums
            store_vector(workspace.weight_sums, 0, column, sums)
        for first_row in range(0, query_count, TILE_ROWS):
            for column in range(0, head_size, TILE_COLUMNS):
                multiply_int16_tile(
                    weights_by_query, (first_row, 0),
                    workspace.values, (first_key // 2, logits.head * head_size + column),
                    workspace.block_context, (first_row, column), (block_key_count + 1) // 2,
                )  # fmt: skip
        for row in range(query_count):
            for column in range(0, head_size, VECTOR_WIDTH):
                sums = load_vector(workspace.block_context, row, column)
                sums = sums + load_vector(workspace.context, row, column) if first_key else sums
                store_vector(workspace.context, row, column, sums)


@jit_inline
def _normalize_context(
    workspace: AttentionWorkspace, value_scale: float, output: np.ndarray, first_column: int
) -> None:
    """Dequantize each query's context, and divide it by the sum of the query's weights."""
    for row in range(len(output)):
        factor = float32(value_scale) / workspace.weight_sums[0, row]
        for column in range(0, workspace.context.shape[1], VECTOR_WIDTH):
            store_vector(
                output, row, first_column + column, load_vector(workspace.context, row, column) * factor
            )


@jit_internal
def _quantize_to_int16(
    projection: GemmOutput,
    row_offset: int,
    column_offset: int,
    max_value: float,
    scratch: np.ndarray,
    output: np.ndarray,
) -> float:
    """Quantize a block of `projection` with the shape of `scratch`, symmetrically and with one scale.

    Returns:
        `scale`, such that `output * scale` approximates the block and `abs(output) <= max_value`.
    """
    (row_count, width), abs_max = scratch.shape, broadcast(1e-15)
    for first_row in range(0, row_count, BLOCK_ROWS):
        block = compute_row_block(
            projection, row_offset + first_row, row_offset + row_count, column_offset, column_offset + width
        )
        for row in range(len(block.row_parameters)):
            for column in range(0, width, VECTOR_WIDTH):
                vector = dequantize_vector(block, row, column_offset + column)
                store_vector(scratch, first_row + row, column, vector)
                abs_max = maximum(abs_max, absolute(vector))
    scale = reduce_max(abs_max) / max_value
    for row in range(len(scratch)):
        for column in range(0, scratch.shape[1], VECTOR_WIDTH):
            store_vector(output, row, column, load_vector(scratch, row, column) * (1 / scale))
    return scale


@jit_inline
def _transpose_matrix(matrix: np.ndarray, output: np.ndarray) -> None:
    for column in range(len(output)):
        for row in range(len(matrix)):
            output[column, row] = matrix[row, column]


@jit_inline
def _interleave_row_pairs(matrix: np.ndarray, output: np.ndarray) -> None:
    """Pack each two rows of the int16 `matrix` into one row of the int32 `output`."""
    for pair in range(len(output)):
        for column in range(output.shape[1] - VECTOR_WIDTH):
            output[pair, column] = (matrix[2 * pair, column] & 0xFFFF) | (matrix[2 * pair + 1, column] << 16)
