"""A page of hits, and the construction of its hits from a ranking."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from plait.backends.requests import MAX_RESULT_WINDOW
from plait.backends.text_terms import get_language
from plait.errors import InputError
from plait.search.executor import BatchContext, PipelineExecutor
from plait.search.highlighting import LazySnippet
from plait.search.query_parser import ParsedQuery
from plait.search.ranking import Ranking
from plait.search.stages.base import Retriever, Stage
from plait.search.stages.lexical import create_matcher
from plait.search.term_matching import TermMatcher
from plait.types import Hit, PassageHit, StageRank
from plait.utils.lazy_import import import_fork_safely

if TYPE_CHECKING:
    from pandas import DataFrame


class Hits[T: Hit | PassageHit = Hit](list[T]):
    """One page of a ranking of documents or of passages.

    Attributes:
        pipeline: The expression that ran, with `default` resolved. It is empty if there was no query.
        seconds: The duration of each step. Retrievers that shared a round trip share one key.
        ended: Whether the ranking was exhausted before the page was full.
        offset: The number of hits that precede this page.
        total: The number of documents in the match set, before `collapse`. It is None unless the search had
            `facets`, `sort` or no query.
        facets: By field, the number of documents in the match set that have each value, highest first.
        notes: Messages about the result, such as the reason that it is empty.
    """

    def __init__(
        self,
        hits: Iterable[T],
        pipeline: str,
        seconds: dict[str, float],
        ended: bool,
        offset: int,
        *,
        total: int | None = None,
        facets: dict[str, dict[str, int]] | None = None,
        notes: Iterable[str] = (),
    ) -> None:
        super().__init__(hits)
        self.pipeline = pipeline
        self.seconds = seconds
        self.ended = ended
        self.offset = offset
        self.total = total
        self.facets = facets or {}
        self.notes = list(notes)

    def to_json(self) -> dict[str, Any]:
        """Return a dict of `hits`, `pipeline`, `milliseconds`, `ended`, `total`, `facets`, `notes`."""
        hits = [{"rank": rank, **hit.to_json()} for rank, hit in enumerate(self, self.offset + 1)]
        milliseconds = {step: round(seconds * 1000, 3) for step, seconds in self.seconds.items()}
        return {
            "hits": hits,
            "pipeline": self.pipeline,
            "milliseconds": milliseconds,
            "ended": self.ended,
            "total": self.total,
            "facets": self.facets,
            "notes": self.notes,
        }

    def to_frame(self) -> DataFrame:
        """Return a pandas DataFrame with one row for each hit."""
        columns = ["rank", "id", "score", "title", "passage", "text", "metadata", "stages"]
        if self and isinstance(self[0], PassageHit):
            columns = ["rank", *self[0].to_json()]
        return import_fork_safely("pandas").DataFrame(self.to_json()["hits"], columns=columns)


def validate_page(limit: int, offset: int = 0) -> None:
    """Raise `InputError` unless `limit` and `offset` select a page within the result window."""
    for name, value, minimum in (("limit", limit, 1), ("offset", offset, 0)):
        if not is_integer(value) or value < minimum:
            raise InputError(f"{name} must be an integer >= {minimum}, got {value!r}.")
    if limit + offset > MAX_RESULT_WINDOW:
        raise InputError(
            f"limit + offset must be <= {MAX_RESULT_WINDOW}, got limit={limit}, offset={offset}."
        )


def is_integer(value: object) -> bool:
    """Return whether `value` is a Python or NumPy integer other than a bool."""
    return hasattr(value, "__index__") and not isinstance(value, bool)


def build_unranked_hits(batch: BatchContext, ids: Sequence[str]) -> list[Hit]:
    """Return a hit with score 0 for each of `ids` that `batch` has fetched."""
    matcher = TermMatcher(ParsedQuery(""), get_language(batch.generation.settings))
    return [
        _build_hit(LazySnippet(document, matcher, None, None), score=0.0, stages={})
        for id in ids
        if (document := batch.documents.get(id))
    ]


def build_ranked_hits(executor: PipelineExecutor, pipeline: Stage, ranking: Ranking) -> list[Hit]:
    """Return the hits of `ranking`, with their ranks in the stages of `pipeline` that have run."""
    stages = list(pipeline.walk())
    scores = dict(ranking)
    stage_ranks: dict[str, dict[str, StageRank]] = {id: {} for id in scores}
    for stage in stages:
        for rank, (id, score) in enumerate(executor.trace.get_ranking(stage), 1):
            if id in stage_ranks:
                stage_ranks[id][stage.expression] = StageRank(rank, score)
    query_vector = get_used_query_vector(executor)
    matcher, best_spans = create_matcher(executor, stages), executor.trace.get_best_spans()
    hits = []
    for document in executor.get_documents(list(scores), pipeline):
        id = document.version.id
        snippet = LazySnippet(document, matcher, query_vector, best_spans.get(id))
        hits.append(_build_hit(snippet, scores[id], stage_ranks[id]))
    return hits


def get_used_query_vector(executor: PipelineExecutor) -> np.ndarray | None:
    """Return the query's vector if a retriever has used it, so that a lexical search loads no model."""
    has_vector = any(isinstance(stage, Retriever) and stage.needs_vector for stage in executor.trace.results)
    return executor.get_query_vector() if has_vector else None


def _build_hit(snippet: LazySnippet, score: float, stages: dict[str, StageRank]) -> Hit:
    document = snippet.document
    return Hit(
        document.version.id,
        score,
        title=document.title,
        text=document.text,
        metadata=document.metadata,
        stages=stages,
        snippet=snippet,
    )
