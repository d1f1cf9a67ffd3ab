"""Retrieval from a run file that another system wrote."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar

from plait.backends.requests import (
    MAX_RESULT_WINDOW,
    AllOf,
    AnyId,
    FilterRequest,
    Request,
    SearchResponse,
    intersect_conditions,
)
from plait.errors import InputError
from plait.formats import read_run
from plait.formats.candidate_lists import CandidateList
from plait.search.ranking import Ranking, append_unscored, sort_by_score
from plait.search.stages.base import StageContext
from plait.search.stages.file_retriever import FileRetriever
from plait.search.stages.lexical import Bm25
from plait.types import Run


@dataclass(frozen=True, kw_only=True, repr=False)
class RunFile(FileRetriever):
    """Returns the file's hits for the query's ID.

    A candidate list has no order, and later stages read only the first `depth` hits, so BM25 orders it.
    """

    name: ClassVar[str] = "runfile"

    @property
    def is_candidate_list(self) -> bool:
        """Whether the file has no scores or ranks, like MS MARCO's `top1000.dev`."""
        return isinstance(_load_run(*self._get_cache_key()), CandidateList)

    def build_requests(self, context: StageContext, length: int) -> Sequence[Request]:
        ids = tuple(id for id, _ in self._get_candidates(context))
        requests: list[Request] = []
        if ids and context.filter is not None:
            requests.append(FilterRequest(limit=len(ids), condition=AllOf((AnyId(ids), context.filter))))
        if ids and self.is_candidate_list:
            [request] = Bm25().build_requests(context, len(ids))
            requests.append(replace(request, condition=intersect_conditions(AnyId(ids), request.condition)))
        return requests

    def parse_responses(self, context: StageContext, responses: Sequence[SearchResponse]) -> Ranking:
        candidates = self._get_candidates(context)
        if not responses:
            return candidates
        if context.filter is not None:
            matching_ids = {id for id, _ in responses[0].hits}
            candidates = [(id, score) for id, score in candidates if id in matching_ids]
        if not self.is_candidate_list:
            return candidates
        scores = dict(responses[-1].hits)
        return append_unscored(
            sort_by_score(scores.items()), (id for id, _ in candidates if id not in scores)
        )

    def _get_candidates(self, context: StageContext) -> Ranking:
        if context.query.id is None:
            raise InputError(
                "runfile looks up queries by id, but the query has none; "
                "use a file of queries, or pass Query(text, id)."
            )
        scores = _load_run(*self._get_cache_key()).get(context.query.id, {})
        return sort_by_score(scores.items())[:MAX_RESULT_WINDOW]


@lru_cache(maxsize=4)
def _load_run(path: str, mtime_ns: int) -> Run:
    return read_run(path)
