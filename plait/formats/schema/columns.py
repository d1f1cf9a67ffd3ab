"""The `Columns` option, and the default column names of each document field."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from plait.errors import InputError, format_option
from plait.formats.readers.column_names import find_column
from plait.types import Record

# Normalized by `normalize_column_name`, in order of precedence.
DOCUMENT_ID_ALIASES = ("docid", "docno", "documentid", "corpusid", "pid", "passageid")
ID_ALIASES = ("id", *DOCUMENT_ID_ALIASES, "uid", "uuid")
TITLE_ALIASES = ("title", "name", "headline", "heading", "subject")
TEXT_ALIASES = (
    *("text", "body", "contents", "content", "pagecontent", "passage", "document"),
    *("description", "abstract", "overview", "summary"),
)
VECTOR_ALIASES = ("vector", "embedding", "embeddings")
QUERY_ID_ALIASES = ("qid", "queryid", "topicid", "questionid")

_PANDAS_INDEX_PATTERN = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_0__")


@dataclass(frozen=True)
class Columns:
    """The column names of a corpus. A field left as None is found by its default names.

    Args:
        id: The column of the document id.
        title: The column of the title.
        text: The column of the text, or several columns to join with a blank line.
        vector: The column of a precomputed embedding.
        key: The JSON key of the array of records, with dots between the levels of a nested key.
        generate_ids: Generate every id from the record's content, and keep any id column as metadata.

    Raises:
        InputError: Both `id` and `generate_ids` are set.
    """

    id: str | None = None
    title: str | None = None
    text: str | Sequence[str] | None = None
    vector: str | None = None
    key: str | None = None
    generate_ids: bool = False

    def __post_init__(self) -> None:
        if self.id and self.generate_ids:
            raise InputError(
                f"{format_option('generate_ids=True')} cannot be combined with "
                f"{format_option('Columns(id=...)', '--id-column')}, got {self.id!r}."
            )

    @property
    def text_names(self) -> tuple[str, ...]:
        """`text` as a tuple."""
        return (self.text,) if isinstance(self.text, str) else tuple(self.text or ())

    @property
    def explicit_names(self) -> tuple[str, ...]:
        """Every column name that is set."""
        return tuple(name for name in (self.id, self.title, *self.text_names, self.vector) if name)


@dataclass(frozen=True, slots=True)
class PassageRecord(Record):
    """A passage with its parent document's id, under which release 0.1.0 stored the first of its passages."""

    id_column: str
    parent_id: str


def get_id_aliases(names: Collection[Any]) -> tuple[str, ...]:
    """Return `ID_ALIASES` for a record with the columns `names`. A passage's id precedes its parent's."""
    # `pid` alone may also mean a product or a parent.
    if find_column(names, ("passage", "passageid", "spans")) is None:
        return ID_ALIASES
    return tuple(dict.fromkeys(("id", "pid", "passageid", *ID_ALIASES)))


def get_text_aliases(names: Collection[Any]) -> tuple[str, ...]:
    """Return `TEXT_ALIASES`, and `segment` for MS MARCO v2.1, which elsewhere may be a market segment."""
    return TEXT_ALIASES if find_column(names, ("startchar",)) is None else (*TEXT_ALIASES, "segment")


def is_pandas_index(name: object) -> bool:
    """Return whether `name` is the column name under which pandas saves an unnamed index."""
    return bool(_PANDAS_INDEX_PATTERN.fullmatch(str(name)))
