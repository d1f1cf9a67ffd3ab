import json
import random

import pytest

import plait
from plait.errors import InputError
from tests.support.fake_models import HashReranker

TOPIC_COUNT = 60
TRAINING_QUERY_COUNT = 40


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    """Each topic's documents have the same text, and the relevant one has by far the most views."""
    generator, documents, queries, qrels = random.Random(0), [], {}, {}
    for topic in map(str, range(TOPIC_COUNT)):
        relevant_number = generator.randrange(8)
        queries[topic], qrels[topic] = f"about subject{topic}x", {f"{topic}-{relevant_number}": 1}
        for number in range(8):
            metadata = {
                "views": generator.randrange(100) + 5000 * (number == relevant_number),
                "published": f"20{generator.randrange(10, 25)}-01-01",
                "brand": "Acme",
                "sku": f"SKU-{topic}-{number}",
            }
            documents.append(plait.Document(f"{topic}-{number}", f"subject{topic}x", metadata=metadata))
    index = plait.Index(dir=tmp_path_factory.mktemp("index"), reranker=HashReranker())
    index.ingest(documents, lexical_only=True)
    return index, list(queries.items()), qrels


@pytest.fixture(autouse=True)
def use_small_grid(monkeypatch):
    monkeypatch.setattr("plait.tuning.search_space.RERANK_OPTIONS", {"depth": (10,), "keep": (None,)})


@pytest.mark.parametrize(
    ("fields", "expected_fields"), [(None, ["published", "views"]), (["views"], ["views"])]
)
def test_tune_ltr_learns_from_popularity_field(collection, tmp_path, fields, expected_fields):
    index, queries, qrels = collection
    path, training_queries = tmp_path / "ltr.json", dict(queries[:TRAINING_QUERY_COUNT])
    try:
        plait.tune(index, training_queries, qrels, ltr=path, ltr_fields=fields, save=True)
        assert json.loads(path.read_text())["fields"] == expected_fields
        test_queries = dict(queries[TRAINING_QUERY_COUNT:])
        test_qrels = {id: qrels[id] for id in test_queries}
        means = plait.evaluate(index, test_queries, test_qrels, ["bm25", "default"], measures=["P@1"]).means
        assert means["bm25"]["P@1"] < 0.5
        assert means["default"]["P@1"] == 1
        assert index.search("sku75")[0].id == "7-5"
    finally:
        index.save_default(None)


def test_tune_ltr_without_fields_writes_format_1(collection, tmp_path):
    index, queries, qrels = collection
    plait.tune(index, dict(queries), qrels, ltr=tmp_path / "ltr.json", ltr_fields=[], max_queries=10)
    assert json.loads((tmp_path / "ltr.json").read_text())["format"] == 1


@pytest.mark.parametrize("field", ["viewz", "brand"])
def test_tune_invalid_ltr_field_raises_input_error(collection, tmp_path, field):
    index, queries, qrels = collection
    with pytest.raises(InputError, match=field):
        plait.tune(index, dict(queries), qrels, ltr=tmp_path / "ltr.json", ltr_fields=[field])
