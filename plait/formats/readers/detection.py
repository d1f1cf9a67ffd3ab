"""Infers the type of a source, and the format and dialect of a file. No other module infers a format.

Callers pass the detected `FileFormat` on to the readers, so a caller can substitute another value.
"""

import os
import re
import sys
from collections.abc import Collection
from enum import StrEnum, auto
from pathlib import PurePath
from typing import TYPE_CHECKING, TypeGuard, TypeIs

from plait.errors import InputError, format_option
from plait.formats.readers import documents
from plait.formats.readers.archives import detect_container_suffix
from plait.formats.readers.base import SourceReadError
from plait.formats.readers.byte_sources import STANDARD_INPUT_PATH
from plait.formats.readers.column_names import ColumnAliases
from plait.formats.readers.compression import COMPRESSION_SUFFIXES
from plait.formats.readers.csv_dialect import (
    SEPARATORS,
    CsvDialect,
    has_rows_under_header,
    has_tab_separated_ids,
    sniff_dialect,
)
from plait.formats.readers.input_file import InputFile
from plait.formats.readers.ir_datasets import DATASET_PREFIX
from plait.formats.readers.source_paths import split_member_path
from plait.types import FilePath

if TYPE_CHECKING:
    from pandas import DataFrame


class FileFormat(StrEnum):
    """The format of a file after decompression."""

    CSV = auto()
    TSV = auto()
    JSON = auto()
    JSONL = auto()
    PARQUET = auto()
    XLSX = auto()
    TEXT = auto()
    MARKDOWN = auto()
    RST = auto()
    HTML = auto()
    PDF = auto()
    DOCX = auto()
    PPTX = auto()
    NOTEBOOK = auto()
    #: E-book, word processor, presentation and spreadsheet files for which there is no reader.
    OFFICE = auto()
    #: A tar or zip file inside an archive or a directory.
    ARCHIVE = auto()
    UNKNOWN = auto()


DELIMITED_FORMATS = (FileFormat.CSV, FileFormat.TSV)
#: The formats in which a file holds many records.
DATA_FORMATS = (*DELIMITED_FORMATS, FileFormat.JSON, FileFormat.JSONL, FileFormat.PARQUET, FileFormat.XLSX)
#: The formats in which a whole file is one record.
DOCUMENT_FORMATS = tuple(map(FileFormat, documents.DOCUMENT_FORMATS))

_FORMAT_BY_SUFFIX = {
    suffix: file_format
    for file_format, suffixes in {
        FileFormat.CSV: (".csv",),
        FileFormat.TSV: (".tsv",),
        FileFormat.JSON: (".json",),
        FileFormat.JSONL: (".jsonl", ".ndjson"),
        FileFormat.PARQUET: (".parquet", ".pq"),
        FileFormat.XLSX: (".xlsx", ".xlsm"),
        FileFormat.OFFICE: (".doc", ".xls", ".xlsb", ".ppt", ".odt", ".ods", ".odp", ".rtf", ".epub"),
        FileFormat.ARCHIVE: (".zip", ".tar", ".tgz", ".tbz2", ".txz", ".tzst"),
    }.items()
    for suffix in suffixes
} | {suffix: FileFormat(name) for suffix, name in documents.DOCUMENT_FORMAT_BY_SUFFIX.items()}
#: A name with one of these suffixes is a path even if no such file exists.
_PATH_SUFFIXES = (*_FORMAT_BY_SUFFIX, ".qrels", ".run")
_PARQUET_MAGIC = "PAR1\x15"
_DOCUMENT_FORMAT_BY_PREFIX = {
    re.compile(r"%PDF-\d"): FileFormat.PDF,
    re.compile(r"\s*(<\?xml[^>]*>\s*)?<(!doctype html|html)\b", re.IGNORECASE): FileFormat.HTML,
    re.compile(r'\s*\{\s*"cells"\s*:\s*\[\s*\{.{0,200}"cell_type"', re.DOTALL): FileFormat.NOTEBOOK,
}
_RECORD_ARRAY_PATTERN = re.compile(r'\s*(\{\s*"[^"]*"\s*:\s*)?\[\s*\{\s*"')


def is_path(source: object) -> TypeIs[FilePath]:
    return isinstance(source, str | os.PathLike)


def is_dataset_id(source: object) -> TypeGuard[str]:
    """Return whether to look `source` up in ir_datasets. An existing path of that name takes precedence.

    Raises:
        InputError: `source` is a blank string.
    """
    if not isinstance(source, str):
        return False
    if not source.strip():
        raise InputError(f"the path {source!r} is empty; give a file, a directory or an ir_datasets id")
    return source.startswith(DATASET_PREFIX) or not (
        os.path.lexists(source)
        or source == STANDARD_INPUT_PATH
        or split_member_path(source)[1]
        or source.startswith((".", "/", "~"))
        or get_format_suffix(source) in _PATH_SUFFIXES
    )


def is_dataframe(source: object) -> TypeGuard[DataFrame]:
    pandas = sys.modules.get("pandas")  # A caller that holds a DataFrame has imported pandas.
    return pandas is not None and isinstance(source, pandas.DataFrame)


def get_format_suffix(path: FilePath) -> str:
    """Return the lowercase suffix before any of compression: `.tsv` for `collection.TSV.gz`."""
    name = PurePath(PurePath(path).name.lower())
    while name.suffix in COMPRESSION_SUFFIXES:
        name = PurePath(name.stem)
    return name.suffix


def parse_format(name: str) -> FileFormat:
    """Return the format that the `format` option names, by its own name or by a suffix such as `md`.

    Raises:
        InputError: No reader has that name.
    """
    formats = (*DATA_FORMATS, *DOCUMENT_FORMATS)
    lowercase_name = str(name).lower().removeprefix(".")
    file_format = _FORMAT_BY_SUFFIX.get(f".{lowercase_name}", lowercase_name)
    if file_format not in formats:
        raise InputError(f"{format_option('format')} must be one of {', '.join(formats)}, got {name!r}")
    return FileFormat(file_format)


def detect_format_from_name(path: FilePath) -> FileFormat:
    """Return the format that the suffix of `path` declares, without opening the file."""
    return _FORMAT_BY_SUFFIX.get(get_format_suffix(path), FileFormat.UNKNOWN)


def detect_format(file: InputFile) -> FileFormat:
    """Return the format of a data file. Parquet, xlsx, JSON or JSONL content overrides the suffix.

    Raises:
        SourceReadError: The content is neither Parquet, xlsx nor text.
    """
    declared_format = detect_format_from_name(file.path)
    if declared_format is FileFormat.PARQUET or file.head.startswith(_PARQUET_MAGIC):
        return FileFormat.PARQUET
    if suffix := detect_container_suffix(file.source):
        if _FORMAT_BY_SUFFIX[suffix] is FileFormat.ARCHIVE:
            raise SourceReadError(file.name, "an archive inside an archive is not read; extract it first")
        if suffix != ".xlsx":
            raise SourceReadError(file.name, "this Office file is not a table; save it as xlsx or CSV")
        return FileFormat.XLSX
    if declared_format is FileFormat.XLSX:
        return declared_format
    file.require_text()
    if _is_jsonl(file, declared_format):
        return FileFormat.JSONL
    has_json_prefix = "".join(file.head[:200].split()).startswith(('{"', '[{"'))
    return FileFormat.JSON if has_json_prefix or declared_format is FileFormat.JSONL else declared_format


def detect_corpus_format(file: InputFile, aliases: ColumnAliases) -> FileFormat:
    """Return the format of a corpus file, which may be one document.

    Raises:
        SourceReadError: The content is binary, and in no known format.
    """
    declared_format = detect_format_from_name(file.path)
    if declared_format is FileFormat.TEXT:
        return _detect_text_file_format(file, aliases)
    if declared_format in (*DOCUMENT_FORMATS, FileFormat.OFFICE):
        return declared_format
    if (suffix := detect_container_suffix(file.source)) in (".docx", ".pptx"):
        return _FORMAT_BY_SUFFIX[suffix]
    for prefix, file_format in _DOCUMENT_FORMAT_BY_PREFIX.items():
        if declared_format is FileFormat.UNKNOWN and prefix.match(file.head):
            return file_format
    return detect_format(file)


def has_json_records(file: InputFile) -> bool:
    """Return whether a `.json` file starts as a list of records does, unlike a configuration file."""
    return bool(_RECORD_ARRAY_PATTERN.match(file.head)) or _is_jsonl(file, FileFormat.JSON)


def is_binary(file: InputFile) -> bool:
    return "\0" in file.head


def detect_dialect(
    file: InputFile, file_format: FileFormat, aliases: ColumnAliases, separators: str = SEPARATORS
) -> CsvDialect | None:
    """Return the dialect of a delimited file, or None if its first lines have no header and no row."""
    default_separator = "," if file_format is FileFormat.CSV else "\t"
    return sniff_dialect(file, aliases, separators, default_separator)


def detect_dialect_unless_whitespace_separated(
    file: InputFile, file_format: FileFormat, aliases: ColumnAliases, placeholders: Collection[str]
) -> CsvDialect | None:
    """Return the dialect of a delimited file, or None for headerless columns separated by whitespace.

    A comma inside an id, or a single value that equals a column name, does not make a file a table.
    `placeholders` are the constants that whitespace-separated files have in their second column.
    """
    dialect = detect_dialect(file, file_format, aliases, SEPARATORS + " ")
    if dialect is None:
        return None
    cells, separator = dialect.first_cells, dialect.separator
    is_table = sum(map(aliases.is_recognized, cells)) > 1 or (separator == "\t" and dialect.is_quoted)
    if not is_table and (separator in " \t" or any(" " in cell.strip() for cell in cells)):
        return None
    has_placeholder = any(token in placeholders for token in file.head.split(maxsplit=2)[1:2])
    return None if has_placeholder and not dialect.header_line_number and separator != "\t" else dialect


def _is_jsonl(file: InputFile, declared_format: FileFormat) -> bool:
    first_line, _, remainder = file.head.strip().partition(file.newline)
    if declared_format is FileFormat.JSONL:
        return not first_line.startswith("[") and first_line.strip() != "{"
    is_object = first_line.startswith("{") and first_line.rstrip().endswith("}")
    return is_object and remainder.lstrip().startswith("{")


def _detect_text_file_format(file: InputFile, aliases: ColumnAliases) -> FileFormat:
    """Return TEXT, unless a `.txt` file holds records, as Excel's tab-delimited text does."""
    if file.head.lstrip().startswith('{"') and _is_jsonl(file, FileFormat.TEXT):
        return FileFormat.JSONL
    if file.head.lstrip().startswith("[") and has_json_records(file):
        return FileFormat.JSON
    dialect = detect_dialect(file, FileFormat.TEXT, aliases)
    if dialect and has_rows_under_header(file, dialect, aliases):
        return FileFormat.CSV
    return FileFormat.TSV if has_tab_separated_ids(file) else FileFormat.TEXT
