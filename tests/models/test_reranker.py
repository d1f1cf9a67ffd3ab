import numpy as np
import pytest
import torch
from sentence_transformers import CrossEncoder

from plait import Reranker
from plait.errors import ModelError
from plait.models.adapters import RerankerAdapter
from plait.models.conversion.half_precision import convert_to_half_precision, open_validated_runtime
from plait.models.conversion.validation import ParityValidator, RerankerValidator
from plait.models.encoder import DEFAULT_ENCODER
from plait.models.reranker import DEFAULT_PREFILTER_MODEL, DEFAULT_RERANKER
from plait.models.runtimes.torch.encoder import TorchReranker

QUERY = "how do glaciers shape valleys"
TEXTS = [
    "Glaciers carve U-shaped valleys as they creep downhill and grind the rock.",
    "A valley is low land between hills.",
    "Ice cream melts quickly.",
    "",
    "The committee met again to discuss the harbour's budget. " * 80,
]


@pytest.fixture(scope="module")
def reference():
    return CrossEncoder(DEFAULT_RERANKER, device="cpu")


def test_reranker_quantized_path_matches_reference(reference):
    reranker = Reranker(device="cpu")
    assert reranker.manifest.precision in ("int8", "int7", "int7x7")
    expected = reference.predict([(QUERY, text) for text in TEXTS])
    assert reranker.score(QUERY, TEXTS) == pytest.approx(expected, abs=0.15)


def test_reranker_small_int7x7_error_falls_back_to_int8(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAIT_CACHE", str(tmp_path))
    monkeypatch.setattr("plait.models.model_types.ModelType.list_precisions", lambda _: ["int7x7", "int8"])
    monkeypatch.setattr(ParityValidator, "measure_agreement", lambda *_: 0.9999)
    assert Reranker(DEFAULT_PREFILTER_MODEL, device="cpu").manifest.precision == "int8"


@pytest.mark.parametrize("query", [QUERY, f"{QUERY} " * 200])
def test_encode_pairs_short_or_truncated_query_matches_reference_tokens(reference, query):
    for text, actual in zip(TEXTS[:3], Reranker().tokenizer.encode_pairs(query, TEXTS[:3]), strict=True):
        expected = reference.tokenizer(query, text, truncation=True, max_length=512)
        assert (actual.ids, actual.second_segment) == (
            expected["input_ids"],
            expected["token_type_ids"].index(1),
        )


def test_encode_pair_windows_long_text_covers_last_token():
    tokenizer = Reranker().tokenizer
    [windows] = tokenizer.encode_pair_windows(QUERY, [TEXTS[4] + "zebra"], {})
    assert [len(window.ids) for window in windows] == [512, 512]
    assert windows[-1].texts[1].endswith("zebra")


def test_reranker_batched_and_single_texts_give_equal_scores():
    reranker = Reranker(device="cpu")
    unbatched_scores = np.concatenate([reranker.score(QUERY, [text]) for text in TEXTS])
    assert np.array_equal(reranker.score(QUERY, TEXTS), unbatched_scores)


def test_encode_fitting_pairs_shared_vocabulary_tokenizes_each_text_once():
    token_cache = {}
    for name in (DEFAULT_PREFILTER_MODEL, DEFAULT_RERANKER):
        tokenizer = Reranker(name).tokenizer
        assert tokenizer.encode_fitting_pairs(QUERY, TEXTS, token_cache) == [
            *tokenizer.encode_pairs(QUERY, TEXTS[:4]),
            None,
        ]
        assert len(token_cache) == 1 + len(TEXTS)


def test_reranker_model_without_trained_head_raises_model_error():
    with pytest.raises(ModelError, match="not a cross-encoder"):
        Reranker(DEFAULT_ENCODER)


def test_half_precision_on_cpu_passes_validation():
    reranker = Reranker(device="cpu")
    runtime = open_validated_runtime(TorchReranker, RerankerValidator, reranker._converted_model, "cpu")
    assert next(runtime.model.parameters()).dtype == torch.float32

    assert convert_to_half_precision(runtime, RerankerValidator(reranker._converted_model, runtime))
    assert next(runtime.model.parameters()).dtype == torch.float16
    scores = np.concatenate(runtime.run(reranker.tokenizer.encode_pairs(QUERY, TEXTS[:3])))
    assert scores == pytest.approx(reranker.score(QUERY, TEXTS[:3]), abs=0.3)


def test_reranker_as_pair_scorer_has_name_and_revision_as_identity():
    reranker = Reranker(device="cpu")
    adapter = RerankerAdapter(reranker)

    assert adapter.identity == f"{DEFAULT_RERANKER}@{reranker.manifest.revision}"
    assert np.array_equal(adapter.score(QUERY, TEXTS[:2]), reranker.score(QUERY, TEXTS[:2]))
