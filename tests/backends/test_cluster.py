"""Index ownership, partial responses and transient errors on a cluster."""

from contextlib import suppress

import pytest

import plait
from plait.backends.cluster import client
from plait.errors import BackendError, UnavailableError
from tests.support.fake_models import HashEncoder
from tests.support.helpers import create_corpus, get_ids, send_request
from tests.support.proxy import ALWAYS, BUSY, drop_response, edit_response, respond_overloaded

HYBRID_PIPELINE = "rrf(bm25, dense)"


@pytest.fixture
def index(proxied_index):
    proxied_index.ingest(create_corpus(10), model=HashEncoder())
    return proxied_index


@pytest.mark.parametrize(
    ("suffix", "has_alias"),
    [("", False), ("-theirs", True), ("-plait-1", False)],
    ids=["index", "alias", "generation"],
)
def test_index_name_taken_by_foreign_index_leaves_it_unchanged(direct_index, name, url, suffix, has_alias):
    send_request(url, "PUT", f"/{name}{suffix}", {"aliases": {name: {}} if has_alias else {}})
    send_request(url, "PUT", f"/{name}{suffix}/_doc/d1?refresh=true", {"text": "theirs"})

    def read_state():
        hits = send_request(url, "GET", f"/{name}*/_search")["hits"]["hits"]
        return send_request(url, "GET", f"/{name}*"), hits

    before = read_state()
    for options in ({}, {"rebuild": True}, {"prune": True, "source_name": "mine"}):
        with pytest.raises(BackendError, match="not made by Plait"):
            direct_index.ingest(create_corpus(3), lexical_only=True, **options)
    for modify_index in (lambda: direct_index.delete("d1"), direct_index.drop):
        with suppress(plait.PlaitError):
            modify_index()
    assert read_state() == before


def test_rebuild_and_drop_similar_index_names_are_not_deleted(direct_index, name, url, tmp_path):
    direct_index.ingest(create_corpus(3), lexical_only=True)
    send_request(url, "PUT", f"/{name}-plait-0")
    similarly_named_index = plait.Index(f"{name}-plait-9", url, dir=tmp_path)
    similarly_named_index.ingest(create_corpus(2), lexical_only=True)
    direct_index.ingest(rebuild=True)
    direct_index.drop()
    assert send_request(url, "GET", f"/{name}*/_alias").keys() == {
        f"{name}-plait-0",
        f"{name}-plait-9-plait-1",
    }


def test_run_hybrid_queries_sends_one_msearch(index, proxy):
    proxy.requests.clear()
    rankings = list(index.run(["rain", "river stone"], HYBRID_PIPELINE))
    assert [len(ranking) for ranking in rankings] == [10, 10]
    assert [request for request in proxy.requests if not request.startswith("GET")] == ["POST /_msearch"]


def add_failed_shard(response):
    response["_shards"] |= {"total": 2, "failed": 1}


def add_missing_shard(response):
    response["_shards"]["total"] = 2


def set_timed_out(response):
    response["timed_out"] = True


def replace_with_error(response):
    response.clear()
    response |= {"status": 429, "error": BUSY}


@pytest.mark.parametrize(
    "corrupt_response", [add_failed_shard, add_missing_shard, set_timed_out, replace_with_error]
)
def test_read_partial_response_raises_unavailable(index, proxy, corrupt_response):
    for position in (0, 1):
        proxy.clear_injectors()
        proxy.inject(
            "_msearch",
            edit_response(
                lambda response, position=position: corrupt_response(response["responses"][position])
            ),
            ALWAYS,
        )
        with pytest.raises(UnavailableError):
            index.search("rain", HYBRID_PIPELINE)
    proxy.inject("_count", edit_response(corrupt_response), ALWAYS)
    with pytest.raises(UnavailableError):
        index.count()
    proxy.inject("/_search", edit_response(corrupt_response), ALWAYS)
    with pytest.raises(UnavailableError):
        list(index.backend.get_active_generation().scan_versions())


def test_get_document_on_failed_shard_raises_unavailable(index, proxy):
    def corrupt_response(response):
        response["docs"][0] = {"error": {"type": "no_shard_available_action_exception", "reason": "gone"}}

    proxy.inject("_mget", edit_response(corrupt_response), ALWAYS)
    for read_document in (lambda: index.search("rain", HYBRID_PIPELINE), lambda: index.get("d1")):
        with pytest.raises(UnavailableError):
            read_document()


@pytest.mark.parametrize(
    "inject_error",
    [
        respond_overloaded,
        drop_response,
        edit_response(lambda response: set_timed_out(response["responses"][0])),
    ],
)
def test_search_transient_error_is_retried(index, proxy, inject_error, monkeypatch):
    monkeypatch.setattr(client, "READ_RETRY_TIMEOUT_SECONDS", 30)
    expected = get_ids(index.search("rain", HYBRID_PIPELINE))
    proxy.inject("_msearch", inject_error, times=2)
    retrying_index = plait.Index(index.name, proxy.url, model=HashEncoder())
    assert (get_ids(retrying_index.search("rain", HYBRID_PIPELINE)), proxy.injected) == (expected, 2)


def test_search_html_response_raises_backend_error(index, proxy):
    proxy.inject("_search", lambda *_: (200, b"<html>Please log in</html>"))
    with pytest.raises(BackendError, match="did not return a JSON object"):
        index.search("rain", "bm25")


def test_write_documents_dropped_index_does_not_recreate_it(direct_index, name, url):
    direct_index.ingest(create_corpus(3), lexical_only=True)
    with (  # noqa: PT012
        pytest.raises(BackendError, match="rebuilt or deleted"),
        direct_index.backend.open_writer() as writer,
    ):
        generation = writer.get_active_generation()
        documents = list(generation.get_documents(["d1"]).values())
        direct_index.drop()
        generation.write_documents(documents)
    assert send_request(url, "GET", f"/{name}*/_alias") == {}
