"""The options of an ingest."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from plait.errors import InputError, format_option
from plait.formats import Columns
from plait.formats.source_types import QrelsSource
from plait.ingest.expansion import Expansion
from plait.ingest.partitions import Partition
from plait.types import FilePath

_VALID_RANGES = {
    "k1": (0, 1000),
    "b": (0, 1),
    "shards": (1, 1024),
    "replicas": (0, 100),
    "passage_tokens": (1, 100_000),
}


@dataclass(frozen=True, kw_only=True)
class IngestOptions:
    """The keyword arguments of `Index.ingest`.

    An index setting (`lexical_only` and those after it) that is None stays as the index has it, or takes its
    default in a new index. Changing one needs `rebuild`.

    Args:
        columns: The columns of ids, titles, texts and vectors, where their names are unusual.
        encoding: The codec of text files that have no byte order mark. The default is UTF-8.
        format: The format of the files, such as "tsv" or "markdown", instead of the detected one.
        exclude: gitignore patterns for the files of a directory or an archive to skip.
        ignore_vectors: Embed the text even where a record supplies a vector.
        source_name: The name to prune by. A file's default is its path; an iterable or a pipe needs one.
        id_prefix: Prepended to every id, so that sources with equal ids or file names can share an index.
        sample: Keep the documents that `qrels` judges, and this many others.
        qrels: The judgments for `sample`, unless the source has its own.
        seed: The seed of `sample`.
        prune: Delete the documents that came from these sources and are no longer in them.
        rebuild: Fill a new generation, and activate it when it is complete.
        shard: One partition of the sources; "2/4" is the second of four.
        expand: doc2query settings. True takes the defaults, and False skips the index's own.
        rejections: The JSONL file for rejected records.
        lexical_only: Store no vectors and load no model.
        passage_tokens: The maximum length of a passage.
        analyzer: A language, "standard", or an engine's `analysis` settings that define "plait".
        k1: BM25's term frequency saturation.
        b: BM25's length normalization.
        quantization: "none", "int8", "int4" or "bbq".
        shards: The number of primary shards.
        replicas: The number of replicas.

    Raises:
        InputError: A value is invalid, or two options conflict.
    """

    columns: Columns = field(default_factory=Columns)
    encoding: str | None = None
    format: str | None = None
    exclude: Sequence[str] = ()
    ignore_vectors: bool = False
    source_name: str | None = None
    id_prefix: str = ""
    sample: int | None = None
    qrels: QrelsSource | None = None
    seed: int = 0

    prune: bool = False
    rebuild: bool = False
    shard: str | None = None
    expand: Expansion | bool | None = None
    rejections: FilePath | None = None

    lexical_only: bool | None = None
    passage_tokens: int | None = None
    analyzer: str | dict[str, Any] | None = None
    k1: float | None = None
    b: float | None = None
    quantization: str | None = None
    shards: int | None = None
    replicas: int | None = None

    def __post_init__(self) -> None:
        _parse_partition(self.shard)
        if not (isinstance(self.id_prefix, str) and self.id_prefix.isprintable()):
            raise InputError(f"id_prefix must be a printable string, got {self.id_prefix!a}.")
        if self.prune and (self.sample is not None or self.shard):
            option = format_option("shard" if self.shard else "sample")
            raise InputError(f"An ingest with {option} cannot prune, because it reads part of its source.")
        if isinstance(self.analyzer, dict) and "plait" not in self.analyzer.get("analyzer", ()):
            raise InputError('Custom analyzer settings must define {"analyzer": {"plait": ...}}.')
        for name, (low, high) in _VALID_RANGES.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise InputError(f"{name} must be from {low} to {high}, got {value}.")

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Like the constructor, but an unknown keyword raises an `InputError` that lists the valid ones."""
        names = [option.name for option in fields(cls)]
        if unknown := sorted(keywords.keys() - names):
            raise InputError(
                f"ingest has no option {unknown[0]!r}; it has model, progress, {', '.join(names)}."
            )
        return cls(**keywords)

    @property
    def partition(self) -> Partition:
        """The partition that `shard` names; 1 of 1 without it."""
        return _parse_partition(self.shard)


def _parse_partition(shard: str | None) -> Partition:
    match = re.fullmatch(r"(\d{1,4})/([1-9]\d{0,3})", shard or "1/1")
    if not match or int(match[1]) > int(match[2]):
        raise InputError(f"shard must be like 2/4, for the second of four partitions, got {shard!r}.")
    # 0/n is the last partition, so that numbering from 0 covers all of them too.
    return Partition(int(match[1]) or int(match[2]), int(match[2]))
