"""Websites on the loopback interface."""

import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import plait


@dataclass
class Page:
    body: str | bytes = ""
    status: int = 200
    content_type: str = "text/html; charset=utf-8"
    headers: dict[str, str] = field(default_factory=dict)
    delay_seconds: float = 0


class ReceivedRequest(NamedTuple):
    path: str
    headers: dict[str, str]
    time: float
    status: int


def create_page(text, *links, head="", **options):
    """Return an HTML page. Each link is a URL, or a URL and its anchor text."""
    pairs = [(link, "link") if isinstance(link, str) else link for link in links]
    anchors = "".join(f'<a href="{url}">{anchor_text}</a> ' for url, anchor_text in pairs)
    body = f"<html><head>{head}</head><body><nav>{anchors}</nav><main><p>{text}</p></main></body></html>"
    return Page(body, **options)


def create_redirect(location, status=302):
    return Page(status=status, headers={"Location": location})


class Site(ThreadingHTTPServer):
    """Serves `pages` by path, and records `requests`. A list of pages is served one for each request."""

    def __init__(self, pages=(), ssl_context=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if ssl_context:
            self.socket = ssl_context.wrap_socket(self.socket, server_side=True)
        self.pages = dict(pages)
        self.requests = []
        self.url = f"{'https' if ssl_context else 'http'}://127.0.0.1:{self.server_port}"
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception):
        self.closed.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """The crawler closes the connection of a response that it refuses."""

    def list_paths(self):
        return [request.path for request in self.requests if request.path != "/robots.txt"]

    def create_crawl(self, path="/", **options):
        return plait.Crawl(self.url + path, **{"requests_per_second": 10_000} | options)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        page = self.server.pages.get(self.path, Page("Not found", 404))
        if isinstance(page, list):
            page = page.pop(0)
        if page.status == 200 and self.headers.get("If-None-Match", "") == page.headers.get("ETag"):
            page = Page(status=304)
        self.server.requests.append(
            ReceivedRequest(self.path, dict(self.headers), time.monotonic(), page.status)
        )
        self.server.closed.wait(page.delay_seconds)
        body = page.body.encode() if isinstance(page.body, str) else page.body
        self.send_response(page.status)
        headers = {"Content-Type": page.content_type, "Content-Length": len(body)} | page.headers
        for name, value in {} if page.status == 304 else headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        """Requests are recorded in `Site.requests`."""
