"""Converts HTML elements to plain text and blocks."""

import re
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import islice, takewhile
from urllib.parse import unquote

from selectolax.lexbor import LexborNode

from plait.formats.readers.documents.base import ParsedDocument
from plait.formats.readers.documents.html_boilerplate import HEADING_SELECTOR, iterate_ancestors
from plait.formats.readers.documents.html_repair import UNCLOSED_TAG
from plait.formats.readers.documents.writer import LINE_BREAK, TableCell, TextWriter

_HEADING_TAGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_LIST_TAGS = ("ul", "ol", "menu", "dir")
# Every other element is inline, as in a browser.
_BLOCK_TAGS = frozenset(
    (
        *(
            "address",
            "article",
            "aside",
            "blockquote",
            "body",
            "caption",
            "center",
            "details",
            "dialog",
            "div",
        ),
        *("dl", "fieldset", "figcaption", "figure", "footer", "form", "header", "hgroup", "hr", "legend"),
        *("main", "nav", "p", "section", "summary", "td", "th", "tr", "textarea", "table", "pre", "li", "dt"),
        *("dd", *_HEADING_TAGS, *_LIST_TAGS, UNCLOSED_TAG),
    )
)
_SPACED_TAGS = ("button", "label", "input", "option", "del", "s", "strike")
_NON_TEXT_TAGS = frozenset(
    (
        *("script", "style", "template", "title", "svg", "iframe", "noframes", "noembed", "canvas", "audio"),
        *("video", "datalist", "rp", "rt", "annotation", "annotation-xml", "-comment"),
    )
)
_MAX_DATA_CELL_CHARACTERS = 2000
_MAX_ANCHOR_DISTANCE = 4
#: An element that is rendered separately copies its text, so their nesting is limited.
_MAX_CAPTURE_DEPTH = 8
#: Classifying a table reads all of it, so a table inside this many others is assumed to be layout.
_MAX_LAYOUT_DEPTH = 16
_DIGITS_PATTERN = re.compile(r"\s*(\d{1,9})")

#: Renders an element, and yields each node that is to be rendered at that point.
type _Steps = Iterator[LexborNode]


def render_elements(elements: Iterable[LexborNode], excluded: set[int]) -> ParsedDocument:
    """Return the text of `elements` without a title, skipping each node whose `mem_id` is in `excluded`."""
    renderer = _Renderer(excluded)
    for element in elements:
        renderer.render_tree(element)
    return renderer.writer.build_document("")


class _Renderer:
    """Keeps a stack of generators in place of recursion, since unclosed tags nest to any depth."""

    def __init__(self, excluded: set[int]) -> None:
        self.writer = TextWriter()
        self._excluded = excluded
        self._capture_depth = 0
        self._list_depth = 0
        self._layout_depth = 0
        self._definition_depth = 0
        self._heading_level = 0
        self._is_preformatted = False
        self._handlers: dict[str, Callable[[LexborNode], _Steps]] = {
            **dict.fromkeys(_BLOCK_TAGS, self._render_block),
            **dict.fromkeys(_HEADING_TAGS, self._render_heading),
            **dict.fromkeys(_LIST_TAGS, self._render_list),
            **dict.fromkeys(_SPACED_TAGS, self._render_spaced),
            **dict.fromkeys(("pre", "xmp", "listing"), self._render_code),
            **dict.fromkeys(("sup", "sub"), self._render_script),
            **dict.fromkeys(("math", "img"), self._render_formula),
            "table": self._render_table,
            "dt": self._render_term,
            "dd": self._render_definition,
        }

    def render_tree(self, root: LexborNode) -> None:
        stack: list[_Steps] = [iter([root])]
        while stack:
            node = next(stack[-1], None)
            if node is None:
                stack.pop()
            elif (tag := node.tag or "-comment") in _NON_TEXT_TAGS or node.mem_id in self._excluded:
                continue
            elif tag == "-text":
                write = self.writer.write_verbatim if self._is_preformatted else self.writer.write_inline
                write(node.text_content or "")
            elif tag == "br":
                self.writer.write_verbatim("\n") if self._is_preformatted else self.writer.break_line()
            elif tag not in self._handlers:
                stack.append(_iterate_children(node))
            elif self._is_preformatted and tag != "sup":
                stack.append(self._render_code_part(node))
            elif self._capture_depth >= _MAX_CAPTURE_DEPTH:
                stack.append(self._render_spaced(node))
            else:
                stack.append(self._handlers[tag](node))

    def _capture_text(self, nodes: Iterable[LexborNode]) -> Generator[LexborNode, None, str]:
        """Render `nodes`, and return their text instead of writing it."""
        outer_writer, self.writer = self.writer, TextWriter()
        self._capture_depth += 1
        yield from nodes
        self._capture_depth -= 1
        inner_writer, self.writer = self.writer, outer_writer
        return inner_writer.get_text()

    def _render_block(self, node: LexborNode) -> _Steps:
        self.writer.separate()
        yield from _iterate_children(node)
        self.writer.separate()

    def _render_spaced(self, node: LexborNode) -> _Steps:
        # Struck text is usually replaced by the next word, but it can also end a sentence.
        if node.tag not in ("del", "s", "strike"):
            self.writer.separate(" ")
        yield from _iterate_children(node)
        if not (node.next and (node.next.text_content or "").startswith(tuple(".,;:!?)"))):
            self.writer.separate(" ")

    def _render_heading(self, node: LexborNode) -> _Steps:
        # An unclosed heading contains the paragraphs that follow it.
        children, label_count = list(_iterate_children(node)), 0
        has_label = False
        for child in children:
            if has_label and child.tag in _BLOCK_TAGS:
                break
            has_label = has_label or child.tag in _BLOCK_TAGS or bool(child.text().strip())
            label_count += 1
        text = yield from self._capture_text(children[:label_count])
        self._heading_level = _HEADING_TAGS.index(node.tag or "") + 1
        self.writer.write_heading(text, self._heading_level, _find_anchor(node, children[:label_count]))
        yield from children[label_count:]
        self.writer.separate()

    def _render_term(self, node: LexborNode) -> _Steps:
        if node.id and "sig" in node.attrs.sget("class").split():
            # Sphinx's signature of a function or a class starts a section with its own anchor.
            text = yield from self._capture_text(_iterate_children(node))
            level = self._heading_level + self._definition_depth + 1
            self.writer.write_heading(text, level, anchor=node.id, label=node.id)
        else:
            self.writer.separate()
            yield from _iterate_children(node)
            self.writer.separate(LINE_BREAK)

    def _render_definition(self, node: LexborNode) -> _Steps:
        self.writer.separate(LINE_BREAK)
        if self.writer.separator == LINE_BREAK:
            self.writer.attach_next_text(LINE_BREAK)
        self._definition_depth += 1
        yield from _iterate_children(node)
        self._definition_depth -= 1
        self.writer.separate()

    def _render_list(self, node: LexborNode) -> _Steps:
        if not self._list_depth and node.css_first(HEADING_SELECTOR):  # Javadoc's sections are list items.
            yield from self._render_block(node)
            return
        level, number = self._list_depth, _parse_integer(node, "start")
        block = None if level else self.writer.open_block("list")
        self._list_depth += 1
        for child in _iterate_children(node):
            if child.tag != "li":
                yield child
            elif child.mem_id not in self._excluded:
                number = _parse_integer(child, "value", default=number)
                self.writer.start_item(f"{number}." if node.tag == "ol" else "-", level)
                yield from _iterate_children(child)
                self.writer.end_item()
                number += 1
        self._list_depth -= 1
        if block is not None:
            self.writer.close_block(block)

    def _render_code(self, node: LexborNode) -> _Steps:
        self._is_preformatted = True
        code = yield from self._capture_text(_iterate_children(node))
        self._is_preformatted = False
        self.writer.write_code(code.replace("\xa0", " "))

    def _render_code_part(self, node: LexborNode) -> _Steps:
        # Some highlighters put each line in a `<div>`, with or without a line break in it.
        is_line = node.tag in _BLOCK_TAGS
        if is_line:
            self.writer.end_line()
        yield from _iterate_children(node)
        if is_line and not (node.next and (node.next.text_content or "").startswith("\n")):
            self.writer.end_line()

    def _render_script(self, node: LexborNode) -> _Steps:
        text = yield from self._capture_text(_iterate_children(node))
        self.writer.write_script(text, is_superscript=node.tag == "sup")
        if node.last_child and (node.last_child.text_content or "")[-1:].isspace():
            self.writer.separate(" ")

    def _render_formula(self, node: LexborNode) -> _Steps:
        if node.tag == "img":
            # Other alternative text mostly names logos, icons and files.
            if "math" in node.attrs.sget("class"):
                self.writer.write_inline(node.attrs.sget("alt"))
            return
        annotation = node.css_first("annotation[encoding='application/x-tex']")
        source = node.attrs.sget("alttext") or (annotation.text() if annotation else node.text(separator=" "))
        self.writer.write_inline(source.strip())
        yield from ()

    def _render_table(self, node: LexborNode) -> _Steps:
        rows = [
            (row, self._select_children(row, ("td", "th")))
            for group in self._select_children(node, ("thead", "tbody", "tfoot"))
            for row in self._select_children(group, ("tr",))
        ]
        if self._layout_depth >= _MAX_LAYOUT_DEPTH or _is_layout_table(node, [cells for _, cells in rows]):
            self._layout_depth += 1
            yield from self._render_block(node)
            self._layout_depth -= 1
            return
        yield from self._select_children(node, ("caption",))
        table: list[list[TableCell]] = []
        for _, cells in rows:
            table.append([])
            for cell in cells:
                text = yield from self._capture_text(_iterate_children(cell))
                table[-1].append(
                    TableCell(text, _parse_integer(cell, "colspan"), _parse_integer(cell, "rowspan"))
                )
        header_row_count = len(list(takewhile(lambda row: _is_header_row(*row), rows[:-1])))
        self.writer.write_table(table, header_row_count)

    def _select_children(self, node: LexborNode, tags: tuple[str, ...]) -> list[LexborNode]:
        return [child for child in node.iter() if child.tag in tags and child.mem_id not in self._excluded]


def _iterate_children(node: LexborNode) -> _Steps:
    return node.iter(include_text=True)


def _parse_integer(node: LexborNode, attribute: str, default: int = 1) -> int:
    match = _DIGITS_PATTERN.match(node.attrs.sget(attribute))
    return int(match[1]) if match else default


def _is_header_row(row: LexborNode, cells: list[LexborNode]) -> bool:
    is_in_head = bool(row.parent and row.parent.tag == "thead")
    return is_in_head or all(cell.tag == "th" or not cell.text().strip() for cell in cells)


def _is_layout_table(table: LexborNode, rows: list[list[LexborNode]]) -> bool:
    """Return whether `table` positions content that one line for each row would destroy."""
    if table.attrs.sget("role") == "presentation":
        return True
    if all(sum(bool(cell.text().strip()) for cell in cells) < 2 for cells in rows):
        return True
    if any("\n" in code.text().strip() for code in table.css("pre")):
        return True
    if any(cell.tag == "th" for cells in rows for cell in cells):
        return False
    return bool(table.css_first(f"td table, pre, {HEADING_SELECTOR}")) or any(
        len(cell.text()) > _MAX_DATA_CELL_CHARACTERS for cells in rows for cell in cells
    )


def _find_anchor(heading: LexborNode, label_nodes: list[LexborNode]) -> str:
    """Return the ID of `heading`, of a target in or just before it, or of the section that it starts."""
    if heading.id:
        return heading.id
    elements = [node for node in label_nodes if node.is_element_node]
    for element in elements:
        if permalink := element.css_first("a.headerlink[href^='#']"):
            return unquote(permalink.attrs.sget("href")[1:])
    for element in elements:
        if target := element.css_first("[id], a[name]"):
            return target.id or target.attrs.sget("name")
    for node in (heading, *islice(iterate_ancestors(heading), _MAX_ANCHOR_DISTANCE)):
        if node.tag == "body":
            break
        if anchor := _get_target_name(node):
            return anchor
        sibling = node.prev
        while sibling and (sibling.is_comment_node or not sibling.text().strip()):
            if sibling.tag in _HEADING_TAGS:
                return ""
            if anchor := _get_target_name(sibling):
                return anchor
            sibling = sibling.prev
        if sibling:
            break
    return ""


def _get_target_name(node: LexborNode) -> str:
    if not node.is_element_node:
        return ""
    return node.id or (node.attrs.sget("name") if node.tag == "a" else "")
