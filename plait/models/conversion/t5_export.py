"""Writes a T5 model as two ONNX graphs: the encoder, and one decoding step.

Sampling amplifies any difference into another query, so no row of a step may depend on the others. Each row
has its own int8 scale, integer GEMMs are exact, and cross-attention runs on each passage alone, unpadded.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnx import TensorProto

from plait.models.conversion.onnx_builder import CONTRIB_DOMAIN, GraphBuilder
from plait.models.conversion.quantization import compute_smoothing_divisors, compute_weight_scales
from plait.models.runtimes.cpu.precision import PRECISIONS, Precision
from plait.models.runtimes.onnx.t5 import ENCODER_GRAPH, MAX_PASSAGES_PER_STEP, STEP_GRAPH
from plait.models.runtimes.sampling import MAX_NEW_TOKENS, TOP_K

#: The ONNX operator and its domain for each supported `dense_act_fn`.
ACTIVATIONS = {
    "relu": ("Relu", ""),
    "gelu": ("Gelu", CONTRIB_DOMAIN),
    "gelu_new": ("FastGelu", CONTRIB_DOMAIN),
}
#: Low, because smoothing coarsens the weights of a channel that is inactive on the calibration samples.
_SMOOTHING_STRENGTH = 0.25


class _T5GraphBuilder(GraphBuilder):
    """Activations are matrices with one row for each token."""

    def __init__(self, model: Any, precision: Precision, abs_max: Mapping[Any, np.ndarray]) -> None:
        super().__init__()
        self._model, self._precision, self._abs_max = model, precision, abs_max
        self._head_count, self._head_size = model.config.num_heads, model.config.d_kv

    def build_encoder(self, max_tokens: int) -> list[str]:
        """Return the cross-attention keys and values of each decoder layer."""
        encoder = self._model.encoder
        x = self.add_node("Gather", encoder.embed_tokens.weight.numpy(), self.add_input("ids", "length"))
        bias_shape = self.add_node("Concat", *[self.add_node("Shape", "ids")] * 2, axis=0)
        bias = self.add_node("Slice", _compute_position_bias(encoder, max_tokens), [0, 0], bias_shape, [2, 3])
        for block in encoder.block:
            x = self._add_feed_forward(self._add_self_attention(x, block.layer[0], bias)[0], block.layer[1])
        x, memory = self._add_norm(x, encoder.final_layer_norm), []
        for block in self._model.decoder.block:
            attention = block.layer[1].EncDecAttention
            keys, values = self._add_linear(x, attention.k, attention.v)
            memory += [self._split_heads(keys, (1, 2, 0)), self._split_heads(values)]
        return memory

    def build_decoder_step(self) -> list[str]:
        """Return the top logits, their tokens, and each layer's key-value cache. Rows are ordered by slot."""
        decoder, config = self._model.decoder, self._model.config
        x = self.add_node("Gather", decoder.embed_tokens.weight.numpy(), self.add_input("tokens", "rows"))
        active_rows = self.add_input("kept", "rows")
        self.add_input("slot_rows", MAX_PASSAGES_PER_STEP)
        past = self._add_float_inputs(
            "past", 2 * len(decoder.block), (None, self._head_count, None, self._head_size)
        )
        position = self.add_node("Shape", past[0], start=2, end=3)
        bias = self.add_node("Gather", _compute_position_bias(decoder, MAX_NEW_TOKENS), position, axis=2)
        bias = self.add_node("Slice", bias, [0], self.add_node("Add", position, 1), [3])
        for index, block in enumerate(decoder.block):
            key_and_value = slice(2 * index, 2 * index + 2)
            active_past = [self.add_node("Gather", tensor, active_rows) for tensor in past[key_and_value]]
            x, *past[key_and_value] = self._add_self_attention(x, block.layer[0], bias, *active_past)
            x = self._add_feed_forward(self._add_cross_attention(x, block.layer[1], index), block.layer[2])
        scales_outputs = getattr(config, "scale_decoder_outputs", config.tie_word_embeddings)
        factor = config.d_model**-0.5 if scales_outputs else 1
        logits = self._add_linear(
            self._add_norm(x, decoder.final_layer_norm), self._model.lm_head, factor=factor
        )
        return [*self.add_node("TopK", logits, [TOP_K], output_count=2), *past]

    def _add_linear(self, x: str, *layers: Any, factor: float = 1.0) -> Any:
        """Return one output for each of `layers`, computed by one GEMM."""
        weight = np.concatenate([layer.weight.numpy() for layer in layers]) * factor
        if self._precision.is_quantized:
            divisors = compute_smoothing_divisors(self._abs_max[layers[0]], weight, _SMOOTHING_STRENGTH)
            x = self._add_quantized_gemm(self.add_node("Mul", x, 1 / divisors), weight * divisors)
        else:
            x = self.add_node("MatMul", x, weight.T)
        if len(layers) == 1:
            return x
        return self.add_node("Split", x, output_count=len(layers), axis=1, num_outputs=len(layers))

    def _add_quantized_gemm(self, x: str, weight: np.ndarray) -> str:
        row_abs_max = self.add_node("ReduceMax", self.add_node("Abs", x), [1])
        row_abs_max = self.add_node("Max", row_abs_max, np.float32(1e-12))
        scale, zero_point = np.float32(1) / 127, np.uint8(128)
        quantized = self.add_node("QuantizeLinear", self.add_node("Div", x, row_abs_max), scale, zero_point)
        weight_scales = compute_weight_scales(weight, self._precision.max_weight)
        matrix = np.round(weight.T / weight_scales).astype(np.int8)
        product = self.add_node(
            "MatMulIntegerToFloat", quantized, matrix, scale, weight_scales, zero_point, domain=CONTRIB_DOMAIN
        )
        return self.add_node("Mul", product, row_abs_max)

    def _add_norm(self, x: str, norm: Any) -> str:
        return self.add_node(
            "SimplifiedLayerNormalization", x, norm.weight.numpy(), epsilon=norm.variance_epsilon
        )

    def _split_heads(self, x: str, axis_order: tuple[int, ...] = (1, 0, 2)) -> str:
        by_head = self.add_node("Reshape", x, [0, self._head_count, self._head_size])
        return self.add_node("Transpose", by_head, perm=axis_order)

    def _add_self_attention(self, x: str, layer: Any, bias: str, *past: str) -> list[str]:
        """With `past`, each row is the next token of its own sequence, and the new cache is returned too."""
        attention, axis = layer.SelfAttention, [1 if past else 0]
        projections = self._add_linear(
            self._add_norm(x, layer.layer_norm), attention.q, attention.k, attention.v
        )
        inputs = [*(self.add_node("Unsqueeze", tensor, axis) for tensor in projections), "", "", bias, *past]
        attributes = {"num_heads": self._head_count, "scale": 1.0, "domain": CONTRIB_DOMAIN}
        outputs = self.add_node("MultiHeadAttention", *inputs, output_count=1 + len(past), **attributes)
        context, *present = outputs if past else [outputs]
        update = self._add_linear(self.add_node("Squeeze", context, axis), attention.o)
        return [self.add_node("Add", x, update), *present]

    def _add_cross_attention(self, x: str, layer: Any, layer_index: int) -> str:
        attention, slot_count = layer.EncDecAttention, MAX_PASSAGES_PER_STEP
        queries = self._split_heads(self._add_linear(self._add_norm(x, layer.layer_norm), attention.q))
        keys = self._add_float_inputs(
            f"memory_keys_{layer_index}", slot_count, (self._head_count, self._head_size, None)
        )
        values = self._add_float_inputs(
            f"memory_values_{layer_index}", slot_count, (self._head_count, None, self._head_size)
        )
        slot_queries = self.add_node("Split", queries, "slot_rows", output_count=slot_count, axis=1)
        slot_contexts = [
            self.add_node("MatMul", self.add_node("Softmax", self.add_node("MatMul", query, key)), value)
            for query, key, value in zip(slot_queries, keys, values, strict=True)
        ]
        context = self.add_node("Transpose", self.add_node("Concat", *slot_contexts, axis=1), perm=(1, 0, 2))
        return self.add_node("Add", x, self._add_linear(self.add_node("Flatten", context), attention.o))

    def _add_feed_forward(self, x: str, layer: Any) -> str:
        dense, normalized = layer.DenseReluDense, self._add_norm(x, layer.layer_norm)
        activation, domain = ACTIVATIONS[self._model.config.dense_act_fn]
        if self._model.config.is_gated_act:
            gate, hidden = self._add_linear(normalized, dense.wi_0, dense.wi_1)
            hidden = self.add_node("Mul", self.add_node(activation, gate, domain=domain), hidden)
        else:
            hidden = self.add_node(activation, self._add_linear(normalized, dense.wi), domain=domain)
        return self.add_node("Add", x, self._add_linear(hidden, dense.wo))

    def _add_float_inputs(self, prefix: str, count: int, shape: tuple[int | None, ...]) -> list[str]:
        return [
            self.add_input(f"{prefix}_{index}", *shape, dtype=TensorProto.FLOAT) for index in range(count)
        ]


def export_t5_graphs(
    model: Any, precision: str, directory: Path, max_tokens: int, abs_max: Mapping[Any, np.ndarray]
) -> None:
    """Write the graphs for `CpuDecoder(directory)`.

    Args:
        model: A `transformers` T5 model whose `dense_act_fn` is in `ACTIVATIONS`.
        precision: A key of `PRECISIONS`.
        directory: The converted model's directory.
        max_tokens: The maximum length of a passage.
        abs_max: For each linear layer, the maximum magnitude of each input channel on calibration samples.
    """
    graph = _T5GraphBuilder(model, PRECISIONS[precision], abs_max)
    graph.save_graph(directory / ENCODER_GRAPH, *graph.build_encoder(max_tokens))
    graph = _T5GraphBuilder(model, PRECISIONS[precision], abs_max)
    graph.save_graph(directory / STEP_GRAPH, *graph.build_decoder_step())


def _compute_position_bias(stack: Any, length: int) -> np.ndarray:
    with torch.no_grad():
        return stack.block[0].layer[0].SelfAttention.compute_bias(length, length).numpy()
