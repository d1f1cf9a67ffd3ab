"""Reads document files, one row per file: alone, or as the entries of a directory or an archive."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path

from plait.errors import InputError, format_option
from plait.formats.readers import detection
from plait.formats.readers.archives import Member
from plait.formats.readers.base import Row, RowSource, SkipReason, SourceReadError
from plait.formats.readers.byte_sources import ByteSource, DiskFile
from plait.formats.readers.column_names import ColumnAliases
from plait.formats.readers.compression import ExpansionLimitError
from plait.formats.readers.detection import DATA_FORMATS, DOCUMENT_FORMATS, FileFormat
from plait.formats.readers.documents import MAX_DOCUMENT_BYTES, InvalidDocumentError, parse_document
from plait.formats.readers.file_trees import TreeEntry, list_directory
from plait.formats.readers.read_options import ReadOptions
from plait.utils.atomic_write import escape_path

NO_DOCUMENTS_MESSAGE = "no text, Markdown, HTML, PDF, Office or notebook documents"

_BINARY_FORMATS = (FileFormat.PDF, FileFormat.DOCX, FileFormat.PPTX, FileFormat.OFFICE)


def open_text_file(
    source: ByteSource, file_format: FileFormat, options: ReadOptions, row_id: str | None
) -> RowSource:
    """Open one file as a single row. Without `row_id`, as for a pipe, the id is generated."""

    def read_rows() -> Iterator[Row]:
        yield _read_document_row(source, row_id, file_format, options)

    return RowSource(read_rows, 1, has_path_ids=row_id is not None)


def open_text_directory(directory: Path, options: ReadOptions, aliases: ColumnAliases) -> RowSource:
    """Open a row for each file under `directory`, with the relative path as its id.

    Raises:
        InputError: `directory` contains no document.
    """
    if not any(is_document(entry, options) for entry in list_directory(directory, options)):
        raise InputError(
            f"{escape_path(directory)} contains no corpus.jsonl and {NO_DOCUMENTS_MESSAGE} that are not "
            "hidden or excluded; give the path of each data file"
        )
    return RowSource(
        lambda: read_entry_rows(list_directory(directory, options), options, aliases), has_path_ids=True
    )


def list_text_files(directory: Path) -> Iterator[Path]:
    """Yield the files under `directory` that an ingest with the default options reads or rejects.

    Raises:
        SourceReadError: A subdirectory cannot be listed. All other files are yielded first.
    """
    for entry in list_directory(directory, ReadOptions()):
        file_format = detection.detect_format_from_name(entry.relative_path)
        if not entry.skip_reason and file_format not in (FileFormat.ARCHIVE, FileFormat.UNKNOWN):
            yield directory / entry.relative_path


def is_document(entry: TreeEntry, options: ReadOptions) -> bool:
    """Return whether the name of `entry`, or the `format` option, makes it a document."""
    declared_format = detection.detect_format_from_name(entry.relative_path)
    return not entry.skip_reason and (
        options.format in DOCUMENT_FORMATS or declared_format in DOCUMENT_FORMATS
    )


def read_entry_rows(
    entries: Iterable[TreeEntry], options: ReadOptions, aliases: ColumnAliases
) -> Iterator[Row]:
    """Yield one row for each entry: a document, an error or a skip."""
    for entry in entries:
        try:
            yield _read_entry_row(entry, options, aliases)
        except SourceReadError as error:
            yield _create_read_error_row(entry.file, entry.location, entry.relative_path, error)


def describe_office_file(path: str) -> str:
    return f"{detection.get_format_suffix(path)} files cannot be read; convert this one to DOCX, xlsx or PDF"


def _read_entry_row(entry: TreeEntry, options: ReadOptions, aliases: ColumnAliases) -> Row:
    file_format = detection.detect_format_from_name(entry.relative_path)
    is_overridden = options.format in DOCUMENT_FORMATS and file_format not in _BINARY_FORMATS
    if entry.skip_reason or (file_format in (FileFormat.ARCHIVE, FileFormat.UNKNOWN) and not is_overridden):
        return entry.create_skip_row(SkipReason.UNSUPPORTED)
    source = entry.file if isinstance(entry.file, Member) else DiskFile(entry.file)
    file = options.open_file(source)
    if is_overridden and options.format and detection.is_binary(file) == (options.format in _BINARY_FORMATS):
        file_format = options.format
    elif file_format is FileFormat.TEXT:
        file_format = detection.detect_corpus_format(file, aliases)
    elif file_format is FileFormat.JSON and not detection.has_json_records(file):
        file_format = FileFormat.UNKNOWN
    # Unlike images and style sheets, data and Office files contain searchable text, so they are rejected.
    if file_format in DATA_FORMATS:
        reason = "a data file is not read among documents; give its own path, or leave it out with"
        return Row(entry.location, {"id": entry.relative_path}, f"{reason} {format_option('exclude')}")
    if file_format is FileFormat.OFFICE:
        return Row(entry.location, {"id": entry.relative_path}, describe_office_file(entry.relative_path))
    if file_format not in DOCUMENT_FORMATS:
        return entry.create_skip_row(SkipReason.UNSUPPORTED)
    return _read_document_row(source, entry.relative_path, file_format, options)


def _read_document_row(
    source: ByteSource, row_id: str | None, file_format: FileFormat, options: ReadOptions
) -> Row:
    try:
        document = parse_document(_read_content(source), file_format.value, encoding=options.encoding)
    except SourceReadError as error:
        return _create_read_error_row(source, source.name, row_id, error)
    except InvalidDocumentError as error:
        return Row(source.name, {"id": row_id}, str(error))
    return Row(source.name, document.to_fields(row_id or ""))


def _read_content(source: ByteSource) -> bytes:
    """Return the content, or just enough of it to exceed `MAX_DOCUMENT_BYTES`."""
    content = io.BytesIO()
    for chunk in source.read_chunks():
        content.write(chunk)
        if content.tell() > MAX_DOCUMENT_BYTES:
            break
    source.verify_container()
    return content.getvalue()


def _create_read_error_row(
    file: Path | ByteSource, location: str, row_id: str | None, error: SourceReadError
) -> Row:
    is_member = isinstance(file, Member)
    if is_member and isinstance(error, ExpansionLimitError):
        raise error
    # A damaged archive may have lost other members too.
    return Row(location, {"id": row_id}, error.reason, may_hide_ids=is_member)
