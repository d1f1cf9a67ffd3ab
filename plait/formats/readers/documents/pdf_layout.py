"""Rebuilds words, paragraphs and headings from the lines of a PDF's pages."""

import re
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from plait.formats.readers.documents.writer import LINE_BREAK, PARAGRAPH_BREAK, TextWriter

#: PDFium joins a line that ends in a hyphen to the next, with one of these in place of the hyphen.
_LINE_END_HYPHEN_PATTERN = re.compile(r"\b(\w++)[\x02\ufffe](\w*)")
_COMPOUND_PATTERN = re.compile(r"\b(\w++)-(?=(\w+))")
_LIGATURE_PATTERN = re.compile(r"[\ufb00-\ufb06]")
_DOT_LEADER_PATTERN = re.compile(r"(?: ?\.){5,}+ ?")
_CONTROL_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe]")
_SECTION_NUMBER_PATTERN = re.compile(r"^(?:(?:chapter|section|part|appendix) )?(?:[\d.]+|[a-z]\.[\d.]*) ")
#: Extra space between two lines that starts a paragraph, as a share of the font's height.
_MIN_PARAGRAPH_GAP = 0.3
_MIN_TITLE_HEIGHT_RATIO = 1.2
_MIN_WRAPPED_CHARACTERS = 35
_MAX_HEADING_LINES = 3
_MAX_TITLE_CHARACTERS = 300


class Line(NamedTuple):
    """A line's text, its vertical extent in points from the bottom of the page, and its font's height."""

    text: str
    top: float
    bottom: float
    height: float


class Bookmark(NamedTuple):
    """An entry of the outline. `level` starts at 1."""

    title: str
    level: int


def write_pages(
    writer: TextWriter, pages: Sequence[list[Line]], bookmarks: Mapping[int, Sequence[Bookmark]]
) -> None:
    """Write a page block for each of `pages`, with a heading for each bookmark of its index."""
    text = "\n".join(line.text for lines in pages for line in lines).lower()
    compounds = set(_COMPOUND_PATTERN.findall(text))
    for index, lines in enumerate(pages):
        cleaned_lines = [line._replace(text=_clean_text(line.text, compounds)) for line in lines]
        with writer.enter_block("page", number=index + 1):
            _write_page(writer, cleaned_lines, bookmarks.get(index, ()))


def find_largest_text(pages: Sequence[list[Line]]) -> str:
    """Return the first page's lines in its largest font, if that is larger than the body's; else ""."""
    length_by_height: Counter[float] = Counter()
    for lines in pages:
        for line in lines:
            length_by_height[round(line.height, 1)] += len(line.text)
    height = max((line.height for line in pages[0]), default=0)
    if height < _MIN_TITLE_HEIGHT_RATIO * length_by_height.most_common(1)[0][0]:
        return ""
    title = _clean_text(" ".join(line.text for line in pages[0] if line.height > 0.98 * height), set())
    return title if len(title) <= _MAX_TITLE_CHARACTERS else ""


def _clean_text(text: str, compounds: set[tuple[str, str]]) -> str:
    def join_word(match: re.Match[str]) -> str:
        # The hyphen belongs to the word if it is also written in the middle of a line, or precedes a capital.
        is_compound = (match[1].lower(), match[2].lower()) in compounds or not match[2][:1].islower()
        is_capitalized = match[1].isupper() and match[2].isupper()
        return match[1] + "-" * (is_compound and not is_capitalized) + match[2]

    text = _LIGATURE_PATTERN.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    if "\x02" in text or "\ufffe" in text:
        text = _LINE_END_HYPHEN_PATTERN.sub(join_word, text)
    return _DOT_LEADER_PATTERN.sub(" ... ", _CONTROL_PATTERN.sub("", text))


def _write_page(writer: TextWriter, lines: list[Line], bookmarks: Sequence[Bookmark]) -> None:
    headings, unmatched = _match_bookmarks(lines, bookmarks)
    if not headings:
        # Otherwise the page would continue the previous section.
        for bookmark in unmatched:
            writer.write_heading(bookmark.title, bookmark.level)
    line_gap = _estimate_line_gap(lines)
    index = 0
    while index < len(lines):
        if index in headings:
            bookmark, line_count = headings[index]
            text = " ".join(line.text for line in lines[index : index + line_count])
            writer.write_heading(text, bookmark.level, label=" ".join(bookmark.title.split()))
            index += line_count
            continue
        if index:
            writer.separate(_select_separator(lines[index - 1], lines[index], line_gap))
        writer.write_verbatim(lines[index].text)
        index += 1


def _estimate_line_gap(lines: list[Line]) -> float:
    """Return the usual space between a paragraph's lines. Larger gaps are paragraphs, columns or formulas."""
    gaps = sorted(
        gap
        for previous, line in pairwise(lines)
        if -line.height / 2 < (gap := previous.bottom - line.top) < 1.5 * line.height
    )
    return gaps[len(gaps) // 3] if gaps else 0


def _select_separator(previous: Line, line: Line, line_gap: float) -> str:
    is_wrapped = len(previous.text) >= _MIN_WRAPPED_CHARACTERS and (
        line.text[:1].islower() or previous.text[-1].islower() or previous.text[-1] == ","
    )
    if previous.bottom - line.top > line_gap + _MIN_PARAGRAPH_GAP * line.height:
        return PARAGRAPH_BREAK
    return " " if is_wrapped and line.text[:1].isalnum() else LINE_BREAK


def _match_bookmarks(
    lines: list[Line], bookmarks: Sequence[Bookmark]
) -> tuple[dict[int, tuple[Bookmark, int]], list[Bookmark]]:
    """Return each bookmark and its line count by the index of its first line, and those not on the page."""
    spans_by_key = defaultdict(list)
    for index in range(len(lines) if bookmarks else 0):
        for count in range(1, min(_MAX_HEADING_LINES, len(lines) - index) + 1):
            key = _normalize_heading(" ".join(line.text for line in lines[index : index + count]))
            spans_by_key[key].append((index, count))
    # A running header or a table of contents can repeat a heading in a smaller font.
    queues = {
        key: deque(sorted(spans, key=lambda span: -round(lines[span[0]].height)))
        for key in {_normalize_heading(bookmark.title) for bookmark in bookmarks}
        if key and (spans := spans_by_key.get(key))
    }
    headings, unmatched = {}, []
    for bookmark in bookmarks:
        if queue := queues.get(_normalize_heading(bookmark.title)):
            index, count = queue.popleft()
            headings[index] = bookmark, count
        else:
            unmatched.append(bookmark)
    return headings, unmatched


def _normalize_heading(text: str) -> str:
    return re.sub(r"\W+", "", _SECTION_NUMBER_PATTERN.sub("", text.strip().lower()))
