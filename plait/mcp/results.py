"""Converts hits and documents to tool results of bounded size."""

import json
from collections.abc import Mapping
from typing import Any

from plait.errors import InputError
from plait.mcp import limits
from plait.mcp.schemas import DocumentPage, Passage
from plait.types import Document, PassageHit


def truncate_text(text: str, max_characters: int = limits.MAX_LABEL_CHARACTERS) -> str:
    return text if len(text) <= max_characters else f"{text[: max_characters - 1]}…"


def create_passage(hit: PassageHit) -> Passage:
    """Return the result for `hit`, without the keys that have no value."""
    passage = Passage(
        id=hit.id,
        text=hit.text[: limits.MAX_PASSAGE_CHARACTERS],
        score=float(f"{hit.score:.5g}"),
        start=hit.start,
        end=hit.end,
    )
    if len(hit.text) > limits.MAX_PASSAGE_CHARACTERS:
        passage["truncated"] = True
    if hit.title:
        passage["title"] = truncate_text(hit.title)
    if hit.headings:
        passage["headings"] = list(map(truncate_text, hit.headings))
    if hit.page is not None:
        passage["page"] = hit.page
    if hit.url:
        passage["url"] = truncate_text(hit.url, limits.MAX_PASSAGE_CHARACTERS)
    return passage


def create_document_page(document: Document, start: int, end: int | None, context: int) -> DocumentPage:
    """Return the text of `document` from `start` to `end`, extended by `context` characters on each side.

    Raises:
        InputError: `start` exceeds the text's length, or `end` is less than `start`.
    """
    total_characters = len(document.text)
    if start > total_characters:
        raise InputError(f"start is {start}, but the document's text has {total_characters} characters.")
    if end is None:
        end = start + limits.DEFAULT_PAGE_CHARACTERS
    elif end < start:
        raise InputError(f"end must be at least start ({start}), got {end}.")
    start = max(start - context, 0)
    end = min(end + context, start + limits.MAX_PAGE_CHARACTERS, total_characters)
    page = DocumentPage(
        id=document.id, text=document.text[start:end], start=start, end=end, total_characters=total_characters
    )
    if document.title:
        page["title"] = truncate_text(document.title)
    if end < total_characters:
        page["next_start"] = end
    if start == 0 and document.metadata:
        page["metadata"] = _select_metadata(document.metadata)
        if omitted_field_count := len(document.metadata) - len(page["metadata"]):
            page["omitted_field_count"] = omitted_field_count
    return page


def _select_metadata(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields that fit in `MAX_METADATA_CHARACTERS`. A large one does not displace later ones."""
    selected_fields, remaining_characters = {}, limits.MAX_METADATA_CHARACTERS
    for name, value in metadata.items():
        if (character_count := len(json.dumps({name: value}, ensure_ascii=False))) <= remaining_characters:
            selected_fields[name] = value
            remaining_characters -= character_count
    return selected_fields
