"""Detects collections such as ArguAna, whose queries are also documents with the same id."""

from collections import Counter
from collections.abc import Mapping

from plait.errors import format_option
from plait.eval.topics import Topics
from plait.search.ranking import Ranking

#: The number of hits of each ranking that `describe_identical_ids` reads.
CHECKED_HIT_COUNT = 3
_MIN_QUERY_FRACTION = 0.1
_MIN_RATIO_TO_CHANCE = 3


def describe_identical_ids(system_name: str, rankings: Mapping[str, Ranking], topics: Topics) -> str | None:
    """Return a warning if queries retrieve their own id more often than numeric ids collide by chance."""
    if topics.ignore_identical_ids is not None:
        return None
    for depth in (CHECKED_HIT_COUNT, 1):
        top_ids = {query_id: [id for id, _ in ranking[:depth]] for query_id, ranking in rankings.items()}
        query_ids = [id for id, ids in top_ids.items() if id in ids and not topics.is_own_id_relevant(id)]
        if query_ids and (not all(map(str.isdecimal, query_ids)) or _exceeds_chance(len(query_ids), top_ids)):
            option = format_option("ignore_identical_ids=True")
            return (
                f"{system_name} ranks a document with the query's own id in the top {depth} for "
                f"{len(query_ids):,} of {len(rankings):,} queries, such as {query_ids[0]!r}. If the queries "
                f"are also documents, set {option}, as BEIR does."
            )
    return None


def _exceeds_chance(observed_count: int, top_ids: Mapping[str, list[str]]) -> bool:
    # By chance, a query retrieves its own id as often as the other queries retrieve that id.
    counts = Counter(id for query_id, ids in top_ids.items() for id in ids if id != query_id)
    expected_count = sum(counts[query_id] for query_id in top_ids) / max(len(top_ids) - 1, 1)
    return observed_count >= max(_MIN_QUERY_FRACTION * len(top_ids), _MIN_RATIO_TO_CHANCE * expected_count)
