import pytest

import plait
from plait.errors import BackendError, UnsupportedError
from plait.eval.publish import publish
from plait.kibana.publish import RESULT_INDEXES, create_result_indexes
from tests.eval.fruit_collection import DOCUMENTS, QRELS, RUN, evaluate_systems
from tests.support.helpers import send_request


def read_rows(index, kind, *fields):
    response = index.backend.client.request_with_retry(
        "POST", f"/{index.name}-plait-{kind}/_search", {"size": 100}
    )
    return {tuple(hit["_source"].get(field) for field in fields) for hit in response["hits"]["hits"]}


def test_publish_rows_contain_report_values(index, url):
    published = publish(evaluate_systems(index), index)
    assert list(published.rows.values()) == [5, 8, 2, 4]
    assert read_rows(index, "runs", "system", "query", "rank", "document", "grade") == {
        ("bm25", "apple", 1, "apple", 2),
        ("bm25", "green", 1, "lime", 1),
        ("saved", "apple", 1, "lime", None),
        ("saved", "apple", 2, "apple", 2),
        ("saved", "green", 1, "cherry", None),
    }
    assert read_rows(index, "queries", "system", "query_id", "measure", "value", "delta") >= {
        ("bm25", "q1", "RR@10", 1, None),
        ("saved", "q1", "RR@10", 0.5, -0.5),
        ("saved", "q2", "R@10", 0, -0.5),
    }
    assert read_rows(index, "misses", "query_id", "document") == {("q1", "cherry"), ("q2", "pear")}
    assert ("pear", "not in the index") in read_rows(index, "misses", "document", "cause")
    assert read_rows(index, "scores", "evaluation", "system", "measure", "mean", "delta", "losses") >= {
        (published.evaluation, "bm25", "RR@10", 1, None, None),
        (published.evaluation, "saved", "RR@10", 0.25, -0.75, 2),
    }
    for result_index in RESULT_INDEXES:
        hits = send_request(url, "GET", f"/{result_index.get_alias(index.name)}/_search")["hits"]["hits"]
        assert {field for hit in hits for field in hit["_source"]} == result_index.field_types.keys()


def test_publish_after_corpus_drop_appends_evaluation(index):
    first = publish(evaluate_systems(index), index)
    assert index.count() == 3
    index.drop()
    # Without queries, and with a name too long to be a keyword.
    second = publish(plait.evaluate(None, None, QRELS, {"é" * 20_000: RUN}), index)
    assert first.evaluation < second.evaluation
    assert read_rows(index, "scores", "evaluation") == {(first.evaluation,), (second.evaluation,)}


@pytest.mark.parametrize("conflict", ["name", "alias"])
def test_publish_name_of_foreign_index_changes_nothing(index, conflict):
    request, alias = index.backend.client.request_with_retry, f"{index.name}-plait-scores"
    foreign_name, aliases = (
        (f"{alias}-1", {}) if conflict == "name" else (f"{index.name}-foreign", {alias: {}})
    )
    request("PUT", f"/{foreign_name}", {"aliases": aliases})
    before = request("GET", f"/{index.name}*")
    with pytest.raises(BackendError, match="not made by Plait"):
        publish(evaluate_systems(index), index)
    assert request("GET", f"/{index.name}*") == before


def test_create_result_indexes_alias_removed_raises_backend_error(index, url):
    create_result_indexes(index)
    alias = f"{index.name}-plait-scores"
    send_request(url, "DELETE", f"/{alias}-1/_alias/{alias}")
    with pytest.raises(BackendError, match="without the alias"):
        create_result_indexes(index)


@pytest.mark.parametrize("suffix", ["", "-app"])
def test_publish_index_name_matching_data_stream_template_appends(name, url, suffix, tmp_path):
    template = {"index_patterns": [f"{name}-*-*"], "data_stream": {}, "priority": 7}
    assert send_request(url, "PUT", f"/_index_template/{name}", template) == {"acknowledged": True}
    try:
        index = plait.Index(name + suffix, url, dir=tmp_path)
        index.ingest(DOCUMENTS, lexical_only=True)
        first = publish(evaluate_systems(index), index)
        index.ingest(DOCUMENTS, rebuild=True, analyzer="standard")
        second = publish(evaluate_systems(index), index)
        index.drop()
        assert read_rows(index, "scores", "evaluation") == {(first.evaluation,), (second.evaluation,)}
        assert send_request(url, "GET", f"/*{name}*/_alias") == {
            f"plait~{alias}-1": {"aliases": {alias: {}}} for alias in first.rows
        }
    finally:
        send_request(url, "DELETE", f"/_index_template/{name}")


def test_publish_format_1_result_index_is_appended_to(index, url):
    alias = f"{index.name}-plait-scores"
    mappings = {"dynamic": False, "_meta": {"plait": {"evaluations_of": index.name, "kind": "scores"}}}
    send_request(url, "PUT", f"/{alias}-1", {"aliases": {alias: {}}, "mappings": mappings})
    send_request(url, "PUT", f"/{alias}/_doc/1", {"evaluation": "earlier"})
    published = publish(evaluate_systems(index), index)
    assert read_rows(index, "scores", "evaluation") == {("earlier",), (published.evaluation,)}


def test_publish_embedded_index_raises_unsupported_error(tmp_path):
    with pytest.raises(UnsupportedError):
        publish(plait.evaluate(None, None, QRELS, {"saved": RUN}), plait.Index(dir=tmp_path))
