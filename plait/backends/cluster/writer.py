"""Creates, activates and deletes the generations of an index on a cluster.

There is no lock. Concurrent writers coordinate through aliases, which the cluster updates atomically.
"""

import re
import secrets
from collections.abc import Collection, Iterable

from plait.backends.base import MARKER_PREFIX, IndexGeneration, IndexWriter
from plait.backends.cluster.bulk import create_replaced_error
from plait.backends.cluster.client import ClusterClient, HttpStatusError
from plait.backends.cluster.dialects import Dialect, Json
from plait.backends.cluster.generation import ClusterGeneration
from plait.backends.cluster.index_creation import create_index_with_fallback_name
from plait.backends.cluster.mapping import build_index_definition
from plait.backends.cluster.reader import ClusterReader, create_foreign_index_error
from plait.backends.settings import Settings
from plait.errors import BackendError, UnsupportedError, format_option


class ClusterWriter(ClusterReader, IndexWriter):
    def __init__(self, name: str, client: ClusterClient, dialect: Dialect) -> None:
        super().__init__(name, client)
        self.dialect = dialect
        #: The alias that `block_writes` added to the active generation. It is unique to this writer.
        self._write_block_alias = ""

    def recover_interrupted_rebuild(self) -> None:
        """Delete superseded generations, and remove any write block from the active one."""
        generations = self._list_generations()
        self._delete_generations(self._select_superseded_generations(generations))
        for generation, aliases in generations:
            if self.name in aliases and generation.write_alias not in aliases:
                # If that rebuild is still running, its activation now fails instead of losing this write.
                self._update_aliases(
                    _build_add_action(generation, generation.write_alias),
                    _build_remove_action(generation, f"{generation.name}-sealed*"),
                )

    def validate_settings(self, settings: Settings) -> None:
        dialect = self.dialect
        if settings.quantization not in dialect.quantizations:
            raise UnsupportedError(
                f"quantization must be one of {', '.join(dialect.quantizations)} on {dialect.name}, "
                f"got {settings.quantization!r}."
            )
        if dialect.serverless and settings.shards != 1:
            raise UnsupportedError(f"A serverless project cannot set shards, got shards={settings.shards}.")
        if dialect.serverless and settings.replicas is not None:
            raise UnsupportedError(
                f"A serverless project cannot set replicas, got replicas={settings.replicas}."
            )

    def create_first_generation(self, settings: Settings) -> IndexGeneration:
        return self._create_generation(f"{self.name}-plait-1", settings, aliases=[self.name])

    def create_pending_generation(self, settings: Settings) -> IndexGeneration:
        if not self.dialect.supports_refresh:
            raise UnsupportedError(
                f"{format_option('rebuild=True')} is not supported on Amazon OpenSearch Serverless: without "
                "a refresh API, it could lose recent writes. Ingest into a new index."
            )
        active = self.get_active_generation(bypass_cache=True)
        number = self._parse_number(active) + 1 if active else 1
        # The name depends only on the settings, so every partition and every resumed run uses the same index.
        index_name = f"{self.name}-plait-{number}-{settings.compute_digest()}"
        return self._create_generation(index_name, settings, aliases=[])

    def list_markers(self, pending: IndexGeneration) -> set[str]:
        for generation, aliases in self._list_generations():
            if generation.name == pending.name:
                names = (alias.removeprefix(f"{pending.name}-") for alias in aliases)
                return {name for name in names if name.startswith(MARKER_PREFIX)}
        raise create_replaced_error()

    def update_markers(self, pending: IndexGeneration, add: Collection[str], remove: Collection[str]) -> None:
        # One request per marker: a combined request fails entirely if another writer removed one first.
        for method, markers in (("DELETE", remove), ("PUT", add)):
            for marker in markers:
                path = f"/{pending.name}/_alias/{pending.name}-{marker}"
                self.client.request_with_retry(method, path, accept=[404])

    def block_writes(self, active: IndexGeneration) -> None:
        assert isinstance(active, ClusterGeneration)
        self._write_block_alias = f"{active.name}-sealed-{secrets.token_hex(4)}"
        self._update_aliases(
            _build_add_action(active, self._write_block_alias),
            _build_remove_action(active, active.write_alias, must_exist=False),
        )
        active.refresh_index(active.name)

    def activate_generation(self, pending: IndexGeneration, blocked: IndexGeneration) -> None:
        # The switch requires the write block's alias, so it fails if another writer has removed the block.
        # The check before it is for older Elasticsearch 8 releases, which ignore must_exist.
        if any(self._write_block_alias in aliases for _, aliases in self._list_generations()):
            self._update_aliases(
                _build_add_action(pending, self.name),
                _build_remove_action(blocked, self.name),
                _build_remove_action(blocked, self._write_block_alias),
            )
        generations = self._list_generations()
        if pending.name not in (
            generation.name for generation, aliases in generations if self.name in aliases
        ):
            raise BackendError(
                f"Another writer modified the index {self.name!r} at the end of the rebuild; "
                "run the rebuild again to finish."
            )
        self._delete_generations(self._select_superseded_generations(generations))

    def drop_index(self) -> None:
        # The active one is last, or a new index could resume a rebuild that an interrupted drop left.
        generations = sorted(self._list_generations(), key=lambda aliased: self.name in aliased.aliases)
        self._delete_generations(generation for generation, _ in generations)

    def cancel_retries(self) -> None:
        self.client.cancel_retries()

    def _create_generation(self, index_name: str, settings: Settings, aliases: list[str]) -> IndexGeneration:
        def create_index(use_scripting: bool) -> str:
            definition = build_index_definition(settings, self.dialect, self.name, use_scripting)
            definition["aliases"] = {alias: {} for alias in [*aliases, f"{index_name}-write"]}
            return create_index_with_fallback_name(self.client, index_name, definition)

        try:
            created_name = create_index(use_scripting=True)
        except HttpStatusError as error:
            if not re.search("script|painless", str(error)):
                raise
            created_name = create_index(use_scripting=False)
        owned = self._select_owned_generations(self._get_index_definitions(created_name))
        if not owned:
            raise create_foreign_index_error(created_name)
        return owned[0].generation

    def _delete_generations(self, generations: Iterable[IndexGeneration]) -> None:
        for generation in generations:
            self.client.request_with_retry("DELETE", f"/{generation.name}", accept=[404])

    def _update_aliases(self, *actions: Json) -> None:
        """Apply `actions` atomically. None applies if an index or a required alias no longer exists."""
        response = self.client.request_with_retry("POST", "/_aliases", {"actions": actions}, accept=[404])
        if response is None:
            return
        # A 200 can contain failed actions. Removing an alias that another writer removed is not an error.
        has_failed_action = any(
            "error" in result and result["action"]["type"] != "remove"
            for result in response.get("action_results", [])
        )
        if has_failed_action or not response.get("acknowledged"):
            raise BackendError(f"The cluster did not update the aliases of {self.name!r}; run again.")


def _build_add_action(generation: IndexGeneration, alias: str) -> Json:
    return {"add": {"index": generation.name, "alias": alias}}


def _build_remove_action(generation: IndexGeneration, alias: str, must_exist: bool = True) -> Json:
    return {"remove": {"index": generation.name, "alias": alias, "must_exist": must_exist}}
