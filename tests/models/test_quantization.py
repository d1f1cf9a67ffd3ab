"""The quantization of weights."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plait.models.conversion.quantization import apply_hadamard, quantize_gptq
from tests.models.cpu_helpers import RANDOM_GENERATORS


@given(RANDOM_GENERATORS, st.sampled_from([64, 128, 320]))
def test_apply_hadamard_with_inverse_on_weights_preserves_product(random, width):
    inputs, weights = random.normal(size=(2, 5, width))
    product = apply_hadamard(inputs, 16) @ apply_hadamard(weights, 16, inverse=True).T
    assert product == pytest.approx(inputs @ weights.T)


def test_apply_hadamard_one_outlier_spreads_over_eight_channels():
    assert np.all(np.count_nonzero(apply_hadamard(np.eye(384), 16), axis=1) == 8)


@given(RANDOM_GENERATORS, st.sampled_from([48, 64, 200]))
def test_quantize_gptq_held_out_inputs_has_less_error_than_rounding(random, depth):
    inputs = np.float32(random.normal(size=(600, 4)) @ random.normal(size=(4, depth)))
    weights = np.float32(random.uniform(-63, 63, (depth, 32)))
    quantized = quantize_gptq(weights, inputs[:300], 63)
    gptq_error, rounding_error = (
        np.std(inputs[300:] @ (matrix - weights)) for matrix in (quantized, weights.round())
    )
    assert np.abs(quantized).max() <= 63
    assert gptq_error < 0.8 * rounding_error
