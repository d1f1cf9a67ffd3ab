import posixpath
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import plait
from plait.ingest.crawl.urls import Scope, normalize_url

URL_FRAGMENTS = ["/", "..", ".", "%2e", "%2F", "%25", "%5c", "\\", "%", "2e", "docs", "é", ";", "?", "#", "@"]
paths = st.lists(st.sampled_from(URL_FRAGMENTS), max_size=12).map("".join)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("HTTP://User:secret@Site.TEST:80#top", "http://site.test/"),
        ("https://site.test:443/a/./b/../%7ec?x=1#y", "https://site.test/a/~c?x=1"),
        ("http://site.test:8080/é %c3%a9/100%", "http://site.test:8080/%C3%A9%20%C3%A9/100%25"),
        ("http://[::1]:8080/a?", "http://[::1]:8080/a"),
        ("file:///notes.txt", None),
        ("http://site.test:port/", None),
        ("site.test/a", None),
    ],
)
def test_normalize_url_returns_normal_form(url, expected):
    assert normalize_url(url) == expected


@pytest.mark.parametrize("start_path", ["/docs", "/docs/", "/docs/index.html", "/docs/intro.php?a=b"])
def test_scope_contains_only_urls_below_start_path(start_path):
    scope = Scope.from_start_url(f"http://site.test{start_path}")
    inside = ["/docs", "/docs/", "/docs/a/b.html", "/docs?page=2", "/docs/a..b", "/%64ocs/a"]
    outside = ["/", "/docs-old/", "/docs/../a", "/docs/%2e%2e/a", "/docs/..%2fa", "/docs/%252e%252e/a"]
    outside += ["/docs/..\\a", "/docs/..;/a", ":81/docs/", ".other.test/docs/", "@other.test/docs/"]
    urls = {path: normalize_url(f"http://site.test{path}") for path in inside + outside}
    assert [path for path, url in urls.items() if scope.contains_url(url)] == inside
    assert not scope.contains_url("https://site.test/docs/")


def test_scope_version_number_is_a_directory():
    assert str(Scope.from_start_url("http://site.test/docs/3.14")) == "http://site.test/docs/3.14/"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(paths)
def test_normalize_url_is_idempotent_and_scope_survives_decoding(path):
    url = normalize_url(f"http://site.test/docs/{path}")
    assert normalize_url(url) == url
    if Scope("http://site.test", "/docs").contains_url(url):
        decoded_path = unquote(unquote(urlsplit(url).path)).replace("\\", "/")
        assert f"{posixpath.normpath(decoded_path)}/".startswith("/docs/")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"strategy": "random"}, "strategy must be one of breadth-first, depth-first, focused, got 'random'"),
        ({"strategy": "focused"}, "requires topic"),
        ({"strategy": "depth-first", "topic": "rain"}, "topic requires strategy 'focused'"),
        ({"topic": " "}, "topic must be a string of one or more words"),
        ({"max_pages": 0}, "max_pages must be an integer of at least 1, got 0"),
        ({"max_pages": None}, "max_pages must be an integer"),
        ({"max_depth": -1}, "max_depth must be an integer of at least 0, got -1"),
        ({"requests_per_second": float("nan")}, "requests_per_second must be a positive number"),
    ],
)
def test_crawl_invalid_option_raises_input_error(options, expected):
    with pytest.raises(plait.InputError, match=expected):
        plait.Crawl("http://site.test/", **options)


@pytest.mark.parametrize(
    "url", ["ftp://ann:secret@site.test/", "http://ann:secret/x@site.test/", "ann:secret@a"]
)
def test_crawl_invalid_url_error_omits_credentials(url):
    with pytest.raises(plait.InputError, match="needs a valid http") as raised:
        plait.Crawl(url)
    assert "secret" not in str(raised.value)
