"""The policies that Plait adds to Scrapy's downloader."""

from http import HTTPStatus
from typing import Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcache import HttpCacheMiddleware
from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware
from scrapy.exceptions import IgnoreRequest
from scrapy.extensions.httpcache import RFC2616Policy
from scrapy.extensions.throttle import AutoThrottle
from scrapy.http import Response
from scrapy.robotstxt import RobotParser

from plait.formats.readers.base import format_exception_line
from plait.ingest.crawl.pages import PRODUCT_TOKEN
from plait.ingest.crawl.urls import Scope, normalize_url, redact_url

MAX_CRAWL_DELAY_SECONDS = 600
_MAX_RETRY_AFTER_SECONDS = 60
#: RFC 9309 requires at least 500 KiB.
_MAX_ROBOTS_BYTES = 5_000_000


class OutOfScopeError(IgnoreRequest):
    pass


class DisallowedError(IgnoreRequest):
    """A rule in robots.txt forbids the request."""


class RobotsError(IgnoreRequest):
    """robots.txt cannot be read or obeyed, which forbids every request."""


class ScopeMiddleware:
    """Checks every request before it is sent, including the redirects of robots.txt."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler.settings["CRAWL_SCOPE"])

    def process_request(self, request: Request) -> None:
        is_robots = request.meta.get("is_robotstxt_request")
        if not self._scope.has_same_origin(request.url) or not (
            is_robots or self._scope.contains_url(normalize_url(request.url) or "")
        ):
            raise OutOfScopeError(f"it redirects to {redact_url(request.url)}, outside {self._scope}")
        if is_robots:
            request.meta["download_maxsize"] = _MAX_ROBOTS_BYTES


class RobotsMiddleware(RobotsTxtMiddleware):
    """Adds `Crawl-delay` and the status rules of RFC 9309: a 4xx allows everything, and a failure nothing."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._error: str | None = "robots.txt cannot be read"
        self._has_rules = False
        crawler.signals.connect(self._handle_robots, signals.robots_parsed)

    def process_request_2(self, rp: RobotParser | None, request: Request) -> None:
        if self._error:
            raise RobotsError(self._error)
        if self._has_rules and rp and not rp.allowed(request.url, PRODUCT_TOKEN):
            raise DisallowedError("disallowed by robots.txt")

    async def process_exception(self, request: Request, exception: Exception) -> None:  # type: ignore[override]
        if request.meta.get("is_robotstxt_request"):
            self._error = f"robots.txt cannot be read: {format_exception_line(exception)}"
        await super().process_exception(request, exception)

    def _handle_robots(self, robotparser: RobotParser, response: Response) -> None:
        status = response.status
        self._has_rules = 200 <= status < 300
        delay = (robotparser.crawl_delay(PRODUCT_TOKEN) or 0) if self._has_rules else 0
        if not (self._has_rules or 400 <= status < 500) or status in (408, 429):
            self._error = f"robots.txt cannot be read: {describe_status(status)}"
        elif delay > MAX_CRAWL_DELAY_SECONDS:
            self._error = f"its Crawl-delay of {delay:g} s exceeds the limit of {MAX_CRAWL_DELAY_SECONDS} s"
        else:
            self._error = None
            throttle = self.crawler.get_extension(AutoThrottle)
            assert throttle
            throttle.mindelay = max(throttle.mindelay, delay)
            throttle.maxdelay = max(throttle.maxdelay, throttle.mindelay)
            _increase_delay(self.crawler, delay)


class RetryAfterMiddleware:
    """Slows the crawl when the server reports overload. AutoThrottle then lowers the delay gradually."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_response(self, request: Request, response: Response) -> Response:
        retry_after = response.headers.get("Retry-After") or b""
        if response.status in (429, 503) and retry_after.isdigit():
            _increase_delay(self._crawler, min(float(retry_after), _MAX_RETRY_AFTER_SECONDS))
        return response


class RevalidationPolicy(RFC2616Policy):
    """Uses a cached response only after a 304. A stale one would hide a change or a server error."""

    def should_cache_response(self, response: Response, request: Request) -> bool:
        is_complete = response.status == 200 and "download_stopped" not in response.flags
        return is_complete and super().should_cache_response(response, request)

    def is_cached_response_fresh(self, cachedresponse: Response, request: Request) -> bool:
        self._set_conditional_validators(request, cachedresponse)
        return False

    def is_cached_response_valid(
        self, cachedresponse: Response, response: Response, request: Request
    ) -> bool:
        return response.status == 304


class RevalidationMiddleware(HttpCacheMiddleware):
    #: The exceptions after which the base class would return a stale response.
    DOWNLOAD_EXCEPTIONS = ()  # type: ignore[assignment]


def describe_status(status: int) -> str:
    return f"HTTP {status} {HTTPStatus(status).phrase}" if status in HTTPStatus else f"HTTP {status}"


def _increase_delay(crawler: Crawler, delay_seconds: float) -> None:
    for slot in crawler.engine.downloader.slots.values():
        slot.delay = max(slot.delay, delay_seconds)
