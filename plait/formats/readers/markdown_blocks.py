"""Finds the headings, code blocks, lists, tables and embedded data of a Markdown text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

from plait.types import Block

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

#: A longer heading is a paragraph that a horizontal rule follows.
MAX_HEADING_CHARACTERS = 1000
_LINE_END = re.compile(r"\r\n?|\n")
_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*\r?\n(?=[\w\"'-]+ ?[:=]).*?\n\1[ \t]*\r?(?:\n|\Z)", re.DOTALL)
# The payload may be wrapped in lines, as MIME does.
_DATA_URI = re.compile(
    r"data:[\w/+.;=-]{0,100};base64,\s{0,2}(?:[A-Za-z0-9+/]{60,}+\r?\n(?=[A-Za-z0-9+/=]++[\r\n)\"']))*+"
    r"[A-Za-z0-9+/=%_-]++"
)
# Pandoc, MkDocs and Docusaurus write {#id}; kramdown writes {: #id}.
_EXPLICIT_ANCHOR = re.compile(r"\{:? ?#([^\s{}]+)[^{}]*\}$")
_HTML_ANCHOR = re.compile(r"""<a\s+(?:id|name)=["']([^"']+)""")
# A heading, a fence or a table's delimiter row. One "#" is a script's comment unless a blank line follows.
_MARKDOWN_LINE = re.compile(
    r"\n(?:#{2,6} +\S|# .++\n\r?\n|={3,}+\r?\n|```|~~~\w*\r?\n|:?-{2,}+:? ?\||\| ?:?-++:? ?\|)"
)


def parse_markdown_blocks(text: str) -> list[Block]:
    """Return the structure of a Markdown text.

    Args:
        text: CommonMark with GitHub's tables. Front matter is skipped.

    Returns:
        The blocks in order of their starts. A list may contain code blocks and tables, and any block may
        contain data. A block ends before its last line break; a table's header includes its delimiter row
        and the line break after it.
    """
    blocks = [*_parse_structure(text), *find_data_blocks(text)]
    return sorted(blocks, key=lambda block: (block.start, -block.end))


def infer_blocks(text: str) -> list[Block]:
    """Return the structure of a text of unknown format, which is empty for plain prose."""
    if "\n" in text and (text.startswith(("# ", "## ", "```")) or _MARKDOWN_LINE.search(text)):
        return parse_markdown_blocks(text)
    return find_data_blocks(text)


def find_data_blocks(text: str) -> list[Block]:
    """Return a block for each base64 `data:` URI in `text`."""
    if ";base64," not in text:
        return []
    return [Block("data", *match.span()) for match in _DATA_URI.finditer(text)]


@cache
def _create_parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    # Only headings need the inline rules, which take most of the time.
    return MarkdownIt("commonmark").enable("table").disable("inline")


def _parse_structure(text: str) -> Iterator[Block]:
    front_matter = _FRONT_MATTER.match(text)
    offset = front_matter.end() if front_matter else 0
    line_starts = [offset, *(match.end() for match in _LINE_END.finditer(text, offset)), len(text)]
    environment: dict[str, Any] = {}
    tokens = _create_parser().parse(text[offset:], environment)
    anchor_counts: Counter[str] = Counter()
    for index, token in enumerate(tokens):
        is_heading = token.type == "heading_open" and token.level == 0
        is_list = token.type in ("bullet_list_open", "ordered_list_open") and token.level == 0
        is_code = token.type in ("fence", "code_block")
        if not (token.map and (is_heading or is_list or is_code or token.type == "table_open")):
            continue
        first_line, end_line = token.map
        start = line_starts[first_line]
        end = start + len(text[start : line_starts[end_line]].rstrip())
        if is_list or is_code:
            yield Block("list" if is_list else "code", start, end)
        elif not is_heading:
            yield Block("table", start, end, min(line_starts[first_line + 2], end) - start)
        elif len(content := _DATA_URI.sub("", tokens[index + 1].content)) <= MAX_HEADING_CHARACTERS:
            label, anchor = _parse_heading(content, environment, anchor_counts)
            yield Block("heading", start, end, int(token.tag[1]), label, anchor)


def _parse_heading(content: str, environment: dict[str, Any], anchor_counts: Counter[str]) -> tuple[str, str]:
    """Return a heading's label and anchor."""
    explicit = _EXPLICIT_ANCHOR.search(content)
    if explicit:
        content = content[: explicit.start()]
    parser = _create_parser()
    label = "".join(
        " " if token.type.endswith("break") else token.content
        for token in parser.inline.parse(content, parser, environment, [])
        if token.type not in ("html_inline", "image")
    )
    label = " ".join(label.split())
    if explicit := explicit or _HTML_ANCHOR.search(content):
        return label, explicit[1]
    slug = "".join(
        character
        for character in label.lower().replace(" ", "-")
        if character in "-_" or unicodedata.category(character)[0] in "LMN"
    )
    # GitHub numbers a repeated anchor, and skips the numbers that other headings have taken.
    anchor = slug
    while anchor in anchor_counts:
        anchor_counts[slug] += 1
        anchor = f"{slug}-{anchor_counts[slug]}"
    anchor_counts[anchor] = 0
    return label, anchor
