"""Samples a corpus for a quick experiment: the judged documents and some distractors."""

import heapq
from collections.abc import Iterable, Iterator, Set
from hashlib import blake2b
from operator import itemgetter

from plait.errors import InputError
from plait.types import Record, Rejection


def sample(
    items: Iterable[Record | Rejection], keep: Set[str], n: int, seed: int = 0
) -> Iterator[Record | Rejection]:
    """Select the records whose ids are in `keep`, and `n` others.

    The others are those whose ids have the highest seeded hashes. The selection is therefore independent
    of the source order, and a larger sample contains a smaller one, whose embeddings are reused.

    Args:
        items: A corpus.
        keep: The ids to include regardless of `n`.
        n: The number of other records.
        seed: The seed of the hash.

    Yields:
        Every rejection and every record in `keep`, then the other records in source order.

    Raises:
        InputError: `n` is negative.
    """
    if n < 0:
        raise InputError(f"the sample size must be >= 0, got {n}")
    heap: list[tuple[bytes, int, Record]] = []
    selected_ids: set[str] = set()
    for index, item in enumerate(items):
        if isinstance(item, Rejection) or item.document.id in keep:
            yield item
        elif item.document.id not in selected_ids:
            priority = blake2b(f"{seed}:{item.document.id}".encode(), digest_size=8).digest()
            if len(heap) < n:
                heapq.heappush(heap, (priority, index, item))
                selected_ids.add(item.document.id)
            elif n and priority > heap[0][0]:
                _, _, evicted_record = heapq.heapreplace(heap, (priority, index, item))
                selected_ids.remove(evicted_record.document.id)
                selected_ids.add(item.document.id)
    for _, _, record in sorted(heap, key=itemgetter(1)):
        yield record
