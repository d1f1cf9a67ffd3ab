"""`POST /update`, which exists only on request."""

import pytest
from fastapi.testclient import TestClient

from plait.errors import InputError
from plait.serve.app import create_app
from plait.serve.auth import AuthConfig
from plait.serve.service import SearchService
from tests.serve.helpers import create_small_index

BODY = {"updates": {"d1": {"year": None, "views": 3}, "missing": {"views": 1}}}
HEADERS = {"Authorization": "Bearer secret"}


def create_client(index, allow_updates):
    app = create_app(SearchService(index), AuthConfig(token="secret", allow_updates=allow_updates))
    return TestClient(app, base_url="http://localhost")


def test_update_route_is_absent_by_default(index):
    client = create_client(index, allow_updates=False)
    assert client.post("/update", json=BODY, headers=HEADERS).status_code == 404
    assert "/update" not in client.get("/openapi.json").json()["paths"]


def test_allow_updates_without_token_is_refused():
    with pytest.raises(InputError, match="requires a token"):
        AuthConfig(allow_updates=True)


def test_update_route_writes_only_with_token(tmp_path):
    index = create_small_index(tmp_path)
    client = create_client(index, allow_updates=True)
    assert client.post("/update", json=BODY).status_code == 401
    assert client.post("/update", json={"updates": "updates.csv"}, headers=HEADERS).status_code == 422
    assert index.get("d1").metadata == {"year": 2001}
    report = client.post("/update", json=BODY, headers=HEADERS).json()
    assert (report["read"], report["updated"], report["rejections"][0]["id"]) == (2, 1, "missing")
    assert index.get("d1").metadata == {"views": 3}
