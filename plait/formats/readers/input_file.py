"""Reads the text of a file, a pipe or an archive's member, compressed or not, in bounded memory."""

import codecs
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from itertools import islice
from typing import IO

from plait.errors import format_option
from plait.formats.readers.base import MAX_RECORD_CHARACTERS, Row, SourceReadError
from plait.formats.readers.byte_sources import ByteSource
from plait.formats.readers.documents.text import ENCODING_BY_BOM
from plait.formats.readers.source_paths import open_single_file
from plait.types import FilePath

_HEAD_CHARACTERS = 2**18
_MAX_BOM_BYTES = 4


class InputFile:
    """A file that can be read any number of times.

    Invalid bytes are decoded to lone surrogates, so that they invalidate only the record that contains them.

    Args:
        path: A file, `-` for standard input, `archive/member`, or an archive with one data file.
        encoding: The codec, unless the file has a byte order mark. None where the caller has no such option,
            which means UTF-8.
        default_member: The member to read if `path` is an archive with several.

    Attributes:
        sheet_name: The sheet of a `workbook.xlsx/sheet` path.

    Raises:
        SourceReadError: `path` is missing, unreadable, not a regular file, or an ambiguous archive.
    """

    def __init__(
        self, path: FilePath | ByteSource, *, encoding: str | None = None, default_member: str | None = None
    ) -> None:
        self.source, self.sheet_name = (
            (path, "") if isinstance(path, ByteSource) else open_single_file(path, default_member)
        )
        self.path, self.name = self.source.path, self.source.name
        self._requested_encoding = encoding
        self._has_invalid_bytes = False

    @cached_property
    def encoding(self) -> str:
        prefix = self.source.read_prefix(_MAX_BOM_BYTES)
        marked_encodings = (name for bom, name in ENCODING_BY_BOM.items() if prefix.startswith(bom))
        return next(marked_encodings, self._requested_encoding or "UTF-8")

    def get_progress(self) -> tuple[int, int]:
        """Return the bytes read from disk, and the file size."""
        return self.source.meter.offset, self.source.size_bytes

    def open_binary(self) -> AbstractContextManager[IO[bytes]]:
        """Open the decompressed bytes for random access."""
        return self.source.open_seekable()

    def read_chunks(self) -> Iterator[str]:
        """Yield the text in chunks. All text before a truncation precedes the `SourceReadError`."""
        yield from self._decode_chunks()
        self.source.verify_container()

    def _decode_chunks(self) -> Iterator[str]:
        decoder = codecs.getincrementaldecoder(self.encoding)("surrogateescape")
        bom = "\ufeff"
        try:
            for data in self.source.read_chunks():
                if chunk := decoder.decode(data):
                    self._has_invalid_bytes = self._has_invalid_bytes or _find_invalid_text(chunk) is not None
                    yield chunk.removeprefix(bom)
                    bom = ""
            chunk = decoder.decode(b"", final=True)
        except UnicodeError:  # Only bytes above 127 have surrogates.
            raise SourceReadError(self.name, self._describe_invalid_text()) from None
        self._has_invalid_bytes |= bool(chunk)
        yield chunk

    def reject_invalid_text(self, rows: Iterator[Row]) -> Iterator[Row]:
        """Yield `rows`, with an error in those that have bytes which the encoding does not define."""
        for row in rows:
            if self._has_invalid_bytes and not row.error and isinstance(row.fields, dict):
                text = " ".join(cell for item in row.fields.items() for cell in item if isinstance(cell, str))
                if context := _find_invalid_text(text):
                    row = row._replace(error=self._describe_invalid_text(f" near {context!r}"))
            yield row

    def _describe_invalid_text(self, context: str = "") -> str:
        return f"the text is not valid {self.encoding}{context}; {self._get_encoding_advice()}"

    def _get_encoding_advice(self) -> str:
        has_option = self._requested_encoding is not None
        return f"name its encoding with {format_option('encoding')}" if has_option else "save it as UTF-8"

    @cached_property
    def head(self) -> str:
        """The start of the text, from which the format is detected."""
        head = ""
        with suppress(SourceReadError):  # The full read raises the same error and reports it.
            for chunk in self._decode_chunks():
                head += chunk
                if len(head) >= _HEAD_CHARACTERS:
                    break
        return head

    @cached_property
    def newline(self) -> str:
        """The only character that ends a line. Text may contain other line breaks, such as U+0085."""
        return "\r" if "\r" in self.head and "\n" not in self.head else "\n"

    def get_head_lines(self, line_count: int) -> list[str]:
        """Return up to `line_count` complete lines: those of `head`, and one after the line where it ends."""
        lines = self.head.split(self.newline, line_count)
        if len(lines) <= line_count and len(self.head) >= _HEAD_CHARACTERS:
            with suppress(SourceReadError):
                lines = [line for _, line in islice(self.read_lines(), len(lines) + 1)]
        return [line.removesuffix("\r") for line in lines[:line_count]]

    def require_content(self) -> None:
        # For a compressed file that is truncated at its start, `read_lines` reports the truncation instead.
        if not self.head.strip() and not any(line.strip() for _, line in self.read_lines()):
            raise SourceReadError(self.name, "the file is empty")

    def require_text(self) -> None:
        if "\0" in self.head[:8]:
            advice = f"if it is not a binary file, {self._get_encoding_advice()}"
            raise SourceReadError(self.name, f"this is not {self.encoding} text; {advice}")

    def read_line_batches(self) -> Iterator[tuple[int, list[str]]]:
        """Yield batches of complete lines, each with the number of its first line.

        A line keeps the `\\r` of a CRLF. A line longer than `MAX_RECORD_CHARACTERS` is truncated to
        slightly more than that limit.
        """
        newline = self.newline
        line_number = 1
        partial_line: list[str] = []
        partial_length = 0
        try:
            for chunk in self.read_chunks():
                *lines, remainder = chunk.split(newline)
                if lines:
                    lines[0] = "".join([*partial_line, lines[0]])
                    partial_line, partial_length = [], 0
                    yield line_number, lines
                    line_number += len(lines)
                if partial_length <= MAX_RECORD_CHARACTERS:
                    partial_line.append(remainder)
                    partial_length += len(remainder)
        except SourceReadError as error:
            raise SourceReadError(f"{self.name}:{line_number}", error.reason) from None
        if partial_length:
            yield line_number, ["".join(partial_line)]

    def read_lines(self) -> Iterator[tuple[int, str]]:
        """Yield each line with its number, starting at 1."""
        for first_line_number, lines in self.read_line_batches():
            yield from enumerate(lines, first_line_number)


def _find_invalid_text(text: str) -> str | None:
    """Return the text around the first lone surrogate, if there is one."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        return text[max(0, error.start - 15) : error.start + 15]
    return None
