"""doc2query: the queries that a document might answer, indexed in a lexical field of their own."""

import hashlib
import math
import sqlite3
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import orjson

from plait.backends.documents import StoredDocument
from plait.errors import InputError
from plait.formats import Corpus, read_expansions
from plait.formats.line_predictions import open_line_predictions
from plait.ingest.prediction_alignment import align_predictions
from plait.models.base import DEFAULT_GENERATOR
from plait.models.storage.model_cache import canonicalize_model_name
from plait.types import FilePath

if TYPE_CHECKING:
    from plait.models.doc2query import QueryGenerator

MAX_QUERIES_PER_PASSAGE = 200


@dataclass(frozen=True)
class Expansion:
    """doc2query settings. An index records them, and expands later documents in the same way.

    Args:
        queries: How many queries to generate for each passage.
        model: A T5 model's name or directory.
        seed: The seed of the sampling.
        keep: The fraction of each document's queries to keep, by the cross-encoder's score (Doc2Query--).
        predictions: A file of queries to load in place of generating them, or docTTTTTquery's directory or
            zip file.

    Raises:
        InputError: `queries` or `keep` is out of range.
    """

    queries: int = 5
    model: str = DEFAULT_GENERATOR
    seed: int = 0
    keep: float = 1.0
    predictions: FilePath | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.queries <= MAX_QUERIES_PER_PASSAGE:
            raise InputError(f"Expansion queries must be 1 to {MAX_QUERIES_PER_PASSAGE}, got {self.queries}.")
        if not 0 < self.keep <= 1:
            raise InputError(f"Expansion keep must be > 0 and <= 1, got {self.keep}.")

    def to_settings(self) -> dict[str, Any]:
        """Return what the index records. Loaded predictions cannot be applied to later documents."""
        if self.predictions:
            return {"loaded": True}
        return asdict(replace(self, model=canonicalize_model_name(self.model), keep=float(self.keep)))


class Expander:
    """Adds generated or loaded queries to documents.

    With `keeps_stored_expansions`, an unchanged document keeps the queries that it has, so the model is
    loaded only if a document has changed. Predictions without ids are aligned with `corpora`, whose ids
    get `id_prefix`.
    """

    def __init__(
        self,
        expansion: Expansion,
        get_reranker: Callable[[], Any],
        keeps_stored_expansions: bool = False,
        corpora: Sequence[Corpus] = (),
        id_prefix: str = "",
    ) -> None:
        self.keeps_stored_expansions = keeps_stored_expansions
        self._expansion = expansion
        self._get_reranker = get_reranker
        path = expansion.predictions
        self._predictions = _PredictionTable(_read_predictions(path, corpora, id_prefix)) if path else None
        self.generates_queries = self._predictions is None
        if self.generates_queries and not keeps_stored_expansions:
            # Before anything is written, so that a missing model leaves the index as it was.
            _ = self._generator

    @cached_property
    def _generator(self) -> QueryGenerator:
        from plait.models.doc2query import QueryGenerator

        return QueryGenerator(self._expansion.model)

    def compute_key(self, id: str) -> str:
        """Return a digest that changes when the document's expansions would; empty if it gets none."""
        expansion = self._expansion
        if self._predictions is None:
            origin: list[Any] = [self._generator.revision, expansion.queries, expansion.seed]
        elif not (origin := self._predictions.get_queries(id)):
            return ""
        return hashlib.blake2b(orjson.dumps([origin, float(expansion.keep)]), digest_size=8).hexdigest()

    def add_expansions(self, documents: Sequence[StoredDocument], skipped_ids: Collection[str]) -> None:
        """Set the `expansions` of the documents that get any, except those in `skipped_ids`."""
        pending = {
            id: document
            for document in documents
            if (id := document.version.id) not in skipped_ids and self.compute_key(id)
        }
        if not pending:
            return
        passages = {
            id: list(map(document.get_model_input, document.spans)) for id, document in pending.items()
        }
        for id, pairs in self._create_query_passage_pairs(passages).items():
            pending[id].expansions = self._select_queries(pairs)

    def _create_query_passage_pairs(
        self, passages: Mapping[str, list[str]]
    ) -> dict[str, list[tuple[str, str]]]:
        if self._predictions is not None:
            get_queries = self._predictions.get_queries
            return {id: [(query, texts[0]) for query in get_queries(id)] for id, texts in passages.items()}
        all_texts = [text for texts in passages.values() for text in texts]
        generated = iter(self._generator.generate(all_texts, self._expansion.queries, self._expansion.seed))
        return {
            id: [(query, text) for text in texts for query in next(generated)]
            for id, texts in passages.items()
        }

    def _select_queries(self, pairs: list[tuple[str, str]]) -> tuple[str, ...]:
        """Duplicates stay, because a term's frequency in the predictions is its weight."""
        if self._expansion.keep < 1:
            scores = {pair: self._get_reranker().score(pair[0], [pair[1]])[0] for pair in set(pairs)}
            query_count = math.ceil(self._expansion.keep * len(pairs))
            pairs = sorted(pairs, key=lambda pair: -scores[pair])[:query_count]
        return tuple(query for query, _ in pairs)


def _read_predictions(
    path: FilePath, corpora: Sequence[Corpus], id_prefix: str
) -> Iterable[tuple[str, list[str]]]:
    if predictions := open_line_predictions(path):
        return ((id_prefix + id, queries) for id, queries in align_predictions(predictions, corpora))
    return read_expansions(path)


class _PredictionTable:
    """A predictions file by document id. MS MARCO's is many gigabytes, so it goes in a temporary table."""

    def __init__(self, predictions: Iterable[tuple[str, list[str]]]) -> None:
        self._lock = threading.Lock()
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("CREATE TABLE predictions (id TEXT, queries BLOB)")
        rows = ((id, orjson.dumps(queries)) for id, queries in predictions)
        self._database.executemany("INSERT INTO predictions VALUES (?, ?)", rows)
        self._database.execute("CREATE INDEX by_id ON predictions (id)")

    def get_queries(self, id: str) -> list[str]:
        with self._lock:
            rows = self._database.execute(
                "SELECT queries FROM predictions WHERE id = ? ORDER BY rowid", (id,)
            )
            return [query for (queries,) in rows for query in orjson.loads(queries)]
