import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sentence_transformers import MultiVectorEncoder

from plait.errors import ModelError
from plait.models.colbert import DEFAULT_COLBERT, ColBERT
from plait.models.runtimes.torch.colbert import TorchColbert
from plait.models.storage import result_cache

QUERIES = ["what causes rain", "Who wrote 'Emma' (1815)?", "cost of a tram ticket"]
TEXTS = [
    "Rain falls when water vapour condenses into drops that are too heavy to stay in a cloud.",
    "Emma is a novel by Jane Austen, first published in December 1815.",
    "A single ticket costs $2.40; children (under 6) ride the tram free!",
    "?!... -- ;",
    "",
]
FILLER = "The committee met on Tuesday and approved the budget for the new library. "


@pytest.fixture(scope="module")
def colbert():
    return ColBERT(device="cpu")


@pytest.fixture(scope="module")
def reference():
    return MultiVectorEncoder(DEFAULT_COLBERT, device="cpu")


@pytest.fixture(scope="module")
def expected_scores(reference):
    return reference.similarity(reference.encode_query(QUERIES), reference.encode_document(TEXTS)).numpy()


@pytest.fixture(autouse=True)
def _use_empty_result_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(result_cache, "get_cache_directory", lambda: tmp_path)


def test_colbert_quantized_path_matches_reference(colbert, expected_scores):
    scores = np.stack([colbert.score(query, TEXTS) for query in QUERIES])

    assert colbert.manifest.precision in ("int8", "int7")
    assert scores == pytest.approx(expected_scores, abs=0.75)
    assert np.corrcoef(scores.ravel(), expected_scores.ravel())[0, 1] > 0.999
    assert scores.argmax(axis=1).tolist() == [0, 1, 2]


def test_colbert_torch_path_matches_reference_within_vector_quantization(
    colbert, reference, expected_scores, monkeypatch
):
    monkeypatch.setattr(colbert, "_get_runtime", lambda: TorchColbert(reference))
    assert np.stack([colbert.score(query, TEXTS) for query in QUERIES]) == pytest.approx(
        expected_scores, abs=0.05
    )


def test_colbert_answer_at_end_of_long_text_raises_score(colbert):
    with_fact, without_fact = colbert.score(QUERIES[1], [FILLER * 45 + TEXTS[1], FILLER * 45])
    assert with_fact > without_fact + 10


@pytest.mark.parametrize("repeat_count", [3, 40])
def test_colbert_long_query_is_not_truncated(colbert, repeat_count):
    rain_scores, emma_scores = (colbert.score(FILLER * repeat_count + text, TEXTS[:2]) for text in TEXTS[:2])
    assert rain_scores[0] > emma_scores[0] + 5
    assert emma_scores[1] > rain_scores[1] + 5


def test_colbert_cached_uncached_and_threaded_scores_are_equal(colbert):
    texts = [*TEXTS, FILLER * 15, TEXTS[0]]
    uncached_scores = colbert.score(QUERIES[0], texts, cache=False).tolist()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda text: colbert.score(QUERIES[0], [text])[0], texts)) == uncached_scores
    assert colbert.score(QUERIES[0], texts).tolist() == uncached_scores
    assert colbert.score(QUERIES[0], []).shape == (0,)


def test_colbert_cached_documents_are_not_encoded_again(colbert, monkeypatch):
    colbert.score(QUERIES[0], TEXTS[:2])
    encoded_inputs, compute_vectors = [], colbert._compute_token_vectors
    monkeypatch.setattr(
        colbert,
        "_compute_token_vectors",
        lambda inputs: encoded_inputs.extend(inputs) or compute_vectors(inputs),
    )
    colbert.score(QUERIES[1], TEXTS[:3])
    assert [sequence.texts[0] for sequence in encoded_inputs] == [QUERIES[1], TEXTS[2]]


def test_colbert_converted_model_imports_no_torch(colbert):
    script = """
import sys
from plait.models.colbert import ColBERT
ColBERT(device="cpu").score("rain", ["wet"], cache=False)
sys.exit("torch" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_colbert_other_architecture_raises_model_error(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAIT_CACHE", str(tmp_path))
    with pytest.raises(ModelError, match="not a ColBERT checkpoint"):
        ColBERT("sentence-transformers/all-MiniLM-L6-v2")
