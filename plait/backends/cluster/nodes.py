"""Node pools of the official clients, behind one interface.

Requests go to a pool's nodes directly. The clients' API methods check the product and add version-specific
media types, and their retry loops have a timeout per attempt but no deadline.
"""

import inspect
import ssl
from collections.abc import Mapping
from copy import copy
from typing import Any, Protocol
from urllib.parse import parse_qsl

from plait.backends.cluster.config import ClusterConfig
from plait.errors import InputError

#: A stalled node delays a request each time it is tried again, so the client's default of 1 s is too short.
_DEAD_NODE_BACKOFF: dict[str, Any] = {"dead_node_backoff_factor": 30.0, "max_dead_node_backoff": 300.0}
_CONNECTIONS_PER_NODE = 256


class NodePool(Protocol):
    """The nodes of a cluster and their connections, in one process."""

    nodes: list[Any]
    #: The exceptions that `send_request` raises when no response arrives.
    connection_errors: tuple[type[Exception], ...]

    def select_node(self) -> Any:
        """Return the next live node, or a dead one if none is live."""

    def mark_dead(self, node: Any) -> None: ...

    def mark_live(self, node: Any) -> None: ...

    def get_url(self, node: Any) -> str:
        """Return the node's URL, without credentials."""

    def send_request(
        self, node: Any, method: str, path: str, body: bytes | None, headers: dict[str, str], timeout: float
    ) -> tuple[int, bytes | str]:
        """Send one request and return its status and body. `timeout` limits each socket operation."""


class ElasticsearchNodePool:
    """Adapts an `elastic_transport.NodePool`, adding `headers` to every request."""

    def __init__(self, pool: Any, headers: Mapping[str, str]) -> None:
        from elastic_transport import TransportError

        self._pool = pool
        self._headers = {name.lower(): value for name, value in headers.items()}
        self.nodes = pool.all()
        self.connection_errors: tuple[type[Exception], ...] = (TransportError,)
        self.select_node, self.mark_dead, self.mark_live = pool.get, pool.mark_dead, pool.mark_live

    def get_url(self, node: Any) -> str:
        return node.base_url

    def send_request(
        self, node: Any, method: str, path: str, body: bytes | None, headers: dict[str, str], timeout: float
    ) -> tuple[int, bytes | str]:
        meta, data = node.perform_request(
            method, path, body, self._headers | headers, request_timeout=timeout
        )
        return meta.status, data


class OpenSearchNodePool:
    """Adapts an `opensearchpy.ConnectionPool`."""

    def __init__(self, pool: Any) -> None:
        from opensearchpy import TransportError

        self.nodes = list(pool.connections)
        self.connection_errors: tuple[type[Exception], ...] = (TransportError,)
        self.select_node, self.mark_dead, self.mark_live = pool.get_connection, pool.mark_dead, pool.mark_live

    def get_url(self, node: Any) -> str:
        return node.host

    def send_request(
        self, node: Any, method: str, path: str, body: bytes | None, headers: dict[str, str], timeout: float
    ) -> tuple[int, bytes | str]:
        # Request signing needs the query parameters separately.
        path, _, query = path.partition("?")
        status, _, data = node.perform_request(
            method,
            path,
            dict(parse_qsl(query)),
            body,
            timeout=timeout,
            ignore=range(300, 600),
            headers=headers,
        )
        return status, data


def create_node_pool(config: ClusterConfig) -> NodePool:
    """Build the official client for `config` and return its node pool. Opens no connection.

    Raises:
        InputError: A certificate or key file cannot be loaded.
    """
    from elastic_transport.client_utils import url_to_node_config
    from elasticsearch import Elasticsearch

    uses_tls = any(url.startswith("https:") for url in config.urls)
    tls_options = _build_tls_options(config) if uses_tls else {}
    node_configs = (url_to_node_config(url, use_default_ports_for_scheme=True) for url in config.urls)
    client = Elasticsearch(
        [
            node.replace(**tls_options) if node.scheme == "https" else node
            for node in dict.fromkeys(node_configs)
        ],
        http_compress=config.http_compress,
        connections_per_node=_CONNECTIONS_PER_NODE,
        randomize_nodes_in_pool=False,
        **_DEAD_NODE_BACKOFF,
    )
    pool = ElasticsearchNodePool(client.transport.node_pool, config.build_auth_headers())
    for node in pool.nodes:
        if node.config.ssl_context:
            # The client would add certifi's CAs to the context, so that `ca_file` no longer restricted trust.
            node.pool.ca_certs = None
    return pool


def validate_client(client: Any) -> None:
    """Raise `InputError` unless `client` is a synchronous Elasticsearch or OpenSearch client."""
    transport = getattr(client, "transport", None)
    has_pool = hasattr(transport, "node_pool") or hasattr(transport, "connection_pool")
    if not has_pool or inspect.iscoroutinefunction(client.transport.perform_request):
        raise InputError(
            f"client must be a synchronous Elasticsearch or OpenSearch client, got {type(client).__name__}."
        )


def clone_node_pool(client: Any) -> NodePool:
    """Return a pool with `client`'s nodes, node class, authentication and TLS options, but new connections.

    The client's own sockets are never used, because they may have been opened before a fork.
    """
    transport = client.transport
    if hasattr(transport, "node_pool"):
        original = transport.node_pool
        pool = type(original)(
            [node.config for node in original.all()],
            node_class=original.node_class,
            node_selector_class=type(original.node_selector),
            randomize_nodes=False,
            **_DEAD_NODE_BACKOFF,
        )
        # The client keeps its login in `_headers`, and has no public accessor for it.
        return ElasticsearchNodePool(pool, client._headers)
    clone = copy(transport)
    # `set_connections` reuses the connections of an existing pool.
    del clone.connection_pool
    clone.set_connections([host for _, host in transport.connection_pool.connection_opts])
    return OpenSearchNodePool(clone.connection_pool)


def _build_tls_options(config: ClusterConfig) -> dict[str, Any]:
    try:
        context = ssl.create_default_context(cafile=config.ca_file)
    except OSError as error:
        raise InputError(f"ca_file={config.ca_file!r} is not a readable PEM certificate: {error}") from None
    if config.ca_file and config.trust_system_cas:
        context.load_default_certs()
    # CAs that Elasticsearch generated before 8.18 have no keyUsage extension, which strict mode requires.
    # The chain, expiry and hostname are still verified.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if config.client_cert:
        try:
            # The empty password stops OpenSSL from prompting on the terminal for an encrypted key.
            context.load_cert_chain(config.client_cert, config.client_key, password="")
        except OSError as error:
            raise InputError(
                f"client_cert={config.client_cert!r} and client_key={config.client_key!r} are not a PEM "
                f"certificate and its unencrypted key: {error}"
            ) from None
    if config.ssl_assert_fingerprint:
        # The client builds the context itself, from the certificate that matches.
        return {
            name: getattr(config, name) for name in ("ssl_assert_fingerprint", "client_cert", "client_key")
        }
    return {"ssl_context": context}
