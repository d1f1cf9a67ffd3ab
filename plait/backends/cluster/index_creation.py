"""Creates an index, under a fallback name where a data stream template reserves the requested one."""

from plait.backends.cluster.client import ClusterClient, HttpStatusError
from plait.backends.cluster.dialects import Json
from plait.errors import BackendError

#: Prepended to a name that a data stream template, such as `logs-*-*`, reserves. No name of a Plait index
#: contains "~", so the result never belongs to another one.
FALLBACK_PREFIX = "plait~"


def create_index_with_fallback_name(client: ClusterClient, name: str, definition: Json) -> str:
    """Create the index `name`, or `FALLBACK_PREFIX + name` if a data stream template reserves `name`.

    An index that already exists is left unchanged and is not an error, because a retried request or another
    process may have created it. The caller must check that it owns the index.

    Args:
        client: Sends the requests.
        name: The index name, of the form `NAME-plait-SUFFIX`.
        definition: The body of the create request. An alias that starts with `name` gets the prefix too.

    Returns:
        The name used.

    Raises:
        BackendError: The user may not create the fallback name.
        HttpStatusError: The cluster rejected the request for any other reason.
    """
    try:
        _create_index_if_absent(client, name, definition)
    except HttpStatusError as error:
        if "data streams only" not in str(error):
            raise
    else:
        return name
    fallback_name = FALLBACK_PREFIX + name
    aliases = {
        FALLBACK_PREFIX + alias if alias.startswith(name) else alias: options
        for alias, options in definition.get("aliases", {}).items()
    }
    try:
        _create_index_if_absent(client, fallback_name, definition | {"aliases": aliases})
    except HttpStatusError as error:
        if error.status != 403:
            raise
        raise BackendError(
            f"A data stream template reserves the name {name!r}, and the user may not create "
            f"{fallback_name!r} instead. Grant the index privileges on "
            f"'{fallback_name.rpartition('-plait-')[0]}-plait-*', or choose another index name."
        ) from None
    return fallback_name


def _create_index_if_absent(client: ClusterClient, name: str, definition: Json) -> None:
    try:
        client.request_with_retry("PUT", f"/{name}", definition)
    except HttpStatusError as error:
        if error.error_type != "resource_already_exists_exception":
            raise
