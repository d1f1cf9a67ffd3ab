"""Looks up the headings, page, table header and readable text of any span of a document."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import attrgetter

from plait.types import Block, Span, join_title_and_text

#: The limit on a table header or an introductory sentence that is repeated for each part of its block.
_MAX_REPEATED_CHARACTERS = 500
_NON_SPACE = re.compile(r"\S")
#: The padding of a table's header, in which every hyphen would be a token.
_PADDING = re.compile(r"(?<= ) +|(?<=---)-+|(?<====)=+")
_SENTENCE_BREAK = re.compile(r"[.!?]\s+|[。！？]|\n\s*\n")  # noqa: RUF001
_get_start = attrgetter("start")


class Outline:
    """A text with its blocks, which are in order of their starts."""

    def __init__(self, text: str, blocks: Sequence[Block]) -> None:
        self.text = text
        self.blocks = [block for block in blocks if block.end <= len(text)]
        self.headings = self._select_blocks("heading")
        self.pages = self._select_blocks("page")
        self._tables = self._select_blocks("table")
        self._data_blocks = self._select_blocks("data")

    def iter_readable_spans(self, start: int, end: int) -> Iterator[Span]:
        """Yield the parts of a span that are outside the data blocks."""
        first = max(bisect_right(self._data_blocks, start, key=_get_start) - 1, 0)
        for block in self._data_blocks[first : bisect_left(self._data_blocks, end, key=_get_start)]:
            if start < block.start:
                yield start, block.start
            start = max(start, block.end)
        if start < end:
            yield start, end

    def get_readable_text(self, start: int, end: int) -> str:
        """Return the text of a span, with a space in place of a data block that interrupts it."""
        if not self._data_blocks:
            return self.text[start:end]
        return " ".join(self.text[low:high] for low, high in self.iter_readable_spans(start, end))

    def get_passage_text(self, start: int, end: int) -> str:
        """Return the readable text of a span, after the header of a table that it continues."""
        return self.get_table_header(start) + self.get_readable_text(start, end).strip()

    def get_table_header(self, start: int) -> str:
        """Return the header, with a line break, of the table whose rows include `start`; otherwise ""."""
        table = _find_block(self._tables, start)
        if table is None or not table.number or start < table.start + table.number:
            return ""
        header_end = table.start + min(table.number, 10 * _MAX_REPEATED_CHARACTERS)
        header = _PADDING.sub("", self.get_readable_text(table.start, header_end))
        return header.strip()[:_MAX_REPEATED_CHARACTERS] + "\n"

    def get_context(self, title: str, start: int) -> str:
        """Return what a model reads before a passage: the title, and the headings that precede `start`."""
        if not self.blocks:
            return title
        path = self._get_path(bisect_right(self.headings, self.skip_space(start), key=_get_start) - 1)
        labels = [title, *(heading.label for heading in path if heading.start < start)]
        return " > ".join(dict.fromkeys(filter(None, labels)))

    def get_model_input(self, title: str, start: int, end: int) -> str:
        """Return a passage after its context."""
        if not self.blocks:
            return join_title_and_text(title, self.text[start:end])
        return join_title_and_text(self.get_context(title, start), self.get_passage_text(start, end))

    def get_heading_path(self, start: int, end: int) -> tuple[Block, ...]:
        """Return the headings of the section in which a span's body starts, outermost first."""
        offset = self._find_body(start, end)
        return self._get_path(bisect_right(self.headings, offset, key=_get_start) - 1)

    def get_page(self, start: int, end: int) -> int | None:
        """Return the number of the page on which a span's body starts, if the text has pages."""
        index = bisect_right(self.pages, self._find_body(start, end), key=_get_start) - 1
        return self.pages[index].number if index >= 0 else None

    def skip_space(self, offset: int) -> int:
        """Return the offset of the first character from `offset` that is not whitespace, or the length."""
        match = _NON_SPACE.search(self.text, offset)
        return match.start() if match else len(self.text)

    def _find_body(self, start: int, end: int) -> int:
        """Return the offset after a span's leading headings, or that of the last one if nothing follows."""
        offset = self.skip_space(start)
        while (heading := _find_block(self.headings, offset)) and self.skip_space(heading.end) < end:
            offset = self.skip_space(heading.end)
        return offset

    def _get_path(self, heading_index: int) -> tuple[Block, ...]:
        return self._paths[heading_index] if heading_index >= 0 else ()

    @cached_property
    def _paths(self) -> list[tuple[Block, ...]]:
        paths: list[tuple[Block, ...]] = []
        path: tuple[Block, ...] = ()
        for heading in self.headings:
            path = (*(ancestor for ancestor in path if ancestor.number < heading.number), heading)
            paths.append(path)
        return paths

    def _select_blocks(self, block_type: str) -> list[Block]:
        return [block for block in self.blocks if block.type == block_type]


def _find_block(blocks: Sequence[Block], offset: int) -> Block | None:
    """Return the one of `blocks`, which do not overlap, that contains `offset`."""
    index = bisect_right(blocks, offset, key=_get_start) - 1
    return blocks[index] if index >= 0 and offset < blocks[index].end else None
