"""Selects the text field of an `ir_datasets` item."""

from typing import Any

from plait.formats.readers.column_names import find_column
from plait.formats.schema.columns import TEXT_ALIASES


def extract_dataset_fields(item: Any) -> dict[str, Any]:
    """Return the fields of `item`, adding its `default_text()` where no field is usable as the text."""
    fields: dict[str, Any] = item._asdict()
    if "text" in fields or not hasattr(item, "default_text"):
        return fields
    # A topic's description is not its query, and a crawled page's body is raw bytes.
    text_column = find_column(fields, TEXT_ALIASES)
    if "query_id" in fields or not isinstance(fields.get(text_column or ""), str):
        fields = {name: value for name, value in fields.items() if not isinstance(value, bytes)}
        fields["text"] = item.default_text()
    return fields
