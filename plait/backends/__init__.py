"""Document storage and retrieval: Elasticsearch, OpenSearch or a local directory, behind one interface."""

import os
import re
from pathlib import Path

from plait.backends.base import Backend
from plait.backends.cluster.config import ClusterConfig
from plait.errors import InputError

_INDEX_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,99}")


def open_backend(
    name: str, directory: str | os.PathLike[str], config: ClusterConfig, client: object = None
) -> Backend:
    """Return the backend of an index, without any I/O.

    Args:
        name: The index name.
        directory: The parent directory of an embedded index, used without `config.urls` and `client`.
        config: The cluster's connection options.
        client: A synchronous `Elasticsearch` or `OpenSearch` client, used instead of `config.urls`.

    Raises:
        InputError: `name` is not a valid index name, or `client` is not a supported client.
    """
    if not _INDEX_NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot name an index; expected up to 100 lowercase letters, digits, '.', '_' and '-', "
            "starting with a letter or digit."
        )
    if not config.urls and client is None:
        from plait.backends.embedded.backend import EmbeddedBackend

        return EmbeddedBackend(name, Path(directory))
    from plait.backends.cluster.backend import ClusterBackend
    from plait.backends.cluster.transport import Transport

    return ClusterBackend(name, Transport(config, client))
