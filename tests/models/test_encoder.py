import shutil
import subprocess
import sys
from itertools import islice

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from transformers import AutoConfig, AutoModel, AutoTokenizer

from plait import Encoder
from plait.errors import InputError, ModelError
from plait.formats import open_corpus
from plait.models.adapters import EncoderAdapter
from plait.models.encoder import DEFAULT_ENCODER
from plait.models.reranker import DEFAULT_PREFILTER_MODEL
from tests.models.helpers import run_script, save_encoder

TEXTS = [
    "Glaciers carve valleys as they creep downhill.",
    "Ünïcode, 中文 and 🙂 survive; so does [SEP] as typed.",
    "",
    "The committee met again to discuss the harbour's budget. " * 80,
]


def compute_cosines(actual, expected):
    return np.vecdot(actual, expected) / np.linalg.norm(actual, axis=1) / np.linalg.norm(expected, axis=1)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAIT_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize(
    ("name", "query_prompt", "document_prompt"),
    [(DEFAULT_ENCODER, "", ""), ("intfloat/e5-small-v2", "query: ", "passage: ")],
)
def test_encoder_quantized_path_matches_reference_with_prompts(name, query_prompt, document_prompt):
    encoder, reference = Encoder(name, device="cpu"), SentenceTransformer(name, device="cpu")
    assert encoder.manifest.precision in ("int8", "int7", "int7x7")
    assert (encoder.query_prompt, encoder.document_prompt) == (query_prompt, document_prompt)
    assert (
        compute_cosines(encoder.encode_queries(TEXTS), reference.encode(TEXTS, prompt=query_prompt)).min()
        > 0.99
    )
    assert (
        compute_cosines(
            encoder.encode_documents(TEXTS), reference.encode(TEXTS, prompt=document_prompt)
        ).min()
        > 0.99
    )


@pytest.mark.parametrize(
    ("options", "has_fast_path"),
    [
        ({"pooling": "cls", "dense_width": 24, "prompts": {"query": "find: ", "passage": "text: "}}, True),
        ({"pooling": "max", "similarity_fn_name": "dot"}, True),
        ({"pooling": "weightedmean"}, False),
        *(
            pytest.param({"base_model": base_model}, True, marks=pytest.mark.slow)
            for base_model in (
                "distilbert/distilbert-base-uncased",
                "FacebookAI/roberta-base",
                "sentence-transformers/all-mpnet-base-v2",
            )
        ),
    ],
)
def test_encoder_local_model_keeps_pooling_limit_prompts_and_similarity(
    tmp_path, empty_cache, options, has_fast_path
):
    model_directory = save_encoder(tmp_path / "model", **options)
    encoder, reference = (
        Encoder(model_directory, device="cpu"),
        SentenceTransformer(str(model_directory), device="cpu"),
    )
    assert (encoder.manifest.precision != "torch") == has_fast_path
    prompts = options.get("prompts", {})
    for encode, prompt in ((encoder.encode_queries, "query"), (encoder.encode_documents, "passage")):
        actual, expected = encode(TEXTS), reference.encode(TEXTS, prompt=prompts.get(prompt, ""))
        assert compute_cosines(actual, expected).min() > 0.98
        lengths = np.linalg.norm(expected, axis=1) if "similarity_fn_name" in options else 1
        assert np.linalg.norm(actual, axis=1) == pytest.approx(lengths, rel=0.02)


@pytest.mark.parametrize("pooling", ["mean", "cls"])
def test_encoder_widths_not_multiple_of_simd_width_keep_fast_path(tmp_path, empty_cache, pooling):
    # The four-layer TinyBERT's sizes, with a head dimension of 26. Large weights make attention non-uniform.
    sizes = {"hidden_size": 312, "num_attention_heads": 12, "intermediate_size": 1204}
    torch.manual_seed(0)
    AutoModel.from_config(
        AutoConfig.from_pretrained(DEFAULT_PREFILTER_MODEL, initializer_range=0.08, **sizes)
    ).save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(DEFAULT_PREFILTER_MODEL).save_pretrained(tmp_path)
    model_directory = save_encoder(tmp_path / "model", pooling, base_model=str(tmp_path))
    encoder, reference = (
        Encoder(model_directory, device="cpu"),
        SentenceTransformer(str(model_directory), device="cpu"),
    )
    assert encoder.manifest.precision != "torch"
    assert compute_cosines(encoder.encode_documents(TEXTS), reference.encode(TEXTS)).min() > 0.99


def test_encoder_int8_failing_validation_falls_back_to_fp32(tmp_path, empty_cache, monkeypatch):
    monkeypatch.setattr("plait.models.conversion.validation.MIN_AGREEMENT", 0.99999)
    encoder = Encoder(save_encoder(tmp_path / "model"), device="cpu")
    assert encoder.manifest.precision == "fp32"
    unbatched_vectors = np.concatenate([encoder.encode_documents([text]) for text in TEXTS])
    assert np.array_equal(encoder.encode_documents(TEXTS), unbatched_vectors)


@pytest.mark.parametrize("precision", ["int7", "int7x7"])
def test_encoder_seven_bit_precision_passes_validation(empty_cache, monkeypatch, precision):
    monkeypatch.setattr("plait.models.model_types.ModelType.list_precisions", lambda _: [precision])
    assert Encoder(device="cpu").manifest.precision == precision


def test_encoder_local_revision_depends_on_content_and_not_on_path(tmp_path, empty_cache):
    revision = Encoder(save_encoder(tmp_path / "a")).manifest.revision
    assert Encoder(shutil.copytree(tmp_path / "a", tmp_path / "b")).manifest.revision == revision
    assert Encoder(save_encoder(tmp_path / "a", pooling="cls")).manifest.revision != revision


def test_encoder_batched_and_single_texts_give_equal_vectors():
    encoder = Encoder(device="cpu")
    unbatched_vectors = np.concatenate([encoder.encode_documents([text]) for text in TEXTS])
    assert np.array_equal(encoder.encode_documents(TEXTS), unbatched_vectors)
    assert encoder.encode_documents([]).shape == (0, 384)
    with pytest.raises(InputError, match="list of texts"):
        encoder.encode_documents("one text")


def test_conversion_concurrent_processes_convert_once_and_others_import_no_torch(tmp_path, empty_cache):
    script = f"""
import sys, plait
print(plait.Reranker({DEFAULT_PREFILTER_MODEL!r}, device="cpu").score("a", ["b"])[0], "torch" in sys.modules)
"""
    processes = [
        subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) for _ in range(3)
    ]
    scores, has_imported_torch = zip(
        *(process.communicate()[0].split() for process in processes), strict=True
    )
    assert len(set(scores)) == 1
    assert sorted(has_imported_torch) == ["False", "False", "True"]


@pytest.mark.parametrize("name", ["./no/such/directory", "/no/such/directory", "not a name"])
def test_encoder_unknown_model_raises_one_line_model_error(empty_cache, name):
    with pytest.raises(ModelError, match=name) as error:
        Encoder(name)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("name", [DEFAULT_ENCODER, "intfloat/e5-small-v2"])
def test_encoder_ms_marco_passages_match_reference(data, name):
    corpus = open_corpus(data / "msmarco-passage" / "collection.tsv.gz")
    texts = [record.document.text for record in islice(corpus, 0, None, 280)]
    encoder = Encoder(name, device="cpu")
    expected = SentenceTransformer(name, device="cpu").encode(
        texts, batch_size=8, prompt=encoder.document_prompt
    )
    assert compute_cosines(encoder.encode_documents(texts), expected).min() > 0.99


@pytest.mark.parametrize(
    "settings",
    [
        {"truncate_dim": 40},
        {"truncate_dim": 40, "normalize": True},
        {"truncate_dim": 40, "normalize": True, "similarity_fn_name": "dot"},
        {"truncate_dim": 16, "dense_width": 24, "similarity_fn_name": "dot"},
        {"truncate_dim": 1000},
    ],
)
def test_encoder_saved_with_truncate_dim_matches_reference_on_fast_path(tmp_path, empty_cache, settings):
    model_directory = save_encoder(tmp_path / "model", **settings)
    encoder = Encoder(model_directory, device="cpu")
    reference = SentenceTransformer(str(model_directory), device="cpu")
    expected = reference.encode(TEXTS, normalize_embeddings=reference.similarity_fn_name == "cosine")
    actual = encoder.encode_documents(TEXTS)

    assert encoder.manifest.precision != "torch"
    assert actual.shape == expected.shape == (len(TEXTS), encoder.manifest.dimension)
    assert compute_cosines(actual, expected).min() > 0.99
    assert np.linalg.norm(actual, axis=1) == pytest.approx(np.linalg.norm(expected, axis=1), rel=0.02)


def test_encoder_torch_path_applies_document_prompt_to_tokenized_passages(tmp_path, empty_cache):
    model_directory = save_encoder(tmp_path / "model", "weightedmean", prompts={"document": "text: "})
    encoder = Encoder(model_directory, device="cpu")
    [ids] = encoder.tokenizer.tokenize_to_ids([f"text: {TEXTS[0]}"])
    vectors = encoder.encode_passages([encoder.tokenizer.build_text_input(TEXTS[0], ids)])

    assert encoder.manifest.precision == "torch"
    assert np.array_equal(vectors, encoder.encode_documents(TEXTS[:1]))
    assert not np.array_equal(vectors, encoder.encode_queries(TEXTS[:1]))


def test_encoder_as_text_encoder_has_name_and_revision_as_identity():
    encoder = Encoder(device="cpu")

    assert EncoderAdapter(encoder).identity == f"{DEFAULT_ENCODER}@{encoder.manifest.revision}"


def test_conversion_prints_nothing_and_restores_library_settings(tmp_path):
    script = """
import sys, plait
from huggingface_hub.utils import are_progress_bars_disabled, disable_progress_bars
from transformers.utils import logging
disable_progress_bars("application")
logging.set_verbosity_info()
plait.Encoder(sys.argv[1])
assert logging.get_verbosity() == logging.INFO
assert logging.is_progress_bar_enabled() and logging.set_tqdm_hook(None) is None
assert are_progress_bars_disabled("application") and not are_progress_bars_disabled()
"""
    model_directory = save_encoder(tmp_path / "model", "weightedmean")

    assert run_script(script, model_directory, PLAIT_CACHE=tmp_path / "cache") == ("", "")
