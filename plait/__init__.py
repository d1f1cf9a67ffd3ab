"""Hybrid search: BM25 and kNN, fused, reranked by a cross-encoder, and measured."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from plait.errors import (
        BackendError,
        InputError,
        MissingIndexError,
        ModelError,
        PlaitError,
        UnavailableError,
        UnsupportedError,
    )
    from plait.eval import Report, evaluate
    from plait.eval.single_retriever import evaluate_retrieval
    from plait.formats import Columns, read_qrels, read_queries, read_run, write_run
    from plait.index import Index
    from plait.ingest.crawl.options import Crawl
    from plait.ingest.expansion import Expansion
    from plait.ingest.options import IngestOptions
    from plait.ingest.report import IngestReport
    from plait.ingest.update_report import UpdateReport
    from plait.models.encoder import Encoder
    from plait.models.protocols import PairScorer, TextEncoder
    from plait.models.reranker import Reranker
    from plait.search import pipelines
    from plait.search.results import Hits
    from plait.tuning import TuningResult, tune
    from plait.types import Block, Document, Hit, PassageHit, Query, Record, Rejection, StageRank

__all__ = [
    "BackendError",
    "Block",
    "Columns",
    "Crawl",
    "Document",
    "Encoder",
    "Expansion",
    "Hit",
    "Hits",
    "Index",
    "IngestOptions",
    "IngestReport",
    "InputError",
    "MissingIndexError",
    "ModelError",
    "PairScorer",
    "PassageHit",
    "PlaitError",
    "Query",
    "Record",
    "Rejection",
    "Report",
    "Reranker",
    "StageRank",
    "TextEncoder",
    "TuningResult",
    "UnavailableError",
    "UnsupportedError",
    "UpdateReport",
    "evaluate",
    "evaluate_retrieval",
    "pipelines",
    "read_qrels",
    "read_queries",
    "read_run",
    "tune",
    "write_run",
]

# Each name is imported on first use, so that a search does not load pandas, nor an evaluation ONNX Runtime.
_EXPORTS_BY_MODULE = {
    "plait.errors": [
        "BackendError",
        "InputError",
        "MissingIndexError",
        "ModelError",
        "PlaitError",
        "UnavailableError",
        "UnsupportedError",
    ],
    "plait.eval": ["Report", "evaluate"],
    "plait.eval.single_retriever": ["evaluate_retrieval"],
    "plait.formats": ["Columns", "read_qrels", "read_queries", "read_run", "write_run"],
    "plait.index": ["Index"],
    "plait.ingest.crawl.options": ["Crawl"],
    "plait.ingest.expansion": ["Expansion"],
    "plait.ingest.options": ["IngestOptions"],
    "plait.ingest.report": ["IngestReport"],
    "plait.ingest.update_report": ["UpdateReport"],
    "plait.models.encoder": ["Encoder"],
    "plait.models.protocols": ["PairScorer", "TextEncoder"],
    "plait.models.reranker": ["Reranker"],
    "plait.search": ["pipelines"],
    "plait.search.results": ["Hits"],
    "plait.tuning": ["TuningResult", "tune"],
    "plait.types": ["Block", "Document", "Hit", "PassageHit", "Query", "Record", "Rejection", "StageRank"],
}


def __getattr__(name: str) -> Any:
    from plait.utils.lazy_import import import_fork_safely, import_submodule

    for module_name, exported_names in _EXPORTS_BY_MODULE.items():
        if name in exported_names:
            globals()[name] = getattr(import_fork_safely(module_name), name)
            return globals()[name]
    return import_submodule(__name__, name)
