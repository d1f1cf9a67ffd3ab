"""Retrieval with a user's own Query DSL template."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import orjson

from plait.backends.requests import QueryDslRequest
from plait.errors import InputError, UnsupportedError
from plait.search.stages.base import StageContext
from plait.search.stages.file_retriever import FileRetriever

_PLACEHOLDER = "{{query}}"
#: A template with none of these keys is a query, not a search body.
_SEARCH_BODY_KEYS = {"query", "knn", "retriever"}


@dataclass(frozen=True, kw_only=True, repr=False)
class QueryDsl(FileRetriever):
    """Sends the search body or query in `file`, with "{{query}}" replaced by the query's text."""

    name: ClassVar[str] = "dsl"
    #: The index to search, which is only read. Its document IDs must be those of the Plait index.
    index: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.index is not None:
            self._validate_string("index")

    def build_requests(self, context: StageContext, length: int) -> Sequence[QueryDslRequest]:
        if context.filter is not None:
            raise UnsupportedError(
                "dsl takes no filter, because it may search another index; put the filter in the template."
            )
        body = _render_template(_load_template(*self._get_cache_key()), context.query.text)
        return [QueryDslRequest(limit=self.depth or length, body=body, index=self.index)]


@lru_cache(maxsize=16)
def _load_template(path: str, mtime_ns: int) -> dict[str, Any]:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        template = orjson.loads(text)
    except (OSError, ValueError) as error:
        raise InputError(
            f'{path} is not a JSON template ({error}); write "{_PLACEHOLDER}" in quotes.'
        ) from None
    if not isinstance(template, dict):
        raise InputError(f"{path} must contain a JSON object, got {type(template).__name__}.")
    if _PLACEHOLDER not in text:
        raise InputError(f'{path} must contain "{_PLACEHOLDER}", the placeholder for the query\'s text.')
    return template if template.keys() & _SEARCH_BODY_KEYS else {"query": template}


def _render_template(template: Any, query_text: str) -> Any:
    """Substitute into parsed string values, so that `query_text` cannot change the JSON structure."""
    if isinstance(template, dict):
        return {key: _render_template(value, query_text) for key, value in template.items()}
    if isinstance(template, list):
        return [_render_template(element, query_text) for element in template]
    return template.replace(_PLACEHOLDER, query_text) if isinstance(template, str) else template
