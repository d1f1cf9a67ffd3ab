"""Reads the rows of a Parquet file in batches."""

from collections.abc import Iterator

from plait.errors import InputError
from plait.formats.readers.base import Row, RowSource, SourceReadError, format_exception_line
from plait.formats.readers.column_names import deduplicate_column_names
from plait.formats.readers.input_file import InputFile

_BATCH_ROWS = 256
_BUFFER_BYTES = 2**20


def open_parquet(file: InputFile) -> RowSource:
    """Open a Parquet file.

    Raises:
        InputError: The file's metadata cannot be read.
    """
    from pyarrow import ArrowException, parquet

    read_errors = (ArrowException, OSError, EOFError, ValueError, OverflowError)
    try:
        with file.open_binary() as stream:
            row_count = parquet.ParquetFile(stream).metadata.num_rows
    except SourceReadError:
        raise
    except read_errors as error:
        raise InputError(f"{file.name} is not a valid Parquet file: {format_exception_line(error)}") from None

    def read_rows() -> Iterator[Row]:
        row_number = 1
        try:
            with file.open_binary() as stream:
                # Without a buffer, each row group is loaded at once, and one group may be the entire file.
                parquet_file = parquet.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
                for batch in parquet_file.iter_batches(_BATCH_ROWS, use_threads=False):
                    names = deduplicate_column_names(batch.schema.names)
                    for fields in batch.rename_columns(names).to_pylist():
                        yield Row(f"{file.name} (row {row_number})", fields)
                        row_number += 1
        except read_errors as error:
            raise SourceReadError(
                f"{file.name} (row {row_number})", f"corrupt Parquet data: {format_exception_line(error)}"
            ) from None

    return RowSource(read_rows, row_count)
