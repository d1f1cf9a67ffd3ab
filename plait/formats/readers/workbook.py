"""Reads the sheets of an xlsx workbook as tables whose cells are strings, as those of a CSV file are."""

import datetime
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from typing import IO, Any, NamedTuple

from plait.errors import InputError, describe_missing_extra
from plait.formats.readers.base import Row, RowSource, SkipReason, SourceReadError, format_exception_line
from plait.formats.readers.column_names import (
    ColumnAliases,
    deduplicate_column_names,
    find_column,
    format_names,
)
from plait.formats.readers.input_file import InputFile

_MAX_SHEET_ROWS = 2**20
_MAX_SNIFFED_ROWS = 30
#: Excel keeps 15 significant digits.
_MAX_EXACT_INTEGER = 10**15
#: A format that pads a code with zeros, such as `00000` or `000-00-0000`.
_CODE_FORMAT_PATTERN = re.compile(r"0[0 -]*0")


class _Header(NamedTuple):
    row_number: int
    cells: list[str]


def open_workbook(file: InputFile, aliases: ColumnAliases) -> RowSource:
    """Open the sheet that `file` names, or else every visible sheet that has the expected columns.

    Raises:
        InputError: The workbook is unreadable or empty, lacks the sheet, or the extra is not installed.
    """
    with _open_sheets(file) as (sheets, _):
        if file.sheet_name and file.sheet_name not in sheets:
            raise InputError(
                f"{file.name} has no sheet {file.sheet_name!r}; its sheets are {format_names(sheets)}"
            )
        names = [file.sheet_name] if file.sheet_name else list(sheets)
        headers = {name: header for name in names if (header := _find_header(sheets[name], aliases))}
        hidden_names = {name for name in headers if sheets[name].sheet_state != "visible"} - {file.sheet_name}
    selected_names = _select_sheets(
        {name: headers[name] for name in headers if name not in hidden_names}, aliases
    )
    if not selected_names:
        raise SourceReadError(file.name, "the workbook is empty")

    def read_rows() -> Iterator[Row]:
        with _open_sheets(file) as (sheets, stream):
            for name, header in headers.items():
                if name in selected_names:
                    with closing(_FormulaLookup(stream, name)) as formulas:
                        yield from _read_sheet_rows(file.name, sheets[name], header, aliases, formulas)
                elif aliases.text_names:  # Only a corpus counts what it skips.
                    reason = SkipReason.HIDDEN if name in hidden_names else SkipReason.NOT_CORPUS
                    yield Row(f"{file.name}/{name}", name, skip_reason=reason)

    return RowSource(read_rows)


@contextmanager
def _open_sheets(file: InputFile) -> Iterator[tuple[dict[str, Any], IO[bytes]]]:
    try:
        with file.open_binary() as stream, closing(_load_workbook(stream, reads_values=True)) as workbook:
            yield {sheet.title: sheet for sheet in workbook.worksheets}, stream
    except InputError:
        raise
    except ModuleNotFoundError:
        raise InputError(f"{file.name}: {describe_missing_extra('xlsx', 'office')}") from None
    except Exception as error:  # openpyxl raises arbitrary types for damaged input.
        reason = f"the file is damaged, encrypted or not an xlsx workbook: {format_exception_line(error)}"
        raise SourceReadError(file.name, reason) from error


def _load_workbook(stream: IO[bytes], reads_values: bool) -> Any:
    # calamine is faster, but it hides number formats, which hold a code's leading zeros.
    from openpyxl import load_workbook

    with warnings.catch_warnings(action="ignore"):  # They concern styles and extensions.
        return load_workbook(stream, read_only=True, data_only=reads_values, keep_links=False)


def _iterate_cells(sheet: Any) -> Iterator[tuple[int, tuple[Any, ...]]]:
    sheet.reset_dimensions()  # Some programs declare too small a range, which would cut the sheet off.
    rows = enumerate(islice(sheet.iter_rows(), _MAX_SHEET_ROWS), 1)
    while True:
        with warnings.catch_warnings(action="ignore"):
            batch = list(islice(rows, _MAX_SNIFFED_ROWS))
        if not batch:
            return
        yield from batch


class _FormulaLookup:
    """Tells an empty cell from a formula without a saved result. It reads the sheet only if asked."""

    def __init__(self, stream: IO[bytes], sheet_name: str) -> None:
        self._resources = ExitStack()
        self._rows = self._iterate_rows(stream, sheet_name)
        self._row_number = 0
        self._cells: tuple[Any, ...] = ()

    def _iterate_rows(self, stream: IO[bytes], sheet_name: str) -> Iterator[tuple[int, tuple[Any, ...]]]:
        workbook = self._resources.enter_context(closing(_load_workbook(stream, reads_values=False)))
        yield from _iterate_cells(workbook[sheet_name])

    def is_formula(self, row_number: int, column_index: int) -> bool:
        """Rows must be asked for in ascending order."""
        while self._row_number < row_number:
            self._row_number, self._cells = next(self._rows)
        return bool(self._cells[column_index].data_type == "f")

    def close(self) -> None:
        self._resources.close()


def _find_header(sheet: Any, aliases: ColumnAliases) -> _Header | None:
    """Return the header, which may follow title rows, or None if the sheet is empty."""
    rows = (
        _Header(row_number, [" ".join(_format_cell(cell).split()) for cell in cells])
        for row_number, cells in _iterate_cells(sheet)
    )
    header, header_rank = None, (False, 0)
    for row in islice((row for row in rows if any(row.cells)), _MAX_SNIFFED_ROWS):
        known_count, width = aliases.count_known_names(row.cells), sum(map(bool, row.cells))
        if known_count > 1 and (width > header_rank[1] or not header_rank[0] or header_rank[1] == 2):
            return row
        # A title row is narrower than the header, and a data row is no wider, unless it has unnamed cells.
        if width > header_rank[1] and (known_count or not header_rank[0]):
            header, header_rank = row, (known_count > 0, width)
    return header


def _select_sheets(headers: dict[str, _Header], aliases: ColumnAliases) -> list[str]:
    text_sheets = [name for name, header in headers.items() if find_column(header.cells, aliases.text_names)]
    known_sheets = [name for name, header in headers.items() if aliases.count_known_names(header.cells)]
    # A cover sheet may have a label such as "Description" too.
    table_sheets = [
        name for name in text_sheets or known_sheets if aliases.count_known_names(headers[name].cells) > 1
    ]
    return table_sheets or text_sheets or known_sheets or list(headers)[:1]


def _read_sheet_rows(
    file_name: str, sheet: Any, header: _Header, aliases: ColumnAliases, formulas: _FormulaLookup
) -> Iterator[Row]:
    from openpyxl.cell.read_only import EMPTY_CELL
    from openpyxl.utils import get_column_letter

    names = deduplicate_column_names(header.cells)
    header_cells = list(filter(None, header.cells))
    for row_number, cells in islice(_iterate_cells(sheet), header.row_number, None):
        if len(cells) > len(names):
            names = deduplicate_column_names([*header.cells, *[""] * (len(cells) - len(header.cells))])
        fields = dict.fromkeys(names, "") if cells else {}
        error, has_unknown_id = "", False
        for index, (name, cell) in enumerate(zip(names, cells, strict=False)):
            text = _format_cell(cell)
            fields[name] = text.strip() if aliases.is_id(name) else text
            if cell.data_type == "e" and (aliases.is_recognized(name) or aliases.keeps_spelling(name)):
                error = f"cell {cell.coordinate} has the error {text}"
            elif (
                not text
                and cell is not EMPTY_CELL
                and cell.data_type == "n"
                and formulas.is_formula(row_number, index)
            ):
                error = f"the formula in cell {cell.coordinate} has no result; save the file in Excel"
            else:
                continue
            fields[name] = ""
            has_unknown_id |= aliases.keeps_spelling(name)
        values = [text for text in fields.values() if text.strip()]
        if error or (values and values != header_cells):
            cell_range = f"A{row_number}:{get_column_letter(len(names))}{row_number}"
            yield Row(f"{file_name} ({sheet.title}!{cell_range})", fields, error, has_unknown_id)


def _format_cell(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        if "_x" not in value:
            return value
        from openpyxl.utils.escape import unescape

        # Excel stores a control character, such as the CR of a line break, as `_x000D_`.
        return re.sub(r"_x00[01][0-9A-F]_", lambda match: unescape(match[0]), value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _format_number(value, cell.number_format)
    if isinstance(value, datetime.datetime):
        has_time = value.time() != datetime.time() or "h" in cell.number_format.lower()
        return value.isoformat() if has_time else value.date().isoformat()
    return str(value)


def _format_number(value: int | float, number_format: str) -> str:
    if isinstance(value, float) and not (value.is_integer() and abs(value) < _MAX_EXACT_INTEGER):
        return f"{value:.15G}"
    digits = str(int(value))
    template = re.sub(r'[\\"]', "", number_format)
    if value < 0 or not _CODE_FORMAT_PATTERN.fullmatch(template) or len(digits) > template.count("0"):
        return digits
    return template.replace("0", "{}").format(*digits.zfill(template.count("0")))
