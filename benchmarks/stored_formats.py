"""Stored format 2 beside format 1, both on today's code: lexical ingest and search time, disk and quality."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median

import numpy as np

import plait
from benchmarks.context import BenchmarkContext, Collection
from plait.backends.cluster.backend import ClusterBackend
from plait.types import Document
from tests.support.format1 import get_format_version, ingest_as_format1

_INGEST_BY_FORMAT: dict[int, Callable[..., object]] = {1: ingest_as_format1, 2: plait.Index.ingest}
_DIMENSION = 384
_INGEST_ROUNDS = 3
_SEARCH_ROUNDS = 9
_LEASE_POLL_SECONDS = 2
#: A node's JIT compiler needs thousands of requests to reach its steady speed.
_WARM_UP_SEARCHES = 2000


class _SuppliedVectorEncoder:
    """Gives the index its dimension. Every document brings a vector."""

    identity = "benchmark-supplied-vectors"

    def encode_queries(self, texts: Sequence[str]) -> np.ndarray:
        return np.ones((len(texts), _DIMENSION), np.float32)

    def encode_documents(self, texts: Sequence[str]) -> np.ndarray:
        raise AssertionError(f"{len(texts)} passages have no supplied vector")


def benchmark_formats(context: BenchmarkContext, max_documents: int | None = None) -> None:
    """Stored format 2 beside format 1, on the node or with --embedded."""
    for collection in context.get_collections("dl19", "scifact"):
        documents = list(islice(collection.documents.values(), max_documents))
        with ExitStack() as cleanup:
            directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=context.work_directory)))
            url = None if context.embedded else context.url
            indexes = {
                version: plait.Index(f"bench-format{version}-{os.getpid()}", url, dir=directory)
                for version in _INGEST_BY_FORMAT
            }
            for index in indexes.values():
                cleanup.callback(index.drop)
            location = "embedded" if url is None else indexes[1].backend.location
            print(f"\n### Formats: {collection.name}, {len(documents):,} documents, {location}\n")
            print("| Measure | Format 1 | Format 2 | 2 / 1 (min-max) |\n|---|---|---|---|")
            _compare_formats(indexes, directory, collection, documents)


def _compare_formats(
    indexes: dict[int, plait.Index], directory: Path, collection: Collection, documents: list[Document]
) -> None:
    queries = collection.queries

    def time_ingest(version: int) -> float:
        indexes[version].drop()
        return _time_call(_INGEST_BY_FORMAT[version], indexes[version], documents, lexical_only=True)

    def time_single_searches(version: int) -> float:
        seconds = sum(_time_call(indexes[version].search, query, "bm25", limit=10) for query in queries)
        return seconds / len(queries) * 1000

    def time_batch(version: int) -> float:
        return _time_call(indexes[version].search_batch, queries, "bm25", limit=10) / len(queries) * 1000

    def compute_ndcg(version: int) -> float:
        rankings = zip(queries, indexes[version].run(queries, "bm25", limit=10), strict=True)
        return collection.compute_ndcg({str(query.id): dict(ranking) for query, ranking in rankings})

    def measure_megabytes(version: int) -> float:
        assert get_format_version(indexes[version]) == version
        return _measure_disk_bytes(indexes[version], directory) / 1e6

    _print_row("Lexical ingest, s", time_ingest, _INGEST_ROUNDS)
    # This merges the segments, so the searches do not compete with background merges.
    _print_row("Lexical index, MB", measure_megabytes)
    if isinstance(indexes[1].backend, ClusterBackend):
        for index in indexes.values():
            _release_recovery_source(index)
        _print_row("Lexical index after a later merge, MB", measure_megabytes)
    _print_row("`bm25` nDCG@10", compute_ndcg)
    for _ in range(min(_WARM_UP_SEARCHES, len(documents)) // len(queries) + 1):
        for version in indexes:
            time_single_searches(version)
    _print_row("`bm25`, one query at a time, ms", time_single_searches, _SEARCH_ROUNDS)
    _print_row("`bm25`, in batches, ms a query", time_batch, _SEARCH_ROUNDS)
    for version, index in indexes.items():
        index.drop()
        _INGEST_BY_FORMAT[version](index, _add_vectors(documents), model=_SuppliedVectorEncoder())
    _print_row(f"Index with a {_DIMENSION}-dimensional vector a document, MB", measure_megabytes)


def _print_row(label: str, measure: Callable[[int], float], round_count: int = 1) -> None:
    values: dict[int, list[float]] = {1: [], 2: []}
    for number in range(round_count):
        # Alternated, so that neither format always follows the other.
        for version in (2, 1) if number % 2 else (1, 2):
            values[version].append(measure(version))
    ratios = [new / old for old, new in zip(values[1], values[2], strict=True) if old] or [float("nan")]
    spread = f" ({min(ratios):.2f}-{max(ratios):.2f})" if round_count > 1 else ""
    cells = [label, f"{median(values[1]):.4g}", f"{median(values[2]):.4g}", f"{median(ratios):.2f}{spread}"]
    print(f"| {' | '.join(cells)} |", flush=True)


def _time_call(function: Callable[..., object], *arguments: object, **options: object) -> float:
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def _add_vectors(documents: Sequence[Document]) -> Iterator[Document]:
    rng = np.random.default_rng(0)
    return (replace(document, vector=rng.standard_normal(_DIMENSION).tolist()) for document in documents)


def _measure_disk_bytes(index: plait.Index, directory: Path) -> int:
    if not isinstance(index.backend, ClusterBackend):
        return sum(path.stat().st_size for path in (directory / index.name).rglob("*") if path.is_file())
    with index.backend.open_writer() as writer:  # A reader's timeout is too short for a merge.
        send_request = partial(writer.client.request_with_retry, "POST")
        for endpoint in ("_forcemerge?max_num_segments=1", "_flush", "_refresh"):
            send_request(f"/{index.name}/{endpoint}")
    # Unlike the store's size, this leaves out merged segments that are not deleted yet.
    response = index.backend.client.request_with_retry("GET", f"/{index.name}/_segments")
    return sum(
        segment["size_in_bytes"]
        for entry in response["indices"].values()
        for copies in entry["shards"].values()
        for copy in copies
        if copy["routing"]["primary"]
        for segment in copy["segments"].values()
        if segment["search"]
    )


def _release_recovery_source(index: plait.Index) -> None:
    """Let the next merge drop the copy of each request that the engine keeps for replicas to catch up."""
    backend = index.backend
    assert isinstance(backend, ClusterBackend)
    # An index of one segment is never merged, so this adds another.
    index.ingest([Document("benchmark-marker", "marker")], source_name="marker")
    send_request = backend.client.request_with_retry
    while True:
        send_request("POST", f"/{index.name}/_flush?force=true")
        [entry] = send_request("GET", f"/{index.name}/_stats?level=shards")["indices"].values()
        if all(
            lease["retaining_seq_no"] >= copy["seq_no"]["max_seq_no"]
            for copies in entry["shards"].values()
            for copy in copies
            for lease in copy["retention_leases"]["leases"]
        ):
            send_request("POST", f"/{index.name}/_flush?force=true")
            return
        time.sleep(_LEASE_POLL_SECONDS)
