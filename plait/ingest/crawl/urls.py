"""Normalizes URLs, and decides which of them a crawl may request."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Self
from urllib.parse import unquote, urlsplit

from urllib3.exceptions import LocationParseError
from urllib3.util import parse_url

_DEFAULT_PORTS = {"http": 80, "https": 443}
_PERCENT_SIGN = re.compile(r"%([0-9A-Fa-f]{2})?")
_UNRESERVED_CHARACTER = re.compile(r"[A-Za-z0-9._~-]")
#: Some servers treat a backslash as a separator, and ignore a segment's `;parameters` or trailing spaces.
_PARENT_SEGMENT = re.compile(r"[/\\]\.\.[\s\0]*(?:[/\\;]|$)")
_INDEX_FILE = re.compile(r"/(?:index|default)\.\w+$", re.IGNORECASE)
#: Other suffixes may belong to a directory, such as `/docs/3.14`.
_PAGE_SUFFIXES = {".asp", ".aspx", ".htm", ".html", ".jsp", ".md", ".pdf", ".php", ".shtml", ".txt", ".xhtml"}


@lru_cache(maxsize=4096)  # Navigation links repeat on every page.
def normalize_url(url: str) -> str | None:
    """Return the RFC 3986 normal form of `url`, without credentials or fragment. None unless it is HTTP."""
    try:
        parts = parse_url(_PERCENT_SIGN.sub(_normalize_escape, url))
    except LocationParseError:
        return None
    if parts.scheme not in _DEFAULT_PORTS or not parts.host:
        return None
    port = None if parts.port == _DEFAULT_PORTS[parts.scheme] else parts.port
    path, query = parts.path or "/", parts.query or None
    return parts._replace(auth=None, port=port, path=path, query=query, fragment=None).url


def redact_url(url: str) -> str:
    """Return any URL, even an invalid one, without the text that could be its credentials."""
    return re.sub(r"^(\w+:/+)?.*@", r"\1", url, flags=re.DOTALL)


def get_suffix(url: str) -> str:
    """Return the lowercase suffix of the last path segment of `url`, such as `.html`."""
    return PurePosixPath(urlsplit(url).path).suffix.lower()


def get_resource_path(url: str) -> str:
    """Return the path that `/a`, `/a/`, `/a/index.html` and `/a/?b=c` have in common."""
    return _INDEX_FILE.sub("", urlsplit(url).path).rstrip("/")


@dataclass(frozen=True)
class Scope:
    """The URLs with one scheme, host and port, at or below one path."""

    origin: str
    #: Has no trailing slash, so it is empty for a whole site.
    path: str

    @classmethod
    def from_start_url(cls, url: str) -> Self:
        """Return the scope of the normalized `url`: its directory if it names a file, otherwise its path."""
        parts = urlsplit(url)
        is_file = get_suffix(url) in _PAGE_SUFFIXES
        path = parts.path.rpartition("/")[0] if is_file else parts.path
        return cls(f"{parts.scheme}://{parts.netloc}", path.rstrip("/"))

    def __str__(self) -> str:
        return f"{self.origin}{self.path}/"

    def has_same_origin(self, url: str) -> bool:
        return url.startswith(f"{self.origin}/")

    def get_relative_path(self, url: str) -> str:
        """Return the decoded path of `url`, which is in scope, relative to the scope's path."""
        return unquote(urlsplit(url).path.removeprefix(self.path).lstrip("/"))

    def contains_url(self, url: str) -> bool:
        """Return whether the normalized `url` is in scope, however many times a server decodes its path."""
        if not self.has_same_origin(url):
            return False
        path = urlsplit(url).path
        if not f"{path}/".startswith(f"{self.path}/"):
            return False
        while (decoded_path := unquote(path)) != path:
            path = decoded_path
        return not _PARENT_SEGMENT.search(path)


def _normalize_escape(match: re.Match[str]) -> str:
    if match[1] is None:
        return "%25"
    character = chr(int(match[1], 16))
    return character if _UNRESERVED_CHARACTER.match(character) else match[0]
