"""Parses search responses. No I/O."""

from plait.backends.cluster.dialects import Json, convert_score_to_inner_product
from plait.backends.documents import DocumentVersion, StoredDocument
from plait.backends.requests import (
    CountRequest,
    KnnRequest,
    QueryDslRequest,
    Request,
    SearchResponse,
    TermCountRequest,
)
from plait.errors import BackendError

#: The value of each field that a write by another tool omitted.
_EMPTY_SOURCE = StoredDocument(DocumentVersion("", "", "", "", 0), "", "", {}, []).to_json()


def read_source(hit: Json) -> Json:
    fields = {name: value for name, value in hit.get("_source", {}).items() if value is not None}
    return {**_EMPTY_SOURCE, **fields, "id": hit["_id"]}


def create_foreign_document_error() -> BackendError:
    return BackendError("The index has documents that Plait did not write; ingest a source to repair them.")


def parse_response(request: Request, response: Json) -> SearchResponse:
    if isinstance(request, CountRequest):
        return SearchResponse([], {}, total=response["hits"]["total"]["value"])
    if isinstance(request, TermCountRequest):
        buckets = response["aggregations"]["terms"]["buckets"]
        return SearchResponse([], {}, [(bucket["key"], bucket["doc_count"]) for bucket in buckets])
    hits = response["hits"]["hits"]
    if isinstance(request, QueryDslRequest):
        # A query that sorts by a field has no scores, so the negated rank preserves its order.
        is_sorted_by_field = "sort" in request.body
        return SearchResponse(
            [(hit["_id"], -rank if is_sorted_by_field else hit["_score"]) for rank, hit in enumerate(hits)],
            {},
        )
    scored_ids = [(hit["sort"][1], hit["sort"][0]) for hit in hits]
    if any(id is None for id, _ in scored_ids):
        raise create_foreign_document_error()
    if isinstance(request, KnnRequest):
        scored_ids = [(id, convert_score_to_inner_product(score)) for id, score in scored_ids]
    documents = [StoredDocument.from_json(read_source(hit)) for hit in hits] if request.with_documents else []
    return SearchResponse(scored_ids, {document.version.id: document for document in documents})
