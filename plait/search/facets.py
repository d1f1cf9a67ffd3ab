"""Counts the values of metadata fields among the documents that match a condition."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from plait.backends import metadata_encoding
from plait.backends.requests import (
    AnyTerm,
    Condition,
    CountRequest,
    FilterRequest,
    TermCountRequest,
    intersect_conditions,
)
from plait.backends.value_parsing import DATE_KINDS, ParsedValue, parse_scalar
from plait.search.executor import BatchContext
from plait.search.fields import fetch_profiles
from plait.search.predicates import Operand, Predicate, build_match

#: The form in which a term holds a long value.
_DIGEST_PATTERN = re.compile(r"[0-9a-f]{64}")


class MatchCounts(NamedTuple):
    total: int
    #: By field, the document count of each value: highest first, and ties by value.
    facets: dict[str, dict[str, int]]
    #: The fields that have more values than `facets` lists.
    truncated_fields: list[str]


def count_matches(
    batch: BatchContext, condition: Condition | None, prefixes: Mapping[str, str], limit: int
) -> MatchCounts:
    """Count the documents that match `condition`, in total and by value.

    Args:
        batch: The generation to search.
        condition: The match set.
        prefixes: The result of `get_facet_prefix` by field.
        limit: The maximum number of values for each field.
    """
    requests = [
        TermCountRequest(condition=condition, prefix=prefix, limit=limit + 1) for prefix in prefixes.values()
    ]
    count, *responses = batch.generation.execute_requests([CountRequest(condition=condition), *requests])
    facets, truncated_fields = {}, []
    for (field, prefix), response in zip(prefixes.items(), responses, strict=True):
        counts = {term.removeprefix(prefix): count for term, count in response.term_counts[:limit]}
        long_values = _resolve_digests(batch, prefix, list(filter(_DIGEST_PATTERN.fullmatch, counts)))
        counts = {long_values.get(key, key): count for key, count in counts.items()}
        is_truncated = len(response.term_counts) > limit
        facets[field] = _merge_spellings(batch, condition, field, counts, is_truncated)
        if is_truncated:
            truncated_fields.append(field)
    return MatchCounts(count.total, facets, truncated_fields)


def _merge_spellings(
    batch: BatchContext, condition: Condition | None, field: str, counts: dict[str, int], is_truncated: bool
) -> dict[str, int]:
    """Turn `counts` by spelling into the counts of filters, for which "10" equals "10.0"."""
    typed_values = {key: value for key in counts if (value := parse_scalar(key)).readings}
    if not typed_values or not (is_truncated or _can_overlap(typed_values.values())):
        return counts
    generation = batch.generation
    profile = fetch_profiles(generation, [field])[field]
    predicates = (Predicate(field, "equality", (Operand(*item),)) for item in typed_values.items())
    matches = (build_match(generation, predicate, profile).certain for predicate in predicates)
    responses = generation.execute_requests(
        [CountRequest(condition=intersect_conditions(condition, match)) for match in matches]
    )
    merged_counts = dict(counts)
    listed_values: set[tuple[object, int]] = set()
    for (key, value), response in zip(typed_values.items(), responses, strict=True):
        if response.total > counts[key]:
            merged_counts[key] = response.total
            identities = {(reading, response.total) for reading in value.readings}
            # The most frequent spelling represents the value.
            if identities & listed_values:
                del merged_counts[key]
            listed_values |= identities
    return dict(sorted(merged_counts.items(), key=lambda item: (-item[1], item[0])))


def _can_overlap(values: Collection[ParsedValue]) -> bool:
    """Return whether one of `values` may equal another, or be a period that contains another."""
    readings = [reading for value in values for reading in value.readings]
    scales = {(value.kind in DATE_KINDS, value.precision) for value in values}
    return len(set(readings)) < len(readings) or len(scales) > 1


def _resolve_digests(batch: BatchContext, prefix: str, digests: list[str]) -> dict[str, str]:
    """Return values by their digest, read from one document for each of `digests`."""
    requests = [FilterRequest(condition=AnyTerm((prefix + digest,)), limit=1) for digest in digests]
    ids = [id for response in batch.generation.execute_requests(requests) for id, _ in response.hits]
    batch.fetch_documents(ids)
    return {
        metadata_encoding.hash_if_long(value): value
        for id in batch.documents.keys() & ids
        for _, value in metadata_encoding.iter_metadata_values(batch.documents[id].metadata)
        if isinstance(value, str)
    }
