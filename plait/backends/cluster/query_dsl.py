"""Builds search bodies. No I/O."""

from plait.backends.cluster.dialects import DOCUMENT_TERM, Dialect, Json
from plait.backends.cluster.text_fields import build_disjunction, build_lexical_query, build_phrase_query
from plait.backends.requests import (
    AllOf,
    AnyId,
    AnyOf,
    AnyTerm,
    Condition,
    CountRequest,
    KnnRequest,
    LexicalRequest,
    Not,
    Phrase,
    QueryDslRequest,
    Request,
    TermCountRequest,
    TermRange,
    TextMatch,
)
from plait.backends.settings import Settings

#: trec_eval's order. The sort values also return each ID without reading stored fields.
_SORT_ORDER = [{"_score": "desc"}, {"id": "desc"}]
HAS_FILTER_TERMS = {"term": {"filters": DOCUMENT_TERM}}
_TERM_ORDERS: Json = {
    "count": [{"_count": "desc"}, {"_key": "asc"}],
    "ascending": {"_key": "asc"},
    "descending": {"_key": "desc"},
}
#: Above the number of distinct terms in any shard. The engines allocate only for the terms that exist.
_UNLIMITED_SHARD_SIZE = 2**30


def build_search_body(request: Request, dialect: Dialect, settings: Settings) -> Json:
    """Return the `_search` body for `request`, in the dialect of `engine`."""
    if isinstance(request, QueryDslRequest):
        return {**request.body, "from": 0, "size": request.limit, "_source": False}
    filter = None if request.condition is None else _build_condition_query(request.condition, settings)
    if isinstance(request, CountRequest | TermCountRequest):
        return _build_count_body(request, filter)
    if isinstance(request, KnnRequest):
        body = dialect.build_knn_search(request, filter)
    else:
        query = (
            build_lexical_query(request, settings)
            if isinstance(request, LexicalRequest)
            else {"match_all": {}}
        )
        body = {"query": {"bool": {"must": query, "filter": filter}} if filter else query}
    body |= {"size": request.limit, "sort": _SORT_ORDER, "track_total_hits": False}
    return body if request.with_documents else body | {"_source": False, "stored_fields": "_none_"}


def _build_count_body(request: CountRequest | TermCountRequest, filter: Json | None) -> Json:
    body: Json = {"size": 0, "query": {"bool": {"filter": filter or []}}}
    if isinstance(request, CountRequest):
        return body | {"track_total_hits": True}
    terms = {
        "field": "filters",
        # In Lucene's regular expressions, a quoted string is literal.
        "include": f'"{request.prefix}".*',
        "order": _TERM_ORDERS[request.order],
        "size": request.limit,
        # Counts are exact only if no shard omits a term of the result, which in count order can be any term.
        "shard_size": _UNLIMITED_SHARD_SIZE if request.order == "count" else request.limit,
    }
    return body | {"track_total_hits": False, "aggs": {"terms": {"terms": terms}}}


def _build_condition_query(condition: Condition, settings: Settings) -> Json:
    match condition:
        case AnyTerm(terms):
            return {"terms": {"filters": terms}}
        case AnyId(ids):
            return {"terms": {"id": ids}}
        case TermRange(low, high):
            return {"range": {"filters": {"gte": low, "lt": high}}}
        case Phrase():
            return build_phrase_query(condition, settings)
        case TextMatch(request):
            return build_lexical_query(request, settings)
        case AllOf(parts):
            return {"bool": {"filter": [_build_condition_query(part, settings) for part in parts]}}
        case AnyOf(parts):
            return build_disjunction([_build_condition_query(part, settings) for part in parts])
        case Not(part):
            # A document that lost its terms in the engine's update API would match every negation.
            return {"bool": {"filter": HAS_FILTER_TERMS, "must_not": _build_condition_query(part, settings)}}
