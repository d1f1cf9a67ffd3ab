import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, T5Config, T5ForConditionalGeneration

from plait.errors import InputError, ModelError
from plait.models import doc2query
from plait.models.conversion import validation
from plait.models.conversion.calibration_data import ANSWERS
from plait.models.doc2query import QueryGenerator
from plait.models.runtimes.onnx.t5 import CpuDecoder
from plait.models.runtimes.sampling import END_TOKEN_ID, MAX_NEW_TOKENS, START_TOKEN_ID, TOP_K, sample_queries
from plait.models.runtimes.torch.t5 import TorchDecoder
from plait.models.storage import result_cache

MODEL = "google/flan-t5-small"
TEXTS = [f"Ask a question about this: {answer}" for answer in ANSWERS]


@pytest.fixture(scope="module")
def generator():
    return QueryGenerator(MODEL, device="cpu")


@pytest.fixture(autouse=True)
def _use_empty_result_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(result_cache, "get_cache_directory", lambda: tmp_path)


@pytest.mark.parametrize("name", [MODEL, "google-t5/t5-small"])
def test_sample_queries_top_token_matches_greedy_output_of_transformers(name):
    texts = ["translate English to German: The house is wonderful.", "translate English to French: I eat."]
    tokenizer, reference = AutoTokenizer.from_pretrained(name), AutoModelForSeq2SeqLM.from_pretrained(name)
    greedy = reference.generate(**tokenizer(texts, padding=True, return_tensors="pt"), max_new_tokens=64)
    expected = [[row[1 : row.index(END_TOKEN_ID)]] for row in greedy.tolist()]
    generator = QueryGenerator(name)
    passages = [passage.ids for passage in generator.tokenizer.encode_texts(texts)]

    assert generator.manifest.precision in ("int8", "int7")
    assert passages == tokenizer(texts).input_ids
    for decoder in (CpuDecoder(generator._converted_model.directory), TorchDecoder(reference)):
        with torch.no_grad():
            assert sample_queries(decoder, passages, np.zeros((2, 1, MAX_NEW_TOKENS))) == expected


def test_sample_queries_fixed_logits_follow_probabilities_up_to_max_tokens():
    probabilities = np.arange(TOP_K, 0, -1) / 55

    class FixedLogitsDecoder:
        def start(self, passages):
            row = np.log(probabilities), np.arange(TOP_K) + 10
            return lambda kept_rows, _: [np.tile(part, (len(kept_rows), 1)) for part in row]

    [queries] = sample_queries(
        FixedLogitsDecoder(), [[5]], np.random.default_rng(0).random((1, 500, MAX_NEW_TOKENS))
    )

    assert np.shape(queries) == (500, 64)
    assert np.bincount(np.ravel(queries))[10:] / (500 * 64) == pytest.approx(probabilities, abs=0.01)


def test_cpu_decoder_batched_and_single_passage_give_identical_logits(generator):
    decoder = CpuDecoder(generator._converted_model.directory)
    passages = [passage.ids for passage in generator.tokenizer.encode_texts(TEXTS[:5])]
    single_step, batch_step = decoder.start(passages[3:4]), decoder.start(passages)
    single_rows, batch_rows = np.array([0]), np.array([0, 0, 0, 1, 2, 2, 3, 4, 4])
    for token in (START_TOKEN_ID, 363, 19, 8):
        single_logits, _ = single_step(single_rows, np.array([token]))
        batch_logits, _ = batch_step(batch_rows, np.full(len(batch_rows), token))
        assert np.array_equal(single_logits[0], batch_logits[-3])
        batch_rows = np.arange(1, len(batch_rows))


def test_generate_any_batch_order_or_thread_gives_equal_queries(generator):
    batched_queries = generator.generate(TEXTS, 3, cache=False)
    with ThreadPoolExecutor(4) as pool:
        unbatched_queries = list(pool.map(lambda text: generator.generate([text], 3, cache=False)[0], TEXTS))

    assert batched_queries == unbatched_queries == generator.generate(TEXTS[::-1], 3, cache=False)[::-1]
    assert all(len(set(queries)) > 1 for queries in batched_queries)
    assert any("Machu Picchu" in query for query in batched_queries[5])
    assert generator.generate(TEXTS[:2], 3, seed=-1) != batched_queries[:2]


def test_generate_cached_or_duplicate_text_is_decoded_once(generator, monkeypatch):
    decoded_passages = []

    def record_passages(decoder, passages, random_numbers):
        decoded_passages.extend(passages)
        return sample_queries(decoder, passages, random_numbers)

    monkeypatch.setattr(doc2query, "sample_queries", record_passages)
    first_queries = generator.generate([TEXTS[0], TEXTS[1], TEXTS[0]], 2)
    assert len(decoded_passages) == 2
    assert QueryGenerator(MODEL).generate(TEXTS[:3], 2)[:2] == first_queries[:2]
    assert len(decoded_passages) == 3
    generator.generate(TEXTS[:1], 2, seed=1)
    assert len(generator.generate(TEXTS[:1], 3)[0]) == 3
    assert generator.generate(TEXTS[:1], 2, cache=False) == first_queries[:1]
    assert len(decoded_passages) == 6


def test_generate_in_single_thread_process_gives_equal_queries_without_torch(generator, monkeypatch):
    monkeypatch.setenv("PLAIT_THREADS", "1")
    script = f"""
import sys
from plait.models.doc2query import QueryGenerator
print(QueryGenerator({MODEL!r}, device="cpu").generate({TEXTS[:3]!r}, 2, cache=False), "torch" in sys.modules)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert process.stdout.strip() == f"{generator.generate(TEXTS[:3], 2)} False"


def test_generate_boundary_sizes_give_requested_count_or_input_error(generator):
    assert generator.generate([], 3) == []
    assert [len(queries) for queries in generator.generate(["", "🙂 中文", "rain " * 2000], 1)] == [1, 1, 1]
    assert len(generator.generate(["Is water wet? Yes or no."], 80)[0]) == 80
    with pytest.raises(InputError, match="count"):
        generator.generate(TEXTS, 0)
    with pytest.raises(InputError, match="list of texts"):
        generator.generate("rain", 1)


def test_generator_pickled_weights_failing_validation_fall_back_to_torch(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(validation, "MIN_AGREEMENT", 1.1)
    torch.manual_seed(0)
    config = T5Config(d_model=16, d_kv=8, d_ff=32, num_layers=1, num_heads=2)
    config.save_pretrained(tmp_path / "t5")
    torch.save(T5ForConditionalGeneration(config).state_dict(), tmp_path / "t5" / "pytorch_model.bin")
    AutoTokenizer.from_pretrained(MODEL).save_pretrained(tmp_path / "t5")

    generator = QueryGenerator(tmp_path / "t5", device="cpu")

    assert generator.manifest.precision == "torch"
    assert not list(tmp_path.rglob("*.onnx*"))
    queries = generator.generate(TEXTS[:2], 2, cache=False)
    assert queries[0] != queries[1] == generator.generate(TEXTS[1:2], 2, cache=False)[0]


def test_generator_other_architecture_raises_model_error(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAIT_CACHE", str(tmp_path))
    with pytest.raises(ModelError, match="is not a T5"):
        QueryGenerator("sentence-transformers/all-MiniLM-L6-v2")


def test_generator_with_only_sentencepiece_tokenizer_matches_the_full_model(tmp_path, monkeypatch):
    name, model_directory = "google-t5/t5-small", tmp_path / "model"
    texts = ["translate English to German: The house is wonderful.", "summarize: Ünïcode  and 中文 survive."]
    full_model = QueryGenerator(name, device="cpu")
    expected_ids = full_model.tokenizer.encode_texts(texts)
    expected_queries = full_model.generate(texts[:1], 2, cache=False)
    model_directory.mkdir()
    for file_name in ("config.json", "model.safetensors", "spiece.model"):
        shutil.copy(hf_hub_download(name, file_name), model_directory)
    monkeypatch.setenv("PLAIT_CACHE", str(tmp_path / "cache"))

    generator = QueryGenerator(model_directory, device="cpu")
    assert generator.manifest.precision != "torch"
    assert generator.tokenizer.encode_texts(texts) == expected_ids
    assert generator.generate(texts[:1], 2, cache=False) == expected_queries
