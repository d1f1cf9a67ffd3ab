"""The upgrade from stored format 1. tests/backends/test_format.py upgrades the released fixtures."""

from dataclasses import asdict, replace

import pytest

import plait
from plait.models import doc2query
from tests.support.format1 import get_format_version, ingest_as_format1
from tests.support.helpers import CountingEncoder, create_corpus, get_counts, read_contents, write_jsonl


def interrupt_after(records, record_count):
    yield from records[:record_count]
    raise KeyboardInterrupt


def test_ingest_empty_format_1_index_becomes_format_2(create_index):
    index = create_index()
    ingest_as_format1(index, [], lexical_only=True, analyzer="german")
    index.save_default("rm3(bm25)")
    assert get_format_version(index) == 1

    assert get_counts(index.ingest(create_corpus(3))) == (3, 0, 0)

    status = index.status()
    assert (get_format_version(index), status["documents"], status["default"]) == (2, 3, "rm3(bm25)")
    assert (status["settings"]["analyzer"], status["settings"]["embedding"]) == ("german", None)


def test_rebuild_with_new_setting_upgrades_and_clears_default(create_index, encoder):
    index = create_index(model=encoder)
    ingest_as_format1(index, create_corpus(5))
    index.save_default("dense")
    report = index.ingest(rebuild=True, analyzer="standard")
    assert (report.embedded, get_format_version(index)) == (0, 2)
    assert index.status()["settings"]["default_pipeline"] is None


@pytest.mark.parametrize("is_stored", [True, False], ids=["stored", "source"])
def test_rebuild_index_with_doc2query_settings_loads_no_generator(
    create_index, monkeypatch, tmp_path, is_stored
):
    index, records = create_index(), create_corpus(3)
    predictions = tmp_path / "predictions.tsv"
    predictions.write_text("d1\tzebra crossing\n")
    ingest_as_format1(index, records, lexical_only=True, expand=plait.Expansion(predictions=predictions))
    with index.backend.open_writer() as writer:
        generation = writer.get_active_generation(bypass_cache=True)
        generation.save_settings(replace(generation.settings, expansion=asdict(plait.Expansion())))
    expected = read_contents(index)
    monkeypatch.setattr(doc2query, "QueryGenerator", None)

    index.ingest(*([] if is_stored else [records]), rebuild=True)

    assert (get_format_version(index), read_contents(index)) == (2, expected)
    assert index.status()["settings"]["expansion"] == asdict(plait.Expansion())


def test_rebuild_unfinished_in_format_1_resumes_and_upgrades(create_index, encoder, small_batches):
    index, records, new_encoder = create_index(model=encoder), create_corpus(120), CountingEncoder("new")
    ingest_as_format1(index, records[100:])
    with pytest.raises(KeyboardInterrupt):
        ingest_as_format1(index, interrupt_after(records, 100), rebuild=True, model=new_encoder)
    [pending] = index.backend.list_pending_generations()
    written_count = pending.count_documents()
    assert written_count > 0

    report = index.ingest(records[:100], rebuild=True, model=new_encoder)

    assert (get_counts(report), report.carried) == ((100 - written_count, written_count, 0), 20)
    assert len(new_encoder.texts) == len(set(new_encoder.texts))
    assert (get_format_version(index), index.count(), index.status()["unfinished_rebuilds"]) == (2, 120, 0)


def test_rebuild_other_settings_unfinished_in_format_1_is_superseded(create_index, encoder, small_batches):
    index, records = create_index(model=encoder), create_corpus(40)
    ingest_as_format1(index, records)
    expected = read_contents(index)
    with pytest.raises(KeyboardInterrupt):
        ingest_as_format1(index, interrupt_after(records, 30), rebuild=True, analyzer="standard")

    assert index.ingest(rebuild=True).embedded == 0

    assert (get_format_version(index), read_contents(index)) == (2, expected)
    assert index.status()["unfinished_rebuilds"] == 0


def test_rebuild_partition_finished_in_format_1_is_kept(create_index, encoder, tmp_path):
    index, path = create_index(model=encoder), write_jsonl(tmp_path / "corpus.jsonl", create_corpus(20))
    assert ingest_as_format1(index, path, rebuild=True, shard="1/2").waiting
    # The active generation is empty, but the pending one is not.
    index.ingest([{"id": "extra", "text": "A late document"}])
    assert index.status()["unfinished_rebuilds"] == 1

    assert index.ingest(path, rebuild=True, shard="2/2").live
    assert (get_format_version(index), index.count()) == (1, 21)

    assert [index.ingest(rebuild=True, shard=shard).embedded for shard in ("1/2", "2/2")] == [0, 0]
    assert (get_format_version(index), index.count()) == (2, 21)
    assert len(encoder.texts) == len(set(encoder.texts))
