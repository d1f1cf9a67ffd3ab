"""One generation of an embedded index.

tantivy stores the documents, and its commit is the only point at which anything changes. Vectors are
appended to a flat file and synced before that commit, so a crash leaves at worst rows that no
document refers to.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from typing import cast

import orjson
import tantivy

from plait.backends.analysis.languages import ANALYZERS
from plait.backends.base import DocumentModifier, IndexGeneration
from plait.backends.documents import DocumentVersion, StoredDocument, parse_document_version
from plait.backends.embedded.files import (
    convert_read_errors,
    convert_search_errors,
    convert_write_errors,
    get_file_version,
    is_storage_error,
    replace_file,
)
from plait.backends.embedded.schema import SCHEMA, iter_text_values
from plait.backends.embedded.searcher import Snapshot
from plait.backends.embedded.segments import SegmentDirectory
from plait.backends.embedded.vectors import VectorFile
from plait.backends.filter_terms import encode_filter_terms
from plait.backends.requests import Request, SearchResponse, TermStatistics
from plait.backends.settings import Settings
from plait.errors import BackendError
from plait.utils.fork import ProcessLocal

SETTINGS_FILE_NAME = "settings.json"
_VECTORS_FILE_NAME = "vectors.f32"
_SEGMENTS_DIRECTORY_NAME = "documents"
_SCAN_BATCH_SIZE = 1000
#: Bounds the work that a killed ingest has to repeat.
COMMIT_INTERVAL_SECONDS = 10


@dataclass
class _ReaderState:
    lock: threading.Lock = field(default_factory=threading.Lock)
    commit_version: object = None
    snapshot: Snapshot | None = None


@dataclass
class _WriterState:
    lock: threading.Lock = field(default_factory=threading.Lock)
    writer: tantivy.IndexWriter | None = None
    failure: BaseException | None = None
    #: The length of the vector file at the last commit. Readers may refer to any row within it.
    committed_row_count: int = 0
    #: Whether the vector file had rows when the writer opened. A first ingest has none to reuse.
    had_rows: bool = False
    #: The IDs that `modify_documents` has written since the last commit.
    modified_ids: set[str] = field(default_factory=set)


class EmbeddedGeneration(IndexGeneration):
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.name = directory.name
        with convert_read_errors(directory / SETTINGS_FILE_NAME):
            self.settings_version = get_file_version(directory / SETTINGS_FILE_NAME)
            self.settings = _parse_settings((directory / SETTINGS_FILE_NAME).read_bytes())
        self._analyzer = str(self.settings.analyzer)
        embedding = self.settings.embedding
        self._vectors = VectorFile(directory / _VECTORS_FILE_NAME, embedding.dimension if embedding else 0)
        self._segments = SegmentDirectory(directory / _SEGMENTS_DIRECTORY_NAME)
        # tantivy's objects own threads and mutexes, so a forked child opens its own.
        self._reader_state = ProcessLocal(_ReaderState)
        self._writer_state = ProcessLocal(_WriterState)
        self._last_commit_time = time.monotonic()

    @property
    def has_storage_failure(self) -> bool:
        """Whether a write failed in the file system, as on a full disk."""
        failure = self._writer_state.get().failure
        return failure is not None and is_storage_error(failure)

    def execute_requests(self, requests: Sequence[Request]) -> list[SearchResponse]:
        with self._acquire_snapshot() as snapshot:
            return [snapshot.execute_request(request) for request in requests]

    def get_documents(self, ids: Sequence[str]) -> dict[str, StoredDocument]:
        with self._acquire_snapshot() as snapshot:
            return {fields["id"]: StoredDocument.from_json(fields) for fields in snapshot.read_records(ids)}

    def get_versions(self, ids: Sequence[str]) -> dict[str, DocumentVersion]:
        with self._acquire_snapshot() as snapshot:
            return {fields["id"]: parse_document_version(fields) for fields in snapshot.read_records(ids)}

    def scan_versions(self) -> Iterator[list[DocumentVersion]]:
        with self._acquire_snapshot() as snapshot:
            versions = map(parse_document_version, snapshot.read_records(None))
            yield from map(list, batched(versions, _SCAN_BATCH_SIZE, strict=False))

    def count_documents(self) -> int:
        with self._acquire_snapshot() as snapshot:
            return snapshot.searcher.num_docs

    def get_term_statistics(self, texts: Sequence[str]) -> list[dict[str, TermStatistics]]:
        with self._acquire_snapshot() as snapshot:
            searcher = snapshot.searcher
            return [
                {
                    term: TermStatistics(count, searcher.doc_freq("text", term) / max(searcher.num_docs, 1))
                    for term, count in snapshot.text_queries.count_terms(text).items()
                }
                for text in texts
            ]

    def write_documents(self, documents: Sequence[StoredDocument]) -> dict[str, str]:
        with self._acquire_writer() as writer:
            row_ranges = self._append_vectors(documents)
            for document, (first_row, row_count) in zip(documents, row_ranges, strict=True):
                writer.delete_documents_by_term("id", document.version.id)
                writer.add_document(_build_tantivy_document(document, self.settings, first_row, row_count))
        if time.monotonic() - self._last_commit_time > COMMIT_INTERVAL_SECONDS:
            self.commit()
        return {}

    def modify_documents(self, ids: Sequence[str], modify: DocumentModifier) -> dict[str, str]:
        # The file lock excludes other writers, but a read returns only what was committed.
        modified_ids = self._writer_state.get().modified_ids
        if not modified_ids.isdisjoint(ids):
            self.commit()
        documents = self.get_documents(ids)
        replacements = [replacement for id in ids if (replacement := modify(id, documents.get(id)))]
        modified_ids.update(replacement.version.id for replacement in replacements)
        return self.write_documents(replacements) if replacements else {}

    def delete_documents(self, ids: Sequence[str]) -> None:
        with self._acquire_writer() as writer:
            for id in ids:
                writer.delete_documents_by_term("id", id)

    def commit(self) -> None:
        state = self._writer_state.get()
        if state.writer is not None:
            with self._acquire_writer() as writer:
                row_count = self._vectors.sync_rows()
                writer.commit()
                state.committed_row_count = row_count
                state.modified_ids.clear()
                self._segments.sync_permissions()
        self._last_commit_time = time.monotonic()

    def save_settings(self, settings: Settings) -> None:
        with convert_write_errors(self.directory):
            replace_file(self.directory / SETTINGS_FILE_NAME, orjson.dumps(settings.to_json()))
        self.settings = settings

    def close_writer(self) -> None:
        """Close tantivy's writer, and release the disk space of everything that was not committed."""
        state = self._writer_state.get()
        writer, state.writer = state.writer, None
        if writer is None:
            return
        try:
            with convert_write_errors(self.directory):
                writer.wait_merging_threads()
        except BackendError:
            # The first failure names the cause, and has been raised already.
            if state.failure is None:
                raise
        finally:
            del writer
            self._segments.stop_syncing_permissions()
            with convert_write_errors(self.directory):
                self._segments.remove_uncommitted_files()
                self._truncate_vectors(state)

    def _truncate_vectors(self, state: _WriterState) -> None:
        if self._vectors.count_rows() > state.committed_row_count:
            # A commit that raised may have taken effect nevertheless.
            with self._acquire_snapshot() as snapshot:
                referenced_row_count = snapshot.count_referenced_rows()
            self._vectors.truncate_rows(max(state.committed_row_count, referenced_row_count))

    def _restore_vectors(self) -> None:
        """Rewrite the rows that a truncated file lacks, so that they are not assigned to new documents."""
        row_count = self._vectors.count_rows()
        with self._acquire_snapshot() as snapshot:
            is_truncated = row_count < snapshot.count_referenced_rows()
        if is_truncated:
            self._vectors.write_rows(snapshot.read_stored_vectors(row_count))

    def _append_vectors(self, documents: Sequence[StoredDocument]) -> list[tuple[int, int]]:
        """Append the vectors that have changed, and return each document's first row and row count."""
        if self.settings.embedding is None:
            return [(0, 0)] * len(documents)
        committed_ranges = self._find_row_ranges(documents) if self._writer_state.get().had_rows else {}
        row, blocks, row_ranges = self._vectors.count_rows(), [], []
        for document in documents:
            vectors = document.unpack_vectors(self._vectors.dimension)
            first_row, row_count = committed_ranges.get(document.version.id, (0, None))
            if row_count != len(vectors) or not self._vectors.has_rows(first_row, vectors):
                blocks.append((row, vectors))
                first_row, row = row, row + len(vectors)
            row_ranges.append((first_row, len(vectors)))
        self._vectors.write_rows(blocks)
        return row_ranges

    def _find_row_ranges(self, documents: Sequence[StoredDocument]) -> dict[str, tuple[int, int]]:
        """Return the first row and row count of the committed version of each of `documents`, by ID."""
        query = tantivy.Query.term_set_query(SCHEMA, "id", [document.version.id for document in documents])
        with self._acquire_snapshot() as snapshot:
            searcher = snapshot.searcher
            addresses = [
                address for _, address in searcher.search(query, max(len(documents), 1), count=False).hits
            ]
            first_rows, row_counts = (
                cast(list[int], searcher.fast_field_values(name, addresses)) for name in ("first_row", "rows")
            )
            ids = [searcher.doc(address)["id"][0] for address in addresses]
        return dict(zip(ids, zip(first_rows, row_counts, strict=True), strict=True))

    @contextmanager
    def _acquire_snapshot(self) -> Iterator[Snapshot]:
        state = self._reader_state.get()
        with convert_read_errors(self._segments.path), state.lock:
            if state.snapshot is None or state.commit_version != self._segments.get_commit_version():
                commit_version, searcher = self._segments.open_searcher()
                state.snapshot = Snapshot(searcher, self._vectors, self.settings)
                state.commit_version = commit_version
            snapshot = state.snapshot
        with convert_search_errors(self.directory):
            yield snapshot

    @contextmanager
    def _acquire_writer(self) -> Iterator[tantivy.IndexWriter]:
        state = self._writer_state.get()
        with convert_write_errors(self.directory), state.lock:
            if state.failure:
                # Other threads' writes were dropped with the failed one, so none may report success.
                raise state.failure
            try:
                if state.writer is None:
                    self._restore_vectors()
                    state.committed_row_count = self._vectors.count_rows()
                    state.had_rows = state.committed_row_count > 0
                    state.writer = self._segments.open_writer(self._analyzer)
                yield state.writer
            except BaseException as failure:
                # Never commit the delete half of a replacement.
                state.failure = failure
                if state.writer is not None:
                    with suppress(ValueError):  # It would hide `failure`, which prevents any later commit.
                        state.writer.rollback()
                raise


def create_generation_files(directory: Path, settings: Settings) -> None:
    """Create `directory` with an empty generation in it."""
    SegmentDirectory(directory / _SEGMENTS_DIRECTORY_NAME).create_index(settings.format_version)
    (directory / _VECTORS_FILE_NAME).touch()
    # Written last: a directory without it is an incomplete generation.
    replace_file(directory / SETTINGS_FILE_NAME, orjson.dumps(settings.to_json()))


def _parse_settings(content: bytes) -> Settings:
    """Raise `ValueError` for any `content` that is not the settings of an embedded index."""
    try:
        settings = Settings.from_json(orjson.loads(content))
    except (KeyError, TypeError) as error:
        raise ValueError(f"invalid settings ({error!r})") from error
    if settings.analyzer not in ANALYZERS:
        raise ValueError(f"invalid analyzer {settings.analyzer!r}")
    if settings.embedding is not None:
        dimension = getattr(settings.embedding, "dimension", None)
        if not isinstance(dimension, int) or dimension < 1:
            raise ValueError(f"invalid dimension {dimension!r}")
    return settings


def _build_tantivy_document(
    stored_document: StoredDocument, settings: Settings, first_row: int, row_count: int
) -> tantivy.Document:
    document = tantivy.Document()
    document.add_text("id", stored_document.version.id)
    for field_name, text in iter_text_values(stored_document, settings):
        document.add_text(field_name, text)
    for term in encode_filter_terms(stored_document, settings):
        document.add_text("filters", term)
    document.add_bytes("record", orjson.dumps(stored_document.to_json()))
    document.add_unsigned("first_row", first_row)
    document.add_unsigned("rows", row_count)
    return document
