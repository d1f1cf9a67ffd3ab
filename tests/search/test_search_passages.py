"""`search_passages` in Python, on the command line and in LangChain, and the storage of blocks."""

import json
import uuid

import pytest

import plait
from plait.formats.readers.markdown_blocks import parse_markdown_blocks
from plait.langchain import PlaitRetriever
from plait.types import Block, Document
from tests.support.fake_models import HashEncoder
from tests.support.format1 import ingest_as_format1
from tests.support.helpers import get_ids, read_stored_documents, run_plait

PUMP = """# Pump

The pump moves coolant from the tank to the engine, and runs whenever the ignition is on.

## Maintenance

### Replacing the filter

Close the inlet valve first. To release the old filter, run:

```sh
pumpctl eject --filter
```

### Cleaning the filter

Rinse the filter in warm water each month. ![photo](data:image/png;base64,c2VjcmV0/Zebra/QUJD)

## Warranty

The warranty covers the motor for five years.
"""
REPORT = "Sales rose in spring.\n\nThe warranty claims fell in autumn."
DOCUMENTS = [
    Document("guide/the pump.md", PUMP, "Pump", {"views": 1}),
    Document(
        "report",
        REPORT,
        metadata={"url": "https://example.com/report.pdf#top", "views": 1000},
        blocks=[Block("page", 0, 21, 1), Block("page", 23, len(REPORT), 2)],
    ),
    Document("note", "A coffee filter is made of paper.", metadata={"sku": "CF-2041", "views": 1}),
]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("passages")


@pytest.fixture(scope="module")
def index(directory):
    index = plait.Index(dir=directory)
    index.ingest(DOCUMENTS)
    return index


@pytest.mark.parametrize("pipeline", ["default", "bm25", "dense", "rerank(bm25)"])
def test_search_passages_returns_section_with_its_location(index, pipeline):
    query = "how do I release the old filter"
    hit = index.search_passages(query, pipeline)[0]
    assert hit.text == PUMP[hit.start : hit.end] == index.search(query, pipeline)[0].passage
    assert hit.text.startswith("## Maintenance")
    assert hit.text.endswith("pumpctl eject --filter\n```")
    assert hit.headings == ("Pump", "Maintenance", "Replacing the filter")
    assert (hit.url, hit.page) == ("guide/the%20pump.md#replacing-the-filter", None)
    assert "release" in [hit.text[start:end] for start, end in hit.highlights]


def test_search_passages_returns_several_of_one_document(index):
    hits = index.search_passages("pump filter maintenance", limit=2)
    assert {hit.headings[-1] for hit in hits} == {"Replacing the filter", "Cleaning the filter"}


def test_search_passages_score_is_cross_encoder_score_with_heading_path(index):
    [hit] = index.search_passages("rinse", "rerank(bm25)", limit=1)
    assert hit.score == pytest.approx(plait.Reranker().score("rinse", [f"Pump > Maintenance {hit.text}"])[0])


def test_search_passages_with_pages_returns_page_and_url(index):
    [hit] = index.search_passages("warranty", "bm25", filter={"views": 1000})
    assert (hit.text, hit.page, hit.url) == (REPORT[23:], 2, "https://example.com/report.pdf#page=2")


def test_search_passages_with_phrase_requires_it_in_passage(index):
    assert [hit.headings[-1] for hit in index.search_passages('filter "warm water"')] == [
        "Cleaning the filter"
    ]
    assert "remove the quotes" in index.search_passages('"water warm"').notes[0]


def test_search_passages_keeps_exact_match_and_boost(index):
    assert [(hit.id, hit.url) for hit in index.search_passages("CF-2041", limit=1)] == [("note", None)]
    query = "how long is the motor's warranty"
    assert index.search_passages(query)[0].id == "guide/the pump.md"
    assert index.search_passages(query, 'boost(default, field="views", weight=100)')[0].id == "report"


def test_search_passages_with_min_score_drops_lower_scores(index):
    hits = index.search_passages("filter")
    assert index.search_passages("filter", min_score=hits[1].score) == hits[:2]


def test_search_with_base64_data_neither_matches_nor_shows_it(index):
    assert index.search("zebra", "bm25") == []
    assert "base64" not in index.search("rinse")[0].passage + index.search_passages("rinse")[0].text
    assert index.get("guide/the pump.md").text == PUMP


@pytest.mark.parametrize("section_count", [1, 3])
def test_search_passages_pages_slice_one_ranking(tmp_path, section_count):
    index = plait.Index(dir=tmp_path)
    texts = (
        f"## Valve\n\n{'valve ' * (number % 7)}{'seal ' * 20}\n\n" * section_count for number in range(50)
    )
    index.ingest([Document(f"d{number}", text) for number, text in enumerate(texts)], lexical_only=True)
    hits = index.search_passages("valve", limit=200)
    assert len({(hit.id, hit.start) for hit in hits}) == len(hits) == 50 * section_count
    assert hits.ended
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert [
        hit for offset in range(0, 150, 15) for hit in index.search_passages("valve", limit=15, offset=offset)
    ] == hits
    if section_count == 1:
        assert [(hit.id, hit.score) for hit in hits] == next(index.run(["valve"]))


@pytest.mark.parametrize("ingest", [plait.Index.ingest, ingest_as_format1])
def test_blocks_survive_metadata_update_and_rebuild(create_index, ingest):
    index = create_index(model=HashEncoder())
    ingest(index, DOCUMENTS)

    def list_locations():
        return sorted((hit.url, hit.headings, hit.text) for hit in index.search_passages("warranty", "bm25"))

    expected = list_locations()
    assert [url.partition("#")[2] for url, _, _ in expected] == ["warranty", "page=2"]
    assert index.ingest(DOCUMENTS).unchanged == 3
    index.update_metadata({document.id: {"views": 2} for document in DOCUMENTS})
    assert index.ingest(rebuild=True).embedded == 0
    assert list_locations() == expected
    assert index.get("report").blocks == tuple(DOCUMENTS[1].blocks)


def test_ingest_with_new_blocks_splits_document_again(tmp_path):
    index = plait.Index(dir=tmp_path, model=HashEncoder())
    index.ingest([Document("report", REPORT)])
    assert index.ingest([Document("report", REPORT, blocks=DOCUMENTS[1].blocks)]).embedded == 2
    assert read_stored_documents(index)["report"].spans == [(0, 23), (23, len(REPORT))]


@pytest.mark.parametrize(
    "blocks", [[Block("code", 0, 99)], [("code", 0, 1)], parse_markdown_blocks("# a\n# b")[::-1]]
)
def test_ingest_with_invalid_blocks_rejects_document(tmp_path, blocks):
    documents = [Document("a", "# a\n# b", blocks=blocks), Document("b", "fog")]
    [rejection] = plait.Index(dir=tmp_path).ingest(documents, lexical_only=True).rejections
    assert "blocks[" in rejection.reason


def test_search_without_include_text_keeps_passage(index):
    [hit] = index.search("rinse", "bm25", include_text=False)
    assert (hit.text, hit.passage) == ("", index.search("rinse", "bm25")[0].passage)
    assert "coolant" not in json.dumps(hit.to_json())


def test_langchain_retriever_returns_passages_with_location(index):
    retriever = PlaitRetriever(index=index, pipeline="bm25")
    first, second = sorted(retriever.invoke("warranty"), key=lambda document: document.id)
    assert (first.metadata["headings"], first.metadata["url"]) == (
        ["Pump", "Warranty"],
        "guide/the%20pump.md#warranty",
    )
    assert (second.metadata["page"], second.metadata["url"]) == (2, "https://example.com/report.pdf#page=2")
    assert get_ids(retriever.invoke("rinse eject")) == [first.id] * 2
    assert get_ids(retriever.invoke("rinse eject", collapse="text")) == [first.id]
    assert PlaitRetriever(index=index, whole_text=True).invoke("rinse")[0].page_content == PUMP


def test_command_line_prints_passages(index, directory):
    flags = ["--pipeline", "bm25", "--dir", directory]
    lines = run_plait("search", "eject", "--passages", *flags).stdout.splitlines()
    assert lines[1:3] == [
        "   Pump > Maintenance > Replacing the filter",
        "   guide/the%20pump.md#replacing-the-filter",
    ]
    assert "   pumpctl eject --filter" in lines
    assert (
        json.loads(run_plait("search", "eject", "--no-include-text", "--json", *flags).stdout)["hits"][0][
            "text"
        ]
        == ""
    )
    assert (
        "--sort applies to documents"
        in run_plait("search", "eject", "--passages", "--sort", "views", *flags).stderr
    )


def test_ingest_from_index_keeps_blocks(url, tmp_path):
    source, copy = plait.Index(f"test-{uuid.uuid4().hex[:12]}", url), plait.Index(dir=tmp_path)
    try:
        source.ingest(DOCUMENTS, lexical_only=True)
        copy.ingest(copy.cluster_source(source.name, url), lexical_only=True)
    finally:
        source.drop()
    assert copy.get("report").blocks == tuple(DOCUMENTS[1].blocks)
