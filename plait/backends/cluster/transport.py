"""Sends one request to a cluster within a deadline, failing over between its nodes.

Each attempt runs on a worker thread, because socket timeouts do not bound DNS resolution or a response that
arrives byte by byte.
"""

import json
import logging
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import orjson

from plait.backends.cluster.config import ClusterConfig
from plait.backends.cluster.nodes import NodePool, clone_node_pool, create_node_pool, validate_client
from plait.backends.cluster.workers import run_in_worker
from plait.errors import BackendError, UnavailableError
from plait.utils.fork import ForkSafeLock, ProcessLocal

#: Sockets time out this long after the deadline, so that the deadline is what reports a stalled node.
_SOCKET_TIMEOUT_MARGIN_SECONDS = 1.0
_logger = logging.getLogger("plait")


class HttpResponse(NamedTuple):
    status: int
    #: Decoded JSON, or the text of any other body.
    body: Any


class HttpRequest(NamedTuple):
    method: str
    path: str
    body: bytes | None = None
    content_type: str = "application/json"
    headers: Mapping[str, str] = {}


class ConnectionFailedError(UnavailableError):
    """Every node refused or dropped the connection."""

    def __init__(self, address: str, reason: str, attempt_count: int) -> None:
        super().__init__(address, reason, attempt_count)
        self.address, self.reason, self.attempt_count = address, reason, attempt_count

    def __str__(self) -> str:
        attempts = "1 attempt" if self.attempt_count == 1 else f"{self.attempt_count} attempts"
        return (
            f"Connection to {self.address} failed after {attempts}: {self.reason}. "
            "Check `url` and that the cluster is running."
        )


class RequestTimeoutError(UnavailableError):
    """No node responded before the deadline."""


class Transport:
    """Connections to one cluster. Thread-safe, and a forked child opens its own.

    Args:
        config: The connection options. With `client`, only `timeout` applies.
        client: A configured `Elasticsearch` or `OpenSearch` client.
    """

    def __init__(self, config: ClusterConfig, client: Any = None) -> None:
        if client is not None:
            validate_client(client)
        self.timeout = config.timeout
        #: Where requests go, without credentials. Stored source names contain it.
        self.address = ", ".join(config.urls) if client is None else "the given client's address"
        self._pool = ProcessLocal(
            partial(create_node_pool, config) if client is None else partial(clone_node_pool, client)
        )
        # The clients' pools iterate over their live nodes without a lock.
        self._pool_lock = ForkSafeLock()
        self._last_responsive_node: Any = None

    def open(self) -> None:
        """Import the client and build this process's node pool, which the first request otherwise does."""
        self._pool.get()

    def close(self) -> None:
        """Close this process's connections. A later request opens new ones."""
        if pool := self._pool.pop():
            for node in pool.nodes:
                node.close()

    def send_request(
        self,
        request: HttpRequest,
        timeout: float,
        failover_seconds: float | None,
        limit_description: str = "",
    ) -> HttpResponse:
        """Return the first response from any node, whatever its status.

        A node that does not respond within its share of `failover_seconds` is marked dead and the next one is
        tried. The earlier attempt stays open, so a request that is slow everywhere gets all of `timeout`.

        Args:
            request: What to send.
            timeout: Seconds for all attempts together.
            failover_seconds: Seconds within which every node is tried. None sends the request once, to
                the node that responded last.
            limit_description: How a timeout error names the limit, if not as `timeout` seconds.

        Raises:
            ConnectionFailedError: Every node refused or dropped the connection.
            RequestTimeoutError: No response arrived within `timeout`.
            BackendError: The TLS handshake failed.
        """
        pool = self._pool.get()
        start_time = time.monotonic()
        deadline = start_time + timeout
        max_attempts = 1 if failover_seconds is None else len(pool.nodes)
        failover_interval = min(timeout, failover_seconds or timeout) / max_attempts
        outcomes: SimpleQueue[tuple[Any, HttpResponse | Exception]] = SimpleQueue()
        attempted_nodes: list[Any] = []
        failure_count = 0
        while (now := time.monotonic()) < deadline:
            if len(attempted_nodes) < max_attempts:
                attempted_nodes.append(
                    self._select_node(pool, attempted_nodes, prefer_last=failover_seconds is None)
                )
                run_in_worker(
                    partial(_attempt_request, pool, attempted_nodes[-1], request, deadline - now), outcomes
                )
            wait_deadline = (
                deadline if len(attempted_nodes) == max_attempts else min(deadline, now + failover_interval)
            )
            try:
                node, outcome = outcomes.get(timeout=wait_deadline - now)
            except Empty:
                _log_request(request, pool.get_url(attempted_nodes[-1]), "no response", now)
                self._mark_dead(pool, attempted_nodes[-1])
                continue
            if isinstance(outcome, HttpResponse):
                self._mark_live(pool, node)
                return outcome
            if not isinstance(outcome, pool.connection_errors):
                raise outcome
            self._mark_dead(pool, node)
            _raise_for_tls_error(outcome, pool.get_url(node))
            failure_count += 1
            if failure_count == max_attempts:
                raise ConnectionFailedError(
                    _join_urls(pool, attempted_nodes), _describe_error(outcome), failure_count
                )
        urls = _join_urls(pool, attempted_nodes or pool.nodes)
        raise RequestTimeoutError(
            f"{request.method} {request.path.partition('?')[0]} to {urls} "
            f"timed out ({limit_description or f'limit {timeout:g} s'})."
        )

    def _select_node(self, pool: NodePool, attempted_nodes: list[Any], prefer_last: bool) -> Any:
        if len(pool.nodes) == 1:
            return pool.nodes[0]
        if prefer_last:
            for node in pool.nodes:
                if node is self._last_responsive_node:
                    return node
        with self._pool_lock:
            for _ in pool.nodes:
                if (node := pool.select_node()) not in attempted_nodes:
                    return node
        return next(node for node in pool.nodes if node not in attempted_nodes)

    def _mark_dead(self, pool: NodePool, node: Any) -> None:
        if len(pool.nodes) > 1:
            with self._pool_lock:
                pool.mark_dead(node)

    def _mark_live(self, pool: NodePool, node: Any) -> None:
        if len(pool.nodes) > 1:
            self._last_responsive_node = node
            with self._pool_lock:
                pool.mark_live(node)


def _attempt_request(
    pool: NodePool, node: Any, request: HttpRequest, timeout: float
) -> tuple[Any, HttpResponse | Exception]:
    headers = {"accept": "application/json", "content-type": request.content_type, **request.headers}
    start_time = time.monotonic()
    try:
        status, data = pool.send_request(
            node,
            request.method,
            request.path,
            request.body,
            headers,
            timeout + _SOCKET_TIMEOUT_MARGIN_SECONDS,
        )
        _log_request(request, pool.get_url(node), status, start_time)
        return node, HttpResponse(status, _decode_body(data))
    except Exception as error:  # Reported by the calling thread.
        _log_request(request, pool.get_url(node), _describe_error(error), start_time)
        return node, error


def _log_request(request: HttpRequest, url: str, status: int | str, start_time: float) -> None:
    milliseconds = (time.monotonic() - start_time) * 1000
    _logger.debug("%s %s%s -> %s in %.1f ms", request.method, url, request.path, status, milliseconds)


def _join_urls(pool: NodePool, nodes: list[Any]) -> str:
    return ", ".join(map(pool.get_url, nodes))


def _walk_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _describe_error(error: Exception) -> str:
    """Describe the root cause without the client's message, which may quote a proxy URL and its password."""
    *_, cause = _walk_causes(error)
    if isinstance(cause, OSError) and cause.strerror:
        return cause.strerror[0].lower() + cause.strerror[1:]
    return "the server closed the connection" if isinstance(cause, ConnectionError) else type(cause).__name__


def _raise_for_tls_error(error: Exception, url: str) -> None:
    from elastic_transport import TlsError

    *_, cause = _walk_causes(error)
    # A node that is stopping truncates its connections, which is not a certificate problem.
    if isinstance(cause, ssl.SSLError | TlsError) and not isinstance(
        cause, ssl.SSLEOFError | ssl.SSLZeroReturnError
    ):
        reason = cause.message if isinstance(cause, TlsError) else cause
        raise BackendError(
            f"TLS handshake with {url} failed: {str(reason).rstrip('.')}. Check `ca_file` (PLAIT_CA_FILE), "
            "`ssl_assert_fingerprint` and `client_cert`, or use http:// if the server has no TLS."
        )


def _decode_body(data: bytes | str) -> Any:
    # orjson rejects the lone surrogates that a document in a user's own index may contain.
    for loads in (orjson.loads, json.loads):
        with suppress(ValueError):
            return loads(data)
    return data[:200] if isinstance(data, str) else data[:200].decode(errors="replace")
