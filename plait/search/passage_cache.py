"""One query's model scores and passage orders, which all of its rerankers share."""

from collections.abc import Iterator
from contextlib import contextmanager

from plait.backends.documents import Span

#: A model's name, and the maximum number of passages that it scores in one document.
type ScorerKey = tuple[str, int]
#: A document's score and the passage that received it, which is None if the full text was scored.
type PassageScore = tuple[float, Span | None]


class PassageCache:
    """Lets stages that differ only in `depth` or `blend` score each document once."""

    def __init__(self) -> None:
        #: By document ID, the spans of the passages that match the query best, best first.
        self.candidate_spans: dict[str, list[Span]] = {}
        self._scores: dict[ScorerKey, dict[str, PassageScore]] = {}
        self._span_scores: dict[str, dict[tuple[str, Span], float]] = {}

    def get_scores(self, scorer: ScorerKey) -> dict[str, PassageScore]:
        """Return the scorer's cached scores by document ID. The caller adds new ones to this dict."""
        return self._scores.setdefault(scorer, {})

    def get_span_scores(self, model_name: str) -> dict[tuple[str, Span], float]:
        """Return a model's cached scores by document ID and passage. The caller adds new ones."""
        return self._span_scores.setdefault(model_name, {})

    @contextmanager
    def hide_scores(self) -> Iterator[None]:
        """Start with no scores, and merge the earlier ones back on exit."""
        earlier_scores, self._scores = self._scores, {}
        earlier_span_scores, self._span_scores = self._span_scores, {}
        yield
        for model_name, span_scores in earlier_span_scores.items():
            self.get_span_scores(model_name).update(span_scores)
        for scorer, scores in earlier_scores.items():
            self.get_scores(scorer).update(scores)
