"""Keeps the first hit of each group of documents that share a field's value or their text."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import batched

from plait.backends.base import IndexGeneration
from plait.backends.documents import StoredDocument
from plait.backends.filter_terms import encode_filter_terms
from plait.backends.requests import (
    MAX_RESULT_WINDOW,
    AnyId,
    AnyOf,
    AnyTerm,
    Condition,
    Not,
    intersect_conditions,
)
from plait.backends.text_digest import encode_text_digest_terms
from plait.errors import InputError, format_option
from plait.search.executor import BatchContext, PipelineExecutor
from plait.search.fields import get_facet_prefix
from plait.search.match_set import (
    RANKING_LENGTHS,
    apply_min_score,
    get_max_depth,
    get_passing_hits,
    get_scoring_stage,
    iter_matching_stages,
)
from plait.search.ranking import Ranking, append_unscored
from plait.search.stages.base import RerankStage, Retriever, Stage
from plait.search.stages.dense import Dense
from plait.search.stages.lexical import LexicalRetriever
from plait.search.trace import record_timing

#: Returns the filter terms of a document's groups. A document with none is never collapsed.
type GroupEncoder = Callable[[StoredDocument], list[str]]
#: Takes a condition and a length, and returns that many of the first hits that match the condition.
type HitFetcher = Callable[[Condition | None, int], Ranking]

_DOCUMENT_BATCH_SIZE = 50
_MAX_FETCH_LENGTH = 5000
#: The number of hits to fetch for each group found so far, which trades round trips for fetched documents.
_FETCH_LENGTH_PER_GROUP = 8
#: With one more fetch, this stays below the engines' limit of 65,536 values in a terms query.
_MAX_EXCLUSION_COUNT = 50_000


def create_group_encoder(generation: IndexGeneration, collapse: str) -> GroupEncoder:
    """Return the `GroupEncoder` for `collapse`, which is a metadata field or "text".

    Raises:
        InputError: No document has the field.
    """
    if collapse == "text":
        return lambda document: encode_text_digest_terms(document.text)
    prefix = get_facet_prefix(generation, collapse)
    # The empty string is a missing value, not a group.
    return lambda document: [
        term
        for term in encode_filter_terms(document, generation.settings)
        if term.startswith(prefix) and term != prefix
    ]


class Collapser:
    """Collects the first `length` hits that share no group with a hit collected before them."""

    def __init__(self, batch: BatchContext, encode_groups: GroupEncoder, length: int) -> None:
        self.ranking: Ranking = []
        self._batch = batch
        self._encode_groups = encode_groups
        self._length = length
        self._group_terms: set[str] = set()
        self._seen_ids: set[str] = set()
        #: The seen documents that `_group_terms` does not exclude.
        self._excluded_ids: set[str] = set()

    @property
    def is_full(self) -> bool:
        return len(self.ranking) >= self._length

    def add_hits(self, hits: Ranking) -> None:
        """Collect from `hits`, in order, fetching only as many documents as are needed."""
        for chunk in batched(hits, max(_DOCUMENT_BATCH_SIZE, len(hits) // 4), strict=False):
            if self.is_full:
                return
            self._batch.fetch_documents(id for id, _ in chunk if id not in self._seen_ids)
            for id, score in chunk:
                self._add_hit(id, score)

    def add_remaining_hits(self, fetch_hits: HitFetcher) -> None:
        """Collect from `fetch_hits`, with a condition that excludes the groups collected so far.

        The fetch lengths do not depend on `length`, so every page is a slice of the same list.

        Raises:
            InputError: The condition exceeds `_MAX_EXCLUSION_COUNT`.
        """
        while not self.is_full:
            fetch_length = _FETCH_LENGTH_PER_GROUP * len(self.ranking) + len(self._excluded_ids)
            fetch_length = min(max(fetch_length, _DOCUMENT_BATCH_SIZE), _MAX_FETCH_LENGTH)
            hits = fetch_hits(self._build_exclusion(), fetch_length)
            self.add_hits(hits)
            if len(hits) < fetch_length:
                return

    def _add_hit(self, id: str, score: float) -> None:
        if id in self._seen_ids or (document := self._batch.documents.get(id)) is None:
            # The index does not have the document's group term, or the document was deleted.
            self._excluded_ids.add(id)
            return
        self._seen_ids.add(id)
        terms = self._encode_groups(document)
        if not terms:
            self._excluded_ids.add(id)
        if not self.is_full and self._group_terms.isdisjoint(terms):
            self._group_terms.update(terms)
            self.ranking.append((id, score))

    def _build_exclusion(self) -> Condition | None:
        terms, ids = tuple(sorted(self._group_terms)), tuple(sorted(self._excluded_ids))
        if max(len(terms), len(ids)) > _MAX_EXCLUSION_COUNT:
            raise InputError(
                f"{format_option('collapse')} would have to skip more than {_MAX_EXCLUSION_COUNT:,} "
                f"documents or values to find more than {len(self.ranking):,} groups; "
                "request fewer hits, or narrow the search."
            )
        return Not(AnyOf((AnyTerm(terms), AnyId(ids)))) if terms or ids else None


def collapse_ranking(
    executor: PipelineExecutor, pipeline: Stage, collapser: Collapser, min_score: float | None
) -> Ranking:
    """Return the collapsed ranking of `pipeline`, followed by further groups from its retrievers."""
    head_length, retrievers = _plan_continuation(pipeline)
    read_count = 0
    for length in RANKING_LENGTHS:
        ranking = get_passing_hits(executor, pipeline, min(length, head_length), min_score)
        with record_timing([executor.trace], "collapse", ()):
            collapser.add_hits(ranking[read_count:])
        read_count = len(ranking)
        if collapser.is_full or read_count < length or read_count == head_length:
            break
    head = collapser.ranking.copy()
    has_retriever_scores = isinstance(get_scoring_stage(pipeline), Retriever)
    if not head or (min_score is not None and not has_retriever_scores):
        return head
    with record_timing([executor.trace], "collapse", ()):
        for retriever in retrievers:
            collapser.add_remaining_hits(partial(_fetch_retriever_hits, executor, retriever, min_score))
    tail = collapser.ranking[len(head) :]
    if not has_retriever_scores:
        return append_unscored(head, (id for id, _ in tail))
    for id, score in tail:
        # A filtered approximate search can find a better document that the previous search missed.
        head.append((id, min(score, head[-1][1])))
    return head


def _plan_continuation(pipeline: Stage) -> tuple[int, list[Retriever]]:
    """Return how many hits to read from `pipeline`, and the retrievers that supply the groups after them."""
    stage = get_scoring_stage(pipeline)
    while isinstance(stage, RerankStage):
        stage = get_scoring_stage(stage.inputs[0])
    if isinstance(stage, LexicalRetriever | Dense) and stage.depth is None:
        # Past the depth of the later stages the order is the retriever's, which a filter does not change.
        return get_max_depth(pipeline), [stage]
    if isinstance(stage, Retriever):
        return MAX_RESULT_WINDOW, []
    # A fusion ends at its depth. The rest of its match set consists of lexical matches.
    stages = dict.fromkeys(stage for stage, _ in iter_matching_stages(pipeline))
    return MAX_RESULT_WINDOW, [stage for stage in stages if isinstance(stage, LexicalRetriever)]


def _fetch_retriever_hits(
    executor: PipelineExecutor,
    retriever: Retriever,
    min_score: float | None,
    condition: Condition | None,
    length: int,
) -> Ranking:
    requests = [
        replace(request, condition=intersect_conditions(request.condition, condition))
        for request in retriever.build_requests(executor, length)
    ]
    ranking = retriever.parse_responses(executor, executor.generation.execute_requests(requests))
    return apply_min_score(ranking[:length], min_score)
