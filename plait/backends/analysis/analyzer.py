"""Turns text into terms. Format 2 indexes store these terms, so a change here needs a new format."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

import tantivy

from plait.backends.analysis.languages import build_filter_chain, create_stem_filters, create_stop_filters
from plait.backends.analysis.normalization import normalize_text, remove_accents
from plait.backends.analysis.segmentation import SegmentType, iter_segments, split_ideographs
from plait.utils.fork import ProcessLocal

#: Words are truncated to this length, because the engines' whitespace analyzer splits at 255 UTF-16 units.
_MAX_WORD_CHARACTERS = 100
_MAX_CACHED_CHUNK_CHARACTERS = 40
_MAX_CACHE_SIZE = 300_000
#: At either end of a chunk these change no term, so "rain," shares the cache entry of "rain".
_EDGE_PUNCTUATION = '.,;:!?()[]"'
_PLAIN_WORD_PATTERN = re.compile(rf"[A-Za-z][a-z]{{0,{_MAX_WORD_CHARACTERS - 1}}}|[0-9]{{1,20}}")
_ACRONYM_SUFFIX = "^"
#: In capitals these are boolean operators from another query syntax, not acronyms.
_OPERATORS = frozenset({"AND", "OR", "NOT"})


class Token(NamedTuple):
    """A segment of text, with its offsets in the original."""

    type: SegmentType
    start: int
    end: int
    #: In lower case and without accents, but not stemmed.
    word: str
    #: The stem of `word`. A stop word is in upper case instead, so that "will" is not a form of "willing".
    term: str
    #: Other terms for the same segment.
    alternatives: tuple[str, ...]
    is_stop_word: bool

    @property
    def has_position(self) -> bool:
        return self.type in (SegmentType.WORD, SegmentType.ELISION)

    @property
    def is_content_word(self) -> bool:
        return self.type is SegmentType.WORD and not self.is_stop_word


class AnalyzedText(NamedTuple):
    """The terms of a document's text."""

    #: One term for each word, in order and separated by spaces.
    sequence: str
    #: The terms without a position: compounds, parts and alternatives.
    variants: tuple[str, ...]
    #: The words that differ from their stems, for prefix and fuzzy matching.
    inflected_words: tuple[str, ...]

    def list_terms(self) -> list[str]:
        return [*self.sequence.split(), *self.variants]


class QueryTerms(NamedTuple):
    """The frequency of each term that a query scores."""

    primary: Counter[str]
    #: Compounds and alternatives, which a query that is too long for the engines can do without.
    variants: Counter[str]


#: The fields of `AnalyzedText`, as a plain tuple, which the garbage collector stops tracking.
type _ChunkTerms = tuple[str, tuple[str, ...], tuple[str, ...]]


class _ChunkCache(dict[str, _ChunkTerms]):
    """By whitespace-delimited chunk. There is a lookup per word, and `lru_cache`'s costs much more."""

    def __init__(self, analyze_chunk: Callable[[str], _ChunkTerms]) -> None:
        self._analyze_chunk = analyze_chunk

    def __missing__(self, chunk: str) -> _ChunkTerms:
        stripped = chunk.strip(_EDGE_PUNCTUATION)
        analyzed = self._analyze_chunk(chunk) if stripped == chunk else self[stripped]
        if len(chunk) <= _MAX_CACHED_CHUNK_CHARACTERS:
            if len(self) >= _MAX_CACHE_SIZE:
                self.clear()
            self[chunk] = analyzed
        return analyzed


class Analyzer:
    """The analyzer of one language. Thread-safe."""

    def __init__(self, language: str) -> None:
        self._stop_filter = build_filter_chain(tantivy.Tokenizer.raw(), create_stop_filters(language))
        self._stemmer = build_filter_chain(tantivy.Tokenizer.raw(), create_stem_filters(language))
        self._ascii_folder = build_filter_chain(tantivy.Tokenizer.raw(), [tantivy.Filter.ascii_fold()])
        self._cache = _ChunkCache(self._analyze_chunk)

    def analyze_document(self, text: str) -> AnalyzedText:
        """Return the terms to index for `text`."""
        return AnalyzedText(*self._join_chunks(text.split()))

    def analyze_phrase(self, text: str) -> list[str]:
        """Return the terms that a document must have in sequence to contain `text`."""
        return self.analyze_document(text).sequence.split()

    def analyze_query(self, text: str) -> QueryTerms:
        """Return the terms of the query `text`. Stop words count only if it has no other word."""
        words: list[str] = []
        tokens: list[Token] = []
        for chunk in text.split():
            sequence, chunk_variants, _ = self._cache[chunk]
            if chunk_variants or not chunk.isascii():
                tokens += self.iter_tokens(chunk)
            else:
                # The cached terms suffice: they are words, and in upper case if they are stop words.
                words += sequence.split()
        tokens = [token for token in tokens if token.type is not SegmentType.PART]
        primary = Counter(
            [word for word in words if not word.isupper()]
            + [token.term for token in tokens if token.is_content_word]
        )
        if not primary:
            words = self.analyze_phrase(text)
            return QueryTerms(Counter(words), Counter(word.upper() + _ACRONYM_SUFFIX for word in words))
        variants = Counter(token.term for token in tokens if token.type is SegmentType.COMPOUND)
        has_lower_case = not text.isupper()
        for token in tokens:
            if not token.is_stop_word or (has_lower_case and token.term not in _OPERATORS):
                variants.update(token.alternatives)
        return QueryTerms(primary, variants)

    def iter_tokens(self, text: str) -> Iterator[Token]:
        """Yield the tokens of `text`; those with a position are in order."""
        normalized, starts, ends = normalize_text(text)
        for segment in iter_segments(normalized):
            span = starts[segment.start], ends[segment.end - 1]
            token = self._create_token(segment.text[:_MAX_WORD_CHARACTERS], segment.type, *span)
            if token and (token.has_position or not token.is_stop_word):
                yield token

    def _join_chunks(self, texts: list[str]) -> _ChunkTerms:
        chunks = list(map(self._cache.__getitem__, texts))
        return (
            " ".join(filter(None, map(itemgetter(0), chunks))),
            tuple(chain.from_iterable(filter(None, map(itemgetter(1), chunks)))),
            tuple(chain.from_iterable(filter(None, map(itemgetter(2), chunks)))),
        )

    def _analyze_chunk(self, chunk: str) -> _ChunkTerms:
        if _PLAIN_WORD_PATTERN.fullmatch(chunk):
            # Most chunks are one word, which needs no normalization or segmentation.
            word = chunk.lower()
            if chunk != word:
                return self._cache[word]
            if self._stop_filter.analyze(word):
                term = self._stem_word(word)
                return term, (), () if term == word else (word,)
        elif not chunk.isascii() and len(pieces := split_ideographs(chunk)) > 1:
            # CJK text has no spaces, so only its characters repeat often enough to cache.
            return self._join_chunks(pieces)
        tokens = list(self.iter_tokens(chunk))
        variants = [token.term for token in tokens if not token.has_position]
        return (
            " ".join([token.term for token in tokens if token.has_position]),
            (*variants, *[term for token in tokens for term in token.alternatives]),
            tuple([token.word for token in tokens if token.word != token.term and not token.is_stop_word]),
        )

    def _create_token(self, text: str, segment_type: SegmentType, start: int, end: int) -> Token | None:
        accented_word = text.casefold()
        if not (word := self._fold_accents(accented_word)):
            return None
        alternatives: tuple[str, ...] = ()
        if is_stop_word := not self._stop_filter.analyze(word):
            term = word.upper()
            if len(text) > 1 and text.isupper():
                alternatives = (term + _ACRONYM_SUFFIX,)
        else:
            term = self._stem_word(word)
            if accented_word != word:
                is_stop_word = not self._stop_filter.analyze(accented_word)
                # The stemmers recognize some suffixes only by their accents.
                accented_term = self._fold_accents(self._stem_word(accented_word))
                if not is_stop_word and accented_term not in ("", term):
                    alternatives = (accented_term,)
        return Token(segment_type, start, end, word, term, alternatives, is_stop_word)

    def _fold_accents(self, word: str) -> str:
        if word.isascii():
            return word
        return "".join(self._ascii_folder.analyze(remove_accents(word))).lower()[:_MAX_WORD_CHARACTERS]

    def _stem_word(self, word: str) -> str:
        return "".join(self._stemmer.analyze(word)) or word


#: tantivy's filters have mutable state, which another thread may be using at a fork.
_analyzers: ProcessLocal[dict[str, Analyzer]] = ProcessLocal(dict)


def get_analyzer(language: str) -> Analyzer:
    """Return this process's analyzer for `language`, one of `ANALYZERS`."""
    analyzers = _analyzers.get()
    if language not in analyzers:
        analyzers[language] = Analyzer(language)
    return analyzers[language]
