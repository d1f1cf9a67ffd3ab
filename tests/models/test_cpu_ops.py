"""`ops` rejects each argument that would make a kernel access memory out of bounds."""

import re

import numpy as np
import pytest

from plait.models.runtimes.cpu import ops
from plait.models.runtimes.cpu.precision import W7A7
from tests.models.cpu_helpers import allocate_output, create_gemm_output

ROW_COUNT, WIDTH = 5, 32


def create_arguments(operation):
    """Return valid keyword arguments for the function of `ops` named `operation`."""
    matrix, norm = np.ones((ROW_COUNT, WIDTH), np.float32), ops.LayerNorm(create_ones(2, WIDTH), WIDTH, 1e-12)
    projection = create_gemm_output(np.ones((ROW_COUNT, 3 * WIDTH)))
    arguments = {
        "embed_tokens": {"indexes": np.ones((3, ROW_COUNT), np.int64), "tables": (matrix,) * 3, "norm": norm},
        "add_and_normalize": {"update": create_gemm_output(matrix), "hidden_states": matrix, "norm": norm},
        "apply_gelu": {"projection": create_gemm_output(matrix)},
        "compute_attention": {
            "query_projection": projection,
            "key_value_projection": projection,
            "sequences": np.array([[0, ROW_COUNT, 0, ROW_COUNT]]),
            "bias": None,
            "workspace": ops.allocate_attention_workspace(ROW_COUNT, WIDTH, 2),
        },
    }
    return arguments[operation] | {"output": allocate_output(ROW_COUNT, WIDTH)}


def create_ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


@pytest.mark.parametrize(
    ("operation", "parameter", "field", "value"),
    [
        ("apply_gelu", "output", "values", create_ones(ROW_COUNT - 1, WIDTH)),
        ("apply_gelu", "output", "values", create_ones(ROW_COUNT, WIDTH - 1)),
        ("apply_gelu", "output", "values", create_ones(ROW_COUNT, WIDTH, dtype=np.uint8)),
        ("apply_gelu", "output", "values", create_ones(ROW_COUNT, 2 * WIDTH)[:, ::2]),
        ("apply_gelu", "output", "row_parameters", create_ones(ROW_COUNT, 1)),
        ("apply_gelu", "output", "smoothing_scales", create_ones(1, 16)),
        ("apply_gelu", "projection", None, create_gemm_output(create_ones(ROW_COUNT - 1, WIDTH))),
        ("apply_gelu", "projection", "values", create_ones(ROW_COUNT, WIDTH, dtype=np.float64)),
        ("apply_gelu", "projection", "values", create_ones(WIDTH, ROW_COUNT).T),
        ("apply_gelu", "projection", "row_parameters", create_ones(ROW_COUNT, 1)),
        ("apply_gelu", "projection", "column_parameters", create_ones(2, WIDTH)),
        ("add_and_normalize", "update", None, create_gemm_output(create_ones(ROW_COUNT, 16))),
        ("add_and_normalize", "hidden_states", None, create_ones(ROW_COUNT + 1, WIDTH)),
        ("add_and_normalize", "norm", "affine", create_ones(2, 16)),
        ("add_and_normalize", "norm", "hidden_size", WIDTH + 1),
        ("embed_tokens", "indexes", None, create_ones(3, ROW_COUNT + 1, dtype=np.int64)),
        ("embed_tokens", "tables", None, (create_ones(ROW_COUNT, 16),) * 3),
        ("compute_attention", "query_projection", None, create_gemm_output(create_ones(ROW_COUNT, 16))),
        ("compute_attention", "query_projection", None, create_gemm_output(create_ones(1, WIDTH))),
        ("compute_attention", "key_value_projection", None, create_gemm_output(create_ones(ROW_COUNT, 48))),
        ("compute_attention", "sequences", None, np.array([[0, ROW_COUNT, 0]])),
        ("compute_attention", "sequences", None, np.array([[0, ROW_COUNT, 0, 0]])),
        ("compute_attention", "bias", None, create_ones(1, 63)),
        ("compute_attention", "bias", None, create_ones(2, 62)),
    ],
)
def test_ops_invalid_array_raises_value_error_that_names_it(operation, parameter, field, value):
    arguments = create_arguments(operation)
    arguments[parameter] = arguments[parameter]._replace(**{field: value}) if field else value
    with pytest.raises(ValueError, match=re.escape(f"{parameter}.{field}" if field else parameter)):
        getattr(ops, operation)(**arguments)


@pytest.mark.parametrize("table_index", [0, 1, 2])
@pytest.mark.parametrize("index", [-1, ROW_COUNT])
def test_embed_tokens_index_outside_table_raises_index_error(table_index, index):
    arguments = create_arguments("embed_tokens")
    arguments["indexes"][table_index, 2] = index
    with pytest.raises(IndexError, match=f" {index}:"):
        ops.embed_tokens(**arguments)


@pytest.mark.parametrize(
    "sequence", [[-1, 1, 0, 1], [1, 5, 0, 1], [2, -1, 0, 1], [0, 1, -1, 1], [0, 1, 3, 3]]
)
def test_compute_attention_sequence_outside_rows_raises_index_error(sequence):
    with pytest.raises(IndexError, match="sequences"):
        ops.compute_attention(**create_arguments("compute_attention") | {"sequences": np.array([sequence])})


@pytest.mark.parametrize(("max_length", "width"), [(0, WIDTH), (ROW_COUNT, 2 * WIDTH)])
def test_compute_attention_mismatched_workspace_raises_value_error(max_length, width):
    workspace = ops.allocate_attention_workspace(max_length, width, 2)
    with pytest.raises(ValueError, match="workspace"):
        ops.compute_attention(**create_arguments("compute_attention") | {"workspace": workspace})


def test_allocate_attention_workspace_unpadded_head_raises_value_error():
    with pytest.raises(ValueError, match="width=48, head_count=2"):
        ops.allocate_attention_workspace(8, 48, 2)


@pytest.mark.parametrize(
    ("padding_rows", "packed_shape", "field"),
    [
        (0, (64, WIDTH), "values"),
        (8, (48, WIDTH), "weights.panels"),
        (8, (32, 2 * WIDTH), "weights.column_terms"),
    ],
)
def test_apply_gelu_mismatched_packed_gemm_raises_value_error(padding_rows, packed_shape, field):
    [weights] = ops.pack_weights([np.ones(packed_shape, np.int8)], W7A7)
    arguments = create_arguments("apply_gelu")
    values = np.ones((ROW_COUNT + padding_rows, 64), np.uint8)
    projection = arguments["projection"]._replace(values=values, weights=weights)
    with pytest.raises(ValueError, match=re.escape(f"projection.{field}")):
        ops.apply_gelu(projection, arguments["output"])
