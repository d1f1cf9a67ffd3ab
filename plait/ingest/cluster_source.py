"""An existing index on a cluster, as a source for ingest."""

from dataclasses import replace

from plait.backends.base import Backend
from plait.backends.cluster.backend import ClusterBackend
from plait.backends.cluster.config import ClusterConfig
from plait.backends.cluster.scroll import read_embedding_config, read_index
from plait.backends.cluster.transport import Transport
from plait.errors import InputError
from plait.formats import Columns, Corpus, open_corpus


def open_cluster_corpus(
    backend: Backend, config: ClusterConfig, index: str, url: str | None, columns: Columns | None
) -> Corpus:
    """Open `index` on the cluster at `url`, or else on `backend`'s cluster.

    The cluster at `url` gets `config`'s CA file and timeout, but not its login or client certificate.

    Raises:
        InputError: There is no `url` and `backend` is embedded.
        MissingIndexError: `index` does not exist.
    """
    if url:
        transport = Transport(config.derive_for_url(url))
    elif isinstance(backend, ClusterBackend):
        transport = backend.client.transport
    else:
        raise InputError(
            f"The source index {index!r} needs its cluster's URL, because the target index is embedded."
        )
    columns = columns or Columns()
    embedding = read_embedding_config(transport, index)
    corpus = open_corpus(
        read_index(transport, index),
        columns if columns.generate_ids else replace(columns, id=columns.id or "_id"),
    )
    corpus.name = f"index {index} at {transport.address}"
    corpus.vector_model = embedding
    return corpus
