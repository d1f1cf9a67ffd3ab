"""The forward pass over concatenated sequences, with no padding tokens."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from plait.models.runtimes.cpu import layout, ops
from plait.models.runtimes.cpu.linear import QuantizedLinear, load_linear_layers
from plait.models.runtimes.cpu.precision import Precision
from plait.models.runtimes.cpu.support import HEAD_ACTIVATIONS, require_cpu_support
from plait.models.tokenization.tokenizer import TokenizedInput
from plait.utils.fork_barrier import delay_fork


class _Layer(NamedTuple):
    qkv_projection: QuantizedLinear
    cls_query_projection: QuantizedLinear | None
    output_projection: QuantizedLinear
    attention_norm: ops.LayerNorm
    up_projection: QuantizedLinear
    down_projection: QuantizedLinear
    feed_forward_norm: ops.LayerNorm


class CpuTransformer:
    """Runs the model that `export_cpu_model` wrote to `directory` at `precision`, on the calling thread."""

    def __init__(
        self, directory: Path, precision: Precision, linear_class: type[QuantizedLinear] = QuantizedLinear
    ) -> None:
        layer_directory = directory / precision.name
        with np.load(layer_directory / layout.ARRAYS_FILE, allow_pickle=False) as file:
            arrays = dict(file)
        self.spec = spec = layout.deserialize_spec(arrays)
        require_cpu_support(spec)
        linear_layers = load_linear_layers(layer_directory, precision, arrays, linear_class)
        # Memory-mapped, since a search reads few of the rows.
        token_embeddings = np.asarray(np.load(directory / layout.TOKEN_EMBEDDINGS_FILE, mmap_mode="c"))
        self._embedding_tables = token_embeddings, arrays["positions"], arrays["types"]
        self._attention_bias = arrays.get("distance_bias")
        norms = [ops.LayerNorm(affine, spec.hidden_size, spec.norm_epsilon) for affine in arrays["norms"]]
        self._embedding_norm = norms[0]
        self._layers = [
            _Layer(
                qkv_projection=linear_layers[f"{index}.{layout.QKV_PROJECTION}"],
                cls_query_projection=linear_layers.get(f"{index}.{layout.CLS_QUERY_PROJECTION}"),
                output_projection=linear_layers[f"{index}.{layout.OUTPUT_PROJECTION}"],
                attention_norm=norms[2 * index + 1],
                up_projection=linear_layers[f"{index}.{layout.UP_PROJECTION}"],
                down_projection=linear_layers[f"{index}.{layout.DOWN_PROJECTION}"],
                feed_forward_norm=norms[2 * index + 2],
            )
            for index in range(spec.layer_count)
        ]
        self._head = [
            (arrays[f"head.{index}.weight"], arrays[f"head.{index}.bias"], HEAD_ACTIVATIONS[activation])
            for index, activation in enumerate(spec.head_activations)
        ]

    @delay_fork()
    def __call__(self, inputs: Sequence[TokenizedInput]) -> list[np.ndarray]:
        lengths = np.array([len(sequence.ids) for sequence in inputs])
        second_segments = np.array([sequence.second_segment for sequence in inputs])
        offsets = lengths.cumsum() - lengths
        token_ids = np.fromiter(chain.from_iterable(sequence.ids for sequence in inputs), np.int64)
        positions = np.arange(len(token_ids)) - offsets.repeat(lengths)
        token_types = positions >= second_segments.repeat(lengths)
        key_counts = second_segments if self.spec.masks_second_segment else lengths
        sequences = np.stack([offsets, lengths, offsets, key_counts], axis=1)
        padded_states = self._compute_hidden_states(np.stack([token_ids, positions, token_types]), sequences)
        outputs = padded_states[:, : self.spec.hidden_size]
        if self.spec.pooling == "mean":
            outputs = np.stack([states.mean(axis=0) for states in np.split(outputs, offsets[1:])])
        elif self.spec.pooling == "max":
            outputs = np.maximum.reduceat(outputs, offsets)
        for weight, bias, activation in self._head:
            # A GEMM could round a row differently in another batch.
            outputs = activation(np.vecdot(outputs[:, None], weight) + bias)
        return np.split(outputs, offsets[1:]) if self.spec.pooling == "none" else list(outputs)

    def _compute_hidden_states(self, embedding_indexes: np.ndarray, sequences: np.ndarray) -> np.ndarray:
        """Return the last layer's output for each token; with "cls" pooling, for each first token only."""
        first_layer = self._layers[0]
        layer_input = first_layer.qkv_projection.allocate_input(embedding_indexes.shape[1])
        states = ops.embed_tokens(
            embedding_indexes, self._embedding_tables, self._embedding_norm, layer_input
        )
        workspace = ops.allocate_attention_workspace(
            sequences[:, 1].max(), first_layer.output_projection.input_width, self.spec.head_count
        )
        # The last layer also quantizes an input for a next layer, which nothing reads.
        for layer, next_layer in zip(self._layers, [*self._layers[1:], first_layer], strict=True):
            queries = keys_and_values = layer.qkv_projection(layer_input)
            if layer.cls_query_projection:
                cls_rows = sequences[:, 0].copy()
                cls_input = layer.cls_query_projection.allocate_input(len(cls_rows))
                cls_input.values[: len(cls_rows)] = layer_input.values[cls_rows]
                cls_input.row_parameters[:] = layer_input.row_parameters[cls_rows]
                queries, states = layer.cls_query_projection(cls_input), states[cls_rows]
                sequences[:, 0], sequences[:, 1] = np.arange(len(cls_rows)), 1
            context = layer.output_projection.allocate_input(len(states))
            ops.compute_attention(
                queries, keys_and_values, sequences, self._attention_bias, workspace, context
            )
            normalized = layer.up_projection.allocate_input(len(states))
            ops.add_and_normalize(layer.output_projection(context), states, layer.attention_norm, normalized)
            activated = layer.down_projection.allocate_input(len(states))
            ops.apply_gelu(layer.up_projection(normalized), activated)
            layer_input = next_layer.qkv_projection.allocate_input(len(states))
            ops.add_and_normalize(
                layer.down_projection(activated), states, layer.feed_forward_norm, layer_input
            )
        return states
