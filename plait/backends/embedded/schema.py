"""The tantivy schema of each format, and the text that a document has in it."""

from collections.abc import Iterator

import tantivy

from plait.backends.analysis import format1
from plait.backends.documents import StoredDocument
from plait.backends.settings import Settings
from plait.backends.text_terms import build_text_fields

#: The analyzer of format 1, which a writer registers. Format 2 is given terms that are already analyzed.
TOKENIZER_NAME = "plait"


def _build_schema(format_version: int) -> tantivy.Schema:
    """Format 2 only appends fields, so a query that is built on its schema is valid in format 1."""
    is_format_1 = format_version == 1
    tokenizer_name = TOKENIZER_NAME if is_format_1 else "whitespace"
    builder = tantivy.SchemaBuilder()
    builder.add_text_field(
        "id", stored=True, fast=not is_format_1, tokenizer_name="raw", index_option="basic"
    )
    builder.add_text_field("text", tokenizer_name=tokenizer_name)
    builder.add_text_field("title", tokenizer_name=tokenizer_name, index_option="freq")
    builder.add_text_field("expansions", tokenizer_name=tokenizer_name, index_option="freq")
    builder.add_text_field("filters", fast=not is_format_1, tokenizer_name="raw", index_option="basic")
    builder.add_bytes_field("record", stored=True)
    builder.add_unsigned_field("first_row", fast=True)
    builder.add_unsigned_field("rows", fast=True)
    if not is_format_1:
        builder.add_text_field("fields", tokenizer_name=tokenizer_name)
        builder.add_text_field("words", tokenizer_name=tokenizer_name, index_option="basic")
    return builder.build()


SCHEMAS = {format_version: _build_schema(format_version) for format_version in (1, 2)}
SCHEMA = SCHEMAS[2]


def iter_text_values(document: StoredDocument, settings: Settings) -> Iterator[tuple[str, str]]:
    """Yield each value of the text fields of `document`, after its field's name."""
    if settings.format_version > 1:
        for field, values in build_text_fields(document, settings).items():
            for value in values:
                yield field, value
        return
    texts = [("title", document.title), ("text", document.title), ("text", document.text)]
    for field, text in texts + [("expansions", query) for query in document.expansions]:
        if text:
            yield field, format1.normalize_apostrophes(text)
