"""Reads the rows of a pandas DataFrame."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from plait.formats.readers.base import Row, RowSource
from plait.formats.readers.column_names import ColumnAliases, deduplicate_column_names

if TYPE_CHECKING:
    from pandas import DataFrame


def open_dataframe(frame: DataFrame, aliases: ColumnAliases) -> RowSource:
    """Open `frame`. A named index becomes a column, and an unnamed string index a missing id column."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    elif frame.index.inferred_type == "string" and not any(map(aliases.is_id, frame.columns)):
        frame = frame.rename_axis("id").reset_index(allow_duplicates=True)
    names = deduplicate_column_names(frame.columns)

    def read_rows() -> Iterator[Row]:
        for row_number, cells in enumerate(frame.itertuples(index=False, name=None), 1):
            yield Row(f"row {row_number}", dict(zip(names, cells, strict=True)))

    return RowSource(read_rows, len(frame))
