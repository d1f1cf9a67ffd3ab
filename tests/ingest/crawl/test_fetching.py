"""What a crawl requests and yields. No index is involved."""

import base64
import gzip
import sys

import pytest

import plait
from plait.ingest.crawl.source import CrawlCorpus
from tests.ingest.crawl.sites import Page, create_page, create_redirect

TREE = {
    "/": create_page("home", "/a", "/b", ("/c", "Storms")),
    "/a": create_page("a", "/a1", "/a2"),
    "/b": create_page("b", "/b1"),
    "/c": create_page("storm warning", "/c1", "/c/storm"),
    **{path: create_page(path) for path in ("/a1", "/a2", "/b1", "/c1", "/c/storm")},
}


def run_crawl(site, path="/", **options):
    """Return the corpus, its documents by path, and its rejections' reasons by path."""
    corpus = CrawlCorpus(site.create_crawl(path, **options))
    documents, reasons = {}, {}
    for record in corpus:
        if isinstance(record, plait.Rejection):
            reasons[record.place.removeprefix(site.url)] = record.reason
        else:
            documents[record.document.id.removeprefix(site.url)] = record.document
    return corpus, documents, reasons


@pytest.mark.parametrize(
    ("options", "expected_paths", "expected_reason"),
    [
        ({"max_pages": 9}, "/ /a /b /c /a1 /a2 /b1 /c1 /c/storm", None),
        ({"strategy": "depth-first"}, "/ /a /a1 /a2 /b /b1 /c /c1 /c/storm", None),
        ({"topic": "the storm", "max_pages": 4}, "/ /c /c/storm /c1", "the crawl reached max_pages (4)"),
        ({"max_depth": 1}, "/ /a /b /c", "the crawl reached max_depth (1)"),
    ],
)
def test_crawl_strategy_and_limits_determine_requests(site, options, expected_paths, expected_reason):
    site.pages = TREE
    corpus, documents, _ = run_crawl(site, **options)
    assert site.list_paths() == expected_paths.split()
    assert set(documents) == set(expected_paths.split())
    assert corpus.partial_reason == expected_reason


def test_crawl_links_and_redirects_stay_in_scope(site, other_site, tmp_path):
    local_file = tmp_path / "private.html"
    local_file.write_text("private")
    targets = [
        f"{other_site.url}/docs/",
        other_site.url.removeprefix("http:") + "/docs/a",
        f"{site.url}@{other_site.url.removeprefix('http://')}/docs/b",
        local_file.as_uri(),
        "data:text/html,private",
        *("/docs-old/", "/docs/../a", "/docs/%2e%2e/b", "/docs/..%2fc", "/docs/%252e%252e/d"),
    ]
    for number, target in enumerate(targets):
        site.pages[f"/docs/http{number}"] = create_redirect(target)
        site.pages[f"/docs/meta{number}"] = Page(f'<meta http-equiv="refresh" content="0; url={target}">')
    site.pages["/docs/base"] = create_page("base", "a", head=f'<base href="{other_site.url}/docs/">')
    site.pages["/docs/copy"] = create_page("copy", head=f'<link rel="canonical" href="{targets[0]}">')
    site.pages["/docs/"] = create_page("home", *targets, *site.pages)
    corpus, documents, _ = run_crawl(site, "/docs/")
    assert set(documents) == {"/docs/", "/docs/base", "/docs/copy"}
    assert sorted(site.list_paths()) == sorted(site.pages)
    assert corpus.skipped_by_reason["redirect out of scope"] >= 2 * len(targets) - 2


def test_crawl_directives_duplicates_and_formats(site):
    site.pages = {
        "/robots.txt": Page("User-agent: *\nDisallow: /\n\nUser-agent: plait\nDisallow: /private\n"),
        "/private": create_page("private"),
        "/noindex": create_page("noindex", "/via-noindex", head='<meta name="ROBOTS" content="NOINDEX">'),
        "/nofollow": create_page("nofollow", "/unlinked", head='<meta name="plait" content="nofollow">'),
        "/none": create_page("none", "/unlinked", headers={"X-Robots-Tag": "max-snippet: 5, none"}),
        "/other-agent": create_page(
            "other", "/moved", headers={"X-Robots-Tag": "otherbot: nofollow, noindex"}
        ),
        "/rel": Page('<p>rel</p><a rel="external nofollow" href="/unlinked">a</a>'),
        "/moved": create_redirect("/refresh", 301),
        "/print": create_page("printed", head='<link rel="canonical" href="/article#top">'),
        "/latin": Page("<p>café</p>".encode("latin-1"), content_type="text/html; charset=iso-8859-1"),
        "/notes.md": Page("# Notes\n\nSome text.", content_type="text/plain"),
        "/plain": Page("<b>plain</b>", content_type="text/plain"),
        "/image": Page(b"\0" * 100, content_type="image/png"),
        "/gone": Page(status=410),
    }
    home = create_page("home", *list(site.pages)[1:], "/#top", "/index.html", "/?ref=a", "/a.png", "/missing")
    site.pages |= dict.fromkeys(["/", "/index.html", "/?ref=a"], home)
    site.pages |= {path: create_page(path) for path in ("/via-noindex", "/unlinked", "/article")}
    site.pages["/refresh"] = Page('<meta http-equiv="refresh" content="0; url=article">')
    corpus, documents, reasons = run_crawl(site)
    expected_paths = "/ /via-noindex /nofollow /other-agent /rel /article /latin /notes.md /plain"
    assert (set(documents), reasons) == (set(expected_paths.split()), {})
    assert not {"/private", "/unlinked", "/a.png"} & set(site.list_paths())
    assert len(site.list_paths()) == len(set(site.list_paths()))
    assert corpus.partial_reason is None
    assert corpus.skipped_by_reason == {
        "disallowed by robots.txt": 1,
        "noindex": 2,
        "nofollow": 1,
        "redirect": 2,
        "duplicate": 3,
        "unsupported format": 2,
        "HTTP 404 Not Found": 1,
        "HTTP 410 Gone": 1,
    }
    assert (documents["/latin"].text, documents["/plain"].text) == ("café", "<b>plain</b>")
    assert documents["/notes.md"].title == "Notes"
    assert documents["/notes.md"].blocks
    assert documents["/article"].metadata["url"] == f"{site.url}/article"
    assert documents["/article"].metadata["pagerank"] > documents["/latin"].metadata["pagerank"]
    assert all(request.headers["User-Agent"].startswith("plait/") for request in site.requests)


def test_crawl_failed_pages_are_rejected_with_reasons(site):
    site.pages = {
        "/large": Page("a " * 10_000),
        "/large.txt": Page("a " * 10_000, content_type="text/plain"),
        "/compressed": Page(gzip.compress(b"a " * 1_000_000), headers={"Content-Encoding": "gzip"}),
        "/error": Page(status=500),
        "/forbidden": Page(status=403),
        "/loop": create_redirect("/loop"),
        "/damaged.pdf": Page("not a PDF", content_type="application/pdf"),
        "/empty": Page("<html></html>"),
        "/transient": [Page(status=503), create_page("recovered")],
    }
    site.pages["/"] = create_page("home", *site.pages)
    corpus, documents, reasons = run_crawl(site, max_response_bytes=5000)
    assert set(documents) == {"/", "/transient"}
    assert "pdf" in reasons.pop("/damaged.pdf").lower()
    size_reason = "the response exceeds max_response_bytes (5,000)"
    assert reasons == {
        **dict.fromkeys(["/large", "/large.txt", "/compressed"], size_reason),
        "/error": "HTTP 500 Internal Server Error",
        "/forbidden": "HTTP 403 Forbidden",
        "/loop": "its redirects form a loop",
        "/empty": "the record has no text and no title",
    }
    assert corpus.partial_reason == f"{site.url}/large failed ({size_reason})"


@pytest.mark.parametrize(
    ("path", "page", "expected"),
    [
        ("/", create_redirect("{other}/home"), "it redirects to {other}/home, outside {site}/"),
        ("/", Page(status=404), "HTTP 404 Not Found"),
        ("/robots.txt", Page("User-agent: *\nDisallow: /"), "disallowed by robots.txt"),
        ("/robots.txt", Page(status=503), "robots.txt cannot be read: HTTP 503 Service Unavailable"),
        (
            "/robots.txt",
            create_redirect("{other}/robots.txt"),
            "robots.txt cannot be read: it redirects to {other}/robots.txt, outside {site}/",
        ),
    ],
)
def test_crawl_unusable_start_raises_input_error(site, other_site, path, page, expected):
    urls = {"site": site.url, "other": other_site.url}
    headers = {name: value.format(**urls) for name, value in page.headers.items()}
    site.pages = {"/": create_page("home"), path: Page(page.body, page.status, headers=headers)}
    with pytest.raises(plait.InputError) as raised:
        run_crawl(site)
    assert str(raised.value) == f"Cannot crawl {site.url}/: {expected.format(**urls)}."
    assert site.list_paths() == (["/"] if path == "/" else [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rules", "options"), [("Crawl-delay: 0.3", {}), ("Crawl-delay: 0.01", {"requests_per_second": 1 / 0.3})]
)
def test_crawl_rate_is_the_lower_of_option_and_crawl_delay(site, rules, options):
    site.pages = TREE | {"/robots.txt": create_redirect("/rules"), "/rules": Page(f"User-agent: *\n{rules}")}
    run_crawl(site, max_pages=3, **options)
    times = [request.time for request in site.requests[1:]]
    assert len(times) == 4
    # The server's timestamps include its scheduling latency.
    assert times[-1] - times[0] > 0.75


@pytest.mark.slow
def test_crawl_retry_after_and_timeout_are_obeyed(site):
    site.pages = {
        "/": [Page(status=429, headers={"Retry-After": "1"}), create_page("home", "/slow")],
        "/slow": Page(delay_seconds=60),
    }
    corpus, _, reasons = run_crawl(site, request_timeout=1)
    _, refused_request, retried_request, *_ = site.requests
    assert retried_request.time - refused_request.time > 0.8
    assert reasons == {"/slow": "the request exceeded request_timeout (1 s)"}
    assert "request_timeout" in corpus.partial_reason


@pytest.mark.slow
def test_crawl_long_redirect_chain_and_failing_server_end_the_crawl(site):
    site.pages = {f"/redirect{number}": create_redirect(f"/redirect{number + 1}") for number in range(30)}
    failing_pages = {f"/error{number}": Page(status=502) for number in range(40)}
    site.pages |= failing_pages | {"/": create_page("home", "/redirect0", *failing_pages)}
    corpus, _, reasons = run_crawl(site)
    assert reasons.pop("/redirect20") == "more than 20 redirects"
    assert len(reasons) + corpus.skipped_by_reason["not reached"] == 40
    assert corpus.partial_reason == "25 consecutive pages failed"


def test_crawl_cache_revalidates_keeps_links_and_stores_no_credentials(site, tmp_path):
    site.pages = {
        "/": create_page("home", "/a", "/b", headers={"ETag": '"1"', "Cache-Control": "max-age=600"}),
        "/a": create_page("old", headers={"ETag": '"1"'}),
        "/b": create_page("b", headers={"ETag": '"1"'}),
    }
    url = site.url.replace("//", "//ann:secret%40@")
    crawl = plait.Crawl(url, requests_per_second=10_000, cache_directory=tmp_path / "cache")
    first_records = list(CrawlCorpus(crawl))
    site.pages |= {"/a": create_page("new", headers={"ETag": '"2"'}), "/b": Page(status=500)}
    home, changed, failed = CrawlCorpus(crawl)
    assert [request.status for request in site.requests if request.path == "/"] == [200, 304]
    assert (home.document.text, changed.document.text) == ("home", "new")
    assert failed.reason == "HTTP 500 Internal Server Error"
    token = base64.b64encode(b"ann:secret@")
    assert {request.headers["Authorization"] for request in site.requests} == {f"Basic {token.decode()}"}
    assert "secret" not in repr([crawl, first_records, failed])
    assert not any(token in file.read_bytes() for file in (tmp_path / "cache").iterdir())


def test_crawl_redirected_to_maintenance_page_is_partial(site):
    site.pages = {"/": create_redirect("/maintenance"), "/maintenance": create_page("Back soon", "/")}
    corpus, documents, _ = run_crawl(site)
    assert list(documents) == ["/maintenance"]
    assert corpus.partial_reason == f"{site.url}/ leads only to {site.url}/maintenance"


def test_crawl_without_scrapy_gives_install_command(site, monkeypatch):
    monkeypatch.setitem(sys.modules, "scrapy", None)
    with pytest.raises(plait.InputError, match=r'pip install "\.\[crawl\]"'):
        CrawlCorpus(site.create_crawl())
