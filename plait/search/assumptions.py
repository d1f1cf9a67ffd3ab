"""Cached facts about an index that a search relies on, and verifies in its first round trip."""

from collections.abc import Mapping, Sequence

from plait.backends.base import IndexGeneration
from plait.backends.requests import Condition, FilterRequest, Request, SearchResponse


class Assumptions:
    """For each of some conditions, whether any document of `generation` is assumed to match it."""

    def __init__(self, generation: IndexGeneration) -> None:
        self._generation = generation
        self._pending: dict[Condition, bool] = {}
        self._is_refuted = False

    def add(self, expectations: Mapping[Condition, bool]) -> None:
        self._pending.update(expectations)

    def execute_requests(self, requests: Sequence[Request]) -> list[SearchResponse]:
        """Return the responses to `requests`, and test the pending assumptions in the same round trip."""
        pending, self._pending = self._pending, {}
        probes = [FilterRequest(limit=1, condition=condition) for condition in pending]
        responses = self._generation.execute_requests([*probes, *requests])
        self._is_refuted |= [bool(probe.hits) for probe in responses[: len(probes)]] != list(pending.values())
        return responses[len(probes) :]

    def verify(self) -> bool:
        """Return whether every assumption holds."""
        if self._pending:
            self.execute_requests([])
        return not self._is_refuted
