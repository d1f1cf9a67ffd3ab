"""Selects the metadata values that a lexical query searches: names, tags and codes."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from plait.backends.codes import is_code
from plait.backends.metadata_encoding import iter_metadata_values, parse_value

MAX_SHORT_TEXT_CHARACTERS = 200
#: URLs share most of their words, and a flag, a placeholder or a timestamp has none worth finding.
_UNSEARCHABLE_PATTERN = re.compile(
    r"[a-z][a-z0-9+.-]*://\S*|true|false|null|none|nan|n/a|\d{4}-\d\d-\d\d[T ]\d\d:\S*", re.IGNORECASE
)


def iter_short_texts(metadata: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield the dotted path and the text of each searchable value. A quantity or a date is not searchable."""
    for path, value in iter_metadata_values(metadata):
        text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
        if len(text) > MAX_SHORT_TEXT_CHARACTERS or _UNSEARCHABLE_PATTERN.fullmatch(text):
            continue
        is_text = isinstance(value, str) and isinstance(parse_value(value), str)
        if is_text or is_code(path.rpartition(".")[2], text):
            yield path, text
