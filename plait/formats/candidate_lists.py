"""Reads candidate lists such as MS MARCO's `top1000.dev`: `qid, pid, query, passage`, in no order."""

from collections.abc import Iterator
from typing import Any

from plait.errors import InputError
from plait.formats.readers.base import InvalidFieldError, Row
from plait.formats.readers.column_names import find_column
from plait.formats.readers.csv_dialect import is_id_like
from plait.formats.readers.input_file import InputFile
from plait.formats.schema.coercion import validate_text
from plait.formats.schema.columns import TEXT_ALIASES, is_pandas_index

COLUMN_NAMES = ("qid", "pid", "query", "passage")
_MAX_SNIFFED_LINES = 30


class CandidateList(dict[str, dict[str, float]]):
    """A run whose documents have no order. Every score is 0."""


def is_candidate_file(file: InputFile) -> bool:
    """Return whether `file` is a candidate list without a header."""
    lines = [line for line in file.get_head_lines(_MAX_SNIFFED_LINES) if line.strip()]
    rows = [cells for line in lines if _is_candidate_row(cells := _split_line(line))]
    return 2 * len(rows) > len(lines) and is_id_like(_split_line(lines[0])[0])


def has_candidate_columns(names: tuple[Any, ...], id_names: tuple[Any, Any]) -> bool:
    """Return whether a table has passages, and no column that could be a score or a rank."""
    other_names = [name for name in names if name not in id_names and not is_pandas_index(name)]
    return find_column(other_names, TEXT_ALIASES) is not None and all(
        find_column([name], ("query", "title", *TEXT_ALIASES)) for name in other_names
    )


def read_candidate_rows(file: InputFile) -> Iterator[Row]:
    """Yield each line of a file that `is_candidate_file` accepts, as a row of `COLUMN_NAMES`."""
    for line_number, cells in _read_cells(file):
        yield Row(f"{file.name}:{line_number}", dict(zip(COLUMN_NAMES, cells, strict=True)))


def read_candidate_list(file: InputFile) -> CandidateList:
    """Return the ids of a file that `is_candidate_file` accepts. Its texts are not kept."""
    candidates = CandidateList()
    for _, (query_id, document_id, _, _) in _read_cells(file):
        candidates.setdefault(query_id, {})[document_id] = 0.0
    return candidates


def create_candidate_list_error(source_name: str, expected: str) -> InputError:
    """Return the error for a candidate list that was given in place of `expected`, such as "a corpus"."""
    return InputError(
        f"{source_name} is an unordered candidate list (qid, pid, query, passage), not {expected}; "
        'rank it with the pipeline rerank(runfile("FILE"), depth=1000)'
    )


def _split_line(line: str) -> list[str]:
    return line.split("\t", len(COLUMN_NAMES) - 1)


def _is_candidate_row(cells: list[str]) -> bool:
    if len(cells) != len(COLUMN_NAMES):
        return False
    query_id, document_id, query, passage = cells
    # A line of msmarco-docs.tsv has a URL in the second column, and a line of a run has numbers later.
    has_ids = is_id_like(query_id) and is_id_like(document_id) and "://" not in document_id
    passage = passage.strip()
    has_texts = any(map(str.isalpha, query)) and any(map(str.isalpha, passage)) and "\t" not in passage
    return has_ids and document_id != "Q0" and has_texts


def _read_cells(file: InputFile) -> Iterator[tuple[int, list[str]]]:
    for line_number, line in file.read_lines():
        if not line.strip():
            continue
        cells = _split_line(line)
        cells[:2] = [cell.strip(' "') for cell in cells[:2]]
        try:
            if len(cells) != len(COLUMN_NAMES) or not (cells[0] and cells[1]):
                raise InvalidFieldError(f"expected the tab-separated columns {', '.join(COLUMN_NAMES)}")
            validate_text(cells[0] + cells[1])
        except InvalidFieldError as error:
            raise InputError(f"{file.name}:{line_number}: {error}") from None
        yield line_number, cells
