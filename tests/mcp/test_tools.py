"""The tools through the SDK's client. Each test makes many calls, because each starts a subprocess."""

import json

import pytest

import plait
from plait.mcp import limits
from tests.mcp.helpers import call_tool, create_client, get_tool_error
from tests.support.format1 import ingest_as_format1
from tests.support.helpers import build_index_flags

GUIDE = """# Kettle manual

The kettle holds two litres, and switches itself off when the water boils.

## Cleaning

### Descaling

Fill it with vinegar to remove limescale, and leave it overnight:

```sh
kettlectl descale --hours 8
```

## Warranty

The warranty lasts for three years from the date of purchase.
"""
LONG_TEXT = " ".join(f"Sentence {number} is about the café ☕ and 🫖." for number in range(1200))
RECORDS = [
    {"id": "en", "text": "Rain falls from clouds.", "lang": "en", "year": 2020},
    {"id": "de", "text": "Rain is Regen in German.", "lang": "de", "year": 2024},
    {"id": "long", "title": "T" * 5000, "text": LONG_TEXT, "notes": "x" * 50_000, "lang": "en"},
]


@pytest.fixture(scope="module")
def guide_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("guide")
    (directory / "kettle.md").write_text(GUIDE)
    return directory


async def test_tools_on_each_backend_search_filter_and_page(create_index, backend_options, guide_directory):
    index = create_index()
    async with create_client(*build_index_flags(index, backend_options)) as client:
        for name, arguments in (
            ("search_passages", {"query": "rain"}),
            ("get_document", {"id": "en"}),
            ("describe_index", {}),
            ("list_field_values", {"field": "lang"}),
        ):
            assert f"There is no index {index.name!r}" in await get_tool_error(client, name, **arguments)
        index.ingest(guide_directory, RECORDS, lexical_only=True)

        description = await call_tool(client, "describe_index")
        assert description["document_count"] == 4
        assert description["default_pipeline"] == index.resolve_pipeline().expression
        assert description["fields"]["year"] in ("2020", "2024")
        assert len(json.dumps(description)) < 1000
        assert await call_tool(client, "list_field_values", field="lang", limit=1) == {
            "values": [{"value": "en", "document_count": 2}],
            "truncated": True,
        }

        for filter, expected_ids in (
            (None, {"en", "de"}),
            ({"lang": "de"}, {"de"}),
            ({"year": {"lt": 2021}}, {"en"}),
            ({"_id": ["de"]}, {"de"}),
            ({"lang": "fr"}, set()),
        ):
            result = await call_tool(client, "search_passages", query="rain", pipeline="bm25", filter=filter)
            assert {passage["id"] for passage in result["passages"]} == expected_ids

        result = await call_tool(client, "search_passages", query="vinegar", pipeline="bm25", limit=1)
        [passage] = result["passages"]
        [expected] = index.search_passages("vinegar", "bm25", limit=1)
        assert (passage["text"], passage["headings"]) == (expected.text, list(expected.headings))
        assert "kettlectl descale" in passage["text"]
        assert "page" not in passage

        result = await call_tool(client, "search_passages", query="600", pipeline="bm25", limit=1)
        [passage] = result["passages"]
        start, end = passage["start"], passage["end"]
        page = await call_tool(client, "get_document", id="long", start=start, end=end, context=100)
        assert page["text"] == LONG_TEXT[start - 100 : end + 100]
        assert page["text"][100:-100] == passage["text"]

        pages = [await call_tool(client, "get_document", id="long")]
        while "next_start" in pages[-1]:
            pages.append(await call_tool(client, "get_document", id="long", start=pages[-1]["next_start"]))
        assert "".join(page["text"] for page in pages) == LONG_TEXT
        assert (pages[0]["metadata"], pages[0]["omitted_field_count"]) == ({"lang": "en"}, 1)
        assert len(pages[0]["title"]) == limits.MAX_LABEL_CHARACTERS


async def test_search_passages_default_models_return_the_answer(tmp_path, guide_directory):
    plait.Index(dir=tmp_path).ingest(guide_directory, RECORDS[:2])
    async with create_client("--dir", tmp_path) as client:
        result = await call_tool(client, "search_passages", query="how do I get rid of calcium deposits?")
    assert "kettlectl descale --hours 8" in result["passages"][0]["text"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_list_tools_every_tool_is_read_only_and_documented(tmp_path, mode):
    async with create_client("--dir", tmp_path, mode=mode) as client:
        tools = (await client.list_tools()).tools
    assert {tool.name for tool in tools} == {
        "search_passages",
        "get_document",
        "describe_index",
        "list_field_values",
    }
    for tool in tools:
        assert tool.annotations.read_only_hint
        assert tool.description
        assert tool.output_schema["required"]
        assert tool.input_schema["additionalProperties"] is False
        assert all(parameter["description"] for parameter in tool.input_schema["properties"].values())
    assert not list(tmp_path.iterdir())


async def test_tools_invalid_arguments_return_tool_errors(tmp_path):
    plait.Index(dir=tmp_path).ingest(RECORDS, lexical_only=True)
    async with create_client("--dir", tmp_path) as client:
        for name, arguments, expected_message in (
            ("search_passages", {"query": " "}, "query is empty"),
            ("search_passages", {"query": "rain", "limit": 21}, "less than or equal to 20"),
            ("search_passages", {"query": "rain", "filters": {"lang": "de"}}, "no parameter 'filters'"),
            ("search_passages", {"query": "rain", "filter": {"lnag": "de"}}, "its fields include lang"),
            ("search_passages", {"query": "rain", "pipeline": "bm26"}, "bm26"),
            ("search_passages", {"query": "rain", "pipeline": "rerank(bm25, depth=900)"}, "at most 300"),
            ("get_document", {"id": "missing"}, "no document with id 'missing'"),
            ("get_document", {"id": "x" * 100_000}, "no document with id"),
            ("get_document", {"id": "en", "start": 99}, "start is 99, but the document's text has 23"),
            ("get_document", {"id": "en", "start": 5, "end": 2}, "at least start (5), got 2"),
            ("list_field_values", {"field": "lnag"}, "its fields include lang"),
        ):
            message = await get_tool_error(client, name, **arguments)
            assert expected_message in message
            assert len(message) < limits.MAX_ERROR_CHARACTERS + 100


async def test_search_passages_restricted_pipeline_runs_only_if_listed(tmp_path):
    plait.Index(dir=tmp_path).ingest(RECORDS[:2], lexical_only=True)
    listed_pipeline = "rerank(bm25, depth=900)"
    async with create_client("--dir", tmp_path, "--pipeline", listed_pipeline) as client:
        for pipeline in (
            f"rerank(bm25, model={str(tmp_path)!r})",
            f"ltr(bm25, model={str(tmp_path / 'model.json')!r})",
            "colbert(bm25)",
        ):
            message = await get_tool_error(client, "search_passages", query="rain", pipeline=pipeline)
            assert "plait mcp --pipeline" in message
        [pipeline] = (await call_tool(client, "describe_index"))["pipelines"]
        assert (await call_tool(client, "search_passages", query="rain", pipeline=pipeline))["passages"]


async def test_tools_format1_index_refuse_only_field_values(tmp_path):
    ingest_as_format1(plait.Index(dir=tmp_path), RECORDS[:2], lexical_only=True)
    async with create_client("--dir", tmp_path) as client:
        assert list((await call_tool(client, "describe_index"))["fields"]) == ["lang", "year"]
        message = await get_tool_error(client, "list_field_values", field="lang")
        assert "list_field_values needs index format 2" in message
        result = await call_tool(client, "search_passages", query="rain", filter={"lang": "de"})
        assert [passage["id"] for passage in result["passages"]] == ["de"]
