"""Reads the text layer and the outline of a PDF file."""

from collections import defaultdict
from contextlib import closing

import pypdfium2
import pypdfium2.raw as pdfium

from plait.formats.readers.base import MAX_RECORD_CHARACTERS
from plait.formats.readers.documents.base import (
    InvalidDocumentError,
    ParsedDocument,
    filter_title_property,
    require_size_at_most,
)
from plait.formats.readers.documents.pdf_layout import Bookmark, Line, find_largest_text, write_pages
from plait.formats.readers.documents.writer import TextWriter
from plait.utils.fork import ForkSafeLock

MAX_PDF_PAGES = 20_000

#: A scanner can stamp a page number or its own name on the image.
_MAX_SCANNED_PAGE_CHARACTERS = 60
_MIN_SCANNED_AREA_SHARE = 0.5
#: PDFium is not thread-safe, even across documents.
_PDFIUM_LOCK = ForkSafeLock()


def parse_content(content: bytes, encoding: str | None) -> ParsedDocument:
    """Return the pages' text. The metadata key `scanned_pages` lists any pages that are only an image."""
    pages, scanned_numbers, character_count = [], [], 0
    with _PDFIUM_LOCK, closing(_open_document(content)) as document:
        if len(document) > MAX_PDF_PAGES:
            raise InvalidDocumentError(f"the PDF has {len(document):,} pages; the limit is {MAX_PDF_PAGES:,}")
        for index in range(len(document)):
            with closing(document[index]) as page:
                pages.append(_extract_lines(page))
                page_length = sum(len(line.text) for line in pages[-1])
                if page_length <= _MAX_SCANNED_PAGE_CHARACTERS and _is_scanned(page):
                    scanned_numbers.append(index + 1)
            character_count += page_length
            require_size_at_most(character_count, MAX_RECORD_CHARACTERS, "the text")
        title, bookmarks = document.get_metadata_value("Title"), _read_bookmarks(document)
    if _has_only_stamps(pages, scanned_numbers):
        raise InvalidDocumentError(
            "the PDF has no text layer, so it is scanned or blank; add one with OCR, as OCRmyPDF does"
        )
    writer = TextWriter()
    write_pages(writer, pages, bookmarks)
    metadata = {"scanned_pages": scanned_numbers} if scanned_numbers else {}
    return writer.build_document(filter_title_property(title) or find_largest_text(pages), metadata)


def _has_only_stamps(pages: list[list[Line]], scanned_numbers: list[int]) -> bool:
    """Return whether all text is on scanned pages, and is the same on each but for its digits."""
    if {number for number, lines in enumerate(pages, 1) if lines} - set(scanned_numbers):
        return False
    return (
        len({"".join(filter(str.isalpha, "".join(line.text for line in lines))) for lines in pages} - {""})
        <= 1
    )


def _open_document(content: bytes) -> pypdfium2.PdfDocument:
    try:
        return pypdfium2.PdfDocument(content)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pdfium.FPDF_ERR_PASSWORD, pdfium.FPDF_ERR_SECURITY):
            raise InvalidDocumentError("the PDF is encrypted; save a copy without a password") from None
        raise


def _extract_lines(page: pypdfium2.PdfPage) -> list[Line]:
    lines, offset = [], 0
    with closing(page.get_textpage()) as text_page:
        for text in text_page.get_text_range(errors="replace").split("\r\n"):
            # PDFium counts UTF-16 code units.
            length = len(text.encode("utf-16-le")) // 2
            if stripped := text.strip():
                start, end = offset + len(text) - len(text.lstrip()), offset + length - 1
                end -= len(text) - len(text.rstrip())
                first_box, last_box = _get_character_box(text_page, start), _get_character_box(text_page, end)
                lines.append(Line(stripped, first_box[3], last_box[1], first_box[3] - first_box[1]))
            offset += length + 2
    return lines


def _get_character_box(text_page: pypdfium2.PdfTextPage, text_index: int) -> tuple[float, ...]:
    """Return the left, bottom, right and top of a character's font box."""
    index = pdfium.FPDFText_GetCharIndexFromTextIndex(text_page, text_index)
    return text_page.get_charbox(index, loose=True) if index >= 0 else (0, 0, 0, 0)


def _is_scanned(page: pypdfium2.PdfPage) -> bool:
    """Return whether images cover `page`, without the invisible text that OCR adds."""
    for text in page.get_objects([pdfium.FPDF_PAGEOBJ_TEXT]):
        if pdfium.FPDFTextObj_GetTextRenderMode(text) == pdfium.FPDF_TEXTRENDERMODE_INVISIBLE:
            return False
    boxes = (image.get_bounds() for image in page.get_objects([pdfium.FPDF_PAGEOBJ_IMAGE]))
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return area >= _MIN_SCANNED_AREA_SHARE * page.get_width() * page.get_height()


def _read_bookmarks(document: pypdfium2.PdfDocument) -> dict[int, list[Bookmark]]:
    """Return the outline's entries by page index."""
    bookmarks = defaultdict(list)
    for entry in document.get_toc():
        destination = entry.get_dest()
        if destination and (page_index := destination.get_index()) is not None:
            try:
                bookmarks[page_index].append(Bookmark(entry.get_title(), entry.level + 1))
            except UnicodeDecodeError:  # Some producers cut a title inside a surrogate pair.
                continue
    return bookmarks
