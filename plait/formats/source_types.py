"""The types that the public readers accept."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from plait.types import Document, FilePath, Query, Record, Rejection

if TYPE_CHECKING:
    from pandas import DataFrame

#: A file, directory or ir_datasets id; a DataFrame; or documents, texts and records of named fields.
type CorpusSource = FilePath | DataFrame | Iterable[Document | str | Mapping[str, Any] | Record | Rejection]
#: A file, BEIR directory or ir_datasets id; a DataFrame; texts by id; or queries, texts and records.
type QueriesSource = FilePath | DataFrame | Mapping[Any, str] | Iterable[Query | str | Mapping[str, Any]]
#: A file, BEIR directory or ir_datasets id; a DataFrame; grades by query and document id; or records.
type QrelsSource = FilePath | DataFrame | Mapping[Any, Mapping[Any, int]] | Iterable[Any]
#: A file; a DataFrame; scores by query and document id; or records.
type RunSource = FilePath | DataFrame | Mapping[Any, Mapping[Any, float]] | Iterable[Any]
