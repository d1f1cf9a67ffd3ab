"""An index on a cluster: the alias NAME over generations NAME-plait-1, NAME-plait-2-DIGEST, and so on."""

from collections.abc import Iterator
from contextlib import contextmanager

from plait.backends.base import IndexWriter
from plait.backends.cluster import client
from plait.backends.cluster.reader import ClusterReader
from plait.backends.cluster.transport import Transport
from plait.backends.cluster.writer import ClusterWriter


class ClusterBackend(ClusterReader):
    """The index `name` on the cluster that `transport` connects to."""

    def __init__(self, name: str, transport: Transport) -> None:
        super().__init__(
            name, client.ClusterClient(transport, client.READ_RETRY_TIMEOUT_SECONDS, is_reader=True)
        )

    @contextmanager
    def open_writer(self) -> Iterator[IndexWriter]:
        # Reports an unreachable cluster or a foreign index before the writer's long retries apply.
        self.get_active_generation(bypass_cache=True)
        write_client = client.ClusterClient(self.client.transport, client.WRITE_RETRY_TIMEOUT_SECONDS)
        writer = ClusterWriter(self.name, write_client, self.dialect)
        writer.recover_interrupted_rebuild()
        try:
            yield writer
        finally:
            self._cached_generation = (0.0, None)
