"""Defines the result indexes that the dashboards read, and writes evaluations to them."""

import uuid
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from itertools import batched
from typing import TYPE_CHECKING, NamedTuple

from plait.backends.cluster.backend import ClusterBackend
from plait.backends.cluster.bulk import send_bulk
from plait.backends.cluster.client import WRITE_RETRY_TIMEOUT_SECONDS, ClusterClient, encode_ndjson
from plait.backends.cluster.dialects import Json
from plait.backends.cluster.index_creation import create_index_with_fallback_name
from plait.errors import BackendError, UnsupportedError, format_option

if TYPE_CHECKING:
    from plait.index import Index

_BATCH_ROW_COUNT = 5000
#: A longer keyword could exceed Lucene's limit of 32,766 bytes, and the engine would reject the whole row.
_MAX_KEYWORD_CHARACTERS = 8191


class ResultIndex(NamedTuple):
    """The schema of one kind of row. Each corpus index has one result index of each kind."""

    kind: str
    #: Field name → its type in the mapping.
    field_types: dict[str, str]

    def get_alias(self, index_name: str) -> str:
        """Return the alias of this result index for the corpus index `index_name`."""
        return f"{index_name}-plait-{self.kind}"


class PublishResult(NamedTuple):
    """The result of publishing an evaluation."""

    #: The value of the field `evaluation` in every row. Ids sort in order of publication.
    evaluation: str
    #: Alias → the number of rows written to it.
    rows: dict[str, int]


def _define_result_index(kind: str, **field_names_by_type: str) -> ResultIndex:
    """Each keyword is a field type, and its value is a space-separated list of field names."""
    field_types = {"evaluation": "keyword", "published_at": "date", "system": "keyword"}
    for field_type, field_names in field_names_by_type.items():
        field_types |= dict.fromkeys(field_names.split(), field_type)
    return ResultIndex(kind, field_types)


RUNS = _define_result_index("runs", keyword="query_id query document", long="rank grade", double="score")
QUERIES = _define_result_index(
    "queries", keyword="query_id query measure", boolean="first_measure", double="value delta ms"
)
MISSES = _define_result_index("misses", keyword="query_id query document cause ranks", long="grade")
SCORES = _define_result_index(
    "scores",
    keyword="pipeline measure baseline",
    boolean="first_measure significant",
    double="mean median_ms p95_ms delta low high p p_uncorrected",
    long="queries wins ties losses",
)
#: In write order. Scores are last, so an evaluation that appears in the scorecard is complete.
RESULT_INDEXES = (RUNS, QUERIES, MISSES, SCORES)


def write_evaluation(index: Index, rows_by_kind: Mapping[str, Iterable[Json]]) -> PublishResult:
    """Append one evaluation to the result indexes of `index`, creating those that are missing.

    Args:
        index: The corpus index, which need not exist.
        rows_by_kind: The `kind` of each of `RESULT_INDEXES` → its rows.

    Raises:
        UnsupportedError: `index` is embedded.
        BackendError: An index that Plait did not create has one of the names, or a write failed.
    """
    backend = require_cluster_backend(index)
    create_result_indexes(index)
    client = _create_write_client(backend)
    now = datetime.now(UTC)
    evaluation_id = f"{now:%Y-%m-%d %H:%M:%S.%f}"[:-3] + f" {uuid.uuid4().hex[:4]}"
    common_fields = {"evaluation": evaluation_id, "published_at": now.isoformat(timespec="milliseconds")}
    row_counts = {}
    for result_index in RESULT_INDEXES:
        alias = result_index.get_alias(index.name)
        rows = (common_fields | row for row in rows_by_kind[result_index.kind])
        row_counts[alias] = _write_rows(client, alias, evaluation_id, rows)
        if backend.dialect.supports_refresh:
            client.request_with_retry("POST", f"/{alias}/_refresh")
    return PublishResult(evaluation_id, row_counts)


def require_cluster_backend(index: Index) -> ClusterBackend:
    """Return the backend of `index`, or raise `UnsupportedError` if it is embedded."""
    if not isinstance(index.backend, ClusterBackend):
        raise UnsupportedError(
            f"Kibana cannot read the embedded index {index.name!r}; "
            f"name a cluster with {format_option('url')} or PLAIT_URL."
        )
    return index.backend


def create_result_indexes(index: Index) -> None:
    """Create the result indexes of `index` that are missing.

    Raises:
        UnsupportedError: `index` is embedded.
        BackendError: An index that Plait did not create has one of the names.
    """
    backend = require_cluster_backend(index)
    # Identifying the engine is not retried, so an unreachable cluster or a wrong URL fails immediately.
    settings = {} if backend.dialect.serverless else {"auto_expand_replicas": "0-1"}
    # Every name is checked before any index is created, so that a conflict changes nothing.
    missing_indexes = {}
    for result_index in RESULT_INDEXES:
        alias = result_index.get_alias(index.name)
        _list_owned_indexes(backend, result_index, f"{alias}-1")
        if not _list_owned_indexes(backend, result_index, alias):
            missing_indexes[alias] = result_index
    client = _create_write_client(backend)
    for alias, result_index in missing_indexes.items():
        mappings = _build_mappings(index.name, result_index)
        definition = {"aliases": {alias: {}}, "mappings": mappings, "settings": settings}
        name = create_index_with_fallback_name(client, f"{alias}-1", definition)
        # Creation also succeeds if the index exists, whichever process created it.
        _list_owned_indexes(backend, result_index, name)
        if not _list_owned_indexes(backend, result_index, alias):
            raise BackendError(
                f"The index {name!r} exists without the alias {alias!r}; add the alias or delete the index."
            )


def _create_write_client(backend: ClusterBackend) -> ClusterClient:
    return ClusterClient(backend.client.transport, WRITE_RETRY_TIMEOUT_SECONDS)


def _build_ownership_metadata(index_name: str, result_index: ResultIndex) -> Json:
    return {"plait": {"evaluations_of": index_name, "kind": result_index.kind}}


def _build_mappings(index_name: str, result_index: ResultIndex) -> Json:
    properties: dict[str, Json] = {}
    for field_name, field_type in result_index.field_types.items():
        properties[field_name] = {"type": field_type}
        if field_type == "keyword":
            properties[field_name]["ignore_above"] = _MAX_KEYWORD_CHARACTERS
    metadata = _build_ownership_metadata(index_name, result_index)
    return {"dynamic": False, "_meta": metadata, "properties": properties}


def _list_owned_indexes(backend: ClusterBackend, result_index: ResultIndex, name: str) -> list[str]:
    """Return the indexes that `name` resolves to. Raise `BackendError` if one is not `result_index`."""
    indexes = backend.client.request_with_retry("GET", f"/{name}/_mapping", accept=[404]) or {}
    expected_metadata = _build_ownership_metadata(backend.name, result_index)
    if any(description["mappings"].get("_meta") != expected_metadata for description in indexes.values()):
        raise BackendError(
            f"{name!r} on this cluster was not made by Plait for evaluations, so it is not modified. "
            f"Choose another {format_option('index name', '--index')}."
        )
    return list(indexes)


def _write_rows(client: ClusterClient, alias: str, evaluation_id: str, rows: Iterable[Json]) -> int:
    """Index `rows` under ids derived from `evaluation_id`, and return their number."""
    row_count = 0
    for batch in batched(rows, _BATCH_ROW_COUNT, strict=False):
        actions = {}
        for row_number, row in enumerate(batch, row_count):
            row_id = f"{evaluation_id} {row_number}"
            actions[row_id] = encode_ndjson([{"index": {"_id": row_id}}, row])
        if rejections := send_bulk(client, alias, actions):
            reason = next(iter(rejections.values()))
            raise BackendError(
                f"Evaluation {evaluation_id!r} is only partly published. A row of {alias} failed: {reason}"
            )
        row_count += len(batch)
    return row_count
