"""Reads reStructuredText, including Sphinx's dialect, as plain text."""

from collections.abc import Iterable
from typing import Any

from docutils import nodes

from plait.formats.readers.documents.base import ParsedDocument
from plait.formats.readers.documents.front_matter import split_front_matter
from plait.formats.readers.documents.markdown import pop_title
from plait.formats.readers.documents.rst_parser import Directive, parse_rst
from plait.formats.readers.documents.text import decode_text
from plait.formats.readers.documents.writer import LINE_BREAK, TableCell, TextWriter

#: docutils parses less than 1 MB a second.
MAX_RST_CHARACTERS = 16 * 2**20

_LABEL_BY_DIRECTIVE = {
    **{name: f"{name.title()}:" for name in ("note", "warning", "tip", "hint", "important", "caution")},
    **{name: f"{name.title()}:" for name in ("attention", "danger", "error", "todo")},
    "seealso": "See also:",
    "versionadded": "Added in version",
    "versionchanged": "Changed in version",
    "deprecated": "Deprecated since version",
}
_SIGNATURE_DIRECTIVES = frozenset(
    (
        *("function", "class", "method", "classmethod", "staticmethod", "attribute", "property", "data"),
        *("exception", "decorator", "option", "cmdoption", "envvar", "confval", "macro", "type", "member"),
    )
)
#: Their arguments are paths, conditions or class names.
_UNLABELED_DIRECTIVES = frozenset(
    ("figure", "only", "container", "rst-class", "cssclass", "grid", "ifconfig")
)
_INVISIBLE_NODES = (nodes.comment, nodes.substitution_definition, nodes.raw, nodes.pending)
_MAX_SUBSTITUTION_CHARACTERS = 2000


def parse_content(content: bytes, encoding: str | None) -> ParsedDocument:
    """Return the document. The title is its first heading; fields before that are metadata."""
    metadata, source = split_front_matter(decode_text(content, encoding, MAX_RST_CHARACTERS))
    tree = parse_rst(source)
    children = [child for child in tree.children if not isinstance(child, (*_INVISIBLE_NODES, nodes.target))]
    if len(children) > 1 and isinstance(children[0], nodes.field_list):
        fields: Any = children.pop(0)
        metadata |= {name.astext(): value.astext() for name, value in (field.children for field in fields)}
    renderer = _Renderer(tree)
    renderer.render_nodes(children)
    return renderer.writer.build_document(pop_title(metadata) or renderer.title, metadata)


class _Renderer:
    def __init__(self, tree: nodes.document) -> None:
        self.writer = TextWriter()
        self.title = ""
        self._substitutions = {
            name: node.astext()[:_MAX_SUBSTITUTION_CHARACTERS]
            for name, node in tree.substitution_defs.items()
        }
        self._level = 0
        self._list_depth = 0
        self._anchor = ""
        self._anchors: set[str] = set()

    def render_nodes(self, children: Iterable[nodes.Node]) -> None:
        for child in children:
            self._render_node(child)

    def _capture_text(self, children: Iterable[nodes.Node]) -> str:
        outer_writer, self.writer = self.writer, TextWriter()
        self.render_nodes(children)
        inner_writer, self.writer = self.writer, outer_writer
        return inner_writer.get_text()

    def _render_node(self, node: Any) -> None:
        writer = self.writer
        match node:
            case nodes.Text():
                writer.write_inline(node.astext())
            case _ if isinstance(node, _INVISIBLE_NODES):
                pass
            case nodes.system_message():
                # The first child is the message, and any other is the source that could not be parsed.
                self.render_nodes(child for child in node.children if isinstance(child, nodes.literal_block))
            case nodes.substitution_reference():
                writer.write_inline(self._substitutions.get(node["refname"], node.astext()))
            case nodes.superscript() | nodes.subscript():
                writer.write_script(node.astext(), isinstance(node, nodes.superscript))
            case nodes.footnote_reference() | nodes.citation_reference() | nodes.label():
                writer.write_inline(f"[{node.astext() or node.get('refname', '*')}]")
            case nodes.footnote() if node.get("auto"):
                writer.write_paragraph(
                    f"[{next(iter(node['names']), '*')}] {self._capture_text(node.children)}"
                )
            case nodes.Element() if isinstance(node, nodes.Inline):
                self.render_nodes(node.children)
            case nodes.section():
                label = self._capture_text(node[0].children)
                # A section's own ID has a suffix if an explicit target, usually just above it, has its name.
                anchor = nodes.make_id(label)
                self._anchor = anchor if anchor and anchor not in self._anchors else node["ids"][0]
                self._anchors.add(self._anchor)
                self.title = self.title or label
                self._render_section(label, label, node.children[1:])
            case Directive():
                self._render_directive(node)
            case nodes.literal_block() | nodes.doctest_block():
                writer.write_code(node.astext())
            case nodes.bullet_list() | nodes.enumerated_list():
                self._render_list(node)
            case nodes.tgroup():
                self._render_table(node)
            case nodes.field_name() | nodes.classifier():
                is_name = isinstance(node, nodes.field_name)
                writer.write_inline(f"{node.astext()}:" if is_name else f" ({node.astext()})")
            case nodes.field_body() | nodes.definition() | nodes.description():
                writer.attach_next_text(" " if isinstance(node, nodes.field_body) else LINE_BREAK)
                self.render_nodes(node.children)
            case nodes.line() | nodes.term() | nodes.option_group():
                writer.separate(LINE_BREAK)
                is_option = isinstance(node, nodes.option_group)
                self.render_nodes([nodes.Text(node.astext())] if is_option else node.children)
            case _:
                writer.separate()
                self.render_nodes(node.children)
                writer.separate()

    def _render_section(self, text: str, label: str, children: Iterable[nodes.Node]) -> None:
        self._level += 1
        self.writer.write_heading(text, self._level, self._anchor, label)
        self.render_nodes(children)
        self._level -= 1

    def _render_directive(self, node: Directive) -> None:
        name, argument = node["name"], node["argument"]
        if name in _SIGNATURE_DIRECTIVES and argument:
            self._render_section(argument, argument.splitlines()[0].partition("(")[0], node.children[1:])
            return
        if label := _LABEL_BY_DIRECTIVE.get(name):
            self.writer.write_paragraph(f"{label} {self._capture_text(node.children[:1])}")
            if label.endswith(":") and not argument:
                self.writer.attach_next_text(" ")
        elif name not in _UNLABELED_DIRECTIVES:
            self.render_nodes(node.children[:1])
        self.render_nodes(node.children[1:])
        self.writer.separate()

    def _render_list(self, node: nodes.Element) -> None:
        level = self._list_depth
        block = None if level else self.writer.open_block("list")
        self._list_depth += 1
        for number, item in enumerate(node.children, node.get("start", 1)):
            self.writer.start_item(f"{number}." if isinstance(node, nodes.enumerated_list) else "-", level)
            self.render_nodes(item.children)
            self.writer.end_item()
        self._list_depth -= 1
        if block is not None:
            self.writer.close_block(block)

    def _render_table(self, group: Any) -> None:
        parts = [part for part in group.children if isinstance(part, nodes.thead | nodes.tbody)]
        rows = [
            [
                TableCell(
                    self._capture_text(cell.children),
                    cell.get("morecols", 0) + 1,
                    cell.get("morerows", 0) + 1,
                )
                for cell in row.findall(nodes.entry, include_self=False)
                if cell.parent is row
            ]
            for part in parts
            for row in part.findall(nodes.row)
            if row.parent is part
        ]
        self.writer.write_table(rows, sum(len(part) for part in parts if isinstance(part, nodes.thead)))
