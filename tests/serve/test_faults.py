"""Overload, outages and rebuilds."""

import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

import plait
from plait.serve import limits
from tests.serve.helpers import (
    DOCUMENTS,
    MODELS,
    create_small_index,
    get_hit_ids,
    is_ready,
    post_search,
    start_server,
)
from tools.nodes import Node
from tools.nodes.system import LOOPBACK, wait_until


class BlockingFunction:
    """Wraps a function to record its first argument and block until `release_event` is set."""

    def __init__(self, function):
        self.function = function
        self.release_event = threading.Event()
        self.queries = []

    def __call__(self, query, *arguments, **options):
        self.queries.append(query)
        self.release_event.wait(30)
        return self.function(query, *arguments, **options)


@pytest.fixture
def blocked_search(index, monkeypatch):
    monkeypatch.setattr(index, "search", BlockingFunction(index.search))
    return index.search


def test_readiness_during_model_warmup_returns_503(tmp_path, monkeypatch):
    index = create_small_index(tmp_path)
    blocked_score = BlockingFunction(MODELS["reranker"].score)
    monkeypatch.setattr(index.models.get_reranker(), "score", blocked_score)
    with start_server(index, wait_until_ready=False) as client:
        assert wait_until(lambda: blocked_score.queries, 30)
        assert (client.get("/health").status_code, post_search(client).status_code) == (200, 503)
        blocked_score.release_event.set()
        assert wait_until(lambda: is_ready(client), 30)


def test_queue_full_returns_429_and_serves_queued_searches(client, blocked_search, monkeypatch):
    monkeypatch.setattr(limits, "MAX_QUEUED_SEARCHES", 6)
    with ThreadPoolExecutor(9) as executor:
        completed_futures = as_completed([executor.submit(post_search, client) for _ in range(9)])
        rejections = [next(completed_futures).result() for _ in range(3)]
        assert [(response.status_code, response.headers["Retry-After"]) for response in rejections] == [
            (429, "1")
        ] * 3
        assert is_ready(client)
        assert post_search(client, pipeline="colbert(bm25)").status_code == 403
        blocked_search.release_event.set()
        assert [len(get_hit_ids(future.result())) for future in completed_futures] == [5] * 6


def test_queue_client_disconnected_skips_its_search(index, blocked_search, monkeypatch):
    monkeypatch.setenv("PLAIT_THREADS", "4")
    with start_server(index) as client, ThreadPoolExecutor(4) as executor:
        for _ in range(4):
            executor.submit(post_search, client)
        assert wait_until(lambda: len(blocked_search.queries) == 4, 30)
        with suppress(httpx.ReadTimeout):
            client.post("/search", json={"query": "storm"}, timeout=0.3)
        assert is_ready(client)
        blocked_search.release_event.set()
        assert get_hit_ids(post_search(client))
    assert blocked_search.queries == ["rain"] * 5


def test_server_index_created_after_start_becomes_ready(tmp_path):
    with start_server(plait.Index("weather", dir=tmp_path, **MODELS), wait_until_ready=False) as client:
        assert wait_until(
            lambda: post_search(client).json() == {"error": "The index does not exist yet."}, 30
        )
        create_small_index(tmp_path)
        assert wait_until(lambda: post_search(client).status_code == 200, 30)


def test_server_cluster_unavailable_returns_503_without_address():
    class UnavailableHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(503)

    with ThreadingHTTPServer((LOOPBACK, 0), UnavailableHandler) as cluster:
        threading.Thread(target=cluster.serve_forever, daemon=True).start()
        index = plait.Index(url=f"http://ada:hunter2@{LOOPBACK}:{cluster.server_port}")
        expected = {"error": "The cluster is unreachable or overloaded; try again."}
        with start_server(index, wait_until_ready=False) as client:
            assert wait_until(lambda: client.get("/ready").json() == expected, 30)
            assert (post_search(client).status_code, post_search(client).json()) == (503, expected)
            assert client.get("/health").status_code == 200
        cluster.shutdown()


@contextmanager
def generate_load(client):
    """Search continuously, and yield the set of outcomes: sets of hit IDs, or error statuses."""
    outcomes, stop_event = set(), threading.Event()

    def search_until_stopped():
        while not stop_event.wait(0.02):
            response = post_search(client, limit=20)
            outcomes.add(
                frozenset(get_hit_ids(response)) if response.status_code == 200 else response.status_code
            )

    with ThreadPoolExecutor(4) as executor:
        futures = [executor.submit(search_until_stopped) for _ in range(4)]
        try:
            assert wait_until(lambda: outcomes, 30)
            yield outcomes
        finally:
            stop_event.set()
    for future in futures:
        future.result()


def test_search_during_rebuild_returns_only_complete_results(create_index, backend_options):
    writer = create_index(**MODELS)
    writer.ingest(DOCUMENTS, source_name="weather")
    renamed_documents = [document | {"id": f"new-{document['id']}"} for document in DOCUMENTS]
    old_ids, new_ids = (
        frozenset(document["id"] for document in documents) for documents in (DOCUMENTS, renamed_documents)
    )
    with (
        start_server(plait.Index(writer.name, **backend_options, **MODELS)) as client,
        generate_load(client) as outcomes,
    ):
        writer.ingest(renamed_documents, source_name="weather", rebuild=True, prune=True)
        assert wait_until(lambda: new_ids in outcomes, 30)
    assert outcomes == {old_ids, new_ids}


@pytest.mark.slow
def test_server_node_restarted_recovers(tmp_path):
    all_ids = frozenset(document["id"] for document in DOCUMENTS)
    with Node("elasticsearch8") as node:
        plait.Index(url=node.url, dir=tmp_path, **MODELS).ingest(DOCUMENTS)
        with (
            start_server(plait.Index(url=node.url, **MODELS)) as first_client,
            generate_load(first_client) as outcomes,
        ):
            node.kill()
            assert wait_until(lambda: not is_ready(first_client), 30)
            assert post_search(first_client).elapsed.total_seconds() < 1
            with start_server(plait.Index(url=node.url, **MODELS), wait_until_ready=False) as second_client:
                assert post_search(second_client).status_code == 503
                node.start()
                for client in (first_client, second_client):
                    assert wait_until(lambda client=client: is_ready(client), 60)
                    assert set(get_hit_ids(post_search(client, limit=20))) == all_ids
    assert outcomes == {all_ids, 503}
