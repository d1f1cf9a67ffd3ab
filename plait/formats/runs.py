"""Reads and writes runs. A run can have millions of lines, so the per-line loops are optimized."""

import math
import statistics
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, TextIO

from plait.errors import InputError
from plait.formats import candidate_lists, trec_columns
from plait.formats.candidate_lists import CandidateList
from plait.formats.readers import detection
from plait.formats.readers.base import InvalidFieldError, Row, raise_on_invalid_row
from plait.formats.readers.column_names import find_column, format_names
from plait.formats.readers.dispatch import open_in_memory_source
from plait.formats.readers.input_file import InputFile
from plait.formats.run_columns import infer_run_columns
from plait.formats.schema.coercion import coerce_trec_id, coerce_trec_token, validate_text
from plait.formats.source_types import RunSource
from plait.types import FilePath, Run
from plait.utils.atomic_write import open_atomic_writer

_TREC_NAMES = ("qid", "Q0", "docid", "rank", "score", "tag")
_NAMES_BY_COLUMN_COUNT = {3: ("qid", "docid", "rank"), 4: ("qid", "docid", "rank", "score"), 6: _TREC_NAMES}


def read_run(source: RunSource) -> Run:
    """Read a run.

    Args:
        source: A TREC or MS MARCO run file, a table file, a DataFrame, a mapping, or an iterable of records.

    Returns:
        Scores by query id and document id. A rank `r` without a score gets the score `1 / r`. In a
        candidate list, such as `top1000.dev`, every score is 0, and `evaluate` rejects the result.

    Raises:
        InputError: `source` is unreadable, a line is malformed, a score is NaN, a document occurs twice
            for one query, or a column without a name may be either ranks or scores.
    """
    if isinstance(source, Mapping):
        return _parse_mapping(source)
    if not detection.is_path(source):
        return _parse_rows(open_in_memory_source(source, trec_columns.ALIASES).read_rows())
    file = InputFile(source)
    if candidate_lists.is_candidate_file(file):
        return candidate_lists.read_candidate_list(file)
    if (rows := _read_table_rows(file)) is not None:
        return _parse_rows(rows)
    run: Run = {}
    for _ in _parse_trec_lines(file, run):
        pass
    return run


def stream_run(source: RunSource) -> Iterator[tuple[str, dict[str, float]]]:
    """Read a run one query at a time, in bounded memory if it is a TREC file grouped by query.

    Args:
        source: As for `read_run`.

    Yields:
        A query id and its scores by document id. If the lines of a query are not contiguous, every query
        is yielded again with all of its scores, so the last item for an id is the complete one.

    Raises:
        InputError: As for `read_run`, or `source` is a candidate list, which has no ranking.
    """
    file = InputFile(source) if detection.is_path(source) else None
    if file and candidate_lists.is_candidate_file(file):
        raise candidate_lists.create_candidate_list_error(file.name, "a ranking")
    if file and _read_table_rows(file) is None:
        pending_run: Run = {}
        yielded_ids: set[str] = set()
        for query_id in _parse_trec_lines(file, pending_run):
            if query_id in yielded_ids:
                break
            yielded_ids.add(query_id)
            yield query_id, pending_run.pop(query_id)
        else:
            return
    run = read_run(source)
    if isinstance(run, CandidateList):
        raise candidate_lists.create_candidate_list_error(file.name if file else "The run", "a ranking")
    yield from run.items()


def write_run(
    path: FilePath | TextIO, rankings: Iterable[tuple[str, Iterable[tuple[str, float]]]], tag: str
) -> None:
    """Write a TREC run. Scores are rounded to float32, the precision that trec_eval reads.

    Args:
        path: A stream, or a path that is replaced atomically. A `.gz` path is compressed.
        rankings: Each query id with its `(document id, score)` pairs in rank order.
        tag: The name of the run. Whitespace is removed.

    Raises:
        InputError: An id is empty, repeated or contains whitespace, a score is NaN, or `path` cannot be
            written.
    """
    import numpy as np

    # The tag is usually a pipeline expression, in which spaces have no meaning.
    tag = "".join(tag.split()) or "plait"
    written_ids: set[str] = set()
    with open_atomic_writer(path) as stream:
        for query_id, ranking in rankings:
            try:
                query_id = coerce_trec_token(query_id, "query")
                if query_id in written_ids:
                    raise InvalidFieldError("the query is ranked twice")
                written_ids.add(query_id)
                scores: dict[str, float] = {}
                for document_id, score in ranking:
                    _add_score(scores, coerce_trec_token(document_id, "document"), _parse_score(score))
                # str() of a float32 is the shortest decimal that parses to the same float32.
                score_texts = map(str, np.fromiter(scores.values(), np.float32, len(scores)))
                lines = (
                    f"{query_id} Q0 {document_id} {rank} {score_text} {tag}\n"
                    for rank, (document_id, score_text) in enumerate(zip(scores, score_texts, strict=True), 1)
                )
                stream.write(validate_text("".join(lines)))
            except InvalidFieldError as error:
                raise InputError(f"cannot write the run for query {query_id!r}: {error}") from None


def _read_table_rows(file: InputFile) -> Iterable[Row] | None:
    return trec_columns.read_table_rows(
        file, detection.detect_format(file), _NAMES_BY_COLUMN_COUNT, partial(_infer_names, file)
    )


def _infer_names(file: InputFile, names: tuple[str, ...], rows: Iterable[list[str]]) -> tuple[str, ...]:
    return names if names == _TREC_NAMES else infer_run_columns(file.name, len(names), rows)


def _parse_trec_lines(file: InputFile, run: Run) -> Iterator[str]:
    """Add the lines of `file` to `run`, and yield a query id at the end of each group of its lines."""
    head_rows = map(str.split, file.get_head_lines(100))
    column_counts = [len(cells) for cells in head_rows if not trec_columns.is_blank_or_comment(cells)]
    column_count = statistics.mode(column_counts or [0])
    all_rows = (line.split() for _, line in file.read_lines() if not line.startswith("# "))
    names = _infer_names(file, _NAMES_BY_COLUMN_COUNT.get(column_count, _TREC_NAMES), all_rows)
    is_trec = names == _TREC_NAMES
    fast_path_query_id: str | None = None
    previous_query_id: str | None = None
    scores: dict[str, float] = {}
    last_score, last_score_text = 0.0, ""
    for first_line_number, lines in file.read_line_batches():
        for line_number, line in enumerate(lines, first_line_number):
            # Fast path: nearly every line is valid and has the same query as the previous line.
            try:
                query_id, _, document_id, _, score_text, _ = line.split()
                if score_text != last_score_text:  # Ties are common, and share one float object.
                    last_score, last_score_text = float(score_text), score_text
                is_number = last_score == last_score
                if (
                    query_id == fast_path_query_id
                    and is_number
                    and document_id not in scores
                    and line.isascii()
                ):
                    scores[document_id] = last_score
                    continue
            except ValueError:
                pass
            if trec_columns.is_blank_or_comment(cells := line.split()):
                continue
            try:
                validate_text(line)
                document_id, score = _parse_trec_line(cells) if is_trec else _parse_short_line(cells, names)
                scores = run.setdefault(cells[0], {})
                _add_score(scores, document_id, score)
            except InvalidFieldError as error:
                raise InputError(f"{file.name}:{line_number}: {error}") from None
            if previous_query_id is not None and previous_query_id != cells[0]:
                yield previous_query_id
            previous_query_id = cells[0]
            fast_path_query_id = previous_query_id if is_trec else None
    if previous_query_id is not None:
        yield previous_query_id


def _parse_trec_line(cells: list[str]) -> tuple[str, float]:
    # Words may follow the tag, so only the rank shows that a space in an id has shifted the columns.
    if len(cells) < 5 or (len(cells) != 6 and not cells[3].isdigit()):
        raise InvalidFieldError(
            f"expected `qid Q0 docid rank score tag`, found {ascii(' '.join(cells))[:80]}"
        )
    return cells[2], _parse_score(cells[4])


def _parse_short_line(cells: list[str], names: tuple[str, ...]) -> tuple[str, float]:
    if len(cells) != len(names):
        raise InvalidFieldError(f"expected `{' '.join(names)}` as on other lines, found {len(cells)} columns")
    if "score" not in names:
        return cells[1], _convert_rank_to_score(cells[names.index("rank")])
    if "rank" in names:  # Only an invalid rank shows that a space in an id has shifted the columns.
        _convert_rank_to_score(cells[names.index("rank")])
    return cells[1], _parse_score(cells[names.index("score")])


def _parse_mapping(source: Mapping[Any, Any]) -> Run:
    run: Run = CandidateList() if isinstance(source, CandidateList) else {}
    for query_id, ranking in source.items():
        try:
            if not isinstance(ranking, Mapping):
                raise InvalidFieldError(
                    f"expected a mapping from document ids to scores, got {type(ranking).__name__}"
                )
            scores = run.setdefault(coerce_trec_id(query_id, "query"), {})
            for document_id, score in ranking.items():
                _add_score(scores, coerce_trec_id(document_id, "document"), _parse_score(score))
        except InvalidFieldError as error:
            raise InputError(f"run of query {query_id!r}: {error}") from None
    return run


def _parse_rows(rows: Iterable[Row]) -> Run:
    run: Run = {}
    for location, fields in raise_on_invalid_row(rows):
        try:
            names = trec_columns.get_column_names(fields)
            query_column, document_column = trec_columns.find_id_columns(names)
            if (score_column := find_column(fields, ["score"])) is not None:
                score = _parse_score(fields[score_column])
            elif (rank_column := find_column(fields, ["rank"])) is not None:
                score = _convert_rank_to_score(fields[rank_column])
            elif candidate_lists.has_candidate_columns(names, (query_column, document_column)):
                score = 0.0
                run = run if isinstance(run, CandidateList) else CandidateList(run)
            else:
                raise InvalidFieldError(f"no column is named score or rank among {format_names(fields)}")
            scores = run.setdefault(coerce_trec_id(fields[query_column], "query"), {})
            _add_score(scores, coerce_trec_id(fields[document_column], "document"), score)
        except InvalidFieldError as error:
            raise InputError(f"{location}: {error}") from None
    return run


def _add_score(scores: dict[str, float], document_id: str, score: float) -> None:
    if document_id in scores:
        raise InvalidFieldError(f"document {document_id!r} is ranked twice for one query; keep one")
    scores[document_id] = score


def _parse_score(value: Any) -> float:
    try:
        if not math.isnan(score := float(value)):
            return score
    except TypeError, ValueError, OverflowError:
        pass
    raise InvalidFieldError(f"the score {ascii(value)[:40]} is not a number such as 12.5")


def _convert_rank_to_score(value: Any) -> float:
    rank_text = str(value).strip().removesuffix(".0")
    if not (rank_text.isdecimal() and len(rank_text) < 10):
        raise InvalidFieldError(f"the rank {rank_text[:40]!r} is not a non-negative integer")
    return 1 / (int(rank_text) or 0.5)  # Some tools start ranks at 0.
