"""The vector file: float32 rows, each a copy of a vector in a document's record."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from plait.backends.documents import decode_packed_vectors
from plait.backends.embedded.files import get_file_version
from plait.errors import BackendError, format_option


class VectorMapping:
    """A memory map of one version of the file, and which of its documents have been verified."""

    def __init__(self, path: Path, version: object, matrix: np.ndarray) -> None:
        self._path = path
        self.version = version
        self.matrix = matrix
        #: The ID of each document whose rows equal its record, by tantivy segment and document number.
        self.verified_ids: dict[tuple[int, int], str] = {}

    def verify_rows(self, start_row: int, end_row: int, packed_vectors: str) -> None:
        """Compare one document's rows with `packed_vectors`, the vectors in its record.

        Raises:
            BackendError: They differ.
        """
        expected = decode_packed_vectors(packed_vectors).astype("<f4", copy=False)
        if self.matrix[start_row:end_row].tobytes() != expected.tobytes():
            raise _create_damage_error(self._path, f"row {start_row:,} differs from its document's vector")


class VectorFile:
    """Reads and writes rows of `dimension` values. A lexical-only index has `dimension` 0 and no rows."""

    def __init__(self, path: Path, dimension: int) -> None:
        self._path = path
        self.dimension = dimension
        self._row_bytes = 4 * dimension

    def count_rows(self) -> int:
        """Return the number of complete rows. The next write replaces a row that a crash left incomplete."""
        try:
            return self._path.stat().st_size // self._row_bytes if self.dimension else 0
        except FileNotFoundError:
            return 0

    def map_rows(self, min_row_count: int, cached: VectorMapping | None) -> VectorMapping:
        """Map the file, or reuse `cached` if it is unchanged: page faults take longer than a search.

        Raises:
            BackendError: The file is missing or has fewer than `min_row_count` rows.
        """
        try:
            # Checked for every search, because reading past the end of a truncated file raises SIGBUS.
            version = get_file_version(self._path)
        except FileNotFoundError:
            raise _create_damage_error(self._path, "it is missing") from None
        row_count = version[2] // self._row_bytes
        if row_count < min_row_count:
            raise _create_damage_error(
                self._path, f"it has {row_count:,} rows, and documents refer to {min_row_count:,}"
            )
        if cached and cached.version == version and len(cached.matrix) >= min_row_count:
            return cached
        # Only committed rows are mapped: a writer may truncate the others at any time.
        matrix = np.memmap(self._path, "<f4", "r", shape=(min_row_count, self.dimension))
        return VectorMapping(self._path, version, np.asarray(matrix))

    def has_rows(self, first_row: int, vectors: np.ndarray) -> bool:
        """Return whether the rows from `first_row` on equal `vectors`."""
        expected = vectors.astype("<f4").tobytes()
        with self._path.open("rb", buffering=0) as stream:
            stream.seek(first_row * self._row_bytes)
            return stream.read(len(expected)) == expected

    def write_rows(self, blocks: Iterable[tuple[int, np.ndarray]]) -> None:
        """Write each `(first_row, vectors)` block, creating the file if it is missing."""
        if not self._path.exists():
            self._path.touch()
        with self._path.open("r+b") as stream:
            next_row = None
            for first_row, vectors in blocks:
                if first_row != next_row:  # A seek flushes the buffer.
                    stream.seek(first_row * self._row_bytes)
                stream.write(vectors.astype("<f4").tobytes())
                next_row = first_row + len(vectors)

    def sync_rows(self) -> int:
        """Flush the file to disk, and return its number of rows."""
        with self._path.open("ab") as stream:
            os.fsync(stream.fileno())
        return self.count_rows()

    def truncate_rows(self, row_count: int) -> None:
        """Remove the rows after the first `row_count`."""
        os.truncate(self._path, row_count * self._row_bytes)


def _create_damage_error(path: Path, reason: str) -> BackendError:
    return BackendError(
        f"The vector file {path} is damaged: {reason}. Ingest with {format_option('rebuild=True')}, "
        "which restores it from the stored documents without embedding."
    )
