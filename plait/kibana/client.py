"""Connects to Kibana or OpenSearch Dashboards, and imports saved objects."""

from collections.abc import Sequence
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import quote

from urllib3 import encode_multipart_formdata
from urllib3.util import parse_url

from plait.backends.cluster.client import WRITE_REQUEST_TIMEOUT_SECONDS, encode_ndjson
from plait.backends.cluster.config import ClusterConfig
from plait.backends.cluster.dialects import Dialect, Json, OpenSearchDialect
from plait.backends.cluster.transport import ConnectionFailedError, HttpRequest, HttpResponse, Transport
from plait.errors import BackendError, InputError, UnavailableError, format_option

_MAX_MESSAGE_CHARACTERS = 300


def get_default_kibana_url(cluster_address: str, engine: Dialect) -> str:
    """Return the URL that docker-compose.yml gives Kibana or Dashboards.

    Raises:
        InputError: The cluster is not on loopback, so a guessed URL could leak its credentials.
    """
    host = parse_url(cluster_address.split(",")[0]).host or ""
    is_loopback = host == "localhost"
    with suppress(ValueError):
        is_loopback = ip_address(host.strip("[]")).is_loopback
    if not is_loopback:
        raise InputError(
            f"The cluster host {host!r} is not loopback, so there is no default Kibana URL. "
            f"Set {format_option('kibana_url')} or PLAIT_KIBANA_URL, {_describe_manual_import()}."
        )
    return f"http://{host}:{5602 if isinstance(engine, OpenSearchDialect) else 5601}"


def connect_to_kibana(kibana_url: str, cluster_config: ClusterConfig) -> Transport:
    """Return a transport that sends the cluster's credentials, unless `kibana_url` contains its own."""
    return Transport(cluster_config.derive_for_url(kibana_url, share_login=True))


def import_saved_objects(transport: Transport, saved_objects: Sequence[Json]) -> dict[str, str]:
    """Import `saved_objects`, overwriting those with the same ids.

    Returns:
        The URL of each dashboard, by title.

    Raises:
        UnavailableError: The connection failed or timed out.
        BackendError: The response does not confirm that every object was imported.
    """
    body, content_type = encode_multipart_formdata({"file": ("plait.ndjson", encode_ndjson(saved_objects))})
    headers = {"kbn-xsrf": "true", "osd-xsrf": "true"}
    request = HttpRequest("POST", "/api/saved_objects/_import?overwrite=true", body, content_type, headers)
    timeout_seconds = max(transport.timeout, WRITE_REQUEST_TIMEOUT_SECONDS)
    try:
        response = transport.send_request(request, timeout_seconds, failover_seconds=timeout_seconds)
    except ConnectionFailedError as error:
        raise UnavailableError(
            f"Connection to {transport.address} failed: {error.reason}. Start Kibana or Dashboards, "
            f"check {format_option('kibana_url')}, {_describe_manual_import()}."
        ) from None
    if error_message := _describe_import_error(response, len(saved_objects)):
        raise BackendError(f"{transport.address} {error_message}")
    # Kibana assigns a new id to an object if another space has the requested one.
    new_ids = {
        result["id"]: result.get("destinationId") for result in response.body.get("successResults", ())
    }
    url_prefix = f"{transport.address}/app/dashboards#/view/"
    dashboards = (saved_object for saved_object in saved_objects if saved_object["type"] == "dashboard")
    return {
        dashboard["attributes"]["title"]: url_prefix + quote(new_ids.get(dashboard["id"]) or dashboard["id"])
        for dashboard in dashboards
    }


def _describe_import_error(response: HttpResponse, object_count: int) -> str | None:
    # Only Kibana's own JSON is quoted, because a proxy's page may echo the request's credentials.
    body = response.body if isinstance(response.body, dict) else {}
    if response.status == 401:
        return (
            "did not accept the credentials (401). Check PLAIT_USERNAME and PLAIT_PASSWORD, "
            f"or PLAIT_API_KEY, {_describe_manual_import()}."
        )
    if response.status == 403:
        return "does not allow this user to import saved objects (403). Grant the user that privilege."
    if response.status in (429, 502, 503, 504):
        return f"is not ready ({response.status}); try again in a minute."
    if response.status >= 400 and response.status != 404 and "statusCode" in body:
        return f"rejected the import ({response.status}): {_shorten_message(body.get('message'))}."
    if response.status != 200 or "successCount" not in body:
        return (
            f"did not return a Kibana or Dashboards import response ({response.status}). "
            f"Check {format_option('kibana_url')} and any base path, {_describe_manual_import()}."
        )
    if errors := body.get("errors"):
        first_error = errors[0]
        reason = _shorten_message(first_error["error"].get("message") or first_error["error"].get("type"))
        return f"rejected {len(errors)} of {object_count} objects, such as {first_error['id']}: {reason}."
    if not body.get("success") or body["successCount"] != object_count:
        return f"imported only {body['successCount']} of {object_count} objects; see its log."
    return None


def _describe_manual_import() -> str:
    return f"or write the objects to {format_option('a file', 'a file with --output')} and import it manually"


def _shorten_message(message: object) -> str:
    return " ".join(str(message).split())[:_MAX_MESSAGE_CHARACTERS].rstrip(".")
