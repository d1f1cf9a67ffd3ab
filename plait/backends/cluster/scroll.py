"""Reads every document of any index on a cluster, without modifying it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote

from plait.backends.cluster.client import READ_RETRY_TIMEOUT_SECONDS, ClusterClient
from plait.backends.cluster.dialects import Json
from plait.backends.cluster.generation import require_complete_response
from plait.backends.cluster.transport import Transport
from plait.backends.documents import StoredDocument, decode_packed_vectors
from plait.backends.settings import Settings
from plait.errors import BackendError, MissingIndexError
from plait.types import Document, EmbeddingConfig

#: Fields that identify a document of a Plait index, even if the mapping cannot be read.
_PLAIT_FIELDS = frozenset({"id", "fingerprint", "expanded_by", "source", "ingested_at", "spans"})


def read_embedding_config(transport: Transport, index: str) -> EmbeddingConfig | None:
    """Return the embedding configuration that a Plait index records.

    Returns:
        None if the mapping is not readable, or `index` matches indexes with none or several configurations.
    """
    client = ClusterClient(transport, READ_RETRY_TIMEOUT_SECONDS, is_reader=True)
    path = f"/{quote(index, safe='*,')}/_mapping?filter_path=*.mappings._meta.plait.settings"
    with client.limit_time():
        mappings = client.request_with_retry("GET", path, accept=[400, 403, 404]) or {}
    index_settings = (
        Settings.from_json(mapping["mappings"]["_meta"]["plait"]["settings"]) for mapping in mappings.values()
    )
    embeddings = {settings.embedding for settings in index_settings if settings.embedding}
    return embeddings.pop() if len(embeddings) == 1 else None


def read_index(transport: Transport, index: str) -> Iterator[Document | Json]:
    """Yield each document's source with its `_id`, or a `Document` if Plait created the index.

    Raises:
        MissingIndexError: `index` does not exist.
        BackendError: A request failed, or a page was lost.
    """
    client = ClusterClient(transport, READ_RETRY_TIMEOUT_SECONDS, is_reader=True)
    page = _open_scroll(client, index)
    try:
        unread_count = require_complete_response(client, page)["hits"]["total"]["value"]
        while hits := require_complete_response(client, page)["hits"]["hits"]:
            unread_count -= len(hits)
            for hit in hits:
                source = hit.get("_source", {})
                yield (
                    _to_document(source) if source.keys() >= _PLAIT_FIELDS else {**source, "_id": hit["_id"]}
                )
            # A scroll advances even when its response is lost, so a repeated request would skip a page.
            body = {"scroll": "30m", "scroll_id": page["_scroll_id"]}
            page = client.request_once("POST", "/_search/scroll", body, is_repeatable=False)
        # A proxy may have repeated a request.
        if unread_count:
            raise BackendError(f"{unread_count:,} documents of {index!r} were not received; run again.")
    finally:
        with suppress(BackendError, KeyError), client.limit_time():
            client.request_once("DELETE", "/_search/scroll", {"scroll_id": page["_scroll_id"]})


def _open_scroll(client: ClusterClient, index: str) -> Json:
    path = f"/{quote(index, safe='*,')}/_search"
    sample = client.request_with_retry(
        "POST", path, {"size": 1, "_source": sorted(_PLAIT_FIELDS)}, accept=[404]
    )
    if sample is None:
        raise MissingIndexError(f"There is no index {index!r} at {client.transport.address}; check its name.")
    path, body = f"{path}?scroll=30m", {"size": 500, "sort": ["_doc"]}
    # From 9.2, Elasticsearch omits vectors from `_source` unless asked. Asking fails with a 500 on a Plait
    # index, whose `passages` are not in `_source`, and with a 400 on other engines and versions.
    if not any(hit.get("_source", {}).keys() >= _PLAIT_FIELDS for hit in sample["hits"]["hits"]):
        with_vectors = body | {"_source": {"exclude_vectors": False}}
        if page := client.request_with_retry("POST", path, with_vectors, accept=[400]):
            return page
    return client.request_with_retry("POST", path, body)


def _to_document(source: Json) -> Document:
    stored_document = StoredDocument.from_json(source)
    if not (stored_document.version.has_supplied_vector and stored_document.packed_vectors):
        return stored_document.to_document()
    # A precomputed vector cannot be recomputed from the text. It is the document's only vector.
    return replace(
        stored_document.to_document(), vector=decode_packed_vectors(stored_document.packed_vectors).tolist()
    )
