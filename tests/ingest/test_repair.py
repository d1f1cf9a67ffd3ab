"""Documents that were changed through the engine's own API."""

import pytest

from plait.errors import BackendError
from tests.support.helpers import build_reference_contents, get_counts, get_ids, read_contents, send_request

RECORDS = [
    {"id": "1", "text": "rain", "private": True},
    {"id": "2", "text": "rain and fog", "private": True},
    {"id": "3", "text": "rain and sun", "private": False},
]


@pytest.fixture
def update_document(direct_index, url, encoder):
    direct_index.ingest(RECORDS, model=encoder)

    def update_document(id, fields):
        if "error" in send_request(
            url, "POST", f"/{direct_index.name}/_update/{id}?refresh=true", {"doc": fields}
        ):
            # Elasticsearch 9.5 refuses `_update` here. Writing `_source` back, as `_reindex` does, is alike.
            source = send_request(url, "GET", f"/{direct_index.name}/_doc/{id}")["_source"]
            merged = source | fields | {"metadata": source["metadata"] | fields.get("metadata", {})}
            assert (
                send_request(url, "PUT", f"/{direct_index.name}/_doc/{id}?refresh=true", merged)["result"]
                == "updated"
            )

    return update_document


@pytest.mark.parametrize(
    "filter",
    [
        {"private": {"ne": True}},
        {"private": {"nin": [True]}},
        {"not": {"private": True}},
        {"or": [{"private": False}, {"private": {"exists": False}}]},
    ],
)
def test_negated_filter_after_engine_update_admits_no_excluded_document(
    direct_index, update_document, filter
):
    update_document("1", {"metadata": {"note": "x"}})
    assert get_ids(direct_index.search("rain", "rrf(bm25, dense)", filter=filter)) == ["3"]


def test_ingest_after_engine_update_restores_the_source_version(
    direct_index, update_document, encoder, tmp_path
):
    update_document("1", {"metadata": {"note": "x"}})
    update_document("2", {"unrelated": 1})
    report = direct_index.ingest(RECORDS)
    assert (get_counts(report), report.repaired) == ((1, 2, 0), 2)
    assert read_contents(direct_index) == build_reference_contents(tmp_path, RECORDS, model=encoder)
    assert sorted(get_ids(direct_index.search("rain", "dense", filter={"private": True}))) == ["1", "2"]
    assert direct_index.ingest(RECORDS).repaired == 0


@pytest.mark.parametrize("rebuild", [False, True], ids=["update", "rebuild"])
def test_ingest_of_other_source_repairs_from_stored_content(
    direct_index, update_document, encoder, tmp_path, rebuild
):
    update_document("1", {"text": "zebra", "metadata": {"private": False}})
    direct_index.ingest(RECORDS[2:], rebuild=rebuild)
    expected = [{"id": "1", "text": "zebra", "private": False}, *RECORDS[1:]]
    assert read_contents(direct_index) == build_reference_contents(tmp_path, expected, model=encoder)
    assert get_ids(direct_index.search("zebra", "dense", filter={"private": {"ne": True}})) == ["1", "3"]


def test_document_written_by_another_tool_is_reported_then_adopted(direct_index, update_document, url):
    send_request(url, "PUT", f"/{direct_index.name}/_doc/9?refresh=true", {"text": "zebra"})
    with pytest.raises(BackendError, match="repair"):
        direct_index.search(filter={})
    assert direct_index.ingest(RECORDS).repaired == 1
    assert direct_index.search("zebra", "dense")[0].id == direct_index.search("zebra", "bm25")[0].id == "9"
