"""A crawl as a source of `Index.ingest` and `plait ingest`."""

import json

import pytest

import plait
from tests.ingest.crawl.sites import Page, create_page
from tests.support.helpers import get_counts, get_ids, read_stored_documents, run_plait


def test_second_crawl_embeds_only_changed_text_and_prunes_missing_pages(site, create_index, encoder):
    site.pages = {
        "/": create_page("home", "/a", "/b", "/c", "/gone"),
        "/a": create_page("rain"),
        "/b": create_page("snow"),
        "/c": create_page("rain"),
        "/gone": create_page("hail"),
    }
    index = create_index(model=encoder)
    assert get_counts(index.ingest(site.create_crawl())) == (5, 0, 0)
    old_documents = read_stored_documents(index)
    encoder.texts.clear()
    site.pages |= {"/b": create_page("sleet", "/a"), "/gone": Page(status=410)}
    report = index.ingest(site.create_crawl(), prune=True)
    assert (report.embedded, report.pruned, report.refused, encoder.texts) == (1, 1, None, ["sleet"])
    documents = read_stored_documents(index)
    assert set(documents) == {site.url + path for path in ("/", "/a", "/b", "/c")}
    old, new = old_documents[f"{site.url}/a"], documents[f"{site.url}/a"]
    assert new.metadata["pagerank"] > old.metadata["pagerank"]
    assert new.packed_vectors == old.packed_vectors
    assert get_ids(index.search("rain", "bm25")) == [f"{site.url}/c", f"{site.url}/a"]
    assert get_ids(index.search("rain", 'boost(bm25, field="pagerank")'))[0] == f"{site.url}/a"


def test_partial_crawl_prunes_nothing(site, tmp_path):
    site.pages = {"/": create_page("home", "/a"), "/a": create_page("a", "/b"), "/b": create_page("b")}
    index = plait.Index(dir=tmp_path)
    index.ingest(site.create_crawl(), lexical_only=True)
    report = index.ingest(site.create_crawl(max_pages=1), prune=True, rebuild=True)
    assert report.refused == "Nothing was pruned, because the crawl reached max_pages (1)."
    assert (report.live, index.count()) == (True, 3)
    assert "pagerank" in report.warnings[0]
    site.pages["/a"] = Page(status=429)
    report = index.ingest(site.create_crawl(), prune=True)
    assert report.refused == f"Nothing was pruned, because {site.url}/a failed (HTTP 429 Too Many Requests)."
    assert (report.rejected, index.count()) == (1, 3)


def test_command_reports_counts_and_flags_without_credentials(site, tmp_path):
    site.pages = {"/": create_page("home", "/error", "/missing", "/old/a", "/a"), "/error": Page(status=500)}
    url = site.url.replace("//", "//ann:secret@")
    options = ["--max-pages=3", "--exclude=old", "--requests-per-second=1000", "--lexical-only", "--prune"]
    result = run_plait("ingest", url, "--crawl", *options, f"--dir={tmp_path}", "--json", "--verbose")
    report = json.loads(result.stdout)
    assert (result.returncode, report["indexed"], report["rejected"], report["skipped"]) == (3, 1, 1, 3)
    assert report["refused"] == "Nothing was pruned, because the crawl reached --max-pages (3)."
    assert "secret" not in result.stdout + result.stderr
    assert not any(b"secret" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["{url}"], "--crawl"),
        (["{url}", "--max-pages=5"], "--max-pages requires --crawl"),
        (["README.md", "--crawl"], "--crawl requires a source that starts with http"),
    ],
)
def test_command_incomplete_crawl_options_name_the_missing_one(site, tmp_path, arguments, expected):
    url = site.url.replace("//", "//ann:secret@")
    result = run_plait("ingest", *(argument.format(url=url) for argument in arguments), f"--dir={tmp_path}")
    assert (result.returncode, site.requests) == (1, [])
    assert expected in result.stderr
    assert "secret" not in result.stderr
