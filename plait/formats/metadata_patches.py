"""Reads metadata updates, as JSON Merge Patches (RFC 7396) by document id."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from plait.errors import InputError, format_option
from plait.formats.readers import detection
from plait.formats.readers.base import (
    MAX_NESTING_DEPTH,
    NESTING_TOO_DEEP_MESSAGE,
    InvalidFieldError,
    Row,
    RowSource,
    SourceReadError,
)
from plait.formats.readers.column_names import (
    ColumnAliases,
    find_column,
    format_names,
    match_columns,
    normalize_column_name,
)
from plait.formats.readers.csv_dialect import guess_header
from plait.formats.readers.delimited import read_delimited_rows
from plait.formats.readers.detection import FileFormat
from plait.formats.readers.dispatch import open_in_memory_source, open_structured_file
from plait.formats.readers.input_file import InputFile
from plait.formats.schema.coercion import coerce_id, coerce_json, validate_text
from plait.formats.schema.columns import (
    ID_ALIASES,
    TEXT_ALIASES,
    TITLE_ALIASES,
    VECTOR_ALIASES,
    Columns,
    is_pandas_index,
)
from plait.formats.schema.natural_keys import KEY_TYPES, coerce_key, select_key_columns
from plait.types import FilePath, Rejection

#: Patches by document id, or a file, a DataFrame or an iterable of dicts with an id column.
type PatchSource = Mapping[Any, Mapping[str, Any]] | FilePath | Iterable[Any]

#: The attributes of a `Document` that a caller could mistake for metadata keys.
_CONTENT_ATTRIBUTES = ("title", "text", "vector")
_MAX_VALIDATED_ROWS = 1000


class MetadataPatch(NamedTuple):
    location: str
    id: str
    #: None removes a key.
    changes: dict[str, Any]
    #: The keys of `changes` that ingest would read as a title, a text or a vector.
    content_keys: tuple[str, ...]
    #: The id as read, if its column is a natural key such as `sku`.
    natural_key: str | None = None


def read_patches(source: PatchSource, columns: Columns) -> Iterator[MetadataPatch | Rejection]:
    """Validate the layout of `source`, and return an iterator with one item for each of its records.

    Raises:
        InputError: `source` is unreadable, is in an unknown format, or has no id column.
    """
    if isinstance(source, Mapping):
        return (_convert_entry(id, changes) for id, changes in source.items())
    id_names = (normalize_column_name(columns.id),) if columns.id else ID_ALIASES
    key_names = () if columns.id else tuple(KEY_TYPES)
    aliases = ColumnAliases(id_names, other_names=key_names, key_names=key_names)
    if detection.is_path(source):
        file = InputFile(Path(source))
        source_name, file_format = file.name, detection.detect_format(file)
        row_source = _open_file(file, file_format, aliases, columns.key)
        is_table = file_format not in (FileFormat.JSON, FileFormat.JSONL)
    else:
        source_name, is_table = "updates", detection.is_dataframe(source)
        row_source = open_in_memory_source(source, aliases)
    rows = _read_until_error(row_source)
    first_rows = list(islice(rows, _MAX_VALIDATED_ROWS))
    names = {name: None for row in first_rows if isinstance(row.fields, Mapping) for name in row.fields}
    key_name = None
    if names and find_column(names, id_names) is None:
        key_name = None if columns.id else next(iter(select_key_columns(names)), None)
        if key_name is None:
            raise _create_id_column_error(source_name, names)
    content_names = (
        *([columns.title] if columns.title else TITLE_ALIASES),
        *(columns.text_names or TEXT_ALIASES),
        *([columns.vector] if columns.vector else VECTOR_ALIASES),
    )
    content_aliases = frozenset(map(normalize_column_name, content_names))
    return (
        _convert_row(row, id_names, key_name, content_aliases, is_table) for row in chain(first_rows, rows)
    )


def _open_file(
    file: InputFile, file_format: FileFormat, aliases: ColumnAliases, json_key: str | None
) -> RowSource:
    file.require_content()
    if row_source := open_structured_file(file, file_format, aliases, json_key):
        return row_source
    dialect = detection.detect_dialect(file, file_format, aliases)
    if dialect is None or not dialect.header_line_number:
        raise _create_id_column_error(file.name, guess_header(file))
    return RowSource(partial(read_delimited_rows, file, dialect, aliases))


def _create_id_column_error(source_name: str, names: Iterable[Any]) -> InputError:
    return InputError(
        f"{source_name}: cannot identify the id column among {format_names(names)}; "
        f"name it with {format_option('Columns(id=...)', '--id-column')}"
    )


def _read_until_error(row_source: RowSource) -> Iterator[Row]:
    try:
        yield from row_source.read_rows()
    except SourceReadError as error:
        yield Row(error.location, {}, error.reason)


def _convert_entry(key: object, changes: object) -> MetadataPatch | Rejection:
    location, id = f"id {ascii(key)[:80]}", None
    try:
        id = _require_id(key)
        if not isinstance(changes, Mapping):
            raise InvalidFieldError(f"expected an object with metadata keys, found {ascii(changes)[:40]}")
        content_keys = tuple(match_columns(changes, _CONTENT_ATTRIBUTES))
        return MetadataPatch(location, id, _coerce_changes(changes), content_keys)
    except InvalidFieldError as error:
        return Rejection(location, str(error), id)


def _convert_row(
    row: Row, id_names: tuple[str, ...], key_name: str | None, content_aliases: frozenset[str], is_table: bool
) -> MetadataPatch | Rejection:
    location, fields, reason = row[:3]
    if not isinstance(fields, Mapping):
        return Rejection(location, f"expected an object with named fields, found {ascii(fields)[:40]}")
    id = None
    try:
        id_name = key_name or find_column(fields, id_names)
        id = _require_id(coerce_key(fields.get(key_name)) if key_name else fields.get(id_name))
        if reason:
            return Rejection(location, reason, id)
        changes = _coerce_changes(
            {name: cell for name, cell in fields.items() if name != id_name and not is_pandas_index(name)},
            is_table,
        )
    except InvalidFieldError as error:
        return Rejection(location, reason or str(error), id)
    content_keys = tuple(name for name in changes if normalize_column_name(name) in content_aliases)
    # As in ingest, the members of a "metadata" object are top-level keys, unless a column has their name.
    nested_name = find_column(changes, ["metadata"])
    if nested_name and isinstance(changes[nested_name], dict):
        members = changes.pop(nested_name)
        conflicts = {name: value for name, value in members.items() if name in changes or name == nested_name}
        changes = members | changes | ({nested_name: conflicts} if conflicts else {})
    return MetadataPatch(location, id, changes, content_keys, id if key_name else None)


def _require_id(value: object) -> str:
    if (id := coerce_id(value)) is None:
        raise InvalidFieldError("the id is missing, empty or rounded")
    return id


def _coerce_changes(changes: Mapping[Any, Any], is_table: bool = False, depth: int = 0) -> dict[str, Any]:
    """Convert `changes` to JSON types. A table cannot distinguish null from absent, so it removes no key."""
    if depth > MAX_NESTING_DEPTH:
        raise InvalidFieldError(NESTING_TOO_DEEP_MESSAGE)
    coerced_changes = {}
    for name, cell in changes.items():
        try:
            if isinstance(cell, Mapping):
                value = _coerce_changes(cell, is_table, depth + 1)
            else:
                value = coerce_json(cell, depth)
        except InvalidFieldError as error:
            raise InvalidFieldError(str(error) if depth else f"in {name!r}, {error}") from None
        if is_table and (value is None or value == {} or (isinstance(value, str) and not value.strip())):
            continue
        if value is None and cell is not None:
            raise InvalidFieldError(f"{name!r} is {cell}, which JSON cannot represent; null removes a key")
        coerced_changes[validate_text(str(name))] = value
    return coerced_changes
