"""Lucene's definition of a sloppy phrase, which tantivy's differs from for three or more words."""

from bisect import bisect_left
from collections.abc import Sequence

from plait.backends.text_terms import POSITION_GAP


def contains_phrase(values: Sequence[str], terms: Sequence[str], slop: int) -> bool:
    """Return whether a field with `values` contains `terms` within `slop`.

    Each term needs a position of its own. Subtract the term's index in the phrase from that position;
    the phrase matches if the results differ by at most `slop`.
    """
    positions: dict[str, list[int]] = {term: [] for term in terms}
    first_position = 0
    for value in values:
        value_terms = value.split()
        for position, term in enumerate(value_terms, first_position):
            if term in positions:
                positions[term].append(position)
        first_position += len(value_terms) + POSITION_GAP
    starts = {position - index for index, term in enumerate(terms) for position in positions[term]}
    return any(_matches_from(start, positions, terms, slop) for start in starts)


def _matches_from(start: int, positions: dict[str, list[int]], terms: Sequence[str], slop: int) -> bool:
    # Taking each term's first unused position leaves the most for its later repetitions.
    first_unused: dict[str, int] = {}
    for min_position, term in enumerate(terms, start):
        index = bisect_left(positions[term], min_position, first_unused.get(term, 0))
        if index == len(positions[term]) or positions[term][index] > min_position + slop:
            return False
        first_unused[term] = index + 1
    return True
