"""Reads the paragraphs, headings, lists, tables and notes of a Word file."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import groupby, takewhile
from typing import Any, NamedTuple

import docx
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml.parser import parse_xml

from plait.formats.readers.documents.base import ParsedDocument, filter_title_property
from plait.formats.readers.documents.office import copy_xml_parts
from plait.formats.readers.documents.writer import TableCell, TextWriter, format_script

# python-docx's objects omit content controls, tracked insertions, text boxes and notes; its XML has them.
_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_MATH_TEXT_TAG = "{http://schemas.openxmlformats.org/officeDocument/2006/math}t"
_FALLBACK_TAG = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_SKIPPED_TAGS = frozenset((f"{_W}del", f"{_W}moveFrom", f"{_W}pPr", f"{_W}rPr", f"{_W}rt", _FALLBACK_TAG))
_TEXT_BY_TAG = {
    f"{_W}tab": "\t",
    f"{_W}ptab": "\t",
    f"{_W}br": "\n",
    f"{_W}cr": "\n",
    f"{_W}noBreakHyphen": "-",
}
_NOTE_PREFIX_BY_TAG = {f"{_W}footnoteReference": "", f"{_W}endnoteReference": "e"}
_CODE_STYLE_PATTERN = re.compile(r"\bcode\b|preformatted|verbatim|macro")
_BODY_OUTLINE_LEVEL = 9
_MAX_STYLE_ANCESTORS = 16


class _Format(NamedTuple):
    style_name: str = ""
    outline_level: int = _BODY_OUTLINE_LEVEL
    #: "0" is no list.
    list_id: str = "0"
    list_level: int = 0


def parse_content(content: bytes, encoding: str | None) -> ParsedDocument:
    """Return the body with tracked changes accepted, then the notes. Headers and footers are left out."""
    document = docx.Document(copy_xml_parts(content))
    parts = {link.reltype: link.target_part for link in document.part.rels.values() if not link.is_external}
    renderer = _Renderer(document.styles.element, parts.get(RELATIONSHIP_TYPE.NUMBERING))
    renderer.render_container(document.element.body)
    for relationship, prefix in ((RELATIONSHIP_TYPE.FOOTNOTES, ""), (RELATIONSHIP_TYPE.ENDNOTES, "e")):
        for note in parse_xml(parts[relationship].blob) if relationship in parts else ():
            if text := _extract_container_text(note).strip():
                renderer.writer.write_paragraph(f"[{prefix}{note.get(f'{_W}id')}] {text}")
    title = filter_title_property(document.core_properties.title)
    return renderer.writer.build_document(title or renderer.title)


class _Renderer:
    def __init__(self, styles: Any, numbering_part: Any) -> None:
        self.writer = TextWriter()
        self.title = ""
        self._styles = {style.get(f"{_W}styleId"): style for style in styles.iterchildren(f"{_W}style")}
        self._get_style_format = cache(self._resolve_style)
        self._first_numbers = _read_first_numbers(numbering_part.element) if numbering_part else {}
        self._numbers_by_list: dict[str, dict[int, int]] = {}

    def render_container(self, container: Any) -> None:
        items = ((element, self._get_format(element)) for element in _iterate_blocks(container))
        for block_type, group in groupby(items, key=lambda item: _classify_block(*item)):
            if block_type == "list":
                with self.writer.enter_block("list"):
                    for paragraph, format in group:
                        self.writer.start_item(self._create_marker(format), format.list_level)
                        self.writer.write_inline(_extract_text(paragraph).strip())
                        self.writer.end_item()
            elif block_type == "code":
                self.writer.write_code("\n".join(_extract_text(paragraph) for paragraph, _ in group))
            elif block_type != "contents":
                for element, format in group:
                    self._render_block(block_type, element, format)

    def _render_block(self, block_type: str, element: Any, format: _Format) -> None:
        if block_type == "table":
            self._render_table(element)
        elif block_type == "heading":
            text = _extract_text(element)
            is_title = format.style_name == "title"
            self.writer.write_heading(text, 1 if is_title else format.outline_level + 1)
            self.title = self.title or (text.strip() if is_title or not format.outline_level else "")
        else:
            self.writer.write_paragraph(_extract_text(element))

    def _render_table(self, table: Any) -> None:
        row_elements = list(_iterate_descendants(table, f"{_W}tr"))
        cell_elements = [list(_iterate_descendants(row, f"{_W}tc")) for row in row_elements]
        if all(len(cells) < 2 for cells in cell_elements):  # A frame around paragraphs
            for cells in cell_elements:
                for cell in cells:
                    self.render_container(cell)
            return
        rows: list[list[TableCell]] = []
        merged_cells: dict[int, tuple[int, int]] = {}
        for row_element, cells in zip(row_elements, cell_elements, strict=True):
            column = int(_get_value(row_element, "trPr", "gridBefore") or 0)
            rows.append([TableCell("", column)] if column else [])
            for cell in cells:
                span = int(_get_value(cell, "tcPr", "gridSpan") or 1)
                if _get_value(cell, "tcPr", "vMerge") in ("", "continue") and column in merged_cells:
                    row_index, cell_index = merged_cells[column]
                    first_cell = rows[row_index][cell_index]
                    rows[row_index][cell_index] = first_cell._replace(row_span=len(rows) - row_index)
                else:
                    merged_cells[column] = len(rows) - 1, len(rows[-1])
                    rows[-1].append(TableCell(_extract_container_text(cell), span))
                column += span
        header_rows = list(takewhile(lambda row: _is_enabled(row, "trPr", "tblHeader"), row_elements))
        self.writer.write_table(rows, len(header_rows) or 1)

    def _get_format(self, element: Any) -> _Format:
        return _override_format(self._get_style_format(_get_value(element, "pPr", "pStyle")), element)

    def _resolve_style(self, style_id: str | None, depth: int = 0) -> _Format:
        style = self._styles.get(style_id)
        if style is None or depth > _MAX_STYLE_ANCESTORS:
            return _Format()
        name = (_get_value(style, "name") or "").lower()
        format = self._resolve_style(_get_value(style, "basedOn"), depth + 1)._replace(style_name=name)
        if heading := re.fullmatch(r"heading ([1-9])", name):
            format = format._replace(outline_level=int(heading[1]) - 1)
        return _override_format(format, style)

    def _create_marker(self, format: _Format) -> str:
        numbers = self._numbers_by_list.setdefault(format.list_id, {})
        for level in [level for level in numbers if level > format.list_level]:
            del numbers[level]
        first_number = self._first_numbers.get((format.list_id, format.list_level))
        if first_number is None:
            return "-"
        numbers[format.list_level] = numbers.get(format.list_level, first_number - 1) + 1
        return f"{numbers[format.list_level]}."


def _classify_block(element: Any, format: _Format) -> str:
    if element.tag == f"{_W}tbl":
        return "table"
    if format.style_name.startswith("toc "):
        return "contents"
    if format.style_name == "title" or 0 <= format.outline_level < _BODY_OUTLINE_LEVEL:
        return "heading"
    if format.list_id != "0":
        return "list"
    return "code" if _CODE_STYLE_PATTERN.search(format.style_name) else "paragraph"


def _override_format(format: _Format, element: Any) -> _Format:
    """Return `format` with the values that the paragraph or style `element` sets."""
    return _Format(
        format.style_name,
        int(_get_value(element, "pPr", "outlineLvl") or format.outline_level),
        _get_value(element, "pPr", "numPr", "numId") or format.list_id,
        int(_get_value(element, "pPr", "numPr", "ilvl") or format.list_level),
    )


def _read_first_numbers(numbering: Any) -> dict[tuple[str, int], int]:
    """Return the first number of each numbered level, by list ID and level."""
    definitions = {
        definition.get(f"{_W}abstractNumId"): {
            int(level.get(f"{_W}ilvl")): int(_get_value(level, "start") or 1)
            for level in list(definition.iterchildren(f"{_W}lvl"))[:_BODY_OUTLINE_LEVEL]
            if _get_value(level, "numFmt") not in ("bullet", "none")
        }
        for definition in numbering.iterchildren(f"{_W}abstractNum")
    }
    return {
        (instance.get(f"{_W}numId"), level): number
        for instance in numbering.iterchildren(f"{_W}num")
        for level, number in definitions.get(_get_value(instance, "abstractNumId"), {}).items()
    }


def _get_value(element: Any, *path: str) -> str | None:
    """Return the `val` of the descendant at `path`: "" if it has none, and None if there is no descendant."""
    for name in path:
        element = next(element.iterchildren(_W + name), None)
        if element is None:
            return None
    return element.get(f"{_W}val", "")


def _is_enabled(element: Any, *path: str) -> bool:
    return _get_value(element, *path) not in (None, "0", "false", "off")


def _iterate_descendants(element: Any, *tags: str) -> Iterator[Any]:
    """Yield the outermost descendants that have one of `tags` and are not deleted."""
    for child in element:
        if child.tag in tags:
            yield child
        elif child.tag not in _SKIPPED_TAGS:
            yield from _iterate_descendants(child, *tags)


def _iterate_blocks(container: Any) -> Iterator[Any]:
    """Yield the paragraphs and tables of `container`. A text box follows the paragraph that anchors it."""
    for element in _iterate_descendants(container, f"{_W}p", f"{_W}tbl"):
        yield element
        if element.tag == f"{_W}p" and next(element.iter(f"{_W}txbxContent"), None) is not None:
            yield from _iterate_blocks(element)


def _extract_container_text(container: Any) -> str:
    return " ".join(
        _extract_text(element) if element.tag == f"{_W}p" else _extract_container_text(element)
        for element in _iterate_blocks(container)
    )


def _extract_text(paragraph: Any) -> str:
    text = ""
    runs = _iterate_descendants(paragraph, f"{_W}r", _MATH_TEXT_TAG)
    # Word splits text into runs arbitrarily, even within one superscript.
    for alignment, group in groupby(runs, key=lambda run: _get_value(run, "rPr", "vertAlign")):
        part = "".join(map(_extract_run_text, group))
        if alignment in ("superscript", "subscript"):
            part = format_script(part, text[-1:], alignment == "superscript")
        text += part
    return text


def _extract_run_text(run: Any) -> str:
    if run.tag == _MATH_TEXT_TAG:
        return run.text or ""
    if _is_enabled(run, "rPr", "vanish"):
        return ""
    parts = []
    for child in run:
        if child.tag == f"{_W}t":
            parts.append(child.text or "")
        elif child.tag in _NOTE_PREFIX_BY_TAG:
            parts.append(f"[{_NOTE_PREFIX_BY_TAG[child.tag]}{child.get(f'{_W}id')}]")
        elif child.tag == f"{_W}ruby":
            parts.append(_extract_text(child))
        else:
            parts.append(_TEXT_BY_TAG.get(child.tag, ""))
    return "".join(parts)
