"""The values that the crawler process exchanges with its parent."""

from dataclasses import dataclass, field
from enum import Enum, auto

from plait.ingest.crawl.options import Crawl
from plait.types import Document


@dataclass(frozen=True)
class CrawlJob:
    crawl: Crawl
    #: gitignore patterns for the paths below the scope's path.
    exclude: tuple[str, ...]
    #: The codec of a response whose `Content-Type` has no charset.
    encoding: str | None
    #: Whether messages name options as flags.
    uses_command_line_names: bool


class Outcome(Enum):
    DOCUMENT = auto()
    REDIRECT = auto()
    #: The URL has no document to index, so a prune deletes an earlier one.
    SKIPPED = auto()
    #: The URL's document is unusable, but it has no unknown links.
    REJECTED = auto()
    #: The URL's document and links are unknown, so a prune is unsafe.
    FAILED = auto()


@dataclass(slots=True)
class Visit:
    """The result for one URL. All URLs are normalized."""

    url: str
    outcome: Outcome
    reason: str = ""
    document: Document | None = None
    #: The target of a redirect, or the `rel=canonical` URL of a document.
    target_url: str | None = None
    #: The URLs that a complete crawl must visit because of this one.
    links: list[str] = field(default_factory=list)
    #: The reason for each link that is not followed.
    skipped_links: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class CrawlEnd:
    """The last message."""

    #: Why some links may be unvisited.
    cutoff_reason: str
    #: Why the start URL cannot be crawled, if so.
    start_error: str | None = None
