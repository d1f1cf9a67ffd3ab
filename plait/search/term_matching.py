"""Finds a query's terms in a document's text, as the lexical retrievers match them."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from plait.backends.analysis.analyzer import Token, get_analyzer
from plait.backends.documents import Span, StoredDocument
from plait.backends.requests import ApproximateTerm
from plait.backends.short_fields import iter_short_texts
from plait.backends.text_terms import ID_FIELD, analyze_id
from plait.search.query_parser import ParsedQuery
from plait.utils.lazy_import import import_fork_safely

_CHUNK_PATTERN = re.compile(r"\S+")


class TermMatcher:
    """Matches one query. It analyzes the query on first use, because most hits are never highlighted."""

    def __init__(
        self, query: ParsedQuery, language: str, approximate_terms: Sequence[ApproximateTerm] = ()
    ) -> None:
        self._query = query
        self._language = language
        self._approximate_terms = approximate_terms

    def list_terms(self, text: str) -> list[str]:
        """Return each occurrence in `text` of a term that the query matches."""
        analyzed = get_analyzer(self._language).analyze_document(text)
        terms = [term for term in analyzed.list_terms() if term in self._query_terms]
        if self._approximate_terms:
            terms += filter(self._is_approximate_match, (*analyzed.list_terms(), *analyzed.inflected_words))
        return terms

    def find_spans(self, text: str) -> tuple[Span, ...]:
        """Return the offsets of the matches in `text`, in order and without overlaps."""
        analyzer = get_analyzer(self._language)
        spans = list(self._iter_phrase_spans(text))
        for chunk in _CHUNK_PATTERN.finditer(text):
            # The cached terms reject most chunks; offsets are computed only for the others.
            if self.list_terms(chunk[0]):
                tokens = filter(self._is_match, analyzer.iter_tokens(chunk[0]))
                spans += [(chunk.start() + token.start, chunk.start() + token.end) for token in tokens]
        merged: list[Span] = []
        for start, end in sorted(spans):
            if merged and start < merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1])
            else:
                merged.append((start, end))
        return tuple(merged)

    def iter_matching_fields(self, document: StoredDocument) -> Iterator[tuple[str, str]]:
        """Yield the name and value of the ID and of each short metadata field, if the query matches it."""
        id = document.version.id
        if analyze_id(id, get_analyzer(self._language)) and self.list_terms(id):
            yield ID_FIELD, id
        for path, text in iter_short_texts(document.metadata):
            if self.list_terms(text):
                yield path, text

    @cached_property
    def _query_terms(self) -> set[str]:
        primary, variants = get_analyzer(self._language).analyze_query(self._query.text)
        return primary.keys() | variants.keys()

    def _is_match(self, token: Token) -> bool:
        terms = (token.term, *token.alternatives)
        return not self._query_terms.isdisjoint(terms) or any(
            map(self._is_approximate_match, terms if token.is_stop_word else (*terms, token.word))
        )

    def _is_approximate_match(self, word: str) -> bool:
        return any(
            (term.is_prefix and word.startswith(term.word))
            or import_fork_safely("rapidfuzz.distance.OSA").distance(word, term.word) <= term.max_edits
            for term in self._approximate_terms
        )

    def _iter_phrase_spans(self, text: str) -> Iterator[Span]:
        """Yield each word of an exact phrase, so that its stop words are highlighted only there."""
        if not (phrases := self._query.required_phrases + self._query.optional_phrases):
            return
        analyzer = get_analyzer(self._language)
        tokens = [token for token in analyzer.iter_tokens(text) if token.has_position]
        text_terms = [token.term for token in tokens]
        for phrase in phrases:
            terms = analyzer.analyze_phrase(phrase.text)
            for index in range(len(tokens)):
                if text_terms[index : index + len(terms)] == terms:
                    yield from ((token.start, token.end) for token in tokens[index : index + len(terms)])
