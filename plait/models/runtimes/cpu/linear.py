"""Linear layers: a GEMM of activations by weights, with the fastest implementation for the CPU."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from plait.models.runtimes.cpu import cpu_features, ops
from plait.models.runtimes.cpu.ops import GemmOutput, PackedWeights, QuantizedActivations
from plait.models.runtimes.cpu.precision import Precision


class QuantizedLinear:
    """One linear layer. Without `packed_weights`, ONNX Runtime runs the graph at `graph_path`."""

    def __init__(
        self,
        graph_path: Path,
        precision: Precision,
        *,
        smoothing_scales: np.ndarray,
        column_parameters: np.ndarray,
        packed_weights: PackedWeights | None,
    ) -> None:
        self.name = graph_path.stem
        self.input_width = len(smoothing_scales)
        self._precision = precision
        self._smoothing_scales = ops.copy_aligned(smoothing_scales[None])
        self._column_parameters = ops.copy_aligned(column_parameters)
        self._packed_weights = packed_weights
        if packed_weights is None:
            from plait.models.runtimes.onnx.session import open_session

            self._session = open_session(graph_path)

    def allocate_input(self, row_count: int) -> QuantizedActivations:
        """Return an uninitialized input, for an operation to fill."""
        return ops.allocate_activations(row_count, self._smoothing_scales, self._precision)

    def __call__(self, activations: QuantizedActivations) -> GemmOutput:
        values, row_parameters = activations.values, activations.row_parameters
        # With packed weights, the kernel that reads the output computes it block by block.
        if self._packed_weights is None:
            values = self._session.run(None, {"rows": values[: len(row_parameters)]})[0]
        return GemmOutput(values, row_parameters, self._column_parameters, self._packed_weights)


def load_linear_layers(
    directory: Path,
    precision: Precision,
    arrays: Mapping[str, np.ndarray],
    linear_class: type[QuantizedLinear],
) -> dict[str, QuantizedLinear]:
    """Load each ONNX graph in `directory` as a `linear_class`, by its name."""
    graph_paths = {path.stem: path for path in sorted(directory.glob("*.onnx"))}
    packed_weights = {}
    if precision.is_quantized and cpu_features.is_vnni_gemm_fastest():
        matrices = [
            np.memmap(f"{path}.weights", np.int8, "r").reshape(len(arrays[f"{name}.gains"]), -1)
            for name, path in graph_paths.items()
        ]
        packed_weights = dict(zip(graph_paths, ops.pack_weights(matrices, precision), strict=True))
    return {
        name: linear_class(
            path,
            precision,
            smoothing_scales=arrays[f"{name}.gains"],
            column_parameters=arrays[f"{name}.columns"],
            packed_weights=packed_weights.get(name),
        )
        for name, path in graph_paths.items()
    }
