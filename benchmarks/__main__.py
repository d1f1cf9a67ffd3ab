"""python -m benchmarks [NAME...] runs Plait beside its peers. docs/benchmarks.md has the method."""

import argparse
import os
from contextlib import ExitStack
from pathlib import Path

from benchmarks import (
    documents,
    engine_benchmarks,
    facets,
    model_benchmarks,
    quality,
    scale,
    scoring,
    serving,
    stored_formats,
)
from benchmarks.context import COLLECTIONS, BenchmarkContext
from plait.models.encoder import DEFAULT_ENCODER
from plait.models.reranker import DEFAULT_RERANKER
from plait.models.storage.model_cache import get_cache_directory
from plait.utils.cpu_count import get_usable_cpu_count

#: The defaults, and a second of each kind whose speed nothing was tuned for.
ENCODERS = [DEFAULT_ENCODER, "intfloat/e5-small-v2"]
RERANKERS = [DEFAULT_RERANKER, "cross-encoder/ms-marco-MiniLM-L12-v2"]
#: The default set: Plait beside its peers.
COMPARISONS = {
    "rerank": model_benchmarks.benchmark_rerank,
    "embed": model_benchmarks.benchmark_embed,
    "query": engine_benchmarks.benchmark_query,
    "ingest": engine_benchmarks.benchmark_ingest,
    "doc2query": model_benchmarks.benchmark_doc2query,
    "cold": engine_benchmarks.benchmark_cold_start,
    "hybrid": engine_benchmarks.benchmark_hybrid,
    "bm25": engine_benchmarks.benchmark_bm25,
    "score": scoring.benchmark_scoring,
}
BENCHMARKS = COMPARISONS | {
    "quality": quality.benchmark_quality,
    "recall": quality.benchmark_recall,
    "agreement": quality.benchmark_agreement,
    "scale": scale.benchmark_scale,
    "facets": facets.benchmark_facets,
    "documents": documents.benchmark_documents,
    "formats": stored_formats.benchmark_formats,
    "serve": serving.benchmark_serving,
}


def main() -> None:
    listing = "\n".join(f"  {name:<10} {benchmark.__doc__}" for name, benchmark in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks", epilog=listing, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, every comparison with peers")
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("PLAIT_DATA"), help="the collections, or PLAIT_DATA"
    )
    parser.add_argument(
        "--work", type=Path, default=get_cache_directory() / "benchmarks", help="kept between runs"
    )
    parser.add_argument("--url", help="a running node, in place of starting Elasticsearch 8")
    parser.add_argument("--embedded", action="store_true", help="for quality, scale, formats and facets")
    parser.add_argument("--documents", action="append", type=int, metavar="COUNT", help="for facets")
    parser.add_argument("--collection", action="append", choices=COLLECTIONS)
    parser.add_argument("--pipeline", action="append", help="for quality")
    parser.add_argument("--encoder", action="append", help="for embed and ingest")
    parser.add_argument("--reranker", action="append", help="for rerank")
    arguments = parser.parse_args()
    # The benchmark `facets` generates its documents.
    if arguments.names == ["facets"]:
        arguments.data = arguments.data or arguments.work
    if not arguments.data or set(arguments.names) - BENCHMARKS.keys():
        parser.error(f"give --data, and names among {', '.join(BENCHMARKS)}")
    arguments.work.mkdir(parents=True, exist_ok=True)
    # The peers would otherwise report their use over the network, and be timed doing it.
    os.environ.update(HAYSTACK_TELEMETRY_ENABLED="False", CI="true")
    # A cold start must not include compiling every library from source.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(f"{get_usable_cpu_count()} cores")
    with ExitStack() as cleanup:
        context = BenchmarkContext(
            data_directory=arguments.data.resolve(),
            work_directory=arguments.work.resolve(),
            cleanup=cleanup,
            cluster_url=arguments.url,
            collection_names=arguments.collection,
            pipelines=arguments.pipeline,
            embedded=arguments.embedded,
            encoders=arguments.encoder or ENCODERS,
            rerankers=arguments.reranker or RERANKERS,
        )
        for name in arguments.names or COMPARISONS:
            if name == "facets":
                facets.benchmark_facets(context, arguments.documents)
            else:
                BENCHMARKS[name](context)


if __name__ == "__main__":
    main()
