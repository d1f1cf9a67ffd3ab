"""Reads a file with one JSON value per line."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson

from plait.formats.readers.base import MAX_RECORD_CHARACTERS, RECORD_TOO_LONG_MESSAGE, Row
from plait.formats.readers.column_names import ColumnAliases
from plait.formats.readers.input_file import InputFile
from plait.formats.readers.json_decoding import LOSSLESS_DECODER, format_json_error

_FIRST_MEMBER_PATTERN = re.compile(r'\s*(\{\s*"[^"]{1,100}"\s*:\s*(?:"[^"]{1,2000}"|[-+.\w]{1,100}))\s*,')


def read_jsonl_rows(file: InputFile, aliases: ColumnAliases) -> Iterator[Row]:
    """Yield a row for each non-blank line. A malformed line yields a row with an `error`."""
    for line_number, line in file.read_lines():
        if not line or line.isspace():
            continue
        location = f"{file.name}:{line_number}"
        if len(line) > MAX_RECORD_CHARACTERS:
            yield _create_malformed_row(location, line, RECORD_TOO_LONG_MESSAGE)
            continue
        try:
            # Concatenated files have a byte-order mark at the start of each part.
            row = Row(location, _parse_line(line.removeprefix("\ufeff"), aliases))
        except (ValueError, RecursionError) as error:
            row = _create_malformed_row(location, line, format_json_error(error))
        yield row


def _parse_line(line: str, aliases: ColumnAliases) -> Any:
    try:
        value = orjson.loads(line)
    except orjson.JSONDecodeError:
        return LOSSLESS_DECODER.decode(line)
    if type(value) is dict:
        for name, member in value.items():
            # orjson discards the spelling of a float, and rounds integers of over 64 bits to floats.
            if type(member) is float and (aliases.keeps_spelling(name) or abs(member) >= 2**63):
                return LOSSLESS_DECODER.decode(line)
    return value


def _create_malformed_row(location: str, line: str, reason: str) -> Row:
    fields = _parse_first_member(line)
    # A second brace or a repeated key may start another record, as in two joined lines.
    is_single_record = line.count("{") == 1 and all(line.count(f'"{key}"') == 1 for key in fields)
    return Row(location, fields, reason, may_hide_ids=not is_single_record)


def _parse_first_member(line: str) -> Any:
    """Parse the start of a malformed line. It usually has the id, which exempts the document from a prune."""
    with suppress(ValueError):
        if match := _FIRST_MEMBER_PATTERN.match(line):
            return LOSSLESS_DECODER.decode(match[1] + "}")
    return {}
