"""Ranks the passages of a pipeline's top documents."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plait.backends.analysis.analyzer import get_analyzer
from plait.backends.documents import Span, StoredDocument
from plait.backends.embedded.proximity import contains_phrase
from plait.backends.requests import MAX_RESULT_WINDOW
from plait.backends.short_fields import iter_short_texts
from plait.backends.text_terms import get_language
from plait.models.conversion.calibration_data import compute_reference_score
from plait.search.executor import PipelineExecutor, run_retrievers
from plait.search.highlighting import compute_bm25_scores, count_passage_terms
from plait.search.match_set import get_passing_hits, get_scoring_stage
from plait.search.options import SearchOptions
from plait.search.pages import explain_missing_phrases, sum_timings
from plait.search.passage_hits import build_passage_hit
from plait.search.passage_scoring import score_passages
from plait.search.ranking import Ranking, append_unscored, sort_by_score
from plait.search.results import Hits, get_used_query_vector
from plait.search.stages.base import Stage
from plait.search.stages.colbert import Colbert
from plait.search.stages.cross_encoder import Rerank, apply_rank_prior
from plait.search.stages.exact_first import ExactFirst, find_exact_match, move_to_top
from plait.search.stages.lexical import create_matcher
from plait.search.trace import record_timing
from plait.types import PassageHit

#: The passages of this many documents compete. Those of later documents follow them, so that `limit` only
#: slices one ranking.
DOCUMENT_DEPTH = 20
#: The number of passages that a model scores, besides those that it scored to rank the documents.
RERANK_DEPTH = 30
_RRF_RANK_CONSTANT = 10


class _Candidate(NamedTuple):
    document: StoredDocument
    span_index: int
    document_rank: int

    @property
    def span(self) -> Span:
        return self.document.spans[self.span_index]

    @property
    def key(self) -> str:
        """A ranking's ID, by which equal scores are in order of document ID descending, then of position."""
        return f"{self.document.version.id}\0{len(self.document.spans) - self.span_index:06}"


def search_passage_pages(
    executors: Sequence[PipelineExecutor], pipeline: Stage, options: SearchOptions
) -> list[Hits[PassageHit]]:
    """Run `pipeline` on new executors of one batch, and return a page of passages for each."""
    run_retrievers(executors, pipeline, DOCUMENT_DEPTH)
    return [_PassageRanker(executor, pipeline).build_page(options) for executor in executors]


class _PassageRanker:
    def __init__(self, executor: PipelineExecutor, pipeline: Stage) -> None:
        self._executor = executor
        self._pipeline = pipeline
        self._matcher = create_matcher(executor, list(pipeline.walk()))
        self._candidates: dict[str, _Candidate] = {}

    def build_page(self, options: SearchOptions) -> Hits[PassageHit]:
        ranking = self._rank_passages(options.length, options.min_score)
        hits = [
            build_passage_hit(
                self._candidates[key].document, self._candidates[key].span, score, self._matcher
            )
            for key, score in ranking[options.offset : options.length]
        ]
        return Hits(
            hits,
            pipeline=self._pipeline.expression,
            seconds=sum_timings(self._executor.trace),
            ended=len(ranking) < options.length,
            offset=options.offset,
            notes=[] if ranking else explain_missing_phrases(self._executor),
        )

    def _rank_passages(self, length: int, min_score: float | None) -> Ranking:
        executor, pipeline = self._executor, self._pipeline
        ranking: Ranking = []
        start, end = 0, DOCUMENT_DEPTH
        has_document_scores = True
        while len(ranking) < length and (
            document_scores := dict(executor.get_ranking(pipeline, end)[start:])
        ):
            with record_timing([executor.trace], "rank passages", ()):
                documents = executor.get_documents(list(document_scores), pipeline)
                has_document_scores &= all(len(document.spans) == 1 for document in documents)
                fused = self._fuse_rankings(self._add_candidates(documents))
                if has_document_scores:
                    # Each document is one passage, which the pipeline has ranked already.
                    scores = dict(get_passing_hits(executor, pipeline, end, min_score))
                    ids = {key: self._candidates[key].document.version.id for key, _ in fused}
                    ranking += sort_by_score((key, scores[id]) for key, id in ids.items() if id in scores)
                    if min_score is not None and len(scores) < end:
                        break
                else:
                    if not ranking:
                        ranking = self._move_exact_match_to_top(self._rerank(fused, document_scores))
                    if min_score is not None:
                        return [(key, score) for key, score in ranking if score >= min_score]
                    ranked_keys = {key for key, _ in ranking}
                    ranking = append_unscored(ranking, (key for key, _ in fused if key not in ranked_keys))
            start, end = end, min(2 * end, MAX_RESULT_WINDOW)
        return ranking

    def _add_candidates(self, documents: Sequence[StoredDocument]) -> list[_Candidate]:
        candidates = [
            _Candidate(document, index, rank)
            for rank, document in enumerate(documents, 1)
            for index in self._select_span_indexes(document)
        ]
        self._candidates |= {candidate.key: candidate for candidate in candidates}
        return candidates

    def _select_span_indexes(self, document: StoredDocument) -> list[int]:
        """Return the passages that have the required phrases, which the document is known to have."""
        indexes = list(range(len(document.spans)))
        if len(indexes) == 1:
            return indexes
        analyzer = get_analyzer(get_language(self._executor.generation.settings))
        outline = document.get_outline()
        for phrase in self._executor.parsed_query.required_phrases:
            terms = analyzer.analyze_phrase(phrase.text)

            def has_phrase(*texts: str, terms: list[str] = terms, slop: int = phrase.slop) -> bool:
                return contains_phrase(
                    [analyzer.analyze_document(text).sequence for text in texts], terms, slop
                )

            matches = [i for i in indexes if has_phrase(outline.get_passage_text(*document.spans[i]))]
            # A phrase that is only in the title or a short field applies to every passage.
            fields = (text for _, text in iter_short_texts(document.metadata))
            if matches or not has_phrase(document.title, document.version.id, *fields):
                indexes = matches
        return indexes

    def _fuse_rankings(self, candidates: Sequence[_Candidate]) -> Ranking:
        """Return the reciprocal rank fusion of the passages' BM25, dense and document ranks."""
        term_counts = [count_passage_terms(c.document, c.span, self._matcher) for c in candidates]
        lengths = [end - start for start, end in (candidate.span for candidate in candidates)]
        lexical_scores = compute_bm25_scores(term_counts, lengths)
        rankings = [sort_by_score((c.key, s) for c, s in zip(candidates, lexical_scores, strict=True) if s)]
        if (query_vector := get_used_query_vector(self._executor)) is not None:
            rankings.append(_rank_by_vector(candidates, query_vector))
        scores: Counter[str] = Counter()
        for ranking in rankings:
            scores.update({key: 1 / (_RRF_RANK_CONSTANT + rank) for rank, (key, _) in enumerate(ranking, 1)})
        matched_ranks = {self._candidates[key].document_rank for key in scores}
        for candidate in candidates:
            # A document that was retrieved by something else, such as its metadata, has its first passage.
            if candidate.key in scores or candidate.document_rank not in matched_ranks:
                matched_ranks.add(candidate.document_rank)
                scores.update({candidate.key: 1 / (_RRF_RANK_CONSTANT + candidate.document_rank)})
        return sort_by_score(scores.items())

    def _rerank(self, fused: Ranking, document_scores: dict[str, float]) -> Ranking:
        """Return the top passages by the score of the pipeline's last model, or `fused` if it has none."""
        executor = self._executor
        stages = [stage for stage in self._pipeline.walk() if isinstance(stage, Rerank | Colbert)]
        if not stages:
            return fused
        stage = stages[-1]
        get_model = executor.models.get_reranker if isinstance(stage, Rerank) else executor.models.get_colbert
        model = get_model(stage.model)
        cached = executor.passage_cache.get_span_scores(model.name)
        ranks = {
            key: rank
            for rank, (key, _) in enumerate(fused, 1)
            if rank <= RERANK_DEPTH
            or (self._candidates[key].document.version.id, self._candidates[key].span) in cached
        }
        passages = [(self._candidates[key].document, self._candidates[key].span) for key in ranks]
        scores = dict(zip(ranks, score_passages(executor, model, passages, {}), strict=True))
        if isinstance(stage, Rerank) and stage.blend:
            reference_score = compute_reference_score(model)
            scores = dict(
                apply_rank_prior(scores, ranks, reference_score=reference_score, weight=stage.blend)
            )
        if get_scoring_stage(self._pipeline) == stage:
            # A later `boost` adds to each passage what it added to the document.
            model_scores = dict(executor.trace.get_ranking(stage))
            for key, (document, _) in zip(ranks, passages, strict=True):
                id = document.version.id
                scores[key] += document_scores[id] - model_scores.get(id, document_scores[id])
        return sort_by_score(scores.items())

    def _move_exact_match_to_top(self, ranking: Ranking) -> Ranking:
        if not isinstance(self._pipeline, ExactFirst) or (id := find_exact_match(self._executor)) is None:
            return ranking
        keys = [*(key for key, _ in ranking), *self._candidates]
        return move_to_top(
            ranking, next((k for k in keys if self._candidates[k].document.version.id == id), None)
        )


def _rank_by_vector(candidates: Sequence[_Candidate], query_vector: np.ndarray) -> Ranking:
    documents = {candidate.document_rank: candidate.document for candidate in candidates}
    scores = {
        rank: np.vecdot(document.unpack_vectors(len(query_vector)), query_vector)
        for rank, document in documents.items()
    }
    # A supplied vector represents the whole document, so it cannot rank passages.
    return sort_by_score(
        (candidate.key, scores[candidate.document_rank][candidate.span_index])
        for candidate in candidates
        if len(scores[candidate.document_rank]) == len(candidate.document.spans)
    )
