"""Reads a Jupyter notebook's Markdown cells, code cells and short text outputs."""

import json
import re
from typing import Any

from plait.formats.readers.documents.base import MAX_DOCUMENT_BYTES, InvalidDocumentError, ParsedDocument
from plait.formats.readers.documents.front_matter import split_front_matter
from plait.formats.readers.documents.markdown import find_title, pop_title, strip_blank_lines
from plait.formats.readers.documents.text import decode_text
from plait.formats.readers.documents.writer import TextWriter
from plait.formats.readers.markdown_blocks import find_data_blocks, parse_markdown_blocks

#: A cell's outputs are cut at the last line break before this length, since long ones are mostly logs.
MAX_OUTPUT_CHARACTERS = 2000

_ANSI_ESCAPE_PATTERN = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_OBJECT_REPR_PATTERN = re.compile(r"\[?<[^\n]*>\]?\s*")


def parse_content(content: bytes, encoding: str | None) -> ParsedDocument:
    """Return the cells in order. Front matter in the first cell is metadata."""
    notebook = json.loads(decode_text(content, encoding, MAX_DOCUMENT_BYTES))
    writer = TextWriter()
    metadata: dict[str, Any] = {}
    for index, cell in enumerate(_get_cells(notebook)):
        source = _join_lines(cell.get("source", cell.get("input")))
        if cell["cell_type"] == "code":
            writer.write_code(source)
            writer.write_code(_format_outputs(cell.get("outputs") or []))
        elif cell["cell_type"] == "heading":  # nbformat 3
            writer.write_heading(source, int(cell.get("level", 1)))
        else:
            if index == 0:
                metadata, source = split_front_matter(source)
            source = strip_blank_lines(_remove_images(source))
            writer.write_fragment(source, parse_markdown_blocks(source))
    document = writer.build_document("")
    title = pop_title(metadata) or pop_title(notebook.get("metadata") or {})
    title = title or find_title(document.text, document.blocks)
    return ParsedDocument(title, document.text, metadata, document.blocks)


def _get_cells(notebook: Any) -> list[Any]:
    match notebook:
        case {"cells": list(cells)}:
            return cells
        case {"worksheets": list(worksheets)}:  # nbformat 3
            return [cell for worksheet in worksheets for cell in worksheet["cells"]]
    raise InvalidDocumentError('the file is not a Jupyter notebook: it has no "cells" array')


def _join_lines(lines: str | list[str] | None) -> str:
    return "".join(lines or "").replace("\r\n", "\n")


def _remove_images(source: str) -> str:
    parts, position = [], 0
    for block in find_data_blocks(source):
        parts.append(source[position : block.start])
        position = block.end
    return "".join([*parts, source[position:]])


def _format_outputs(outputs: list[Any]) -> str:
    text = "\n".join(filter(None, (_format_output(output).rstrip() for output in outputs)))
    # A progress bar rewrites its line after each carriage return.
    text = "\n".join(line.rpartition("\r")[2] for line in _ANSI_ESCAPE_PATTERN.sub("", text).split("\n"))
    return text if len(text) <= MAX_OUTPUT_CHARACTERS else text[:MAX_OUTPUT_CHARACTERS].rpartition("\n")[0]


def _format_output(output: dict[str, Any]) -> str:
    if "ename" in output:
        return f"{output['ename']}: {output.get('evalue', '')}"
    if "data" not in output:
        return _join_lines(output.get("text"))
    text = _join_lines(output["data"].get("text/markdown") or output["data"].get("text/plain"))
    # The text of a figure or a widget is a placeholder, such as `<Figure size 640x480>`.
    return "" if _OBJECT_REPR_PATTERN.fullmatch(text) else text
