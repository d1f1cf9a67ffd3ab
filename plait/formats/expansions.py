"""Reads precomputed doc2query predictions."""

from collections.abc import Iterator, Mapping
from itertools import groupby, starmap
from operator import itemgetter
from typing import Any

from plait.errors import InputError
from plait.formats.line_predictions import open_line_predictions
from plait.formats.readers import detection
from plait.formats.readers.base import InvalidFieldError, Row, raise_on_invalid_row
from plait.formats.readers.column_names import ColumnAliases, find_column, format_names
from plait.formats.readers.delimited import read_delimited_rows
from plait.formats.readers.detection import FileFormat
from plait.formats.readers.dispatch import open_structured_file
from plait.formats.readers.input_file import InputFile
from plait.formats.schema.coercion import coerce_json, coerce_text, coerce_trec_id
from plait.formats.schema.columns import ID_ALIASES
from plait.types import FilePath

_QUERY_ALIASES = ("predictedqueries", "queries", "query")
_ALIASES = ColumnAliases(ID_ALIASES, _QUERY_ALIASES)


def read_expansions(path: FilePath) -> Iterator[tuple[str, list[str]]]:
    """Stream the predicted queries of each document.

    Args:
        path: A TSV, CSV, JSON, JSONL or Parquet file. Or docTTTTTquery's predictions, as a file, a directory
            or a zip file; they have no ids, so line n gets the id n, from 0.

    Returns:
        An iterator of document ids with their queries. Only adjacent rows of one id are merged.

    Raises:
        InputError: The file is missing or empty or, during iteration, a row is malformed.
    """
    if predictions := open_line_predictions(path):
        return ((str(index), queries) for index, queries in predictions.read_queries())
    file = InputFile(path)
    return _group_by_document(_read_rows(file, detection.detect_format(file)))


def _read_rows(file: InputFile, file_format: FileFormat) -> Iterator[Row]:
    if row_source := open_structured_file(file, file_format, _ALIASES):
        return row_source.read_rows()
    dialect = detection.detect_dialect(file, file_format, _ALIASES)
    if dialect and dialect.header_line_number and find_column(dialect.first_cells, ID_ALIASES):
        return read_delimited_rows(file, dialect, _ALIASES)
    if dialect and not dialect.header_line_number and dialect.is_quoted:
        names = ["id", *(f"query{number}" for number in range(1, len(dialect.first_cells)))]
        return read_delimited_rows(file, dialect, _ALIASES, names)
    return _read_tab_separated_rows(file)


def _read_tab_separated_rows(file: InputFile) -> Iterator[Row]:
    for line_number, line in file.read_lines():
        if line.strip():
            document_id, *queries = line.split("\t")
            error = "" if queries else "expected a document id, a tab and a query"
            yield Row(f"{file.name}:{line_number}", {"id": document_id.strip(), "queries": queries}, error)


def _group_by_document(rows: Iterator[Row]) -> Iterator[tuple[str, list[str]]]:
    expansions = starmap(_parse_expansion, raise_on_invalid_row(rows))
    for document_id, group in groupby(expansions, key=itemgetter(0)):
        yield document_id, [query for _, queries in group for query in queries]


def _parse_expansion(location: str, record: Any) -> tuple[str, list[str]]:
    fields = record if isinstance(record, Mapping) else {}
    id_column = find_column(fields, ID_ALIASES)
    # A table with several queries per row numbers its columns: query1, query2 and so on.
    query_columns = [name for name in fields if find_column([name.rstrip("0123456789.")], _QUERY_ALIASES)]
    try:
        if id_column is None or not query_columns:
            raise InvalidFieldError(
                f"expected the fields id and predicted_queries, found {format_names(fields) or 'none'}"
            )
        document_id = coerce_trec_id(fields[id_column], "document")
        return document_id, [query for name in query_columns for query in _coerce_queries(fields[name])]
    except InvalidFieldError as error:
        raise InputError(f"{location}: {error}") from None


def _coerce_queries(value: Any) -> list[str]:
    value = coerce_json(value)
    texts = map(coerce_text, value if isinstance(value, list) else [value])
    return [text.strip() for text in texts if text.strip()]
