"""A million passages into a node: the client's memory, and whether each passage costs more as it fills."""

import time
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from typing import Any

import numpy as np

import plait
from benchmarks.context import BenchmarkContext
from benchmarks.runner import BenchmarkTarget
from benchmarks.worker import get_peak_megabytes

_PASSAGE_COUNT = 1_000_000
_STEP_PASSAGES = 100_000
#: How far each copy's vector strays from the real one: their cosine is about 0.9.
_NOISE = 0.025


def benchmark_scale(context: BenchmarkContext) -> None:
    """Ingest 1,000,000 passages with supplied vectors."""
    collection = context.load_collection("dl19")
    source = context.build_index(collection, embedded=True)
    arguments = {
        "url": None if context.embedded else context.url,
        "directory": str(context.work_directory),
        "source": source.name,
    }
    with BenchmarkTarget("Plait", "scale:create_scale_runner", arguments) as target:
        _, lines = target.time_run([query.text for query in collection.queries], {})
    print(f"\n### {_PASSAGE_COUNT:,} passages", *lines, sep="\n")


def create_scale_runner(url: str | None, directory: str, source: str) -> Callable[[list[str]], list[str]]:
    """Real passages over and over, each copy with its real vector moved a little."""
    generation = plait.Index(source, dir=directory).backend.get_active_generation()
    pages = (
        generation.get_documents([version.id for version in versions]).values()
        for versions in generation.scan_versions()
    )
    real = [(document.text, document.unpack_vectors(384)[0]) for page in pages for document in page]
    step_times: list[float] = []

    def generate_documents() -> Iterator[dict[str, Any]]:
        rng = np.random.default_rng(0)
        for number, (text, vector) in enumerate(islice(cycle(real), _PASSAGE_COUNT)):
            if number % _STEP_PASSAGES == 0:
                step_times.append(time.perf_counter())
            yield {
                "id": str(number),
                "text": text,
                "vector": vector + _NOISE * rng.standard_normal(384, np.float32),
            }

    def run_ingest(queries: list[str]) -> list[str]:
        index = plait.Index("bench-scale", url, dir=directory, model="sentence-transformers/all-MiniLM-L6-v2")
        index.drop()
        index.ingest(generate_documents())
        steps = np.diff([*step_times, time.perf_counter()]) / _STEP_PASSAGES * 1000
        megabytes = get_peak_megabytes()
        lines = [
            f"{index.count():,} stored ({index.backend.location}); client's peak memory {megabytes:,.0f} MB",
            f"ms a passage in each {_STEP_PASSAGES:,}: {', '.join(f'{step:.3f}' for step in steps)}",
            f"overall {steps.mean():.3f} ms, {steps.mean() / steps[0]:.2f} times that of the first step",
        ]
        for pipeline in ("bm25", "rrf(bm25, dense)"):
            times = [sum(index.search(query, pipeline).seconds.values()) for query in queries]
            lines.append(f"{pipeline}: median {np.median(times) * 1000:.0f} ms")
        if url:
            stats = index.backend.client.request_with_retry("GET", f"/{index.name}/_stats/store")
            lines.append(f"on disk: {stats['_all']['primaries']['store']['size_in_bytes'] / 1e9:.2f} GB")
        index.drop()
        return lines

    return run_ingest
