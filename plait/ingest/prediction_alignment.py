"""Assigns predictions without ids to the documents of an ingest, or rejects them as misaligned."""

from collections.abc import Iterator, Sequence

from plait.errors import InputError
from plait.formats import Corpus
from plait.formats.line_predictions import LinePredictions
from plait.types import Rejection

MS_MARCO_PASSAGE_COUNT = 8_841_823


def align_predictions(
    predictions: LinePredictions, corpora: Sequence[Corpus]
) -> Iterator[tuple[str, list[str]]]:
    """Yield each document's id and queries. Line n belongs to the id n, or else to record n, from 0.

    Raises:
        InputError: The numbers of lines and of records do not agree, or a source can be read only once.
    """
    if any(corpus.path is None and corpus.get_progress()[1] is None for corpus in corpora):
        raise InputError(
            f"{predictions.name} has no ids, so the source must be read twice to align them; "
            "give a file or a list, not an iterator."
        )
    line_count = predictions.count_lines()
    is_read = bytearray(line_count)
    record_count, foreign_id = 0, None
    for id in _read_ids(corpora):
        record_count += 1
        if id is None:
            continue
        if id.isdecimal() and len(id) < 12 and str(index := int(id)) == id and index < line_count:
            is_read[index] = True
        elif foreign_id is None:
            foreign_id = id
    # Gaps in the ids show that the corpus is a subset, whose size says nothing about the number of lines.
    is_subset = is_read.rfind(1) >= record_count or line_count == MS_MARCO_PASSAGE_COUNT
    if foreign_id is None and (is_subset or record_count == line_count):
        for index, queries in predictions.read_queries(is_read.__getitem__ if corpora else None):
            yield str(index), queries
    elif record_count == line_count:
        for (_, queries), id in zip(predictions.read_queries(), _read_ids(corpora), strict=False):
            if id is not None:
                yield id, queries
    else:
        detail = "" if foreign_id is None else f", including the id {foreign_id[:60]!r}"
        raise InputError(
            f"{predictions.name} has no ids, so line n belongs to passage n, but it has {line_count:,} lines "
            f"and the source has {record_count:,} records{detail}. Give every part of both, or write the "
            "predictions as `id<TAB>query`."
        )


def _read_ids(corpora: Sequence[Corpus]) -> Iterator[str | None]:
    """A rejected record has a line too."""
    for corpus in corpora:
        for record in corpus:
            yield record.id if isinstance(record, Rejection) else record.document.id
