"""Reads a PowerPoint file, with each slide as a page."""

from collections.abc import Iterator
from typing import Any

import pptx
from pptx.opc.constants import RELATIONSHIP_TYPE
from pptx.oxml import parse_xml
from pptx.oxml.ns import qn

from plait.formats.readers.documents.base import ParsedDocument, filter_title_property
from plait.formats.readers.documents.office import copy_xml_parts
from plait.formats.readers.documents.writer import LINE_BREAK, TableCell, TextWriter, format_script

_TITLE_PLACEHOLDERS = ("title", "ctrTitle")
_OMITTED_PLACEHOLDERS = ("sldNum", "dt", "ftr", "hdr")
_FALLBACK_TAG = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_PLACEHOLDER_PATH = "/".join(map(qn, ("p:nvSpPr", "p:nvPr", "p:ph")))


def parse_content(content: bytes, encoding: str | None) -> ParsedDocument:
    """Return each slide's title, text, tables, diagram and chart labels, and speaker notes."""
    presentation = pptx.Presentation(copy_xml_parts(content))
    writer, first_title = TextWriter(), ""
    for number, slide in enumerate(presentation.slides, 1):
        shapes = list(_iterate_shapes(slide.element))
        titles = [shape for shape in shapes if _get_placeholder_type(shape) in _TITLE_PLACEHOLDERS]
        title = " ".join(line for shape in titles for line in _extract_lines(shape))
        first_title = first_title or title
        with writer.enter_block("page", number=number):
            # Without a heading of its own, a slide would continue the previous one's section.
            writer.write_heading(title or (f"Slide {number}" if _has_text(shapes) else ""), 1)
            for shape in shapes:
                _write_shape(writer, shape)
            for link in slide.part.rels.values():
                if link.reltype in (RELATIONSHIP_TYPE.DIAGRAM_DATA, RELATIONSHIP_TYPE.CHART):
                    writer.write_paragraph("\n".join(_extract_lines(parse_xml(link.target_part.blob))))
            for shape in _iterate_shapes(slide.notes_slide.element) if slide.has_notes_slide else ():
                _write_shape(writer, shape)
    return writer.build_document(filter_title_property(presentation.core_properties.title) or first_title)


def _iterate_shapes(element: Any) -> Iterator[Any]:
    """Yield the text shapes and tables in reading order, including those in groups."""
    for child in element:
        if child.tag in (qn("p:sp"), qn("a:tbl")):
            if _get_placeholder_type(child) not in _OMITTED_PLACEHOLDERS:
                yield child
        elif child.tag != _FALLBACK_TAG:
            yield from _iterate_shapes(child)


def _get_placeholder_type(shape: Any) -> str | None:
    placeholder = shape.find(_PLACEHOLDER_PATH)
    return None if placeholder is None else placeholder.get("type")


def _has_text(shapes: list[Any]) -> bool:
    return any(map(_extract_lines, shapes))


def _write_shape(writer: TextWriter, shape: Any) -> None:
    if shape.tag == qn("a:tbl"):
        rows = [
            [
                TableCell(" ".join(_extract_lines(cell)), cell.gridSpan, cell.rowSpan)
                for cell in row.tc_lst
                if not cell.is_spanned
            ]
            for row in shape.tr_lst
        ]
        writer.write_table(rows, header_row_count=1)
    elif _get_placeholder_type(shape) not in _TITLE_PLACEHOLDERS:
        writer.write_paragraph(LINE_BREAK.join(_extract_lines(shape)))


def _extract_lines(element: Any) -> list[str]:
    """Return the text of each paragraph in `element` that has any."""
    return [text for paragraph in element.iter(qn("a:p")) if (text := _extract_text(paragraph).strip())]


def _extract_text(paragraph: Any) -> str:
    text = ""
    for child in paragraph:
        part = "\n" if child.tag == qn("a:br") else "".join(node.text or "" for node in child.iter("{*}t"))
        properties = child.find(qn("a:rPr"))
        baseline = "0" if properties is None else properties.get("baseline", "0").rstrip("%")
        text += format_script(part, text[-1:], float(baseline) > 0) if float(baseline) else part
    return text
