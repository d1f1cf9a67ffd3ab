"""Writes `TransformerWeights` in the layout that `CpuTransformer` runs."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto

from plait.models.architectures.weights import Affine, TransformerWeights
from plait.models.conversion.onnx_builder import GraphBuilder
from plait.models.conversion.quantization import (
    apply_hadamard,
    compute_smoothing_divisors,
    compute_weight_scales,
    quantize_gptq,
)
from plait.models.runtimes.cpu import layout
from plait.models.runtimes.cpu.linear import QuantizedLinear
from plait.models.runtimes.cpu.ops import TILE_COLUMNS, VECTOR_WIDTH, GemmOutput, QuantizedActivations
from plait.models.runtimes.cpu.precision import FP32, PRECISIONS, Precision
from plait.models.runtimes.cpu.support import require_cpu_support
from plait.models.runtimes.cpu.transformer import CpuTransformer
from plait.models.tokenization.tokenizer import TokenizedInput

_SMOOTHING_STRENGTH = 0.5


def export_cpu_model(
    weights: TransformerWeights, precision: str, directory: Path, samples: Sequence[TokenizedInput]
) -> None:
    """Write a model for `CpuRuntime(directory, precision)`.

    Args:
        weights: The model.
        precision: A key of `PRECISIONS`.
        directory: An empty directory.
        samples: Calibration inputs, on which the quantization is fitted.

    Raises:
        UnknownArchitectureError: The CPU runtime does not implement `weights.spec`.
    """
    require_cpu_support(weights.spec)
    np.save(directory / layout.TOKEN_EMBEDDINGS_FILE, _pad_columns(weights.token_embeddings))
    _write_layers(weights, FP32, directory, calibration_inputs={})
    if PRECISIONS[precision].is_quantized:
        calibration_inputs = _record_linear_inputs(directory, samples)
        shutil.rmtree(directory / FP32.name)
        _write_layers(weights, PRECISIONS[precision], directory, calibration_inputs)


def _write_layers(
    weights: TransformerWeights,
    precision: Precision,
    directory: Path,
    calibration_inputs: Mapping[str, np.ndarray],
) -> None:
    layer_directory = directory / precision.name
    layer_directory.mkdir()
    arrays, linear_layers = _collect_float_arrays(weights), dict(_iterate_linear_layers(weights))
    for name, (weight, bias) in linear_layers.items():
        if precision.is_quantized:
            # The first tokens' query projection reads rows that were quantized for the keys and values.
            input_name = name.replace(layout.CLS_QUERY_PROJECTION, layout.QKV_PROJECTION)
            inputs = calibration_inputs[input_name]
            smoothing_scales = 1 / compute_smoothing_divisors(
                np.abs(inputs).max(axis=0), linear_layers[input_name].weight, _SMOOTHING_STRENGTH
            )
            weight = apply_hadamard(weight / smoothing_scales, VECTOR_WIDTH, inverse=True)
            inputs = apply_hadamard(inputs * smoothing_scales, VECTOR_WIDTH)
            weight_scales = compute_weight_scales(weight, precision.max_weight)
            matrix = quantize_gptq(weight.T / weight_scales, inputs, precision.max_weight)
            operator, input_dtype = "MatMulInteger", TensorProto.UINT8
        else:
            smoothing_scales, weight_scales = np.ones(weight.shape[1], np.float32), np.ones(len(weight))
            matrix, operator, input_dtype = weight.T, "MatMul", TensorProto.FLOAT
        graph = GraphBuilder()
        output = graph.add_node(
            operator, graph.add_input("rows", "count", len(matrix), dtype=input_dtype), matrix
        )
        # `load_linear_layers` maps the external weights file for the VNNI kernel.
        graph.save_graph(layer_directory / f"{name}.onnx", output, min_external_bytes=0)
        arrays[f"{name}.gains"] = smoothing_scales
        arrays[f"{name}.columns"] = np.array([weight_scales, matrix.sum(axis=0), bias], np.float32)
    np.savez(layer_directory / layout.ARRAYS_FILE, **arrays)


def _iterate_linear_layers(weights: TransformerWeights) -> Iterator[tuple[str, Affine]]:
    """Yield each linear layer under its stored name, with every width and head padded to whole vectors."""
    spec = weights.spec

    def pad_heads(array: np.ndarray) -> np.ndarray:
        *leading_shape, width = array.shape
        by_head = array.reshape(*leading_shape, spec.head_count, width // spec.head_count)
        return _pad_columns(by_head).reshape(*leading_shape, -1)

    def pad_linear(
        linear: Affine,
        pad_outputs: Callable[[np.ndarray], np.ndarray] = _pad_columns,
        pad_inputs: Callable[[np.ndarray], np.ndarray] = _pad_columns,
    ) -> Affine:
        return Affine(pad_inputs(pad_outputs(linear.weight.T).T), pad_outputs(linear.bias))

    for index, layer in enumerate(weights.layers):
        # The attention kernel's softmax is in base 2.
        scale = np.float32(np.sqrt(spec.head_count / len(layer.query_projection.bias)) / np.log(2))
        query_projection = Affine(layer.query_projection.weight * scale, layer.query_projection.bias * scale)
        projections = [
            pad_linear(projection, pad_outputs=pad_heads)
            for projection in (query_projection, layer.key_projection, layer.value_projection)
        ]
        if spec.pooling == "cls" and index == spec.layer_count - 1:
            yield f"{index}.{layout.CLS_QUERY_PROJECTION}", projections.pop(0)
        yield f"{index}.{layout.QKV_PROJECTION}", Affine(*map(np.concatenate, zip(*projections, strict=True)))
        yield f"{index}.{layout.OUTPUT_PROJECTION}", pad_linear(layer.output_projection, pad_inputs=pad_heads)
        yield f"{index}.{layout.UP_PROJECTION}", pad_linear(layer.up_projection)
        yield f"{index}.{layout.DOWN_PROJECTION}", pad_linear(layer.down_projection)


def _collect_float_arrays(weights: TransformerWeights) -> dict[str, Any]:
    """Return the entries of `ARRAYS_FILE` that do not depend on the precision."""
    norms = [norm for layer in weights.layers for norm in (layer.attention_norm, layer.feed_forward_norm)]
    second_segment_type = int(len(weights.type_embeddings) > 1 and not weights.spec.masks_second_segment)
    arrays = {
        **layout.serialize_spec(weights.spec),
        "positions": _pad_columns(weights.position_embeddings),
        "types": _pad_columns(weights.type_embeddings[[0, second_segment_type]]),
        "norms": _pad_columns(np.array([weights.embedding_norm, *norms])),
        **{f"head.{index}.weight": linear.weight for index, linear in enumerate(weights.head)},
        **{f"head.{index}.bias": linear.bias for index, linear in enumerate(weights.head)},
    }
    if weights.relative_attention_bias is not None:
        # The kernel indexes by query minus key, in base 2, and reads whole tiles of queries.
        bias = weights.relative_attention_bias[:, ::-1] / np.float32(np.log(2))
        arrays["distance_bias"] = np.pad(bias, [(0, 0), (TILE_COLUMNS, TILE_COLUMNS)])
    return arrays


def _pad_columns(array: np.ndarray) -> np.ndarray:
    """Pad the last axis with zeros to a multiple of `VECTOR_WIDTH`."""
    padding = [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % VECTOR_WIDTH)]
    return np.ascontiguousarray(np.pad(array, padding))


def _record_linear_inputs(directory: Path, samples: Sequence[TokenizedInput]) -> dict[str, np.ndarray]:
    """Run the float32 model on `samples`, and return the input of each linear layer."""
    inputs = {}

    class RecordingLinear(QuantizedLinear):
        def __call__(self, activations: QuantizedActivations) -> GemmOutput:
            inputs[self.name] = activations.values[: len(activations.row_parameters)]
            return super().__call__(activations)

    CpuTransformer(directory, FP32, RecordingLinear)(samples)
    return inputs
