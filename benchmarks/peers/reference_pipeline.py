"""The pipeline as people write it with the official client, tuned as far as that client allows."""

import json
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from elasticsearch import Elasticsearch, helpers
from elasticsearch.serializer import OrjsonSerializer

from benchmarks.peers import models

Run = dict[str, dict[str, float]]
_CHUNK_RECORDS = 1000


def create_client(url: str) -> Elasticsearch:
    return Elasticsearch(url, serializer=OrjsonSerializer(), request_timeout=120)


def create_search_runner(
    url: str, index: str, encoder: dict[str, str], reranker: dict[str, str]
) -> Callable[..., Run]:
    """BM25 and kNN in one round trip, RRF, and the cross-encoder over the top 100. It reads Plait's index."""
    client, embedder, score = (
        create_client(url),
        models.load_model(**encoder),
        models.create_scorer(**reranker),
    )

    def run_search(query: str, batch: int) -> dict[str, float]:
        common = {"size": 100, "_source": False, "track_total_hits": False}
        knn = {
            "field": "passages.vector",
            "query_vector": embedder.encode(query).tolist(),
            "k": 100,
            "num_candidates": 300,
        }
        searches = [{}, {"query": {"match": {"text": query}}, **common}, {}, {"knn": knn, **common}]
        fused: Counter[str] = Counter()
        for response in client.msearch(index=index, searches=searches)["responses"]:
            fused.update(
                {hit["_id"]: 1 / (60 + rank) for rank, hit in enumerate(response["hits"]["hits"], 1)}
            )
        ids = [id for id, _ in fused.most_common(100)]
        documents = client.mget(index=index, ids=ids, source_includes=["title", "text"])["docs"]
        texts = [
            f"{document['_source']['title']} {document['_source']['text']}"[:4000].strip()
            for document in documents
        ]
        return dict(zip(ids, map(float, score(query, texts, batch)), strict=True))

    return lambda queries, batch=32: {id: run_search(text, batch) for id, text in queries}


def create_bm25_runner(url: str, index: str) -> Callable[[Any], Run]:
    """Sends the search body that Plait sends."""
    client = create_client(url)

    def run_search(body: dict[str, Any]) -> dict[str, float]:
        return {hit["_id"]: hit["sort"][0] for hit in client.search(index=index, body=body)["hits"]["hits"]}

    return lambda work: {id: run_search(body) for id, _, body in work}


def create_ingest_runner(url: str, encoder: dict[str, str], dimension: int) -> Callable[..., int]:
    """Embeds while the bulk helper's threads write. The passages are split for it beforehand, untimed."""
    client, embedder = create_client(url), models.load_model(**encoder)
    graph = {"type": "hnsw", "m": 16, "ef_construction": 100}
    vector = {
        "type": "dense_vector",
        "dims": dimension,
        "similarity": "max_inner_product",
        "index_options": graph,
    }
    text = {"type": "text", "analyzer": "english"}
    properties = {
        "title": text,
        "text": text,
        "passages": {"type": "nested", "properties": {"vector": vector}},
    }
    mappings = {"_source": {"excludes": ["passages"]}, "properties": properties}

    def generate_actions(file: str, batch: int) -> Iterator[dict[str, Any]]:
        with open(file, encoding="utf-8") as lines:
            while records := [json.loads(line) for line in islice(lines, _CHUNK_RECORDS)]:
                texts = [text for record in records for text in get_passage_texts(record)]
                vectors = iter(embedder.encode_document(texts, batch_size=batch))
                for record in records:
                    passages = [{"vector": next(vectors)} for _ in record["spans"]]
                    yield {
                        "_id": record["id"],
                        "title": record["title"],
                        "text": record["text"],
                        "passages": passages,
                    }

    def run_ingest(work: dict[str, str], batch: int = 32) -> int:
        index = f"bench-ingest-{uuid.uuid4().hex}"
        client.indices.create(index=index, mappings=mappings, settings={"refresh_interval": "30s"})
        for _ in helpers.parallel_bulk(
            client, generate_actions(work["split"], batch), index=index, thread_count=2
        ):
            pass
        client.indices.refresh(index=index)
        return client.count(index=index)["count"]

    return run_ingest


def get_passage_texts(record: dict[str, Any]) -> list[str]:
    return [f"{record['title']} {record['text'][start:end]}".strip() for start, end in record["spans"]]
