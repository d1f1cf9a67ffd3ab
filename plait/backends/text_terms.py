"""The terms that format 2 indexes for a document, and those that a request searches.

| Field | Terms |
|---|---|
| `text` | Title and text, with positions. Published BM25 figures treat the two as one field. |
| `title`, `expansions` | Those alone |
| `fields` | The ID and the short metadata fields, with positions; and each again, qualified by its field |
| `words` | The unstemmed words of `text` and `fields`, where they differ from their stems |
"""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from plait.backends.analysis.analyzer import AnalyzedText, Analyzer, get_analyzer
from plait.backends.analysis.languages import ANALYZERS
from plait.backends.codes import is_row_number
from plait.backends.documents import StoredDocument
from plait.backends.requests import MAX_CLAUSE_COUNT, LexicalRequest
from plait.backends.settings import Settings
from plait.backends.short_fields import iter_short_texts

ID_FIELD = "id"
#: The fields that prefix and fuzzy matching search.
VOCABULARY_FIELDS = ("text", "words", "fields")
#: The distance between the values of a field, within which a phrase's slop would reach the next value.
POSITION_GAP = 100
_UUID_PATTERN = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


class WeightedTerm(NamedTuple):
    field: str
    term: str
    weight: float


def is_client_analyzed(settings: Settings) -> bool:
    """Return whether Plait analyzes title and text, rather than the backend's own analyzer."""
    return settings.format_version > 1 and settings.analyzer in ANALYZERS


def get_language(settings: Settings) -> str:
    """Return the client-side analyzer that is closest to the index's."""
    return str(settings.analyzer) if settings.analyzer in ANALYZERS else "standard"


def build_text_fields(document: StoredDocument, settings: Settings) -> dict[str, list[str]]:
    """Return the values of each non-empty field in format 2. A value is terms separated by spaces."""
    analyzer = get_analyzer(get_language(settings))
    values, words = _build_short_field_values(document, analyzer)
    fields = {"fields": values}
    if is_client_analyzed(settings):
        text = analyzer.analyze_document(document.get_readable_text())
        fields["text"] = _list_values(text)
        words += text.inflected_words
        if document.title:
            title = analyzer.analyze_document(document.title)
            fields["title"] = [" ".join(title.list_terms())]
            fields["text"] += _list_values(title)
            words += title.inflected_words
        if document.expansions:
            expansions = analyzer.analyze_document(" ".join(document.expansions))
            fields["expansions"] = [" ".join(expansions.list_terms())]
    fields["words"] = [" ".join(dict.fromkeys(words))]
    return {name: values for name, values in fields.items() if any(values)}


def list_weighted_terms(request: LexicalRequest, settings: Settings) -> list[WeightedTerm]:
    """Return the terms to score in the fields of `build_text_fields`.

    Beyond `MAX_CLAUSE_COUNT`, the variants and the short fields are omitted.
    """
    primary, variants = get_analyzer(get_language(settings)).analyze_query(request.text)
    text_weights = request.weights if is_client_analyzed(settings) else {}
    term_groups: list[Mapping[str, float]] = [request.terms] if request.terms else [primary, variants]
    terms = [
        WeightedTerm(field, term, weight * term_weight)
        for term_weights in term_groups
        for field, weight in text_weights.items()
        for term, term_weight in term_weights.items()
    ]
    terms += [
        WeightedTerm("fields", term if path is None else _qualify_term(path, term), weight * count)
        for path, weight in request.short_field_weights.items()
        for term, count in (primary + variants).items()
    ]
    return terms[:MAX_CLAUSE_COUNT]


def list_phrase_terms(text: str, settings: Settings) -> list[tuple[str, list[str]]]:
    """Return each field of `build_text_fields` that may contain the phrase `text`, with its terms."""
    terms = get_analyzer(get_language(settings)).analyze_phrase(text)
    if not terms:
        return []
    phrases = [("text", terms)] if is_client_analyzed(settings) else []
    phrases.append(("fields", terms))
    if len(terms) > 1:
        phrases.append(("fields", [_qualify_term(ID_FIELD, term) for term in terms]))
    return phrases


def count_content_terms(text: str, settings: Settings) -> Counter[str]:
    """Return the frequency of each term of `text` other than a stop word, whose term is in upper case."""
    terms = get_analyzer(get_language(settings)).analyze_phrase(text)
    return Counter(term for term in terms if not term.isupper())


def analyze_id(id: str, analyzer: Analyzer) -> list[str]:
    """Return the terms by which a query finds `id`. A row number is none, alone or as in "doc-12"."""
    if _UUID_PATTERN.fullmatch(id):
        id = id.replace("-", "")
    terms = analyzer.analyze_document(id).list_terms()
    return [term for term in terms if len(term) > 1 and not is_row_number(term)]


def _build_short_field_values(document: StoredDocument, analyzer: Analyzer) -> tuple[list[str], list[str]]:
    """Return the values of the field `fields`, and their inflected words."""
    values: list[str] = []
    words: list[str] = []
    id = document.version.id
    if not is_row_number(id) and (id_terms := analyze_id(id, analyzer)):
        analyzed = analyzer.analyze_document(id)
        values += [*id_terms, _qualify_terms(ID_FIELD, analyzed.list_terms())]
        words += analyzed.inflected_words
    for path, text in iter_short_texts(document.metadata):
        analyzed = analyzer.analyze_document(text)
        values += [*_list_values(analyzed), _qualify_terms(path, analyzed.list_terms())]
        words += analyzed.inflected_words
    return values, words


def _list_values(analyzed: AnalyzedText) -> list[str]:
    """Each variant is a value of its own, so that two variants never form a phrase."""
    return [analyzed.sequence, *analyzed.variants]


def _qualify_terms(path: str, terms: Iterable[str]) -> str:
    return " ".join([_qualify_term(path, term) for term in terms])


def _qualify_term(path: str, term: str) -> str:
    return _get_qualifier(path) + term


@lru_cache(maxsize=4096)
def _get_qualifier(path: str) -> str:
    """No term starts with "@". The digest gives any path a short qualifier without whitespace."""
    return f"@{zlib.crc32(path.encode()):08x}:"
