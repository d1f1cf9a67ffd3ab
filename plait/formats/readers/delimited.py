"""Reads the rows of a CSV or TSV file in a given dialect."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Self

from plait.formats.readers.base import MAX_RECORD_CHARACTERS, RECORD_TOO_LONG_MESSAGE, Row
from plait.formats.readers.column_names import ColumnAliases, deduplicate_column_names
from plait.formats.readers.csv_dialect import CsvDialect, is_id_like, mask_digits
from plait.formats.readers.csv_parser import CsvError, create_csv_reader
from plait.formats.readers.input_file import InputFile

type _NumberedLine = tuple[int, str]


class _ParsedRecord(NamedTuple):
    line_number: int
    cells: list[str]
    error: str
    line_count: int = 1
    enclosed_ids: tuple[str, ...] = ()


def read_delimited_rows(
    file: InputFile, dialect: CsvDialect, aliases: ColumnAliases, names: Sequence[str] = ()
) -> Iterator[Row]:
    """Yield the rows after the header. `names` are the column names of a file without a header."""
    names = names or deduplicate_column_names(dialect.first_cells)
    id_names = [name for name in names if aliases.is_id(name)]
    header = dialect.first_cells if dialect.header_line_number else None
    lines = islice(file.read_lines(), dialect.header_line_number, None)
    if dialect.is_quoted:
        records = _parse_quoted_lines(lines, dialect, id_index=names.index(id_names[0]) if id_names else 0)
    else:
        records = _parse_unquoted_lines(lines, dialect.separator)
    for line_number, cells, error, line_count, enclosed_ids in records:
        # Concatenated files repeat their header.
        if not error and (not any(map(str.strip, cells)) or cells == header):
            continue
        if dialect.has_trailing_separator and cells[len(names) :] == [""]:
            cells.pop()
        if not error and len(cells) != len(names):
            error = f"expected {len(names)} cells separated by {dialect.separator!r}, found {len(cells)}"
        fields = dict(zip(names, cells, strict=False))
        for name in id_names:
            if name in fields:
                fields[name] = fields[name].strip()
        # An extra separator shifts any later id, a missing one extends it, and joined rows have two ids.
        has_certain_id = (
            id_names == [names[0]] and line_count == 1 and len(names) <= len(cells) < 2 * len(names) - 1
        )
        may_hide_ids = bool(error) and not has_certain_id
        yield Row(f"{file.name}:{line_number}", fields, error, may_hide_ids, enclosed_ids)


def _parse_unquoted_lines(lines: Iterator[_NumberedLine], separator: str) -> Iterator[_ParsedRecord]:
    for line_number, line in lines:
        error = RECORD_TOO_LONG_MESSAGE if len(line) > MAX_RECORD_CHARACTERS else ""
        yield _ParsedRecord(line_number, line.removesuffix("\r").split(separator), error)


class _PushbackLineIterator:
    """The input of a CSV reader. It can replay the lines that an unclosed quote consumed."""

    def __init__(self, lines: Iterator[_NumberedLine]) -> None:
        self._lines = lines
        self._pushed_back_lines: deque[_NumberedLine] = deque()
        self.consumed_lines: list[_NumberedLine] = []

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        numbered_line = self._pushed_back_lines.popleft() if self._pushed_back_lines else next(self._lines)
        self.consumed_lines.append(numbered_line)
        if len(numbered_line[1]) > MAX_RECORD_CHARACTERS:
            raise CsvError(RECORD_TOO_LONG_MESSAGE)
        return numbered_line[1] + "\n"

    def push_back_all_but_first(self) -> None:
        self._pushed_back_lines.extendleft(reversed(self.consumed_lines[1:]))


def _parse_quoted_lines(
    lines: Iterator[_NumberedLine], dialect: CsvDialect, id_index: int
) -> Iterator[_ParsedRecord]:
    line_iterator = _PushbackLineIterator(lines)
    consumed_lines = line_iterator.consumed_lines
    reader = create_csv_reader(
        line_iterator,
        delimiter=dialect.separator,
        skipinitialspace=dialect.has_space_after_separator,
        strict=True,
    )
    while True:
        consumed_lines.clear()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except CsvError:
            line_iterator.push_back_all_but_first()
            yield _parse_malformed_line(*consumed_lines[0], dialect.separator)
            continue
        if len(consumed_lines) == 1:
            yield _ParsedRecord(consumed_lines[0][0], cells, "")
            continue
        rows = [line.split(dialect.separator) for _, line in consumed_lines if line.strip()]
        error = ""
        if _are_separate_rows(rows, dialect, id_index):
            error = f"a quote opened here closes on line {consumed_lines[-1][0]} and appears to enclose rows"
        enclosed_ids = tuple(
            row[id_index].strip('" ') for row in rows[1:] if len(row) >= len(dialect.first_cells)
        )
        yield _ParsedRecord(consumed_lines[0][0], cells, error, len(consumed_lines), enclosed_ids)


def _parse_malformed_line(line_number: int, line: str, separator: str) -> _ParsedRecord:
    cells = line.removesuffix("\r").split(separator)
    if len(line) > MAX_RECORD_CHARACTERS:
        error = RECORD_TOO_LONG_MESSAGE
    elif separator == "\t" and line.count('"') % 2 == 0:
        # No CSV writer produces this line, so its quotes are part of the text.
        return _ParsedRecord(line_number, cells, "")
    elif '"' in line:
        error = 'a quote is not closed, or text follows it; write a quote inside a cell as ""'
    else:
        error = "a cell contains a line break but is not quoted"
    return _ParsedRecord(line_number, [cell.strip('"') for cell in cells], error)


def _are_separate_rows(rows: list[list[str]], dialect: CsvDialect, id_index: int) -> bool:
    """Return whether two unescaped quotes, which together are valid CSV, merged several rows into a cell."""
    return (
        all(len(cells) == len(dialect.first_cells) > 1 and is_id_like(cells[id_index]) for cells in rows)
        and len({mask_digits(cells[id_index]) for cells in rows}) == 1
    )
