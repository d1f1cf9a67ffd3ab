"""The CPU runtime: model families, batching, and the choices that depend on CPU features."""

import platform
from dataclasses import fields, replace
from types import SimpleNamespace

import numpy as np
import pytest

from plait import Reranker
from plait.models.architectures.extraction import MODEL_FAMILIES, extract_reranker_weights, extract_weights
from plait.models.architectures.spec import TransformerSpec, UnknownArchitectureError
from plait.models.conversion.cpu_export import export_cpu_model
from plait.models.reranker import DEFAULT_PREFILTER_MODEL
from plait.models.runtimes.cpu import cpu_features
from plait.models.runtimes.cpu.precision import FP32, W7A7, W8A8
from plait.models.runtimes.cpu.support import _SUPPORTED_VALUES, require_cpu_support
from plait.models.runtimes.cpu.transformer import CpuTransformer
from plait.models.tokenization.tokenizer import TokenizedInput
from tests.models.cpu_helpers import ReferenceLinear, create_random_inputs, load_cpu_runtime

BERT_SPEC = TransformerSpec(hidden_size=64, layer_count=2, head_count=4, max_positions=80, norm_epsilon=1e-12)


def create_classifier(model_type, hidden_size=40, **settings):
    """Return a `transformers` classifier with random weights, whose widths all need padding."""
    import torch
    from transformers import AutoConfig, AutoModelForSequenceClassification

    torch.manual_seed(0)
    sizes = {"hidden_size": hidden_size, "num_attention_heads": 2, "num_hidden_layers": 2, "vocab_size": 100}
    sizes["hidden_dim" if model_type == "distilbert" else "intermediate_size"] = 72
    config = AutoConfig.for_model(model_type, max_position_embeddings=80, num_labels=1, **sizes, **settings)
    model = AutoModelForSequenceClassification.from_config(config).eval()
    # The default initialization leaves every bias zero and every norm alike, which hides a mixed-up path.
    for name, parameter in model.requires_grad_(False).named_parameters():
        parameter.normal_(1 if "norm.weight" in name.lower() else 0, 0.25)
    return model


@pytest.mark.parametrize("model_type", MODEL_FAMILIES)
def test_cpu_transformer_each_family_matches_transformers(tmp_path, model_type):
    import torch

    model = create_classifier(model_type)
    weights = extract_reranker_weights(SimpleNamespace(model=model))
    inputs = [
        sequence._replace(second_segment=len(sequence.ids))
        for sequence in create_random_inputs([1, 2, 33, weights.spec.max_positions], min_id=5, max_id=100)
    ]
    expected = [model(torch.tensor([sequence.ids])).logits.item() for sequence in inputs]
    export_cpu_model(weights, "fp32", tmp_path, samples=[])
    transformer = CpuTransformer(tmp_path, FP32)
    assert transformer.spec == weights.spec
    assert np.ravel(transformer(inputs)) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("precision", [W8A8, W7A7], ids=lambda precision: precision.name)
def test_cpu_transformer_vnni_kernel_at_vnni_precisions_equals_integer_reference(
    tmp_path, monkeypatch, precision
):
    # 200 channels are one Winograd group and a remainder.
    weights = extract_weights(create_classifier("bert", hidden_size=200), "mean", [])
    inputs = create_random_inputs([1, 17, 80], min_id=5, max_id=100)
    export_cpu_model(weights, precision.name, tmp_path, samples=inputs)
    monkeypatch.setattr(cpu_features, "is_vnni_gemm_fastest", lambda: True)
    expected = CpuTransformer(tmp_path, precision, ReferenceLinear)(inputs)
    assert np.array_equal(CpuTransformer(tmp_path, precision)(inputs), expected)


def test_extract_weights_unknown_model_type_raises_error_that_names_it():
    with pytest.raises(UnknownArchitectureError, match="model_type='electra'"):
        extract_weights(create_classifier("electra"), "cls", [])


def test_export_cpu_model_unsupported_activation_raises_before_writing(tmp_path):
    weights = extract_weights(create_classifier("bert", hidden_act="silu"), "cls", [])
    with pytest.raises(UnknownArchitectureError, match="activation='silu'"):
        export_cpu_model(weights, "fp32", tmp_path, samples=[])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("norm_placement", "pre"),
        ("activation", "geglu"),
        ("position_encoding", "rotary"),
        ("attention_bias", "alibi"),
        ("attention_window", 64),
        ("pooling", "lasttoken"),
        ("head_activations", ("Tanh", "Sigmoid")),
    ],
)
def test_require_cpu_support_unimplemented_value_raises_error_that_names_it(field, value):
    with pytest.raises(UnknownArchitectureError) as error:
        require_cpu_support(replace(BERT_SPEC, **{field: value}))
    assert str(error.value) == f"{field}={value!r}"


def test_require_cpu_support_new_spec_field_must_be_checked_or_implemented():
    sizes = {"hidden_size", "layer_count", "head_count", "max_positions", "norm_epsilon"}
    handled_fields = {*sizes, *_SUPPORTED_VALUES, "head_activations", "masks_second_segment"}
    assert {field.name for field in fields(TransformerSpec)} == handled_fields


def load_small_runtime():
    return load_cpu_runtime(Reranker(DEFAULT_PREFILTER_MODEL, device="cpu"))


@pytest.mark.parametrize("token_ids", [[101, 10**6, 102], [101, -1, 102], [101] * 513])
def test_cpu_runtime_token_or_position_outside_tables_raises_index_error(token_ids):
    with pytest.raises(IndexError, match="no embedding"):
        load_small_runtime().run([TokenizedInput((), token_ids, 1)])


@pytest.mark.parametrize("core_count", [1, 3, 64])
def test_cpu_runtime_any_core_count_balances_batches_and_keeps_scores(monkeypatch, core_count):
    lengths = np.random.default_rng(0).integers(5, 200, 1500).tolist()
    inputs = create_random_inputs(lengths)
    expected = load_small_runtime().run(inputs)
    monkeypatch.setenv("PLAIT_THREADS", str(core_count))
    runtime = load_small_runtime()
    token_counts = [sum(lengths[index] for index in batch) for batch in runtime._plan_batches(lengths)]
    assert len(token_counts) % core_count == 0
    assert max(token_counts) < 1.05 * min(token_counts)
    assert np.array_equal(runtime.run(inputs), expected)


@pytest.mark.parametrize(
    ("machine", "cpu_name", "features", "precisions", "tile_rows", "uses_vnni"),
    [
        ("x86_64", "znver3", {"avx2"}, ["int7", "fp32"], 2, False),
        ("x86_64", "skylake-avx512", {"avx512f"}, ["int7", "fp32"], 8, False),
        ("AMD64", "icelake-server", {"avx512f", "avx512vnni"}, ["int8", "fp32"], 8, True),
        ("x86_64", "sapphirerapids", {"avx512f", "avx512vnni", "amx-int8"}, ["int8", "fp32"], 8, False),
        ("x86_64", "znver5", {"avx512f", "avx512vnni"}, ["int7x7", "int8", "fp32"], 8, True),
        ("arm64", "apple-m1", {"neon"}, ["int8", "fp32"], 2, False),
    ],
)
def test_cpu_features_each_cpu_selects_its_precisions_and_kernels(
    monkeypatch, machine, cpu_name, features, precisions, tile_rows, uses_vnni
):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr("llvmlite.binding.get_host_cpu_name", lambda: cpu_name)
    monkeypatch.setattr(cpu_features, "_get_host_features", lambda: features)
    monkeypatch.setattr("numba.config.CPU_FEATURES", None)
    monkeypatch.setattr("numba.config.ENABLE_AVX", True)
    assert cpu_features.list_precisions(allows_int7x7=True) == precisions
    assert cpu_features.get_tile_rows() == tile_rows
    assert cpu_features.is_vnni_gemm_fastest() == uses_vnni
