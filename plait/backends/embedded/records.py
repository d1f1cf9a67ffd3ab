"""Finds and reads the stored records of a tantivy searcher."""

from typing import Any

import orjson
from tantivy import DocAddress, Query, Searcher


def count_matches(searcher: Searcher, query: Query) -> int:
    return searcher.search(query, 1).count  # type: ignore[attr-defined]


def find_addresses(searcher: Searcher, query: Query, limit: int | None = None) -> list[DocAddress]:
    """Return up to `limit` matches of `query`, or all of them if it is None."""
    limit = count_matches(searcher, query) if limit is None else limit
    return [address for _, address in searcher.search(query, max(limit, 1), count=False).hits]


def read_record(searcher: Searcher, address: DocAddress) -> dict[str, Any]:
    return orjson.loads(searcher.doc(address)["record"][0])
