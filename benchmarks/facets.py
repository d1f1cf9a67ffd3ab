"""Facets, sorting and collapse on generated lexical-only documents."""

import random
import time
from itertools import accumulate, batched
from statistics import median
from typing import Any

import plait
from benchmarks.context import BenchmarkContext
from plait.backends.documents import DocumentVersion, StoredDocument
from plait.backends.settings import Settings

DOCUMENT_COUNTS = (100_000, 1_000_000)
_WRITE_BATCH_SIZE = 2000
_ROUND_COUNT = 3
_PAGE_SIZE = 10
#: Word frequencies follow Zipf's law. Every document also has the word "item".
_WORDS = [f"w{rank}x" for rank in range(1, 5001)]
_CUMULATIVE_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))
#: A query that matches about 1% of the documents, one that matches all, and browsing.
_QUERIES = {"1% match": "w88x", "All match": "item", "No query": None}
_CASES: dict[str, dict[str, Any]] = {
    "no option": {},
    "facet, 200 values": {"facets": ["brand"]},
    "3 facets": {"facets": ["brand", "category", "tags"]},
    "facet, a value for every 4 documents": {"facets": ["product_id"]},
    "sort, mostly distinct values": {"sort": "views:desc"},
    "sort, offset 900": {"sort": "views:desc", "offset": 900},
    "sort, 5 values": {"sort": "category:asc"},
    "collapse, groups of 4": {"collapse": "product_id"},
    "collapse, 5 groups": {"collapse": "category"},
    "collapse, identical texts": {"collapse": "text"},
    "3 facets, sort and collapse": {
        "facets": ["brand", "category", "tags"],
        "sort": "views:desc",
        "collapse": "product_id",
    },
}


def benchmark_facets(context: BenchmarkContext, document_counts: list[int] | None = None) -> None:
    """Facets, sorting and collapse at 100,000 and 1,000,000 generated documents."""
    index = plait.Index("bench-facets", None if context.embedded else context.url, dir=context.work_directory)
    index.drop()
    context.cleanup.callback(index.drop)
    loaded_count = 0
    for document_count in sorted(document_counts or DOCUMENT_COUNTS):
        start_time = time.perf_counter()
        _write_documents(index, range(loaded_count, document_count))
        loaded_count, load_seconds = document_count, time.perf_counter() - start_time
        print(f"\n### {index.count():,} documents ({index.backend.location}), loaded in {load_seconds:.0f} s")
        print(f"\nMedian (maximum) ms of {_ROUND_COUNT} searches for {_PAGE_SIZE} hits.\n")
        print(f"| Options | {' | '.join(_QUERIES)} |\n|---|{'---|' * len(_QUERIES)}")
        for name, options in _CASES.items():
            cells = (_time_searches(index, query, options) for query in _QUERIES.values())
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


def _time_searches(index: plait.Index, query: str | None, options: dict[str, Any]) -> str:
    milliseconds = []
    for _ in range(_ROUND_COUNT):
        # It excludes no document, and keeps the engines' request cache from answering a repeated search.
        filter = {"brand": {"ne": f"absent {time.time_ns()}"}}
        start_time = time.perf_counter()
        index.search(query, "bm25", limit=_PAGE_SIZE, filter=filter, **options)
        milliseconds.append((time.perf_counter() - start_time) * 1000)
    return f"{median(milliseconds):,.0f} ({max(milliseconds):,.0f})"


def _write_documents(index: plait.Index, numbers: range) -> None:
    """Write to the backend directly, which skips ingest's validation, fingerprints and lookups."""
    with index.backend.open_writer() as writer:
        generation = writer.get_active_generation() or writer.create_first_generation(Settings(replicas=0))
        generator = random.Random(numbers.start)
        for batch in batched(numbers, _WRITE_BATCH_SIZE, strict=False):
            documents = [_generate_document(number, generator) for number in batch]
            if rejections := generation.write_documents(documents):
                raise SystemExit(f"The backend rejected documents: {next(iter(rejections.values()))}")
        generation.commit()


def _generate_document(number: int, generator: random.Random) -> StoredDocument:
    words = generator.choices(_WORDS, cum_weights=_CUMULATIVE_WEIGHTS, k=8)
    # One document in 100 has the same short text, which ranks first for "item".
    text = " ".join(["item", *words]) if number % 100 else "item"
    metadata = {
        "brand": f"Brand {generator.randrange(200)}",
        "category": f"Category {generator.randrange(5)}",
        "tags": [f"tag {generator.randrange(30)}" for _ in range(2)],
        "product_id": f"p{number // 4}",
        "views": generator.randrange(10_000_000),
    }
    return StoredDocument(DocumentVersion(f"d{number}", "", "", "", 0), "", text, metadata, [(0, len(text))])
