"""Haystack's indexing pipeline and hybrid retriever on Elasticsearch, around the fastest peer encoder."""

import json
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from haystack import Document, Pipeline, component
from haystack.document_stores.types import DuplicatePolicy
from haystack_integrations.components.retrievers.elasticsearch import ElasticsearchHybridRetriever
from haystack_integrations.document_stores.elasticsearch import ElasticsearchDocumentStore

from benchmarks.peers import models, reference_pipeline


@component
class DocumentEmbedder:
    def __init__(self, model: Any) -> None:
        self.model = model

    @component.output_types(documents=list[Document])
    def run(self, documents: list[Document], batch: int = 8) -> dict[str, Any]:
        vectors = self.model.encode_document(
            [document.content for document in documents], batch_size=batch
        ).tolist()
        return {
            "documents": [
                replace(document, embedding=vector)
                for document, vector in zip(documents, vectors, strict=True)
            ]
        }


@component
class TextEmbedder:
    def __init__(self, model: Any) -> None:
        self.model = model

    @component.output_types(embedding=list[float])
    def run(self, text: str) -> dict[str, Any]:
        return {"embedding": self.model.encode_query(text).tolist()}


@component
class Writer:
    """Haystack's own writer waits for the next periodic refresh; asking for one is faster."""

    def __init__(self, document_store: ElasticsearchDocumentStore) -> None:
        self.document_store = document_store

    @component.output_types(written=int)
    def run(self, documents: list[Document]) -> dict[str, int]:
        written = self.document_store.write_documents(documents, DuplicatePolicy.OVERWRITE, refresh=False)
        self.document_store.client.indices.refresh(index=self.document_store._index)
        return {"written": written}


def _index_documents(
    url: str, index: str, model: Any, documents: list[Document], batch: int
) -> ElasticsearchDocumentStore:
    vector = {"type": "dense_vector", "similarity": "dot_product", "index_options": {"type": "hnsw"}}
    properties = {"embedding": vector, "content": {"type": "text", "analyzer": "english"}}
    mapping = {"dynamic": False, "_source": {"excludes": ["embedding"]}, "properties": properties}
    document_store = ElasticsearchDocumentStore(
        hosts=url, index=index, custom_mapping=mapping, request_timeout=120
    )
    pipeline = Pipeline()
    pipeline.add_component("embedder", DocumentEmbedder(model))
    pipeline.add_component("writer", Writer(document_store))
    pipeline.connect("embedder", "writer")
    pipeline.run({"embedder": {"documents": documents, "batch": batch}})
    return document_store


def create_ingest_runner(url: str, encoder: dict[str, str]) -> Callable[..., int]:
    model = models.load_model(**encoder)

    def run_ingest(work: dict[str, str], batch: int = 8) -> int:
        with open(work["split"], encoding="utf-8") as lines:
            records = list(map(json.loads, lines))
        documents = [
            Document(id=f"{record['id']}-{number}", content=text)
            for record in records
            for number, text in enumerate(reference_pipeline.get_passage_texts(record))
        ]
        _index_documents(url, f"bench-ingest-{uuid.uuid4().hex}", model, documents, batch)
        return len(records)

    return run_ingest


def create_search_runner(
    url: str, encoder: dict[str, str], texts: dict[str, str]
) -> Callable[..., reference_pipeline.Run]:
    """It has no batch call, so `threads` replaces one."""
    model = models.load_model(**encoder)
    documents = [Document(id=id, content=text) for id, text in texts.items()]
    document_store = _index_documents(url, f"bench-ingest-{uuid.uuid4().hex}", model, documents, 8)
    depths = {"top_k_bm25": 100, "top_k_embedding": 100, "num_candidates": 300, "top_k": 10}
    retriever = ElasticsearchHybridRetriever(
        document_store, embedder=TextEmbedder(model), fuzziness="0", **depths
    )

    def run_search(query: tuple[str, str]) -> tuple[str, dict[str, float]]:
        return query[0], {
            document.id: document.score for document in retriever.run(query=query[1])["documents"]
        }

    def run(queries: list[tuple[str, str]], threads: int = 1) -> reference_pipeline.Run:
        if threads == 1:
            return dict(map(run_search, queries))
        with ThreadPoolExecutor(threads) as pool:
            return dict(pool.map(run_search, queries))

    return run
