"""Writes the same sections as a file of each document format."""

import html
import json
import textwrap
from collections.abc import Callable, Sequence
from io import BytesIO
from typing import NamedTuple

_PDF_LINES_PER_PAGE = 48
_CODE = "for item in items:\n    process(item)"
_TABLE = [["Name", "Value"], *([f"option {number}", str(number * 7)] for number in range(4))]
_ITEMS = ["Prepare the sample.", "Record the result.", "Repeat the measurement."]


class Section(NamedTuple):
    """A heading and its prose. Each section is written with a list, a code block and a table."""

    heading: str
    prose: str


def build_pdf(
    pages: Sequence[str], bookmarks: Sequence[tuple[str, int]] = (), title: str = "", trailer: str = ""
) -> bytes:
    """Return a PDF from each page's content stream, with `bookmarks` as titles and page indexes."""
    first_page, first_bookmark = 5, 5 + 2 * len(pages)
    last_bookmark = first_bookmark + len(bookmarks) - 1
    page_references = [f"{first_page + 2 * index} 0 R" for index in range(len(pages))]
    objects = [
        "<< /Type /Catalog /Pages 2 0 R /Outlines 3 0 R >>",
        f"<< /Type /Pages /Count {len(pages)} /Kids [{' '.join(page_references)}] /MediaBox [0 0 612 792] "
        "/Resources << /Font << /F1 << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >> >>",
        f"<< /First {first_bookmark} 0 R /Last {last_bookmark} 0 R >>" if bookmarks else "<< >>",
        f"<< /Title {_quote_pdf_string(title)} >>",
    ]
    for stream in pages:
        objects.append(f"<< /Type /Page /Parent 2 0 R /Contents {len(objects) + 2} 0 R >>")
        objects.append(f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream")
    for number, (label, page_index) in enumerate(bookmarks, first_bookmark):
        sibling = f"/Next {number + 1} 0 R" if number < last_bookmark else ""
        destination = f"/Dest [{page_references[page_index]} /Fit]"
        objects.append(f"<< /Title {_quote_pdf_string(label)} /Parent 3 0 R {destination} {sibling} >>")
    output, references = BytesIO(), ["0000000000 65535 f \n"]
    output.write(b"%PDF-1.4\n")
    for number, body in enumerate(objects, 1):
        references.append(f"{output.tell():010} 00000 n \n")
        output.write(f"{number} 0 obj\n{body}\nendobj\n".encode("ascii", "replace"))
    ending = (
        f"xref\n0 {len(references)}\n{''.join(references)}trailer\n"
        f"<< /Size {len(references)} /Root 1 0 R /Info 4 0 R {trailer} >>\n"
        f"startxref\n{output.tell()}\n%%EOF\n"
    )
    return output.getvalue() + ending.encode()


def format_pdf_lines(lines: Sequence[str], font_size: int = 11, top: int = 740) -> str:
    """Return a content stream that shows `lines`, from `top` points above the bottom of the page."""
    shown_lines = " ".join(f"{_quote_pdf_string(line)} Tj T*" for line in lines)
    return f"BT /F1 {font_size} Tf {font_size + 3} TL 60 {top} Td {shown_lines} ET\n"


def _quote_pdf_string(text: str) -> str:
    return f"<{text.encode('ascii', 'replace').hex()}>"


def _format_markdown(section: Section) -> str:
    rows = [_TABLE[0], ["---", "---"], *_TABLE[1:]]
    return "\n\n".join(
        [
            f"## {section.heading}",
            textwrap.fill(section.prose, 100),
            "\n".join(f"- {item}" for item in _ITEMS),
            "\n".join(f"| {' | '.join(row)} |" for row in rows),
        ]
    )


def _write_markdown(sections: Sequence[Section]) -> bytes:
    body = "".join(f"{_format_markdown(section)}\n\n```python\n{_CODE}\n```\n\n" for section in sections)
    return f"---\ntitle: Report\ntags: [a, b]\n---\n\n{body}".encode()


def _write_rst(sections: Sequence[Section]) -> bytes:
    items = "\n".join(f"- {item}" for item in _ITEMS)
    table = "\n".join(f"   * - {name}\n     - {value}" for name, value in _TABLE)
    return "".join(
        f"{heading}\n{'=' * len(heading)}\n\n{textwrap.fill(prose, 100)}\nSee :func:`process`.\n\n{items}\n\n"
        f".. code-block:: python\n\n{textwrap.indent(_CODE, '   ')}\n\n"
        f".. list-table::\n   :header-rows: 1\n\n{table}\n\n"
        for heading, prose in sections
    ).encode()


def _write_html(sections: Sequence[Section]) -> bytes:
    links = "".join(
        f'<li class="nav-item"><a href="{number}.html">Page {number}</a>' for number in range(100)
    )
    items = "".join(f"<li><p>{item}</p></li>" for item in _ITEMS)
    table = "".join(f"<tr><td>{name}</td><td>{value}</td></tr>" for name, value in _TABLE)
    code = " ".join(f'<span class="n">{token}</span>' for token in _CODE.split(" "))
    body = "".join(
        f'<section id="s{number}"><h2>{html.escape(heading)}'
        f'<a class="headerlink" href="#s{number}">¶</a></h2>'
        f"<p>{html.escape(prose).replace(' the ', ' <em>the</em> ')}</p>"
        f"<ul>{items}</ul><pre>{code}</pre><table>{table}</table></section>"
        for number, (heading, prose) in enumerate(sections)
    )
    return f"<title>Report</title><nav><ul>{links}</ul></nav><main>{body}</main>".encode()


def _write_pdf(sections: Sequence[Section]) -> bytes:
    lines: list[str] = []
    bookmarks = []
    for heading, prose in sections:
        bookmarks.append((heading, len(lines) // _PDF_LINES_PER_PAGE))
        lines += [heading, "", *textwrap.wrap(prose, 90), "", *_ITEMS, *_CODE.split("\n")]
        lines += [*map("  ".join, _TABLE), ""]
    starts = range(0, len(lines), _PDF_LINES_PER_PAGE)
    pages = [format_pdf_lines(lines[start : start + _PDF_LINES_PER_PAGE]) for start in starts]
    return build_pdf(pages, bookmarks, "Report")


def _write_docx(sections: Sequence[Section]) -> bytes:
    import docx

    document, output = docx.Document(), BytesIO()
    for heading, prose in sections:
        document.add_heading(heading, 2)
        paragraph = document.add_paragraph()
        for run_text in textwrap.wrap(prose, 80, drop_whitespace=False):
            paragraph.add_run(run_text)
        for item in _ITEMS:
            document.add_paragraph(item)._p.style = "ListBullet"  # Finding a style by name is slow.
        document.add_paragraph(_CODE)
        for row, values in zip(document.add_table(len(_TABLE), 2).rows, _TABLE, strict=True):
            row.cells[0].text, row.cells[1].text = values
    document.save(output)
    return output.getvalue()


def _write_pptx(sections: Sequence[Section]) -> bytes:
    import pptx

    presentation, output = pptx.Presentation(), BytesIO()
    for heading, prose in sections:
        slide = presentation.slides.add_slide(presentation.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = heading, "\n".join([*_ITEMS, _CODE])
        table = slide.shapes.add_table(len(_TABLE), 2, 0, 0, 1000, 1000).table
        for row, values in zip(table.rows, _TABLE, strict=True):
            row.cells[0].text, row.cells[1].text = values
        slide.notes_slide.notes_text_frame.text = prose
    presentation.save(output)
    return output.getvalue()


def _write_notebook(sections: Sequence[Section]) -> bytes:
    figure = {
        "output_type": "display_data",
        "data": {"image/png": "iVBORw0K" * 2500, "text/plain": "<Figure>"},
    }
    cells = []
    for section in sections:
        cells.append({"cell_type": "markdown", "source": _format_markdown(section).splitlines(keepends=True)})
        cells.append({"cell_type": "code", "source": _CODE, "outputs": [figure]})
    return json.dumps({"nbformat": 4, "metadata": {}, "cells": cells}, indent=1).encode()


WRITERS_BY_SUFFIX: dict[str, Callable[[Sequence[Section]], bytes]] = {
    ".md": _write_markdown,
    ".rst": _write_rst,
    ".html": _write_html,
    ".pdf": _write_pdf,
    ".docx": _write_docx,
    ".pptx": _write_pptx,
    ".ipynb": _write_notebook,
}
