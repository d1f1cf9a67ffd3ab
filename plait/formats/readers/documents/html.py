"""Reads the main content of an HTML page."""

from contextlib import suppress

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode
from w3lib.encoding import html_body_declared_encoding

from plait.formats.readers.documents.base import ParsedDocument
from plait.formats.readers.documents.html_boilerplate import (
    MAIN_SELECTOR,
    find_excluded_elements,
    iterate_ancestors,
)
from plait.formats.readers.documents.html_rendering import render_elements
from plait.formats.readers.documents.html_repair import repair_markup
from plait.formats.readers.documents.text import decode_text
from plait.formats.readers.documents.writer import collapse_whitespace

#: With this much text outside `<main>`, and more than inside, the page does not use it for all its content.
_MIN_OUTSIDE_CHARACTERS = 1000
_MAX_MAIN_ELEMENTS = 100


def parse_content(content: bytes, encoding: str | None) -> ParsedDocument:
    """Return the page's content. The title is its `<title>`, or else its first `<h1>`."""
    source = repair_markup(decode_text(content, _select_encoding(content, encoding)))
    tree = LexborHTMLParser(source, options=LexborDocumentOptions.WO_EVENTS, scripting=True)
    title_element = tree.css_first("head > title, body > title")
    title = collapse_whitespace(title_element.text()) if title_element else ""
    if not tree.body:  # A frameset has no body.
        return ParsedDocument(title, "")
    page = _render_content(tree.body)
    headings = (block.label for block in page.blocks if block.type == "heading" and block.number == 1)
    return ParsedDocument(title or next(headings, ""), page.text, blocks=page.blocks)


def _select_encoding(content: bytes, encoding: str | None) -> str | None:
    declared_encoding = html_body_declared_encoding(content)
    if declared_encoding and not content.isascii():
        # Converting a page to UTF-8 leaves its declaration stale, and other encodings are not valid UTF-8.
        with suppress(UnicodeDecodeError):
            content.decode()
            return "UTF-8"
    return encoding or declared_encoding


def _render_content(body: LexborNode) -> ParsedDocument:
    excluded = find_excluded_elements(body)
    if main_elements := _find_main_elements(body, excluded):
        main = render_elements(main_elements, excluded)
        # Rendering the remainder is quick, since it skips the main elements.
        outside = render_elements([body], excluded | {node.mem_id for node in main_elements})
        if main.text and len(outside.text) < max(_MIN_OUTSIDE_CHARACTERS, len(main.text)):
            return main
    return render_elements([body], excluded)


def _find_main_elements(body: LexborNode, excluded: set[int]) -> list[LexborNode]:
    """Return the outermost visible main elements, after the page's `<h1>` if they do not contain one."""
    candidates = body.css(MAIN_SELECTOR)
    if not candidates or len(candidates) > _MAX_MAIN_ELEMENTS:
        return []
    if not any(node.css_first("h1") for node in candidates) and (heading := body.css_first("h1")):
        candidates.insert(0, heading)
    selected: dict[int, LexborNode] = {}
    for node in candidates:
        path = [element.mem_id for element in (node, *iterate_ancestors(node))]
        if excluded.isdisjoint(path) and selected.keys().isdisjoint(path):
            selected[node.mem_id] = node
    return list(selected.values())
