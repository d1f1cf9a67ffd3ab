"""Reads and writes queries."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, TextIO

from plait.errors import InputError, format_option
from plait.formats import beir, candidate_lists, topic_files
from plait.formats.readers import detection
from plait.formats.readers.base import InvalidFieldError, Row, raise_on_invalid_row
from plait.formats.readers.column_names import ColumnAliases, find_column, format_names
from plait.formats.readers.csv_dialect import SEPARATORS, guess_header, is_id_like
from plait.formats.readers.delimited import read_delimited_rows
from plait.formats.readers.detection import FileFormat
from plait.formats.readers.dispatch import open_in_memory_source, open_structured_file
from plait.formats.readers.input_file import InputFile
from plait.formats.readers.ir_datasets import open_dataset
from plait.formats.schema.coercion import coerce_id, coerce_text
from plait.formats.schema.columns import QUERY_ID_ALIASES
from plait.formats.schema.dataset_fields import extract_dataset_fields
from plait.formats.source_types import QueriesSource
from plait.types import FilePath, Query
from plait.utils.atomic_write import open_atomic_writer

_ID_ALIASES = (*QUERY_ID_ALIASES, "id", "number")
_TEXT_ALIASES = ("query", "querytext", "text", "question", "title")
_ALIASES = ColumnAliases(_ID_ALIASES, _TEXT_ALIASES)
#: TREC's tracks use either name for a topic's keywords.
_FIELD_SYNONYMS = {"title": "query", "query": "title"}
#: The Million Query and Terabyte tracks' `id:text`, with a priority from 1 to 4 between them in 2009.
_COLON_LINE_PATTERN = re.compile(r"(\d{1,9}):(?:[1-4]:)?(.+)")


def read_queries(source: QueriesSource, *, query_field: str | Sequence[str] | None = None) -> list[Query]:
    """Read queries.

    Args:
        source: A file, BEIR directory, ir_datasets id, DataFrame, mapping of texts by id, or iterable of
            `Query` objects, strings or dicts. A file may be a table, TREC topics or a candidate list.
        query_field: The topic field or the column that has the text, such as "description", or several to
            join. The default is a topic's title or query.

    Returns:
        The queries in source order, without exact duplicates of an id. The queries of a file without ids
        are numbered from 1.

    Raises:
        InputError: `source` is unreadable, a query is malformed or empty, one id has two texts, a query
            lacks `query_field`, or a file has no queries or lacks only some of its ids.
    """
    field_names = [query_field] if isinstance(query_field, str) else list(query_field or ())
    queries = _parse_queries(_read_rows(source, field_names), field_names)
    if not detection.is_path(source):
        return queries
    if not queries:
        raise InputError(f"{source} contains no queries")
    texts_without_id = [query.text for query in queries if query.id is None]
    if len(texts_without_id) == len(queries):
        return [Query(text, str(number)) for number, text in enumerate(texts_without_id, 1)]
    if texts_without_id:
        raise InputError(
            f"{source}: the query {texts_without_id[0][:60]!r} has no id, though others have one"
        )
    return queries


def is_topic_source(source: QueriesSource) -> bool:
    """Return whether `source` is a TREC topic file, whose numbers `read_queries` normalizes."""
    if not detection.is_path(source) or detection.is_dataset_id(source):
        return False
    return topic_files.is_topic_file(beir.open_file_or_beir_file(source, beir.QUERIES_FILE))


def write_queries(target: FilePath | TextIO, queries: Iterable[Query]) -> None:
    """Write queries as `id<TAB>text`, with a header and quoting only if a query requires them.

    Args:
        target: A stream, or a path that is replaced atomically. A `.jsonl` path gets BEIR's JSONL, and a
            `.gz` path is compressed.
        queries: The queries. A missing id is replaced by the query's position, starting at 1.

    Raises:
        InputError: A query is empty, one id has two texts, or `target` cannot be written.
    """
    queries = read_queries(
        Query(query.text, query.id or str(number)) for number, query in enumerate(queries, 1)
    )
    rows = [(str(query.id), query.text) for query in queries]
    with open_atomic_writer(target) as stream:
        if detection.is_path(target) and detection.detect_format_from_name(target) is FileFormat.JSONL:
            stream.writelines(json.dumps({"_id": query_id, "text": text}) + "\n" for query_id, text in rows)
        elif all(_is_valid_ms_marco_row(query_id, text) for query_id, text in rows):
            stream.writelines(f"{query_id}\t{text}\n" for query_id, text in rows)
        else:
            csv.writer(stream, "excel-tab", quoting=csv.QUOTE_ALL).writerows([("qid", "query"), *rows])


def _is_valid_ms_marco_row(query_id: str, text: str) -> bool:
    """Return whether the query round-trips through a file with no header and no quoting."""
    is_valid_id = is_id_like(query_id) and query_id[0].isalnum()
    return is_valid_id and text.isprintable() and not _ALIASES.is_recognized(text)


def _read_rows(source: QueriesSource, field_names: Sequence[str]) -> Iterable[Row]:
    if detection.is_dataset_id(source):
        return open_dataset(source, "queries", extract_dataset_fields).read_rows()
    if detection.is_path(source):
        file = beir.open_file_or_beir_file(source, beir.QUERIES_FILE)
        file_format = detection.detect_format(file)
        if topic_files.is_topic_file(file):
            rows = topic_files.read_topic_rows(file)
            return rows if field_names else _select_default_topic_field(file, rows)
        if candidate_lists.is_candidate_file(file):
            return candidate_lists.read_candidate_rows(file)
        return _read_file_rows(file, file_format)
    if isinstance(source, Mapping):
        return _read_mapping_rows("query", source)
    return open_in_memory_source(source, _ALIASES).read_rows()


def _select_default_topic_field(file: InputFile, rows: list[Row]) -> Iterator[Row]:
    """Select one field for the whole file, so that no topic's description replaces a missing title."""
    names = list(dict.fromkeys(name for row in rows for name in row.fields if name != "id"))
    field_name = find_column(names, ("title", *_TEXT_ALIASES)) or (names[0] if len(names) == 1 else None)
    if field_name is None:
        raise InputError(
            f"{file.name}: the topics have no title or query; "
            f"set {format_option('query_field')} to one of their fields: {format_names(names) or 'none'}"
        )
    for row in rows:
        try:
            yield Row(row.location, {"id": row.fields["id"], "text": _join_fields(row.fields, [field_name])})
        except InvalidFieldError as error:
            raise InputError(f"{row.location}: {error}") from None


def _read_mapping_rows(location_prefix: str, text_by_id: Mapping[Any, Any]) -> Iterator[Row]:
    for query_id, text in text_by_id.items():
        yield Row(f"{location_prefix} {query_id!r}", {"id": query_id, "text": text})


def _read_file_rows(file: InputFile, file_format: FileFormat) -> Iterable[Row]:
    if row_source := open_structured_file(file, file_format, _ALIASES):
        rows = list(row_source.read_rows())
        # Under any other suffix, a single object may be one JSONL record with unrecognized keys.
        if len(rows) == 1 and detection.detect_format_from_name(file.path) is FileFormat.JSON:
            fields = rows[0].fields
            if isinstance(fields, dict) and not any(map(_ALIASES.is_recognized, fields)):
                return _read_mapping_rows(f"{file.name}, query", fields)
        return rows
    # In a file with one query per line, a comma is part of the text.
    separators = SEPARATORS if file_format in detection.DELIMITED_FORMATS else "\t"
    if dialect := detection.detect_dialect(file, file_format, _ALIASES, separators):
        return read_delimited_rows(
            file, dialect, _ALIASES, () if dialect.header_line_number else ("id", "text")
        )
    if "\t" in file.head.strip() or (file_format is FileFormat.CSV and len(guess_header(file)) > 1):
        raise InputError(f"{file.name}: {_format_query_column_error(guess_header(file))}")
    return _split_colon_ids(
        [Row(f"{file.name}:{number}", line.strip()) for number, line in file.read_lines() if line.strip()]
    )


def _split_colon_ids(rows: list[Row]) -> list[Row]:
    """Split `id:text` lines if their ids are consecutive, which times such as `10:30` are not."""
    matches = [match for row in rows if (match := _COLON_LINE_PATTERN.fullmatch(row.fields))]
    if len(matches) < max(2, len(rows)) or any(int(b[1]) != int(a[1]) + 1 for a, b in pairwise(matches)):
        return rows
    return [
        Row(row.location, {"id": match[1], "text": match[2].strip()})
        for row, match in zip(rows, matches, strict=True)
    ]


def _parse_queries(rows: Iterable[Row], field_names: Sequence[str]) -> list[Query]:
    queries = []
    query_by_id: dict[str, Query] = {}
    for location, item in raise_on_invalid_row(rows):
        try:
            query = _parse_query(item, field_names)
        except InvalidFieldError as error:
            raise InputError(f"{location}: {error}") from None
        if query.id is None or query_by_id.setdefault(query.id, query) is query:
            queries.append(query)
        elif query_by_id[query.id] != query:
            raise InputError(f"{location}: the query id {query.id!r} was used before for another text")
    return queries


def _parse_query(item: Any, field_names: Sequence[str]) -> Query:
    if field_names:
        fields = item if isinstance(item, Mapping) else {}
        query_id, text = fields.get(find_column(fields, _ID_ALIASES)), _join_fields(fields, field_names)
    elif isinstance(item, str):
        query_id, text = None, item
    elif isinstance(item, Query):
        query_id, text = item.id, item.text
    elif isinstance(item, Mapping):
        text_column = find_column(item, _TEXT_ALIASES)
        if text_column is None:
            raise InvalidFieldError(_format_query_column_error(item))
        query_id, text = item.get(find_column(item, _ID_ALIASES)), item[text_column]
    else:
        raise InvalidFieldError(f"expected a query, found {ascii(item)[:40]}")
    query = Query(coerce_text(text), coerce_id(query_id))
    if not query.text.strip():
        raise InvalidFieldError("the query has no text")
    return query


def _join_fields(fields: Mapping[Any, Any], field_names: Sequence[str]) -> str:
    # BEIR keeps a topic's other fields under `metadata`.
    if isinstance(metadata := fields.get("metadata"), Mapping):
        fields = {**metadata, **fields}
    values = {topic_files.normalize_field_name(str(name)): value for name, value in fields.items()}
    texts = []
    for field_name in field_names:
        name = topic_files.normalize_field_name(field_name)
        name = name if name in values else _FIELD_SYNONYMS.get(name, name)
        if name not in values:
            raise InvalidFieldError(
                f"the query has no field {field_name!r}; set {format_option('query_field')} to one of its "
                f"fields: {format_names(name for name in fields if name != 'id') or 'none'}"
            )
        texts.append(coerce_text(values[name]))
    return " ".join(texts)


def _format_query_column_error(names: Iterable[Any]) -> str:
    return f"cannot identify the query column among {format_names(names)}; name the columns qid and query"
