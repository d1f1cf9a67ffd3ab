"""Facets, sorting, browsing, collapse and min_score against a plain Python oracle, on every backend."""

import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plait.types import Document
from tests.support.fake_models import HashEncoder, HashReranker
from tests.support.helpers import get_ids

WORDS = ["rain", "snow", "wind", "fog", "hail"]
#: In ascending order. The last two are hashed in filter terms.
BRANDS = ["acme", "Bolt & Co", 'c "quoted"', "Émile", "line\nbreak", "x" + "a" * 250, "y" + "b" * 250]
DATES = ["2019-12-31", "2020-01-02", "2024-02-29"]
SORT_RANKS = {"brand": BRANDS.index, "date": DATES.index, "price": float, "sizes": float}
FILTERS = [
    ({}, lambda metadata: True),
    ({"brand": "acme"}, lambda metadata: metadata.get("brand") == "acme"),
    ({"price": {"gte": 0}}, lambda metadata: metadata.get("price", -1) >= 0),
]


def generate_documents():
    generator, documents = random.Random(14), {}
    for number in range(330):
        metadata = {
            "brand": generator.choice(BRANDS),
            "date": generator.choice(DATES),
            "price": generator.choice([5, 12.5, generator.randint(-200, 10**7), -number]),
            "sizes": generator.sample(range(60), generator.randint(1, 4)),
            "product": f"p{number % 90}",
        }
        metadata = {field: value for field, value in metadata.items() if generator.random() < 0.9}
        # The dense retriever's scores tie for identical texts, so few texts repeat.
        words = [*generator.choices(WORDS, k=generator.randint(1, 3)), f"n{number if number % 5 else 0}x"]
        documents[f"d{number}"] = Document(f"d{number}", " ".join(words), metadata=metadata)
    return documents


DOCUMENTS = generate_documents()


@pytest.fixture(scope="module")
def index(create_module_index, backend_options):
    index = create_module_index(model=HashEncoder(), reranker=HashReranker())
    options = {"shards": 2} if "url" in backend_options else {}
    documents = list(DOCUMENTS.values())
    for batch in (documents[:200], documents[200:]):
        index.ingest(batch, **options)
    return index


def list_values(id, field):
    value = DOCUMENTS[id].text if field == "text" else DOCUMENTS[id].metadata.get(field, [])
    return value if isinstance(value, list) else [value]


def sort_ids(ids, sort):
    ids = sorted(ids, reverse=True)
    if sort is None:
        return ids
    field, direction = sort.split(":")
    sign = -1 if direction == "desc" else 1
    return sorted(
        ids,
        key=lambda id: min(
            (sign * SORT_RANKS[field](value) for value in list_values(id, field)), default=1e99
        ),
    )


def collapse_ids(ids, field):
    kept_ids, seen_values = [], set()
    for id in ids:
        if seen_values.isdisjoint(values := list_values(id, field)):
            kept_ids.append(id)
            seen_values.update(values)
    return kept_ids


def count_values(ids, field):
    return dict(Counter(str(value) for id in ids for value in list_values(id, field)))


@settings(max_examples=25)
@given(
    query=st.sampled_from([None, "rain", "fog hail", '"snow wind"']),
    pipeline=st.sampled_from(["bm25", "dense", "rerank(rrf(bm25, dense, depth=20), depth=10)"]),
    filter_and_predicate=st.sampled_from(FILTERS),
    sort=st.sampled_from([None, *(f"{field}:{order}" for field in SORT_RANKS for order in ("asc", "desc"))]),
    collapse=st.sampled_from([None, "brand", "product", "sizes", "text"]),
    limit=st.sampled_from([1, 7, 60, 400]),
    offset=st.sampled_from([0, 3, 100]),
)
def test_search_any_options_match_oracle(
    index, query, pipeline, filter_and_predicate, sort, collapse, limit, offset
):
    filter, predicate = filter_and_predicate
    if query is None:
        match_ids = {id for id, document in DOCUMENTS.items() if predicate(document.metadata)}
    else:
        depths = {"bm25": {"bm25": 400}, "dense": {"dense": 100}}.get(pipeline, {"bm25": 400, "dense": 20})
        rankings = {
            name: get_ids(index.search(query, name, limit=depth, filter=filter))
            for name, depth in depths.items()
        }
        match_ids = set().union(*rankings.values())
    if query is None or sort:
        expected_ids = sort_ids(match_ids, sort)
    else:
        expected_ids = get_ids(index.search(query, pipeline, limit=400, filter=filter))
        if collapse:
            expected_ids += [id for id in rankings.get("bm25", []) if id not in expected_ids]
    expected_ids = collapse_ids(expected_ids, collapse)[offset : offset + limit]

    facets = ["brand", "sizes", "date"]
    options = {"filter": filter, "sort": sort, "collapse": collapse, "limit": limit, "offset": offset}
    hits = index.search(query, pipeline, facets=facets, **options)
    assert get_ids(hits) == expected_ids
    assert hits.ended == (len(expected_ids) < limit)
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert hits.total == len(match_ids)
    assert hits.facets == {field: count_values(match_ids, field) for field in facets}


def test_facet_limit_lists_most_frequent_values_and_adds_note(index):
    hits = index.search(facets=["sizes", "date"], facet_limit=3)
    counts = sorted(count_values(DOCUMENTS, "sizes").items(), key=lambda item: (-item[1], item[0]))
    assert list(hits.facets["sizes"].items()) == counts[:3]
    [note] = hits.notes
    assert "'sizes'" in note


@pytest.mark.parametrize("pipeline", ["bm25", "dense", "rrf(bm25, dense)", 'boost(bm25, field="price")'])
def test_min_score_defines_hits_and_match_set(index, pipeline):
    ranking = index.search("rain fog", pipeline, limit=400)
    threshold = ranking[110].score
    passing_ids = [hit.id for hit in ranking if hit.score >= threshold]
    assert len(passing_ids) < len(ranking)

    def search(**options):
        return index.search("rain fog", pipeline, min_score=threshold, **{"limit": 400} | options)

    assert get_ids(search()) == passing_ids
    assert get_ids(search(sort="price:desc")) == sort_ids(passing_ids, "price:desc")
    assert get_ids(search(collapse="product")) == collapse_ids(passing_ids, "product")
    hits = search(facets=["brand"], limit=2)
    assert (hits.total, hits.facets["brand"]) == (len(passing_ids), count_values(passing_ids, "brand"))


@pytest.mark.parametrize("template", ["{}", 'exact_first(boost({}, field="price"))'])
def test_min_score_hits_past_reranker_depth_never_pass(index, template):
    pipeline = template.format("rerank(bm25, depth=12)")
    hits = index.search("rain", pipeline, limit=50, min_score=-1e300, facets=["brand"])
    assert get_ids(hits) == get_ids(index.search("rain", pipeline, limit=12))
    assert hits.total == 12


def test_match_set_includes_exact_match_that_retriever_misses(index):
    assert "d17" not in get_ids(index.search("d17", "dense(depth=2)"))
    hits = index.search("d17", "exact_first(dense(depth=2))", sort="price")
    assert hits.total == 3
    assert "d17" in get_ids(hits)


def test_search_batch_with_options_equals_single_searches(index):
    options = {"facets": ["brand"], "sort": "price", "collapse": "product", "limit": 9}
    pages = index.search_batch(WORDS, "rrf(bm25, dense)", **options)
    for query, page in zip(WORDS, pages, strict=True):
        expected = index.search(query, "rrf(bm25, dense)", **options)
        assert (page, page.facets, page.total) == (expected, expected.facets, expected.total)
