"""Scores a query against texts by late interaction (ColBERTv2, Santhanam et al. 2022)."""

import os
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from plait.models.base import Model, split_into_batches
from plait.models.loading import load_colbert_tokenizer
from plait.models.model_types import COLBERT_TYPE
from plait.models.runtimes.base import Runtime
from plait.models.runtimes.devices import select_device
from plait.models.runtimes.max_sim import compute_max_sim
from plait.models.storage.result_cache import ResultCache, create_cache_key
from plait.models.tokenization.colbert import ColbertTokenizer
from plait.models.tokenization.tokenizer import TokenizedInput
from plait.utils.vectors import l2_normalize

DEFAULT_COLBERT = "colbert-ir/colbertv2.0"
#: The size limit of the cached document vectors, for all models together.
MAX_CACHE_BYTES = 2**30
_DOCUMENTS_PER_BATCH = 256


class ColBERT(Model[Runtime]):
    """A ColBERT checkpoint.

    Args:
        model: A Hugging Face name or a model directory.
        revision: A hub commit, branch or tag. By default, the commit that was converted first.
        device: "cpu", "cuda", "cuda:N" or "mps". By default, `PLAIT_DEVICE` or the best available.

    Raises:
        ModelError: The model cannot be loaded or is not a ColBERT checkpoint.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_COLBERT,
        *,
        revision: str | None = None,
        device: str | None = None,
    ) -> None:
        super().__init__(COLBERT_TYPE, model, revision, device)

    def score(self, query: str, texts: Sequence[str], cache: bool = True) -> np.ndarray:
        """Score each text's relevance to a query.

        Args:
            query: The query.
            texts: The texts. A long text is split into windows, and gets the score of its best window.
            cache: Whether to read and write the texts' token vectors in the on-disk cache.

        Returns:
            One float32 MaxSim score for each text.

        Raises:
            InputError: `texts` is a string.
            ModelError: The device or the cache cannot be used.
        """
        query_inputs = self._colbert_tokenizer.encode_query(query)
        query_vectors = l2_normalize(np.concatenate(self._compute_token_vectors(query_inputs)))
        result_cache = ResultCache("colbert", MAX_CACHE_BYTES) if cache else None
        scores = []
        for batch in split_into_batches(texts, _DOCUMENTS_PER_BATCH):
            for packed_vectors in self._get_packed_vectors(batch, result_cache):
                windows = _unpack_vectors(packed_vectors, self.manifest.dimension)
                scores.append(max(compute_max_sim(query_vectors, window) for window in windows))
        return np.array(scores, np.float32)

    @cached_property
    def _colbert_tokenizer(self) -> ColbertTokenizer:
        return load_colbert_tokenizer(self._model_type, self._converted_model)

    def _get_packed_vectors(self, texts: Sequence[str], result_cache: ResultCache | None) -> list[bytes]:
        """New vectors are packed too, so that a text scores the same whether or not it was cached."""
        tokenizer = self._colbert_tokenizer
        key_prefix = self.revision, self.manifest.precision, select_device(self.device)
        keys = {text: create_cache_key(*key_prefix, text) for text in texts}
        entries = result_cache.get_many(keys.values()) if result_cache else {}
        missing_windows = {
            key: tokenizer.encode_document(text) for text, key in keys.items() if key not in entries
        }
        inputs = [window for windows in missing_windows.values() for window in windows]
        vectors = iter(self._compute_token_vectors(inputs))
        new_entries = {
            key: _pack_vectors([next(vectors)[tokenizer.compute_scoring_mask(window)] for window in windows])
            for key, windows in missing_windows.items()
        }
        if result_cache:
            result_cache.put_many(new_entries)
        entries |= new_entries
        return [entries[keys[text]] for text in texts]

    def _compute_token_vectors(self, inputs: Sequence[TokenizedInput]) -> list[np.ndarray]:
        return self._get_runtime().run(inputs)


def _pack_vectors(windows: list[np.ndarray]) -> bytes:
    """Quantize to int8. Only directions matter, so no scale is stored. A row of zeros ends each window."""
    rows = []
    for vectors in windows:
        rows += [vectors * (127 / np.abs(vectors).max(axis=1, keepdims=True)), np.zeros_like(vectors[:1])]
    return np.concatenate(rows).round().astype(np.int8).tobytes()


def _unpack_vectors(packed_vectors: bytes, dimension: int) -> list[np.ndarray]:
    """Return the unit vectors of each window."""
    rows = np.frombuffer(packed_vectors, np.int8).reshape(-1, dimension)
    end_indexes = np.flatnonzero(~rows.any(axis=1))
    return [window[:-1] for window in np.split(l2_normalize(rows.astype(np.float32)), end_indexes[:-1] + 1)]
