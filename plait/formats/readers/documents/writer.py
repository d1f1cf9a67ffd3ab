"""Builds a plain text and its blocks, in the same layout for every format."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

from plait.formats.readers.base import MAX_RECORD_CHARACTERS
from plait.formats.readers.documents.base import ParsedDocument, require_size_at_most
from plait.formats.readers.markdown_blocks import find_data_blocks
from plait.types import Block

LINE_BREAK = "\n"
PARAGRAPH_BREAK = "\n\n"

_SEPARATOR_RANKS = {"": 0, " ": 1, LINE_BREAK: 2, PARAGRAPH_BREAK: 3}
_CELL_SEPARATOR = " | "
_MAX_INDENT_LEVELS = 8
_MAX_SPANNED_COLUMNS = 256
_MAX_REPEATED_CELL_CHARACTERS = 200
_ORDINAL_SUFFIXES = frozenset(("st", "nd", "rd", "th", "e", "er", "re", "ème", "o", "a"))
_SIMPLE_SCRIPT_PATTERN = re.compile(r"[-+−]?[\w.,]+")  # noqa: RUF001

type BlockType = Literal["heading", "code", "list", "table", "page", "data"]


class TableCell(NamedTuple):
    """A cell's text, and the number of columns and rows that it covers."""

    text: str
    column_span: int = 1
    row_span: int = 1


class TextWriter:
    """Accumulates text. A separator is written only between two pieces of text, and never repeated."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._length = 0
        #: What will precede the next text.
        self.separator = ""
        self._item_marker = ""
        self._is_separator_final = False
        self._blocks: list[Block] = []
        #: The open blocks that have no text yet, by index.
        self._empty_blocks: set[int] = set()

    def write_verbatim(self, text: str) -> None:
        """Append `text`, with its whitespace."""
        if not text:
            return
        separator = self.separator if self._length else ""
        for index in self._empty_blocks:
            self._blocks[index] = self._blocks[index]._replace(start=self._length + len(separator))
        self._empty_blocks.clear()
        self._parts.append(separator + self._item_marker + text)
        self._length += len(self._parts[-1])
        self.separator = self._item_marker = ""
        self._is_separator_final = False
        require_size_at_most(self._length, MAX_RECORD_CHARACTERS, "the text")

    def write_inline(self, text: str) -> None:
        """Append `text`, with each run of whitespace as one space."""
        if text[:1].isspace():
            self.separate(" ")
        self.write_verbatim(collapse_whitespace(text))
        if text[-1:].isspace():
            self.separate(" ")

    def write_script(self, text: str, is_superscript: bool) -> None:
        """Append a superscript or a subscript, as `format_script` spells it."""
        previous = self._parts[-1][-1] if self._parts and not self.separator else ""
        self.write_inline(format_script(text, previous, is_superscript))

    def separate(self, separator: str = PARAGRAPH_BREAK) -> None:
        """Put at least `separator` before the next text."""
        if not self._is_separator_final and _SEPARATOR_RANKS[separator] > _SEPARATOR_RANKS[self.separator]:
            self.separator = separator

    def break_line(self) -> None:
        """End the line. Two calls in a row end the paragraph."""
        self.separate(PARAGRAPH_BREAK if self.separator == LINE_BREAK else LINE_BREAK)

    def end_line(self) -> None:
        """Append a line break, unless the text is empty or ends with one."""
        if self._parts and not self._parts[-1].endswith("\n"):
            self.write_verbatim("\n")

    def attach_next_text(self, separator: str) -> None:
        """Put exactly `separator` before the next text, as between a term and its definition."""
        self.separator = separator
        self._is_separator_final = True

    def start_item(self, marker: str, level: int) -> None:
        """Start a list item on the next line. `level` is 0 in the outermost list."""
        if not self._empty_blocks:
            self.separator = LINE_BREAK
        self._is_separator_final = True
        self._item_marker = f"{'  ' * min(level, _MAX_INDENT_LEVELS)}{marker} "

    def end_item(self) -> None:
        """Discard the marker of an item that had no text."""
        self._item_marker = ""
        self._is_separator_final = False
        self.separate(LINE_BREAK)

    def open_block(self, block_type: BlockType) -> int:
        """Start a block at the next text, and return its index for `close_block`."""
        if not self._item_marker:
            self.separator, self._is_separator_final = PARAGRAPH_BREAK, False
        self._blocks.append(Block(block_type, self._length, self._length))
        self._empty_blocks.add(len(self._blocks) - 1)
        return len(self._blocks) - 1

    def close_block(self, index: int, **attributes: Any) -> None:
        """End a block, and set its other `attributes`. A block without text is dropped."""
        if index not in self._empty_blocks:
            self._blocks[index] = self._blocks[index]._replace(end=self._length, **attributes)
        self._empty_blocks.discard(index)
        self.separate()

    @contextmanager
    def enter_block(self, block_type: BlockType, **attributes: Any) -> Iterator[None]:
        """Make a block of the text that is written in the context."""
        index = self.open_block(block_type)
        yield
        self.close_block(index, **attributes)

    def write_paragraph(self, text: str) -> None:
        """Append a paragraph, with its inner line breaks."""
        self.separate()
        self.write_verbatim(text.strip())
        self.separate()

    def write_heading(self, text: str, level: int, anchor: str = "", label: str = "") -> None:
        """Append a heading on one line. `label` defaults to `text`."""
        text = collapse_whitespace(text)
        with self.enter_block("heading", number=level, label=label or text, anchor=anchor):
            self.write_verbatim(text)

    def write_code(self, code: str) -> None:
        """Append preformatted text."""
        with self.enter_block("code"):
            self.write_verbatim(code.rstrip().lstrip("\n"))

    def write_fragment(self, text: str, blocks: Iterable[Block]) -> None:
        """Append paragraphs that have their own `blocks`."""
        self.separate()
        self.write_verbatim(text)
        offset = self._length - len(text)
        self._blocks += (
            block._replace(start=block.start + offset, end=block.end + offset) for block in blocks
        )
        self.separate()

    def write_table(self, rows: Iterable[Sequence[TableCell]], header_row_count: int) -> None:
        """Append one line for each row that has text."""
        index, header_length = self.open_block("table"), 0
        for row_index, cells in enumerate(_expand_spans(rows)):
            if any(cells):
                self.separate(LINE_BREAK)
                self.write_verbatim(_CELL_SEPARATOR.join(cells).strip())
                if row_index < header_row_count:
                    header_length = self._length - self._blocks[index].start + len(LINE_BREAK)
        # A table of only header rows has nothing to repeat them for.
        has_body = self._blocks[index].start + header_length < self._length
        self.close_block(index, number=header_length if has_body else 0)

    def get_text(self) -> str:
        """Return the text so far."""
        return "".join(self._parts)

    def build_document(self, title: str, metadata: dict[str, Any] | None = None) -> ParsedDocument:
        """Return the text and its blocks as a document."""
        blocks = [block for block in self._blocks if block.end > block.start]
        text = self.get_text()
        blocks = sorted({*blocks, *find_data_blocks(text)}, key=_get_block_order)
        return ParsedDocument(collapse_whitespace(title), text, metadata or {}, blocks)


def collapse_whitespace(text: str) -> str:
    """Return `text` on one line, without soft hyphens, which would split words in the index."""
    return " ".join(text.replace("\xad", "").split())


def format_script(text: str, previous_character: str, is_superscript: bool) -> str:
    """Spell a superscript or a subscript in plain text: `10^3`, `x^(n+1)`, `1st`, `H2O`, `x_i`."""
    script = text.strip()
    if not previous_character.strip() or not any(map(str.isalnum, script)) or script[0] in "[(":
        return text
    if is_superscript and previous_character.isdigit() and script in _ORDINAL_SUFFIXES:
        return text
    if not is_superscript and script.isdigit() and not previous_character.isdigit():
        return text
    expression = script if _SIMPLE_SCRIPT_PATTERN.fullmatch(script) else f"({script})"
    return ("^" if is_superscript else "_") + expression + text[len(text.rstrip()) :]


def _get_block_order(block: Block) -> tuple[int, int, int]:
    """Sort a container before a block that it contains, even if they cover the same text."""
    return block.start, -block.end, ("page", "list", "heading", "table", "code", "data").index(block.type)


def _expand_spans(rows: Iterable[Sequence[TableCell]]) -> Iterator[list[str]]:
    """Yield each row's text by column. A cell is repeated in each of its rows, so that a row is complete."""
    spans_by_column: dict[int, tuple[str, int]] = {}
    for row_index, row in enumerate(rows):
        texts = {column: text for column, (text, end_row) in spans_by_column.items() if row_index < end_row}
        column = 0
        for cell in row:
            while column in texts:
                column += 1
            text = collapse_whitespace(cell.text)
            for _ in range(max(1, min(cell.column_span, _MAX_SPANNED_COLUMNS - column))):
                texts[column] = text
                if cell.row_span > 1 and column < _MAX_SPANNED_COLUMNS:
                    repeated_text = text if len(text) <= _MAX_REPEATED_CELL_CHARACTERS else ""
                    spans_by_column[column] = repeated_text, row_index + cell.row_span
                column, text = column + 1, ""
        column_count = max((column + 1 for column, text in texts.items() if text), default=0)
        yield [texts.get(column, "") for column in range(column_count)]
