"""Whole jobs on a real Elasticsearch node."""

import json
import sys
from collections import ChainMap
from collections.abc import Callable
from functools import partial
from itertools import product

import orjson

import plait
from benchmarks.context import BenchmarkContext, Collection
from benchmarks.model_benchmarks import (
    COLLECTIONS_BY_LENGTH,
    list_peer_variants,
    sample_ids,
    split_into_rounds,
)
from benchmarks.runner import BenchmarkTarget, run_benchmark
from plait.backends.cluster.query_dsl import build_search_body
from plait.backends.requests import LexicalRequest
from plait.ingest.embedding import create_embedding_config, split_documents
from plait.models.encoder import DEFAULT_ENCODER
from plait.models.reranker import DEFAULT_RERANKER
from plait.types import join_title_and_text

#: Those that `rerank` and `embed` find fastest. All run, since the winner depends on the CPU and the model.
_FASTEST_RUNTIMES = ("ONNX int8", "OpenVINO int8", "OpenVINO")
_BATCHES = [{"batch": size} for size in (1, 4, 16)]


def benchmark_query(context: BenchmarkContext) -> None:
    """One `default` query against the reference pipeline on the fastest peer models."""
    for collection in context.get_collections(*COLLECTIONS_BY_LENGTH):
        index = context.build_index(collection)
        # A new node would compile its search code on the benchmark's cores, so warm it with other queries.
        for id in sample_ids(collection, 1000):
            index.search(collection.documents[id].text[:40] or id, "rrf(bm25, dense)", limit=100)
        index_arguments = {"url": context.url, "index": index.name}
        targets = [
            BenchmarkTarget(
                "Plait", "plait_targets:create_search_runner", {**index_arguments, "pipeline": "default"}
            )
        ]
        for runtime, variants in list_peer_variants(_FASTEST_RUNTIMES, _BATCHES):
            name = f"official client + {runtime}"
            targets.append(
                context.create_peer(
                    name,
                    "reference_pipeline:create_search_runner",
                    variants,
                    **index_arguments,
                    **_export_models(context, runtime),
                )
            )
        _benchmark_queries(
            "One default query", collection, targets, 43 if collection.name == "dl19" else 11, warm_up_count=1
        )


def benchmark_hybrid(context: BenchmarkContext) -> None:
    """`rrf(bm25, dense)` against Haystack, singly and in batch."""
    for collection in context.get_collections("nfcorpus"):
        index_arguments = {
            "url": context.url,
            "index": context.build_index(collection).name,
            "pipeline": "rrf(bm25, dense)",
        }
        texts = {
            id: join_title_and_text(document.title, document.text)
            for id, document in collection.documents.items()
        }
        peer = {
            "url": context.url,
            "encoder": context.export_peer_model("encoder", DEFAULT_ENCODER, "ONNX int8"),
            "texts": texts,
        }
        for batch, threads in ((False, [1]), (True, [1, 2, 4])):
            targets = [
                BenchmarkTarget(
                    "Plait", "plait_targets:create_search_runner", {**index_arguments, "batch": batch}
                ),
                context.create_peer(
                    "Haystack",
                    "haystack_pipelines:create_search_runner",
                    [{"threads": n} for n in threads],
                    **peer,
                ),
            ]
            _benchmark_queries(
                f"rrf(bm25, dense), {'in batch' if batch else 'singly'}",
                collection,
                targets,
                400,
                warm_up_count=60,
            )
            _delete_scratch_indexes(context)


def benchmark_bm25(context: BenchmarkContext) -> None:
    """`benchmark_bm25` against the bare official client."""
    for collection in context.get_collections("scifact", "nfcorpus"):
        index = context.build_index(collection)
        index_arguments = {"url": context.url, "index": index.name}
        targets = [
            BenchmarkTarget(
                "Plait", "plait_targets:create_search_runner", {**index_arguments, "pipeline": "bm25"}
            ),
            context.create_peer(
                "official client", "reference_pipeline:create_bm25_runner", **index_arguments
            ),
        ]
        request = partial(LexicalRequest, limit=10, weights={"text": 1}, with_documents=True)
        work = [
            (
                query.id,
                query.text,
                build_search_body(
                    request(text=query.text),
                    index.backend.dialect,
                    index.backend.get_active_generation().settings,
                ),
            )
            for query in collection.queries
        ]
        # The long warm-up is for the JVM's compiler. Rounds may repeat: the engine caches no hits.
        run_benchmark(
            f"bm25: {collection.name}",
            targets,
            work * 5,
            [work] * 8,
            len(work),
            _create_ndcg_formatter(collection),
        )


def benchmark_ingest(context: BenchmarkContext) -> None:
    """From a file to a searchable index, with the same passages embedded."""
    for model, collection in product(context.encoders, context.get_collections(*COLLECTIONS_BY_LENGTH)):
        encoder = plait.Encoder(model)
        embedding = create_embedding_config(encoder, None)
        size = {"dl19": 2000, "msmarco-doc": 100}.get(collection.name, 500)
        documents = [collection.documents[id] for id in sample_ids(collection, size + size // 10)]
        splits = split_documents(documents, encoder, embedding.passage_tokens)
        records = [
            {"id": document.id, "title": document.title, "text": document.text, "spans": passages.spans}
            for document, passages in zip(documents, splits, strict=True)
        ]
        warm_up, work = (
            _write_ingest_files(context, "warm", records[size:]),
            _write_ingest_files(context, "timed", records[:size]),
        )
        targets = [
            BenchmarkTarget(
                "Plait", "plait_targets:create_ingest_runner", {"url": context.url, "model": model}
            )
        ]
        for runtime in _FASTEST_RUNTIMES:
            peer = {"url": context.url, "encoder": context.export_peer_model("encoder", model, runtime)}
            name = f"{runtime} + bulk helper"
            targets.append(
                context.create_peer(
                    name,
                    "reference_pipeline:create_ingest_runner",
                    _BATCHES,
                    dimension=embedding.dimension,
                    **peer,
                )
            )
        peer = {"url": context.url, "encoder": context.export_peer_model("encoder", model, "OpenVINO int8")}
        targets.append(
            context.create_peer(
                "Haystack + OpenVINO int8", "haystack_pipelines:create_ingest_runner", _BATCHES, **peer
            )
        )
        title = f"Ingest a document: {collection.name}, {model}"
        clean_up = partial(_delete_scratch_indexes, context)
        run_benchmark(
            title, targets, warm_up, [work] * 3, size, lambda counts: f"{min(counts):,} stored", clean_up
        )


def benchmark_cold_start(context: BenchmarkContext) -> None:
    """`plait search` from a cold process."""
    for collection in context.get_collections("dl19"):
        name = context.build_index(collection).name
        command = [sys.executable, "-m", "plait", "search", "--url", context.url, "--index", name]
        targets = [BenchmarkTarget("plait search", "commands:create_command_runner", {"command": command})]
        for runtime in ("torch", "ONNX int8"):
            script = [context.peer_python, "-m", "benchmarks.peers.cold_search", context.url, name]
            arguments = {"command": [*script, json.dumps(_export_models(context, runtime))]}
            targets.append(
                BenchmarkTarget(
                    f"sentence-transformers script, {runtime}", "commands:create_command_runner", arguments
                )
            )
        warm_up, *rounds = [[query.text] for query in collection.queries[:4]]
        run_benchmark(f"Search from a cold process: {collection.name}", targets, warm_up, rounds)


def _export_models(context: BenchmarkContext, runtime: str) -> dict[str, dict[str, str]]:
    models = {"encoder": DEFAULT_ENCODER, "reranker": DEFAULT_RERANKER}
    return {
        model_type: context.export_peer_model(model_type, name, runtime)
        for model_type, name in models.items()
    }


def _benchmark_queries(
    title: str, collection: Collection, targets: list[BenchmarkTarget], query_count: int, warm_up_count: int
) -> None:
    queries = [(query.id, query.text) for query in collection.queries[:query_count]]
    rounds = split_into_rounds(queries[warm_up_count:], 5)
    run_benchmark(
        f"{title}: {collection.name}",
        targets,
        queries[:warm_up_count],
        rounds,
        len(rounds[0]),
        _create_ndcg_formatter(collection),
    )


def _create_ndcg_formatter(collection: Collection) -> Callable[[list], str]:
    def describe_quality(runs: list) -> str:
        run = dict(ChainMap(*runs))
        return f"nDCG@10 {collection.compute_ndcg(run):.3f} on {len(run)} queries"

    return describe_quality


def _write_ingest_files(context: BenchmarkContext, name: str, records: list[dict]) -> dict[str, str]:
    """The records as Plait gets them, and as the peers do: with the passages marked."""
    forms = {
        "unsplit": [{key: record[key] for key in ("id", "title", "text")} for record in records],
        "split": records,
    }
    for form, lines in forms.items():
        (context.work_directory / f"{name}-{form}.jsonl").write_bytes(
            b"".join(orjson.dumps(line) + b"\n" for line in lines)
        )
    return {form: str(context.work_directory / f"{name}-{form}.jsonl") for form in forms}


def _delete_scratch_indexes(context: BenchmarkContext) -> None:
    connection = plait.Index(url=context.url).backend.client
    for index in connection.request_with_retry("GET", "/bench-ingest-*/_alias"):
        connection.request_with_retry("DELETE", f"/{index}")
