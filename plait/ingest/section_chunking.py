"""Splits a text that has blocks into passages: at sections and pages first, then at the best boundaries."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise

from plait.ingest.boundaries import Boundary, BoundaryIndex
from plait.types import Span
from plait.utils.outline import Outline

#: Sections are joined where a document would otherwise approach the limit on its passages.
_MAX_SECTION_COUNT = 3000
#: A document with fewer tokens is one passage, whatever its sections.
_MIN_SPLIT_TOKENS = 32


def split_sections(
    outline: Outline, token_starts: Sequence[int], get_max_tokens: Callable[[int], int]
) -> list[Span]:
    """Return consecutive spans that cover the text.

    Args:
        outline: The text and its blocks.
        token_starts: The offset of each token outside the data blocks, in ascending order.
        get_max_tokens: Returns the number of tokens, at least 1, that fit a passage with a given start.
    """
    splitter = _Splitter(outline, token_starts, get_max_tokens)
    offsets = [0]
    for section_end in splitter.list_section_ends():
        while offsets[-1] < section_end:
            offsets.append(splitter.find_passage_end(offsets[-1], section_end))
    return list(pairwise(offsets)) or [(0, 0)]


class _Splitter:
    def __init__(
        self, outline: Outline, token_starts: Sequence[int], get_max_tokens: Callable[[int], int]
    ) -> None:
        self._outline = outline
        self._token_starts = token_starts
        self._get_max_tokens = get_max_tokens

    def list_section_ends(self) -> list[int]:
        outline, token_count = self._outline, len(self._token_starts)
        if token_count < _MIN_SPLIT_TOKENS and len(outline.pages) < 2:
            return [len(outline.text)]
        attached_offsets = {outline.skip_space(heading.end) for heading in outline.headings}
        starts = sorted(block.start for block in (*outline.headings, *outline.pages))
        min_tokens = 1 + (token_count // _MAX_SECTION_COUNT if len(starts) > _MAX_SECTION_COUNT else 0)
        ends = [0]
        for start in starts:
            if (
                outline.skip_space(start) not in attached_offsets
                and self._count_tokens(ends[-1], start) >= min_tokens
                and start <= self._token_starts[-1]
            ):
                ends.append(start)
        return [*ends[1:], len(outline.text)]

    def find_passage_end(self, start: int, section_end: int) -> int:
        max_tokens = self._get_max_tokens(start)
        max_end = self._skip_tokens(start, max_tokens)
        if max_end >= section_end:
            return section_end
        boundaries = self._boundaries
        candidates = boundaries.select_indexes(self._skip_tokens(start, 0), max_end)
        for index in sorted(candidates, key=lambda index: (boundaries.grades[index], index), reverse=True):
            offset = boundaries.offsets[index]
            if self._count_tokens(start, offset) >= max_tokens / 4:
                return offset
            # A short passage is worthwhile only if it lets the next one hold a whole paragraph or block.
            if boundaries.grades[index] >= Boundary.ITEM:
                next_max_end = self._skip_tokens(offset, self._get_max_tokens(offset))
                if next_max_end >= section_end or boundaries.find_next(index, next_max_end):
                    return offset
        first = bisect_left(self._token_starts, start)
        offsets = reversed(self._token_starts[first + (max_tokens + 1) // 2 : first + max_tokens + 1])
        text = self._outline.text
        word_starts = (offset for offset in offsets if offset > start and text[offset - 1].isspace())
        # Several tokens can have one offset, as the bytes of a character do.
        return next(word_starts, max(max_end, start + 1))

    @cached_property
    def _boundaries(self) -> BoundaryIndex:
        return BoundaryIndex(self._outline)

    def _count_tokens(self, start: int, end: int) -> int:
        return bisect_left(self._token_starts, end) - bisect_left(self._token_starts, start)

    def _skip_tokens(self, start: int, count: int) -> int:
        """Return the offset of the token that follows `count` tokens from `start`, or the text's length."""
        index = bisect_left(self._token_starts, start) + count
        return self._token_starts[index] if index < len(self._token_starts) else len(self._outline.text)
