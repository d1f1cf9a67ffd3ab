"""The mapping of the text fields, and the queries on them. No I/O.

`title`, `text` and `expansions` have the engine's analyzer, and serve users' own queries. Plait searches
them in format 1, and with an analyzer that only the engine has. Otherwise it searches the terms under
`TERMS_OBJECT`, which it analyzed itself. Query text is only ever the value of a query, never its syntax.
"""

from collections import Counter, defaultdict

from plait.backends import text_terms
from plait.backends.analysis import format1
from plait.backends.cluster.dialects import Json
from plait.backends.documents import StoredDocument
from plait.backends.requests import LONG_QUERY_CHARACTERS, ApproximateTerm, LexicalRequest, Phrase
from plait.backends.settings import Settings

TERMS_OBJECT = "lexical"


def build_text_properties(settings: Settings, similarities: list[str]) -> Json:
    """Return the mapping of the text fields, with a subfield for each of `similarities` besides BM25."""
    engine_field: Json = {"type": "text", "analyzer": settings.analyzer}
    if isinstance(settings.analyzer, dict):
        engine_field["analyzer"] = "plait"
        if "plait_search" in settings.analyzer["analyzer"]:
            engine_field["search_analyzer"] = "plait_search"
    properties: Json = {
        "title": {**engine_field, "copy_to": "text"},
        "text": engine_field,
        "expansions": {**engine_field, "index_options": "freqs"},
    }
    term_field: Json = {"type": "text", "analyzer": "whitespace"}
    position_field = {**term_field, "position_increment_gap": text_terms.POSITION_GAP}
    term_properties: Json = {
        "fields": position_field,
        "words": {**term_field, "index_options": "docs", "norms": False},
    }
    if text_terms.is_client_analyzed(settings):
        frequency_field = {**term_field, "index_options": "freqs"}
        term_properties |= {"title": frequency_field, "expansions": frequency_field}
        term_properties["text"] = {**position_field, **_build_subfields(term_field, similarities)}
    else:
        properties["text"] = {**engine_field, **_build_subfields(engine_field, similarities)}
    if settings.format_version > 1:
        properties[TERMS_OBJECT] = {"properties": term_properties}
    return properties


def list_similarities(properties: Json, settings: Settings) -> set[str]:
    """Return the similarities of a generation whose mapping has `properties`."""
    if text_terms.is_client_analyzed(settings):
        properties = properties[TERMS_OBJECT]["properties"]
    return {"bm25", *properties["text"]["fields"]}


def build_text_source(document: StoredDocument, settings: Settings) -> Json:
    """Return the fields to add to the source of `document`."""
    if settings.format_version == 1:
        return {}
    return {TERMS_OBJECT: text_terms.build_text_fields(document, settings)}


def get_searched_field(settings: Settings) -> str:
    """Return the field in which Plait searches title and text."""
    return f"{TERMS_OBJECT}.text" if text_terms.is_client_analyzed(settings) else "text"


def build_statistics_document(text: str, settings: Settings) -> Json:
    """Return an artificial document with the terms of `text` in the field of `get_searched_field`."""
    if not text_terms.is_client_analyzed(settings):
        return {"text": text}
    return {TERMS_OBJECT: {"text": " ".join(text_terms.count_content_terms(text, settings).elements())}}


def build_lexical_query(request: LexicalRequest, settings: Settings) -> Json:
    """Return the query that scores `request`, without its condition."""
    suffix = "" if request.similarity == "bm25" else f".{request.similarity}"
    clauses = [] if text_terms.is_client_analyzed(settings) else _build_engine_clauses(request, suffix)
    if settings.format_version > 1:
        groups = defaultdict(list)
        for field, term, weight in text_terms.list_weighted_terms(request, settings):
            groups[f"{TERMS_OBJECT}.{field}{suffix}", weight].append(term)
        clauses += [_build_match(field, " ".join(terms), weight) for (field, weight), terms in groups.items()]
    clauses += [build_phrase_query(phrase, settings) for phrase in request.phrases]
    clauses += [_build_approximate_query(term, settings) for term in request.approximate_terms]
    return build_disjunction(clauses)


def build_phrase_query(phrase: Phrase, settings: Settings) -> Json:
    texts = [] if text_terms.is_client_analyzed(settings) else [("text", phrase.text)]
    if settings.format_version > 1:
        phrases = text_terms.list_phrase_terms(phrase.text, settings)
        texts += [(f"{TERMS_OBJECT}.{field}", " ".join(terms)) for field, terms in phrases]
    return build_disjunction(
        [{"match_phrase": {field: {"query": text, "slop": phrase.slop}}} for field, text in texts]
    )


def build_disjunction(clauses: list[Json]) -> Json:
    if not clauses:
        return {"match_none": {}}
    return clauses[0] if len(clauses) == 1 else {"bool": {"should": clauses, "minimum_should_match": 1}}


def _build_subfields(field: Json, similarities: list[str]) -> Json:
    return {
        "fields": {name: {**field, "index_options": "freqs", "similarity": name} for name in similarities}
    }


def _build_engine_clauses(request: LexicalRequest, suffix: str) -> list[Json]:
    clauses: list[Json] = []
    for field_name, weight in request.weights.items():
        field = field_name + suffix
        if request.terms:
            boosts = ((term, weight * term_weight) for term, term_weight in request.terms.items())
            clauses += [{"term": {field: {"value": term, "boost": boost}}} for term, boost in boosts]
        else:
            groups = _group_by_frequency(request.text).items()
            clauses += [_build_match(field, text, weight * frequency) for frequency, text in groups]
    return clauses


def _build_match(field: str, text: str, boost: float) -> Json:
    return {"match": {field: {"query": text, "boost": boost}}}


def _build_approximate_query(term: ApproximateTerm, settings: Settings) -> Json:
    fields = [f"{TERMS_OBJECT}.{field}" for field in text_terms.VOCABULARY_FIELDS]
    clauses: list[Json] = []
    for field in dict.fromkeys([get_searched_field(settings), *fields]):
        if term.is_prefix:
            clauses.append({"prefix": {field: term.word}})
        if term.max_edits:
            # The default rewrite would keep only the 50 closest terms.
            options = {"value": term.word, "fuzziness": term.max_edits, "rewrite": "constant_score"}
            clauses.append({"fuzzy": {field: options}})
    return {"constant_score": {"filter": build_disjunction(clauses), "boost": term.score}}


def _group_by_frequency(text: str) -> dict[int, str]:
    """Group the distinct words of a long `text` by frequency, because the engines limit the clause count."""
    if len(text) <= LONG_QUERY_CHARACTERS:
        return {1: text}
    groups = defaultdict(list)
    for word, frequency in Counter(format1.analyze_terms("standard", text)).items():
        groups[frequency].append(word)
    return {frequency: " ".join(words) for frequency, words in groups.items()}
