"""JSON requests to a cluster, with retries of transient errors and one-line error messages."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import orjson
import tenacity

from plait.backends.cluster.transport import (
    ConnectionFailedError,
    HttpRequest,
    HttpResponse,
    RequestTimeoutError,
    Transport,
)
from plait.errors import BackendError, UnavailableError

#: How long a read retries transient errors, such as a replica taking over from a lost node.
READ_RETRY_TIMEOUT_SECONDS = 3.0
#: How long a write retries transient errors: long enough for a node to restart.
WRITE_RETRY_TIMEOUT_SECONDS = 300.0
#: One write request's limit, and the time within which it tries every node. A larger `timeout` raises both.
WRITE_REQUEST_TIMEOUT_SECONDS = 120.0
WRITE_FAILOVER_SECONDS = 60.0
#: A read outside `limit_time`, such as a scroll page or a tuning batch, gets this multiple of `timeout`.
BULK_READ_TIMEOUT_FACTOR = 16
#: Substrings of the error types that a node restart or a shard relocation causes.
_TRANSIENT_ERROR_TYPES = (
    "node_",
    "no_shard_available",
    "unavailable_shards",
    "connect_",
    "task_cancelled",
    "already_closed",
)


@dataclass(slots=True)
class _TimeBudget:
    """The time that an operation may still spend on requests and backoff."""

    remaining_seconds: float
    #: The budget as a multiple of `timeout`.
    factor: int


class _ThreadState(threading.local):
    budget: _TimeBudget | None = None


class HttpStatusError(BackendError):
    """The cluster rejected a request with a status that a retry would not change."""

    def __init__(self, message: str, status: int, error_type: str) -> None:
        super().__init__(message)
        self.status = status
        self.error_type = error_type


class ClusterClient:
    """JSON requests with retries and timeouts.

    Args:
        transport: The cluster's connections.
        retry_timeout_seconds: How long transient errors are retried.
        is_reader: Whether `transport.timeout` limits the requests. Otherwise the write limits apply.
    """

    def __init__(self, transport: Transport, retry_timeout_seconds: float, is_reader: bool = False) -> None:
        self.transport = transport
        self._retries_canceled = threading.Event()
        self._retry_timeout_seconds = retry_timeout_seconds
        self._is_reader = is_reader
        self._thread_state = _ThreadState()

    @contextmanager
    def limit_time(self, query_count: int = 1) -> Iterator[None]:
        """Give this thread's reads a shared budget of `timeout` seconds for each query.

        Only requests and backoff consume the budget. A nested call, or a call on a writer, has no effect.
        """
        state = self._thread_state
        if state.budget or not self._is_reader:
            yield
            return
        state.budget = _TimeBudget(self.transport.timeout * query_count, query_count)
        try:
            yield
        finally:
            state.budget = None

    def cancel_retries(self) -> None:
        """Make the current and later calls of `call_with_retry`, in every thread, stop retrying."""
        self._retries_canceled.set()

    def call_with_retry[T](self, attempt: Callable[[], T]) -> T:
        """Repeat `attempt`, with backoff, while it raises `UnavailableError` and time remains."""
        start_time = time.monotonic()
        try:
            # Nearly every first attempt succeeds, so it skips the cost of setting up the retries.
            return attempt()
        except UnavailableError as error:
            if not self._is_retryable(error):
                raise
            first_error = error
        # A writer's retry period includes the first attempt. A reader's is bounded by its budget instead.
        elapsed_seconds = 0.0 if self._is_reader else time.monotonic() - start_time
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(self._is_retryable),
            wait=tenacity.wait_random_exponential(0.1, max=5),
            stop=tenacity.stop_any(
                tenacity.stop_before_delay(self._retry_timeout_seconds - elapsed_seconds),
                tenacity.stop_when_event_set(self._retries_canceled),
                self._exceeds_budget,  # type: ignore[arg-type]
            ),
            sleep=self._wait_for_retry,
            before_sleep=_log_long_retry,
            reraise=True,
        )
        try:
            return retrying(attempt)
        except ConnectionFailedError as error:
            attempt_count = error.attempt_count * (retrying.statistics["attempt_number"] + 1)
            raise ConnectionFailedError(error.address, error.reason, attempt_count) from None
        except RequestTimeoutError as error:
            raise RequestTimeoutError(f"{error} The first attempt failed with: {first_error}") from None

    def request_with_retry(
        self, method: str, path: str, body: Any = None, accept: Collection[int] = ()
    ) -> Any:
        """Call `request_once`, retrying transient errors."""
        return self.call_with_retry(lambda: self.request_once(method, path, body, accept))

    def send_request(self, request: HttpRequest, is_repeatable: bool = True) -> HttpResponse:
        """Send `request` within the applicable time limit, and return the response whatever its status."""
        timeout = self.transport.timeout
        if not self._is_reader:
            failover_seconds = max(timeout, WRITE_FAILOVER_SECONDS) if is_repeatable else None
            return self.transport.send_request(
                request, max(timeout, WRITE_REQUEST_TIMEOUT_SECONDS), failover_seconds
            )
        budget = self._thread_state.budget or _TimeBudget(
            timeout * BULK_READ_TIMEOUT_FACTOR, BULK_READ_TIMEOUT_FACTOR
        )
        description = f"timeout={timeout:g} s"
        if budget.factor > 1:
            description += f", times {budget.factor} for a batch"
        # Importing the client is not time spent on the cluster.
        self.transport.open()
        start_time = time.monotonic()
        try:
            return self.transport.send_request(
                request, budget.remaining_seconds, timeout if is_repeatable else None, description
            )
        finally:
            budget.remaining_seconds -= time.monotonic() - start_time

    def request_once(
        self,
        method: str,
        path: str,
        body: Any = None,
        accept: Collection[int] = (),
        is_repeatable: bool = True,
    ) -> Any:
        """Send one request, without retries, and return the response's JSON object.

        Args:
            method: The HTTP method.
            path: The path and query string.
            body: A JSON value, or bytes of NDJSON.
            accept: Error statuses for which None is returned.
            is_repeatable: Whether the request may also be sent to another node.

        Raises:
            UnavailableError: No node responded in time, or the error is transient.
            BackendError: Any other failure.
        """
        if isinstance(body, bytes):
            request = HttpRequest(method, path, body, "application/x-ndjson")
        else:
            request = HttpRequest(method, path, None if body is None else encode_json(body))
        response = self.send_request(request, is_repeatable)
        if response.status in accept:
            return None
        if response.status >= 300:
            raise self.create_error(response)
        if not isinstance(response.body, dict):
            raise BackendError(
                f"{method} {path.partition('?')[0]} to {self.transport.address} did not return a JSON "
                "object. Check the port in `url` (usually 9200) and any proxy."
            )
        return response.body

    def create_error(self, response: HttpResponse) -> BackendError:
        """Return the error for a failed request, or for a failed item of a bulk or multi-search request."""
        address = self.transport.address
        error_type, reason = parse_error_body(response.body)
        if response.status == 401:
            return BackendError(
                f"{address} did not accept the credentials. Check PLAIT_USERNAME and PLAIT_PASSWORD, "
                "or PLAIT_API_KEY."
            )
        # A full disk causes a 429 or 403 that neither a retry nor a privilege resolves.
        if (error_type == "cluster_block_exception" or "blocked by: " in reason) and response.status != 503:
            return BackendError(
                f"{address} blocks the index: {reason} Free disk space or remove the block, then run again."
            )
        is_transient_type = any(substring in error_type for substring in _TRANSIENT_ERROR_TYPES)
        if response.status in (429, 502, 503, 504) or is_transient_type:
            return UnavailableError(f"{address} is overloaded or missing a shard ({reason}); try again.")
        advice = " Grant the user this privilege." if response.status == 403 else ""
        message = f"{address} returned HTTP {response.status}: {reason}.{advice}"
        return HttpStatusError(message, response.status, error_type)

    def _is_retryable(self, error: BaseException) -> bool:
        # A read that timed out has spent its whole budget.
        return isinstance(error, UnavailableError) and not (
            self._is_reader and isinstance(error, RequestTimeoutError)
        )

    def _exceeds_budget(self, state: tenacity.RetryCallState) -> bool:
        budget = self._thread_state.budget
        return budget is not None and state.upcoming_sleep >= budget.remaining_seconds

    def _wait_for_retry(self, seconds: float) -> None:
        self._retries_canceled.wait(seconds)
        if budget := self._thread_state.budget:
            budget.remaining_seconds -= seconds


def _log_long_retry(state: tenacity.RetryCallState) -> None:
    if state.attempt_number == 8 and state.outcome:
        logging.getLogger("plait").warning("Still retrying: %s", state.outcome.exception())


def parse_error_body(body: Any) -> tuple[str, str]:
    """Return the type of the root cause in an error response's `body`, and its chain of reasons."""
    error = body.get("error", body) if isinstance(body, dict) else body
    if not isinstance(error, dict):
        return "", " ".join(str(error).split())[:200]
    error = (error.get("root_cause") or [error])[0]
    error_type = error.get("type", "")
    # Amazon's IAM layer reports its reason in `Message`.
    reasons = [error.get("reason") or error.get("message") or error.get("Message")]
    while error := error.get("caused_by"):
        reasons.append(error.get("reason"))
    description = " ".join(": ".join(dict.fromkeys(filter(None, reasons))).split())
    # After a signature mismatch, Amazon quotes the request's headers, including the session token.
    return error_type, description.partition(" The Canonical String")[0][:400] or error_type


def encode_json(value: object) -> bytes:
    """Serialize `value`, which may contain NumPy arrays."""
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def encode_ndjson(values: Iterable[object]) -> bytes:
    """Serialize `values` as one JSON line each."""
    return b"".join(encode_json(value) + b"\n" for value in values)
