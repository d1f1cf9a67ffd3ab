"""Models, supplied vectors and the settings of a new index."""

import numpy as np
import pytest

import plait
from plait.errors import BackendError, InputError, ModelError, UnsupportedError
from plait.ingest.keywords import IngestKeywords
from tests.support.fake_models import HashEncoder
from tests.support.helpers import (
    CountingEncoder,
    create_corpus,
    get_counts,
    get_ids,
    read_contents,
    read_stored_documents,
    run_python,
    send_request,
)

TEXTS = ["Clouds release rain when droplets grow heavy.", "Bread rises because yeast makes gas."]
SAME_DIMENSION = "intfloat/e5-small-v2"


def create_records(vectors):
    return [
        {"id": f"d{position}", "text": TEXTS[position % 2], "vector": vector}
        for position, vector in enumerate(vectors)
    ]


def test_ingest_with_supplied_vectors_indexes_them_without_embedding(create_index, encoder):
    index = create_index(model=encoder)
    vectors = [vector * 7 for vector in encoder.encode_queries(["one", "two"])]
    encoder.texts.clear()
    report = index.ingest(create_records([*vectors, np.zeros(16), np.ones(15), np.full(16, 1e6)]))
    assert (get_counts(report), report.embedded, encoder.texts) == ((2, 0, 3), 0, [])
    assert [index.search(query, "dense")[0].id for query in ("one", "two")] == ["d0", "d1"]
    assert get_counts(index.ingest(create_records(vectors))) == (0, 2, 0)
    assert get_counts(index.ingest(create_records(vectors[::-1]))) == (2, 0, 0)
    index.ingest(rebuild=True, analyzer="standard")
    best = index.search("one", "dense")[0]
    assert (best.id, best.score) == ("d1", pytest.approx(1, abs=0.01))
    assert index.ingest(create_records(vectors), ignore_vectors=True).embedded == 2
    assert index.search(TEXTS[0], "dense")[0].score == pytest.approx(1, abs=0.01)


def test_ingest_with_vectors_of_unnamed_other_model_raises(tmp_path):
    index = plait.Index(dir=tmp_path)
    for foreign in (plait.Encoder(SAME_DIMENSION).encode_documents(TEXTS), np.ones((2, 8))):
        with pytest.raises(InputError, match="was not made by"):
            index.ingest(create_records(foreign))
    # An unusable first vector says nothing about the model.
    report = index.ingest(create_records([np.zeros(384), plait.Encoder().encode_documents(TEXTS)[1]]))
    assert (get_counts(report), report.embedded) == ((1, 0, 1), 0)


def test_index_with_other_model_of_equal_dimension_raises(create_index, backend_options):
    index = create_index()
    index.ingest(TEXTS)
    before = read_contents(index)
    for model in (SAME_DIMENSION, HashEncoder()):
        other = plait.Index(index.name, model=model, **backend_options)
        with pytest.raises(ModelError, match="rebuild"):
            other.ingest(["Something new."])
        with pytest.raises(ModelError, match="all-MiniLM-L6-v2"):
            other.search("rain", "dense")
    assert read_contents(index) == before


def test_ingest_with_other_custom_encoder_raises(create_index, backend_options, encoder):
    index = create_index(model=encoder)
    index.ingest(create_corpus(3))
    before = read_contents(index)

    class Wider(HashEncoder):
        def encode_documents(self, texts):
            return np.ones((len(texts), 32))

    for model, expected_text in (
        (None, "hash-16"),
        (CountingEncoder("version-2"), "version-2"),
        (Wider(), "32 dimensions"),
    ):
        with pytest.raises(ModelError, match=expected_text):
            plait.Index(index.name, model=model, **backend_options).ingest(create_corpus(4))
    assert read_contents(index) == before
    assert plait.Index(index.name, **backend_options).search("title", "bm25")


def test_ingest_with_lexical_only_loads_no_model(create_index, backend_options, tmp_path):
    index = create_index()
    script = f"""
import sys, plait
index = plait.Index({index.name!r}, **{ {name: str(value) for name, value in backend_options.items()} })
index.ingest(["rain"], lexical_only=True)
index.ingest(["more rain"], rebuild=True)
print(len(index.search("rain")), {{"torch", "transformers", "onnxruntime"}} & sys.modules.keys())
"""
    process = run_python("-c", script, PLAIT_CACHE=str(tmp_path / "cache"), HF_HUB_OFFLINE="1")
    assert (process.stdout, (tmp_path / "cache").exists()) == ("2 set()\n", False), process.stderr


def test_ingest_with_changed_setting_requires_rebuild(create_index, encoder):
    index = create_index(model=encoder)
    index.ingest([{"id": "a", "text": "Die alten Häuser"}], analyzer="German", passage_tokens=2)
    index.ingest([{"id": "b", "text": "Ein Haus am See"}])
    assert sorted(get_ids(index.search("haus", "bm25"))) == ["a", "b"]
    for option, value in (("analyzer", "english"), ("passage_tokens", 50)):
        with pytest.raises(InputError, match=f"{option}.*rebuild=True"):
            index.ingest(create_corpus(1), **{option: value})
    index.ingest(rebuild=True, analyzer="standard")
    assert get_ids(index.search("haus", "bm25")) == ["b"]
    assert [len(setting.spans) for setting in read_stored_documents(index).values()] == [2, 2]


def test_ingest_into_empty_index_adopts_new_settings(create_index, encoder):
    index = create_index()
    assert get_counts(index.ingest([{"id": "a", "text": ""}], lexical_only=True)) == (0, 0, 1)
    index.ingest(create_corpus(2), model=encoder)
    assert len(index.search("rain", "dense")) == 2


@pytest.mark.parametrize(
    "option", [{"k1": -1}, {"b": 2}, {"shard": "3/2"}, {"passage_tokens": -1}, {"prun": 1}]
)
def test_ingest_with_invalid_option_names_it(option, tmp_path):
    with pytest.raises(InputError, match=next(iter(option))):
        plait.Index(dir=tmp_path, model=HashEncoder()).ingest(create_corpus(1), **option)


def test_ingest_with_three_shards_ranks_like_one(direct_index, url, encoder):
    direct_index.ingest(create_corpus(30), model=encoder, shards=3, replicas=0)
    [index_info] = send_request(url, "GET", f"/{direct_index.name}/_settings").values()
    assert [
        index_info["settings"]["index"][f"number_of_{setting}"] for setting in ("shards", "replicas")
    ] == [
        "3",
        "0",
    ]
    sharded = read_contents(direct_index), list(direct_index.run(["rain violin"], "bm25"))
    direct_index.ingest(rebuild=True, shards=1)
    assert (read_contents(direct_index), list(direct_index.run(["rain violin"], "bm25"))) == sharded


def test_ingest_with_k1_and_b_changes_bm25_scores(direct_index):
    direct_index.ingest(
        [{"id": "long", "text": "rain rain rain snow"}, {"id": "short", "text": "rain"}],
        lexical_only=True,
        k1=0.9,
        b=0.4,
    )
    scores = {hit.id: hit.score for hit in direct_index.search("rain")}

    def compute_saturation(count, length):
        return count / (count + 0.9 * (1 - 0.4 + 0.4 * length / 2.5))

    assert scores["long"] / scores["short"] == pytest.approx(
        compute_saturation(3, 4) / compute_saturation(1, 1), rel=1e-4
    )


def test_ingest_with_custom_analyzer_matches_synonyms(direct_index):
    analysis = {
        "filter": {"same": {"type": "synonym_graph", "synonyms": ["tv, television"]}},
        "analyzer": {
            "plait": {"tokenizer": "standard", "filter": ["lowercase", "asciifolding"]},
            "plait_search": {"tokenizer": "standard", "filter": ["lowercase", "same"]},
        },
    }
    direct_index.ingest(
        [{"id": "a", "text": "Télévision"}, {"id": "b", "text": "radio"}],
        lexical_only=True,
        analyzer=analysis,
    )
    assert get_ids(direct_index.search("TV")) == ["a"]
    assert get_counts(direct_index.ingest(["wireless"], analyzer=analysis)) == (1, 0, 0)


def test_ingest_with_int8_quantization_maps_and_finds_vectors(direct_index, url, encoder):
    direct_index.ingest(create_corpus(30), model=encoder, quantization="int8")
    mapping = str(send_request(url, "GET", f"/{direct_index.name}/_mapping"))
    assert "int8_hnsw" in mapping or "'sq'" in mapping
    record = create_corpus(30)[7]
    assert direct_index.search(f"{record['title']} {record['text']}", "dense")[0].id == "d7"


def test_ingest_with_unsupported_setting_creates_no_index(direct_index):
    with pytest.raises(UnsupportedError, match="int2"):
        direct_index.ingest(create_corpus(1), lexical_only=True, quantization="int2")
    with pytest.raises(BackendError, match="klingon"):
        direct_index.ingest(create_corpus(1), lexical_only=True, analyzer="klingon")
    assert not direct_index.exists()


def test_ingest_keywords_have_the_names_and_types_of_the_options():
    assert IngestKeywords.__annotations__ == plait.IngestOptions.__annotations__
