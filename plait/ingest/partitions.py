"""Divides records into partitions, and coordinates the processes that rebuild one generation."""

import secrets
import zlib
from typing import NamedTuple

from plait.backends.base import MARKER_PREFIX, IndexGeneration, IndexWriter
from plait.errors import BackendError
from plait.types import Record, Rejection

_RUNNING = "-running-"


class Partition(NamedTuple):
    """One of `total` disjoint sets of ids. `number` starts at 1."""

    number: int
    total: int

    def contains_id(self, id: str | None) -> bool:
        # By id, so that one partition sees every record that repeats an id.
        return self.total == 1 or zlib.crc32((id or "").encode()) % self.total == self.number - 1

    @property
    def marker_prefix(self) -> str:
        return f"{MARKER_PREFIX}{self.number}-of-{self.total}"


def compute_record_checksum(record: Record | Rejection) -> int:
    """Return a term of the sum that identifies a source's content, whatever its path and order."""
    if isinstance(record, Rejection):
        return 0
    document = record.document
    return zlib.crc32(repr((document.id, document.title, document.text, document.metadata)).encode())


class PartitionClaim:
    """The right to fill one partition of a pending generation.

    Rebuilds with equal settings share that generation, so that an interrupted one can resume. Making a
    claim revokes every overlapping claim and completion marker, whose documents this run may overwrite.
    """

    def __init__(self, writer: IndexWriter, pending: IndexGeneration, partition: Partition) -> None:
        self._writer = writer
        self._pending = pending
        self._partition = partition
        self._marker = f"{partition.marker_prefix}{_RUNNING}{secrets.token_hex(4)}"
        disjoint_prefixes = tuple(
            f"{other.marker_prefix}-" for other in self._list_partitions() if other != partition
        )
        overlapping = [
            name for name in writer.list_markers(pending) if not name.startswith(disjoint_prefixes)
        ]
        writer.update_markers(pending, [self._marker], overlapping)

    def require_valid(self) -> None:
        """Raise `BackendError` if a later rebuild has revoked this claim."""
        if self._marker not in self._writer.list_markers(self._pending):
            raise self._create_conflict_error()

    def require_no_other_claim(self) -> None:
        """Raise `BackendError` if a rebuild has started since all partitions completed."""
        if any(_RUNNING in name for name in self._writer.list_markers(self._pending)):
            raise self._create_conflict_error()

    def mark_complete(self, source_checksum: int) -> bool:
        """Mark the partition complete. Returns whether all partitions completed with the same sources."""
        self.require_valid()
        if self._partition.total == 1:
            self._writer.update_markers(self._pending, [], [self._marker])
            return True
        markers = [f"{other.marker_prefix}-{source_checksum:x}" for other in self._list_partitions()]
        self._writer.update_markers(self._pending, [markers[self._partition.number - 1]], [self._marker])
        return self._writer.list_markers(self._pending).issuperset(markers)

    def _create_conflict_error(self) -> BackendError:
        return BackendError(
            f"Another rebuild of {self._writer.name!r} started during this one; run it again."
        )

    def _list_partitions(self) -> list[Partition]:
        total = self._partition.total
        return [Partition(number, total) for number in range(1, total + 1)]
