"""The description of a crawl."""

import math
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, get_args
from urllib.parse import unquote

from urllib3.util import parse_url

from plait.errors import InputError, format_option
from plait.ingest.crawl.urls import normalize_url, redact_url
from plait.types import FilePath

Strategy = Literal["breadth-first", "depth-first", "focused"]


@dataclass(frozen=True)
class Crawl:
    """A website as a source for `Index.ingest`. It requires the `crawl` extra.

    Args:
        url: The first page. The crawl stays on its scheme, host and port, and at or below its path. A
            `user:password@` in it is sent as basic authentication.
        strategy: The order of the pages: "breadth-first", "depth-first" or "focused". The default is
            "focused" with a `topic`, and otherwise "breadth-first".
        topic: Words that describe the pages to fetch first.
        max_pages: The maximum number of URLs to fetch, apart from redirects and robots.txt.
        max_depth: The maximum number of links between the first page and another. None is unlimited.
        max_response_bytes: A larger response, before or after decompression, is rejected.
        requests_per_second: The maximum rate. A slow server or a `Crawl-delay` lowers it.
        request_timeout: The timeout of each request, in seconds.
        cache_directory: Keeps the responses, so that the next crawl downloads only the changed ones.

    Raises:
        InputError: `url` is not an HTTP or HTTPS URL, or an option is invalid.
    """

    url: str = field(repr=False)
    #: `url` in normal form, without credentials.
    start_url: str = field(init=False)
    _: KW_ONLY
    strategy: Strategy | None = None
    topic: str | None = None
    max_pages: int = 10_000
    max_depth: int | None = None
    max_response_bytes: int = 50_000_000
    requests_per_second: float = 5
    request_timeout: float = 60
    cache_directory: FilePath | None = None

    def __post_init__(self) -> None:
        start_url = normalize_url(self.url.strip()) if isinstance(self.url, str) else None
        if start_url is None:
            raise InputError(
                f"A crawl needs a valid http:// or https:// URL, got {redact_url(str(self.url))!r}."
            )
        object.__setattr__(self, "start_url", start_url)
        self._validate_strategy()
        self._validate_limits()

    def get_credentials(self) -> tuple[str, str]:
        """Return the user name and the password in `url`. They are empty if it has none."""
        username, _, password = (parse_url(self.url.strip()).auth or "").partition(":")
        return unquote(username), unquote(password)

    def _validate_strategy(self) -> None:
        strategy, topic = format_option("strategy"), format_option("topic")
        if self.strategy not in (None, *get_args(Strategy)):
            choices = ", ".join(get_args(Strategy))
            raise InputError(f"{strategy} must be one of {choices}, got {self.strategy!r}.")
        if self.topic is None:
            if self.strategy == "focused":
                raise InputError(f"{strategy} 'focused' requires {topic}.")
        elif not (isinstance(self.topic, str) and any(map(str.isalnum, self.topic))):
            raise InputError(f"{topic} must be a string of one or more words, got {self.topic!r}.")
        elif self.strategy not in (None, "focused"):
            raise InputError(f"{topic} requires {strategy} 'focused', got {self.strategy!r}.")

    def _validate_limits(self) -> None:
        for name, minimum in (("max_pages", 1), ("max_depth", 0), ("max_response_bytes", 1)):
            value = getattr(self, name)
            if (name, value) != ("max_depth", None) and (type(value) is not int or value < minimum):
                raise InputError(
                    f"{format_option(name)} must be an integer of at least {minimum}, got {value!r}."
                )
        for name in ("requests_per_second", "request_timeout"):
            value = getattr(self, name)
            if not (isinstance(value, int | float) and 0 < value < math.inf):
                raise InputError(f"{format_option(name)} must be a positive number, got {value!r}.")
