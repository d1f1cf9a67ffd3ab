"""Limits on facets. It imports nothing, so that the command line can show them without loading search."""

DEFAULT_FACET_LIMIT = 100
MAX_FACET_FIELD_COUNT = 50
