"""The column handling that judgments and runs share. Both assign a number to a query-document pair."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from plait.errors import InputError
from plait.formats.readers import detection
from plait.formats.readers.base import InvalidFieldError, Row
from plait.formats.readers.column_names import ColumnAliases, find_column, format_names
from plait.formats.readers.delimited import read_delimited_rows
from plait.formats.readers.detection import FileFormat
from plait.formats.readers.dispatch import open_structured_file
from plait.formats.readers.input_file import InputFile
from plait.formats.schema.columns import DOCUMENT_ID_ALIASES, QUERY_ID_ALIASES

_QUERY_ALIASES = (*QUERY_ID_ALIASES, "query", "topic")
_DOCUMENT_ALIASES = (*DOCUMENT_ID_ALIASES, "did", "document", "doc", "id")
ALIASES = ColumnAliases(id_names=(*_QUERY_ALIASES, *_DOCUMENT_ALIASES), other_names=())
#: The conventional values of the unused second column.
ITERATION_VALUES = ("0", "Q0")


def get_column_names(fields: Any) -> tuple[Any, ...]:
    if not isinstance(fields, Mapping):
        raise InvalidFieldError(f"expected named fields such as qid and docid, found {ascii(fields)[:40]}")
    return tuple(fields)


@lru_cache(maxsize=16)
def find_id_columns(names: tuple[Any, ...]) -> tuple[Any, Any]:
    """Return the names of the query id column and the document id column."""
    query_column, document_column = find_column(names, _QUERY_ALIASES), find_column(names, _DOCUMENT_ALIASES)
    if query_column is None or document_column is None:
        raise InvalidFieldError(
            f"cannot identify the id columns among {format_names(names)}; name them qid and docid"
        )
    return query_column, document_column


def read_mapping_rows(location_prefix: str, scores_by_query: Mapping[Any, Any]) -> Iterator[Row]:
    """Yield a row for each pair of `{query id: {document id: number}}`."""
    for query_id, scores in scores_by_query.items():
        location = f"{location_prefix} {query_id!r}"
        if not isinstance(scores, Mapping):
            raise InputError(
                f"{location}: expected a mapping from document ids to numbers, got {type(scores).__name__}"
            )
        for document_id, score in scores.items():
            yield Row(location, {"qid": query_id, "docid": document_id, "score": score})


def read_table_rows(
    file: InputFile,
    file_format: FileFormat,
    names_by_column_count: Mapping[int, tuple[str, ...]],
    infer_names: Callable[[tuple[str, ...], Iterator[list[str]]], tuple[str, ...]] | None = None,
) -> Iterable[Row] | None:
    """Return the rows of a JSON, Parquet or delimited file, or None for whitespace-separated TREC columns.

    `names_by_column_count` gives the column names of a delimited file without a header. `infer_names`
    receives those names and the cells of every row, and returns the names to use.
    """
    if row_source := open_structured_file(file, file_format, ALIASES):
        return _flatten_nested_rows(row_source.read_rows())
    dialect = detection.detect_dialect_unless_whitespace_separated(
        file, file_format, ALIASES, ITERATION_VALUES
    )
    if dialect is None:
        return None
    if dialect.header_line_number:
        return read_delimited_rows(file, dialect, ALIASES)
    names = names_by_column_count.get(len(dialect.first_cells))
    if names and infer_names:
        rows = read_delimited_rows(file, dialect, ALIASES, names)
        names = infer_names(names, (list(row.fields.values()) for row in rows))
    return read_delimited_rows(file, dialect, ALIASES, names) if names else None


def is_blank_or_comment(cells: list[str]) -> bool:
    """Return whether a split line is empty or, as trec_eval allows, a comment."""
    return not cells or cells[0] == "#"


def _flatten_nested_rows(rows: Iterable[Row]) -> Iterator[Row]:
    for row in rows:
        is_nested = isinstance(row.fields, dict) and all(
            isinstance(value, dict) for value in row.fields.values()
        )
        if is_nested and not row.error:
            yield from read_mapping_rows(f"{row.location}, query", row.fields)
        else:
            yield row
