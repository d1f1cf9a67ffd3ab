"""Builds the arguments of the CPU operations, and loads CPU runtimes."""

import numpy as np
from hypothesis import strategies as st

from plait.models.runtimes.cpu import ops
from plait.models.runtimes.cpu.linear import QuantizedLinear
from plait.models.runtimes.cpu.precision import FP32
from plait.models.runtimes.cpu.runtime import CpuRuntime
from plait.models.storage.model_cache import FAST_DIRECTORY
from plait.models.tokenization.tokenizer import TokenizedInput
from tests.models import reference_ops

RANDOM_GENERATORS = st.integers(0, 2**32 - 1).map(np.random.default_rng)


class ReferenceLinear(QuantizedLinear):
    """Computes the GEMM in NumPy."""

    def __init__(self, graph_path, precision, **parameters):
        super().__init__(graph_path, precision, **parameters)
        self.matrix = np.fromfile(f"{graph_path}.weights", np.int8).reshape(self.input_width, -1)

    def __call__(self, activations):
        row_parameters = activations.row_parameters
        product = reference_ops.multiply_integers(activations.values[: len(row_parameters)], self.matrix)
        return ops.GemmOutput(np.int32(product), row_parameters, self._column_parameters)


def create_gemm_output(matrix):
    """Return a `GemmOutput` that dequantizes to `matrix`."""
    row_parameters = np.tile(np.float32([1, 0]), (len(matrix), 1))
    column_parameters = np.tile(np.float32([[1], [0], [0]]), matrix.shape[1])
    return ops.GemmOutput(np.float32(matrix), row_parameters, column_parameters)


def allocate_output(row_count, width, precision=FP32):
    """Return activations with no padding rows, so that a bounds check detects a write after the last row."""
    output = ops.allocate_activations(row_count, np.ones((1, width), np.float32), precision)
    return output._replace(values=output.values[:row_count])


def create_random_inputs(lengths, min_id=1000, max_id=9000):
    random = np.random.default_rng(0)
    return [
        TokenizedInput((), random.integers(min_id, max_id, length).tolist(), min(3, length))
        for length in lengths
    ]


def load_cpu_runtime(model):
    """Return a new runtime, not the one that the process shares."""
    return CpuRuntime(model._converted_model.directory / FAST_DIRECTORY, model.manifest.precision)
