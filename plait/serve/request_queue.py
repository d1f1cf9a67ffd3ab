"""A bounded queue in front of the search threads."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from fastapi import HTTPException, Request

from plait.serve import limits
from plait.utils.cpu_count import get_usable_cpu_count

#: One search's models use every core. Extra workers keep the cores busy while others wait for the index.
_MIN_WORKER_COUNT = 4


class RequestQueue:
    def __init__(self) -> None:
        worker_count = max(_MIN_WORKER_COUNT, get_usable_cpu_count())
        self._executor = ThreadPoolExecutor(worker_count, thread_name_prefix="plait-serve")
        self._semaphore = asyncio.Semaphore(worker_count)
        self._job_count = 0

    async def run_job[T](self, request: Request, job: Callable[[], T]) -> T:
        """Run `job` on the next free worker thread and return its result.

        Raises:
            HTTPException: 429 if the queue is full; 408 if the client of `request` disconnected while queued.
        """
        if self._job_count >= limits.MAX_QUEUED_SEARCHES:
            raise HTTPException(429, f"The queue is full ({limits.MAX_QUEUED_SEARCHES} searches); try again.")
        self._job_count += 1
        try:
            async with self._semaphore:
                # Clients that time out and retry would otherwise fill the queue with abandoned jobs.
                if await request.is_disconnected():
                    raise HTTPException(408, "The client disconnected while the search was queued.")
                return await asyncio.get_running_loop().run_in_executor(self._executor, job)
        finally:
            self._job_count -= 1

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)
