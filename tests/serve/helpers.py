"""A small corpus, and a real server on a free loopback port."""

import threading
from contextlib import contextmanager

import httpx

import plait
from plait.serve.auth import AuthConfig
from plait.serve.server import Server
from plait.serve.service import SearchService
from tests.support.fake_models import HashEncoder, HashReranker
from tools.nodes.system import wait_until

MODELS = {"model": HashEncoder(), "reranker": HashReranker()}
HTML_PAYLOAD = "<script>window.attacked = true</script><img src=x onerror='window.attacked = true'>"
DOCUMENTS = [
    *(
        {
            "id": f"d{number}",
            "title": f"Weather {number}",
            "text": f"{'Rain ' * (1 + number % 4)}falls from {'grey ' * number}clouds.",
            "year": 2000 + number,
        }
        for number in range(12)
    ),
    {"id": "<b> 1", "title": HTML_PAYLOAD, "text": f"🌧🌧 A storm {HTML_PAYLOAD} brings 🌧 rain.", "year": 1999},
]


def create_small_index(directory):
    index = plait.Index("weather", dir=directory, **MODELS)
    index.ingest(DOCUMENTS)
    return index


def is_ready(client):
    return client.get("/ready").status_code == 200


@contextmanager
def start_server(index, allowed_pipelines=(), experiment_log=None, token=None, wait_until_ready=True):
    """Run a server in a thread, and yield an HTTP client for it."""
    server = Server(SearchService(index, allowed_pipelines, experiment_log), AuthConfig(token=token), 0)
    thread = threading.Thread(target=server.run_until_stopped)
    thread.start()
    try:
        with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
            if wait_until_ready:
                assert wait_until(lambda: is_ready(client), 60)
            yield client
    finally:
        server.should_exit = True
        thread.join()


def post_search(client, query="rain", **body):
    return client.post("/search", json={"query": query, **body})


def get_hit_ids(response):
    assert response.status_code == 200, response.text
    return [hit["id"] for hit in response.json()["hits"]]
