import pytest

import plait
from plait.errors import UnsupportedError
from plait.search.pipelines import parse
from plait.search.ranking import sort_by_score
from plait.serve.pipeline_policy import authorize_pipeline
from tests.support.fake_models import HashEncoder, HashReranker
from tests.support.format1 import ingest_as_format1

DOCUMENTS = [
    plait.Document("KX-4410-B", "cordless telephone", metadata={"upc": 36000291452, "stock": 0}),
    plait.Document("battery", "KX-4410-B battery, fits KX-4410-B", metadata={"sku": "KX4410B", "stock": 5}),
    plait.Document("ab-12", "lowercase"),
    plait.Document("AB-12", "uppercase"),
    plait.Document("red", "red shirt", metadata={"model": "TS-900", "stock": 1}),
    plait.Document("blue", "blue shirt", metadata={"model": "TS-900", "stock": 0}),
    plait.Document("docs/first steps.md", "installation"),
    plait.Document("48213", "garden hose"),
    plait.Document("70001", "anvil", metadata={"sku": 70001}),
    plait.Document("70002", "hammer", metadata={"parent_sku": 70001}),
    plait.Document("70003", "chisel"),
    plait.Document("1984", "a passage about bees"),
    plait.Document("90210", "a passage about ants"),
    plait.Document("essay", "an essay on 1984, 90210 and 70001"),
]


@pytest.fixture(scope="module")
def index(create_module_index):
    index = create_module_index(model=HashEncoder(), reranker=HashReranker())
    index.ingest(DOCUMENTS)
    return index


def get_ranking(index, query, pipeline="default", **options):
    return [(hit.id, hit.score) for hit in index.search(query, pipeline, **{"limit": 20} | options)]


@pytest.mark.parametrize("pipeline", ["default", "exact_first(bm25)", 'boost(default, field="stock")'])
@pytest.mark.parametrize(
    ("query", "expected_id"),
    [
        ("KX-4410-B", "KX-4410-B"),
        ("kx4410b", "KX-4410-B"),
        ('"kx 4410 b"', "KX-4410-B"),
        ("036000291452", "KX-4410-B"),
        ("ab-12", "ab-12"),
        (" AB-12 ", "AB-12"),
        ("docs/first steps.md", "docs/first steps.md"),
        ("48213", "48213"),
        ("70001", "70001"),
    ],
)
def test_exact_first_id_or_code_ranks_document_first(index, pipeline, query, expected_id):
    ranking = get_ranking(index, query, pipeline)
    assert ranking[0][0] == expected_id
    assert ranking == sort_by_score(dict(ranking).items())


@pytest.mark.parametrize("query", ["1984", "90210", "70003", "TS-900", "ab12", "red shirt", "?"])
def test_exact_first_row_number_or_shared_code_keeps_ranking(index, query):
    for pipeline in ("bm25", "dense"):
        assert get_ranking(index, query, f"exact_first({pipeline})") == get_ranking(index, query, pipeline)


def test_exact_first_filter_selects_among_matches(index):
    filter = {"stock": {"gt": 0}}
    assert get_ranking(index, "TS-900", filter=filter)[0][0] == "red"
    for query in ("036000291452", "KX-4410-B", "48213"):
        assert {id for id, _ in get_ranking(index, query, filter=filter)} == {"battery", "red"}


def test_exact_first_pages_are_slices_and_keep_other_scores(index):
    query, pipeline = "036000291452", "exact_first(dense)"
    ranking = get_ranking(index, query, pipeline)
    assert ranking[1:] == [hit for hit in get_ranking(index, query, "dense") if hit[0] != "KX-4410-B"]
    pages = [get_ranking(index, query, pipeline, limit=1, offset=offset) for offset in range(len(ranking))]
    assert [hit for [hit] in pages] == ranking


def test_exact_first_lookup_shares_one_round_trip(index, monkeypatch):
    generation_class = type(index.backend.get_active_generation())
    execute_requests, request_counts = generation_class.execute_requests, []

    def count_requests(generation, requests):
        request_counts.append(len(requests))
        return execute_requests(generation, requests)

    monkeypatch.setattr(generation_class, "execute_requests", count_requests)
    for query in ("garden hose", "kx4410b", "48213"):
        list(index.run([query], "exact_first(bm25)"))
    assert request_counts == [1, 3, 6]


def test_resolve_pipeline_nested_default_keeps_exact_first_last(index):
    default_input = index.resolve_pipeline().inputs[0]
    assert index.resolve_pipeline("rrf(default, bm25)") == parse(f"exact_first(rrf({default_input}, bm25))")
    assert index.resolve_pipeline("exact_first(default)") == index.resolve_pipeline()
    assert index.resolve_pipeline("bm25") == parse("bm25")


def test_authorize_pipeline_exact_first_around_allowed_pipeline_is_allowed():
    allowed, default = parse('ltr(bm25, model="ltr.json")'), parse("exact_first(bm25)")
    for expression in (f"exact_first({allowed})", 'ltr(default, model="ltr.json")'):
        assert authorize_pipeline(expression, [allowed], default) == parse(expression)


def test_evaluate_exact_first_reports_the_stage_that_lost_a_document(index):
    report = plait.evaluate(
        index,
        {"code": "KX-4410-B", "words": "shirt"},
        {"code": {"battery": 1}, "words": {"blue": 1, "essay": 1}},
        {"system": "exact_first(bm25)"},
        measures=["P@1"],
    )
    causes = {miss.document: miss.cause.name for miss in report.systems["system"].misses}
    assert causes == {"battery": "DEMOTED", "blue": "RANKED_LOW", "essay": "NOT_RETRIEVED"}


def test_exact_first_format_1_is_unsupported_until_rebuild(create_index):
    index = create_index()
    ingest_as_format1(index, DOCUMENTS, lexical_only=True)
    assert index.resolve_pipeline() == parse("bm25")
    with pytest.raises(UnsupportedError, match="rebuild"):
        index.search("036000291452", "exact_first(bm25)")
    index.ingest(DOCUMENTS, rebuild=True)
    assert index.search("036000291452")[0].id == "KX-4410-B"
