"""Edge cases of facets, sorting, browsing, collapse and min_score, and their other interfaces."""

import asyncio
import json

import pytest

import plait
from plait.errors import InputError, UnsupportedError
from plait.langchain import PlaitRetriever
from plait.search import collapse
from plait.types import Document
from tests.support.fake_models import HashEncoder, HashReranker
from tests.support.format1 import ingest_as_format1
from tests.support.helpers import get_ids, run_plait

PRODUCTS = [
    Document("1", "Red kettle", metadata={"brand": "Acme", "price": 30, "group": "a"}),
    Document("2", "Blue steel kettle", metadata={"brand": "Acme", "price": 35, "group": "a"}),
    Document("3", "Red kettle", metadata={"brand": "Nomad\x1b[2J", "price": 20, "group": ""}),
    Document("4", "Toaster", metadata={"brand": "Acme", "price": 45, "group": ""}),
]


class FailingReranker(HashReranker):
    def score(self, query, texts):
        raise AssertionError("The reranker ran.")


class FailingEncoder(HashEncoder):
    def encode_queries(self, texts):
        raise AssertionError("The encoder ran.")


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("products")


@pytest.fixture(scope="module")
def index(directory):
    index = plait.Index(dir=directory)
    index.ingest(PRODUCTS, lexical_only=True)
    return index


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"facets": "brand"}, "must be a list of fields"),
        ({"facets": [1]}, "needs the name of a field"),
        ({"facets": ["\ud800"]}, "needs the name of a field"),
        ({"facets": list(map(str, range(51)))}, "the maximum is 50"),
        ({"facets": ["brnd"]}, "'brnd'; its fields include brand"),
        ({"facet_limit": 0}, "must be an integer from 1"),
        ({"sort": "price:down"}, '"price:desc"'),
        ({"sort": ["price"]}, "needs the name of a field"),
        ({"sort": "prize"}, "'prize'"),
        ({"collapse": ""}, "needs the name of a field"),
        ({"collapse": "grp"}, "'grp'"),
        ({"min_score": float("nan")}, "finite number"),
        ({"min_score": "1"}, "finite number"),
        ({"query": None, "filter": {}, "min_score": 1}, "requires a query"),
        ({"query": None}, "give one, or browse with"),
        ({"query": " ", "filter": {}}, "omit it to browse"),
    ],
)
def test_search_invalid_option_raises_input_error(index, options, message):
    with pytest.raises(InputError, match=message):
        index.search(**{"query": "kettle"} | options)


def test_search_without_options_has_no_total_facets_or_notes(index):
    hits = index.search("kettle")
    assert (hits.total, hits.facets, hits.notes) == (None, {}, [])


def test_collapse_empty_value_is_not_a_group(index):
    assert get_ids(index.search(collapse="group")) == ["4", "3", "2"]


def test_notes_name_phrase_only_if_it_empties_result(index):
    [note] = index.search('"kettle blue"').notes
    assert '"kettle blue"; remove the quotes' in note
    assert "passes the filter" in index.search('"red kettle"', filter={"price": 45}).notes[0]
    for options in ({"min_score": 1000}, {"filter": {"price": 1}}, {"offset": 10}):
        hits = index.search('"red kettle"', **options)
        assert (hits, hits.notes) == ([], [])


def test_sort_and_browse_run_no_unneeded_model(tmp_path):
    index = plait.Index(dir=tmp_path, model=HashEncoder(), reranker=FailingReranker())
    index.ingest(PRODUCTS)
    assert get_ids(index.search("kettle", sort="price")) == ["3", "1", "2", "4"]
    hits = plait.Index(dir=tmp_path, model=FailingEncoder()).search(filter={"brand": "Acme"})
    assert [(hit.id, hit.passage, hit.highlights) for hit in hits[:1]] == [("4", "Toaster", ())]


def test_min_score_hits_that_prefilter_drops_never_pass(tmp_path):
    index = plait.Index(dir=tmp_path, reranker=HashReranker())
    index.ingest((Document(str(number), f"kettle {number}") for number in range(9)), lexical_only=True)
    assert len(index.search("kettle", "rerank(bm25, keep=3)", limit=9, min_score=-1000)) == 3


def test_facet_keys_of_equal_values_filter_to_their_counts(create_index):
    values = {
        "size": [10, "10", "10.0", 10.0, "1,250.00", 1250, "$10", "3.10", "3.1", "n/a", "a" * 64, "007"],
        "day": ["2024-03-16", "2024/03/16", "2024-03-16T10:00:00", "15/03/2024", "2024-03-15"],
        "flag": [True, "true", "TRUE", False],
    }
    index = create_index()
    index.ingest(
        (
            Document(f"{field}{number}", "text", metadata={field: value})
            for field in values
            for number, value in enumerate(values[field])
        ),
        lexical_only=True,
    )
    facets = index.search(facets=list(values)).facets
    assert facets["flag"] == {"true": 3, "false": 1}
    assert "10" in facets["size"]
    assert "10.0" not in facets["size"]
    for listed_facets in (facets, index.search(facets=list(values), facet_limit=1).facets):
        for field, counts in listed_facets.items():
            assert counts == {key: index.search(filter={field: key}).total for key in counts}


def test_collapse_groups_larger_than_a_ranking_fill_page_with_few_documents(create_index, monkeypatch):
    index = create_index()
    documents = (
        Document(str(number), "rain" + " drop" * (number // 400), metadata={"group": number // 400})
        for number in range(1600)
    )
    index.ingest(documents, lexical_only=True)
    for pipeline in ("bm25", "rrf(bm25)"):
        assert [hit.metadata["group"] for hit in index.search("rain", pipeline, collapse="text")] == [
            0,
            1,
            2,
            3,
        ]
    read_ids = []
    add_hit = collapse.Collapser._add_hit
    monkeypatch.setattr(
        collapse.Collapser,
        "_add_hit",
        lambda self, id, score: (read_ids.append(id), add_hit(self, id, score)),
    )
    for options in ({"pipeline": "default"}, {"pipeline": "rrf(bm25)"}, {"sort": "group"}):
        read_ids.clear()
        hits = index.search("rain", collapse="group", **options)
        assert [hit.metadata["group"] for hit in hits] == [0, 1, 2, 3]
        assert len(read_ids) <= 250


def test_collapse_above_exclusion_limit_raises_input_error(tmp_path, monkeypatch):
    monkeypatch.setattr(collapse, "_MAX_EXCLUSION_COUNT", 60)
    index = plait.Index(dir=tmp_path)
    ingest_as_format1(index, (Document(str(number), "rain") for number in range(400)), lexical_only=True)
    with pytest.raises(InputError, match="more than 60 documents"):
        index.search("rain", collapse="text")


def test_format1_refuses_facets_and_sort_and_supports_other_options(create_index):
    index = create_index()
    ingest_as_format1(index, PRODUCTS, lexical_only=True)
    for option, value in (("facets", ["brand"]), ("sort", "price")):
        with pytest.raises(UnsupportedError, match=f"{option} needs index format 2.*rebuild"):
            index.search("kettle", **{option: value})
    hits = index.search(filter={"brand": "Acme"}, limit=2)
    assert (get_ids(hits), hits.total) == (["4", "2"], 3)
    assert get_ids(index.search("kettle", collapse="brand", min_score=0)) == ["3", "1"]
    assert get_ids(index.search("kettle", collapse="text")) == ["3", "2"]


def test_asearch_and_langchain_retriever_pass_options(index):
    hits = asyncio.run(index.asearch(sort="price:desc", collapse="group", facets=["brand"], facet_limit=1))
    assert (get_ids(hits), hits.facets) == (["4", "2", "3"], {"brand": {"Acme": 3}})
    assert asyncio.run(index.asearch("kettle", min_score=1000)) == []
    retriever = PlaitRetriever(index=index, collapse="text")
    assert get_ids(retriever.invoke("kettle")) == ["3", "2"]
    assert get_ids(retriever.invoke("kettle", sort="price:desc")) == ["2", "1"]
    assert retriever.invoke("kettle", min_score=1000) == []


def test_command_line_prints_facets_total_and_notes(index, directory):
    flags = ["--facet", "brand", "--sort", "price:desc", "--collapse", "group", "--dir", directory]
    page = json.loads(run_plait("search", "kettle", *flags, "--min-score", "0", "--json").stdout)
    assert [hit["id"] for hit in page["hits"]] == ["2", "3"]
    assert (page["total"], page["facets"]) == (3, {"brand": {"Acme": 2, "Nomad\x1b[2J": 1}})
    lines = run_plait("search", *flags).stdout.splitlines()
    assert lines[:2] == ["1. (4)", "   Toaster"]
    assert list(map(str.strip, lines[-4:])) == ["Matching documents: 4", "brand:", "3  Acme", "1  Nomad [2J"]
    assert "remove the quotes" in run_plait("search", '"kettle blue"', "--dir", directory).stderr


@pytest.mark.parametrize("tied_prefix", ["a", "z"])
def test_search_many_tied_hits_are_ordered_by_id(tmp_path, tied_prefix):
    tied = [Document(f"{tied_prefix}-{number}", "rain") for number in range(1200)]
    others = [Document(f"m-{number}", "rain falls") for number in range(1200)]
    index = plait.Index(dir=tmp_path)
    index.ingest(tied + others, lexical_only=True)
    assert get_ids(index.search("rain", "bm25", limit=20)) == sorted(get_ids(tied), reverse=True)[:20]
