"""Timeouts and failover. Upper bounds on time are loose: a missed deadline would block for minutes."""

import socket
import threading
import time
from contextlib import contextmanager, suppress

import pytest

import plait
from plait.backends.cluster import client
from plait.backends.cluster.transport import ConnectionFailedError, RequestTimeoutError
from plait.errors import UnavailableError
from tests.support.fake_models import HashEncoder
from tests.support.helpers import create_corpus, run_plait
from tests.support.proxy import ALWAYS, Proxy, delay_response, drop_response, respond_overloaded

MAX_ELAPSED_SECONDS = 8
HEADERS = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 9999\r\n\r\n"


class StalledNode:
    """Accepts connections and sends `prefix`, then `trickle` every 50 ms, never completing a response."""

    def __init__(self, prefix=b"", trickle=b""):
        self.connection_count = 0
        self._prefix, self._trickle = prefix, trickle
        self._stopped = threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(0.05)
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._accept_connections, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._stopped.set()

    def _accept_connections(self):
        with self._listener:
            while not self._stopped.is_set():
                with suppress(TimeoutError):
                    peer, _ = self._listener.accept()
                    self.connection_count += 1
                    threading.Thread(target=self._stall_connection, args=[peer], daemon=True).start()

    def _stall_connection(self, peer):
        with peer, suppress(OSError):
            peer.sendall(self._prefix)
            while not self._stopped.wait(0.05):
                peer.sendall(self._trickle)


@contextmanager
def expect_timeout():
    start_time = time.monotonic()
    with pytest.raises(RequestTimeoutError) as raised:
        yield raised
    assert time.monotonic() - start_time < MAX_ELAPSED_SECONDS


@pytest.fixture
def index_name(direct_index):
    direct_index.ingest(create_corpus(3), model=HashEncoder())
    return direct_index.name


@pytest.mark.parametrize(
    ("scheme", "prefix", "trickle"),
    [("http", b"", b""), ("https", b"", b""), ("http", HEADERS, b""), ("http", HEADERS, b" ")],
    ids=["no response", "TLS handshake", "stalled body", "trickling body"],
)
def test_search_stalled_node_times_out(scheme, prefix, trickle):
    with StalledNode(prefix, trickle) as node, expect_timeout() as raised:
        plait.Index("docs", f"{scheme}://{node.address}", timeout=0.3).search("rain")
    assert str(raised.value) == f"GET / to {scheme}://{node.address} timed out (timeout=0.3 s)."


def test_search_own_client_trickling_node_times_out(client_class):
    with StalledNode(HEADERS, b" ") as node, expect_timeout():
        plait.Index("docs", client=client_class(f"http://{node.address}"), timeout=0.3).search("rain")


def test_command_trickling_node_exits_with_the_timeout():
    with StalledNode(HEADERS, b" ") as node:
        result = run_plait("status", "--url", node.address, "--timeout", 0.3)
    assert (result.returncode, "timed out (timeout=0.3 s)" in result.stderr) == (1, True)


@pytest.mark.parametrize("use_client", [False, True])
def test_search_two_stalled_nodes_fails_over_and_skips_them_afterwards(
    index_name, url, client_class, use_client
):
    with StalledNode() as first, StalledNode(HEADERS, b" ") as second:
        urls = [f"http://{first.address}", f"http://{second.address}", url]
        target = {"client": client_class(urls)} if use_client else {"url": ",".join(urls)}
        index = plait.Index(index_name, timeout=4, **target)
        assert [len(index.search("title", "bm25")) for _ in range(6)] == [3] * 6
        assert (first.connection_count, second.connection_count) == (1, 1)


def test_search_slow_on_every_node_gets_the_whole_timeout(index_name, proxy, url):
    with Proxy(url) as second, Proxy(url) as third:
        for node in (proxy, second, third):
            node.inject("_search", delay_response(2))
        index = plait.Index(index_name, f"{proxy.url},{second.url},{third.url}", timeout=4.5)
        assert len(index.search("title", "bm25")) == 3


def test_search_several_slow_requests_share_one_budget(index_name, proxy):
    proxy.inject("", delay_response(0.4), ALWAYS)
    with expect_timeout():
        plait.Index(index_name, proxy.url, timeout=1).search("title", "bm25")


def test_search_backoff_stops_at_the_timeout(index_name, proxy, monkeypatch):
    monkeypatch.setattr(client, "READ_RETRY_TIMEOUT_SECONDS", 300)
    proxy.inject("_search", respond_overloaded, ALWAYS)
    start_time = time.monotonic()
    with pytest.raises(UnavailableError):
        plait.Index(index_name, proxy.url, timeout=1).search("title", "bm25")
    assert time.monotonic() - start_time < MAX_ELAPSED_SECONDS


def test_search_slow_model_does_not_consume_the_budget(index_name, url):
    class SlowEncoder(HashEncoder):
        def encode_queries(self, texts):
            time.sleep(2.1)
            return super().encode_queries(texts)

    assert len(plait.Index(index_name, url, model=SlowEncoder(), timeout=2).search("rain", "dense")) == 3


def test_search_batch_budget_scales_with_the_query_count(index_name, proxy):
    proxy.inject("_msearch", delay_response(1.1))
    results = plait.Index(index_name, proxy.url, timeout=1).search_batch(
        [f"title {n}" for n in range(16)], "bm25"
    )
    assert (len(results), proxy.injected) == (16, 1)


def test_search_dropped_connections_reports_the_attempt_count(index_name, proxied_index, proxy):
    proxy.inject("_search", drop_response, ALWAYS)
    with pytest.raises(ConnectionFailedError) as raised:
        proxied_index.search("title", "bm25")
    assert raised.value.attempt_count == proxy.injected


def test_ingest_node_stalls_on_bulk_fails_over(name, proxy, url, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "WRITE_FAILOVER_SECONDS", 1)
    released, is_first = threading.Event(), threading.Lock()

    def stall_first_request(body, forward):
        if is_first.acquire(blocking=False):
            released.wait()
            return None
        return forward(body)

    with Proxy(url) as second:
        for node in (proxy, second):
            node.inject("_bulk", stall_first_request)
        index = plait.Index(name, f"{proxy.url},{second.url}", dir=tmp_path, timeout=3)
        try:
            assert index.ingest(create_corpus(3), lexical_only=True).indexed == 3
        finally:
            released.set()
    assert (proxy.injected, second.injected) == (1, 1)
