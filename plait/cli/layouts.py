"""Describes the role that an ingest gave each column."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from plait.ingest.layouts import SourceLayout

_MAX_PRINTED_LAYOUTS = 5
_MAX_PRINTED_COLUMNS = 8
_MAX_NAME_CHARACTERS = 40
_ROLES = ("id", "title", "text", "vector", "metadata", "ignored")


def format_layouts(layouts: Sequence[SourceLayout]) -> Iterator[str]:
    """Yield one line for each of the first few layouts, and another where ids are generated."""
    for layout in layouts[:_MAX_PRINTED_LAYOUTS]:
        source = PurePath(layout.source).name if PurePath(layout.source).is_absolute() else layout.source
        if layout.source_count > 1:
            source += f" and {layout.source_count - 1:,} more"
        if layout.has_path_ids:
            yield f"{source}: each file is a document, and its path is its id."
        elif layout.columns:
            yield f"{source}: {'; '.join(filter(None, (_format_role(layout, role) for role in _ROLES)))}."
        if layout.has_generated_ids:
            scope = "Some ids" if "id" in layout.columns.values() else "The ids"
            yield (
                f"  {scope} are generated from the content, so an edit adds a document. "
                "Name a unique column with --id-column."
            )
    if len(layouts) > _MAX_PRINTED_LAYOUTS:
        yield "The sources have more layouts, which --json lists."


def _format_role(layout: SourceLayout, role: str) -> str:
    names = [
        name[:_MAX_NAME_CHARACTERS] for name, column_role in layout.columns.items() if column_role == role
    ]
    omitted_count = len(names[_MAX_PRINTED_COLUMNS:]) + (
        layout.omitted_column_count if role == "metadata" else 0
    )
    suffix = f" and {omitted_count:,} more" if omitted_count else ""
    return f"{role} = {', '.join(names[:_MAX_PRINTED_COLUMNS])}{suffix}" if names else ""
