"""Selects the reader for a detected file format or an in-memory source."""

from collections.abc import Iterable, Iterator, Sized
from functools import partial

from plait.errors import InputError
from plait.formats.readers.base import Row, RowSource
from plait.formats.readers.column_names import ColumnAliases
from plait.formats.readers.dataframe import open_dataframe
from plait.formats.readers.detection import FileFormat, is_dataframe
from plait.formats.readers.input_file import InputFile
from plait.formats.readers.json_document import find_record_array, read_json_rows
from plait.formats.readers.jsonl import read_jsonl_rows
from plait.formats.readers.parquet import open_parquet
from plait.formats.readers.workbook import open_workbook


def open_structured_file(
    file: InputFile, file_format: FileFormat, aliases: ColumnAliases, json_key: str | None = None
) -> RowSource | None:
    """Open a Parquet, xlsx, JSONL or JSON file. Return None for any other `file_format`."""
    match file_format:
        case FileFormat.PARQUET:
            return open_parquet(file)
        case FileFormat.XLSX:
            return open_workbook(file, aliases)
        case FileFormat.JSONL:
            read_rows = partial(read_jsonl_rows, file, aliases)
        case FileFormat.JSON:
            read_rows = partial(read_json_rows, file, find_record_array(file, json_key))
        case _:
            return None
    return RowSource(read_rows, get_byte_progress=file.get_progress)


def open_in_memory_source(source: object, aliases: ColumnAliases) -> RowSource:
    """Open the rows of a DataFrame, or the items of any other iterable."""
    if is_dataframe(source):
        return open_dataframe(source, aliases)
    if not isinstance(source, Iterable) or isinstance(source, bytes):
        raise InputError(f"source must be a path, a DataFrame or an iterable, got {type(source).__name__}")

    def read_rows() -> Iterator[Row]:
        for item_number, item in enumerate(source, 1):
            yield Row(f"item {item_number}", item._asdict() if hasattr(item, "_asdict") else item)

    return RowSource(read_rows, len(source) if isinstance(source, Sized) else None)
