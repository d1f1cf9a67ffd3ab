"""The tools' results, from which their output schemas are generated. A key with no value is omitted."""

from typing import Annotated, Any, NotRequired, TypedDict

from pydantic import Field


class Passage(TypedDict):
    id: Annotated[str, Field(description="The ID of the passage's document.")]
    title: NotRequired[Annotated[str, Field(description="The document's title.")]]
    headings: NotRequired[Annotated[list[str], Field(description="The heading path, outermost first.")]]
    text: str
    truncated: NotRequired[
        Annotated[bool, Field(description="Set if text is incomplete; get_document returns the rest.")]
    ]
    score: Annotated[float, Field(description="Higher is better. Comparable only within one result.")]
    start: Annotated[int, Field(description="The offset of the passage in the document's text.")]
    end: Annotated[int, Field(description="The offset after the passage's last character.")]
    page: NotRequired[Annotated[int, Field(description="The page or slide number.")]]
    url: NotRequired[Annotated[str, Field(description="The URL or file path, with the section's anchor.")]]


class PassageResults(TypedDict):
    passages: Annotated[list[Passage], Field(description="Best first. Several can share a document.")]
    notes: NotRequired[Annotated[list[str], Field(description="For example, why there are no passages.")]]


class DocumentPage(TypedDict):
    id: str
    title: NotRequired[str]
    text: Annotated[str, Field(description="The document's text from start up to end.")]
    start: int
    end: int
    total_characters: Annotated[int, Field(description="The length of the document's whole text.")]
    next_start: NotRequired[Annotated[int, Field(description="The next page's start. Absent on the last.")]]
    metadata: NotRequired[Annotated[dict[str, Any], Field(description="Only on a page whose start is 0.")]]
    omitted_field_count: NotRequired[
        Annotated[int, Field(description="The number of metadata fields that exceeded the size limit.")]
    ]


class FieldValue(TypedDict):
    value: str
    document_count: int


class FieldValues(TypedDict):
    values: Annotated[list[FieldValue], Field(description="Most frequent first.")]
    truncated: Annotated[bool, Field(description="Whether the field has more values.")]


class IndexDescription(TypedDict):
    index: str
    document_count: int
    default_pipeline: str
    pipelines: Annotated[list[str], Field(description="The pipelines that the server was started with.")]
    fields: Annotated[
        dict[str, str | None],
        Field(description="Metadata field names, each with a JSON example value if one was sampled."),
    ]
    field_count: Annotated[int, Field(description="The number of fields, including any that are not listed.")]
