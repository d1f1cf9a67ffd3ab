"""Reads Markdown. The text is the source, without its front matter."""

import re
from collections.abc import Sequence
from typing import Any

from plait.formats.readers.documents.base import ParsedDocument
from plait.formats.readers.documents.front_matter import split_front_matter
from plait.formats.readers.documents.text import decode_text
from plait.formats.readers.markdown_blocks import parse_markdown_blocks
from plait.types import Block

_LEADING_BLANK_LINES_PATTERN = re.compile(r"\A(?:[ \t]*\n)+")
#: Comments, and lines of badges, tags, link targets or MDX imports, can precede a title.
_PREAMBLE_PATTERN = re.compile(r"(?:\s|<!--(?s:.*?)-->|(?:\[?!\[|<|\[.*?\]:|\(.*?\)=|import ).*)*+")
#: Jekyll accepts an unquoted title with a colon or a bracket, which makes the front matter invalid YAML.
_INVALID_FRONT_MATTER_TITLE_PATTERN = re.compile(r"---\n(?:(?!---).*\n)*?title:(.+)")


def parse_content(content: bytes, encoding: str | None) -> ParsedDocument:
    """Return the document, with its front matter as metadata."""
    metadata, text = split_front_matter(decode_text(content, encoding))
    text = strip_blank_lines(text)
    blocks = parse_markdown_blocks(text)
    return ParsedDocument(pop_title(metadata) or find_title(text, blocks), text, metadata, blocks)


def strip_blank_lines(text: str) -> str:
    """Strip whitespace, except for the indentation of the first line, which can mark code."""
    return _LEADING_BLANK_LINES_PATTERN.sub("", text.rstrip())


def pop_title(metadata: dict[str, Any]) -> str:
    """Remove and return the title in `metadata`, or return ""."""
    for name, value in metadata.items():
        if name.lower() == "title" and isinstance(value, str | int | float):
            return " ".join(str(metadata.pop(name)).split())
    return ""


def find_title(text: str, blocks: Sequence[Block]) -> str:
    """Return the first level-1 heading, or else a heading that starts `text`, or else ""."""
    if match := _INVALID_FRONT_MATTER_TITLE_PATTERN.match(text):
        return match[1].strip().strip("\"'")
    headings = [block for block in blocks if block.type == "heading" and block.label]
    if title := next((heading.label for heading in headings if heading.number == 1), ""):
        return title
    return headings[0].label if headings and _PREAMBLE_PATTERN.fullmatch(text, 0, headings[0].start) else ""
