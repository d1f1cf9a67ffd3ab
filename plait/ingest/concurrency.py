"""Overlaps reading, embedding and writing, in bounded memory."""

import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from plait.backends.base import IndexWriter
from plait.errors import PlaitError
from plait.ingest.batch_indexer import BatchIndexer, BatchResult, IndexItem
from plait.utils.cpu_count import get_usable_cpu_count

MAX_BATCH_DOCUMENTS = 500
MAX_BATCH_CHARACTERS = 200_000
#: Generating queries is slow, and a batch is the unit of progress and of waiting after Ctrl-C.
MAX_DOC2QUERY_BATCH_DOCUMENTS = 8


def index_concurrently(
    items: Iterable[IndexItem], indexer: BatchIndexer, writer: IndexWriter
) -> Generator[BatchResult]:
    """Index `items` in batches, yield each batch's result in order, and commit.

    The caller's thread reads, because a user's iterator may be bound to it. While the model embeds one
    batch, others are looked up, tokenized or written.
    """
    thread_count = min(2 + get_usable_cpu_count() // 2, 8)
    max_documents = MAX_DOC2QUERY_BATCH_DOCUMENTS if indexer.generates_queries else MAX_BATCH_DOCUMENTS
    running: deque[Future[BatchResult]] = deque()
    with ThreadPoolExecutor(thread_count, thread_name_prefix="plait-ingest") as pool:
        _start_threads(pool, thread_count)
        try:
            for batch in _split_into_batches(items, max_documents):
                running.append(pool.submit(indexer.index_batch, batch))
                while running and (len(running) > thread_count or running[0].done()):
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        except BaseException:
            writer.cancel_retries()
            pool.shutdown(cancel_futures=True)
            # The next run can skip what is committed.
            with suppress(PlaitError):
                indexer.generation.commit()
            raise
    indexer.generation.commit()


def _start_threads(pool: ThreadPoolExecutor, thread_count: int) -> None:
    """Start the pool's threads before they have work.

    A pool loses track of a thread that it is starting when Ctrl-C arrives, and that thread would keep
    writing after the ingest had ended.
    """
    all_started = threading.Event()
    try:
        for _ in range(thread_count):
            pool.submit(all_started.wait)
    finally:
        all_started.set()


def _split_into_batches(items: Iterable[IndexItem], max_documents: int) -> Iterator[list[IndexItem]]:
    batch: list[IndexItem] = []
    character_count = 0
    for item in items:
        batch.append(item)
        document = item.document
        character_count += sum(
            len(str(value)) for value in (document.title, document.text, *document.metadata.values())
        )
        if len(batch) >= max_documents or character_count >= MAX_BATCH_CHARACTERS:
            yield batch
            batch, character_count = [], 0
    if batch:
        yield batch
