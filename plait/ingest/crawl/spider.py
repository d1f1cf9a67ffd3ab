"""The spider: reports a `Visit` for each URL, and gives Scrapy's scheduler the links to follow."""

from collections.abc import AsyncIterator, Callable
from typing import Any, Self

from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, DownloadTimeoutError, IgnoreRequest, StopDownload
from scrapy.http import Headers, HtmlResponse, Response
from twisted.python.failure import Failure

from plait.errors import format_option
from plait.formats.readers.base import SkipReason, format_exception_line
from plait.formats.readers.read_options import ReadOptions
from plait.ingest.crawl import pages
from plait.ingest.crawl.messages import CrawlEnd, CrawlJob, Outcome, Visit
from plait.ingest.crawl.middlewares import DisallowedError, describe_status
from plait.ingest.crawl.topic import MAX_LINK_SCORE, TopicScorer
from plait.ingest.crawl.urls import Scope, normalize_url, redact_url

#: Redirects and retries precede all links, so that they do not change the order of the pages.
IMMEDIATE_PRIORITY = MAX_LINK_SCORE + 1
MAX_REDIRECT_COUNT = 20
MAX_CONSECUTIVE_FAILURES = 25
#: Bounds memory on a site that generates links without end.
MAX_QUEUED_URLS = 500_000
_UNSUPPORTED_FORMAT = "unsupported format"
_OUT_OF_SCOPE = "out of scope"


class NotAdmittedError(IgnoreRequest):
    """The URL was requested before, or the crawl is stopping."""


class SiteSpider(Spider):
    name = pages.PRODUCT_TOKEN

    def __init__(self, job: CrawlJob, send_visit: Callable[[Visit], None]) -> None:
        super().__init__()
        self._crawl = crawl = job.crawl
        self._encoding = job.encoding
        self._read_options = ReadOptions(exclude=job.exclude)
        self._send_visit = send_visit
        self._scope = Scope.from_start_url(crawl.start_url)
        self._scorer = TopicScorer(crawl.topic) if crawl.topic else None
        self._queued_priorities: dict[str, int] = {}
        self._requested_urls: set[str] = set()
        self._page_count = 0
        self._consecutive_failure_count = 0
        self._stop_reason: str | None = None
        self._cutoff_reason = "the crawler failed"
        self._start_error: str | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        crawler.signals.connect(spider._stop_unsupported_download, signals.headers_received)
        crawler.signals.connect(spider._pause_engine, signals.response_received)
        return spider

    async def start(self) -> AsyncIterator[Request]:
        yield self._create_request(self._crawl.start_url, depth=0, priority=0, is_start=True)

    def get_end_message(self) -> CrawlEnd:
        return CrawlEnd(self._stop_reason or self._cutoff_reason, self._start_error)

    def admit_request(self, request: Request) -> None:
        """Count a request that robots.txt allows, or raise `NotAdmittedError`."""
        url = request.meta.get("url")
        if url is None or "retry_times" in request.meta:
            return
        if url in self._requested_urls:
            raise NotAdmittedError
        if self._page_count >= self._crawl.max_pages:
            self._stop_reason = self._describe_limit("max_pages")
        if self._stop_reason:
            raise NotAdmittedError
        self._requested_urls.add(url)
        self._queued_priorities.pop(url, None)
        self._page_count += 1

    def handle_response(self, response: Response) -> None:
        try:
            visit = self._read_response(response)
        except Exception as error:  # One malformed response must not end the crawl.
            visit = Visit(response.meta["url"], Outcome.FAILED, format_exception_line(error))
        finally:
            self.crawler.engine.unpause()
        self._report_visit(visit, response.meta, is_server_failure=response.status in (429, *range(500, 600)))

    def handle_failure(self, failure: Failure) -> None:
        error, meta = failure.value, failure.request.meta  # type: ignore[attr-defined]
        assert error is not None
        if isinstance(error, NotAdmittedError):
            if self._stop_reason:
                raise CloseSpider(self._stop_reason)
            return
        outcome, reason, is_server_failure = Outcome.FAILED, format_exception_line(error), False
        if isinstance(error, DisallowedError):
            outcome = Outcome.SKIPPED
        elif any(marker in str(error) for marker in ("download max size", "DOWNLOAD_MAXSIZE")):
            # Scrapy has no exception class for the size limit.
            limit = f"{format_option('max_response_bytes')} ({self._crawl.max_response_bytes:,})"
            reason = f"the response exceeds {limit}"
            outcome = Outcome.FAILED if meta.get("page_format", "html") == "html" else Outcome.REJECTED
        else:
            is_server_failure = True
            if isinstance(error, DownloadTimeoutError):
                timeout = f"{format_option('request_timeout')} ({self._crawl.request_timeout:g} s)"
                reason = f"the request exceeded {timeout}"
        self._report_visit(Visit(meta["url"], outcome, reason), meta, is_server_failure)

    def _report_visit(self, visit: Visit, meta: dict[str, Any], is_server_failure: bool) -> None:
        if meta["is_start"] and visit.outcome in (Outcome.SKIPPED, Outcome.FAILED) and not visit.links:
            self._start_error = self._start_error or visit.reason
        self._consecutive_failure_count = self._consecutive_failure_count + 1 if is_server_failure else 0
        if self._consecutive_failure_count >= MAX_CONSECUTIVE_FAILURES:
            self._stop_reason = f"{MAX_CONSECUTIVE_FAILURES} consecutive pages failed"
        self._send_visit(visit)

    def _read_response(self, response: Response) -> Visit:
        url = response.meta["url"]
        page_format = pages.detect_page_format(url, response.headers)
        if page_format == "html" and not isinstance(response, HtmlResponse):
            response = response.replace(cls=HtmlResponse)
        if target := pages.find_redirect_target(response):
            return self._follow_redirect(response, target)
        if response.status in (404, 410):
            return Visit(url, Outcome.SKIPPED, describe_status(response.status))
        if not 200 <= response.status < 300:
            return Visit(url, Outcome.FAILED, describe_status(response.status))
        if page_format is None:
            return Visit(url, Outcome.SKIPPED, _UNSUPPORTED_FORMAT)
        directives = pages.read_robots_directives(response)
        visit = Visit(url, Outcome.SKIPPED, "noindex")
        if "noindex" not in directives:
            try:
                document = pages.parse_page(url, response, page_format, self._encoding)
                visit = Visit(url, Outcome.DOCUMENT, document=document)
            except Exception as error:  # The links of an unreadable page are still followed.
                visit = Visit(url, Outcome.REJECTED, format_exception_line(error))
        self._follow_links(response, visit, is_nofollow="nofollow" in directives)
        return visit

    def _follow_redirect(self, response: Response, target: str) -> Visit:
        meta, target_url = response.meta, normalize_url(target)
        if meta["redirect_count"] >= MAX_REDIRECT_COUNT:
            return Visit(meta["url"], Outcome.FAILED, f"more than {MAX_REDIRECT_COUNT} redirects")
        if target_url is None or not self._scope.contains_url(target_url):
            if meta["is_start"]:
                self._start_error = (
                    f"it redirects to {target_url or redact_url(target)}, outside {self._scope}"
                )
            return Visit(meta["url"], Outcome.SKIPPED, f"redirect {_OUT_OF_SCOPE}")
        self._page_count -= 1
        if reason := self._find_skip_reason(target_url, is_nofollow=False):
            return Visit(meta["url"], Outcome.SKIPPED, reason)
        self._schedule_url(
            target_url, meta["depth"], IMMEDIATE_PRIORITY, meta["is_start"], meta["redirect_count"] + 1
        )
        return Visit(meta["url"], Outcome.REDIRECT, target_url=target_url, links=[target_url])

    def _follow_links(self, response: Response, visit: Visit, is_nofollow: bool) -> None:
        document, scorer = visit.document, self._scorer
        parent_score = scorer.score_text(f"{document.title} {document.text}") if scorer and document else 0
        priorities: dict[str, int] = {}
        for link in pages.extract_links(response):
            if (url := normalize_url(link.url)) is None:
                continue
            if reason := self._find_skip_reason(url, is_nofollow or link.nofollow):
                visit.skipped_links[url] = reason
            else:
                score = scorer.score_link(url, link.text, parent_score) if scorer else 0
                priorities[url] = max(score, priorities.get(url, 0))
        canonical_url = normalize_url(pages.find_canonical_url(response) or "")
        if canonical_url and not self._find_skip_reason(canonical_url, is_nofollow=False):
            visit.target_url = canonical_url
            priorities.setdefault(
                canonical_url, scorer.score_link(canonical_url, "", parent_score) if scorer else 0
            )
        visit.links = list(priorities)
        # The depth-first queue is a stack, which must return the page's first link first.
        for url in reversed(priorities) if self._crawl.strategy == "depth-first" else priorities:
            self._schedule_url(url, response.meta["depth"] + 1, priorities[url])

    def _find_skip_reason(self, url: str, is_nofollow: bool) -> str | None:
        if not self._scope.contains_url(url):
            return _OUT_OF_SCOPE
        if self._read_options.is_excluded(self._scope.get_relative_path(url)):
            return SkipReason.EXCLUDED.value
        if pages.has_unsupported_suffix(url):
            return _UNSUPPORTED_FORMAT
        return "nofollow" if is_nofollow else None

    def _schedule_url(
        self, url: str, depth: int, priority: int, is_start: bool = False, redirect_count: int = 0
    ) -> None:
        # A better link schedules a queued URL again, and `admit_request` drops the later request.
        if url in self._requested_urls or priority <= self._queued_priorities.get(url, -1):
            return
        if self._crawl.max_depth is not None and depth > self._crawl.max_depth:
            self._cutoff_reason = self._describe_limit("max_depth")
        elif len(self._queued_priorities) >= MAX_QUEUED_URLS:
            self._cutoff_reason = f"the queue reached its limit of {MAX_QUEUED_URLS:,} URLs"
        else:
            self._queued_priorities[url] = priority
            self.crawler.engine.crawl(self._create_request(url, depth, priority, is_start, redirect_count))

    def _create_request(
        self, url: str, depth: int, priority: int, is_start: bool, redirect_count: int = 0
    ) -> Request:
        meta = {
            "url": url,
            "depth": depth,
            "is_start": is_start,
            "redirect_count": redirect_count,
            # The link graph needs each redirect, and Scrapy would drop one to a known URL unreported.
            "dont_redirect": True,
        }
        return Request(
            url,
            self.handle_response,
            errback=self.handle_failure,
            priority=priority,
            meta=meta,
            dont_filter=True,
        )

    def _describe_limit(self, name: str) -> str:
        return f"the crawl reached {format_option(name)} ({getattr(self._crawl, name):,})"

    def _stop_unsupported_download(self, headers: Headers, request: Request) -> None:
        if url := request.meta.get("url"):
            request.meta["page_format"] = pages.detect_page_format(url, headers)
            if request.meta["page_format"] is None:
                raise StopDownload(fail=False)

    def _pause_engine(self, request: Request) -> None:
        """Delay the next request until this page's links are queued, which makes the order deterministic."""
        if "url" in request.meta:
            self.crawler.engine.pause()


class AdmissionMiddleware:
    """Calls `SiteSpider.admit_request` at the time of the download, when the order is known."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_request(self, request: Request) -> None:
        assert isinstance(self._crawler.spider, SiteSpider)
        self._crawler.spider.admit_request(request)
