"""The CPU operations, and the only caller of `kernels/`.

The kernels access memory without bounds checks, so each function here first validates the dtypes, shapes,
contiguity, padding and indexes that its kernel relies on. It raises `ValueError` for an invalid array and
`IndexError` for an index that is out of range. No check reads an activation or a weight.
"""

from collections.abc import Sequence

import numpy as np

from plait.models.runtimes.cpu.kernels import activations, attention, embeddings, gemm_vnni, layer_norm
from plait.models.runtimes.cpu.kernels.attention import AttentionWorkspace
from plait.models.runtimes.cpu.kernels.dequantize import GemmOutput
from plait.models.runtimes.cpu.kernels.gemm_tiles import TILE_COLUMNS, TILE_ROWS
from plait.models.runtimes.cpu.kernels.gemm_vnni import PackedWeights
from plait.models.runtimes.cpu.kernels.jit import copy_aligned
from plait.models.runtimes.cpu.kernels.layer_norm import LayerNorm
from plait.models.runtimes.cpu.kernels.quantize import QuantizedActivations
from plait.models.runtimes.cpu.kernels.simd import VECTOR_WIDTH
from plait.models.runtimes.cpu.precision import Precision

__all__ = [
    "TILE_COLUMNS",
    "VECTOR_WIDTH",
    "AttentionWorkspace",
    "GemmOutput",
    "LayerNorm",
    "PackedWeights",
    "QuantizedActivations",
    "add_and_normalize",
    "allocate_activations",
    "allocate_attention_workspace",
    "apply_gelu",
    "compute_attention",
    "copy_aligned",
    "embed_tokens",
    "pack_weights",
]

_FLOAT32, _INT8, _UINT8, _INT32, _INT64 = map(np.dtype, ("float32", "int8", "uint8", "int32", "int64"))
_EMBEDDING_TABLE_NAMES = ("token", "position", "token type")


def allocate_activations(
    row_count: int, smoothing_scales: np.ndarray, precision: Precision
) -> QuantizedActivations:
    """Allocate the input of a GEMM, with the padding rows that the VNNI kernel reads."""
    shape = row_count + TILE_ROWS - 1, smoothing_scales.shape[1]
    return QuantizedActivations(
        values=np.empty(shape, _UINT8 if precision.is_quantized else _FLOAT32),
        row_parameters=np.empty((row_count, 2), _FLOAT32),
        smoothing_scales=smoothing_scales,
        max_value=precision.max_activation,
    )


def allocate_attention_workspace(max_length: int, width: int, head_count: int) -> AttentionWorkspace:
    """Allocate the buffers of `compute_attention` for sequences of up to `max_length` tokens."""
    if head_count < 1 or width < 1 or width % (head_count * VECTOR_WIDTH):
        raise ValueError(
            f"width / head_count must be a positive multiple of {VECTOR_WIDTH}, "
            f"got width={width}, head_count={head_count}."
        )
    if max_length < 0:
        raise ValueError(f"max_length must be >= 0, got {max_length}.")
    return attention.allocate_workspace(max_length, width, head_count)


def pack_weights(matrices: Sequence[np.ndarray], precision: Precision) -> list[PackedWeights]:
    """Pack int8 matrices of shape (inputs, outputs), quantized to `precision`, for the VNNI kernel."""
    for matrix in matrices:
        if matrix.dtype != _INT8:
            raise ValueError(f"matrices must have dtype int8, got {matrix.dtype}.")
        _get_padded_width("the transpose of each matrix", matrix.T)
    return gemm_vnni.pack_weights(matrices, precision.allows_winograd)


def embed_tokens(
    indexes: np.ndarray,
    tables: tuple[np.ndarray, np.ndarray, np.ndarray],
    norm: LayerNorm,
    output: QuantizedActivations,
) -> np.ndarray:
    """Add each token's three embeddings and normalize the sum.

    Args:
        indexes: int64 of shape (3, tokens): the row of each table for each token.
        tables: The token, position and token type embeddings.
        norm: The layer normalization.
        output: Receives the quantized hidden states.

    Returns:
        The float32 hidden states.
    """
    row_count, width = _validate_activations(output)
    _validate_layer_norm(norm, width)
    _validate_array("indexes", indexes, (3, row_count), _INT64)
    # As an unsigned integer, a negative index exceeds every table's length.
    unsigned_indexes = indexes.view(np.uint64)
    max_indexes = unsigned_indexes.max(axis=1, initial=0).tolist()
    for table_index, (name, table) in enumerate(zip(_EMBEDDING_TABLE_NAMES, tables, strict=True)):
        _validate_array("tables", table, (len(table), width), _FLOAT32)
        if max_indexes[table_index] >= len(table):
            invalid_index = indexes[table_index, unsigned_indexes[table_index].argmax()]
            raise IndexError(
                f"The model has no embedding for {name} {invalid_index}: its table has {len(table)} rows."
            )
    return embeddings.embed_tokens(indexes, tables, norm, output)


def add_and_normalize(
    update: GemmOutput, hidden_states: np.ndarray, norm: LayerNorm, output: QuantizedActivations
) -> None:
    """Replace `hidden_states` with `norm(hidden_states + update)`, and quantize that into `output`."""
    shape = _validate_activations(output)
    _validate_shape("update", _validate_gemm_output("update", update), shape)
    _validate_array("hidden_states", hidden_states, shape, _FLOAT32)
    _validate_layer_norm(norm, shape[1])
    layer_norm.add_and_normalize(update, hidden_states, norm, output)


def apply_gelu(projection: GemmOutput, output: QuantizedActivations) -> None:
    """Quantize `gelu(projection)` into `output`."""
    shape = _validate_activations(output)
    _validate_shape("projection", _validate_gemm_output("projection", projection), shape)
    activations.apply_gelu(projection, output)


def compute_attention(
    query_projection: GemmOutput,
    key_value_projection: GemmOutput,
    sequences: np.ndarray,
    bias: np.ndarray | None,
    workspace: AttentionWorkspace,
    output: QuantizedActivations,
) -> None:
    """Compute multi-head attention within each sequence, with a softmax in base 2.

    Args:
        query_projection: Its first columns are the queries, with the softmax's scale applied.
        key_value_projection: Its last columns are the keys, then the values.
        sequences: int64, with one row (first query, query count, first key, key count) for each sequence.
        bias: Added to the logits; one row for each head. The column for a query and a key is
            `bias.shape[1] // 2 + query - key`, and must exist for queries up to a multiple of `TILE_COLUMNS`.
        workspace: From `allocate_attention_workspace`.
        output: Receives one row for each row of `query_projection`.
    """
    query_rows, width = _validate_activations(output)
    query_shape = key_value_shape = _validate_gemm_output("query_projection", query_projection)
    if key_value_projection is not query_projection:
        key_value_shape = _validate_gemm_output("key_value_projection", key_value_projection)
    if query_shape[0] != query_rows or query_shape[1] < width:
        raise ValueError(f"query_projection must have shape ({query_rows}, >= {width}), got {query_shape}.")
    key_rows, key_value_width = key_value_shape
    if key_value_width < 2 * width:
        raise ValueError(f"key_value_projection must have >= {2 * width} columns, got {key_value_width}.")
    max_query_count, max_key_count = _validate_sequences(sequences, query_rows, key_rows)
    max_length, workspace_width = workspace.rows.shape
    if workspace_width != width or max_length < max(max_query_count, max_key_count):
        raise ValueError(
            f"workspace must hold {max(max_query_count, max_key_count)} tokens of width {width}, "
            f"got {max_length} tokens of width {workspace_width}."
        )
    if bias is not None:
        head_count = width // workspace.context.shape[1]
        _validate_array("bias", bias, (head_count, bias.shape[-1]), _FLOAT32)
        min_columns = max(2 * _round_up(max_query_count, TILE_COLUMNS) - 1, 2 * max_key_count - 2)
        if bias.shape[1] < min_columns:
            raise ValueError(f"bias must have at least {min_columns} columns, got {bias.shape[1]}.")
    attention.compute_attention(query_projection, key_value_projection, sequences, bias, workspace, output)


def _validate_sequences(sequences: np.ndarray, query_rows: int, key_rows: int) -> tuple[int, int]:
    """Return the maximum query count and the maximum key count."""
    _validate_array("sequences", sequences, (len(sequences), 4), _INT64)
    max_query_count = max_key_count = 0
    for first_query, query_count, first_key, key_count in sequences.tolist():
        if not 0 <= first_query <= first_query + query_count <= query_rows:
            raise IndexError(
                f"sequences has {query_count} queries from row {first_query}, outside {query_rows} rows."
            )
        if not 0 <= first_key <= first_key + key_count <= key_rows:
            raise IndexError(f"sequences has {key_count} keys from row {first_key}, outside {key_rows} rows.")
        if query_count and not key_count:
            raise ValueError(f"sequences has {query_count} queries from row {first_query} with 0 keys.")
        max_query_count, max_key_count = max(max_query_count, query_count), max(max_key_count, key_count)
    return max_query_count, max_key_count


def _validate_activations(output: QuantizedActivations) -> tuple[int, int]:
    """Return the shape, without the padding rows."""
    values, row_parameters, smoothing_scales, max_value = output
    row_count, width = len(row_parameters), _get_padded_width("output.values", values)
    dtype = _UINT8 if max_value else _FLOAT32
    _validate_array("output.values", values, (max(len(values), row_count), width), dtype)
    _validate_array("output.row_parameters", row_parameters, (row_count, 2), _FLOAT32)
    _validate_array("output.smoothing_scales", smoothing_scales, (1, width), _FLOAT32)
    return row_count, width


def _validate_gemm_output(name: str, gemm_output: GemmOutput) -> tuple[int, int]:
    """Return the shape of the product."""
    values, row_parameters, column_parameters, weights = gemm_output
    try:
        row_count, width = len(row_parameters), _get_padded_width("column_parameters", column_parameters)
        _validate_array("row_parameters", row_parameters, (row_count, 2), _FLOAT32)
        _validate_array("column_parameters", column_parameters, (3, width), _FLOAT32)
        if weights is None:
            dtype = _INT32 if values.dtype == _INT32 else _FLOAT32
            _validate_array("values", values, (row_count, width), dtype)
        else:
            depth = _get_padded_width("values", values)
            _validate_array("values", values, (max(len(values), row_count + TILE_ROWS - 1), depth), _UINT8)
            _validate_packed_weights(weights, depth, width)
    except ValueError as error:
        raise ValueError(f"{name}.{error}") from None
    return row_count, width


def _validate_packed_weights(weights: PackedWeights, depth: int, width: int) -> None:
    padded_width = _round_up(width, TILE_COLUMNS)
    panel_rows = padded_width // TILE_COLUMNS * depth // 4
    _validate_array("weights.panels", weights.panels, (panel_rows, TILE_COLUMNS), _INT32)
    _validate_array("weights.column_terms", weights.column_terms, (1, padded_width), _INT32)
    max_group_count = depth // gemm_vnni.GROUP_CHANNELS
    if not 0 <= weights.group_count <= max_group_count:
        raise ValueError(f"weights.group_count must be in [0, {max_group_count}], got {weights.group_count}.")


def _validate_layer_norm(norm: LayerNorm, width: int) -> None:
    _validate_array("norm.affine", norm.affine, (2, width), _FLOAT32)
    if not 0 < norm.hidden_size <= width:
        raise ValueError(f"norm.hidden_size must be in [1, {width}], got {norm.hidden_size}.")


def _get_padded_width(name: str, matrix: np.ndarray) -> int:
    shape = matrix.shape
    if len(shape) != 2 or shape[1] % VECTOR_WIDTH:
        raise ValueError(f"{name} must be a matrix with a multiple of {VECTOR_WIDTH} columns, got {shape}.")
    return shape[1]


def _validate_array(name: str, array: np.ndarray, shape: tuple[int, int], dtype: np.dtype) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, got {array.shape}.")
    if array.dtype != dtype:
        raise ValueError(f"{name} must have dtype {dtype}, got {array.dtype}.")
    if not array.flags.carray:
        raise ValueError(
            f"{name} must be C-contiguous, aligned and writable, got strides={array.strides}, "
            f"aligned={array.flags.aligned}, writable={array.flags.writeable}."
        )


def _validate_shape(name: str, shape: tuple[int, ...], expected_shape: tuple[int, int]) -> None:
    if shape != expected_shape:
        raise ValueError(f"{name} must have shape {expected_shape}, got {shape}.")


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
