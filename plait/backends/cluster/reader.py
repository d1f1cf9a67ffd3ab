"""Finds the generations of an index on a cluster. The base of `ClusterBackend` and `ClusterWriter`."""

import re
import time
from contextlib import AbstractContextManager
from functools import cached_property
from typing import NamedTuple

from plait.backends.base import Backend, IndexGeneration
from plait.backends.cluster.client import ClusterClient, HttpStatusError
from plait.backends.cluster.dialects import AMAZON_SERVERLESS, Dialect, Json, detect_dialect
from plait.backends.cluster.generation import ClusterGeneration
from plait.backends.cluster.index_creation import FALLBACK_PREFIX
from plait.backends.cluster.transport import HttpRequest
from plait.errors import BackendError, format_option

#: How soon an open process sees a saved default. It sees a rebuild at once: the old generation is deleted.
_CACHE_TTL_SECONDS = 2.0
_FILTER_PATH = (
    "*.aliases,*.mappings._meta,*.settings.index.uuid,"
    "*.mappings.properties.text.fields,*.mappings.properties.lexical.properties.text.fields"
)


class AliasedGeneration(NamedTuple):
    generation: ClusterGeneration
    aliases: set[str]


class ClusterReader(Backend):
    def __init__(self, name: str, client: ClusterClient) -> None:
        self.name = name
        self.client = client
        #: The active generation, and the monotonic time at which it was read.
        self._cached_generation: tuple[float, IndexGeneration | None] = (0.0, None)

    @cached_property
    def dialect(self) -> Dialect:
        """The cluster's product and version, requested on first use."""
        with self.limit_time():
            # Not retried: a cluster that is down from the start should be reported at once.
            cluster_info = self.client.request_once("GET", "/", accept=[404])
            if cluster_info is None:
                # Amazon OpenSearch Serverless has no `GET /`, but unlike a wrong URL it lists indexes.
                response = self.client.send_request(HttpRequest("GET", "/_cat/indices?format=json&h=index"))
                if response.status in (401, 403):
                    raise self.client.create_error(response)
                if response.status == 200 and isinstance(response.body, list):
                    return AMAZON_SERVERLESS
        return detect_dialect(cluster_info, self.client.transport.address)

    @property
    def location(self) -> str:
        return f"{self.dialect} at {self.client.transport.address}"

    def check_connection(self) -> None:
        """Identify the engine now, without retries, unless that has been done already.

        Raises:
            BackendError: The cluster is unreachable, rejects the login, or is not a supported engine.
        """
        _ = self.dialect

    def limit_time(self, query_count: int = 1) -> AbstractContextManager[None]:
        return self.client.limit_time(query_count)

    def close(self) -> None:
        self.client.transport.close()

    def get_active_generation(self, bypass_cache: bool = False) -> IndexGeneration | None:
        read_time, generation = self._cached_generation
        if bypass_cache or generation is None or time.monotonic() - read_time > _CACHE_TTL_SECONDS:
            with self.limit_time():
                definitions = self._get_index_definitions(self.name)
            owned = self._select_owned_generations(definitions)
            if len(owned) != len(definitions):
                raise create_foreign_index_error(self.name)
            generation = owned[0].generation if owned else None
            self._cached_generation = time.monotonic(), generation
        return generation

    def list_pending_generations(self) -> list[IndexGeneration]:
        generations = self._list_generations()
        superseded = self._select_superseded_generations(generations)
        return [
            generation
            for generation, aliases in generations
            if self.name not in aliases and generation not in superseded
        ]

    def _list_generations(self) -> list[AliasedGeneration]:
        pattern = f"{self.name}-plait-*"
        try:
            definitions = self._get_index_definitions(f"{pattern},{FALLBACK_PREFIX}{pattern}")
        except HttpStatusError as error:
            # A security layer may reject a pattern outside the user's privileges even if nothing matches it.
            if error.status != 403:
                raise
            definitions = self._get_index_definitions(pattern)
        return self._select_owned_generations(definitions)

    def _get_index_definitions(self, pattern: str) -> Json:
        self.check_connection()
        path = f"/{pattern}?filter_path={_FILTER_PATH}"
        return self.client.request_with_retry("GET", path, accept=[404]) or {}

    def _select_owned_generations(self, definitions: Json) -> list[AliasedGeneration]:
        """Keep the indexes whose name and ownership metadata both identify a generation of this index."""
        name_pattern = rf"({FALLBACK_PREFIX})?{re.escape(self.name)}-plait-\d+(-[0-9a-f]{{8}})?"
        return [
            AliasedGeneration(
                ClusterGeneration(self.client, self.dialect, index_name, definition["mappings"]),
                set(definition.get("aliases", ())),
            )
            for index_name, definition in definitions.items()
            if definition.get("mappings", {}).get("_meta", {}).get("plait", {}).get("name") == self.name
            and re.fullmatch(name_pattern, index_name)
        ]

    def _select_superseded_generations(self, generations: list[AliasedGeneration]) -> list[IndexGeneration]:
        """Keep the inactive generations whose number is not above the active one's."""
        active_number = max(
            (self._parse_number(generation) for generation, aliases in generations if self.name in aliases),
            default=0,
        )
        return [
            generation
            for generation, aliases in generations
            if self.name not in aliases and self._parse_number(generation) <= active_number
        ]

    def _parse_number(self, generation: IndexGeneration) -> int:
        suffix = generation.name.removeprefix(FALLBACK_PREFIX).removeprefix(f"{self.name}-plait-")
        return int(suffix.partition("-")[0])


def create_foreign_index_error(index_name: str) -> BackendError:
    return BackendError(
        f"The index {index_name!r} on this cluster was not made by Plait, so Plait does not modify it. "
        f"Set {format_option('Index(name=...)', '--index')} to another name."
    )
