"""Limits that keep a tool result small enough for a model's context. Keep docs/mcp.md consistent."""

MAX_PASSAGE_COUNT = 20
MAX_PASSAGE_CHARACTERS = 4000
DEFAULT_PAGE_CHARACTERS = 8000
MAX_PAGE_CHARACTERS = 20_000
#: Less than half a page, so that a page with context always includes the start of the requested range.
MAX_CONTEXT_CHARACTERS = 5000
#: Applies to the JSON of one document's metadata.
MAX_METADATA_CHARACTERS = 4000
#: Applies to a title, a heading, a field name and a field value.
MAX_LABEL_CHARACTERS = 300
MAX_FIELD_COUNT = 100
MAX_FIELD_VALUE_COUNT = 100
MAX_ERROR_CHARACTERS = 2000
