"""`Index.update_metadata` and `plait update`."""

import json
from concurrent.futures import ThreadPoolExecutor

import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

import plait
from plait.ingest import metadata_update
from plait.ingest.merge_patch import apply_merge_patch
from tests.support.format1 import get_format_version, ingest_as_format1
from tests.support.helpers import (
    CountingEncoder,
    get_ids,
    read_contents,
    read_stored_documents,
    run_plait,
    write_jsonl,
)

RECORDS = [
    {"id": "a", "title": "Rain", "text": "rain falls", "views": 1, "author": {"name": "Ann", "age": 30}},
    {"id": "b", "text": "fog lifts", "views": 2, "draft": True},
    {"id": "c", "text": "sun shines", "vector": [0.123456] * 16},
]


def get_counts(report):
    assert report.read == report.updated + report.unchanged + report.rejected
    return report.updated, report.unchanged, report.rejected


def read_all_but_metadata(index):
    return {
        id: (*contents[:2], *contents[3:], read_stored_documents(index)[id].version.source)
        for id, contents in read_contents(index).items()
    }


@pytest.fixture
def embedded_index(tmp_path, encoder):
    index = plait.Index("docs", dir=tmp_path, model=encoder)
    index.ingest(RECORDS)
    return index


@pytest.fixture
def cluster_index(direct_index, encoder):
    direct_index.ingest(RECORDS, model=encoder)
    return direct_index


@pytest.mark.parametrize("format_version", [1, 2])
def test_update_metadata_merges_and_keeps_everything_else(
    create_index, backend_options, encoder, format_version
):
    index = create_index(model=encoder)
    (ingest_as_format1 if format_version == 1 else plait.Index.ingest)(index, RECORDS, source_name="weather")
    expected = read_all_but_metadata(index)
    # This instance has no encoder, and could not load the one that the index records.
    report = plait.Index(index.name, **backend_options).update_metadata(
        {"a": {"views": 9, "author": {"age": None}}, "b": {"views": 2}, "c": {"views": 7}, "x": {"views": 1}}
    )
    assert get_counts(report) == (2, 1, 1)
    assert (report.rejections[0].id, report.rejections_file) == ("x", None)
    assert index.get("a").metadata == {"views": 9, "author": {"name": "Ann"}}
    assert (read_all_but_metadata(index), get_format_version(index)) == (expected, format_version)
    assert sorted(get_ids(index.search("rain", "dense", filter={"views": {"gt": 5}}))) == ["a", "c"]
    assert index.ingest(rebuild=True).embedded == 0
    assert index.get("c").metadata == {"views": 7}
    assert index.ingest(RECORDS, source_name="weather").embedded == 0
    assert (index.get("a").metadata["views"], read_all_but_metadata(index)) == (1, expected)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ("text", "expected an object"),
        ({"views": float("nan")}, "JSON cannot represent"),
        ({"views": {"daily": object()}}, "in 'views', a value of type object"),
        ({"views": "\ud800"}, "not valid UTF-8"),
        ({"title": "New", "views": 5}, "changes only metadata"),
    ],
)
def test_update_metadata_invalid_patch_is_rejected_whole(embedded_index, changes, reason):
    report = embedded_index.update_metadata({"a": changes, "b": {"views": 5}})
    assert get_counts(report) == (1, 0, 1)
    assert reason in report.rejections[0].reason
    assert embedded_index.get("a").metadata["views"] == 1


def test_update_metadata_repeated_id_applies_rows_in_order(create_index, monkeypatch):
    monkeypatch.setattr(metadata_update, "_BATCH_RECORD_COUNT", 2)
    index = create_index()
    index.ingest(RECORDS, lexical_only=True)
    rows = [{"id": "b", "p": 1}, {"id": "b", "q": 1}, {"id": "b", "p": True}, {"id": "b", "q": 1}]
    assert get_counts(index.update_metadata(rows)) == (3, 1, 0)
    assert index.get("b").metadata["p"] is True
    assert index.get("b").metadata == {"views": 2, "draft": True, "p": True, "q": 1}


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", None])
def test_update_metadata_empty_table_cell_changes_nothing(embedded_index, tmp_path, suffix):
    source = frame = pandas.DataFrame({"Doc ID": ["a", "b"], "views": [None, "8"], "tag": ["new", None]})
    if suffix == ".parquet":
        frame.to_parquet(source := tmp_path / "updates.parquet")
    elif suffix:
        frame.to_csv(source := tmp_path / f"updates{suffix}", sep="," if suffix == ".csv" else "\t")
    assert get_counts(embedded_index.update_metadata(source)) == (2, 0, 0)
    assert embedded_index.get("a").metadata == {"views": 1, "author": RECORDS[0]["author"], "tag": "new"}
    assert embedded_index.get("b").metadata == {"views": "8", "draft": True}


def test_update_command_reports_rejections_by_location(embedded_index, tmp_path):
    records = [
        {"id": "a", "metadata": {"views": None, "summary": "short"}},
        "{broken",
        {"id": "x", "views": 3},
        {"id": "b", "body": "new text"},
        {"views": 4},
    ]
    file = write_jsonl(tmp_path / "updates.jsonl", records)
    result = run_plait("update", file, "--index", "docs", "--dir", tmp_path, "--json")
    report = json.loads(result.stdout)
    assert (result.returncode != 0, report["read"], report["updated"]) == (True, 5, 1)
    with open(report["rejections_file"]) as lines:
        assert [json.loads(line)["place"] for line in lines] == [f"{file}:{line}" for line in (2, 3, 4, 5)]
    assert embedded_index.get("a").metadata == {"author": RECORDS[0]["author"], "summary": "short"}
    assert "body" not in embedded_index.get("b").metadata


def test_update_metadata_file_without_id_column_is_refused(embedded_index, tmp_path):
    (file := tmp_path / "updates.csv").write_text("product,summary\na,short\n")
    with pytest.raises(plait.InputError, match="id column among 'product', 'summary'"):
        embedded_index.update_metadata(file)
    report = embedded_index.update_metadata(file, columns=plait.Columns(id="product", text="text"))
    assert (report.updated, embedded_index.get("a").metadata["summary"]) == (1, "short")


def test_update_metadata_natural_key_column_matches_only_its_product(embedded_index, tmp_path):
    embedded_index.ingest([{"sku": "KX-1", "text": "kettle"}])
    embedded_index.ingest([{"id": "7", "sku": "KX-2", "text": "toaster"}])
    (file := tmp_path / "prices.csv").write_text("SKU,price\nKX-1,20\n7,30\n")
    assert get_counts(embedded_index.update_metadata(file)) == (1, 0, 1)
    assert embedded_index.get("KX-1").metadata["price"] == "20"
    assert embedded_index.get("7").metadata == {"sku": "KX-2"}


def test_update_metadata_missing_index_creates_nothing(tmp_path):
    with pytest.raises(plait.MissingIndexError):
        plait.Index(dir=tmp_path).update_metadata({"a": {"views": 1}})
    assert not any(tmp_path.iterdir())


def test_repeated_updates_and_ingests_do_not_grow_the_vector_file(embedded_index, tmp_path):
    [vector_file] = tmp_path.glob("docs/*/vectors.f32")
    expected_size, expected_hits = vector_file.stat().st_size, get_ids(embedded_index.search("rain", "dense"))
    for views in range(10, 13):
        embedded_index.update_metadata({id: {"views": views} for id in "abc"})
    embedded_index.ingest([record | {"year": 2020} for record in RECORDS])
    assert vector_file.stat().st_size == expected_size
    assert get_ids(embedded_index.search("rain", "dense")) == expected_hits


def test_concurrent_updates_of_different_keys_all_remain(cluster_index):
    with ThreadPoolExecutor(6) as pool:
        reports = pool.map(lambda number: cluster_index.update_metadata({"c": {f"k{number}": 1}}), range(12))
        assert [get_counts(report) for report in reports] == [(1, 0, 0)] * 12
    assert cluster_index.get("c").metadata == {f"k{number}": 1 for number in range(12)}


def test_update_racing_with_delete_and_ingest_restores_neither_document(cluster_index, monkeypatch):
    def write_after_first_read(*arguments):
        monkeypatch.undo()
        cluster_index.delete("a")
        cluster_index.ingest([{"id": "b", "text": "new text"}])
        return apply_merge_patch(*arguments)

    monkeypatch.setattr(metadata_update, "apply_merge_patch", write_after_first_read)
    assert get_counts(cluster_index.update_metadata({"a": {"views": 5}, "b": {"views": 5}})) == (1, 0, 1)
    assert cluster_index.get("a") is None
    assert cluster_index.get("b") == plait.Document("b", "new text", metadata={"views": 5})


def test_update_while_rebuild_copies_is_kept(cluster_index):
    class UpdatingEncoder(CountingEncoder):
        def encode_documents(self, texts):
            # The rebuild has read the document, and has not yet written its copy.
            if any("fog" in text for text in texts) and cluster_index.get("b").metadata["views"] == 2:
                cluster_index.update_metadata({"b": {"views": 50}})
            return super().encode_documents(texts)

    assert cluster_index.ingest(rebuild=True, model=UpdatingEncoder("other"), ignore_vectors=True).live
    assert cluster_index.get("b").metadata == {"views": 50, "draft": True}


def test_update_between_rebuild_partitions_keeps_the_new_text(create_index):
    index = create_index()
    index.ingest([{"id": number, "text": "old"} for number in range(10)], lexical_only=True)
    records = [{"id": number, "text": "new"} for number in range(10)]
    index.ingest(records, rebuild=True, shard="1/2")
    index.update_metadata({number: {"views": 5} for number in range(10)})
    assert index.ingest(records, rebuild=True, shard="2/2").live
    documents = read_stored_documents(index).values()
    assert {document.text for document in documents} == {"new"}
    assert [document.metadata for document in documents] == [{"views": 5}] * 10


def test_update_while_rebuild_reads_its_source_is_kept(cluster_index):
    def generate_records():
        yield RECORDS[0] | {"text": "new text", "year": 2020}
        cluster_index.update_metadata({"a": {"views": 50}, "b": {"draft": None}})
        cluster_index.update_metadata({"a": {"author": {"age": 31}}})
        yield RECORDS[1]

    assert cluster_index.ingest(generate_records(), rebuild=True).live
    expected_metadata = {"views": 50, "year": 2020, "author": {"name": "Ann", "age": 31}}
    assert cluster_index.get("a") == plait.Document("a", "new text", "Rain", expected_metadata)
    assert cluster_index.get("b").metadata == {"views": 2}
    assert cluster_index.ingest(RECORDS[1:2], rebuild=True).embedded == 0
    assert cluster_index.get("b").metadata == {"views": 2, "draft": True}


_PATCHES = st.dictionaries(
    st.sampled_from("abc"),
    st.recursive(st.none() | st.integers(), lambda values: st.dictionaries(st.sampled_from("abc"), values)),
)


@given(_PATCHES, _PATCHES)
def test_apply_merge_patch_is_idempotent_and_keeps_other_keys(initial_changes, changes):
    target = apply_merge_patch({}, initial_changes)
    serialized_target, merged = json.dumps(target), apply_merge_patch(target, changes)
    assert apply_merge_patch(merged, changes) == merged
    assert all(merged[key] == target[key] for key in target.keys() - changes.keys())
    assert "null" not in json.dumps(merged)
    assert json.dumps(target) == serialized_target
