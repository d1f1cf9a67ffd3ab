"""Reads and writes relevance judgments."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, TextIO

from plait.errors import InputError
from plait.formats import beir, candidate_lists, trec_columns
from plait.formats.readers import detection
from plait.formats.readers.base import InvalidFieldError, Row, raise_on_invalid_row
from plait.formats.readers.column_names import find_column, format_names, normalize_column_name
from plait.formats.readers.dispatch import open_in_memory_source
from plait.formats.readers.input_file import InputFile
from plait.formats.readers.ir_datasets import open_dataset
from plait.formats.schema.coercion import coerce_trec_id, coerce_trec_token
from plait.formats.schema.columns import is_pandas_index
from plait.formats.schema.dataset_fields import extract_dataset_fields
from plait.formats.source_types import QrelsSource
from plait.types import FilePath, Qrels
from plait.utils.atomic_write import open_atomic_writer

_GRADE_ALIASES = (
    "relevance",
    "rel",
    "grade",
    "label",
    "score",
    "judgment",
    "judgement",
    "rating",
    "relevant",
)
_IGNORED_ALIASES = ("iteration", "iter", "q0", "0", "unused", "query", "text", "title")
_NAMES_BY_COLUMN_COUNT = {
    2: ("qid", "docid"),
    3: ("qid", "docid", "grade"),
    4: ("qid", "iteration", "docid", "grade"),
}


def read_qrels(source: QrelsSource) -> Qrels:
    """Read relevance judgments.

    Args:
        source: A file, BEIR directory (its test split), ir_datasets id, DataFrame, mapping, or iterable of
            records.

    Returns:
        Grades by query id and document id. A judgment without a grade has grade 1.

    Raises:
        InputError: `source` is unreadable, a judgment is malformed, one pair has two different grades, or
            a file has no judgments.
    """
    qrels: Qrels = {}
    for location, fields in raise_on_invalid_row(_read_rows(source)):
        try:
            query_id, document_id, grade = _parse_judgment(fields)
        except InvalidFieldError as error:
            raise InputError(f"{location}: {error}") from None
        existing_grade = qrels.setdefault(query_id, {}).setdefault(document_id, grade)
        if existing_grade != grade:
            raise InputError(
                f"{location}: document {document_id!r} has the grades {existing_grade} and {grade} "
                f"for query {query_id!r}; keep one"
            )
    if not qrels and detection.is_path(source):
        raise InputError(f"{source} contains no judgments")
    return qrels


def write_qrels(target: FilePath | TextIO, qrels: Mapping[str, Mapping[str, int]]) -> None:
    """Write judgments in the TREC format, `qid 0 docid grade`.

    Args:
        target: A stream, or a path that is replaced atomically. A `.gz` path is compressed.
        qrels: Grades by query id and document id.

    Raises:
        InputError: An id is empty or contains whitespace, a grade is not an integer, or `target` cannot be
            written.
    """
    try:
        lines = [
            f"{coerce_trec_token(query_id, 'query')} 0 {coerce_trec_token(document_id, 'document')} {grade}\n"
            for query_id, grades in read_qrels(qrels).items()
            for document_id, grade in grades.items()
        ]
    except InvalidFieldError as error:
        raise InputError(f"cannot write the judgments: {error}") from None
    with open_atomic_writer(target) as stream:
        stream.writelines(lines)


def _read_rows(source: QrelsSource) -> Iterable[Row]:
    if detection.is_dataset_id(source):
        return open_dataset(source, "qrels", extract_dataset_fields).read_rows()
    if detection.is_path(source):
        file = beir.open_file_or_beir_file(source, beir.TEST_QRELS_FILE)
        if candidate_lists.is_candidate_file(file):
            raise candidate_lists.create_candidate_list_error(file.name, "judgments")
        rows = trec_columns.read_table_rows(file, detection.detect_format(file), _NAMES_BY_COLUMN_COUNT)
        return _read_trec_rows(file) if rows is None else rows
    if isinstance(source, Mapping):
        return trec_columns.read_mapping_rows("judgments of query", source)
    return open_in_memory_source(source, trec_columns.ALIASES).read_rows()


def _read_trec_rows(file: InputFile) -> Iterator[Row]:
    lines = [
        (line_number, cells)
        for line_number, line in file.read_lines()
        if not trec_columns.is_blank_or_comment(cells := line.split())
    ]
    column_counts = {len(cells) for _, cells in lines}
    names: tuple[str, ...] = _NAMES_BY_COLUMN_COUNT[4]
    # Fewer than four columns are valid only if every line agrees; otherwise a line is missing a column.
    if len(column_counts) == 1:
        names = _NAMES_BY_COLUMN_COUNT.get(column_counts.pop(), names)
    elif 4 not in column_counts:
        names = _NAMES_BY_COLUMN_COUNT[3]
    if len(names) == 3 and all(
        len(cells) > 1 and cells[1] in trec_columns.ITERATION_VALUES for _, cells in lines
    ):
        names = ("qid", "iteration", "docid")
    for line_number, cells in lines:
        error = (
            "" if len(cells) == len(names) else f"expected `{' '.join(names)}`, found {len(cells)} columns"
        )
        yield Row(f"{file.name}:{line_number}", dict(zip(names, cells, strict=False)), error)


def _parse_judgment(fields: Any) -> tuple[str, str, int]:
    query_column, document_column, grade_column = _find_columns(trec_columns.get_column_names(fields))
    return (
        coerce_trec_id(fields[query_column], "query"),
        coerce_trec_id(fields[document_column], "document"),
        1 if grade_column is None else _parse_grade(fields[grade_column]),
    )


@lru_cache(maxsize=16)
def _find_columns(names: tuple[Any, ...]) -> tuple[Any, Any, Any]:
    """Return the query id, document id and grade columns. The last is None if there are no grades."""
    query_column, document_column = trec_columns.find_id_columns(names)
    grade_column = find_column(names, _GRADE_ALIASES)
    if grade_column is None:
        # The default grade of 1 is safe only if no column could be a grade under another name.
        first_index, last_index = sorted((names.index(query_column), names.index(document_column)))
        ambiguous_names = [
            name
            for name in names[:first_index] + names[last_index + 1 :]
            if not is_pandas_index(name) and normalize_column_name(name) not in _IGNORED_ALIASES
        ]
        if ambiguous_names:
            raise InvalidFieldError(
                f"cannot determine whether {format_names(ambiguous_names)} is the grade; "
                "name it relevance or drop it"
            )
    return query_column, document_column, grade_column


def _parse_grade(value: Any) -> int:
    try:
        if (grade := float(value)).is_integer() and abs(grade) < 2**31:
            return int(grade)
    except TypeError, ValueError, OverflowError:
        pass
    raise InvalidFieldError(f"the grade {ascii(value)[:40]} is not a 32-bit integer")
