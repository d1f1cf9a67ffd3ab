"""Translates requests and conditions to tantivy queries."""

import tantivy
from tantivy import Occur, Query

from plait.backends.embedded.schema import SCHEMA
from plait.backends.embedded.text_queries import TextQueryBuilder, combine_queries
from plait.backends.requests import (
    AllOf,
    AnyId,
    AnyOf,
    AnyTerm,
    Condition,
    LexicalRequest,
    Not,
    Phrase,
    TermRange,
    TextMatch,
)

_PARSER = tantivy.Index(SCHEMA)


def build_lexical_query(request: LexicalRequest, text_queries: TextQueryBuilder) -> Query:
    query = text_queries.build_lexical_query(request)
    if request.condition is None:
        return query
    filter_query = Query.const_score_query(build_condition_query(request.condition, text_queries), 0.0)
    return combine_queries(Occur.Must, [query, filter_query])


def build_condition_query(condition: Condition | None, text_queries: TextQueryBuilder) -> Query:
    match condition:
        case None | AllOf(()):
            return Query.all_query()
        case AnyTerm(terms):
            return Query.term_set_query(SCHEMA, "filters", list(terms))
        case AnyId(ids):
            return Query.term_set_query(SCHEMA, "id", list(ids))
        case TermRange(low, high):
            # tantivy's bindings offer ranges over text only through the query parser.
            return _PARSER.parse_query(f"filters:[{low} TO {high}}}")
        case Phrase():
            return text_queries.build_phrase_query(condition)
        case TextMatch(request):
            return text_queries.build_lexical_query(request)
        case AllOf(parts) | AnyOf(parts):
            occur = Occur.Must if isinstance(condition, AllOf) else Occur.Should
            return combine_queries(occur, (build_condition_query(part, text_queries) for part in parts))
        case Not(part):
            return Query.all_query().and_must_not_match(build_condition_query(part, text_queries))
