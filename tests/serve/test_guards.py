import socket

import pytest
from fastapi import HTTPException, Request
from starlette.datastructures import Headers

from plait.errors import InputError
from plait.search.pipelines import default, parse
from plait.serve import limits
from plait.serve.auth import AuthConfig
from plait.serve.pipeline_policy import authorize_pipeline
from tests.serve.helpers import create_small_index, get_hit_ids, post_search, start_server
from tools.nodes.system import wait_until

JSON_HEADERS = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "LOCALHOST"}, 200),
        ({"Host": "127.0.0.2:8000"}, 200),
        ({"Host": ""}, 403),
        ({"Host": "[::2]"}, 403),
        ({"Host": "other.example"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Host": "localhost:80@other.example"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "same-origin", "Origin": "https://proxy.example"}, 200),
    ],
)
def test_search_foreign_host_or_origin_returns_403(client, headers, status):
    response = client.post("/search", json={"query": "rain"}, headers=headers)
    assert (response.status_code, "error" in response.json()) == (status, status != 200)
    assert response.headers["x-content-type-options"] == "nosniff"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "search.example"])
def test_auth_config_non_loopback_host_requires_token_and_allows_any_host_header(host):
    with pytest.raises(InputError, match="PLAIT_TOKEN"):
        AuthConfig(host, "")
    AuthConfig(host, "t").authorize_request("POST", Headers({"authorization": "Bearer t"}), is_public=False)
    assert AuthConfig(host, "t").list_allowed_hosts(Request({"type": "http"})) == ["*"]


def test_token_configured_protects_every_route_with_index_data(index):
    with start_server(index, token="right") as client:
        for path in (
            "/",
            "/docs",
            "/openapi.json",
            "/health",
            "/ready",
            "/page/inspect.js",
            "/page/swagger-ui.css",
        ):
            assert client.get(path).status_code == 200
        assert client.get("/pipelines").status_code == client.post("/click").status_code == 401
        for invalid_header in (b"", b"Bearer righ", b"Basic right", b"Bearer r\xefght"):
            assert client.post("/search", headers={"Authorization": invalid_header}).status_code == 401
        client.headers["Authorization"] = "Bearer right"
        assert get_hit_ids(post_search(client, "storm", pipeline="bm25")) == ["<b> 1"]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        pytest.param(b'{"query": "rain"}'.ljust(limits.MAX_BODY_BYTES), 200, id="largest"),
        pytest.param(b" " * (limits.MAX_BODY_BYTES + 1), 413, id="too large"),
        pytest.param([b" " * 65_536] * 17, 413, id="chunked"),
        pytest.param(b"[" * 100_000, 400, id="unclosed arrays"),
        (b"", 422),
        (b"[]", 422),
        (b"\xff", 400),
        (b'{"query": "\\ud800"}', 400),
        (b'{"query": "rain", "filter": {"year": NaN}}', 400),
        (b'{"query": "rain", "pipeline": "bm25(depth=\'\\\\ud800\')"}', 422),
    ],
)
def test_request_body_oversized_or_malformed_returns_json_error(client, body, status):
    response = client.post("/search", content=body, headers=JSON_HEADERS)
    assert (response.status_code, "error" in response.json()) == (status, status != 200)


def test_request_body_nested_too_deeply_is_rejected(client):
    assert "20 levels" in client.post("/search", content="[" * 21 + "]" * 21, headers=JSON_HEADERS).text
    assert "20 levels" not in client.post("/search", content="[" * 20 + "]" * 20, headers=JSON_HEADERS).text


def test_request_body_form_encoded_returns_415(client):
    assert client.post("/search", data={"query": "rain"}).status_code == 415


def test_request_body_declared_too_large_returns_413_before_it_is_sent(client):
    with socket.create_connection((client.base_url.host, client.base_url.port), timeout=30) as connection:
        connection.sendall(b"POST /search HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999999\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_request_body_stalled_returns_408(client, monkeypatch):
    monkeypatch.setattr(limits, "BODY_TIMEOUT_SECONDS", 0.1)
    with socket.create_connection((client.base_url.host, client.base_url.port), timeout=10) as connection:
        connection.sendall(b"POST /search HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        assert connection.recv(100).startswith(b"HTTP/1.1 408")


@pytest.mark.parametrize(
    "pipeline",
    [
        'runfile("{}")',
        'rrf(bm25, dsl("{}"))',
        'rerank(bm25, model="{}")',
        'rerank(bm25, keep=1, screen="{}")',
        'rrf(ltr(bm25, model="{}"), dense)',
        "rrf(colbert(bm25))",
    ],
)
def test_search_pipeline_naming_file_or_model_returns_403(client, pipeline, tmp_path):
    assert post_search(client, pipeline=pipeline.format(tmp_path / "file")).status_code == 403


def test_authorize_pipeline_exact_allowed_pipeline_is_exempt_from_limits():
    allowed_pipelines, saved_default = (
        [parse("colbert(default, depth=500)")],
        parse('ltr(bm25, model="m.json")'),
    )
    assert (
        authorize_pipeline("colbert( default,depth=500 )", allowed_pipelines, saved_default)
        == allowed_pipelines[0]
    )
    assert authorize_pipeline(saved_default.expression, allowed_pipelines, saved_default) == saved_default
    assert authorize_pipeline("rrf(default, dense)", allowed_pipelines, saved_default).inputs[0] == default
    with pytest.raises(HTTPException) as error:
        authorize_pipeline("colbert(default, depth=5)", allowed_pipelines, saved_default)
    assert error.value.status_code == 403


def test_search_missing_server_file_returns_503_without_path(tmp_path):
    index = create_small_index(tmp_path)
    with start_server(index) as client:
        index.save_default(f'ltr(bm25, model="{tmp_path / "missing.json"}")')
        assert wait_until(lambda: "ltr" in client.get("/pipelines").json()["default"], 10)
        response = post_search(client)
    assert response.status_code == 503
    assert "missing.json" not in response.text
