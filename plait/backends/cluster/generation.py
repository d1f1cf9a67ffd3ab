"""One generation of an index on a cluster: one engine index, written through an alias of its own."""

import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched, chain
from urllib.parse import quote

import tenacity

from plait.backends.base import DocumentModifier, IndexGeneration
from plait.backends.cluster import mapping
from plait.backends.cluster.bulk import CONFLICT_REASON, create_replaced_error, send_bulk
from plait.backends.cluster.client import ClusterClient, encode_ndjson
from plait.backends.cluster.dialects import Dialect, Json
from plait.backends.cluster.metadata_mapper import MetadataMapper
from plait.backends.cluster.query_dsl import HAS_FILTER_TERMS, build_search_body
from plait.backends.cluster.responses import create_foreign_document_error, parse_response, read_source
from plait.backends.cluster.text_fields import (
    build_statistics_document,
    get_searched_field,
    list_similarities,
)
from plait.backends.cluster.transport import HttpResponse
from plait.backends.documents import DocumentVersion, StoredDocument, parse_document_version
from plait.backends.requests import (
    KnnRequest,
    LexicalRequest,
    QueryDslRequest,
    Request,
    SearchResponse,
    TermStatistics,
)
from plait.backends.settings import Settings
from plait.errors import BackendError, UnavailableError, UnsupportedError

_PAGE_SIZE = 1000
_CONFLICT_TIMEOUT_SECONDS = 30


class ClusterGeneration(IndexGeneration):
    def __init__(self, client: ClusterClient, dialect: Dialect, index_name: str, mappings: Json) -> None:
        self._client = client
        self._dialect = dialect
        self.name = index_name
        self.write_alias = f"{index_name}-write"
        self._alias = mappings["_meta"]["plait"]["name"]
        self.settings = Settings.from_json(mappings["_meta"]["plait"]["settings"])
        self._metadata_mapper = MetadataMapper(client, index_name)
        self._similarities = list_similarities(mappings["properties"], self.settings)

    def execute_requests(self, requests: Sequence[Request]) -> list[SearchResponse]:
        if not requests:
            return []
        searches = [
            (self._build_search_header(request), build_search_body(request, self._dialect, self.settings))
            for request in requests
        ]

        def send_searches() -> list[Json]:
            if len(searches) == 1:
                # Cheaper for the engine than a multi-search of one.
                [(header, body)] = searches
                options = "&".join(f"{name}={value}" for name, value in header.items() if name != "index")
                path = f"/{quote(header['index'], safe='*,')}/_search?{options}"
                responses = [self._client.request_once("POST", path, body)]
            else:
                lines = encode_ndjson(chain.from_iterable(searches))
                responses = self._client.request_once("POST", "/_msearch", lines)["responses"]
            return [require_complete_response(self._client, response) for response in responses]

        responses = self._client.call_with_retry(send_searches)
        return [
            parse_response(request, response) for request, response in zip(requests, responses, strict=True)
        ]

    def get_documents(self, ids: Sequence[str]) -> dict[str, StoredDocument]:
        return {fields["id"]: StoredDocument.from_json(fields) for fields in self._get_sources(ids, "")}

    def get_versions(self, ids: Sequence[str]) -> dict[str, DocumentVersion]:
        sources = self._get_sources(ids, f"&_source_includes={','.join(DocumentVersion._fields)}")
        return {fields["id"]: parse_document_version(fields) for fields in sources}

    def scan_versions(self) -> Iterator[list[DocumentVersion]]:
        for sources in self._scan_sources({"_source": DocumentVersion._fields}):
            yield list(map(parse_document_version, sources))

    def scan_damaged(self) -> Iterator[list[StoredDocument]]:
        for sources in self._scan_sources({"query": {"bool": {"must_not": HAS_FILTER_TERMS}}}):
            yield list(map(StoredDocument.from_json, sources))

    def count_documents(self) -> int:
        return self._request_complete_response("_count", None)["count"]

    def get_term_statistics(self, texts: Sequence[str]) -> list[dict[str, TermStatistics]]:
        field_name = get_searched_field(self.settings)
        options = {"fields": [field_name], "term_statistics": True, "positions": False, "offsets": False}
        # Statistics come from one shard; fixed routing keeps that the same shard. Serverless forbids routing.
        routing = {} if self._dialect.serverless else {"routing": "plait"}
        documents = [
            {"doc": build_statistics_document(text, self.settings), **routing, **options} for text in texts
        ]
        response = self._client.request_with_retry("POST", f"/{self.name}/_mtermvectors", {"docs": documents})
        statistics = []
        for document in response["docs"]:
            if "error" in document:
                raise self._client.create_error(HttpResponse(500, document))
            field = document.get("term_vectors", {}).get(field_name, {})
            document_count = max(field.get("field_statistics", {}).get("doc_count", 0), 1)
            statistics.append(
                {
                    term: TermStatistics(counts["term_freq"], counts.get("doc_freq", 0) / document_count)
                    for term, counts in field.get("terms", {}).items()
                }
            )
        return statistics

    def write_documents(self, documents: Sequence[StoredDocument]) -> dict[str, str]:
        return self._index_documents(documents, preconditions={})

    def modify_documents(self, ids: Sequence[str], modify: DocumentModifier) -> dict[str, str]:
        # Every ID starts as a conflict, so that the first attempt is like any other.
        rejections = dict.fromkeys(ids, CONFLICT_REASON)

        def modify_conflicting_documents() -> bool:
            conflicting_ids = [id for id, reason in rejections.items() if reason == CONFLICT_REASON]
            hits = {hit["_id"]: hit for hit in self._get_hits(conflicting_ids, "")}
            replacements = []
            for id in conflicting_ids:
                del rejections[id]
                document = StoredDocument.from_json(read_source(hits[id])) if id in hits else None
                if replacement := modify(id, document):
                    replacements.append(replacement)
            preconditions = {
                id: {"if_seq_no": hit["_seq_no"], "if_primary_term": hit["_primary_term"]}
                for id, hit in hits.items()
            }
            rejections.update(self._index_documents(replacements, preconditions))
            return CONFLICT_REASON in rejections.values()

        tenacity.Retrying(
            retry=tenacity.retry_if_result(bool),
            wait=tenacity.wait_random_exponential(0.01, max=1),
            stop=tenacity.stop_after_delay(_CONFLICT_TIMEOUT_SECONDS),
            retry_error_callback=lambda state: None,
        )(modify_conflicting_documents)
        return rejections

    def delete_documents(self, ids: Sequence[str]) -> None:
        actions = {id: encode_ndjson([{"delete": {"_id": id}}]) for id in ids}
        if rejections := send_bulk(self._client, self.write_alias, actions):
            id, reason = next(iter(rejections.items()))
            raise BackendError(f"Cannot delete the document {id!r}: {reason}.")

    def commit(self) -> None:
        """Refresh through the write alias, which fails after a rebuild. Acknowledged writes are durable."""
        self.refresh_index(self.write_alias)

    def refresh_index(self, target: str) -> None:
        """Refresh every shard. `target` is this generation's name or one of its aliases."""

        def send_refresh() -> None:
            response = self._client.request_once("POST", f"/{target}/_refresh", accept=[404])
            if response is None:
                raise create_replaced_error()
            if response["_shards"]["failed"] or response["_shards"]["successful"] < self.settings.shards:
                raise UnavailableError(
                    f"Some shards of {self.name!r} could not refresh; check the cluster health and run again."
                )

        if self._dialect.supports_refresh:
            self._client.call_with_retry(send_refresh)

    def save_settings(self, settings: Settings) -> None:
        self._client.request_with_retry(
            "PUT",
            f"/{self.name}/_mapping",
            {"_meta": mapping.build_ownership_metadata(settings, self._alias)},
        )
        self.settings = settings

    def _index_documents(
        self, documents: Sequence[StoredDocument], preconditions: dict[str, Json]
    ) -> dict[str, str]:
        rejections = self._send_documents(documents, preconditions)
        refused_documents = [
            document
            for document in documents
            if rejections.get(document.version.id) not in (None, CONFLICT_REASON)
        ]
        if refused_documents and self.settings.format_version > 1:
            # Another writer may have mapped a key that this one left unmapped at the field limit.
            self._metadata_mapper.reload_fields()
            for document in refused_documents:
                del rejections[document.version.id]
            rejections |= self._send_documents(refused_documents, preconditions)
        return rejections

    def _send_documents(
        self, documents: Sequence[StoredDocument], preconditions: dict[str, Json]
    ) -> dict[str, str]:
        sources = [
            mapping.build_document_source(document, self.settings, self._dialect) for document in documents
        ]
        if self.settings.format_version > 1:
            metadata_fields = self._metadata_mapper.map_batch([document.metadata for document in documents])
            sources = [source | fields for source, fields in zip(sources, metadata_fields, strict=True)]
        actions = {}
        for document, source in zip(documents, sources, strict=True):
            id = document.version.id
            actions[id] = encode_ndjson([{"index": {"_id": id, **preconditions.get(id, {})}}, source])
        return send_bulk(self._client, self.write_alias, actions)

    def _build_search_header(self, request: Request) -> Json:
        if isinstance(request, QueryDslRequest):
            return {"index": request.index or self.name}
        header = {"index": self.name}
        if isinstance(request, LexicalRequest):
            if request.similarity not in self._similarities:
                raise UnsupportedError(
                    f"This index has no {request.similarity}: {self._dialect} requires Painless scripting."
                )
            if self.settings.shards > 1:
                # Otherwise each shard would use its own document frequencies.
                header["search_type"] = "dfs_query_then_fetch"
        # Replicas differ in their deleted documents and graphs, so a query always uses the same ones.
        if isinstance(request, LexicalRequest | KnnRequest):
            key = request.text.encode() if isinstance(request, LexicalRequest) else request.vector.tobytes()
            header["preference"] = f"plait-{zlib.crc32(key)}"
        return header

    def _request_complete_response(self, endpoint: str, body: Json | None) -> Json:
        path = f"/{self.name}/{endpoint}"
        return self._client.call_with_retry(
            lambda: require_complete_response(self._client, self._client.request_once("POST", path, body))
        )

    def _scan_sources(self, search: Json) -> Iterator[list[Json]]:
        # Paging by ID keeps no state on the cluster, so it continues after a restart.
        body: Json = {**search, "size": _PAGE_SIZE, "sort": ["id"], "track_total_hits": False}
        while hits := self._request_complete_response("_search", body)["hits"]["hits"]:
            yield list(map(read_source, hits))
            body["search_after"] = hits[-1]["sort"]
            # Documents without the field `id` sort last with equal keys, so they cannot be paged.
            if body["search_after"] == [None]:
                if len(hits) == _PAGE_SIZE and "query" not in search:
                    raise create_foreign_document_error()
                return

    def _get_sources(self, ids: Sequence[str], options: str) -> Iterator[Json]:
        return map(read_source, self._get_hits(ids, options))

    def _get_hits(self, ids: Sequence[str], options: str) -> Iterator[Json]:
        fields = "docs._id,docs._source,docs._seq_no,docs._primary_term,docs.error,docs.found"
        path = f"/{self.name}/_mget?filter_path={fields}{options}"

        def fetch_page(page: Sequence[str]) -> list[Json]:
            documents = self._client.request_once("POST", path, {"ids": page})["docs"]
            for document in documents:
                if "error" in document:
                    error = self._client.create_error(HttpResponse(404, document))
                    raise error if "index_not_found" in str(document) else UnavailableError(str(error))
            return [document for document in documents if document["found"]]

        # No document has the empty ID, and the engines reject a request for it.
        for page in batched(filter(None, ids), _PAGE_SIZE, strict=False):
            yield from self._client.call_with_retry(partial(fetch_page, page))


def require_complete_response(client: ClusterClient, response: Json) -> Json:
    """Return the search response `response` if it is complete.

    Raises:
        UnavailableError: A shard failed, is missing or timed out.
        BackendError: `response` is an error.
    """
    if "error" in response:
        raise client.create_error(HttpResponse(response.get("status", 500), response))
    shards = response["_shards"]
    if response.get("timed_out") or shards["failed"] or shards["successful"] < shards["total"]:
        raise UnavailableError(
            f"Only {shards['successful']} of {shards['total']} shards responded"
            f"{' in time' if response.get('timed_out') else ''}; check the cluster's health and try again."
        )
    return response
