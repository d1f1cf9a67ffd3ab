"""Runs the stages of pipelines, caches their rankings, and batches backend requests across queries."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from plait.backends.base import IndexGeneration
from plait.backends.documents import StoredDocument
from plait.backends.requests import Condition, intersect_conditions
from plait.backends.text_terms import get_language
from plait.errors import InputError, UnsupportedError
from plait.models.registry import ModelRegistry
from plait.search.assumptions import Assumptions
from plait.search.passage_cache import PassageCache
from plait.search.query_parser import parse_query
from plait.search.ranking import Ranking
from plait.search.stages.base import Retriever, Stage, StageResult
from plait.search.term_matching import TermMatcher
from plait.search.trace import SearchTrace, record_timing
from plait.types import Query


@dataclass
class BatchContext:
    """The state that the queries of one batch share."""

    generation: IndexGeneration
    models: ModelRegistry
    filter: Condition | None = None
    #: What `filter` assumes about the index's fields, to be verified with the retrievers' requests.
    assumptions: Assumptions | None = None
    #: The documents fetched so far, by ID.
    documents: dict[str, StoredDocument] = field(default_factory=dict)

    def fetch_documents(self, ids: Iterable[str]) -> None:
        """Add the documents that `documents` lacks, in one request."""
        if missing_ids := [id for id in dict.fromkeys(ids) if id not in self.documents]:
            self.documents |= self.generation.get_documents(missing_ids)


class PipelineExecutor:
    """Runs pipelines for one query on one index generation. A stage that several pipelines share runs once.

    It implements `StageContext`, which documents the members that stages use.

    Raises:
        InputError: The query's text is invalid.
    """

    def __init__(self, batch: BatchContext, query: Query) -> None:
        self.batch = batch
        self.generation = batch.generation
        self.models = batch.models
        self.filter = batch.filter
        self.query = query
        self.parsed_query = parse_query(query.text, self.generation.settings)
        self.matcher = TermMatcher(self.parsed_query, get_language(self.generation.settings))
        self.passage_cache = PassageCache()
        self.trace = SearchTrace()
        #: Each stage's ranking, after the length that was requested of it.
        self._ranking_cache: dict[Stage, tuple[int, Ranking]] = {}
        self._query_vector: np.ndarray | None = None

    @property
    def condition(self) -> Condition | None:
        return intersect_conditions(*self.parsed_query.required_phrases, self.filter)

    def get_query_vector(self) -> np.ndarray:
        encode_queries([self])
        assert self._query_vector is not None
        return self._query_vector

    def get_ranking(self, pipeline: Stage, length: int) -> Ranking:
        if (ranking := self._get_cached_ranking(pipeline, length)) is not None:
            return ranking[:length]
        run_retrievers([self], pipeline, length)
        return self._run_stage(pipeline, length)

    def get_documents(self, ids: Sequence[str], pipeline: Stage) -> list[StoredDocument]:
        self.batch.fetch_documents(ids)
        documents = self.batch.documents
        if missing_ids := [id for id in ids if id not in documents]:
            # Only a run file or a Query DSL template can return an ID that was never in the index.
            for stage in pipeline.walk():
                if isinstance(stage, Retriever) and stage.opens_resources:
                    raise InputError(
                        f"{stage} names documents that the index lacks, such as {missing_ids[0]!r}; "
                        "ingest them."
                    )
        return [documents[id] for id in ids if id in documents]

    @contextmanager
    def disable_cache(self) -> Iterator[None]:
        """Hide the cached query vector, documents and model scores, so that timings include their cost.

        Cached rankings stay visible, because their timings are recorded already.
        """
        self._query_vector = None
        self.batch.documents.clear()
        with self.passage_cache.hide_scores():
            yield

    def _run_stage(self, stage: Stage, length: int) -> Ranking:
        if (ranking := self._get_cached_ranking(stage, length)) is None:
            inputs = [self._run_stage(*stage_input) for stage_input in stage.iter_inputs(length)]
            with record_timing([self.trace], stage.expression, (stage,)):
                result = stage.compute_ranking(self, inputs, length)
            self._save_result(stage, length, result)
            ranking = result.ranking
        return ranking[:length]

    def _get_cached_ranking(self, stage: Stage, length: int) -> Ranking | None:
        """Return the cached ranking if running the stage at `length` could add no hit to it."""
        requested_length, ranking = self._ranking_cache.get(stage, (-1, []))
        is_exhausted = len(ranking) < requested_length
        return ranking if is_exhausted or length <= len(ranking) else None

    def _save_result(self, stage: Stage, length: int, result: StageResult) -> None:
        self._ranking_cache[stage] = length, result.ranking
        self.trace.results[stage] = result


def run_retrievers(
    executors: Sequence[PipelineExecutor], pipeline: Stage, length: int, *, with_documents: bool = False
) -> None:
    """Run every uncached retriever of `pipeline`, for all queries of one batch, in one round trip.

    Args:
        executors: One for each query, with the same `BatchContext`.
        pipeline: A pipeline in which `default` is resolved.
        length: The number of hits that will be requested of `pipeline`.
        with_documents: Whether the responses include the hits' documents, which saves a round trip.
    """
    lengths: dict[Retriever, int] = {}
    for retriever, retriever_length in _iter_retrievers(pipeline, length):
        lengths[retriever] = max(retriever_length, lengths.get(retriever, 0))
    pending = [
        (executor, retriever, retriever_length)
        for executor in executors
        for retriever, retriever_length in lengths.items()
        if executor._get_cached_ranking(retriever, retriever_length) is None
    ]
    if not pending:
        return
    batch, traces = executors[0].batch, [executor.trace for executor in executors]
    retrievers = tuple(dict.fromkeys(retriever for _, retriever, _ in pending))
    if dense_retrievers := tuple(retriever for retriever in retrievers if retriever.needs_vector):
        with record_timing(traces, "encode query", dense_retrievers):
            encode_queries(executors)
    with record_timing(traces, " + ".join(retriever.expression for retriever in retrievers), retrievers):
        request_groups = [
            retriever.build_requests(executor, min(retriever_length, retriever.depth or retriever_length))
            for executor, retriever, retriever_length in pending
        ]
        requests = list(chain.from_iterable(request_groups))
        if with_documents:
            requests = [replace(request, with_documents=True) for request in requests]
        all_responses = iter((batch.assumptions or batch.generation).execute_requests(requests))
        for (executor, retriever, retriever_length), group in zip(pending, request_groups, strict=True):
            responses = [next(all_responses) for _ in group]
            for response in responses:
                batch.documents |= response.documents
            ranking = retriever.parse_responses(executor, responses)[: retriever.depth]
            executor._save_result(retriever, retriever_length, StageResult(ranking))


def encode_queries(executors: Sequence[PipelineExecutor]) -> None:
    """Encode the queries that have no vector yet, in one model call.

    Raises:
        UnsupportedError: The index has no vectors.
    """
    if not (pending := [executor for executor in executors if executor._query_vector is None]):
        return
    batch = pending[0].batch
    if (embedding := batch.generation.settings.embedding) is None:
        raise UnsupportedError(
            "dense needs vectors, but this index is lexical-only; rebuild it with a model."
        )
    texts = [executor.parsed_query.text for executor in pending]
    vectors = batch.models.get_encoder(embedding).encode_queries(texts)
    for executor, vector in zip(pending, vectors, strict=True):
        executor._query_vector = vector


def _iter_retrievers(stage: Stage, length: int) -> Iterator[tuple[Retriever, int]]:
    if isinstance(stage, Retriever):
        yield stage, length
    for input_stage, input_length in stage.iter_inputs(length):
        yield from _iter_retrievers(input_stage, input_length)
