"""Lexical retrieval: BM25, query likelihood and TF-IDF."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from plait.backends.analysis import format1
from plait.backends.analysis.analyzer import get_analyzer
from plait.backends.analysis.segmentation import SegmentType
from plait.backends.requests import (
    LONG_QUERY_CHARACTERS,
    MAX_CLAUSE_COUNT,
    ApproximateTerm,
    CountRequest,
    LexicalRequest,
    TextMatch,
)
from plait.backends.text_terms import get_language, is_client_analyzed
from plait.errors import InputError, UnsupportedError
from plait.search.field_weights import get_short_field_weights
from plait.search.stages.base import Retriever, Stage, StageContext, is_number
from plait.search.term_matching import TermMatcher

_TEXT_OPTIONS = ("text", "title", "expansions")
_MAX_WEIGHT = 1000
_MAX_WEIGHTED_FIELD_COUNT = 50
#: The lengths from which a word may have one typo, and two.
_TYPO_MIN_CHARACTERS = (4, 8)
_PREFIX_MIN_CHARACTERS = 2
#: Only the last words of a longer query are matched approximately, because each scans the vocabulary.
_MAX_APPROXIMATE_WORD_COUNT = 16
#: The score of an approximate match, as a fraction of its IDF. An exact match gets its BM25 score as well.
_APPROXIMATE_MATCH_WEIGHT = 0.75


@dataclass(frozen=True, kw_only=True, repr=False)
class LexicalRetriever(Retriever):
    """Matches the query's terms in title and text together, with the engine's similarity called `name`."""

    def build_requests(self, context: StageContext, length: int) -> Sequence[LexicalRequest]:
        text, weights = context.parsed_query.text, self.get_field_weights(context)
        if len(text) > LONG_QUERY_CHARACTERS:
            term_count = _count_distinct_terms(text, context)
            if term_count > (max_term_count := MAX_CLAUSE_COUNT // max(len(weights), 1)):
                raise InputError(
                    f"The query has {term_count:,} distinct terms; "
                    f"the maximum for {self.name} is {max_term_count:,}."
                )
        request = LexicalRequest(
            limit=length,
            condition=context.condition,
            text=text,
            weights=weights,
            similarity=self.name,
        )
        return [request]

    def get_field_weights(self, context: StageContext) -> dict[str, float]:
        """Return the weight of each field to search."""
        return {"text": 1.0}


@dataclass(frozen=True, kw_only=True, repr=False)
class Bm25(LexicalRetriever):
    """BM25 as a weighted sum over fields."""

    name: ClassVar[str] = "bm25"
    #: The weight of title and text as one field.
    text: float = 1
    #: The weight of the title alone.
    title: float = 0
    #: The weight of the doc2query expansions. True selects the default weight, and False means 0.
    expansions: float = 0.5
    #: Weights of `id` and of short metadata fields, by name. The others have the weight `text`.
    fields: Mapping[str, float] | None = None
    #: Whether a word also matches with one typo from 4 letters, and with two from 8.
    typos: bool = False
    #: Whether the last word also matches the words that start with it.
    prefix: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.expansions, bool):
            object.__setattr__(self, "expansions", Bm25.expansions if self.expansions else 0.0)
        for option in _TEXT_OPTIONS:
            self._validate_number(option, 0, _MAX_WEIGHT)
        self._validate_fields()
        if not (self.text or self.title or self.expansions or any((self.fields or {}).values())):
            raise InputError("text, title, expansions and fields of bm25 must not all be 0.")
        for option in ("typos", "prefix"):
            if not isinstance(value := getattr(self, option), bool):
                raise InputError(f"{option} of bm25 must be true or false, got {value!r}.")
            if value and not self.text:
                raise InputError(f"{option} of bm25 applies to the text, so text must not be 0.")

    def build_requests(self, context: StageContext, length: int) -> Sequence[LexicalRequest]:
        [request] = super().build_requests(context, length)
        request = replace(request, phrases=context.parsed_query.optional_phrases if self.text else ())
        if context.generation.settings.format_version == 1:
            if self.fields or self.typos or self.prefix:
                raise UnsupportedError(
                    "fields, typos and prefix of bm25 need format 2; upgrade with plait ingest --rebuild."
                )
            return [request]
        weights = {name: weight for name, weight in (self.fields or {}).items() if name not in _TEXT_OPTIONS}
        return [
            replace(
                request,
                short_field_weights=get_short_field_weights(context.generation, weights, self.text),
                approximate_terms=_score_by_idf(self.list_approximate_terms(context), context),
            )
        ]

    def list_approximate_terms(self, context: StageContext) -> list[ApproximateTerm]:
        """Return the query's words that `typos` and `prefix` apply to. A code or a number has no typos."""
        if not (self.typos or self.prefix):
            return []
        analyzer = get_analyzer(get_language(context.generation.settings))
        tokens = list(analyzer.iter_tokens(context.parsed_query.text))
        # "KX-44" is the start of a compound as well as of the word "44".
        last_end = max((token.end for token in tokens), default=0)
        terms = []
        for token in tokens:
            if token.type is SegmentType.PART:
                continue
            has_typos = self.typos and token.is_content_word and token.word.isalpha()
            max_edits = sum(len(token.word) >= length for length in _TYPO_MIN_CHARACTERS) if has_typos else 0
            is_prefix = self.prefix and token.end == last_end and len(token.word) >= _PREFIX_MIN_CHARACTERS
            if max_edits or is_prefix:
                terms.append(ApproximateTerm(token.word, max_edits, is_prefix))
        return list(dict.fromkeys(terms))[-_MAX_APPROXIMATE_WORD_COUNT:]

    def _validate_fields(self) -> None:
        if self.fields is None:
            return
        if not isinstance(self.fields, Mapping) or len(self.fields) > _MAX_WEIGHTED_FIELD_COUNT:
            raise InputError(
                f"fields of bm25 must map up to {_MAX_WEIGHTED_FIELD_COUNT} field names to weights, as in "
                f'fields={{"brand": 2}}, got {ascii(self.fields)[:60]}.'
            )
        for name, weight in self.fields.items():
            if not (is_number(weight) and 0 <= weight <= _MAX_WEIGHT):
                raise InputError(
                    f"The weight of {name!r} in fields of bm25 must be a number from 0 to {_MAX_WEIGHT:,}, "
                    f"got {ascii(weight)[:60]}."
                )
            if name in _TEXT_OPTIONS:
                object.__setattr__(self, name, weight)

    def get_field_weights(self, context: StageContext) -> dict[str, float]:
        weights = {"text": self.text, "title": self.title}
        if context.generation.settings.expansion or not any(weights.values()):
            weights["expansions"] = self.expansions
        return {field: weight for field, weight in weights.items() if weight}


@dataclass(frozen=True, kw_only=True, repr=False)
class QueryLikelihood(LexicalRetriever):
    """Dirichlet smoothing (Zhai and Lafferty 2001) as in Lucene, where no term scores below zero."""

    name: ClassVar[str] = "ql"


@dataclass(frozen=True, kw_only=True, repr=False)
class TfIdf(LexicalRetriever):
    """TF-IDF with length normalization."""

    name: ClassVar[str] = "tfidf"


def create_matcher(context: StageContext, stages: Sequence[Stage]) -> TermMatcher:
    """Return the matcher of every word by which one of `stages` can retrieve a document."""
    terms = [
        term for stage in stages if isinstance(stage, Bm25) for term in stage.list_approximate_terms(context)
    ]
    if not terms:
        return context.matcher
    return TermMatcher(context.parsed_query, get_language(context.generation.settings), terms)


def _count_distinct_terms(text: str, context: StageContext) -> int:
    settings = context.generation.settings
    if is_client_analyzed(settings):
        return len(get_analyzer(get_language(settings)).analyze_query(text).primary)
    return len(set(format1.analyze_terms("standard", text)))


def _score_by_idf(terms: Sequence[ApproximateTerm], context: StageContext) -> tuple[ApproximateTerm, ...]:
    """The backends score no expanded term alike, so each gets BM25's IDF of all the documents it matches."""
    if not terms:
        return ()
    matches = [
        TextMatch(LexicalRequest(limit=0, text="", weights={}, approximate_terms=(term,))) for term in terms
    ]
    requests = [CountRequest(condition=condition) for condition in (None, *matches)]
    document_count, *frequencies = (
        response.total for response in context.generation.execute_requests(requests)
    )
    return tuple(
        term._replace(score=_APPROXIMATE_MATCH_WEIGHT * math.log((document_count + 1) / (frequency + 0.5)))
        for term, frequency in zip(terms, frequencies, strict=True)
        if frequency
    )
