"""Turns a crawl into a `Corpus`."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib.util import find_spec
from typing import IO

from plait.errors import InputError, describe_missing_extra, format_option
from plait.formats import Columns, Corpus
from plait.formats.readers.base import Row, RowSource
from plait.formats.readers.read_options import ReadOptions
from plait.formats.schema.document_builder import DocumentBuilder
from plait.ingest.crawl.messages import CrawlEnd, CrawlJob, Outcome, Visit
from plait.ingest.crawl.options import Crawl
from plait.ingest.crawl.process import run_crawler_process
from plait.ingest.crawl.site_graph import SiteGraph, UrlResult
from plait.ingest.crawl.urls import get_resource_path
from plait.types import Progress, Rejection, ignore_progress


class CrawlCorpus(Corpus):
    """The pages of a site. Each iteration crawls it, and then yields them, since PageRank needs all links.

    Attributes:
        progress: Receives the number of documents that the running crawl has fetched.
    """

    def __init__(
        self, crawl: Crawl, *, encoding: str | None = None, exclude: Iterable[str] | None = ()
    ) -> None:
        if find_spec("scrapy") is None:
            raise InputError(describe_missing_extra("Crawling", "crawl"))
        super().__init__(crawl.start_url, RowSource(self._read_rows), DocumentBuilder(Columns()))
        self.progress: Progress = ignore_progress
        self._crawl = crawl
        patterns = (exclude,) if isinstance(exclude, str) else tuple(exclude or ())
        ReadOptions(encoding, exclude=patterns)  # Validates both before the process starts.
        self._job = CrawlJob(
            crawl, patterns, encoding, uses_command_line_names=format_option("crawl") != "crawl"
        )

    def _read_rows(self) -> Iterator[Row]:
        graph = SiteGraph(self._crawl.start_url)
        with tempfile.TemporaryFile() as spool:
            offsets, cutoff_reason = self._fetch_pages(graph, spool)
            self.partial_reason = self._explain_placeholder_page(list(offsets))
            for result in graph.resolve_urls():
                if result.outcome is Outcome.DOCUMENT:
                    spool.seek(offsets[result.url])
                    document = pickle.load(spool)
                    metadata = {**document.metadata, "url": result.url, "pagerank": result.pagerank}
                    yield Row(result.url, replace(document, metadata=metadata))
                elif rejection := self._count_result(result, cutoff_reason):
                    yield Row(result.url, rejection)
        self.column_usage.warnings.clear()
        if self.partial_reason:
            self.column_usage.warnings["pagerank"] = (
                f"The crawl of {self._crawl.start_url} is partial, because {self.partial_reason}. "
                "pagerank was computed from the fetched pages alone."
            )

    def _fetch_pages(self, graph: SiteGraph, spool: IO[bytes]) -> tuple[dict[str, int], str]:
        """Fill `graph` and `spool`. Returns each document's offset, and why URLs may be unvisited."""
        offsets: dict[str, int] = {}
        task = f"Crawling {self._crawl.start_url}"

        def store_visit(visit: Visit) -> None:
            graph.add_visit(visit)
            if visit.document:
                offsets[visit.url] = spool.tell()
                pickle.dump(visit.document, spool)
            self.progress(task, len(offsets), None)

        end = run_crawler_process(self._job, store_visit)
        if isinstance(end, str):
            end = CrawlEnd(end, start_error=None if offsets else end)
        if end.start_error:
            raise InputError(f"Cannot crawl {self._crawl.start_url}: {end.start_error.rstrip('.')}.")
        return offsets, end.cutoff_reason

    def _explain_placeholder_page(self, document_urls: list[str]) -> str | None:
        """A site that redirects to a login or maintenance page would appear complete with one page."""
        start_url = self._crawl.start_url
        if len(document_urls) == 1 and get_resource_path(document_urls[0]) != get_resource_path(start_url):
            return f"{start_url} leads only to {document_urls[0]}"
        return None

    def _count_result(self, result: UrlResult, cutoff_reason: str) -> Rejection | None:
        if result.outcome is None:
            self.partial_reason = cutoff_reason
            self.skipped_by_reason["not reached"] += 1
        elif result.outcome is Outcome.SKIPPED:
            self.skipped_by_reason[result.reason] += 1
        else:
            if result.outcome is Outcome.FAILED:
                self.partial_reason = self.partial_reason or f"{result.url} failed ({result.reason})"
            return Rejection(result.url, result.reason, result.url)
        return None
