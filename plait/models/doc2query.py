"""Generates queries that a passage answers (doc2query, Nogueira and Lin 2019)."""

import math
import os
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import orjson
from numpy.random import default_rng  # NumPy would import it lazily, which a fork could interrupt

from plait.errors import InputError
from plait.models.base import DEFAULT_GENERATOR, Model, split_into_batches
from plait.models.model_types import GENERATOR_TYPE
from plait.models.runtimes.base import Decoder
from plait.models.runtimes.devices import select_device
from plait.models.runtimes.onnx.t5 import MAX_PASSAGES_PER_STEP, CpuDecoder
from plait.models.runtimes.sampling import MAX_NEW_TOKENS, sample_queries
from plait.models.storage.result_cache import ResultCache, create_cache_key
from plait.utils.cpu_count import get_usable_cpu_count, get_worker_pool
from plait.utils.fork_barrier import delay_fork

#: These bound memory. On a CPU, a larger batch is no faster.
_MAX_CPU_QUERIES_PER_BATCH, _MAX_GPU_QUERIES_PER_BATCH = 64, 128


class QueryGenerator(Model[Decoder]):
    """A T5 model that generates queries.

    Args:
        model: A Hugging Face name or a model directory.
        revision: A hub commit, branch or tag. By default, the commit that was converted first.
        device: "cpu", "cuda", "cuda:N" or "mps". By default, `PLAIT_DEVICE` or the best available.

    Raises:
        ModelError: The model cannot be loaded or is not a T5.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_GENERATOR,
        *,
        revision: str | None = None,
        device: str | None = None,
    ) -> None:
        super().__init__(GENERATOR_TYPE, model, revision, device)

    def generate(
        self, texts: Sequence[str], count: int, seed: int = 0, cache: bool = True
    ) -> list[list[str]]:
        """Sample queries. On a CPU, a text's queries depend neither on the other texts nor on the core count.

        Args:
            texts: The passages. Each is truncated at `manifest.max_tokens`.
            count: The number of queries for each text.
            seed: The sampling seed, which is combined with each text.
            cache: Whether to read and write the queries in the on-disk cache.

        Returns:
            `count` queries for each text.

        Raises:
            InputError: `count` is less than 1, or `texts` is a string.
            ModelError: The device or the cache cannot be used.
        """
        if count < 1:
            raise InputError(f"count must be at least 1, got {count}.")
        result_cache = ResultCache("queries") if cache else None
        return [
            queries
            for batch in split_into_batches(texts)
            for queries in self._get_or_generate(batch, count, seed, result_cache)
        ]

    def _get_or_generate(
        self, texts: Sequence[str], count: int, seed: int, result_cache: ResultCache | None
    ) -> list[list[str]]:
        keys = {text: create_cache_key(self.revision, text, count, seed) for text in texts}
        entries = result_cache.get_many(keys.values()) if result_cache else {}

        def generate_entries(batch: list[str]) -> dict[bytes, bytes]:
            passages = [passage.ids for passage in tokenizer.encode_texts(batch)]
            random_numbers = np.stack([_create_random_numbers(text, count, seed) for text in batch])
            with delay_fork():
                token_ids = sample_queries(decoder, passages, random_numbers)
            new_entries = {
                keys[text]: orjson.dumps(tokenizer.decode_ids(queries))
                for text, queries in zip(batch, token_ids, strict=True)
            }
            if result_cache:
                # Written after each batch, so that an interrupted run loses only seconds.
                result_cache.put_many(new_entries)
            return new_entries

        if missing_texts := [text for text, key in keys.items() if key not in entries]:
            # Loaded on this thread, because converting a corrupt model again needs the worker pool.
            decoder, tokenizer = self._get_runtime(), self.tokenizer
            for new_entries in self._map_batches(generate_entries, missing_texts, count, decoder):
                entries |= new_entries
        return [orjson.loads(entries[keys[text]]) for text in texts]

    def _map_batches[T](
        self, function: Callable[[list[str]], T], texts: list[str], query_count: int, decoder: Decoder
    ) -> Iterator[T]:
        """Apply `function` to batches of `texts`, with the batch size and threads that suit `decoder`."""
        if isinstance(decoder, CpuDecoder):
            batch_size = min(MAX_PASSAGES_PER_STEP, _MAX_CPU_QUERIES_PER_BATCH // query_count)
            return get_worker_pool().map(function, _split_evenly(texts, batch_size, get_usable_cpu_count()))
        # Padding changes torch's results slightly, which is acceptable only for a GPU's speed.
        batch_size = 1 if select_device(self.device) == "cpu" else _MAX_GPU_QUERIES_PER_BATCH // query_count
        return map(function, _split_evenly(texts, batch_size, thread_count=1))


def _create_random_numbers(text: str, query_count: int, seed: int) -> np.ndarray:
    return default_rng(int.from_bytes(create_cache_key(text, seed))).random((query_count, MAX_NEW_TOKENS))


def _split_evenly(texts: list[str], max_batch_size: int, thread_count: int) -> list[list[str]]:
    """Return batches of nearly equal size, the same number for each thread."""
    batches_per_thread = math.ceil(len(texts) / (max(max_batch_size, 1) * thread_count))
    batch_count = min(len(texts), batches_per_thread * thread_count)
    return [texts[start::batch_count] for start in range(batch_count)]
