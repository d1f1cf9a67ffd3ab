"""Extends a generation's mapping of `metadata` as documents bring new keys."""

import logging
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from plait.backends.cluster.bulk import create_replaced_error
from plait.backends.cluster.client import ClusterClient, HttpStatusError
from plait.backends.cluster.dialects import Json
from plait.backends.cluster.metadata_conversion import MetadataConverter
from plait.backends.cluster.metadata_fields import (
    MAX_FIELD_COUNT,
    MetadataFields,
    build_metadata_mapping,
    count_fields,
    parse_metadata_mapping,
    plan_field_changes,
)

_log = logging.getLogger("plait")


class MetadataMapper:
    """Thread-safe. Between processes the engine decides: the first type that it receives for a key stays."""

    def __init__(self, client: ClusterClient, index_name: str) -> None:
        self._client = client
        self._index_name = index_name
        self._lock = threading.Lock()
        self._fields: MetadataFields | None = None
        self._is_extensible = True

    def map_batch(self, batch: Sequence[Mapping[str, Any]]) -> list[Json]:
        """Add the fields that the metadata in `batch` needs, and return each one's fields for `_source`."""
        with self._lock:
            if self._fields is None:
                self._fields = read_metadata_fields(self._client, self._index_name) if any(batch) else None
            # Each pass adds fields, a convention or a subfield, so there are few.
            while True:
                fields = self._fields or {}
                converter = MetadataConverter(fields)
                sources = [converter.build_source_fields(metadata) for metadata in batch]
                changes = plan_field_changes(fields, converter.counts_by_path)
                if not (changes and self._is_extensible):
                    return sources
                self._apply_changes(changes)

    def reload_fields(self) -> None:
        """Read the fields that other writers have added."""
        with self._lock:
            self._fields = read_metadata_fields(self._client, self._index_name)

    def _apply_changes(self, changes: MetadataFields) -> None:
        body = {"properties": {"metadata": build_metadata_mapping(changes)}}
        previous_fields, reason = self._fields, "the mapping did not change"
        try:
            self._client.request_with_retry("PUT", f"/{self._index_name}/_mapping", body, accept=[404])
        except HttpStatusError as error:
            # Another writer selected a different type first, or the index has a lower field limit.
            if error.status != 400:
                raise
            reason = str(error)
        self._fields = read_metadata_fields(self._client, self._index_name)
        if self._fields == previous_fields:
            self._is_extensible = False
        elif count_fields(self._fields) >= MAX_FIELD_COUNT > count_fields(previous_fields or {}):
            reason = f"metadata has reached the limit of {MAX_FIELD_COUNT} fields"
        else:
            return
        _log.warning(
            "Further metadata keys work in Plait's filters, but not in Kibana or Query DSL: %s",
            reason,
        )


def read_metadata_fields(client: ClusterClient, index_name: str) -> MetadataFields:
    """Return the typed metadata fields of the generation or alias `index_name`. Format 1 has none.

    Raises:
        BackendError: The generation no longer exists, or the request failed.
    """
    path = f"/{index_name}/_mapping?filter_path=*.mappings.properties.metadata"
    response = client.request_with_retry("GET", path, accept=[404])
    if not response:
        raise create_replaced_error()
    [definition] = response.values()
    return parse_metadata_mapping(definition["mappings"]["properties"]["metadata"])
