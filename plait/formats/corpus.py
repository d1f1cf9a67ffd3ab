"""Opens a corpus from any supported source."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

from plait.errors import InputError, format_option
from plait.formats import beir
from plait.formats.candidate_lists import create_candidate_list_error, is_candidate_file
from plait.formats.readers import detection
from plait.formats.readers.archive_corpus import ArchiveCorpus
from plait.formats.readers.archives import open_archive
from plait.formats.readers.base import Row, RowSource, SkipReason, SourceReadError
from plait.formats.readers.byte_sources import STANDARD_INPUT_NAME, ByteSource, is_pipe, open_pipe
from plait.formats.readers.column_names import ColumnAliases, normalize_column_name
from plait.formats.readers.csv_dialect import SEPARATORS, guess_header, has_unrecognized_header
from plait.formats.readers.delimited import read_delimited_rows
from plait.formats.readers.detection import FileFormat
from plait.formats.readers.dispatch import open_in_memory_source, open_structured_file
from plait.formats.readers.file_trees import list_directory
from plait.formats.readers.input_file import InputFile
from plait.formats.readers.ir_datasets import get_dataset_name, open_dataset
from plait.formats.readers.read_options import ReadOptions
from plait.formats.readers.source_paths import find_member, open_outer_file, require_no_member_path
from plait.formats.readers.text_files import describe_office_file, open_text_directory, open_text_file
from plait.formats.schema.column_roles import ColumnUsage
from plait.formats.schema.columns import TEXT_ALIASES, Columns
from plait.formats.schema.dataset_fields import extract_dataset_fields
from plait.formats.schema.document_builder import DocumentBuilder, create_text_column_error
from plait.formats.schema.natural_keys import KeyedRecord, assign_natural_keys
from plait.formats.source_types import CorpusSource
from plait.types import EmbeddingConfig, FilePath, Record, Rejection
from plait.utils.atomic_write import escape_path

_MAX_VALIDATED_ROWS = 1000


class Corpus:
    """An iterable of one `Record` or `Rejection` for each record of a source. `open_corpus` creates it.

    Attributes:
        name: Identifies the source across ingests. Empty for data in memory, and `<stdin>` for a pipe.
        path: The real path of a file or directory, otherwise None.
        has_path_ids: Whether document ids are derived from file paths.
        ambiguous_location: The first malformed record that may hold more ids than its rejection names.
        complete: Whether the last iteration reached the end of the source without a read error.
        partial_reason: Why the source may have records that the last iteration did not find, if it may.
        vector_model: The model of the precomputed vectors, if the source records it.
        qrels_path: The judgments of a BEIR directory or archive, otherwise None.
        skipped_by_reason: The number of files that the last iteration skipped, for each reason.
        unsupported_suffixes: The number of files of an unsupported type among them, for each suffix.
    """

    def __init__(
        self, name: str, row_source: RowSource, builder: DocumentBuilder, path: Path | None = None
    ) -> None:
        self.name = name
        self.path = path
        self.has_path_ids = row_source.has_path_ids
        self.ambiguous_location: str | None = None
        self.complete = False
        self.partial_reason: str | None = None
        self.vector_model: EmbeddingConfig | None = None
        self.qrels_path: str | None = None
        self.skipped_by_reason: Counter[str] = Counter()
        self.unsupported_suffixes: Counter[str] = Counter()
        self._row_source = row_source
        self._builder = builder
        self._rows_read = 0

    def __iter__(self) -> Iterator[Record | Rejection]:
        # Memory grows only with the natural keys. An ingest tracks them on disk instead.
        generated_ids: dict[str, str] = {}
        for record in self.read_records():
            if not isinstance(record, KeyedRecord):
                yield record
                continue
            is_first = (
                generated_ids.setdefault(record.document.id, record.generated_id) == record.generated_id
            )
            yield Record(
                record.place,
                record.document if is_first else replace(record.document, id=record.generated_id),
            )

    @property
    def column_usage(self) -> ColumnUsage:
        """The roles of the columns in the records that have been read, and warnings about their values."""
        return self._builder.usage

    @property
    def has_key_column(self) -> bool:
        """Whether the records that have been read have a column such as `sku` in place of an id column."""
        return self._builder.has_key_column

    def read_records(
        self,
        on_enclosed_id: Callable[[str, str], None] | None = None,
        on_skipped_id: Callable[[str], None] | None = None,
    ) -> Iterator[Record | Rejection]:
        """Yield each record, as iterating does, except that a repeated natural key stays a repeated id.

        Args:
            on_enclosed_id: Called with an id and a location for each line inside a quoted CSV cell that would
                be a row with that id if the quotes were accidental.
            on_skipped_id: Called with the id that a file would have, if it is skipped but not excluded.
        """
        return assign_natural_keys(self._build_records(on_enclosed_id, on_skipped_id))

    def _build_records(
        self, on_enclosed_id: Callable[[str, str], None] | None, on_skipped_id: Callable[[str], None] | None
    ) -> Iterator[Record | Rejection]:
        self.complete = False
        self.ambiguous_location = None
        self._rows_read = 0
        self.skipped_by_reason.clear()
        self.unsupported_suffixes.clear()
        try:
            for row in self._row_source.read_rows():
                if row.skip_reason:
                    self._count_skipped_file(row.fields, row.skip_reason)
                    if on_skipped_id and self.has_path_ids and row.skip_reason is not SkipReason.EXCLUDED:
                        on_skipped_id(row.fields)
                    continue
                self._rows_read += 1
                if row.may_hide_ids:
                    self.ambiguous_location = self.ambiguous_location or row.location
                if on_enclosed_id:
                    for id in row.enclosed_ids:
                        on_enclosed_id(id, row.location)
                yield self._builder.build_record(row)
        except SourceReadError as error:
            yield Rejection(error.location, error.reason)
        else:
            self.complete = True

    def _count_skipped_file(self, relative_path: str, reason: SkipReason) -> None:
        self.skipped_by_reason[reason.value] += 1
        if reason is SkipReason.UNSUPPORTED:
            self.unsupported_suffixes[escape_path(detection.get_format_suffix(relative_path))] += 1

    def get_progress(self) -> tuple[int, int | None]:
        """Return the amount read and the total (None if unknown): bytes of a data file, otherwise records."""
        if self._row_source.get_byte_progress is None:
            return self._rows_read, self._row_source.row_count
        bytes_read, size_bytes = self._row_source.get_byte_progress()
        if self.complete:
            return size_bytes, size_bytes
        # Format detection reads from the file before iteration starts.
        return bytes_read if self._rows_read else 0, size_bytes


def open_corpus(
    source: CorpusSource,
    columns: Columns = Columns(),  # noqa: B008 (it is frozen)
    *,
    encoding: str | None = None,
    format: str | None = None,
    exclude: Iterable[str] = (),
) -> Corpus:
    """Open a corpus and validate its format and columns.

    Args:
        source: A file, directory, archive, `archive/member`, `-` for standard input, ir_datasets id,
            DataFrame, or iterable of dicts, `Document`s or strings.
        columns: The column names, where they differ from the defaults.
        encoding: The codec of text files that have no byte order mark. The default is UTF-8.
        format: The format, such as "tsv" or "markdown", instead of the detected one.
        exclude: gitignore patterns for the files of a directory or an archive to skip.

    Returns:
        The corpus. Records are read as it is iterated; an invalid record becomes a `Rejection`.

    Raises:
        InputError: `source` is missing, empty or in an unknown format, lacks a column that `columns`
            names, or has no recognizable text column; an archive is ambiguous or expands past the limit; or
            an option is invalid.
    """
    if isinstance(source, str) and source.lower().startswith(("http://", "https://")):
        # The URL may contain credentials, so the message omits it.
        option = format_option("plait.Crawl(url)", "--crawl")
        raise InputError(f"The source is a URL; use {option} to crawl the site, or download the file first.")
    builder, path = DocumentBuilder(columns), None
    opener = _PathOpener(ReadOptions(encoding, format, exclude), builder.aliases, columns)
    if detection.is_dataset_id(source):
        name, row_source = get_dataset_name(source), open_dataset(source, "docs", extract_dataset_fields)
        if not columns.explicit_names:  # Validation would start the download.
            return Corpus(name, row_source, builder)
    elif detection.is_path(source) and is_pipe(source):
        name, row_source = STANDARD_INPUT_NAME, opener.open_pipe(source)
    elif detection.is_path(source):
        row_source = opener.open_path(Path(source))
        name, path = escape_path(_get_logical_path(Path(source))), Path(source).resolve()
    elif isinstance(source, Mapping):
        raise InputError("source cannot be a single dict; give a list with a dict for each document")
    else:
        row_source = open_in_memory_source(source, builder.aliases)
        row_source = _validate_and_replay(row_source, builder, is_single_pass=isinstance(source, Iterator))
        return Corpus("", row_source, builder)
    with suppress(SourceReadError):  # The full read raises the same error and reports it.
        rows = (row for row in row_source.read_rows() if not row.skip_reason)
        builder.validate_columns(escape_path(source) if path else name, islice(rows, _MAX_VALIDATED_ROWS))
    corpus = Corpus(name, row_source, builder, path)
    corpus.qrels_path = opener.qrels_path
    return corpus


def _get_logical_path(path: Path) -> Path:
    """Return the absolute path with its symbolic links kept, so that a retargeted link is the same source."""
    if ".." in path.parts:
        return path.resolve()
    if path.is_absolute():
        return path
    # The shell's working directory keeps the links that `os.getcwd` resolves.
    shell_directory = Path(os.environ.get("PWD", ""))
    is_current = shell_directory.is_absolute() and shell_directory.resolve() == Path.cwd()
    return (shell_directory if is_current else Path.cwd()) / path


def _validate_and_replay(row_source: RowSource, builder: DocumentBuilder, is_single_pass: bool) -> RowSource:
    """Validate the columns, and return a source whose first pass includes the rows that this consumed."""
    rows = row_source.read_rows()
    buffered_rows: list[Row] = []

    def buffer_rows() -> Iterator[Row]:
        for row in islice(rows, _MAX_VALIDATED_ROWS):
            buffered_rows.append(row)
            yield row

    builder.validate_columns("the corpus", buffer_rows())
    pending_passes = [chain(buffered_rows, rows)]

    def read_rows() -> Iterator[Row]:
        # A second pass would look like a complete, empty corpus, and a prune would delete everything.
        if is_single_pass and not pending_passes:
            raise InputError("this corpus comes from an iterator, which can be read only once")
        return pending_passes.pop() if pending_passes else row_source.read_rows()

    return replace(row_source, read_rows=read_rows)


class _PathOpener:
    """Opens the rows of a file, a pipe, a directory or an archive."""

    def __init__(self, options: ReadOptions, aliases: ColumnAliases, columns: Columns) -> None:
        self._options = options
        text_names = tuple(map(normalize_column_name, columns.text_names)) or TEXT_ALIASES
        self._aliases = replace(aliases, text_names=text_names)
        self._json_key = columns.key
        #: The judgments that come with the corpus that was opened.
        self.qrels_path: str | None = None

    def open_pipe(self, path: FilePath) -> RowSource:
        file = open_pipe(path)
        file.require_bounded_expansion()
        return self._open_outer_file(file, "", document_id=None)

    def open_path(self, path: Path) -> RowSource:
        if os.path.isdir(path):
            return self._open_directory(path)
        return self._open_outer_file(*open_outer_file(path), document_id=path.name)

    def _open_directory(self, directory: Path) -> RowSource:
        self.qrels_path = os.fspath(directory) if (directory / "qrels").is_dir() else None
        corpus_path = beir.find_beir_file(directory, beir.CORPUS_FILE)
        if not corpus_path or self._options.get_skip_reason(corpus_path.name):
            return open_text_directory(directory, self._options, self._aliases)
        row_source = self.open_path(corpus_path)

        def read_rows() -> Iterator[Row]:
            yield from row_source.read_rows()
            with suppress(SourceReadError):  # An unreadable subdirectory holds nothing of the corpus.
                for entry in list_directory(directory, self._options):
                    if entry.file != corpus_path:
                        yield entry.create_skip_row(SkipReason.NOT_CORPUS)

        return replace(row_source, read_rows=read_rows)

    def _open_outer_file(self, file: ByteSource, member_path: str, document_id: str | None) -> RowSource:
        # A damaged DOCX file is a rejected document, not a damaged archive.
        is_office_file = detection.detect_format_from_name(file.path) in (FileFormat.DOCX, FileFormat.PPTX)
        archive = None if is_office_file else open_archive(file)
        if archive is None:
            require_no_member_path(file, member_path)
            return self._open_file(file, document_id, sheet_name=member_path)
        if member := find_member(archive, member_path):
            return self._open_file(member, document_id)
        corpus = ArchiveCorpus(archive, member_path, self._options, self._aliases, self._open_file)
        row_source = corpus.open_rows()
        for member in archive.members:
            if member.relative_path.startswith(member_path) and member.path.match(beir.TEST_QRELS_FILE):
                self.qrels_path = os.fspath(member.path) if document_id else None
        return row_source

    def _open_file(
        self, source: ByteSource, document_id: str | None = None, sheet_name: str = ""
    ) -> RowSource:
        file = self._options.open_file(source)
        file.sheet_name = sheet_name
        file_format = self._options.format or detection.detect_corpus_format(file, self._aliases)
        if file_format in detection.DOCUMENT_FORMATS:
            return open_text_file(source, file_format, self._options, document_id)
        if file_format is FileFormat.OFFICE:
            raise InputError(f"{file.name}: {describe_office_file(file.name)}")
        file.require_content()
        row_source = open_structured_file(file, file_format, self._aliases, self._json_key)
        if row_source and file_format in (FileFormat.PARQUET, FileFormat.XLSX):
            return row_source
        text_rows = row_source or self._open_delimited_file(file, file_format)
        return replace(text_rows, read_rows=lambda: file.reject_invalid_text(text_rows.read_rows()))

    def _open_delimited_file(self, file: InputFile, file_format: FileFormat) -> RowSource:
        aliases, is_declared_tsv = self._aliases, self._options.format is FileFormat.TSV
        dialect = detection.detect_dialect(
            file, file_format, aliases, "\t" if is_declared_tsv else SEPARATORS
        )
        if dialect is None and file_format not in detection.DELIMITED_FORMATS:
            raise InputError(f"{file.name}: unknown format; name it with {format_option('format')}")
        if dialect is None:
            raise create_text_column_error(file.name, guess_header(file))
        if not dialect.header_line_number and has_unrecognized_header(file, dialect, aliases):
            raise create_text_column_error(file.name, dialect.first_cells)
        names = () if dialect.header_line_number else _get_ms_marco_column_names(file, dialect.first_cells)
        read_rows = partial(read_delimited_rows, file, dialect, aliases, names)
        return RowSource(read_rows, get_byte_progress=file.get_progress)


def _get_ms_marco_column_names(file: InputFile, first_cells: list[str]) -> tuple[str, ...]:
    if len(first_cells) == 2:
        return ("id", "text")
    if len(first_cells) == 4 and "://" in first_cells[1]:
        return ("id", "url", "title", "text")
    if is_candidate_file(file):
        raise create_candidate_list_error(file.name, "a corpus")
    raise InputError(
        f"{file.name}: {len(first_cells)} columns and no header; add a first line that names them, "
        "such as id, title and text"
    )
