"""Reads plain text, and decodes the other text formats."""

import codecs

from plait.errors import format_option
from plait.formats.readers.base import MAX_RECORD_CHARACTERS
from plait.formats.readers.documents.base import InvalidDocumentError, ParsedDocument, require_size_at_most

# The UTF-32 LE mark starts with the UTF-16 LE mark, so it comes first.
ENCODING_BY_BOM = {
    codecs.BOM_UTF8: "UTF-8",
    codecs.BOM_UTF32_LE: "UTF-32-LE",
    codecs.BOM_UTF32_BE: "UTF-32-BE",
    codecs.BOM_UTF16_LE: "UTF-16-LE",
    codecs.BOM_UTF16_BE: "UTF-16-BE",
}
_BINARY_CHECK_CHARACTERS = 64


def parse_content(content: bytes, encoding: str | None) -> ParsedDocument:
    """Return a document with no title and no structure."""
    return ParsedDocument("", decode_text(content, encoding).strip())


def decode_text(content: bytes, encoding: str | None, max_characters: int = MAX_RECORD_CHARACTERS) -> str:
    """Decode `content` by its byte order mark, or else `encoding`, or else UTF-8. Lines end with `\\n`.

    Raises:
        InvalidDocumentError: `content` is binary, invalid in that encoding or longer than `max_characters`.
    """
    encoding = next((name for bom, name in ENCODING_BY_BOM.items() if content.startswith(bom)), encoding)
    encoding = encoding or "UTF-8"
    advice = f"name its encoding with {format_option('encoding')}"
    try:
        text = content.decode(encoding)
    except LookupError:
        raise InvalidDocumentError(f"the encoding {encoding!r} is unknown") from None
    except UnicodeDecodeError as error:
        context = content[max(0, error.start - 15) : error.start + 15].decode(encoding, "backslashreplace")
        line_number = content.count(b"\n", 0, error.start) + 1
        raise InvalidDocumentError(
            f"the text is not valid {encoding} on line {line_number}, near {context!r}; {advice}"
        ) from None
    require_size_at_most(len(text), max_characters, "the record")
    if "\0" in text[:_BINARY_CHECK_CHARACTERS]:
        raise InvalidDocumentError(f"this is not {encoding} text; if it is not a binary file, {advice}")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
