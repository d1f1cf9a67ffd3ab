"""Converts a row of any source to a `Record`, or to a `Rejection` with the reason."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from plait.errors import InputError, format_option
from plait.formats.readers.base import InvalidFieldError, Row
from plait.formats.readers.column_names import (
    ColumnAliases,
    find_column,
    format_names,
    match_columns,
    normalize_column_name,
)
from plait.formats.readers.documents.base import DocumentFields, ParsedDocument
from plait.formats.schema.coercion import (
    coerce_id,
    coerce_json,
    coerce_text,
    coerce_vector,
    is_rounded_code,
    validate_text,
)
from plait.formats.schema.column_roles import ColumnUsage, Role
from plait.formats.schema.columns import (
    ID_ALIASES,
    TEXT_ALIASES,
    TITLE_ALIASES,
    VECTOR_ALIASES,
    Columns,
    PassageRecord,
    get_id_aliases,
    get_text_aliases,
    is_pandas_index,
)
from plait.formats.schema.natural_keys import (
    KEY_TYPES,
    KeyedRecord,
    KeyType,
    NaturalKey,
    coerce_key,
    get_key_type,
    has_child_columns,
    select_key_columns,
)
from plait.types import Document, Record, Rejection

_NO_TEXT_MESSAGE = "the record has no text and no title"


@dataclass(frozen=True)
class _ColumnMapping:
    """The candidate columns of each document field, in order of precedence."""

    id_names: list[Any]
    title_names: list[Any]
    text_names: list[Any]
    vector_names: list[Any]
    #: The id column, and the columns that may be natural keys.
    code_names: list[Any]
    #: The natural key, in a record without an id column.
    key_name: Any | None
    is_child_row: bool
    #: The id of the parent document, in a passage.
    parent_id_name: Any | None


class DocumentBuilder:
    """Builds documents from rows, using `columns` and the default column names."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self.usage = ColumnUsage()
        #: Whether a record that was validated or built has a natural key's column.
        self.has_key_column = False
        self._joins_texts = len(columns.text_names) > 1
        # Each JSON record may have its own keys, though most repeat those of the previous record.
        self._get_mapping = lru_cache(maxsize=256)(self._map_columns)
        explicit_aliases = map(normalize_column_name, columns.explicit_names)
        self.aliases = ColumnAliases(
            id_names=(normalize_column_name(columns.id),) if columns.id else ID_ALIASES,
            other_names=(*ID_ALIASES, *TITLE_ALIASES, *TEXT_ALIASES, *explicit_aliases),
            key_names=KEY_TYPES,
        )

    def build_record(self, row: Row) -> Record | Rejection:
        """Return the record for `row`, or a rejection that includes the row's id if that is readable."""
        location, item, reason = row[:3]
        if type(item) is not dict:
            if isinstance(item, Rejection):
                return item
            if isinstance(item, Record):
                location, item = item.place, item.document
            if isinstance(item, str | Document):
                document = item if isinstance(item, Document) else Document("", item)
                return _validate_document(location, document, self.usage)
            if not isinstance(item, Mapping):
                return Rejection(location, f"expected an object with named fields, found {ascii(item)[:40]}")
        mapping = self._get_mapping(tuple(item))
        document_id = None
        try:
            document_id = coerce_id(item[mapping.id_names[0]]) if mapping.id_names else None
            if not reason:
                return self._build_valid_record(location, document_id, item, mapping)
        except InvalidFieldError as error:
            reason = reason or str(error)
        return Rejection(location, reason, document_id)

    def validate_columns(self, source_name: str, rows: Iterable[Row]) -> None:
        """Check the columns of `rows`, consuming as few rows as possible.

        Raises:
            InputError: A column that `Columns` names is missing, or no text column is recognized.
        """
        seen_names: dict[Any, None] = {}
        has_prose = False
        for _, fields, error, *_ in rows:
            if isinstance(fields, str | Document | Record):
                return
            if error or not isinstance(fields, Mapping):
                continue
            seen_names.update(dict.fromkeys(fields))
            mapping = self._get_mapping(tuple(fields))
            if mapping.text_names and not self._find_missing_columns(seen_names):
                return
            has_prose = has_prose or any(
                isinstance(value, str) and " " in value.strip()
                for name, value in fields.items()
                if name not in mapping.title_names + mapping.id_names
            )
        if not seen_names:
            return
        if missing_names := self._find_missing_columns(seen_names):
            raise InputError(
                f"{source_name} has no column {format_names(missing_names)}; "
                f"its columns are {format_names(seen_names)}"
            )
        mapping = self._get_mapping(tuple(seen_names))
        # A corpus of only titles is valid, unless another column appears to be the intended text.
        if not mapping.text_names and (has_prose or not mapping.title_names):
            raise create_text_column_error(source_name, seen_names)

    def _find_missing_columns(self, names: Mapping[Any, None]) -> list[str]:
        explicit_names = self._columns.explicit_names
        return [name for name in explicit_names if not match_columns(names, [normalize_column_name(name)])]

    def _map_columns(self, names: tuple[Any, ...]) -> _ColumnMapping:
        columns = self._columns
        reserved_aliases = set(map(normalize_column_name, columns.explicit_names))
        unreserved_names = [name for name in names if normalize_column_name(name) not in reserved_aliases]

        def select_columns(requested_names: Iterable[str | None], aliases: tuple[str, ...]) -> list[Any]:
            match_lists = [
                [name] if name in names else match_columns(names, [normalize_column_name(name)])
                for name in requested_names
                if name
            ]
            if not match_lists:
                return match_columns(unreserved_names, aliases)
            return [matches[0] for matches in match_lists if matches]

        id_names = [] if columns.generate_ids else select_columns([columns.id], get_id_aliases(names))[:1]
        plain_id_names = select_columns([columns.id], ID_ALIASES)[:1]
        # By name alone: a choice that depended on the values could differ between two exports.
        key_names = select_key_columns(unreserved_names)
        has_key = bool(key_names) and not (id_names or columns.id or columns.generate_ids)
        self.has_key_column |= has_key
        self.usage.register_columns(names)
        self.usage.roles.update(dict.fromkeys(id_names, "id"))
        return _ColumnMapping(
            id_names=id_names,
            title_names=select_columns([columns.title], TITLE_ALIASES),
            text_names=select_columns(columns.text_names, get_text_aliases(names)),
            vector_names=select_columns([columns.vector], VECTOR_ALIASES)[:1],
            code_names=id_names + key_names,
            key_name=key_names[0] if has_key else None,
            is_child_row=has_key and has_child_columns(names),
            parent_id_name=plain_id_names[0] if id_names and id_names != plain_id_names else None,
        )

    def _build_valid_record(
        self, location: str, document_id: str | None, fields: Mapping[Any, Any], mapping: _ColumnMapping
    ) -> Record:
        document = self._build_document(document_id, dict(fields), mapping)
        if isinstance(fields, DocumentFields):
            document = _attach_parsed_document(document, fields.document)
        for name in mapping.code_names:
            if is_rounded_code(fields[name]):
                self.usage.register_rounded_code(location, name, fields[name])
        if mapping.key_name and (value := coerce_key(fields[mapping.key_name])):
            key_type = get_key_type(mapping.key_name)
            is_unique = key_type is KeyType.RECORD or not mapping.is_child_row
            key = NaturalKey(mapping.key_name, value, key_type, is_unique)
            return KeyedRecord(location, document, key, document.id)
        self.usage.has_generated_ids |= document_id is None
        if (
            document_id
            and mapping.parent_id_name
            and (parent_id := document.metadata.get(mapping.parent_id_name))
        ):
            return PassageRecord(location, document, str(mapping.id_names[0]), str(parent_id))
        return Record(location, document)

    def _extract_text(
        self, fields: dict[Any, Any], names: list[Any], used_names: list[Any], role: Role
    ) -> str:
        """Return the first non-blank column of `names`, or all that are joined. Appends to `used_names`."""
        paragraphs = []
        for name in names:
            text = coerce_text(fields[name])
            used_names.append(name)
            self.usage.roles[name] = role
            if text and not text.isspace():
                if not (role == "text" and self._joins_texts):
                    return text
                paragraphs.append(text)
        return "\n\n".join(paragraphs)

    def _build_document(
        self, document_id: str | None, fields: dict[Any, Any], mapping: _ColumnMapping
    ) -> Document:
        used_names = mapping.id_names.copy()
        title = self._extract_text(fields, mapping.title_names, used_names, "title")
        text = self._extract_text(fields, mapping.text_names, used_names, "text")
        if not (title or text):
            details = "" if mapping.text_names else f"; its fields are {format_names(fields)}"
            raise InvalidFieldError(_NO_TEXT_MESSAGE + details)
        vector = None
        for name in mapping.vector_names:
            # A column that matches only a default name, such as "vector", may contain words.
            if self._columns.vector or not isinstance(fields[name], str) or fields[name].startswith("["):
                vector = coerce_vector(fields[name])
                used_names.append(name)
                self.usage.roles[name] = "vector"
        for name in used_names:
            fields.pop(name, None)
        metadata = _build_metadata(fields) if fields else {}
        return Document(document_id or generate_id(title, text, metadata), text, title, metadata, vector)


def create_text_column_error(source_name: str, names: Iterable[Any]) -> InputError:
    """Return the error for a source in which none of the column `names` is recognized as the text."""
    return InputError(
        f"{source_name}: cannot identify the text column among {format_names(names)}; "
        f"name it with {format_option('Columns(text=...)', '--text-column')}"
    )


def _attach_parsed_document(document: Document, parsed: ParsedDocument) -> Document:
    """Add the metadata of `parsed`, and its blocks unless `Columns` selected another text."""
    metadata = {name: value for name, value in coerce_json(parsed.metadata).items() if value != ""}
    blocks = parsed.blocks if document.text == parsed.text else ()
    return replace(document, metadata={**metadata, **document.metadata}, blocks=blocks)


def _build_metadata(fields: Mapping[Any, Any]) -> dict[str, Any]:
    metadata = {}
    for name, cell in fields.items():
        try:
            value = coerce_json(cell)
        except InvalidFieldError as error:
            raise InvalidFieldError(f"in {name!r}, {error}") from None
        if value is not None and value != "" and not (is_pandas_index(name) and str(value).isdigit()):
            metadata[validate_text(str(name))] = value
    nested_name = find_column(metadata, ["metadata"])
    if nested_name and isinstance(metadata[nested_name], dict):
        members = {name: value for name, value in metadata.pop(nested_name).items() if value != ""}
        # A member whose name exists at the top level stays nested, so that neither value is lost.
        conflicts = {
            name: value for name, value in members.items() if name in metadata or name == nested_name
        }
        metadata = members | metadata | ({nested_name: conflicts} if conflicts else {})
    return metadata


def _validate_document(location: str, document: Document, usage: ColumnUsage) -> Record | Rejection:
    """Apply the checks for rows to a caller's `document`, without flattening its metadata."""
    document_id = None
    try:
        document_id = coerce_id(document.id)
        title, text = coerce_text(document.title), coerce_text(document.text)
        if not (title.strip() or text.strip()):
            raise InvalidFieldError(_NO_TEXT_MESSAGE)
        metadata = coerce_json(document.metadata or {})
        if not isinstance(metadata, dict):
            raise InvalidFieldError(f"metadata must be a mapping, got {type(document.metadata).__name__}")
        vector = coerce_vector(document.vector)
    except InvalidFieldError as error:
        return Rejection(location, str(error), document_id)
    usage.has_generated_ids |= document_id is None
    document_id = document_id or generate_id(title, text, metadata)
    return Record(location, Document(document_id, text, title, metadata, vector, document.blocks))


def generate_id(title: str, text: str, metadata: Mapping[str, Any]) -> str:
    """Return the id of a record that has none."""
    # Existing indexes depend on this hash: changing it would index every such record a second time.
    content = json.dumps([title, text, metadata], sort_keys=True)
    return hashlib.blake2b(content.encode(), digest_size=12).hexdigest()
