import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plait import Document
from plait.ingest.crawl.messages import Outcome, Visit
from plait.ingest.crawl.pagerank import compute_pageranks
from plait.ingest.crawl.site_graph import SiteGraph

ORIGIN = "http://site.test"


def create_visit(path, text, *links, canonical=None):
    return Visit(
        ORIGIN + path,
        Outcome.DOCUMENT,
        document=Document(path, text),
        target_url=canonical and ORIGIN + canonical,
        links=[ORIGIN + link for link in links],
    )


def resolve_pageranks(*visits):
    graph = SiteGraph(f"{ORIGIN}/")
    for visit in visits:
        graph.add_visit(visit)
    return {
        result.url.removeprefix(ORIGIN): result.pagerank
        for result in graph.resolve_urls()
        if result.outcome is Outcome.DOCUMENT
    }


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.sets(st.integers(0, 29), max_size=5), min_size=1, max_size=30))
def test_compute_pageranks_matches_networkx(target_sets):
    links = [sorted({target % len(target_sets) for target in targets}) for targets in target_sets]
    expected = nx.pagerank(nx.DiGraph(dict(enumerate(links))), tol=1e-10, max_iter=1000)
    assert compute_pageranks(links) == pytest.approx(
        [expected[node] * len(links) for node in range(len(links))], rel=0.05
    )


def test_resolve_urls_links_to_duplicates_count_for_one_document_in_any_order():
    visits = [
        create_visit("/", "home", "/a/index.html", "/b"),
        create_visit("/a/index.html", "rain", "/"),
        create_visit("/a/", "rain", "/"),
        create_visit("/b", "rain", "/a/"),
    ]
    expected = resolve_pageranks(
        create_visit("/", "home", "/a/", "/b"), create_visit("/a/", "rain", "/"), visits[-1]
    )
    assert resolve_pageranks(*visits) == resolve_pageranks(*reversed(visits)) == expected
    assert expected["/a/"] > expected["/b"]


def test_resolve_urls_invalid_canonical_loses_no_document():
    pageranks = resolve_pageranks(
        create_visit("/", "home", canonical="/"),
        create_visit("/home-canonical", "rain", canonical="/"),
        create_visit("/unvisited-canonical", "snow", canonical="/missing"),
        create_visit("/cycle-1", "hail", canonical="/cycle-2"),
        create_visit("/cycle-2", "hail", canonical="/cycle-1"),
    )
    assert set(pageranks) == {"/", "/home-canonical", "/unvisited-canonical", "/cycle-1"}
