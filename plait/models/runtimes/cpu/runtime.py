"""Splits sequences into batches and runs those on the usable cores."""

import heapq
import math
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from plait.models.runtimes.cpu.precision import PRECISIONS
from plait.models.runtimes.cpu.transformer import CpuTransformer
from plait.models.tokenization.tokenizer import TokenizedInput
from plait.utils.cpu_count import get_usable_cpu_count, get_worker_pool


class CpuRuntime:
    """Runs the model that `export_cpu_model` wrote to `directory` at the precision named `precision`."""

    def __init__(self, directory: Path, precision: str) -> None:
        self._transformer = CpuTransformer(directory, PRECISIONS[precision])
        self._core_count = get_usable_cpu_count()
        # glibc keeps freed memory up to the size of the largest block that it has seen freed. Otherwise it
        # returns each batch's buffers to the system, and the next batch incurs their page faults again.
        np.empty(2**24, np.uint8)

    def run(self, inputs: Sequence[TokenizedInput]) -> list[np.ndarray]:
        """Return one output for each input."""
        if len(inputs) == 1:
            return self._transformer(inputs)
        batches = self._plan_batches([len(sequence.ids) for sequence in inputs])
        batch_outputs = get_worker_pool().map(
            lambda batch: self._transformer([inputs[index] for index in batch]), batches
        )
        outputs = dict(zip(chain(*batches), chain(*batch_outputs), strict=True))
        return [outputs[index] for index in range(len(inputs))]

    def _plan_batches(self, lengths: Sequence[int]) -> list[list[int]]:
        """Return batches of indexes with nearly equal token counts, and equally many for each core."""
        # Each operation holds the GIL briefly, so a batch must be large enough for the other threads to
        # acquire it meanwhile. A much larger batch exceeds the CPU's caches.
        min_tokens = math.ceil(2e7 / self._transformer.spec.hidden_size**2)
        max_tokens = max(1400, 2 * min_tokens, 40 * self._core_count)
        total_tokens = sum(lengths)
        batches_per_core = math.ceil(total_tokens / (max_tokens * self._core_count))
        batch_count = min(
            batches_per_core * self._core_count, math.ceil(total_tokens / min_tokens), len(lengths)
        )
        heap: list[tuple[int, list[int]]] = [(0, []) for _ in range(batch_count)]
        for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
            token_count, batch = heap[0]
            heapq.heapreplace(heap, (token_count + lengths[index], [*batch, index]))
        return [batch for _, batch in sorted(heap, reverse=True)]
