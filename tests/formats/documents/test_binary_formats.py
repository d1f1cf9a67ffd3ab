"""PDF, DOCX and PPTX."""

import zipfile
from io import BytesIO

import docx
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from benchmarks.document_files import build_pdf, format_pdf_lines
from plait.formats.readers.documents import InvalidDocumentError, office, parse_document, pdf

from .helpers import list_blocks, list_headings, list_table_headers

PAGE_IMAGE = "q 612 0 0 792 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 /F /AHx ID 80> EI Q\n"


def save_to_bytes(document):
    output = BytesIO()
    document.save(output)
    return output.getvalue()


def test_pdf_has_pages_paragraphs_and_outline_headings():
    lines = [
        *("The pump needs oil every month, and regular main-", "tenance keeps the seals of the self-"),
        *("priming model dry until the season is over and", "the water is drained.", ""),
        "A self-priming pump starts dry.",
    ]
    pages = [
        format_pdf_lines(["Pump care"], font_size=20) + format_pdf_lines(lines, top=700),
        "",
        format_pdf_lines(["Still about care.", "", "2.1 Tools", "A rag."]),
    ]
    document = parse_document(build_pdf(pages, [("Tools", 2)], "Microsoft Word - care.doc"), "pdf")
    assert document.title == "Pump care"
    assert list_blocks(document, "page") == [
        "Pump care\n\nThe pump needs oil every month, and regular maintenance keeps the seals of the "
        "self-priming model dry until the season is over and the water is drained.\n\n"
        "A self-priming pump starts dry.",
        "Still about care.\n\n2.1 Tools\n\nA rag.",
    ]
    assert [block.number for block in document.blocks if block.type == "page"] == [1, 3]
    assert list_headings(document) == [(1, "Tools", "")]


@pytest.mark.parametrize("stamp", ["", format_pdf_lines(["Scanned with ScanApp"])])
def test_pdf_scanned_is_rejected(stamp):
    with pytest.raises(InvalidDocumentError, match=r"scanned.*OCR"):
        parse_document(build_pdf([PAGE_IMAGE + stamp] * 2), "pdf")


def test_pdf_images_with_ocr_text_or_captions_are_read():
    ocr_page = PAGE_IMAGE + "3 Tr " + format_pdf_lines(["Invoice"])
    assert parse_document(build_pdf([ocr_page]), "pdf").text == "Invoice"
    slides = [PAGE_IMAGE + format_pdf_lines([caption]) for caption in ("Pump", "Seal")]
    assert parse_document(build_pdf(slides), "pdf").text == "Pump\n\nSeal"


def test_pdf_partly_scanned_lists_those_pages():
    document = parse_document(build_pdf([format_pdf_lines(["Text"]), PAGE_IMAGE], title="Report"), "pdf")
    assert (document.title, document.text, document.metadata) == ("Report", "Text", {"scanned_pages": [2]})


def test_pdf_encrypted_is_rejected():
    encryption = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'11' * 32}> /U <{'22' * 32}> >>"
    with pytest.raises(InvalidDocumentError, match="encrypted"):
        parse_document(build_pdf([format_pdf_lines(["Text"])], trailer=encryption), "pdf")


def test_pdf_past_page_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(pdf, "MAX_PDF_PAGES", 2)
    with pytest.raises(InvalidDocumentError, match="3 pages; the limit is 2"):
        parse_document(build_pdf([""] * 3), "pdf")


def test_docx_has_headings_lists_and_tables_in_order():
    source = docx.Document()
    source.add_heading("Pump care", 0)
    paragraph = source.add_paragraph("It runs at 10")
    paragraph.add_run("3").font.superscript = True
    paragraph.add_run(" secret").font.hidden = True
    table = source.add_table(3, 2)
    for row, values in zip(table.rows, [("Pump", "mm"), ("P1", "12"), ("", "14")], strict=True):
        row.cells[0].text, row.cells[1].text = values
    table.cell(1, 0).merge(table.cell(2, 0))
    source.add_heading("Steps", 2)
    for text, style in [("Drain", "List Number"), ("Oil", "List Number"), ("A rag", "List Bullet")]:
        source.add_paragraph(text, style)
    document = parse_document(save_to_bytes(source), "docx")
    assert document.title == "Pump care"
    assert document.text.split("\n\n") == [
        *("Pump care", "It runs at 10^3", "Pump | mm\nP1 | 12\nP1 | 14", "Steps"),
        "1. Drain\n2. Oil\n- A rag",
    ]
    assert list_headings(document) == [(1, "Pump care", ""), (2, "Steps", "")]
    assert list_table_headers(document) == ["Pump | mm\n"]


def test_docx_content_controls_tracked_changes_and_text_boxes_are_read():
    source = docx.Document()
    text_box = (
        "<w:r><w:pict><w:txbxContent><w:p><w:r><w:t>Boxed</w:t></w:r></w:p></w:txbxContent></w:pict></w:r>"
    )
    control = (
        f"<w:sdt {nsdecls('w')}><w:sdtContent><w:p><w:del><w:r><w:delText>Old</w:delText></w:r></w:del>"
        f"<w:ins><w:r><w:t>New</w:t></w:r></w:ins>{text_box}</w:p></w:sdtContent></w:sdt>"
    )
    source.element.body.insert(0, parse_xml(control))
    assert parse_document(save_to_bytes(source), "docx").text == "New\n\nBoxed"


def test_pptx_slides_are_pages_with_titles_tables_and_notes():
    source = pptx.Presentation()
    slide = source.slides.add_slide(source.slide_layouts[1])
    slide.shapes.title.text, slide.placeholders[1].text = "Pump care", "Drain\nOil"
    slide.notes_slide.notes_text_frame.text = "Mention the seals."
    source.slides.add_slide(source.slide_layouts[6])
    shapes = source.slides.add_slide(source.slide_layouts[6]).shapes
    shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    table = shapes.add_table(2, 2, 0, 0, 9, 9).table
    for cell, text in zip(table.iter_cells(), ["Part", "mm", "Seal", "12"], strict=True):
        cell.text = text
    document = parse_document(save_to_bytes(source), "pptx")
    assert document.title == "Pump care"
    assert list_blocks(document, "page") == [
        "Pump care\n\nDrain\nOil\n\nMention the seals.",
        "Slide 3\n\nGrouped\n\nPart | mm\nSeal | 12",
    ]
    assert [block.number for block in document.blocks if block.type == "page"] == [1, 3]


@pytest.mark.parametrize("format", ["docx", "pptx"])
def test_office_encrypted_or_expanding_past_the_limit_is_rejected(format, monkeypatch):
    with pytest.raises(InvalidDocumentError, match="encrypted"):
        parse_document(b"\xd0\xcf\x11\xe0" + bytes(600), format)
    monkeypatch.setattr(office, "MAX_XML_BYTES", 2**20)
    package = BytesIO()
    with zipfile.ZipFile(package, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", bytes(2**21))
    with pytest.raises(InvalidDocumentError, match="decompressed XML exceeds the limit of 1 MB"):
        parse_document(package.getvalue(), format)
