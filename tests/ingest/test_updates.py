"""Running again: what is skipped, replaced, rejected and pruned."""

import gzip
import json
from pathlib import Path

import pytest

from plait.errors import InputError
from tests.support.helpers import (
    build_reference_contents,
    create_corpus,
    get_counts,
    get_ids,
    read_contents,
    write_jsonl,
)

pytestmark = pytest.mark.usefixtures("small_batches")


@pytest.fixture
def index(create_index, encoder):
    return create_index(model=encoder)


def test_ingest_on_second_run_embeds_only_changes(index, encoder, tmp_path):
    first = index.ingest(create_corpus(30))
    assert (get_counts(first), first.embedded, len(encoder.texts)) == ((30, 0, 0), 32, 32)
    encoder.texts.clear()
    again = index.ingest(create_corpus(30))
    assert (get_counts(again), again.embedded, encoder.texts) == ((0, 30, 0), 0, [])

    records = create_corpus(31)
    records[0]["text"] = "zebra"
    records[1]["title"] = "Okapi"
    records[20]["number"] = "twenty"
    changed = index.ingest(records)
    assert (get_counts(changed), changed.embedded) == ((4, 27, 0), 3)
    assert sorted(encoder.texts) == sorted(
        f"{records[position]['title']} {records[position]['text']}" for position in (0, 1, 30)
    )
    assert read_contents(index) == build_reference_contents(tmp_path, records, model=encoder)
    assert get_ids(index.search("zebra", "bm25")) == ["d0"]
    assert get_ids(index.search("rain", "dense", filter={"number": "twenty"})) == ["d20"]
    assert index.search("rain", "dense", filter={"number": 20}) == []


def test_ingest_with_duplicate_id_keeps_first_record(index):
    records = [*create_corpus(25), {"id": "d1", "text": "later"}, create_corpus(25)[24]]
    for expected in ((25, 0, 2), (0, 25, 2)):
        report = index.ingest(records)
        assert get_counts(report) == expected
        assert [(rejection.place, rejection.id) for rejection in report.rejections] == [
            ("item 26", "d1"),
            ("item 27", "d24"),
        ]
        assert "item 2" in report.rejections[0].reason
        assert index.get("d1").text == records[1]["text"]


def test_ingest_with_invalid_records_rejects_only_those(index, tmp_path):
    lines = [
        {"id": "number", "text": "rain", "year": 2020},
        {"id": "é" * 300, "text": "an id of 600 bytes"},
        {"id": "empty", "text": " "},
        '{"id": "broken", "text": ',
        {"id": "huge", "text": "a " * 2_500_001},
        {"id": "word", "text": "rain", "year": "unknown"},
        {"id": "object", "text": "rain", "year": {"from": 2020}},
    ]
    file = write_jsonl(tmp_path / "corpus.jsonl", lines)
    report = index.ingest(file)
    assert get_counts(report) == (3, 0, 4)
    logged = [json.loads(line) for line in Path(report.rejections_file).read_text().splitlines()]
    for rejection, (line, reason) in zip(
        logged, enumerate(["512 bytes", "no text", "JSON", "split it"], 2), strict=True
    ):
        assert (rejection["place"], reason in rejection["reason"]) == (f"{file}:{line}", True)
    years = {id: index.get(id).metadata["year"] for id in read_contents(index)}
    assert years == {"number": 2020, "word": "unknown", "object": {"from": 2020}}
    assert get_ids(index.search("rain", "bm25", filter={"year": {"gte": 2000}})) == ["number"]


def test_ingest_with_5000_metadata_keys_keeps_all_filterable(create_index):
    index = create_index()
    records = [{"id": f"d{n}", "text": "rain", **{f"key{n}-{k}": k for k in range(50)}} for n in range(100)]
    records.append({"id": "wide", "text": "rain", **{f"wide{k}": k for k in range(5000)}})
    assert get_counts(index.ingest(records, lexical_only=True)) == (101, 0, 0)
    assert get_ids(index.search("rain", filter={"key99-49": 49})) == ["d99"]
    assert get_ids(index.search("rain", filter={"wide4999": {"gt": 4998}})) == ["wide"]


def test_ingest_with_150_rejections_logs_all_and_reports_100(index, tmp_path):
    report = index.ingest([{"id": "same", "text": "rain"}] * 151, rejections=tmp_path / "new" / "bad.jsonl")
    assert (get_counts(report), len(report.rejections)) == ((1, 0, 150), 100)
    assert len((tmp_path / "new" / "bad.jsonl").read_text().splitlines()) == 150


def test_ingest_with_source_as_rejections_file_raises(index, tmp_path):
    file = write_jsonl(tmp_path / "corpus.jsonl", create_corpus(2) * 2)
    with pytest.raises(InputError, match="overwrite"):
        index.ingest(file, rejections=file)
    assert len(file.read_text().splitlines()) == 4


@pytest.mark.parametrize(
    "options", [{"prune": True}, {"prune": True, "rebuild": True}], ids=["prune", "rebuild"]
)
def test_prune_with_rejected_update_keeps_old_version(index, options):
    index.ingest(create_corpus(3), source_name="a")
    before = read_contents(index)
    updates = [create_corpus(3)[0], {"id": "d1", "text": ""}, {"id": "d2", "text": "rain", "vector": [1, 2]}]
    report = index.ingest(updates, source_name="a", **options)
    assert (report.rejected, report.pruned, report.refused) == (2, 0, None)
    assert read_contents(index) == before


def test_prune_with_several_sources_deletes_only_from_named_one(index, tmp_path):
    records = create_corpus(30)
    first, second = (
        write_jsonl(tmp_path / "a.jsonl", records[:20]),
        write_jsonl(tmp_path / "b.jsonl", records[20:28]),
    )
    index.ingest(first, second)
    index.ingest(records[28:])
    write_jsonl(first, records[:5])
    assert (index.ingest(first).pruned, index.count()) == (0, 30)
    # One document moves to the other source, unchanged.
    assert get_counts(index.ingest(write_jsonl(second, records[19:27]))) == (0, 8, 0)
    report = index.ingest(first, prune=True)
    assert (get_counts(report), report.pruned) == ((0, 5, 0), 14)
    assert read_contents(index).keys() == {f"d{number}" for number in (*range(5), *range(19, 30))}


def test_prune_after_partial_read_deletes_nothing(index, tmp_path):
    file = tmp_path / "corpus.jsonl.gz"
    lines = [json.dumps(record) + "\n" for record in create_corpus(60)]
    compressed = gzip.compress("".join(lines).encode())
    file.write_bytes(compressed)
    index.ingest(file)

    file.write_bytes(compressed[: len(compressed) // 2])
    report = index.ingest(file, prune=True)
    assert "could not be read to its end" in report.refused
    assert (report.indexed, report.rejected, 0 < report.unchanged < 60) == (0, 1, True)

    file.write_bytes(gzip.compress("".join([*lines[:5], "garbage\n"]).encode()))
    assert "id could not be read" in index.ingest(file, prune=True).refused

    for options in ({"sample": 2, "qrels": {"q": {"d1": 1}}}, {"shard": "1/2"}):
        with pytest.raises(InputError, match="cannot prune"):
            index.ingest(file, prune=True, **options)
    with pytest.raises(InputError, match="source_name"):
        index.ingest(create_corpus(2), prune=True)
    assert "is empty" in index.ingest([], source_name=str(file), prune=True).refused

    def generate_then_fail():
        yield from create_corpus(25)
        raise ConnectionError

    with pytest.raises(ConnectionError):
        index.ingest(generate_then_fail(), source_name=str(file), prune=True)
    assert index.count() == 60


def test_prune_with_one_empty_source_deletes_nothing(index, tmp_path):
    table = tmp_path / "a.csv"
    table.write_text("id,text\na,rain\n")
    other = write_jsonl(tmp_path / "b.jsonl", create_corpus(2))
    index.ingest(table, other)
    table.write_text("id,text\n")
    assert "a.csv is empty" in index.ingest(table, other, prune=True).refused
    assert index.count() == 3


def test_ingest_in_three_shards_equals_single_ingest(index, encoder, tmp_path):
    records = [*create_corpus(30), {"id": "d7", "text": "a repeat"}, 17]
    reports = [get_counts(index.ingest(records, shard=f"{number}/3")) for number in (1, 2, 3)]
    assert all(indexed for indexed, _, _ in reports)
    assert [sum(column) for column in zip(*reports, strict=True)] == [30, 0, 2]
    assert read_contents(index) == build_reference_contents(tmp_path, create_corpus(30), model=encoder)


def test_ingest_of_truncated_source_is_incomplete_in_all_shards(index, tmp_path):
    file = tmp_path / "corpus.jsonl.gz"
    file.write_bytes(gzip.compress(write_jsonl(tmp_path / "whole", create_corpus(60)).read_bytes())[:-200])
    assert all("read to its end" in index.ingest(file, shard=f"{number}/2").refused for number in (1, 2))


def test_ingest_of_iterator_bounds_read_ahead(index, encoder):
    read_ahead_counts = []

    def generate_records():
        for number in range(400):
            read_ahead_counts.append(number - len(encoder.texts))
            yield {"id": number, "text": "rain"}

    index.ingest(generate_records())
    # At most eight threads and the batch being filled, of ten documents each.
    assert 10 <= max(read_ahead_counts) <= 100
