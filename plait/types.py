"""The value types that every layer shares."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple, Protocol

FilePath = str | os.PathLike[str]
#: Relevance grades by query ID and document ID.
Qrels = dict[str, dict[str, int]]
#: Scores by query ID and document ID.
Run = dict[str, dict[str, float]]
#: Start and end of a passage in a document's text, in characters.
Span = tuple[int, int]
#: A callback that receives a task's name, its completed count, and its total, which is None if unknown.
Progress = Callable[[str, int, int | None], None]


def ignore_progress(task: str, completed_count: int, total: int | None) -> None:
    """The default `Progress` callback, which does nothing."""


def join_title_and_text(title: str, text: str) -> str:
    """Return the string that every model receives for a document or passage."""
    return f"{title} {text}" if title else text


class Block(NamedTuple):
    """A structural element of a document's text, from `start` to `end` in characters.

    Text outside any block is paragraphs, which blank lines or line breaks separate.
    """

    #: "data" is not prose, such as a base64 image. A "page" contains other blocks.
    type: Literal["heading", "code", "list", "table", "page", "data"]
    start: int
    end: int
    #: A heading's level or a page's number, from 1; or the length of a table's header, in characters.
    number: int = 0
    #: A heading's text without markup.
    label: str = ""
    #: A heading's URL fragment, without "#".
    anchor: str = ""


@dataclass(frozen=True, slots=True)
class Document:
    """A document to index, or one read from an index.

    Attributes:
        id: Unique within the index.
        text: The body, of any length.
        title: Searched together with `text`.
        metadata: JSON values by field name, for filters.
        vector: A precomputed embedding, which is used in place of encoding the text.
        blocks: The structure of `text`, in order of their starts. File readers set it.
    """

    id: str
    text: str
    title: str = ""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    vector: Sequence[float] | None = field(default=None, compare=False, repr=False)
    blocks: Sequence[Block] = field(default=(), compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Record:
    """A document and its source location, `place`, such as `corpus.jsonl:17`."""

    place: str
    document: Document


@dataclass(frozen=True, slots=True)
class Rejection:
    """An invalid record.

    Attributes:
        place: Its source location, such as `corpus.jsonl:17`.
        reason: Why it is invalid.
        id: Its document ID, if that could be read.
    """

    place: str
    reason: str
    id: str | None = None


@dataclass(frozen=True, slots=True)
class Query:
    """A query's text and ID. Run files and judgments require `id`."""

    text: str
    id: str | None = None


class StageRank(NamedTuple):
    """A document's rank, starting at 1, and score in one stage of a pipeline."""

    rank: int
    score: float


@dataclass(frozen=True)
class EmbeddingConfig:
    """The settings that produced an index's vectors. Vectors with other settings are not comparable."""

    #: A model's name or directory, or the `identity` of a `TextEncoder`.
    model: str
    #: None for a `TextEncoder`.
    revision: str | None
    dimension: int
    passage_tokens: int
    query_prompt: str = ""
    document_prompt: str = ""


class Snippet(Protocol):
    """The part of a hit to display, which may be computed on first access."""

    @property
    def passage(self) -> str: ...

    @property
    def highlights(self) -> tuple[tuple[int, int], ...]: ...

    @property
    def field_highlights(self) -> Mapping[str, tuple[str, ...]]: ...


@dataclass(frozen=True, slots=True)
class Hit:
    """A document in a ranking.

    Attributes:
        id: The document's ID.
        score: The last stage's score; higher is better.
        title: The document's title.
        text: Its full text, or "" if the search had `include_text=False`.
        metadata: Its other fields.
        stages: Its rank and score by the expression of each stage that ranked it, earliest stage first.
        snippet: The source of `passage` and the highlights.
    """

    id: str
    score: float
    title: str = ""
    text: str = field(default="", repr=False)
    metadata: Mapping[str, Any] = field(default_factory=dict)
    stages: Mapping[str, StageRank] = field(default_factory=dict, repr=False)
    snippet: Snippet | None = field(default=None, repr=False, compare=False)

    @property
    def passage(self) -> str:
        """The part of `text` that matches the query best."""
        return self.snippet.passage if self.snippet else self.text

    @property
    def highlights(self) -> tuple[tuple[int, int], ...]:
        """The start and end offsets of each query term in `passage`."""
        return self.snippet.highlights if self.snippet else ()

    @property
    def field_highlights(self) -> Mapping[str, tuple[str, ...]]:
        """The matching words of the title, the ID and the short metadata fields, by field."""
        return self.snippet.field_highlights if self.snippet else {}

    def to_json(self) -> dict[str, Any]:
        """Return the hit as JSON values, including `passage` and the highlights."""
        names = ("id", "score", "title", "text", "passage", "highlights", "field_highlights", "metadata")
        stages = {
            expression: {"rank": rank, "score": score} for expression, (rank, score) in self.stages.items()
        }
        return {**{name: getattr(self, name) for name in names}, "stages": stages}


@dataclass(frozen=True, slots=True)
class PassageHit:
    """A passage in a ranking.

    Attributes:
        id: The ID of its document, which several hits may share.
        score: Its score; higher is better.
        text: The document's text from `start` to `end`, without base64 data, and after the header of a
            table that it continues. It is the title if the document has no text.
        title: The document's title.
        headings: The headings of its section, outermost first.
        start: Its start in the document's text, in characters.
        end: Its end.
        page: The number of its page or slide, from 1, if the document has any.
        url: The document's `url` field or else its path, with the section's anchor or `#page=N`.
        highlights: The start and end offsets of each query term in `text`.
        metadata: The document's other fields.
    """

    id: str
    score: float
    text: str
    title: str
    headings: tuple[str, ...]
    start: int
    end: int
    page: int | None
    url: str | None
    highlights: tuple[Span, ...] = field(repr=False)
    metadata: Mapping[str, Any]

    def to_json(self) -> dict[str, Any]:
        """Return the hit as JSON values."""
        return {attribute.name: getattr(self, attribute.name) for attribute in fields(self)}
