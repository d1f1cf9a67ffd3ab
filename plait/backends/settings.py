"""The settings that an index stores, so that a search does not have to repeat them."""

import hashlib
from dataclasses import asdict, dataclass, replace
from typing import Any

import orjson

from plait.errors import BackendError
from plait.types import EmbeddingConfig

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Settings:
    """The field names are part of the stored format and of `compute_digest`."""

    #: None on a lexical-only index.
    embedding: EmbeddingConfig | None = None
    #: A language, "standard", or an engine's `analysis` settings that define an analyzer "plait".
    analyzer: str | dict[str, Any] = "english"
    k1: float = 1.2
    b: float = 0.75
    quantization: str = "none"
    shards: int = 1
    #: None gives one replica where the cluster has a second node.
    replicas: int | None = None
    #: The doc2query configuration, which also applies to documents added later.
    expansion: dict[str, Any] | None = None
    #: The saved pipeline expression that `default` resolves to on this index.
    default_pipeline: str | None = None
    #: Serialized as "format". A generation keeps the format in which it was created.
    format_version: int = FORMAT_VERSION

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        return {"format": fields.pop("format_version"), **fields}

    @classmethod
    def from_json(cls, serialized: dict[str, Any]) -> Settings:
        """Parse the output of `to_json`.

        Raises:
            BackendError: Its format version is above `FORMAT_VERSION`.
        """
        fields = dict(serialized)
        if (format_version := fields.pop("format")) > FORMAT_VERSION:
            raise BackendError(
                f"This index was written by a later release of Plait (format {format_version}, supported "
                f"up to {FORMAT_VERSION}); upgrade Plait to open it."
            )
        embedding = fields.pop("embedding", None)
        return cls(embedding and EmbeddingConfig(**embedding), **fields, format_version=format_version)

    def has_same_ranking(self, other: Settings) -> bool:
        """Return whether a pipeline that was tuned with `other` stays valid with these settings."""
        aligned = replace(
            self, shards=other.shards, replicas=other.replicas, format_version=other.format_version
        )
        return aligned.compute_digest() == other.compute_digest()

    @property
    def is_upgradable(self) -> bool:
        """Whether a rebuild would store the index in a later format."""
        return self.format_version < FORMAT_VERSION

    def compute_digest(self) -> str:
        """Return a digest that is equal on every machine that would build the same index."""
        embedding = self.embedding and replace(
            self.embedding, model=self.embedding.revision or self.embedding.model
        )
        fields = replace(self, embedding=embedding, default_pipeline=None).to_json()
        return hashlib.sha256(orjson.dumps(fields, option=orjson.OPT_SORT_KEYS)).hexdigest()[:8]
