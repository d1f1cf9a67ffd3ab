"""The request and response bodies, from which the OpenAPI schema is generated."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from plait.search.limits import DEFAULT_FACET_LIMIT
from plait.serve import limits

_FieldName = Annotated[str, Field(max_length=limits.MAX_FIELD_CHARACTERS)]


class _StrictRequest(BaseModel):
    # A misspelled "filter" must not return unfiltered hits.
    model_config = ConfigDict(extra="forbid", strict=True)


class SearchRequest(_StrictRequest):
    # Without an example, Swagger UI fills in a placeholder filter that the index rejects.
    model_config = ConfigDict(json_schema_extra={"examples": [{"query": "what causes rain", "limit": 5}]})

    query: str | None = Field(
        None,
        max_length=limits.MAX_QUERY_CHARACTERS,
        description='The query text. Put "phrases" in double quotes. Omit it to browse by filter.',
    )
    limit: int = Field(5, ge=1, le=limits.MAX_LIMIT, description="Maximum number of hits to return.")
    offset: int = Field(0, ge=0, le=limits.MAX_OFFSET, description="Number of hits to skip.")
    pipeline: str | None = Field(
        None,
        max_length=limits.MAX_PIPELINE_CHARACTERS,
        description="A pipeline expression. Defaults to the index's default or the running experiment.",
        examples=["rrf(bm25, dense)"],
    )
    filter: dict[str, Any] | None = Field(
        None, description='A metadata filter, such as {"lang": "en", "year": {"gte": 2020}}.'
    )
    facets: list[_FieldName] | None = Field(
        None,
        max_length=limits.MAX_FACET_FIELD_COUNT,
        description="Metadata fields whose values are counted in the match set.",
    )
    facet_limit: int = Field(
        DEFAULT_FACET_LIMIT,
        ge=1,
        le=limits.MAX_FACET_LIMIT,
        description="Maximum number of values for each facet.",
    )
    sort: _FieldName | None = Field(
        None, description="Orders the match set by a metadata field.", examples=["price:desc"]
    )
    collapse: _FieldName | None = Field(
        None, description='Keeps one hit for each value of this metadata field; "text" for identical texts.'
    )
    min_score: float | None = Field(None, description="Keeps only the hits with at least this score.")
    passages: bool = Field(
        False, description="Return passages instead of documents. It excludes facets, sort and collapse."
    )
    include_text: bool = Field(
        True, description="If false, each document's text is empty; its passage is not."
    )
    user: str | None = Field(
        None,
        min_length=1,
        max_length=256,
        description="A persistent user ID. A search with user and without pipeline joins the experiment.",
    )


class ClickRequest(_StrictRequest):
    impression: str = Field(description="The impression ID from the search response.")
    id: str = Field(description="The ID of the clicked document.")


class StageRank(BaseModel):
    rank: int
    score: float


class Hit(StageRank):
    id: str
    title: str
    text: str
    passage: str = Field(description="The part of the text that best matches the query.")
    highlights: list[tuple[int, int]] = Field(
        description="Start and end offsets of each query term in passage, in Unicode code points."
    )
    field_highlights: dict[str, list[str]] = Field(
        description="The matching words of the title, the ID and the short metadata fields."
    )
    metadata: dict[str, Any]
    stages: dict[str, StageRank] = Field(description="Rank and score in each stage that returned the hit.")


class PassageHit(StageRank):
    id: str = Field(description="The ID of the passage's document.")
    text: str
    title: str
    headings: list[str] = Field(description="The headings of the passage's section, outermost first.")
    start: int = Field(description="The passage's offset in the document's text, in Unicode code points.")
    end: int
    page: int | None
    url: str | None = Field(description="The document's url field or path, with an anchor or a page.")
    highlights: list[tuple[int, int]] = Field(description="Start and end offsets of each query term in text.")
    metadata: dict[str, Any]


class SearchResponse(BaseModel):
    query: str | None
    hits: list[Hit] | list[PassageHit]
    pipeline: str = Field(description="The pipeline that ran, with default resolved. Empty with no query.")
    milliseconds: dict[str, float] = Field(description="The duration of each step.")
    ended: bool = Field(description="Whether the ranking ended before limit hits were returned.")
    total: int | None = Field(
        description="The size of the match set, before collapse. Only with facets, sort or no query."
    )
    facets: dict[str, dict[str, int]] = Field(
        description="Document counts by field and value, highest first."
    )
    notes: list[str] = Field(description="Messages about the result, such as the reason that it is empty.")
    impression: str | None = Field(None, description="The ID to send to /click. Only in an experiment.")


class PipelinesResponse(BaseModel):
    index: str
    default: str = Field(description="The index's default pipeline, resolved.")
    pipelines: list[str] = Field(description="The pipelines that the server was started with.")


class StatusResponse(BaseModel):
    status: str


class ErrorResponse(BaseModel):
    error: str = Field(description="A one-line error message.")
