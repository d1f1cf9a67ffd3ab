"""Translates lexical requests and phrases to tantivy queries."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import tantivy
from tantivy import Occur, Query

from plait.backends import text_terms
from plait.backends.analysis import format1
from plait.backends.documents import StoredDocument
from plait.backends.embedded.proximity import contains_phrase
from plait.backends.embedded.records import find_addresses, read_record
from plait.backends.embedded.schema import SCHEMA
from plait.backends.requests import ApproximateTerm, LexicalRequest, Phrase
from plait.backends.settings import Settings
from plait.errors import UnsupportedError


class TextQueryBuilder:
    """Builds the text queries for one commit of a generation."""

    def __init__(self, searcher: tantivy.Searcher, settings: Settings) -> None:
        self._searcher = searcher
        self._settings = settings
        self._is_format_1 = settings.format_version == 1

    def build_lexical_query(self, request: LexicalRequest) -> Query:
        """Return the query that scores `request`, without its condition."""
        if request.similarity != "bm25":
            raise UnsupportedError(
                f"The embedded backend has no {request.similarity}: tantivy scores only with BM25. "
                "Use Elasticsearch or OpenSearch for it."
            )
        queries = [
            _apply_boost(Query.term_query(SCHEMA, field, term, "freq"), weight)
            for field, term, weight in self._list_weighted_terms(request)
        ]
        queries += map(self.build_phrase_query, request.phrases)
        queries += map(_build_approximate_query, request.approximate_terms)
        return combine_queries(Occur.Should, queries)

    def build_phrase_query(self, phrase: Phrase) -> Query:
        if self._is_format_1:
            tokens = format1.analyze_tokens(str(self._settings.analyzer), phrase.text)
            return _build_sequence_query(
                "text", [(token.position, token.text) for token in tokens], phrase.slop
            )
        return combine_queries(
            Occur.Should,
            (
                self._build_proximity_query(field, terms, phrase.slop)
                if phrase.slop and len(terms) > 1
                else _build_sequence_query(field, list(enumerate(terms)), 0)
                for field, terms in text_terms.list_phrase_terms(phrase.text, self._settings)
            ),
        )

    def count_terms(self, text: str) -> Counter[str]:
        """Return the frequency of each term that `text` has in the field `text`, except stop words."""
        if self._is_format_1:
            return Counter(format1.analyze_terms(str(self._settings.analyzer), text))
        return text_terms.count_content_terms(text, self._settings)

    def _list_weighted_terms(self, request: LexicalRequest) -> Sequence[tuple[str, str, float]]:
        if not self._is_format_1:
            return text_terms.list_weighted_terms(request, self._settings)
        terms = request.terms or self.count_terms(request.text)
        return [
            (field, term, weight * count)
            for field, weight in request.weights.items()
            for term, count in terms.items()
        ]

    def _build_proximity_query(self, field: str, terms: list[str], slop: int) -> Query:
        """A match has each adjacent pair within `slop`. tantivy finds those, and each is then verified."""
        pair_queries = [Query.phrase_query(SCHEMA, field, list(pair), slop) for pair in pairwise(terms)]
        ids = [
            document.version.id
            for document in self._iter_documents(combine_queries(Occur.Must, pair_queries))
            if contains_phrase(text_terms.build_text_fields(document, self._settings)[field], terms, slop)
        ]
        verified = Query.const_score_query(Query.term_set_query(SCHEMA, "id", list(ids)), 0.0)
        return combine_queries(Occur.Must, [verified, *pair_queries])

    def _iter_documents(self, query: Query) -> Iterator[StoredDocument]:
        addresses = find_addresses(self._searcher, query)
        # In stored order, so that each compressed block is read once.
        for address in sorted(addresses, key=lambda address: (address.segment_ord, address.doc)):
            yield StoredDocument.from_json(read_record(self._searcher, address))


def combine_queries(occur: Occur, queries: Iterable[Query]) -> Query:
    return Query.boolean_query([(occur, query) for query in queries])


def _build_sequence_query(field: str, terms: Sequence[tuple[int, str]], slop: int) -> Query:
    """`terms` are positions and terms. tantivy rejects a phrase of fewer than two."""
    if len(terms) < 2:
        return combine_queries(Occur.Should, (Query.term_query(SCHEMA, field, term) for _, term in terms))
    return Query.phrase_query(SCHEMA, field, list(terms), slop)


def _build_approximate_query(term: ApproximateTerm) -> Query:
    queries = []
    for field in text_terms.VOCABULARY_FIELDS:
        if term.is_prefix:
            queries.append(Query.fuzzy_term_query(SCHEMA, field, term.word, 0, prefix=True))
        if term.max_edits:
            queries.append(Query.fuzzy_term_query(SCHEMA, field, term.word, term.max_edits))
    return Query.const_score_query(combine_queries(Occur.Should, queries), term.score)


def _apply_boost(query: Query, boost: float) -> Query:
    return query if boost == 1 else Query.boost_query(query, boost)
