"""Normalizes, matches, deduplicates and formats column names."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

_MAX_FORMATTED_NAMES = 20


@dataclass(frozen=True)
class ColumnAliases:
    """The normalized column names that a caller expects. Values under `id_names` keep their spelling."""

    id_names: tuple[str, ...]
    other_names: tuple[str, ...]
    #: Columns that may become ids. Their JSON numbers keep their spelling too.
    key_names: Collection[str] = ()
    #: The columns that tell a workbook's data from its other sheets.
    text_names: Collection[str] = ()

    def keeps_spelling(self, name: str) -> bool:
        return self.is_id(name) or normalize_column_name(name) in self.key_names

    def is_id(self, name: str) -> bool:
        return normalize_column_name(name) in self.id_names

    def is_recognized(self, name: str) -> bool:
        return self.is_id(name) or normalize_column_name(name) in self.other_names

    def count_known_names(self, cells: Iterable[str]) -> int:
        """Count the recognized and key names in `cells`. Two of them identify a header."""
        return sum(self.is_recognized(cell) or self.keeps_spelling(cell) for cell in cells)


@lru_cache(maxsize=4096)
def normalize_column_name(name: Any) -> str:
    """Remove letter case and word separators: `Doc ID`, `doc_id` and `doc-id` all become `docid`."""
    return re.sub(r"[\s_-]+", "", str(name)).casefold()


def match_columns(names: Collection[Any], aliases: Iterable[str]) -> list[Any]:
    """Return the `names` that normalize to one of `aliases`, in the order of `aliases`."""
    normalized_names = [(name, normalize_column_name(name)) for name in names]
    return [name for alias in aliases for name, normalized in normalized_names if normalized == alias]


def find_column(names: Collection[Any], aliases: Iterable[str]) -> Any | None:
    """Return the first result of `match_columns`, or None."""
    return next(iter(match_columns(names, aliases)), None)


def deduplicate_column_names(header: Iterable[object]) -> list[str]:
    """Rename blank and duplicate columns as pandas does, so that no column overwrites another."""
    names: dict[str, None] = {}
    duplicate_counts: Counter[str] = Counter()
    for index, cell in enumerate(header):
        name = stem = str(cell).strip() or f"Unnamed: {index}"
        while name in names:
            duplicate_counts[stem] += 1
            name = f"{stem}.{duplicate_counts[stem]}"
        names[name] = None
    return list(names)


def format_names(names: Iterable[Any]) -> str:
    """Join `names` for an error message, truncated to fit one line."""
    quoted_names = [repr(str(name)[:40]) for name in names]
    if len(quoted_names) > _MAX_FORMATTED_NAMES:
        quoted_names[_MAX_FORMATTED_NAMES:] = ["…"]
    return ", ".join(quoted_names)
