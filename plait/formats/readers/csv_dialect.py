"""Infers a delimited file's separator, header and quoting from its first lines, for `detection`."""

import re
import statistics
from dataclasses import dataclass, replace
from itertools import accumulate

from plait.formats.readers.column_names import ColumnAliases
from plait.formats.readers.csv_parser import CsvError, create_csv_reader
from plait.formats.readers.input_file import InputFile

SEPARATORS = "\t,;|"
_MAX_SNIFFED_LINES = 30
_SEPARATOR_HINT_PATTERN = re.compile(r'"?sep=(.)"?[\t,;]*', re.IGNORECASE)
_COLUMN_NAME_PATTERN = re.compile(r"[^\W\d]\D*\d{0,2}")
_MAX_COLUMN_NAME_WORDS = 4
#: A list item's number, a section number or a time, such as `1.`, `[2]`, `3.1` or `10:45`.
_LIST_MARKER_PATTERN = re.compile(r"\W*\d+[.):\]][\d.:]*")


@dataclass(frozen=True)
class CsvDialect:
    """How the lines of a delimited file are split into cells."""

    separator: str
    #: The cells of the header or, in a file without one, of the first row of the most common width.
    first_cells: list[str]
    #: The header's last line, or 0 in a file without a header.
    header_line_number: int
    is_quoted: bool = True
    has_space_after_separator: bool = False
    #: Each row ends in a separator that starts no column.
    has_trailing_separator: bool = False


def sniff_dialect(
    file: InputFile, aliases: ColumnAliases, separators: str, default_separator: str
) -> CsvDialect | None:
    """Return the dialect, or None if no initial line is a recognized header or a row that starts with an id.

    Args:
        file: The file to inspect.
        aliases: The column names that identify a header.
        separators: The candidate separators. A `sep=` line overrides them.
        default_separator: The separator of a file with a single column.
    """
    lines = file.get_head_lines(_MAX_SNIFFED_LINES)
    title_lines: list[str] = []
    for line_number, line in enumerate(lines, 1):
        if hint := _SEPARATOR_HINT_PATTERN.fullmatch(line):
            separators = hint[1]
            continue
        data_lines = _drop_blank_lines(lines[line_number:])
        dialect = _sniff_header_line(line_number, line, data_lines, separators, aliases)
        dialect = _sniff_wrapped_header(line_number, lines, separators, aliases) or dialect
        dialect = dialect or _sniff_data_line(line, separators)
        if dialect and not _is_title(dialect, data_lines, separators, aliases):
            data_lines = _drop_blank_lines(lines[max(line_number, dialect.header_line_number) :])
            if dialect.header_line_number and aliases.count_known_names(dialect.first_cells) > 1:
                return _refine_dialect(dialect, data_lines)
            # An earlier line with as many cells is not a title but a header of unrecognized names.
            column_count = max(2, len(_drop_blank_cells(dialect.first_cells)))
            title_rows = (_split_line(title, dialect.separator) for title in title_lines)
            if any(len(_drop_blank_cells(cells)) >= column_count for cells in title_rows):
                return None
            return _refine_dialect(dialect, data_lines)
        if line.strip() and not line.startswith("#"):
            title_lines.append(line)
    return _sniff_single_column(lines, aliases, default_separator)


def guess_header(file: InputFile) -> list[str]:
    """Return the likeliest column names of a file without a recognized dialect, for an error message."""
    lines = [
        line
        for line in file.get_head_lines(_MAX_SNIFFED_LINES)
        if not _SEPARATOR_HINT_PATTERN.fullmatch(line)
    ]
    for line in lines:
        cells = max((_drop_blank_cells(_split_line(line, separator)) for separator in SEPARATORS), key=len)
        if len(cells) > 1:
            return cells
    return _drop_blank_cells(lines)[:1]


def has_unrecognized_header(file: InputFile, dialect: CsvDialect, aliases: ColumnAliases) -> bool:
    """Return whether the first row of a headerless dialect is a header after all, such as `isbn13,blurb`."""
    first_cell, *other_cells = _drop_blank_cells(dialect.first_cells)
    rows = _split_head_rows(file, dialect.separator)
    later_rows = [cells for cells in rows if len(cells) > 1 and cells[0].strip('" ') != first_cell]
    if aliases.keeps_spelling(first_cell):
        return True
    if [first_cell, *other_cells] == list(map(str, range(len(dialect.first_cells)))):
        return True  # pandas numbers the columns that have no names.
    id_masks = {mask_digits(cells[0].strip('" ')) for cells in later_rows}
    return (
        bool(_COLUMN_NAME_PATTERN.fullmatch(first_cell))
        and all(len(cell.split()) <= _MAX_COLUMN_NAME_WORDS and cell[-1] not in ".!?" for cell in other_cells)
        and bool(later_rows)
        and mask_digits(first_cell) not in id_masks
        and any("0" in mask for mask in {*id_masks, mask_digits(first_cell)})
    )


def has_rows_under_header(file: InputFile, dialect: CsvDialect, aliases: ColumnAliases) -> bool:
    """Return whether a text file is a table. Prose may mention column names, or contain a table."""
    is_tab_separated = dialect.separator == "\t"
    min_name_count = 1 if is_tab_separated and dialect.header_line_number == 1 else 2
    if not dialect.header_line_number or aliases.count_known_names(dialect.first_cells) < min_name_count:
        return False
    if "\t\t" in "\t".join(dialect.first_cells).strip():  # Repeated tabs align typed columns.
        return False
    rows = _split_head_rows(file, dialect.separator, dialect.header_line_number)
    if not rows:
        return dialect.header_line_number == 1 and not dialect.has_space_after_separator
    if not "".join(rows[0]).strip("-:+= "):  # The rule under the header of a table that was typed.
        return False
    # A quoted cell may span lines, and some programs omit a row's trailing tabs.
    has_quoted_cell = any(cell.startswith('"') for cells in rows for cell in cells[1:])
    min_width = 2 if is_tab_separated else len(dialect.first_cells)
    return (has_quoted_cell and len(rows[0]) > 1) or _is_most([len(cells) >= min_width for cells in rows])


def has_tab_separated_ids(file: InputFile) -> bool:
    """Return whether most lines of a text file are a distinct id and the same number of other cells."""
    rows = _split_head_rows(file, "\t")
    if len(rows) < 2 or len(rows[0]) < 2 or len({cells[0] for cells in rows}) < len(rows):
        return False
    return _is_most(
        [
            len(cells) == len(rows[0])
            and is_id_like(cells[0])
            and not _LIST_MARKER_PATTERN.fullmatch(cells[0])
            for cells in rows[1:]
        ]
    )


def is_id_like(cell: str) -> bool:
    """Return whether `cell` is a single token that contains a digit."""
    return len(cell.split()) == 1 and any(map(str.isdigit, cell))


def mask_digits(cell: str) -> str:
    """Return the pattern that sequential ids share: `D0` for both `D17` and `D204`."""
    return re.sub(r"\d+", "0", cell)


def _split_line(line: str, separator: str) -> list[str]:
    try:
        return next(create_csv_reader([line], delimiter=separator, skipinitialspace=True), [])
    except CsvError:
        return line.split(separator)


def _drop_blank_cells(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell.strip()]


def _split_head_rows(file: InputFile, separator: str, skipped_line_count: int = 0) -> list[list[str]]:
    """Return the cells of the first non-blank lines, ignoring quotes."""
    lines = file.get_head_lines(_MAX_SNIFFED_LINES)[skipped_line_count:]
    return [line.split(separator) for line in _drop_blank_lines(lines)]


def _is_most(conditions: list[bool]) -> bool:
    return 3 * sum(conditions) >= 2 * len(conditions)


def _drop_blank_lines(lines: list[str]) -> list[str]:
    return [line for line in lines if line.strip(SEPARATORS + " ")]


def _is_title(dialect: CsvDialect, later_lines: list[str], separators: str, aliases: ColumnAliases) -> bool:
    """Return whether the line of `dialect`, such as `Subject,Stock` or `2024,Stock`, precedes the header."""
    cells = _drop_blank_cells(dialect.first_cells)
    if aliases.count_known_names(cells) > 1:
        return False
    for index, line in enumerate(later_lines):
        header = _sniff_header_line(1, line, [], separators, aliases)
        if header is None or aliases.count_known_names(header.first_cells) < 2:
            continue
        if dialect.header_line_number:
            return len(_drop_blank_cells(header.first_cells)) > len(cells) or (
                len(cells) == 2 and aliases.is_recognized(cells[0]) and not aliases.is_id(cells[0])
            )
        # A row is not a title, even if a file with a header was appended to it.
        ids = (row.partition(header.separator)[0] for row in later_lines[index + 1 :])
        return len(cells) < len(header.first_cells) or mask_digits(cells[0]) not in map(mask_digits, ids)
    return False


def _sniff_wrapped_header(
    line_number: int, lines: list[str], separators: str, aliases: ColumnAliases
) -> CsvDialect | None:
    """Return the dialect of a header that starts on `line_number` and has line breaks in quoted names."""
    if lines[line_number - 1].count('"') % 2 == 0:
        return None
    joined_lines = accumulate(lines[line_number - 1 :], lambda header, line: f"{header} {line}")
    for last_line_number, header in enumerate(joined_lines, line_number):
        if header.count('"') % 2 == 0:
            dialect = _sniff_header_line(last_line_number, header, [], separators, aliases)
            # A stray quote, such as that of `size 5"`, stays in its cell.
            return None if not dialect or any('"' in cell for cell in dialect.first_cells) else dialect
    return None


def _refine_dialect(dialect: CsvDialect, data_lines: list[str]) -> CsvDialect:
    """Correct a dialect that was inferred from one line, using the `data_lines` after that line."""
    separator, first_cells = dialect.separator, dialect.first_cells
    rows = [
        _split_line(line, separator) if dialect.is_quoted else line.split(separator) for line in data_lines
    ]
    if dialect.header_line_number:
        has_trailing_separator = bool(rows) and all(cells[len(first_cells) :] == [""] for cells in rows)
        return replace(dialect, has_trailing_separator=has_trailing_separator)
    rows.insert(0, first_cells)
    column_count = statistics.mode(map(len, rows))
    first_cells = next(cells for cells in rows if len(cells) == column_count)
    # Headerless files with 2, 4 or 6 columns are valid as they are, so their empty last column is kept.
    if column_count in (3, 5, 7) and not any(cells[-1] for cells in rows):
        return replace(dialect, first_cells=first_cells[:-1], has_trailing_separator=True)
    return replace(dialect, first_cells=first_cells)


def _sniff_header_line(
    line_number: int, line: str, data_lines: list[str], separators: str, aliases: ColumnAliases
) -> CsvDialect | None:
    def count_recognized_names(separator: str) -> int:
        return sum(map(aliases.is_recognized, _split_line(line, separator)))

    separator = "\t" if "\t" in line and "\t" in separators else max(separators, key=count_recognized_names)
    cells = _split_line(line, separator)
    if len(cells) < 2 or not count_recognized_names(separator):
        return None
    first_cell = cells[0]
    matches_later_ids = any(
        mask_digits(data_line.partition(separator)[0]) == mask_digits(first_cell) for data_line in data_lines
    )
    starts_with_id = is_id_like(first_cell) and (matches_later_ids or first_cell.isdigit())
    if starts_with_id and not aliases.is_recognized(first_cell):
        return None  # A data row whose text equals a column name, such as "summary".
    has_space = separator == " " or (separator != "\t" and f"{separator} " in line)
    return CsvDialect(separator, cells, line_number, has_space_after_separator=has_space)


def _sniff_data_line(line: str, separators: str) -> CsvDialect | None:
    if "\t" in line and "\t" in separators:
        # Headerless TSV is usually unquoted, though its text contains quotes. A CSV writer quotes the id too.
        is_quoted = line.startswith('"')
        cells = _split_line(line, "\t") if is_quoted else line.split("\t")
        # If the id has no digits, only a sentence distinguishes a row from a header of unrecognized names.
        is_row = is_id_like(cells[0]) or (len(cells[0].split()) == 1 and len(cells[-1].split()) > 2)
        if is_row and len(_drop_blank_cells(cells)) > 1:
            return CsvDialect("\t", cells, header_line_number=0, is_quoted=is_quoted)
        return None
    for separator in sorted(set(separators) & set(line) - {" "}, key=line.index):
        cells = _split_line(line, separator)
        if is_id_like(cells[0]) and len(_drop_blank_cells(cells)) > 1:
            has_space = f"{cells[0]}{separator} " in line
            return CsvDialect(separator, cells, header_line_number=0, has_space_after_separator=has_space)
    return None


def _sniff_single_column(lines: list[str], aliases: ColumnAliases, separator: str) -> CsvDialect | None:
    for line_number, line in enumerate(lines, 1):
        if line.strip() and not _SEPARATOR_HINT_PATTERN.fullmatch(line):
            name = line.strip(' "')
            return CsvDialect(separator, [name], line_number) if aliases.is_recognized(name) else None
    return None
