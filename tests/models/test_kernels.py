"""The CPU operations against `reference_ops`; `test_kernel_compilation.py` reruns them bounds-checked."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from plait import Reranker
from plait.models.conversion.quantization import apply_hadamard
from plait.models.reranker import DEFAULT_PREFILTER_MODEL
from plait.models.runtimes.cpu import cpu_features, ops
from plait.models.runtimes.cpu.kernels import gemm_vnni
from plait.models.runtimes.cpu.kernels.jit import TILE_ROWS, jit_entry_point
from plait.models.runtimes.cpu.precision import PRECISIONS, W7A7, W8A8
from plait.models.runtimes.cpu.transformer import CpuTransformer
from plait.models.storage.model_cache import FAST_DIRECTORY
from tests.models import reference_ops
from tests.models.cpu_helpers import (
    RANDOM_GENERATORS,
    ReferenceLinear,
    allocate_output,
    create_gemm_output,
    create_random_inputs,
)

#: Around the multiples of the vector width, the tile size and the key block size, and the model's maximum.
EDGE_LENGTHS = (1, 2, 7, 15, 16, 17, 31, 32, 33, 255, 257, 512)


def pad_columns(matrix):
    return np.pad(np.float32(matrix), [(0, 0), (0, -matrix.shape[1] % ops.VECTOR_WIDTH)])


def test_apply_gelu_wide_range_matches_reference():
    x, output = np.linspace(-60, 60, 16_000)[None], allocate_output(1, 16_000)
    ops.apply_gelu(create_gemm_output(x), output)
    assert np.abs(output.values - reference_ops.apply_gelu(x)).max() < 3e-4


@given(
    RANDOM_GENERATORS,
    st.sampled_from([0, 1e-3, 1, 1e4]),
    st.floats(-3, 3),
    st.sampled_from([W7A7, W8A8]),
    st.sampled_from([64, 128, 320]),
)
def test_quantize_row_any_range_errs_by_at_most_half_a_scale(random, magnitude, mean, precision, width):
    projection = create_gemm_output(random.normal(mean, 1, (35, width)) * magnitude)
    unquantized, output = allocate_output(35, width), allocate_output(35, width, precision)
    output.smoothing_scales[:] = random.uniform(0.1, 10, width)
    ops.apply_gelu(projection, unquantized)
    ops.apply_gelu(projection, output)
    scales, zero_points = np.hsplit(output.row_parameters, 2)
    expected = apply_hadamard(unquantized.values * output.smoothing_scales, ops.VECTOR_WIDTH)
    max_scales = np.abs(expected).max(axis=1, keepdims=True) / (precision.max_activation // 2 - 1) + 1e-20
    assert np.all(np.abs((output.values - zero_points) * scales - expected) <= 0.501 * scales)
    assert np.all(scales <= max_scales)
    assert output.values.max() <= precision.max_activation


@given(RANDOM_GENERATORS, st.integers(1, 35), st.integers(8, 100))
def test_embed_tokens_any_width_matches_reference(random, token_count, width):
    *tables, affine = (random.normal(1, 3, (row_count, width)) for row_count in (50, 9, 2, 2))
    indexes = np.stack([random.integers(len(table), size=token_count) for table in tables])
    expected = pad_columns(reference_ops.embed_tokens(indexes, tables, affine, 1e-12))
    norm, output = ops.LayerNorm(pad_columns(affine), width, 1e-12), allocate_output(*expected.shape, W8A8)
    states = ops.embed_tokens(indexes, tuple(map(pad_columns, tables)), norm, output)
    assert np.abs(states - expected).max() < 1e-3


@given(RANDOM_GENERATORS, st.integers(8, 100))
def test_add_and_normalize_any_width_matches_reference_with_zero_padding(random, width):
    accumulators, states, affine, column_parameters = (
        random.normal(1, 3, (row_count, width)) for row_count in (35, 35, 2, 3)
    )
    row_parameters = np.float32(random.uniform(0.1, 2, (35, 2)))
    update = reference_ops.dequantize_product(accumulators, row_parameters, column_parameters)
    expected = pad_columns(reference_ops.normalize_rows(states + update, affine, 1e-12))
    gemm_output = ops.GemmOutput(pad_columns(accumulators), row_parameters, pad_columns(column_parameters))
    states, output = pad_columns(states), allocate_output(*expected.shape)
    ops.add_and_normalize(gemm_output, states, ops.LayerNorm(pad_columns(affine), width, 1e-12), output)
    assert np.abs(states - expected).max() < 1e-3
    assert np.array_equal(output.values, states)


@given(
    RANDOM_GENERATORS,
    st.lists(st.integers(1, 70), min_size=1, max_size=4),
    st.integers(1, 3),
    st.sampled_from([16, 32, 48, 64]),
    st.booleans(),
)
@example(np.random.default_rng(0), [2049, 1], 1, 64, True)
@example(np.random.default_rng(1), [700, 700, 700], 2, 16, False)
def test_compute_attention_several_sequences_matches_reference(
    random, lengths, head_count, head_size, has_bias
):
    width, offsets, max_length = head_count * head_size, np.cumsum(lengths) - lengths, max(lengths)
    key_counts = random.integers(1, np.add(lengths, 1))
    projected = random.normal(0, 0.7, (sum(lengths), 3 * width))
    # The narrowest bias that `ops` accepts for every key count.
    bias_columns = 2 * (max_length + -max_length % ops.TILE_COLUMNS) - 1
    bias = np.float32(random.normal(size=(head_count, bias_columns))) if has_bias else None
    workspace = ops.allocate_attention_workspace(max_length, width, head_count)
    # The result must not depend on what an earlier sequence left in the workspace.
    for buffer in workspace:
        buffer[:] = random.integers(-(2**31), 2**31, buffer.shape)
    projection, output = create_gemm_output(projected), allocate_output(sum(lengths), width)
    sequences = np.stack([offsets, lengths, offsets, key_counts], axis=1)

    ops.compute_attention(projection, projection, sequences, bias, workspace, output)

    for offset, length, key_count in zip(offsets, lengths, key_counts, strict=True):
        queries, keys, values = np.hsplit(projected[offset : offset + length], 3)
        expected = reference_ops.compute_attention(
            queries, keys[:key_count], values[:key_count], head_count, bias
        )
        assert np.abs(output.values[offset : offset + length] - expected).max() < 8e-3


@pytest.mark.parametrize("length", [1, 256, 2000])
@pytest.mark.parametrize("later_tokens_value", [5, -5])
def test_compute_attention_all_values_at_maximum_does_not_overflow(length, later_tokens_value):
    projection, output = create_gemm_output(np.full((length, 3 * 64), 5.0)), allocate_output(length, 64)
    projection.values[1:, 64:] = later_tokens_value
    workspace = ops.allocate_attention_workspace(length, 64, 1)
    ops.compute_attention(projection, projection, np.array([[0, length, 0, length]]), None, workspace, output)
    assert np.abs(output.values - 5).max() < 5e-3


@jit_entry_point
def multiply_packed(activations, row_count, weights, first_column, end_column):
    return gemm_vnni.multiply_packed(activations, row_count, weights, first_column, end_column)


@given(
    RANDOM_GENERATORS,
    st.integers(1, 20),
    st.sampled_from([16, 192, 208, 1024, 4096]),
    st.integers(1, 5),
    st.sampled_from([W7A7, W8A8]),
    st.booleans(),
)
def test_multiply_packed_any_shape_equals_integer_product(
    random, row_count, depth, vector_count, precision, uses_extremes
):
    """On a CPU without VNNI, this runs the same kernel with a portable dot product in place of vpdpbusd."""

    def draw_integers(low, high, shape):
        return random.choice([low, high], shape) if uses_extremes else random.integers(low, high + 1, shape)

    width, first_column = 16 * vector_count, 16 * random.integers(vector_count)
    activations = np.uint8(draw_integers(0, precision.max_activation, (row_count + TILE_ROWS - 1, depth)))
    matrix = np.int8(draw_integers(-precision.max_weight, precision.max_weight, (depth, width)))
    _, weights = ops.pack_weights([matrix[::-1], matrix], precision)
    assert weights.group_count == (depth // 192 if precision == W7A7 else 0)

    product = multiply_packed(activations, row_count, weights, first_column, width)

    expected = reference_ops.multiply_integers(activations[:row_count], matrix[:, first_column:])
    assert np.array_equal(product[:row_count, first_column:width], expected)


@pytest.mark.parametrize("uses_vnni", [False, True], ids=["onnx_runtime", "vnni_kernel"])
def test_cpu_transformer_either_gemm_equals_integer_reference(monkeypatch, uses_vnni):
    model = Reranker(DEFAULT_PREFILTER_MODEL, device="cpu")
    directory, precision = (
        model._converted_model.directory / FAST_DIRECTORY,
        PRECISIONS[model.manifest.precision],
    )
    assert precision.is_quantized
    inputs = create_random_inputs(EDGE_LENGTHS)
    expected = CpuTransformer(directory, precision, ReferenceLinear)(inputs)
    monkeypatch.setattr(cpu_features, "is_vnni_gemm_fastest", lambda: uses_vnni)
    transformer = CpuTransformer(directory, precision)
    assert np.array_equal(transformer(inputs), expected)
    assert np.array_equal([transformer([sequence])[0] for sequence in inputs], expected)
