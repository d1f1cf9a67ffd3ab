"""plait serve under steady load: correctness of responses, memory growth and the cost of HTTP."""

import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from typing import Any

import orjson
import urllib3

import plait
from benchmarks.context import BenchmarkContext
from tools.nodes.system import LOOPBACK, find_free_port, wait_until

CLIENT_COUNT = 32
DURATION_SECONDS = 300
_LIMIT = 10


def benchmark_serving(context: BenchmarkContext) -> None:
    """32 clients for five minutes against plait serve, beside search_batch."""
    for collection in context.get_collections("dl19"):
        for pipeline in context.pipelines or ["default"]:
            print(
                f"\n### Serving {pipeline} on {collection.name}: {CLIENT_COUNT} clients, {DURATION_SECONDS} s"
            )
            queries = [query.text for query in collection.queries]
            measure_server(context.build_index(collection), context.url, queries, pipeline, DURATION_SECONDS)


def measure_server(
    index: plait.Index, cluster: str, queries: list[str], pipeline: str, seconds: float
) -> None:
    index.search_batch(queries[:4], pipeline)
    before, expected = _measure_batch(index, queries, pipeline)
    with _start_server(index.name, cluster) as (url, pid), ThreadPoolExecutor(CLIENT_COUNT) as clients:
        http = urllib3.PoolManager(maxsize=CLIENT_COUNT, retries=False, timeout=300)
        request_numbers = count()

        def send_search(position: int) -> tuple[str, float]:
            body, sent = (
                {"query": queries[position], "pipeline": pipeline, "limit": _LIMIT},
                time.perf_counter(),
            )
            try:
                outcome = _classify_response(
                    http.request("POST", f"{url}/search", json=body), expected[position]
                )
            except urllib3.exceptions.HTTPError:
                outcome = "failed"
            return outcome, time.perf_counter() - sent

        def run_client() -> list[tuple[str, float]]:
            results = []
            while time.perf_counter() < started + seconds:
                results.append(send_search(next(request_numbers) % len(queries)))
            return results

        memory, started = {"idle": _get_resident_megabytes(pid)}, time.perf_counter()
        running = [clients.submit(run_client) for _ in range(CLIENT_COUNT)]
        # The start is a tenth of the way in, when every worker has its buffers.
        for stage, fraction in (("start", 0.1), ("middle", 0.5), ("end", 1)):
            time.sleep(max(0, started + fraction * seconds - time.perf_counter()))
            memory[stage] = _get_resident_megabytes(pid)
        results = [result for future in running for result in future.result()]
        elapsed = time.perf_counter() - started
    after, _ = _measure_batch(index, queries, pipeline)
    outcomes, waits = Counter(outcome for outcome, _ in results), sorted(wait for _, wait in results)
    rate = outcomes["right"] / elapsed
    print(
        ", ".join(f"{outcomes[name]:,} {name}" for name in ("right", "wrong", "partial", "refused", "failed"))
    )
    print("server memory:", ", ".join(f"{stage} {size:,.0f} MB" for stage, size in memory.items()))
    print(f"latency: median {waits[len(waits) // 2]:.2f} s, longest {waits[-1]:.2f} s")
    print(
        f"queries a second: served {rate:.2f}; search_batch {before:.2f} before and {after:.2f} after; "
        f"ratio {2 * rate / (before + after):.2f}"
    )


def _measure_batch(index: plait.Index, queries: list[str], pipeline: str) -> tuple[float, list[Any]]:
    """Queries a second, and each one's hits as JSON."""
    started = time.perf_counter()
    pages = index.search_batch(queries, pipeline, limit=_LIMIT)
    rate = len(queries) / (time.perf_counter() - started)
    return rate, [orjson.loads(orjson.dumps(page.to_json()["hits"])) for page in pages]


def _classify_response(response: urllib3.BaseHTTPResponse, expected: list[Any]) -> str:
    if response.status != 200:
        return "refused" if response.status in (429, 503) else "failed"
    hits = orjson.loads(response.data)["hits"]
    return "right" if hits == expected else "partial" if len(hits) < len(expected) else "wrong"


@contextmanager
def _start_server(index: str, cluster: str) -> Iterator[tuple[str, int]]:
    port = find_free_port()
    url = f"http://{LOOPBACK}:{port}"

    def is_ready() -> bool:
        try:
            return urllib3.request("GET", f"{url}/ready", retries=False).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    command = [
        sys.executable,
        "-m",
        "plait",
        "serve",
        "--index",
        index,
        "--url",
        cluster,
        "--port",
        str(port),
    ]
    with subprocess.Popen(command) as process:
        try:
            if not wait_until(is_ready, 120):
                raise RuntimeError("plait serve did not become ready")
            yield url, process.pid
        finally:
            process.terminate()


def _get_resident_megabytes(pid: int) -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) / 1024
