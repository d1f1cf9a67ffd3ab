"""The role that an ingest gave each column, for its report."""

from collections.abc import Collection
from dataclasses import dataclass, field

from plait.formats import Corpus
from plait.formats.schema.column_roles import Role

MAX_REPORTED_LAYOUTS = 100
_MAX_REPORTED_METADATA_COLUMNS = 100
_MAX_COLUMN_NAME_CHARACTERS = 200


@dataclass
class SourceLayout:
    """The columns of one source, or of several whose columns have the same roles.

    Attributes:
        source: The name of the first of these sources.
        source_count: The number of these sources.
        columns: Each column's role: "id", "title", "text", "vector", "metadata" or "ignored".
        omitted_column_count: The number of metadata columns after the first 100, which `columns` lacks.
        has_generated_ids: Whether any id was generated from a record's content.
        has_path_ids: Whether each document is a file, whose id is its path. `columns` is then empty.
    """

    source: str = field(compare=False)
    source_count: int = field(compare=False)
    columns: dict[str, Role]
    omitted_column_count: int
    has_generated_ids: bool
    has_path_ids: bool


def add_layout(
    layouts: list[SourceLayout],
    corpus: Corpus,
    key_columns: Collection[str],
    has_generated_ids: bool,
    ignores_vectors: bool,
) -> None:
    """Add `corpus`, which has been read, to `layouts`. `key_columns` are the natural keys that were ids."""
    has_generated_ids = has_generated_ids or corpus.column_usage.has_generated_ids
    columns: dict[str, Role] = {}
    metadata_count = 0
    for name, role in () if corpus.has_path_ids else corpus.column_usage.roles.items():
        if name in key_columns:
            role = "id"
        elif role == "vector" and ignores_vectors:
            role = "ignored"
        metadata_count += role == "metadata"
        if role != "metadata" or metadata_count <= _MAX_REPORTED_METADATA_COLUMNS:
            # A JSON key may contain a lone surrogate, which JSON output cannot.
            columns[str(name)[:_MAX_COLUMN_NAME_CHARACTERS].encode(errors="replace").decode()] = role
    layout = SourceLayout(
        source=corpus.name,
        source_count=1,
        columns=columns,
        omitted_column_count=max(0, metadata_count - _MAX_REPORTED_METADATA_COLUMNS),
        has_generated_ids=has_generated_ids,
        has_path_ids=corpus.has_path_ids and not has_generated_ids,
    )
    if layout in layouts:
        layouts[layouts.index(layout)].source_count += 1
    elif len(layouts) < MAX_REPORTED_LAYOUTS:
        layouts.append(layout)
