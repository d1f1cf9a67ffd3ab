"""Tunes BM25's k1 and b, which are fixed when an index is created, on temporary copies of its text."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import batched

import numpy as np

from plait.backends.base import IndexGeneration
from plait.backends.cluster.backend import ClusterBackend
from plait.errors import BackendError, UnsupportedError, format_option
from plait.index import Index
from plait.search.executor import BatchContext, PipelineExecutor, run_retrievers
from plait.search.pipelines import bm25
from plait.tuning.cross_validation import (
    Folds,
    compare_with_baseline,
    is_significant_improvement,
    select_best_on_queries,
)
from plait.tuning.results import Bm25Result
from plait.tuning.search_space import BM25_PARAMETERS
from plait.tuning.trials import TrialRunner

#: A larger corpus takes too long to copy, unless the user requests it.
_MAX_AUTOMATIC_DOCUMENT_COUNT = 50_000
_BATCH_QUERY_COUNT = 50


def should_tune_bm25(index: Index, requested: bool | None) -> bool:
    """Return `requested`, or if that is None, whether `index` is a small one on a cluster.

    Raises:
        UnsupportedError: `requested` is true for an embedded index.
    """
    is_cluster = isinstance(index.backend, ClusterBackend)
    if requested is None:
        return is_cluster and index.count() <= _MAX_AUTOMATIC_DOCUMENT_COUNT
    if requested and not is_cluster:
        raise UnsupportedError(
            f"{format_option('bm25=True')} requires a cluster: the embedded backend cannot set k1 and b."
        )
    return requested


def tune_bm25(runner: TrialRunner, folds: Folds) -> Bm25Result:
    """Cross-validate `BM25_PARAMETERS` against the index's own k1 and b."""
    backend, generation = runner.index.backend, runner.get_active_generation()
    assert isinstance(backend, ClusterBackend)
    current = generation.settings.k1, generation.settings.b
    scores = {current: _score_bm25(runner, generation)}
    alternatives = [parameters for parameters in BM25_PARAMETERS if parameters != current]
    for completed_count, (k1, b) in enumerate(alternatives, 1):
        with _create_temporary_copy(backend, generation, k1, b) as copy:
            scores[k1, b] = _score_bm25(runner, copy)
        runner.progress("Trying k1 and b", completed_count, len(alternatives))
    selected, out_of_fold_scores = folds.cross_validate(
        lambda query_mask: select_best_on_queries(query_mask, list(scores), scores), scores
    )
    [gain] = compare_with_baseline(
        {"bm25": scores[current], "tuned k1 and b": out_of_fold_scores}, runner.measure
    )
    return Bm25Result(
        *selected, gain, worth_rebuilding=selected != current and is_significant_improvement(gain)
    )


def _score_bm25(runner: TrialRunner, generation: IndexGeneration) -> np.ndarray:
    context = BatchContext(generation, runner.index.models)
    executors = [PipelineExecutor(context, query) for query in runner.queries]
    for batch in batched(executors, _BATCH_QUERY_COUNT, strict=False):
        run_retrievers(batch, bm25, runner.limit)
    return np.array(
        [runner.score_ranking(executor.query, executor.trace.get_ranking(bm25)) for executor in executors]
    )


@contextmanager
def _create_temporary_copy(
    backend: ClusterBackend, source: IndexGeneration, k1: float, b: float
) -> Iterator[IndexGeneration]:
    """Yield a lexical-only index with the analyzer and the documents of `source`, and drop it on exit."""
    copy_backend = ClusterBackend(f"{backend.name}-tune-{uuid.uuid4().hex[:8]}", backend.client.transport)
    with copy_backend.open_writer() as writer:
        try:
            copy = writer.create_first_generation(
                replace(source.settings, embedding=None, quantization="none", k1=k1, b=b)
            )
            for versions in source.scan_versions():
                documents = source.get_documents([version.id for version in versions]).values()
                errors = copy.write_documents(
                    [replace(document, packed_vectors="") for document in documents]
                )
                if errors:
                    id, reason = next(iter(errors.items()))
                    raise BackendError(f"Cannot copy the document {id!r}: {reason}.")
            copy.commit()
            yield copy
        finally:
            writer.drop_index()
