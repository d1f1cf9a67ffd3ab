import gzip
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import plait
from plait.errors import BackendError, MissingIndexError
from plait.formats import open_corpus
from plait.ingest.partitions import compute_record_checksum
from tests.support.helpers import (
    CountingEncoder,
    build_reference_contents,
    create_corpus,
    get_counts,
    get_ids,
    read_contents,
    search_in_background,
    send_request,
    write_jsonl,
)
from tests.support.proxy import ALWAYS, drop_response, edit_response, fail_bulk_items, run_before_request

pytestmark = pytest.mark.usefixtures("small_batches")
PARSING_ERROR = {"type": "document_parsing_exception", "reason": "no"}


@pytest.fixture
def index(create_index, encoder):
    index = create_index(model=encoder)
    index.ingest(create_corpus(30), source_name="main")
    encoder.texts.clear()
    return index


@pytest.fixture
def rebuilding_index(direct_index, proxied_index):
    """Rebuilds through the proxy, while `direct_index` is the other writer."""
    direct_index.ingest(create_corpus(8), lexical_only=True, source_name="main")
    return proxied_index


def interrupt_rebuild(index, records, **options):
    def generate_records():
        yield from records
        # Lets the batches that were read reach the store.
        deadline = time.monotonic() + 60
        while len(options["model"].texts) < len(records) and time.monotonic() < deadline:
            time.sleep(0.01)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        index.ingest(generate_records(), rebuild=True, source_name="main", **options)


def test_rebuild_with_new_analyzer_reuses_vectors_and_clears_saved_default(index, encoder):
    before, generation = read_contents(index), index.backend.get_active_generation().name
    index.save_default("dense")
    report = index.ingest(rebuild=True, analyzer="standard")
    assert (get_counts(report), report.carried, report.live, encoder.texts) == ((0, 0, 0), 30, True, [])
    assert (read_contents(index), index.backend.list_pending_generations()) == (before, [])
    assert index.backend.get_active_generation().name != generation
    assert index.search("rains", "bm25") == []
    assert index.status()["default"] != "dense"


def test_rebuild_with_unchanged_settings_keeps_the_saved_default(index):
    index.save_default("bm25(depth=7)")
    index.ingest(rebuild=True)
    index.ingest(create_corpus(31), rebuild=True, replicas=0)
    assert index.status()["default"] == "bm25(depth=7)"


@pytest.mark.parametrize("shards", [[None], ["1/2", "2/2"]], ids=["whole", "sharded"])
@pytest.mark.parametrize("sources", [[], [create_corpus(5)]], ids=["stored", "source"])
def test_rebuild_after_aborted_rebuild_discards_abandoned_documents(index, encoder, sources, shards):
    expected = read_contents(index)
    interrupt_rebuild(
        index, [{"id": f"d{number}", "text": "wrong"} for number in range(20, 60)], model=encoder
    )
    assert index.backend.list_pending_generations()[0].count_documents() > 10
    for shard in shards:
        report = index.ingest(*sources, rebuild=True, shard=shard, source_name="main")
    assert (report.live, read_contents(index)) == (True, expected)


def test_sharded_rebuild_with_shard_of_other_sources_waits_for_it_again(index, encoder, tmp_path):
    wrong = [{"id": f"d{number}", "text": "wrong"} for number in range(60)]
    assert index.ingest(wrong, rebuild=True, shard="1/2").waiting
    assert index.ingest(create_corpus(30, 1), rebuild=True, shard="2/2").waiting
    assert index.ingest(create_corpus(30, 1), rebuild=True, shard="1/2").live
    assert read_contents(index) == build_reference_contents(tmp_path, create_corpus(30, 1), model=encoder)


def test_sharded_rebuild_after_aborted_overwrite_waits_for_finished_shard_again(index, encoder):
    assert index.ingest(create_corpus(30), rebuild=True, shard="1/2").waiting
    encoder.texts.clear()
    interrupt_rebuild(index, [{"id": f"d{number}", "text": "wrong"} for number in range(30)], model=encoder)
    assert index.ingest(create_corpus(30), rebuild=True, shard="2/2").waiting


def test_rebuild_overlapped_by_another_fails_and_changes_nothing(rebuilding_index, direct_index, proxy):
    expected = read_contents(direct_index)
    other_rebuild = run_before_request(lambda: direct_index.ingest(["wrong"] * 2, rebuild=True, shard="1/2"))
    proxy.inject("_bulk", other_rebuild)
    with pytest.raises(BackendError, match="Another rebuild"):
        rebuilding_index.ingest(create_corpus(9), rebuild=True)
    assert read_contents(direct_index) == expected


def test_rebuild_with_prune_keeps_documents_of_other_sources(index, tmp_path):
    others = [{"id": "other", "text": "From elsewhere."}]
    index.ingest(others)
    report = index.ingest(
        create_corpus(20, 1), source_name="main", rebuild=True, prune=True, model=CountingEncoder("new")
    )
    assert (get_counts(report), report.pruned, report.carried, report.embedded) == ((20, 0, 0), 10, 1, 22)
    assert read_contents(index) == build_reference_contents(
        tmp_path, create_corpus(20, 1), others, model=CountingEncoder()
    )
    assert index.status()["settings"]["embedding"]["model"] == "new"


def test_rebuild_with_skipped_prune_still_activates_new_model(index):
    report = index.ingest([17], source_name="main", rebuild=True, prune=True, model=CountingEncoder("new"))
    assert (report.live, report.pruned, "Nothing was pruned" in report.refused) == (True, 0, True)
    assert len(index.search("rain", "dense", limit=50)) == 30


def test_search_during_rebuilds_never_fails(create_index, backend_options):
    index = create_index()
    index.ingest([{"id": f"d{number}", "text": f"Rain fell on day {number}."} for number in range(12)])
    open_index = plait.Index(index.name, **backend_options)
    with search_in_background(open_index, "rrf(bm25, dense)", limit=20) as outcomes:
        for change in ({"analyzer": "standard"}, {"model": "intfloat/e5-small-v2"}, {"analyzer": "english"}):
            index.ingest(rebuild=True, **change)
    assert len(outcomes) > 3
    assert set(outcomes) == {12}
    assert open_index.search("day 7", "dense") == index.search("day 7", "dense")


def test_rebuild_after_interrupt_resumes(index, tmp_path):
    before, model = read_contents(index), CountingEncoder("new")
    interrupt_rebuild(index, create_corpus(20, 1), model=model)
    assert (read_contents(index), index.status()["unfinished_rebuilds"]) == (before, 1)
    assert index.search("rain", "dense")
    report = index.ingest(create_corpus(30, 1), rebuild=True, source_name="main", model=model)
    assert (get_counts(report), report.embedded) == ((10, 20, 0), 11)
    assert read_contents(index) == build_reference_contents(tmp_path, create_corpus(30, 1), model=model)


def test_rebuild_resumed_after_other_writes_keeps_them(index):
    model = CountingEncoder("new")
    interrupt_rebuild(index, create_corpus(30), model=model)
    index.delete("d1")
    assert index.ingest(create_corpus(25)[2:], source_name="main", prune=True).pruned == 6
    index.ingest([{"id": "d2", "text": "updated"}, {"id": "added", "text": "new"}])
    index.ingest([create_corpus(4)[3]], source_name="moved")
    before = read_contents(index)
    index.ingest(rebuild=True, model=model)
    assert read_contents(index) == before
    assert index.ingest([create_corpus(5)[4]], source_name="moved", prune=True).pruned == 1


def test_rebuild_resumed_with_rejected_record_copies_active_version(index):
    model = CountingEncoder("new")
    interrupt_rebuild(index, create_corpus(10), model=model)
    index.ingest([{"id": "d2", "text": "updated"}])
    assert index.ingest([{"id": "d2", "text": ""}], rebuild=True, model=model).rejected == 1
    assert index.get("d2").text == "updated"


def test_rebuild_from_truncated_source_keeps_active_generation(index, tmp_path):
    before, file = read_contents(index), tmp_path / "corpus.jsonl.gz"
    file.write_bytes(gzip.compress(write_jsonl(tmp_path / "whole", create_corpus(60, 1)).read_bytes())[:-200])
    report = index.ingest(file, rebuild=True, model=CountingEncoder("new"))
    assert ("stays live" in report.refused, report.live) == (True, False)
    assert read_contents(index) == before
    assert index.search("rain", "dense")


def test_rebuild_of_missing_index_raises(create_index):
    with pytest.raises(MissingIndexError):
        create_index().ingest(rebuild=True)


def test_sharded_rebuild_after_last_shard_activates_generation(index, encoder, tmp_path):
    before = read_contents(index)
    for shard in ("2/3", "1/3", "2/3"):
        assert index.ingest(create_corpus(25, 1), rebuild=True, shard=shard).waiting
        assert read_contents(index) == before
    report = index.ingest(create_corpus(25, 1), rebuild=True, shard="3/3")
    assert (report.waiting, report.carried) == (False, 5)
    assert read_contents(index) == build_reference_contents(
        tmp_path, create_corpus(25, 1), create_corpus(30)[25:], model=encoder
    )


def test_sharded_rebuild_as_first_ingest_creates_index(create_index):
    index = create_index()
    for shard, count in (("1/2", 0), ("2/2", 30)):
        index.ingest(create_corpus(30), rebuild=True, shard=shard, lexical_only=True)
        assert index.count() == count


def test_sharded_rebuild_with_simultaneous_finish_succeeds_in_all_shards(
    rebuilding_index, proxy, url, tmp_path
):
    # All mark themselves done before any looks at the marks, so each takes itself for the last.
    marked = threading.Barrier(3, timeout=60)
    checksum = sum(map(compute_record_checksum, open_corpus(create_corpus(30, 1)[2:])))
    for number in (1, 2, 3):
        marker = f"shard-{number}-of-3-{checksum:x}"
        proxy.inject(marker, edit_response(lambda response: marked.wait()))

    def run_shard(number):
        index = plait.Index(rebuilding_index.name, proxy.url, dir=tmp_path)
        return index.ingest(create_corpus(30, 1)[2:], rebuild=True, shard=f"{number}/3")

    with ThreadPoolExecutor(3) as pool:
        assert [report.live for report in pool.map(run_shard, (1, 2, 3))] == [True] * 3
    assert read_contents(rebuilding_index) == build_reference_contents(
        tmp_path, create_corpus(2), create_corpus(30, 1)[2:], lexical_only=True
    )
    assert len(send_request(url, "GET", f"/{rebuilding_index.name}*/_alias")) == 1


@pytest.mark.parametrize(
    "request_marker", ["_bulk", "POST /_aliases"], ids=["as copies are sent", "before the seal"]
)
def test_rebuild_with_concurrent_writes_and_deletes_keeps_them(
    rebuilding_index, direct_index, proxy, request_marker
):
    def write_concurrently():
        direct_index.ingest([{"id": "d1", "text": "updated"}, {"id": "added", "text": "new"}])
        direct_index.delete("d2")
        direct_index.ingest(create_corpus(7)[3:], source_name="main", prune=True)

    proxy.inject(request_marker, run_before_request(write_concurrently))
    report = rebuilding_index.ingest(rebuild=True, analyzer="standard")
    assert (read_contents(direct_index).keys(), report.carried) == (
        {"d1", "added", "d3", "d4", "d5", "d6"},
        6,
    )
    assert direct_index.get("d1").text == "updated"


def test_rebuild_with_write_before_activation_fails_and_keeps_write(rebuilding_index, direct_index, proxy):
    proxy.inject(
        "POST /_aliases",
        run_before_request(lambda: direct_index.ingest([{"id": "late", "text": "zebra"}])),
        after=1,
    )
    with pytest.raises(BackendError, match="run the rebuild again"):
        rebuilding_index.ingest(rebuild=True, analyzer="standard")
    assert get_ids(direct_index.search("zebras")) == ["late"]
    rebuilding_index.ingest(rebuild=True, analyzer="standard")
    assert (get_ids(direct_index.search("zebras")), get_ids(direct_index.search("zebra"))) == ([], ["late"])


def test_ingest_into_replaced_generation_fails_and_can_be_repeated(
    rebuilding_index, direct_index, proxy, url
):
    proxy.inject("_bulk", run_before_request(lambda: direct_index.ingest(rebuild=True)))
    with pytest.raises(BackendError, match="run it again"):
        rebuilding_index.ingest(create_corpus(9))
    assert get_counts(rebuilding_index.ingest(create_corpus(9))) == (1, 8, 0)
    assert len(send_request(url, "GET", f"/{direct_index.name}*/_alias")) == 1


def test_rebuild_with_failed_refresh_keeps_active_generation(
    rebuilding_index, direct_index, proxy, monkeypatch
):
    monkeypatch.setattr("plait.backends.cluster.client.WRITE_RETRY_TIMEOUT_SECONDS", 0.05)
    generation = direct_index.backend.get_active_generation().name
    proxy.inject(
        f"/{generation}/_refresh",
        edit_response(lambda response: response["_shards"].update(failed=1)),
        ALWAYS,
    )
    with pytest.raises(BackendError, match="could not refresh"):
        rebuilding_index.ingest(rebuild=True)
    assert get_counts(direct_index.ingest(create_corpus(9))) == (1, 8, 0)
    assert direct_index.backend.get_active_generation().name == generation


def test_rebuild_with_rejected_copy_keeps_active_generation(rebuilding_index, direct_index, proxy):
    proxy.inject("_bulk", fail_bulk_items(lambda position, id: id == "d3", 400, PARSING_ERROR), ALWAYS)
    with pytest.raises(BackendError, match=r"stays live.*'d3'"):
        rebuilding_index.ingest(rebuild=True, analyzer="standard")
    assert (direct_index.count(), direct_index.status()["settings"]["analyzer"]) == (8, "english")


@pytest.mark.parametrize(
    ("request_", "after"),
    [
        ("PUT /", 0),
        ("POST /_aliases", 0),
        ("POST /_aliases", 1),
        ("DELETE /", 0),
        ("DELETE /", 1),
        ("PUT /", 1),
    ],
)
def test_rebuild_with_lost_response_completes(rebuilding_index, proxy, url, request_, after):
    before = read_contents(rebuilding_index)
    proxy.inject(request_, drop_response, after=after)
    rebuilding_index.ingest(rebuild=True, analyzer="standard")
    assert (proxy.injected, read_contents(rebuilding_index)) == (1, before)
    assert len(send_request(url, "GET", f"/{rebuilding_index.name}*/_alias")) == 1


def test_writer_after_incomplete_activation_deletes_old_generation(
    rebuilding_index, direct_index, proxy, url
):
    proxy.inject(
        f"DELETE /{direct_index.backend.get_active_generation().name}",
        lambda *_: (500, {"error": "stopped here"}),
    )
    with suppress(BackendError):
        rebuilding_index.ingest(rebuild=True)
    assert (
        len(send_request(url, "GET", f"/{direct_index.name}*/_alias")),
        direct_index.status()["unfinished_rebuilds"],
    ) == (2, 0)
    assert direct_index.delete("d1") == 1
    assert len(send_request(url, "GET", f"/{direct_index.name}*/_alias")) == 1
