"""RM3 pseudo-relevance feedback (Lavrenko and Croft 2001; Abdul-Jaleel et al. 2004)."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from plait.backends.requests import TermStatistics
from plait.errors import InputError
from plait.search.ranking import Ranking, sort_by_score
from plait.search.stages.base import Stage, StageContext, StageResult
from plait.search.stages.lexical import LexicalRetriever
from plait.types import join_title_and_text

#: A term that occurs in a larger fraction of the documents does not identify a topic.
_MAX_DOCUMENT_FREQUENCY_RATIO = 0.1
#: Each feedback document is truncated to this length.
_MAX_FEEDBACK_CHARACTERS = 20_000


@dataclass(frozen=True, kw_only=True, repr=False)
class Rm3(Stage):
    """Runs its lexical input again, with the query expanded by terms from the top hits."""

    name: ClassVar[str] = "rm3"
    arity: ClassVar[tuple[int, int]] = (1, 1)
    #: The number of feedback documents.
    documents: int = 10
    #: The number of feedback terms.
    terms: int = 10
    #: The weight of the original query.
    alpha: float = 0.5

    def __post_init__(self) -> None:
        if not isinstance(self.inputs[0], LexicalRetriever):
            raise InputError(f"The input of rm3 must be lexical (bm25, ql or tfidf), got {self.inputs[0]}.")
        self._validate_number("documents", 1, 100, integer=True)
        self._validate_number("terms", 1, 200, integer=True)
        self._validate_number("alpha", 0, 1)

    def get_input_lengths(self, length: int) -> Sequence[int]:
        return [self.documents]

    def compute_ranking(self, context: StageContext, inputs: Sequence[Ranking], length: int) -> StageResult:
        [input_ranking], [retriever] = inputs, self.inputs
        assert isinstance(retriever, LexicalRetriever)
        if not input_ranking:
            return StageResult([])
        scores = dict(input_ranking)
        documents = context.get_documents(list(scores), self)
        texts = [
            join_title_and_text(document.title, document.get_readable_text())[:_MAX_FEEDBACK_CHARACTERS]
            for document in documents
        ]
        query_terms, *document_terms = context.generation.get_term_statistics(
            [context.parsed_query.text, *texts]
        )
        relevance_model = self._estimate_relevance_model(
            document_terms, [scores[document.version.id] for document in documents]
        )
        term_weights = self._interpolate_models(query_terms, relevance_model)
        [request] = retriever.build_requests(context, min(length, retriever.depth or length))
        [response] = context.generation.execute_requests([replace(request, terms=term_weights)])
        return StageResult(sort_by_score(response.hits))

    def _estimate_relevance_model(
        self, document_terms: Sequence[Mapping[str, TermStatistics]], scores: Sequence[float]
    ) -> dict[str, float]:
        """Return the unnormalized weights of the top `terms` terms of the feedback documents."""
        weights: dict[str, float] = defaultdict(float)
        for terms, score in zip(document_terms, scores, strict=True):
            document_length = sum(statistics.term_frequency for statistics in terms.values())
            for term, statistics in terms.items():
                if statistics.document_frequency_ratio <= _MAX_DOCUMENT_FREQUENCY_RATIO and len(term) > 1:
                    weights[term] += score * statistics.term_frequency / document_length
        return dict(sorted(weights.items(), key=lambda item: (-item[1], item[0]))[: self.terms])

    def _interpolate_models(
        self, query_terms: Mapping[str, TermStatistics], relevance_model: Mapping[str, float]
    ) -> dict[str, float]:
        """Return the term weights of the expanded query."""
        query_model = {term: statistics.term_frequency for term, statistics in query_terms.items()}
        weights: dict[str, float] = defaultdict(float)
        for model, model_weight in ((query_model, self.alpha), (relevance_model, 1 - self.alpha)):
            total_weight = sum(model.values()) or 1
            for term, weight in model.items():
                weights[term] += model_weight * weight / total_weight
        return {term: weight for term, weight in sorted(weights.items()) if weight > 0}
