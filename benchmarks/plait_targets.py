"""Plait's side of each benchmark, through its public interface and at its defaults."""

import uuid
from collections.abc import Callable
from typing import Any

import plait

Run = dict[str, dict[str, float]]


def create_rerank_runner(model: str) -> Callable[[Any], list[list[float]]]:
    reranker = plait.Reranker(model, device="cpu")
    return lambda work: [reranker.score(query, texts).tolist() for query, texts in work]


def create_embed_runner(model: str) -> Callable[[list[str]], list[list[float]]]:
    encoder = plait.Encoder(model, device="cpu")
    return lambda texts: encoder.encode_documents(texts)[:50].tolist()


def create_search_runner(url: str, index: str, pipeline: str, batch: bool = False) -> Callable[[Any], Run]:
    open_index = plait.Index(index, url)

    def run_searches(queries: list[tuple[str, ...]]) -> Run:
        texts = [query[1] for query in queries]
        pages = (
            open_index.search_batch(texts, pipeline, limit=10)
            if batch
            else [open_index.search(text, pipeline, limit=10) for text in texts]
        )
        return {
            query[0]: {hit.id: hit.score for hit in hits} for query, hits in zip(queries, pages, strict=True)
        }

    return run_searches


def create_ingest_runner(url: str, model: str) -> Callable[[dict[str, str]], int]:
    def run_ingest(work: dict[str, str]) -> int:
        index = plait.Index(f"bench-ingest-{uuid.uuid4().hex}", url, model=model)
        index.ingest(work["unsplit"])
        return index.count()

    return run_ingest
