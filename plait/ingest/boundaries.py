"""Grades the offsets at which a structured text can be split."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from enum import IntEnum

from plait.types import Block
from plait.utils.outline import Outline


class Boundary(IntEnum):
    """A passage ends at the highest boundary that it can reach."""

    #: Between parts that belong together, such as a heading and its first paragraph.
    ATTACHED = 0
    LINE = 1
    #: A blank line in a code block.
    CODE_PARAGRAPH = 2
    SENTENCE = 3
    #: A sentence that ends its line, or a paragraph in a list item.
    LAST_SENTENCE = 4
    #: Before a list item or a table row, or between two blocks.
    ITEM = 5
    #: Before the sentence that introduces a block.
    INTRODUCTION = 6
    PARAGRAPH = 7


# The full stop of an item's number or of "e.g." ends no sentence.
_BREAK = re.compile(
    r"""(?P<stop>(?<!\b\d)(?<!\b\d\d)(?<!e\.g)(?<!i\.e)[.!?…]["')\]”’]*+(?=\s)|[。！？।])\s*+|[\r\n]\s*+"""  # noqa: RUF001
)
_LINE_BREAK = re.compile(r"\r\n?|\n")
_ITEM_MARKER = re.compile(r"[ \t]*+(?:[-*+•]|\d{1,9}[.)])\s")


class BoundaryIndex:
    """The boundaries of a text. One that follows a line break is at the start of its line."""

    def __init__(self, outline: Outline) -> None:
        self._text = outline.text
        self._outline = outline
        self.offsets: list[int] = []
        self.grades: list[Boundary] = []
        for match in _BREAK.finditer(outline.text):
            line_ends = [line.end() for line in _LINE_BREAK.finditer(outline.text, *match.span())]
            self.offsets.append(line_ends[-1] if line_ends else match.end())
            if len(line_ends) > 1:
                self.grades.append(Boundary.PARAGRAPH)
            elif match["stop"]:
                self.grades.append(Boundary.LAST_SENTENCE if line_ends else Boundary.SENTENCE)
            else:
                self.grades.append(Boundary.LINE)
        blocks = [block for block in outline.blocks if block.type in ("code", "list", "table")]
        for block in blocks:
            self._grade_interior(block)
        self._grade_edges(blocks)
        for heading in outline.headings:
            self._set_grades(heading.start - 1, heading.start, Boundary.PARAGRAPH)
        for heading in outline.headings:
            self._set_grades(heading.start, outline.skip_space(heading.end), Boundary.ATTACHED)

    def select_indexes(self, start: int, end: int) -> range:
        """Return the indexes of the boundaries after `start`, up to and including `end`."""
        return range(bisect_right(self.offsets, start), bisect_right(self.offsets, end))

    def _set_grades(self, start: int, end: int, grade: Boundary) -> None:
        for index in self.select_indexes(start, end):
            self.grades[index] = grade

    def _grade_interior(self, block: Block) -> None:
        text = self._text
        indent = self._outline.skip_space(block.start) - block.start
        for index in self.select_indexes(block.start, block.end - 1):
            offset, grade = self.offsets[index], self.grades[index]
            starts_line = text[offset - 1] in "\r\n"
            if block.type == "list":
                is_item = starts_line and _ITEM_MARKER.match(text, offset)
                if is_item and self._outline.skip_space(offset) - offset <= indent:
                    grade = Boundary.ITEM
                elif is_item or grade is Boundary.PARAGRAPH:
                    grade = Boundary.LAST_SENTENCE
            elif block.type == "table":
                grade = Boundary.ITEM if starts_line else Boundary.LINE
                if offset <= block.start + block.number + 1:
                    grade = Boundary.ATTACHED
            elif not starts_line:
                grade = Boundary.ATTACHED
            elif text.startswith(("```", "~~~"), self._outline.skip_space(offset)):
                grade = Boundary.ATTACHED  # A closing fence would be a passage with no content.
            else:
                is_blank = text[max(offset - 3, 0) : offset].replace("\r", "").endswith("\n\n")
                grade = Boundary.CODE_PARAGRAPH if is_blank else Boundary.LINE
            self.grades[index] = grade

    def _grade_edges(self, blocks: Sequence[Block]) -> None:
        """Separate each block from what follows, and attach it to the sentence before it."""
        outer_end = 0
        follower_offsets = set()
        for block in blocks:
            follower = self._outline.skip_space(block.end)
            if block.start >= outer_end:
                outer_end = block.end
                self._set_grades(block.end - 1, follower, Boundary.PARAGRAPH)
            follower_offsets.add(follower)
        introduced_start = 0
        for block in blocks:
            first = self._outline.skip_space(block.start)
            if first in follower_offsets:
                self._set_grades(block.start - 1, first, Boundary.ITEM)
                continue
            self._set_grades(block.start - 1, first, Boundary.ATTACHED)
            for index in reversed(self.select_indexes(introduced_start, block.start - 1)):
                if self.grades[index] >= Boundary.SENTENCE:
                    self.grades[index] = max(self.grades[index], Boundary.INTRODUCTION)
                    break
            introduced_start = block.start

    def find_next(self, index: int, max_offset: int) -> int | None:
        """Return the offset of the next boundary that is at least as high as `index`, up to `max_offset`."""
        following = range(index + 1, bisect_left(self.offsets, max_offset + 1))
        return next((self.offsets[i] for i in following if self.grades[i] >= self.grades[index]), None)
