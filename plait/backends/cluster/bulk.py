"""Bulk writes with one outcome for each item."""

from plait.backends.cluster.client import ClusterClient, HttpStatusError, parse_error_body
from plait.backends.cluster.transport import HttpResponse
from plait.errors import BackendError

#: Well below the engines' limit of 100 MB, and below the limits that proxies usually set.
_MAX_REQUEST_BYTES = 8 * 2**20
#: The rejection reason of an action whose `if_seq_no` is outdated.
CONFLICT_REASON = "other writers kept changing the document; run again"


def send_bulk(client: ClusterClient, alias: str, actions: dict[str, bytes]) -> dict[str, str]:
    """Send bulk actions, and retry those that fail with a transient error.

    Args:
        client: Sends the requests.
        alias: The alias to write through. An index name is rejected.
        actions: NDJSON lines by document ID. Each action must name its ID, so that a retry is idempotent.

    Returns:
        The reason for each action that the engine rejected, by ID.

    Raises:
        BackendError: `alias` no longer exists, or a request failed.
    """
    rejections: dict[str, str] = {}
    batch: dict[str, bytes] = {}
    batch_bytes = 0
    for id, lines in actions.items():
        if batch and batch_bytes + len(lines) > _MAX_REQUEST_BYTES:
            rejections |= _send_batch(client, alias, batch)
            batch, batch_bytes = {}, 0
        batch[id] = lines
        batch_bytes += len(lines)
    if batch:
        rejections |= _send_batch(client, alias, batch)
    return rejections


def _send_batch(client: ClusterClient, alias: str, pending: dict[str, bytes]) -> dict[str, str]:
    rejections: dict[str, str] = {}
    # Without require_alias, a write to a generation that was just replaced would create an unmapped index.
    path = f"/{alias}/_bulk?require_alias=true&filter_path=items.*.status,items.*.error"

    def send_pending_actions() -> None:
        items = client.request_once("POST", path, b"".join(pending.values()))["items"]
        last_error = None
        for id, item in zip(list(pending), items, strict=True):
            [outcome] = item.values()
            if outcome["status"] == 409:
                rejections[id] = CONFLICT_REASON
            elif "error" in outcome:
                error = client.create_error(HttpResponse(outcome["status"], outcome))
                if not (isinstance(error, HttpStatusError) and error.status == 400):
                    last_error = error
                    continue
                rejections[id] = f"the engine refused it: {parse_error_body(outcome)[1]}"
            del pending[id]
        if last_error:
            raise last_error

    try:
        client.call_with_retry(send_pending_actions)
    except HttpStatusError as error:
        if error.status == 404:
            raise create_replaced_error() from error
        if error.status != 413:
            raise
        if len(pending) == 1:
            return rejections | dict.fromkeys(pending, "it is larger than the cluster accepts in one request")
        items = list(pending.items())
        for half in (items[: len(items) // 2], items[len(items) // 2 :]):
            rejections |= _send_batch(client, alias, dict(half))
    return rejections


def create_replaced_error() -> BackendError:
    return BackendError("The index was rebuilt or deleted during this write; run it again.")
