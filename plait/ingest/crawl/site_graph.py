"""The URLs of one crawl and the links between them. It holds no page text."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from xxhash import xxh3_128_digest

from plait.ingest.crawl.messages import Outcome, Visit
from plait.ingest.crawl.pagerank import compute_pageranks
from plait.ingest.crawl.urls import get_resource_path


@dataclass(slots=True)
class _Node:
    url: str
    #: None for a URL that was linked but not visited.
    outcome: Outcome | None = None
    reason: str = ""
    target: int | None = None
    digest: bytes = b""
    links: array[int] | None = None


class UrlResult(NamedTuple):
    url: str
    #: None for a URL that a complete crawl would have visited.
    outcome: Outcome | None
    reason: str = ""
    pagerank: float = 0


class SiteGraph:
    def __init__(self, start_url: str) -> None:
        self._start_path = get_resource_path(start_url)
        self._nodes: list[_Node] = []
        self._indexes: dict[str, int] = {}
        self._skipped_links: dict[str, str] = {}
        self._register_url(start_url)

    def add_visit(self, visit: Visit) -> None:
        node = self._nodes[self._register_url(visit.url)]
        node.outcome, node.reason = visit.outcome, visit.reason
        node.links = array("i", map(self._register_url, visit.links))
        node.target = self._register_url(visit.target_url) if visit.target_url else None
        if visit.document:
            content = f"{visit.document.title}\0{visit.document.text}"
            node.digest = xxh3_128_digest(content.encode(errors="surrogatepass"))
        self._skipped_links |= visit.skipped_links

    def resolve_urls(self) -> Iterator[UrlResult]:
        """Yield the result of each known URL. Of a set of duplicates, only one is a `DOCUMENT`."""
        representatives = self._find_representatives()
        pageranks = self._compute_pageranks(representatives)
        for index, node in enumerate(self._nodes):
            representative = representatives[index]
            if node.outcome is Outcome.REDIRECT and self._nodes[representative].outcome is Outcome.REDIRECT:
                yield UrlResult(node.url, Outcome.FAILED, "its redirects form a loop")
            elif representative != index:
                reason = "redirect" if node.outcome is Outcome.REDIRECT else "duplicate"
                yield UrlResult(node.url, Outcome.SKIPPED, reason)
            else:
                yield UrlResult(node.url, node.outcome, node.reason, pageranks.get(index, 0))
        for url, reason in self._skipped_links.items():
            if url not in self._indexes:
                yield UrlResult(url, Outcome.SKIPPED, reason)

    def _register_url(self, url: str) -> int:
        index = self._indexes.setdefault(url, len(self._nodes))
        if index == len(self._nodes):
            self._nodes.append(_Node(url))
        return index

    def _find_representatives(self) -> list[int]:
        """Return for each node the one that replaces it, which is itself unless it is an alias."""
        aliases = {
            index: node.target
            for index, node in enumerate(self._nodes)
            if node.outcome is Outcome.REDIRECT and node.target is not None
        }
        destinations = self._resolve_aliases(aliases)
        duplicates: defaultdict[tuple[str, bytes], list[int]] = defaultdict(list)
        canonical_indexes = set()
        for index, node in enumerate(self._nodes):
            if node.outcome is not Outcome.DOCUMENT:
                continue
            if node.target is not None and self._is_valid_canonical(node, destinations[node.target]):
                aliases[index] = destinations[node.target]
                canonical_indexes.add(aliases[index])
            if aliases.get(index, index) == index:
                duplicates[get_resource_path(node.url), node.digest].append(index)
        for indexes in duplicates.values():
            preferred = [index for index in indexes if index in canonical_indexes] or indexes
            aliases |= dict.fromkeys(indexes, self._select_shortest_url(preferred))
        return self._resolve_aliases(aliases)

    def _is_valid_canonical(self, node: _Node, canonical_index: int) -> bool:
        canonical = self._nodes[canonical_index]
        if canonical.outcome is not Outcome.DOCUMENT:
            return False
        # A template that declares the home page as every page's canonical URL would leave one document.
        path = get_resource_path(canonical.url)
        is_home_page = path in ("", self._start_path)
        return not is_home_page or node.digest == canonical.digest or get_resource_path(node.url) == path

    def _resolve_aliases(self, aliases: dict[int, int]) -> list[int]:
        """Return the end of each node's chain of aliases. A cycle ends at its shortest URL."""
        ends: dict[int, int] = {}
        for index in range(len(self._nodes)):
            chain: dict[int, int] = {}
            while index not in ends and index not in chain:
                chain[index] = len(chain)
                index = aliases.get(index, index)
            end = ends[index] if index in ends else self._select_shortest_url(list(chain)[chain[index] :])
            ends |= dict.fromkeys(chain, end)
        return [ends[index] for index in range(len(self._nodes))]

    def _select_shortest_url(self, indexes: list[int]) -> int:
        return min(indexes, key=lambda index: (len(self._nodes[index].url), self._nodes[index].url))

    def _compute_pageranks(self, representatives: list[int]) -> dict[int, float]:
        # A `noindex` page passes on its rank, although it is not a document.
        members: defaultdict[int, list[_Node]] = defaultdict(list)
        for index, node in enumerate(self._nodes):
            if node.outcome is Outcome.DOCUMENT or (node.links and node.outcome is not Outcome.REDIRECT):
                members[representatives[index]].append(node)
        positions = {index: position for position, index in enumerate(members)}
        links = []
        for index, nodes in members.items():
            targets = {representatives[target] for node in nodes for target in node.links or ()} - {index}
            links.append(array("i", sorted(positions[target] for target in targets if target in positions)))
        return dict(zip(positions, compute_pageranks(links), strict=True))
