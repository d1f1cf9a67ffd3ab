"""The cluster misbehaves. Afterwards the index is as after a clean run."""

import pytest

import plait
from plait.backends.cluster import client
from plait.errors import BackendError, UnavailableError
from tests.support.fake_models import HashEncoder
from tests.support.helpers import (
    build_reference_contents,
    create_corpus,
    get_counts,
    read_contents,
    search_in_background,
    start_node,
)
from tests.support.proxy import (
    ALWAYS,
    BUSY,
    drop_response,
    fail_bulk_items,
    reject_above_size,
    respond_overloaded,
)
from tools.nodes import Cluster
from tools.nodes.system import wait_until

pytestmark = pytest.mark.usefixtures("small_batches")
RECORDS = create_corpus(40)


def matches_reference(index, records, directory):
    return read_contents(index) == build_reference_contents(directory, records, model=HashEncoder())


@pytest.mark.parametrize(
    ("marker", "inject_error", "times"),
    [
        pytest.param(
            "_bulk", fail_bulk_items(lambda position, id: position % 2, 429, BUSY), 9, id="429 on items"
        ),
        pytest.param("_bulk", respond_overloaded, 7, id="429 on writes"),
        pytest.param("_mget", respond_overloaded, 3, id="429 on look-ups"),
        pytest.param("_refresh", respond_overloaded, 3, id="429 on commits"),
        pytest.param("_bulk", reject_above_size(6000), ALWAYS, id="413"),
        pytest.param("_bulk", drop_response, 5, id="dropped after the write"),
        pytest.param("_bulk", lambda *_: None, 5, id="dropped before the write"),
        pytest.param("_bulk", lambda *_: (502, b"<html>Bad gateway</html>"), 5, id="502"),
    ],
)
def test_ingest_with_transient_error_equals_undisturbed_ingest(
    proxied_index, proxy, tmp_path, marker, inject_error, times
):
    proxied_index.ingest(
        create_corpus(20, edition=1), [{"id": "gone", "text": "rain"}], model=HashEncoder(), source_name="a"
    )
    proxy.inject(marker, inject_error, times)
    report = proxied_index.ingest(RECORDS, source_name="a", prune=True)
    assert (get_counts(report), report.pruned) == ((27, 13, 0), 1)
    assert proxy.injected >= min(times, 9)
    assert matches_reference(proxied_index, RECORDS, tmp_path)


def test_bulk_with_429_on_one_item_resends_only_that_item(proxied_index, proxy):
    sent = []
    proxy.inject(
        "_bulk",
        fail_bulk_items(
            lambda position, id: sent.append(id) or (sent.count("d3") == 1 and id == "d3"), 429, BUSY
        ),
        ALWAYS,
    )
    proxied_index.ingest(create_corpus(5), lexical_only=True)
    assert sent == ["d0", "d1", "d2", "d3", "d4", "d3"]


def test_delete_with_lost_response_counts_documents_once(proxied_index, proxy):
    proxied_index.ingest(create_corpus(5), lexical_only=True)
    proxy.inject("_bulk", drop_response)
    assert (proxied_index.delete(["d1", "d2", "absent"]), proxy.injected, proxied_index.count()) == (2, 1, 3)


@pytest.mark.parametrize("rebuild", [False, True])
def test_ingest_with_update_rejected_by_engine_keeps_old_version(direct_index, rebuild):
    # Whole texts as terms: the engines refuse a term of more than 32,766 bytes.
    direct_index.ingest(create_corpus(2), lexical_only=True, analyzer="keyword", source_name="a")
    records = create_corpus(4)
    records[1]["text"] = "x" * 40_000
    report = direct_index.ingest(records, source_name="a", prune=True, rebuild=rebuild)
    assert get_counts(report) == ((3, 0, 1) if rebuild else (2, 1, 1))
    assert (report.rejections[0].place, "engine refused" in report.rejections[0].reason) == ("item 2", True)
    assert (direct_index.count(), direct_index.get("d1").text) == (4, create_corpus(2)[1]["text"])


def test_ingest_with_persistent_429_raises_and_resumes(proxied_index, proxy, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "WRITE_RETRY_TIMEOUT_SECONDS", 1)
    proxy.inject("_bulk", fail_bulk_items(lambda position, id: id == "d25", 429, BUSY), ALWAYS)
    with pytest.raises(UnavailableError, match="overloaded"):
        proxied_index.ingest(RECORDS, model=HashEncoder())
    proxy.clear_injectors()
    assert get_counts(proxied_index.ingest(RECORDS, model=HashEncoder()))[1] >= 29
    assert matches_reference(proxied_index, RECORDS, tmp_path)


def insert_event(records, position, event):
    """The records, with something happening while the earlier ones are in flight."""
    yield from records[:position]
    event()
    yield from records[position:]


def mark_slow(*engines):
    return [pytest.param(engine, marks=pytest.mark.slow) for engine in engines]


@pytest.fixture(
    scope="module", params=["elasticsearch9", *mark_slow("elasticsearch8", "opensearch2", "opensearch3")]
)
def node(request):
    settings = {"http.max_content_length": "100kb", "cluster.info.update.interval": "10s"}
    with start_node(request.param, settings=settings) as node:
        yield node


def test_bulk_with_real_413_rejects_only_oversized_document(node, tmp_path):
    index = plait.Index("large", node.url, dir=tmp_path, model=HashEncoder())
    records = [{**record, "padding": "x" * 30_000} for record in create_corpus(12)]
    report = index.ingest([{"id": "huge", "text": "rain", "padding": "x" * 6_000_000}, *records])
    assert (get_counts(report), "larger than the cluster accepts" in report.rejections[0].reason) == (
        (12, 0, 1),
        True,
    )
    assert matches_reference(index, records, tmp_path)


def test_ingest_on_full_disk_raises_immediately_and_resumes(node, tmp_path):
    index = plait.Index("full", node.url, dir=tmp_path, model=HashEncoder())

    def get_blocks():
        return node.request("GET", "/_cluster/state/blocks")["blocks"]

    def set_disk_full(full):
        levels = {"low": "903tb", "high": "902tb", "flood_stage": "901tb"}
        watermarks = {
            f"cluster.routing.allocation.disk.watermark.{name}": free if full else None
            for name, free in levels.items()
        }
        node.request("PUT", "/_cluster/settings", {"persistent": watermarks})
        assert wait_until(lambda: "read-only" in str(get_blocks()) if full else not get_blocks(), 120)

    try:
        with pytest.raises(BackendError, match="Free disk space"):
            index.ingest(insert_event(RECORDS, 25, lambda: set_disk_full(full=True)))
        assert index.get("d39") is None
        if node.engine.product == "opensearch":
            assert wait_until(lambda: "create-index" in str(get_blocks()), 120)
            with pytest.raises(BackendError, match="Free disk space"), index.backend.open_writer() as writer:
                writer.create_pending_generation(writer.get_active_generation().settings)
    finally:
        set_disk_full(full=False)
    assert get_counts(index.ingest(RECORDS))[0] >= 20
    assert matches_reference(index, RECORDS, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("stop_method", ["stop", "kill"])
def test_ingest_during_node_restart_completes(node, tmp_path, stop_method):
    index, records = (
        plait.Index(f"restart-{stop_method}", node.url, dir=tmp_path, model=HashEncoder()),
        create_corpus(400),
    )
    index.ingest(create_corpus(100, edition=1))

    def restart_node():
        getattr(node, stop_method)()
        node.launch()

    assert get_counts(index.ingest(insert_event(records, 205, restart_node))) == (334, 66, 0)
    assert matches_reference(index, records, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["elasticsearch8", "opensearch3"])
def test_ingest_and_search_with_one_of_three_nodes_lost_stay_complete(engine, tmp_path):
    records = create_corpus(600)
    with start_node(engine, Cluster) as cluster:
        # The node that is lost leads the cluster, holds primaries and is the one that Plait talks to.
        leader = cluster.nodes[0].request("GET", "/_cat/master?format=json")[0]["node"]
        lost, *others = sorted(cluster.nodes, key=lambda node: node.settings["node.name"] != leader)
        urls = ",".join(node.url for node in (lost, *others))
        index, searched, unreplicated = (
            plait.Index(name, urls, dir=tmp_path, model=HashEncoder())
            for name in ("written", "watched", "bare")
        )
        for value, replicas in ((index, 1), (searched, 1), (unreplicated, 0)):
            value.ingest(records[:60], shards=3, replicas=replicas)
        lost.request("GET", "/_cluster/health?wait_for_status=green&timeout=50s")

        with search_in_background(searched, "rrf(bm25, dense)", limit=100) as outcomes:
            assert get_counts(index.ingest(insert_event(records, 305, lost.kill))) == (540, 60, 0)
            assert wait_until(lambda: outcomes[-1] == 60, 60)
        assert all(value == 60 or isinstance(value, UnavailableError) for value in outcomes), outcomes
        assert matches_reference(index, records, tmp_path)
        # Without replicas a third of the documents are unreachable, so every read must fail.
        for read in (
            lambda: unreplicated.search("rain", "bm25"),
            lambda: unreplicated.search("rain", "dense"),
            unreplicated.count,
        ):
            with pytest.raises(UnavailableError):
                read()
