"""Behavior that every backend must share."""

import json

import pytest

import plait
from plait.backends import settings
from plait.backends.base import Backend, IndexWriter
from plait.errors import BackendError, InputError, MissingIndexError
from plait.types import Document
from tests.support.fake_models import HashEncoder
from tests.support.helpers import create_corpus, get_counts, get_ids, read_contents, read_stored_documents

UNUSUAL_TEXT = (
    ' "quoted"\\ \x00\x1f\x7f\x85\u2028\ufeff\uffff e\u0301 \u00e9 \u202eאב 雨 👩‍👩‍👧 it\u2019s\r\n\t '
)
UNUSUAL_IDS = [
    "007",
    "7",
    "NA",
    "1e5",
    "a b",
    " a b",
    "A B",
    "a/b?c#d%20",
    "_all",
    "*",
    "a,b",
    "..",
    "a\x00b",
    "a\nb",
]
UNUSUAL_IDS += ["e\u0301", "\u00e9", "雨" * 170, "x" * 512]
METADATA = {
    "nested": {"a": {"b": [{"c": 1}, {"c": "two", "d": [[1, 2], []]}]}},
    "dotted": {"a.b": 1, "a": {"b": 2}, "a.b.c": 3, ".": 4, "a..b": 5, "a.": 6},
    "empty keys": {"": 1, " ": {"": {"": 2}}},
    "empty values": {"list": [], "object": {}, "text": "", "inside": [{}, [], ""], "deep": {"a": {"b": []}}},
    "numbers": {"n": [2**63 - 1, -(2**63), 2**53 + 1, 1e308, 5e-324, 0.1 + 0.2, 1.0, 1, -0.0, True, "1"]},
    "unicode": {"雨 👩‍👩‍👧\x1f\n": UNUSUAL_TEXT},
    "reserved": {"_id": 1, "_source": 2, "passages": [{"vector": 3}], "filters": 4, "error": {"type": "x"}},
    "long": {"value": "é" * 40_000, "k" * 1000: 1},
    "deep": json.loads('{"a":' * 60 + "1" + "}" * 60),
}


@pytest.fixture(scope="module")
def edge_case_index(create_module_index):
    documents = [Document(id, f"text of {id}") for id in UNUSUAL_IDS]
    documents += [Document(name, "text", metadata=metadata) for name, metadata in METADATA.items()]
    documents.append(Document("unusual text", UNUSUAL_TEXT, UNUSUAL_TEXT))
    index = create_module_index(model=HashEncoder())
    return index, {document.id: document for document in documents}, index.ingest(documents)


def test_get_and_search_unusual_ids_and_text_round_trip(edge_case_index):
    index, documents, _ = edge_case_index
    for id in [*UNUSUAL_IDS, "unusual text"]:
        assert index.get(id) == documents[id]
    assert set(UNUSUAL_IDS) < read_stored_documents(index).keys()
    for pipeline in ("bm25", "dense"):
        hits = {hit.id: hit.text for hit in index.search("text", pipeline, limit=100)}
        assert hits.items() > {id: documents[id].text for id in UNUSUAL_IDS}.items()


@pytest.mark.parametrize("case", METADATA)
def test_get_and_search_unusual_metadata_round_trips(edge_case_index, case):
    index, _, report = edge_case_index
    assert [rejection for rejection in report.rejections if rejection.id == case] == []
    [hit] = [hit for hit in index.search("text", "bm25", limit=100) if hit.id == case]
    # As JSON, because 1, 1.0 and True are equal in Python.
    for metadata in (index.get(case).metadata, hit.metadata):
        assert json.dumps(metadata, sort_keys=True) == json.dumps(METADATA[case], sort_keys=True)


def test_ingest_unmappable_metadata_key_is_stored_exactly_or_rejected(create_index):
    index = create_index()
    documents = [Document(key[:1], "text", metadata={key: 1}) for key in ("plain", "a\x00b", "k" * 40_000)]
    report = index.ingest(documents, lexical_only=True)
    rejected = {rejection.id for rejection in report.rejections if "metadata" in rejection.reason}
    assert get_counts(report) == (3 - len(rejected), 0, len(rejected - {"p"}))
    assert [index.get(document.id) for document in documents] == [
        None if document.id in rejected else document for document in documents
    ]


@pytest.mark.parametrize("id", ["absent", "", "x" * 600, "text*"], ids=["plain", "empty", "long", "pattern"])
def test_get_and_delete_unknown_id_match_nothing(edge_case_index, id):
    index, _, report = edge_case_index
    assert index.get(id) is None
    assert index.delete([id]) == 0
    assert index.count() == report.indexed


def test_scan_and_delete_more_than_one_page_cover_all_documents(create_index):
    index = create_index()
    ids = [f"d{number}" for number in range(2100)]
    report = index.ingest([{"id": id, "text": "rain"} for id in ids], lexical_only=True)
    assert get_counts(report) == (2100, 0, 0)
    assert sorted(
        version.id for batch in index.backend.get_active_generation().scan_versions() for version in batch
    ) == sorted(ids)
    assert index.delete([*ids[2:], "d5", "absent"]) == 2098
    assert read_contents(index).keys() == {"d0", "d1"}
    assert get_ids(index.search("rain")) == ["d1", "d0"]


def test_delete_unusual_id_removes_only_that_document(create_index):
    index = create_index()
    index.ingest([Document(id, "text") for id in UNUSUAL_IDS], lexical_only=True)
    for deleted_count, id in enumerate(UNUSUAL_IDS, 1):
        assert index.delete(id) == 1
        assert read_stored_documents(index).keys() == set(UNUSUAL_IDS[deleted_count:])


def test_search_after_write_by_another_instance_returns_the_changes(create_index, backend_options):
    index = create_index(model=HashEncoder())
    index.ingest(create_corpus(3))
    assert len(index.search("rain", "dense")) == 3
    other = plait.Index(index.name, model=HashEncoder(), **backend_options)
    other.ingest([{"id": "d1", "text": "zebra"}])
    other.delete("d2")
    assert get_ids(index.search("zebra", "bm25")) == ["d1"]
    hits = index.search("zebra", "dense")
    assert (get_ids(hits), hits[0].score) == (["d1", "d0"], pytest.approx(1, abs=0.01))


def test_backend_write_methods_exist_only_on_the_writer(create_index):
    index = create_index()
    index.ingest(create_corpus(1), lexical_only=True)
    write_methods = IndexWriter.__abstractmethods__ - Backend.__abstractmethods__
    assert "drop_index" in write_methods
    assert write_methods.isdisjoint(dir(index.backend))
    with index.backend.open_writer() as writer:
        assert isinstance(writer, IndexWriter)
        assert (writer.name, writer.location) == (index.name, index.backend.location)
        assert writer.get_active_generation().name == index.backend.get_active_generation().name


def test_drop_with_pending_rebuild_removes_all_generations(create_index):
    index, other_index = create_index(), create_index()
    for target in (index, other_index):
        target.ingest(create_corpus(9), lexical_only=True)
    assert index.ingest(create_corpus(9), rebuild=True, shard="1/2").waiting
    index.drop()
    assert (index.exists(), index.backend.list_pending_generations(), other_index.count()) == (False, [], 9)
    for operation in (
        index.count,
        lambda: index.get("d1"),
        lambda: index.delete("d1"),
        lambda: index.search("a"),
    ):
        with pytest.raises(MissingIndexError, match="plait ingest"):
            operation()
    index.ingest([{"id": "new", "text": "rain"}], model=HashEncoder())
    assert read_contents(index).keys() == {"new"}


def test_index_later_format_version_raises_and_is_unchanged(create_index, backend_options, monkeypatch):
    index = create_index()
    index.ingest(create_corpus(3), lexical_only=True)
    with monkeypatch.context() as patch:
        patch.setattr(settings, "FORMAT_VERSION", settings.FORMAT_VERSION - 1)
        older_release_index = plait.Index(index.name, **backend_options)
        operations = [
            lambda: older_release_index.search("rain"),
            lambda: older_release_index.ingest(create_corpus(9)),
            lambda: older_release_index.delete("d1"),
        ]
        for operation in [*operations, lambda: older_release_index.ingest(rebuild=True)]:
            with pytest.raises(BackendError, match="later release"):
                operation()
    assert index.count() == 3


@pytest.mark.parametrize("name", ["", "Docs", "../up", "a/b", "*", "a,b", "_all", "-a", "a" * 101])
def test_index_invalid_name_raises_input_error(name, tmp_path):
    with pytest.raises(InputError, match="cannot name an index"):
        plait.Index(name, dir=tmp_path)
