"""Infers from a whole file which column of a run with three or four columns is a rank, and which a score."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from plait.errors import InputError
from plait.formats.trec_columns import ITERATION_VALUES

#: The first rank is 0 or 1, or 2 if the query's own document was removed.
_MAX_FIRST_RANK = 2


@dataclass(slots=True)
class _QuerySummary:
    """The values of one column for one query, in constant memory."""

    count: int = 0
    total: float = 0.0
    minimum: float = math.inf
    maximum: float = -math.inf
    previous: float = math.nan
    has_increase: bool = False
    has_decrease: bool = False
    has_fraction: bool = False
    #: The values of the other numeric column, on the lines with `minimum` and `maximum`.
    other_at_minimum: float = 0.0
    other_at_maximum: float = 0.0

    def add_value(self, value: float, other_value: float) -> None:
        self.count += 1
        self.total += value
        if value > self.previous:
            self.has_increase = True
        elif value < self.previous:
            self.has_decrease = True
        self.previous = value
        if value < self.minimum:
            self.minimum, self.other_at_minimum = value, other_value
        if value > self.maximum:
            self.maximum, self.other_at_maximum = value, other_value
        if not value.is_integer():
            self.has_fraction = True

    @property
    def is_consecutive(self) -> bool:
        expected_total = (self.minimum + self.maximum) * self.count / 2
        return self.maximum - self.minimum + 1 == self.count and self.total == expected_total


class _ColumnSummary:
    def __init__(self, queries: Iterable[_QuerySummary]) -> None:
        self.queries = list(queries)
        minimum = min(query.minimum for query in self.queries)
        self.has_increase = any(query.has_increase for query in self.queries)
        self.has_decrease = any(query.has_decrease for query in self.queries)
        self.has_valid_ranks = minimum >= 0 and not any(query.has_fraction for query in self.queries)
        is_consecutive = self.has_valid_ranks and all(query.is_consecutive for query in self.queries)
        #: Each query has the values 1 to n, or 0 to n - 1, in any order.
        self.is_permutation = is_consecutive and all(query.minimum <= 1 for query in self.queries)
        self.has_ascending_ranks = (
            self.has_valid_ranks
            and not self.has_decrease
            and (minimum <= _MAX_FIRST_RANK or (is_consecutive and self.has_increase))
        )


def infer_run_columns(file_name: str, column_count: int, rows: Iterable[Sequence[str]]) -> tuple[str, ...]:
    """Return the column names of a run without a header. `score` orders it, or else `rank`.

    Args:
        file_name: The file's name, for messages.
        column_count: 3 or 4.
        rows: The cells of every line. Malformed lines are ignored, since the parser reports them.

    Raises:
        InputError: The values may be either ranks or scores, or the file has the form of judgments.
    """
    third: dict[str, _QuerySummary] = defaultdict(_QuerySummary)
    fourth: dict[str, _QuerySummary] = defaultdict(_QuerySummary)
    has_document_ids = column_count == 3
    for cells in rows:
        if len(cells) != column_count:
            continue
        has_document_ids = has_document_ids or cells[1] not in ITERATION_VALUES
        try:
            third_value, last_value = float(cells[2]), float(cells[-1])
        except ValueError:
            continue
        third[cells[0]].add_value(third_value, last_value)
        if column_count == 4:
            fourth[cells[0]].add_value(last_value, third_value)
    if not has_document_ids:
        raise InputError(
            f"{file_name}: the second of four columns is always 0 or Q0, as in judgments; "
            "expected `qid Q0 docid rank score tag` or `qid docid rank score`"
        )
    if not third:
        return ("qid", "docid", "rank", "score")[:column_count]
    if column_count == 3:
        return ("qid", "docid", _name_only_column(file_name, _ColumnSummary(third.values())))
    columns = _ColumnSummary(third.values()), _ColumnSummary(fourth.values())
    ranks = max(columns, key=lambda c: (c.has_valid_ranks, c.has_ascending_ranks, c.is_permutation))
    if not ranks.has_valid_ranks:
        raise InputError(f"{file_name}: expected `qid docid rank score`, but no column has integer ranks")
    # Ordering by a distance, which grows with the rank, would reverse the run.
    is_distance = any(query.other_at_minimum < query.other_at_maximum for query in ranks.queries)
    other_name = "distance" if is_distance else "score"
    return ("qid", "docid", *(("rank", other_name) if ranks is columns[0] else (other_name, "rank")))


def _name_only_column(file_name: str, column: _ColumnSummary) -> str:
    if column.has_ascending_ranks or (column.is_permutation and column.has_increase):
        return "rank"
    if column.is_permutation:
        reason = "counts down to 1 or 0 for each query, so it may be scores or ranks in reverse"
    elif not column.has_increase or (column.has_decrease and not column.has_valid_ranks):
        return "score"
    elif column.has_decrease:
        reason = "has unsorted integers that are not consecutive from 1, so it may be scores or ranks"
    else:
        reason = "increases down the file, but not as ranks from 1 do, so it may be scores or distances"
    raise InputError(
        f"{file_name}: the third column {reason}; add the header line `qid docid score` if a higher value "
        "is better, or `qid docid rank` for ranks, with the file's separator"
    )
