"""The backend interface. A backend stores and retrieves; fusion, reranking and evaluation are above it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

from plait.backends.documents import DocumentVersion, StoredDocument
from plait.backends.requests import Request, SearchResponse, TermStatistics
from plait.backends.settings import Settings

MARKER_PREFIX = "shard-"
#: Takes an ID and its document, if that exists. Returns the document's replacement, or None to write nothing.
type DocumentModifier = Callable[[str, StoredDocument | None], StoredDocument | None]


class IndexGeneration(ABC):
    """One generation of an index. Its embedding model and analyzer are fixed; a rebuild creates another.

    Only a generation that an `IndexWriter` returned may be modified. Every method raises `BackendError` if
    the backend fails or responds only in part.
    """

    name: str
    settings: Settings

    @abstractmethod
    def execute_requests(self, requests: Sequence[Request]) -> list[SearchResponse]:
        """Return the response to each of `requests`, in one round trip.

        Raises:
            UnsupportedError: A request needs a feature that the backend lacks.
        """

    @abstractmethod
    def get_documents(self, ids: Sequence[str]) -> dict[str, StoredDocument]:
        """Return the documents that exist among `ids`, by ID."""

    @abstractmethod
    def get_versions(self, ids: Sequence[str]) -> dict[str, DocumentVersion]:
        """Return the versions of the documents that exist among `ids`, by ID."""

    @abstractmethod
    def scan_versions(self) -> Iterator[list[DocumentVersion]]:
        """Yield the version of every committed document, in batches."""

    def scan_damaged(self) -> Iterator[list[StoredDocument]]:
        """Yield batches of the documents whose filters and vectors were lost in a write by another tool."""
        return iter(())

    @abstractmethod
    def count_documents(self) -> int:
        """Return the number of committed documents."""

    @abstractmethod
    def get_term_statistics(self, texts: Sequence[str]) -> list[dict[str, TermStatistics]]:
        """Return the analyzed terms of each of `texts`, with their statistics."""

    @abstractmethod
    def write_documents(self, documents: Sequence[StoredDocument]) -> dict[str, str]:
        """Add or replace `documents`, each atomically. Thread-safe.

        Returns:
            The reason for each rejected document, by ID.
        """

    @abstractmethod
    def modify_documents(self, ids: Sequence[str], modify: DocumentModifier) -> dict[str, str]:
        """Read, modify and write each of the distinct `ids` atomically.

        `modify` is called again for a document that another writer changed or deleted after it was read.

        Returns:
            The reason for each rejected document, by ID.
        """

    @abstractmethod
    def delete_documents(self, ids: Sequence[str]) -> None:
        """Delete the documents that exist among `ids`."""

    @abstractmethod
    def commit(self) -> None:
        """Make all earlier writes durable and searchable."""

    @abstractmethod
    def save_settings(self, settings: Settings) -> None:
        """Store `settings`, which may differ from the current ones only in ways that need no rebuild."""


class Backend(ABC):
    """Read access to a named index: one active generation, and a pending one for each unfinished rebuild."""

    name: str

    @property
    @abstractmethod
    def location(self) -> str:
        """The backend's type and its address or directory, without credentials."""

    @abstractmethod
    def get_active_generation(self, bypass_cache: bool = False) -> IndexGeneration | None:
        """Return the generation that searches use, or None if the index does not exist.

        Args:
            fresh: Bypass the cache, in which the generation's settings may be a few seconds old.

        Raises:
            BackendError: The index is unreadable, or Plait did not create it.
        """

    @abstractmethod
    def list_pending_generations(self) -> list[IndexGeneration]:
        """Return the generations of unfinished rebuilds."""

    @abstractmethod
    def open_writer(self) -> AbstractContextManager[IndexWriter]:
        """Open the index for writing.

        The embedded backend holds an exclusive file lock until the context exits. The cluster backend
        retries transient errors for up to `WRITE_RETRY_TIMEOUT_SECONDS`.

        Raises:
            BackendError: Another writer holds the lock of an embedded index.
        """

    def limit_time(self, query_count: int = 1) -> AbstractContextManager[None]:
        """Give this thread's network reads a shared budget of `timeout * query_count` seconds."""
        return nullcontext()

    @abstractmethod
    def close(self) -> None:
        """Release this process's connections or open files. A later request reopens them."""


class IndexWriter(Backend):
    """Write access to an index, valid inside the context of `Backend.open_writer`."""

    def open_writer(self) -> AbstractContextManager[IndexWriter]:
        """Yield this writer, which is open already."""
        return nullcontext(self)

    @abstractmethod
    def validate_settings(self, settings: Settings) -> None:
        """Raise `UnsupportedError`, naming the setting, if the backend does not support `settings`."""

    @abstractmethod
    def create_first_generation(self, settings: Settings) -> IndexGeneration:
        """Create and activate the first generation, or return the one that another writer just created."""

    @abstractmethod
    def create_pending_generation(self, settings: Settings) -> IndexGeneration:
        """Create the next generation, or return the pending one that has the same `settings`."""

    @abstractmethod
    def list_markers(self, pending: IndexGeneration) -> set[str]:
        """Return the names that rebuilds attached to `pending`, to coordinate across processes."""

    @abstractmethod
    def update_markers(self, pending: IndexGeneration, add: Collection[str], remove: Collection[str]) -> None:
        """Remove and add markers. Each name starts with `MARKER_PREFIX`; removing an absent one succeeds."""

    @abstractmethod
    def block_writes(self, active: IndexGeneration) -> None:
        """Reject writes to `active`, which is about to be replaced, until another writer opens the index."""

    @abstractmethod
    def activate_generation(self, pending: IndexGeneration, blocked: IndexGeneration) -> None:
        """Atomically replace `blocked` with `pending`, and delete the superseded generations.

        Raises:
            BackendError: Another writer opened the index after `block_writes(blocked)`.
        """

    @abstractmethod
    def drop_index(self) -> None:
        """Delete every generation."""

    @abstractmethod
    def cancel_retries(self) -> None:
        """Make this writer's requests, in every thread, stop retrying transient errors."""
