"""Reads a response's format, document, links and indexing directives."""

from scrapy.http import Headers, HtmlResponse, Response
from scrapy.link import Link
from scrapy.linkextractors import IGNORED_EXTENSIONS, LinkExtractor
from w3lib.encoding import http_content_type_encoding

from plait.formats.readers.documents import DOCUMENT_FORMAT_BY_SUFFIX, parse_document
from plait.ingest.crawl.urls import get_suffix
from plait.types import Document

#: The name that robots.txt and robots directives use for this crawler.
PRODUCT_TOKEN = "plait"

_FORMATS_BY_MEDIA_TYPE = {
    "text/html": "html",
    "application/xhtml+xml": "html",
    "application/pdf": "pdf",
    "text/markdown": "markdown",
    "text/x-markdown": "markdown",
    "text/plain": "text",
    "text/x-rst": "rst",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
    "application/vnd.openxmlformats-officedocument.presentationml.presentation": "pptx",
    "application/x-ipynb+json": "notebook",
}
#: A page's name may end with a script's suffix, such as `/wiki/Node.js`, so its media type decides.
_UNSUPPORTED_SUFFIXES = {f".{name}" for name in IGNORED_EXTENSIONS}.difference(
    DOCUMENT_FORMAT_BY_SUFFIX, (".js", ".py", ".rb", ".sh")
)
_DIRECTIVES_WITH_VALUES = {"max-snippet", "max-image-preview", "max-video-preview", "unavailable_after"}
_MAX_REDIRECT_DELAY_SECONDS = 10
_REDIRECT_STATUSES = {301, 302, 303, 307, 308}

_link_extractor = LinkExtractor(
    tags=("a", "area", "frame", "iframe"), attrs=("href", "src"), deny_extensions=(), unique=False
)


def has_unsupported_suffix(url: str) -> bool:
    return get_suffix(url) in _UNSUPPORTED_SUFFIXES


def detect_page_format(url: str, headers: Headers) -> str | None:
    """Return the `format` for `parse_document`, or None if the media type is not supported."""
    media_type = _get_content_type(headers).partition(";")[0].strip().lower()
    suffix_format = DOCUMENT_FORMAT_BY_SUFFIX.get(get_suffix(url))
    if not media_type:
        return suffix_format or "html"
    # Servers use these two types for any suffix that they do not know.
    if media_type in ("application/octet-stream", "text/plain") and suffix_format:
        return suffix_format
    return _FORMATS_BY_MEDIA_TYPE.get(media_type)


def parse_page(url: str, response: Response, page_format: str, default_encoding: str | None) -> Document:
    encoding = http_content_type_encoding(_get_content_type(response.headers)) or default_encoding
    parsed = parse_document(response.body, page_format, encoding=encoding)
    return Document(url, parsed.text, parsed.title, parsed.metadata, blocks=parsed.blocks)


def find_redirect_target(response: Response) -> str | None:
    """Return the absolute URL of an HTTP redirect or of a prompt meta refresh, if `response` is one."""
    if response.status in _REDIRECT_STATUSES and (location := response.headers.get("Location")):
        return response.urljoin(location.decode(errors="replace"))
    refresh = response.meta_refresh if response.status == 200 and isinstance(response, HtmlResponse) else None
    # A refresh without a URL only reloads the page.
    if refresh and refresh.delay <= _MAX_REDIRECT_DELAY_SECONDS:
        return None if refresh.url.partition("#")[0] == response.url else refresh.url
    return None


def extract_links(response: Response) -> list[Link]:
    return _link_extractor.extract_links(response) if isinstance(response, HtmlResponse) else []


def find_canonical_url(response: Response) -> str | None:
    if not isinstance(response, HtmlResponse):
        return None
    href = response.css("link[rel~=canonical]::attr(href)").get("").strip()
    try:
        return response.urljoin(href) if href else None
    except ValueError:
        return None


def read_robots_directives(response: Response) -> set[str]:
    """Return the directives for this crawler in `X-Robots-Tag` headers and `meta` elements."""
    values = [value.decode("latin-1") for value in response.headers.getlist("X-Robots-Tag")]
    if isinstance(response, HtmlResponse):
        values += [
            element.attrib["content"]
            for element in response.css("meta[name][content]")
            if element.attrib["name"].strip().lower() in ("robots", PRODUCT_TOKEN)
        ]
    directives: set[str] = set()
    for value in values:
        user_agent = PRODUCT_TOKEN
        for item in value.lower().split(","):
            prefix, colon, directive = (part.strip() for part in item.partition(":"))
            if colon and prefix not in _DIRECTIVES_WITH_VALUES and " " not in prefix:
                user_agent = prefix
            if user_agent == PRODUCT_TOKEN:
                directives.update((directive if colon else prefix).split())
    return directives | {"noindex", "nofollow"} if "none" in directives else directives


def _get_content_type(headers: Headers) -> str:
    return (headers.get("Content-Type") or b"").decode("latin-1")
