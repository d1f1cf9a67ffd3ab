import uuid

import elasticsearch
import opensearchpy
import pytest

import plait
from plait.backends.cluster import client
from tests.support.helpers import send_request
from tests.support.proxy import Proxy


@pytest.fixture
def name(url):
    """An unused name on each engine. Every index with this prefix is deleted afterwards."""
    name = f"test-{uuid.uuid4().hex[:12]}"
    yield name
    for index in send_request(url, "GET", f"/{name}*,plait~{name}*/_alias"):
        send_request(url, "DELETE", f"/{index}")


@pytest.fixture
def direct_index(name, url, tmp_path):
    return plait.Index(name, url, dir=tmp_path)


@pytest.fixture
def client_class(url):
    """The official client of the engine at `url`."""
    is_opensearch = send_request(url, "GET", "/")["version"].get("distribution") == "opensearch"
    return opensearchpy.OpenSearch if is_opensearch else elasticsearch.Elasticsearch


@pytest.fixture
def proxy(url):
    with Proxy(url) as proxy:
        yield proxy


@pytest.fixture
def proxied_index(name, proxy, tmp_path, monkeypatch):
    """The same index as `direct_index`, behind the proxy. Its reads retry for only 50 ms."""
    monkeypatch.setattr(client, "READ_RETRY_TIMEOUT_SECONDS", 0.05)
    return plait.Index(name, proxy.url, dir=tmp_path)
