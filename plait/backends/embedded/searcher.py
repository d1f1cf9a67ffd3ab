"""Reads one commit of an embedded index."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import tantivy

from plait.backends.documents import StoredDocument
from plait.backends.embedded.queries import build_condition_query, build_lexical_query
from plait.backends.embedded.records import count_matches, find_addresses, read_record
from plait.backends.embedded.text_queries import TextQueryBuilder
from plait.backends.embedded.vectors import VectorFile, VectorMapping
from plait.backends.requests import (
    AnyId,
    Condition,
    CountRequest,
    FilterRequest,
    KnnRequest,
    LexicalRequest,
    Request,
    SearchResponse,
    TermCountRequest,
)
from plait.backends.settings import Settings
from plait.errors import UnsupportedError

type ScoredIds = list[tuple[str, float]]
#: How many evenly spaced candidates a dense search compares with their records, besides its hits.
_SAMPLE_SIZE = 64
#: Random bytes read as float32 score far above this in magnitude.
_MAX_PLAUSIBLE_SCORE = 1e12
#: With more hits than this tied at the cutoff score, their IDs come from the fast field.
_MAX_STORED_ID_READS = 1000


class _Candidates(NamedTuple):
    """The documents that a dense search scores."""

    addresses: list[tantivy.DocAddress]
    #: Each document's first row and end row (exclusive) in the vector file.
    bounds: np.ndarray
    #: The rows of all the documents, concatenated.
    rows: np.ndarray
    #: The index in `rows` at which each document starts.
    offsets: np.ndarray
    #: The number of rows that the vector file must have.
    min_row_count: int


class Snapshot:
    """Searches the commit that `searcher` has open. Thread-safe."""

    def __init__(self, searcher: tantivy.Searcher, vectors: VectorFile, settings: Settings) -> None:
        self.searcher = searcher
        self._vectors = vectors
        self._mapping: VectorMapping | None = None
        self._settings = settings
        self.text_queries = TextQueryBuilder(searcher, settings)

    def execute_request(self, request: Request) -> SearchResponse:
        match request:
            case LexicalRequest():
                return SearchResponse(self._search_lexical(request), {})
            case KnnRequest():
                return SearchResponse(self._search_dense(request), {})
            case FilterRequest():
                return SearchResponse([(id, 0.0) for id in self._find_ids(request)], {})
            case CountRequest():
                return SearchResponse(
                    [], {}, total=count_matches(self.searcher, self._build_query(request.condition))
                )
            case TermCountRequest():
                return SearchResponse([], {}, self._count_terms(request))
        raise UnsupportedError("The embedded backend has no dsl: it requires Elasticsearch or OpenSearch.")

    def read_records(self, ids: Sequence[str] | None) -> Iterator[dict[str, Any]]:
        """Yield the JSON form of the documents in `ids`, or of all documents if it is None."""
        if ids is None:
            return map(self._read_record, self._find_addresses(None))
        return map(self._read_record, self._find_addresses(AnyId(tuple(ids)), len(ids)))

    def count_referenced_rows(self) -> int:
        """Return the number of rows that the vector file must have."""
        hits = self.searcher.search(
            tantivy.Query.all_query(), 1, count=False, order_by_field="first_row"
        ).hits
        return int(self._get_bounds([address for _, address in hits]).max(initial=0))

    def read_stored_vectors(self, start_row: int) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the first row and stored vectors of each document ending after `start_row`, in order."""
        addresses, bounds, *_ = self._all_candidates
        for index in np.argsort(bounds[:, 0]):
            if bounds[index, 1] > start_row:
                document = StoredDocument.from_json(self._read_record(addresses[index]))
                yield int(bounds[index, 0]), document.unpack_vectors(self._vectors.dimension)

    def _build_query(self, condition: Condition | None) -> tantivy.Query:
        return build_condition_query(condition, self.text_queries)

    def _find_ids(self, request: FilterRequest) -> list[str]:
        if not request.sort_by_id:
            return list(map(self._read_id, self._find_addresses(request.condition, request.limit)))
        query = self._build_query(request.condition)
        if self._settings.format_version == 1:
            # `id` is no fast field. The term dictionary is cheaper to read than the stored documents.
            ids = (id for id, _ in self.searcher.terms_with_prefix("id", "", query))
            return sorted(ids, reverse=True)[: request.limit]
        hits = self.searcher.search(query, request.limit, count=False, order_by_field="id").hits
        return [id for id, _ in hits]

    def _count_terms(self, request: TermCountRequest) -> list[tuple[str, int]]:
        query = self._build_query(request.condition)
        if request.order == "count":
            # Unlike the terms aggregation, it truncates no segment's counts and orders ties by term.
            return self.searcher.terms_with_prefix("filters", request.prefix, query, request.limit)
        terms = {
            "field": "filters",
            "include": f"{re.escape(request.prefix)}(?s:.*)",
            "order": {"_key": "asc" if request.order == "ascending" else "desc"},
            "size": request.limit,
            "segment_size": request.limit,
        }
        buckets = self.searcher.aggregate(query, {"terms": {"terms": terms}})["terms"]["buckets"]
        return [(bucket["key"], bucket["doc_count"]) for bucket in buckets]

    def _search_lexical(self, request: LexicalRequest) -> ScoredIds:
        query = build_lexical_query(request, self.text_queries)
        fetch_count = request.limit + 8
        # Fetch more while documents tied at the cutoff score may lie beyond the fetched hits.
        while len(hits := self.searcher.search(query, fetch_count, count=False).hits) == fetch_count:
            if hits[-1][0] < hits[request.limit - 1][0]:
                break
            fetch_count *= 4
        cutoff_score = hits[min(request.limit, len(hits)) - 1][0] if hits else 0.0
        scored_ids = [(self._read_id(address), score) for score, address in hits if score > cutoff_score]
        tied_addresses = [address for score, address in hits if score == cutoff_score]
        tied_ids = self._find_highest_ids(query, tied_addresses, request.limit - len(scored_ids))
        return _select_top(scored_ids + [(id, cutoff_score) for id in tied_ids], request.limit)

    def _find_highest_ids(
        self, query: tantivy.Query, addresses: list[tantivy.DocAddress], count: int
    ) -> list[str]:
        """Return at least the `count` highest IDs at `addresses`, which are hits of `query`."""
        if len(addresses) > max(count, _MAX_STORED_ID_READS) and self._settings.format_version > 1:
            keys = {(address.segment_ord, address.doc) for address in addresses}
            fetch_count = 4 * count
            # Beyond this, reading the stored documents is cheaper than scanning the hits in ID order.
            while fetch_count < len(addresses):
                hits = self.searcher.search(query, fetch_count, count=False, order_by_field="id").hits
                ids = [id for id, address in hits if (address.segment_ord, address.doc) in keys]
                if len(ids) >= count:
                    return ids
                fetch_count *= 4
        return list(map(self._read_id, addresses))

    def _search_dense(self, request: KnnRequest) -> ScoredIds:
        condition = request.condition
        candidates = self._all_candidates if condition is None else self._find_candidates(condition)
        addresses, _, rows, offsets, row_count = candidates
        if not addresses:
            return []
        mapping = self._mapping = self._vectors.map_rows(row_count, self._mapping)
        matrix = mapping.matrix[:row_count]
        # vecdot scores each row separately, so equal vectors tie exactly, and it starts no BLAS threads.
        with np.errstate(all="ignore"):  # Corrupt rows overflow, and are reported below.
            if len(rows) < row_count // 8:
                row_scores = np.vecdot(matrix[rows], request.vector)
            else:
                row_scores = np.vecdot(matrix, request.vector)[rows]
            scores = row_scores if len(rows) == len(addresses) else np.maximum.reduceat(row_scores, offsets)

        # A zeroed or overwritten row would drop its document from the hits, so checking hits is not enough.
        zero_scored = np.flatnonzero(row_scores == 0)
        zeroed = zero_scored[~matrix[rows[zero_scored]].any(axis=1)]
        implausible = np.flatnonzero(~(np.abs(row_scores) < _MAX_PLAUSIBLE_SCORE))
        suspects = np.searchsorted(offsets, np.concatenate([zeroed, implausible]), side="right") - 1
        sample = np.arange(0, len(addresses), -(-len(addresses) // _SAMPLE_SIZE))
        self._read_verified_ids(mapping, candidates, np.concatenate([sample, suspects]))

        limit = min(request.limit, len(scores))
        top_indexes = np.flatnonzero(scores >= np.partition(scores, -limit)[-limit])
        ids = self._read_verified_ids(mapping, candidates, top_indexes)
        return _select_top(list(zip(ids, scores[top_indexes].tolist(), strict=True)), limit)

    def _read_verified_ids(
        self, mapping: VectorMapping, candidates: _Candidates, indexes: np.ndarray
    ) -> list[str]:
        """Return the IDs of the candidates at `indexes`, after comparing their rows with their records.

        A record is read once per mapping, for both its ID and its vectors.
        """
        ids = []
        for index in indexes.tolist():
            address = candidates.addresses[index]
            key = address.segment_ord, address.doc
            if (id := mapping.verified_ids.get(key)) is None:
                record = self._read_record(address)
                first_row, end_row = candidates.bounds[index].tolist()
                mapping.verify_rows(first_row, end_row, record["vectors"])
                id = mapping.verified_ids[key] = record["id"]
            ids.append(id)
        return ids

    @cached_property
    def _all_candidates(self) -> _Candidates:
        return self._find_candidates(None)

    def _find_candidates(self, condition: Condition | None) -> _Candidates:
        addresses = self._find_addresses(condition)
        bounds = self._get_bounds(addresses)
        row_counts = bounds[:, 1] - bounds[:, 0]
        offsets = np.cumsum(row_counts) - row_counts
        rows = np.repeat(bounds[:, 0] - offsets, row_counts) + np.arange(row_counts.sum())
        return _Candidates(addresses, bounds, rows, offsets, int(bounds.max(initial=0)))

    def _find_addresses(
        self, condition: Condition | None, limit: int | None = None
    ) -> list[tantivy.DocAddress]:
        return find_addresses(self.searcher, self._build_query(condition), limit)

    def _get_bounds(self, addresses: list[tantivy.DocAddress]) -> np.ndarray:
        first_rows, row_counts = (
            np.array(self.searcher.fast_field_values(field, addresses), np.int64)
            for field in ("first_row", "rows")
        )
        return np.stack([first_rows, first_rows + row_counts], axis=1)

    def _read_record(self, address: tantivy.DocAddress) -> dict[str, Any]:
        return read_record(self.searcher, address)

    def _read_id(self, address: tantivy.DocAddress) -> str:
        return self.searcher.doc(address)["id"][0]


def _select_top(scored_ids: ScoredIds, limit: int) -> ScoredIds:
    return sorted(scored_ids, key=lambda hit: (hit[1], hit[0]), reverse=True)[:limit]
