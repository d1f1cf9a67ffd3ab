"""Reads the records of a JSON document, decoding one array element at a time.

This module scans the enclosing brackets and passes each element to the standard decoder. ijson is not
usable here: it changes the spelling of numbers (`1e5` becomes `1E+5`), stops at NaN and at invalid UTF-8,
and its C backend replaces a lone surrogate with `?`.
"""

import re
from collections.abc import Iterator
from typing import Any

from plait.errors import InputError, format_option
from plait.formats.readers.base import (
    MAX_NESTING_DEPTH,
    MAX_RECORD_CHARACTERS,
    NESTING_TOO_DEEP_MESSAGE,
    RECORD_TOO_LONG_MESSAGE,
    Row,
    SourceReadError,
)
from plait.formats.readers.column_names import format_names, normalize_column_name
from plait.formats.readers.input_file import InputFile
from plait.formats.readers.json_decoding import LOSSLESS_DECODER, format_json_error

_WHITESPACE_PATTERN = re.compile(r"[ \t\r\n]*")
_INCOMPLETE_NUMBER_PATTERN = re.compile(r"[-+.eE]*\Z")


class _JsonCursor:
    """An offset in the text of a file. Only the current value is buffered."""

    def __init__(self, file: InputFile) -> None:
        self._file = file
        self._chunks = file.read_chunks()
        self._buffer = ""
        self._offset = 0
        self._line_number = 1
        self._read_error = ""

    @property
    def location(self) -> str:
        return f"{self._file.name}:{self._line_number}"

    def peek_character(self) -> str:
        """Return the next character that is not whitespace, or "" at the end of the file."""
        while True:
            self._advance_to(_WHITESPACE_PATTERN.match(self._buffer, self._offset).end())  # type: ignore[union-attr]
            if self._offset < len(self._buffer):
                return self._buffer[self._offset]
            if not self._extend_buffer():
                if self._read_error:
                    raise SourceReadError(self.location, self._read_error)
                return ""

    def consume_character(self, expected_characters: str) -> str:
        character = self.peek_character()
        if not character or character not in expected_characters:
            expected = " or ".join(map(repr, expected_characters))
            actual = repr(character) if character else "the end of the file"
            raise self.create_error(f"invalid JSON: expected {expected}, found {actual}")
        self._offset += 1
        return character

    def decode_value(self) -> Any:
        self.peek_character()
        while True:
            try:
                value, end_offset = LOSSLESS_DECODER.raw_decode(self._buffer, self._offset)
            except (ValueError, RecursionError) as error:
                if len(self._buffer) - self._offset > MAX_RECORD_CHARACTERS:
                    reason = f"{RECORD_TOO_LONG_MESSAGE}, or is {format_json_error(error)}"
                    raise self.create_error(reason) from None
                if self._extend_buffer():
                    continue
                raise self.create_error(self._read_error or format_json_error(error)) from None
            # A number at the end of the buffer may continue in the next chunk.
            if not (_INCOMPLETE_NUMBER_PATTERN.match(self._buffer, end_offset) and self._extend_buffer()):
                self._advance_to(end_offset)
                return value

    def iterate_members(self, open_bracket: str, close_bracket: str) -> Iterator[None]:
        """Yield at the start of each member of an array or object. The caller consumes the member."""
        self.consume_character(open_bracket)
        while self.peek_character() != close_bracket:
            yield
            if self.consume_character("," + close_bracket) == close_bracket:
                return
        self.consume_character(close_bracket)

    def create_error(self, reason: str) -> SourceReadError:
        return SourceReadError(self.location, f"{reason}; the rest of the file was not read")

    def _advance_to(self, offset: int) -> None:
        self._line_number += self._buffer.count(self._file.newline, self._offset, offset)
        self._offset = offset

    def _extend_buffer(self) -> bool:
        """Double the unread text, so that a long value is not decoded again for every chunk."""
        unread_text = self._buffer[self._offset :]
        chunks, added_length = [unread_text], 0
        try:
            for chunk in self._chunks:
                chunks.append(chunk)
                added_length += len(chunk)
                if added_length > len(unread_text):
                    break
        except SourceReadError as error:
            self._read_error = error.reason
        if added_length:
            self._buffer, self._offset = "".join(chunks), 0
        return added_length > 0


def find_record_array(file: InputFile, key: str | None) -> str | None:
    """Return the dotted path of the array of records: "" at the top level, None for top-level objects.

    Raises:
        InputError: No array has the path `key`, or `key` is None and several arrays contain objects.
    """
    cursor = _JsonCursor(file)
    if file.head.lstrip().startswith("[") and not key:
        return ""
    has_objects_by_path: dict[str, bool] = {}
    try:
        for path, row in _read_array_elements(cursor):
            if key and normalize_column_name(path) == normalize_column_name(key):
                return path
            has_objects_by_path[path] = has_objects_by_path.get(path) or isinstance(row.fields, dict)
        if cursor.peek_character() == "{" and not key:
            return None
    except SourceReadError:
        if key or not any(has_objects_by_path.values()):
            raise
    if key:
        raise InputError(
            f"{file.name} has no records under {key!r}; its arrays are: {format_names(has_objects_by_path)}"
        )
    paths = [path for path, has_objects in has_objects_by_path.items() if has_objects]
    if len(paths) > 1:
        option = format_option("Columns(key=...)", "--json-key")
        raise InputError(f"{file.name} has several arrays ({format_names(paths)}); select one with {option}")
    return paths[0] if paths else None


def read_json_rows(file: InputFile, array_path: str | None) -> Iterator[Row]:
    """Yield the elements of the array at `array_path`, or the top-level values if it is None."""
    cursor = _JsonCursor(file)
    record_number = 0
    while cursor.peek_character():
        if array_path is None:
            yield Row(cursor.location, cursor.decode_value())
            continue
        if cursor.peek_character() != ("{" if array_path else "["):
            raise cursor.create_error("invalid JSON: text follows the closing bracket")
        for path, row in _read_array_elements(cursor):
            if path == array_path:
                record_number += 1
                # A whole array is often on one line, so the line number alone does not locate the record.
                yield Row(f"{row.location} (record {record_number})", row.fields)


def _read_array_elements(cursor: _JsonCursor, keys: tuple[str, ...] = ()) -> Iterator[tuple[str, Row]]:
    """Yield the elements of every array that is nested only in objects, each with the array's path."""
    if len(keys) > MAX_NESTING_DEPTH:
        raise cursor.create_error(NESTING_TOO_DEEP_MESSAGE)
    if cursor.peek_character() == "[":
        path = ".".join(keys)
        for _ in cursor.iterate_members("[", "]"):
            yield path, Row(cursor.location, cursor.decode_value())
    elif cursor.peek_character() == "{":
        for _ in cursor.iterate_members("{", "}"):
            key = str(cursor.decode_value())
            cursor.consume_character(":")
            yield from _read_array_elements(cursor, (*keys, key))
    else:
        cursor.decode_value()
