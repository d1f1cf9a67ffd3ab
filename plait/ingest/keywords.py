"""The keyword arguments of `Index.ingest`, for type checkers. `IngestOptions` documents them."""

from collections.abc import Sequence
from typing import Any, TypedDict

from plait.formats import Columns
from plait.formats.source_types import QrelsSource
from plait.ingest.expansion import Expansion
from plait.types import FilePath


class IngestKeywords(TypedDict, total=False):
    columns: Columns
    encoding: str | None
    format: str | None
    exclude: Sequence[str]
    ignore_vectors: bool
    source_name: str | None
    id_prefix: str
    sample: int | None
    qrels: QrelsSource | None
    seed: int
    prune: bool
    rebuild: bool
    shard: str | None
    expand: Expansion | bool | None
    rejections: FilePath | None
    lexical_only: bool | None
    passage_tokens: int | None
    analyzer: str | dict[str, Any] | None
    k1: float | None
    b: float | None
    quantization: str | None
    shards: int | None
    replicas: int | None
