"""How well each pipeline ranks, and how closely the backends agree."""

import time
from functools import partial
from statistics import mean, median

import plait
from benchmarks.context import BenchmarkContext, Collection
from plait.errors import UnsupportedError

_TIMED_QUERY_COUNT = 15
_JUDGED_COLLECTIONS = ("dl19", "scifact", "nfcorpus")
_PIPELINES = [
    *("bm25", "ql", "tfidf", "rm3(bm25)", "dense", "rrf(bm25, dense)", "interpolate(bm25, dense)"),
    *("default", "rerank(rrf(bm25, dense))", "colbert(rrf(bm25, dense), depth=20)"),
]


def benchmark_quality(context: BenchmarkContext) -> None:
    """Every pipeline's nDCG@10 and median time, on the node or with --embedded."""
    collections = context.get_collections(*_JUDGED_COLLECTIONS)
    indexes = [context.build_index(collection, context.embedded) for collection in collections]
    names = " | ".join(f"{collection.name} | ms" for collection in collections)
    print(f"\n### Quality: {indexes[0].backend.location}\n")
    print(f"| Pipeline | {names} | Mean |\n|{'---|' * (2 * len(indexes) + 2)}")
    for pipeline in context.pipelines or _PIPELINES:
        try:
            scores, times = zip(
                *map(partial(_measure_pipeline, pipeline), indexes, collections, strict=False), strict=True
            )
        except UnsupportedError as error:
            print(f"| `{pipeline}` | {error} |")
            continue
        cells = " | ".join(f"{score:.3f} | {ms:.0f}" for score, ms in zip(scores, times, strict=True))
        print(f"| `{pipeline}` | {cells} | {mean(scores):.3f} |", flush=True)


def _measure_pipeline(pipeline: str, index: plait.Index, collection: Collection) -> tuple[float, float]:
    """nDCG@10 over all queries, and the median milliseconds of single searches over the first few."""
    rankings = zip(collection.queries, index.run(collection.queries, pipeline, limit=10), strict=True)
    score = collection.compute_ndcg({str(query.id): dict(ranking) for query, ranking in rankings})
    times = []
    for query in collection.queries[:_TIMED_QUERY_COUNT]:
        started = time.perf_counter()
        index.search(query, pipeline, limit=10)
        times.append((time.perf_counter() - started) * 1000)
    return score, median(times)


def benchmark_recall(context: BenchmarkContext) -> None:
    """The fraction of the exact top 100 that the node's kNN finds."""
    for collection in context.get_collections(*_JUDGED_COLLECTIONS):
        recall = _compute_overlap(context, collection.name, "dense", 100)
        print(f"kNN recall@100 on {collection.name}: {recall:.4f}", flush=True)


def benchmark_agreement(context: BenchmarkContext) -> None:
    """The fraction of `default`'s top 10 that the node and the embedded backend have in common."""
    for collection in context.get_collections("scifact"):
        agreement = _compute_overlap(context, collection.name, "default", 10)
        print(f"Top-10 agreement on {collection.name}: {agreement:.4f}")


def _compute_overlap(context: BenchmarkContext, name: str, pipeline: str, limit: int) -> float:
    collection = context.load_collection(name)
    runs = [
        context.build_index(collection, embedded).run(collection.queries, pipeline, limit=limit)
        for embedded in (True, False)
    ]
    return mean(
        len(dict(exact).keys() & dict(found).keys()) / len(exact) for exact, found in zip(*runs, strict=True)
    )
