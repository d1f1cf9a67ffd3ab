"""Selects the queries that an evaluation averages over."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

from plait.backends.requests import MAX_RESULT_WINDOW
from plait.errors import InputError, format_option
from plait.formats import read_qrels, read_queries
from plait.formats.beir import is_beir_source
from plait.formats.queries import is_topic_source
from plait.formats.source_types import QrelsSource, QueriesSource
from plait.formats.topic_files import normalize_topic_number
from plait.search.ranking import Ranking
from plait.types import Qrels, Query


@dataclass(frozen=True)
class Topics:
    """The evaluated queries and their judgments."""

    qrels: Qrels
    #: Query id → text, for the same queries as `qrels`. Empty if no queries were supplied.
    texts: dict[str, str]
    #: The number of queries that were `judged`, `supplied` (if any were) and `evaluated`.
    counts: dict[str, int]
    #: Whether a hit with its query's id is removed. None keeps it, and allows a warning.
    ignore_identical_ids: bool | None = None

    @classmethod
    def read(
        cls,
        queries: QueriesSource | None,
        qrels: QrelsSource,
        *,
        query_field: str | Sequence[str] | None = None,
        ignore_identical_ids: bool | None = None,
    ) -> Self:
        """Read the queries that are both supplied and judged.

        If `queries` is None, every judged query is selected, as with `trec_eval -c`. The options are those
        of `evaluate`.

        Raises:
            InputError: A source is invalid, `qrels` is empty, or no supplied query is judged.
        """
        all_qrels = read_qrels(qrels)
        if not all_qrels:
            raise InputError("qrels has no judgments; at least one query must have a graded document.")
        if queries is None and query_field:
            raise InputError(f"{format_option('query_field')} requires {format_option('queries')}.")
        supplied_texts = {} if queries is None else read_query_texts(queries, query_field, all_qrels)
        ignore_identical_ids = resolve_ignore_identical_ids(ignore_identical_ids, queries, qrels)
        if queries is None:
            counts = {"judged": len(all_qrels), "evaluated": len(all_qrels)}
            return cls(all_qrels, {}, counts, ignore_identical_ids)
        texts = {query_id: text for query_id, text in supplied_texts.items() if query_id in all_qrels}
        if not texts:
            raise InputError(describe_id_mismatch("query", "the queries", supplied_texts, all_qrels))
        counts = {"judged": len(all_qrels), "supplied": len(supplied_texts), "evaluated": len(texts)}
        return cls({query_id: all_qrels[query_id] for query_id in texts}, texts, counts, ignore_identical_ids)

    @property
    def queries(self) -> list[Query]:
        return [Query(text, query_id) for query_id, text in self.texts.items()]

    @property
    def document_ids(self) -> Iterable[str]:
        """The ids of the judged documents, once for each judgment."""
        return (document_id for grades in self.qrels.values() for document_id in grades)

    def is_own_id_relevant(self, query_id: str) -> bool:
        """Return whether the document with the id `query_id` is judged relevant to that query."""
        return self.qrels.get(query_id, {}).get(query_id, 0) > 0

    def get_request_limit(self, limit: int) -> int:
        """Return the number of hits to retrieve so that `limit` remain after `remove_identical_id`."""
        return limit + 1 if self.ignore_identical_ids and limit != MAX_RESULT_WINDOW else limit

    def remove_identical_id(self, query_id: str, ranking: Ranking) -> Ranking:
        """Apply `ignore_identical_ids`. Unlike in BEIR, a document that is judged relevant is kept."""
        if not self.ignore_identical_ids or self.is_own_id_relevant(query_id):
            return ranking
        return [hit for hit in ranking if hit[0] != query_id]


def resolve_ignore_identical_ids(option: bool | None, queries: object, qrels: object) -> bool | None:
    """Return `option`, or True if it is None and either source belongs to a BEIR collection."""
    return True if option is None and (is_beir_source(qrels) or is_beir_source(queries)) else option


def read_query_texts(
    queries: QueriesSource, query_field: str | Sequence[str] | None, qrels: Qrels
) -> dict[str, str]:
    """Return the texts of `queries` by id. A TREC topic's number is spelled as in `qrels`."""
    # Judgments written in Python are often keyed by the query's text.
    texts = {query.id or query.text: query.text for query in read_queries(queries, query_field=query_field)}
    if not is_topic_source(queries):
        return texts
    judged_ids = {normalize_topic_number(query_id): query_id for query_id in qrels}
    return {id if id in qrels else judged_ids.get(id, id): text for id, text in texts.items()}


def describe_id_mismatch(
    id_kind: str, source_name: str, source_ids: Iterable[str], judged_ids: Iterable[str]
) -> str:
    """Return a message, with examples of both, for `source_ids` that are disjoint from `judged_ids`."""

    def format_examples(ids: Iterable[str]) -> str:
        return ", ".join(repr(example[:40]) for example in islice(ids, 3)) or "none"

    return (
        f"No {id_kind} id of {source_name} ({format_examples(source_ids)}) matches the judgments "
        f"({format_examples(judged_ids)}); check that both use the same collection, split and id format."
    )
