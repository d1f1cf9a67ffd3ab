"""Selects the passages of a document that match a query, and highlights the matching words."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plait.backends.documents import Span, StoredDocument
from plait.search.term_matching import TermMatcher

_BM25_K1 = 1.2
_BM25_B = 0.5


def select_best_spans(
    document: StoredDocument, matcher: TermMatcher, query_vector: np.ndarray | None, max_count: int
) -> list[Span]:
    """Return the spans of the best passages, ordered by the better of their lexical and dense ranks."""
    spans = document.spans
    if len(spans) == 1:
        return spans
    orders = []
    if any(lexical_scores := _compute_lexical_scores(document, matcher)):
        orders.append(np.argsort(-np.array(lexical_scores), kind="stable"))
    # A precomputed vector represents the full document, so it cannot rank passages.
    if query_vector is not None and len(vectors := document.unpack_vectors(len(query_vector))) == len(spans):
        orders.append(np.argsort(-np.vecdot(vectors, query_vector), kind="stable"))
    if not orders:
        return spans[:max_count]
    ranks = np.argsort(orders, axis=1)
    return [spans[index] for index in np.lexsort((ranks.sum(axis=0), ranks.min(axis=0)))[:max_count]]


def _compute_lexical_scores(document: StoredDocument, matcher: TermMatcher) -> list[float]:
    if not document.packed_blocks:
        # The passages of plain text have similar lengths and the same context.
        return compute_bm25_scores(
            [Counter(matcher.list_terms(document.text[a:b])) for a, b in document.spans]
        )
    term_counts = [count_passage_terms(document, span, matcher) for span in document.spans]
    return compute_bm25_scores(term_counts, [end - start for start, end in document.spans])


def count_passage_terms(document: StoredDocument, span: Span, matcher: TermMatcher) -> Counter[str]:
    """Return the frequency of each query term in a passage, its headings and the title."""
    return Counter(matcher.list_terms(document.get_model_input(span)))


def compute_bm25_scores(
    passage_term_counts: Sequence[Counter[str]], lengths: Sequence[int] = ()
) -> list[float]:
    """Return BM25 scores with these passages as the collection, normalized by `lengths` if there are any."""
    mean_length = sum(lengths) / len(lengths) if any(lengths) else 0
    saturations = [_BM25_K1] * len(passage_term_counts)
    if mean_length:
        saturations = [_BM25_K1 * (1 - _BM25_B + _BM25_B * length / mean_length) for length in lengths]
    passage_frequencies = Counter(term for term_counts in passage_term_counts for term in term_counts)
    return [
        sum(
            math.log(1 + len(passage_term_counts) / passage_frequencies[term]) * count / (count + saturation)
            for term, count in term_counts.items()
        )
        for term_counts, saturation in zip(passage_term_counts, saturations, strict=True)
    ]


@dataclass
class LazySnippet:
    """A `Snippet` that is computed on first access."""

    document: StoredDocument
    matcher: TermMatcher
    query_vector: np.ndarray | None
    #: The passage that a reranker scored highest, if any.
    reranker_span: Span | None

    @cached_property
    def passage(self) -> str:
        span = self.reranker_span
        if span is None:
            [span] = select_best_spans(self.document, self.matcher, self.query_vector, 1)
        return self.document.get_outline().get_passage_text(*span)

    @cached_property
    def highlights(self) -> tuple[Span, ...]:
        return self.matcher.find_spans(self.passage)

    @cached_property
    def field_highlights(self) -> dict[str, tuple[str, ...]]:
        matches: dict[str, tuple[str, ...]] = {}
        for field, text in [
            ("title", self.document.title),
            *self.matcher.iter_matching_fields(self.document),
        ]:
            if spans := self.matcher.find_spans(text):
                matches[field] = matches.get(field, ()) + tuple(text[start:end] for start, end in spans)
        return matches
