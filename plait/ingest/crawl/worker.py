"""The crawler process. It reads a pickled `CrawlJob` from stdin, and writes pickled messages to stdout."""

import os
import pickle
import signal
import sys
import threading
from importlib.metadata import version
from typing import Any

from scrapy.crawler import AsyncCrawlerProcess
from scrapy.settings import default_settings

from plait.errors import use_command_line_names
from plait.ingest.crawl import middlewares
from plait.ingest.crawl.messages import CrawlEnd, CrawlJob, Visit
from plait.ingest.crawl.options import Crawl
from plait.ingest.crawl.pages import PRODUCT_TOKEN
from plait.ingest.crawl.spider import IMMEDIATE_PRIORITY, AdmissionMiddleware, SiteSpider
from plait.ingest.crawl.urls import Scope


def build_settings(crawl: Crawl) -> dict[str, Any]:
    """Return Scrapy's settings. No project, configuration file or environment variable adds to them."""
    username, password = crawl.get_credentials()
    delay_seconds = 1 / crawl.requests_per_second
    queue_type = "Lifo" if crawl.strategy == "depth-first" else "Fifo"
    return {
        # These replace the default component lists, which open ports and read local files, so that a new
        # Scrapy release cannot add such a component.
        "EXTENSIONS_BASE": {"scrapy.extensions.throttle.AutoThrottle": 0},
        "SPIDER_MIDDLEWARES_BASE": {},
        "DOWNLOAD_HANDLERS_BASE": {
            scheme: default_settings.DOWNLOAD_HANDLERS_BASE[scheme] for scheme in ("http", "https")
        },
        "DOWNLOADER_MIDDLEWARES_BASE": {
            middlewares.ScopeMiddleware: 50,
            middlewares.RobotsMiddleware: 100,
            AdmissionMiddleware: 150,
            "scrapy.downloadermiddlewares.httpauth.HttpAuthMiddleware": 300,
            "scrapy.downloadermiddlewares.downloadtimeout.DownloadTimeoutMiddleware": 350,
            "scrapy.downloadermiddlewares.defaultheaders.DefaultHeadersMiddleware": 400,
            "scrapy.downloadermiddlewares.useragent.UserAgentMiddleware": 500,
            "scrapy.downloadermiddlewares.retry.RetryMiddleware": 550,
            middlewares.RetryAfterMiddleware: 560,
            "scrapy.downloadermiddlewares.httpcompression.HttpCompressionMiddleware": 590,
            "scrapy.downloadermiddlewares.redirect.RedirectMiddleware": 600,
            middlewares.RevalidationMiddleware: 900,
        },
        "CRAWL_SCOPE": Scope.from_start_url(crawl.start_url),
        "USER_AGENT": f"{PRODUCT_TOKEN}/{version('plait')} (search indexer)",
        "ROBOTSTXT_OBEY": True,
        "HTTPAUTH_USER": username,
        "HTTPAUTH_PASS": password,
        # `ScopeMiddleware` already restricts every request to one origin.
        "HTTPAUTH_DOMAIN": None,
        "DOWNLOAD_VERIFY_CERTIFICATES": True,
        # The default resolver supports only IPv4.
        "TWISTED_DNS_RESOLVER": "scrapy.resolver.CachingHostnameResolver",
        "DOWNLOAD_MAXSIZE": crawl.max_response_bytes,
        "DOWNLOAD_TIMEOUT": crawl.request_timeout,
        "CONCURRENT_REQUESTS": 1,
        "CONCURRENT_REQUESTS_PER_DOMAIN": 1,
        "DOWNLOAD_DELAY": delay_seconds,
        "DOWNLOAD_DELAY_JITTER": 0,
        "AUTOTHROTTLE_ENABLED": True,
        "AUTOTHROTTLE_START_DELAY": delay_seconds,
        "AUTOTHROTTLE_MAX_DELAY": max(delay_seconds, default_settings.AUTOTHROTTLE_MAX_DELAY),
        "SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.ScrapyPriorityQueue",
        "SCHEDULER_MEMORY_QUEUE": f"scrapy.squeues.{queue_type}MemoryQueue",
        "RETRY_PRIORITY_ADJUST": IMMEDIATE_PRIORITY,
        "HTTPCACHE_ENABLED": crawl.cache_directory is not None,
        # Scrapy resolves a relative path against the nearest scrapy.cfg.
        "HTTPCACHE_DIR": os.path.abspath(crawl.cache_directory or ""),
        "HTTPCACHE_POLICY": middlewares.RevalidationPolicy,
        # The file system storage would also save the request headers, with the credentials.
        "HTTPCACHE_STORAGE": "scrapy.extensions.httpcache.DbmCacheStorage",
        "LOG_LEVEL": "ERROR",
        "LOG_COLOR": False,
    }


def run_worker() -> None:
    # An interrupted crawl has no state to save.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A library that prints must not corrupt the messages.
    output = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    job: CrawlJob = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if job.uses_command_line_names:
        use_command_line_names()

    def send_message(message: Visit | CrawlEnd) -> None:
        pickle.dump(message, output)
        output.flush()

    process = AsyncCrawlerProcess(build_settings(job.crawl))
    crawler = process.create_crawler(SiteSpider)
    task = process.crawl(crawler, job, send_message)
    process.start(install_signal_handlers=False)
    task.result()
    assert isinstance(crawler.spider, SiteSpider)
    send_message(crawler.spider.get_end_message())


def _exit_with_parent() -> None:
    """The parent keeps stdin open, so this read returns only if the parent has ended."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    run_worker()
