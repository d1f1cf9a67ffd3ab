"""The harness that the other tests trust to give them real engines."""

import os
import ssl
import subprocess
import sys
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

import pytest
from elasticsearch import Elasticsearch
from opensearchpy import OpenSearch

from tools.nodes import ENGINES, Cluster, Node, NodeError


def run_nodes_command(*arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", "tools.nodes", *arguments],
        cwd=os.path.dirname(os.path.dirname(__file__)),
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


def test_start_without_micromamba_prints_one_line(tmp_path):
    process = run_nodes_command("start", "opensearch3", PATH=str(tmp_path), PLAIT_TEST_NODES=str(tmp_path))
    assert process.returncode == 1
    assert process.stderr == "error: micromamba is needed to set up test nodes, and is not on the PATH\n"


@pytest.fixture(scope="module", params=ENGINES)
def node(request):
    with Node(request.param) as running:
        yield running


def search_ids(node, index, body):
    return [hit["_id"] for hit in node.request("POST", f"/{index}/_search", body)["hits"]["hits"]]


@pytest.mark.slow
def test_node_with_official_client_reports_version(node):
    client = Elasticsearch if node.engine.product == "elasticsearch" else OpenSearch
    with client(node.url) as connected:
        if node.engine == ENGINES["elasticsearch8"]:
            # An 8.x server rejects the media type that client 9's API methods send.
            response = connected.transport.perform_request("GET", "/")
            assert response.meta.headers["X-Elastic-Product"] == "Elasticsearch"
            info = response.body
        else:
            assert connected.ping()
            info = connected.info()
        assert info["version"]["number"].removesuffix("-SNAPSHOT") == node.engine.version


@pytest.mark.slow
def test_node_with_english_analyzer_stems(node):
    mappings = {"properties": {"text": {"type": "text", "analyzer": "english"}}}
    node.request("PUT", "/stems", {"mappings": mappings})
    node.request("PUT", "/stems/_doc/a?refresh", {"text": "The fox's running"})
    assert search_ids(node, "stems", {"query": {"match": {"text": "runs"}}}) == ["a"]


@pytest.mark.slow
def test_node_with_custom_analyzer_folds_expands_and_stems(node):
    analyze = {
        "tokenizer": "standard",
        "filter": [
            {"type": "stemmer", "language": "possessive_english"},
            "lowercase",
            "asciifolding",
            {"type": "synonym_graph", "synonyms": ["Cars => automobiles"]},
            "porter_stem",
        ],
        "text": "Café's cars",
    }
    tokens = node.request("POST", "/_analyze", analyze)["tokens"]
    assert [token["token"] for token in tokens] == ["cafe", "automobil"]


@pytest.mark.slow
def test_node_with_nested_knn_ranks_by_best_passage(node):
    if node.engine.product == "elasticsearch":
        settings = {}
        vector = {"type": "dense_vector", "dims": 2, "similarity": "cosine"}
        knn = {"field": "passages.vector", "query_vector": [1, 0], "k": 2, "num_candidates": 10}
    else:
        settings = {"index.knn": True}
        method = {"name": "hnsw", "engine": "lucene", "space_type": "cosinesimil"}
        vector = {"type": "knn_vector", "dimension": 2, "method": method}
        knn = {"passages.vector": {"vector": [1, 0], "k": 2}}
    passages = {"type": "nested", "properties": {"vector": vector}}
    node.request("PUT", "/knn", {"settings": settings, "mappings": {"properties": {"passages": passages}}})
    for name, vectors in {"far": [[0, 1]], "near": [[1, 1]], "best": [[-1, 0], [9, 1], [8, 1]]}.items():
        node.request("PUT", f"/knn/_doc/{name}", {"passages": [{"vector": vector} for vector in vectors]})
    node.request("POST", "/knn/_refresh")
    query = {"nested": {"path": "passages", "score_mode": "max", "query": {"knn": knn}}}
    assert search_ids(node, "knn", {"query": query}) == ["best", "near"]


@pytest.mark.slow
@pytest.mark.parametrize("end", [Node.stop, Node.kill])
def test_node_after_restart_keeps_data(node, end):
    path = f"/kept/_doc/{end.__name__}"
    node.request("PUT", path, {"text": "still here"})
    end(node)
    with pytest.raises(URLError, match="refused"):
        node.request("GET", path)
    node.restart()
    assert node.request("GET", path)["_source"] == {"text": "still here"}


@pytest.mark.slow
def test_node_with_invalid_setting_reports_log_and_cleans_up():
    node = Node("opensearch3", settings={"no.such.setting": 1})
    with pytest.raises(NodeError, match=r"unknown setting \[no.such.setting\]"), node:
        pass
    assert not node.directory.exists()


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["elasticsearch8", "opensearch3"])
def test_cluster_of_three_nodes_lists_all_members(engine):
    with Cluster(engine) as cluster:
        members = cluster.nodes[0].request("GET", "/_cat/nodes?format=json&h=http")
        assert sorted(f"http://{member['http']}" for member in members) == sorted(cluster.urls)
        assert len(members) == 3


@pytest.mark.slow
def test_secure_node_without_ca_or_credentials_rejects_requests():
    with Node("elasticsearch8", secure=True) as node:
        assert node.request("GET", "/_license")["license"]["type"] == "basic"
        with pytest.raises(URLError, match="CERTIFICATE_VERIFY_FAILED"):
            urlopen(node.url)

        trusting = ssl.create_default_context(cafile=node.ca_file)
        trusting.verify_flags |= ssl.VERIFY_X509_STRICT
        with pytest.raises(HTTPError, match="401"):
            urlopen(node.url, context=trusting)

        key = node.request("POST", "/_security/api_key?refresh=true", {"name": "test"})["encoded"]
        with urlopen(
            Request(node.url, headers={"Authorization": f"ApiKey {key}"}), context=trusting
        ) as response:
            assert response.status == 200
