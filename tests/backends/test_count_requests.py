"""Term counts, totals and ID order, with several shards or segments and with deleted documents."""

import random
from collections import Counter

import pytest

from plait.backends.filter_terms import encode_filter_terms
from plait.backends.requests import AnyId, CountRequest, FilterRequest, TermCountRequest
from plait.search.fields import get_facet_prefix
from plait.types import Document

FIELD = 'a.b+"c" (é)'
VALUES = [f"v{number}" for number in range(150)] + ["line\nbreak", "雨", "👩", "\uffee", "a b"]


@pytest.fixture(scope="module")
def generation_and_terms(create_module_index, backend_options):
    generator = random.Random(1)
    index = create_module_index()
    options = {"shards": 3} if "url" in backend_options else {}
    # The batches overlap, so each replaces documents of the previous segment.
    for start in (0, 150, 300):
        documents = [
            Document(f"d{number}", "text", metadata={FIELD: generator.sample(VALUES, 3), "axb": "v1"})
            for number in range(start, start + 200)
        ]
        index.ingest(documents, lexical_only=True, **options)
    index.delete(["d99", "d98"])
    generation = index.backend.get_active_generation()
    documents = generation.get_documents([f"d{number}" for number in range(500)])
    return generation, {
        id: encode_filter_terms(document, generation.settings) for id, document in documents.items()
    }


@pytest.mark.parametrize("ids", [None, tuple(f"d{number}" for number in range(0, 500, 3)), ("absent",)])
def test_counts_and_id_order_are_exact(generation_and_terms, ids):
    generation, terms_by_id = generation_and_terms
    condition = ids and AnyId(ids)
    matching_ids = [id for id in terms_by_id if ids is None or id in ids]
    prefix = get_facet_prefix(generation, FIELD)
    counts = Counter(term for id in matching_ids for term in terms_by_id[id] if term.startswith(prefix))
    expected_by_order = {
        "count": sorted(counts.items(), key=lambda item: (-item[1], item[0])),
        "ascending": sorted(counts.items()),
        "descending": sorted(counts.items(), reverse=True),
    }
    for order, expected in expected_by_order.items():
        for limit in (4, 10_000):
            request = TermCountRequest(condition=condition, prefix=prefix, order=order, limit=limit)
            assert generation.execute_requests([request])[0].term_counts == expected[:limit]
    count, page = generation.execute_requests(
        [CountRequest(condition=condition), FilterRequest(condition=condition, limit=7, sort_by_id=True)]
    )
    assert count.total == len(matching_ids)
    assert [id for id, _ in page.hits] == sorted(matching_ids, reverse=True)[:7]
