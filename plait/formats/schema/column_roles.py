"""What reading a source made of its columns."""

from dataclasses import dataclass, field
from typing import Any, Literal

from plait.errors import format_option
from plait.formats.schema.columns import is_pandas_index

type Role = Literal["id", "title", "text", "vector", "metadata", "ignored"]

#: JSON records can have any number of distinct keys.
_MAX_TRACKED_COLUMNS = 100_000


@dataclass
class ColumnUsage:
    """The roles of a source's columns, over all the records that were read.

    Attributes:
        roles: Each column's role, in source order.
        has_generated_ids: Whether any record has neither an id nor a natural key.
        warnings: A message for each column whose codes have lost digits.
    """

    roles: dict[Any, Role] = field(default_factory=dict)
    has_generated_ids: bool = False
    warnings: dict[Any, str] = field(default_factory=dict)

    def register_columns(self, names: tuple[Any, ...]) -> None:
        """Record `names` as metadata, until a record gives one of them another role."""
        if len(self.roles) < _MAX_TRACKED_COLUMNS:
            for name in names:
                self.roles.setdefault(name, "ignored" if is_pandas_index(name) else "metadata")

    def register_rounded_code(self, location: str, name: Any, cell: Any) -> None:
        """Record a warning, if this is the first rounded code in the column `name`."""
        if name not in self.warnings:
            self.warnings[name] = (
                f"{location}: {str(name)!r} is {getattr(cell, 'literal', cell)}, a floating-point number, so "
                "the code may have lost digits. Export the column as text, and ingest it with "
                f"{format_option('prune=True')}."
            )
