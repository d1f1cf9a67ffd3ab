"""Managed services and cluster settings that differ from a default node."""

import pytest

import plait
from plait.backends.cluster.dialects import OpenSearchDialect, detect_dialect
from plait.backends.settings import Settings
from plait.errors import BackendError, UnsupportedError
from tests.support.fake_models import HashEncoder
from tests.support.helpers import create_corpus, send_request, start_node
from tests.support.proxy import ALWAYS


def build_compatibility_mode_info(lucene_version):
    version = {"number": "7.10.2", "lucene_version": lucene_version}
    return {"version": version, "tagline": "The OpenSearch Project: https://opensearch.org/"}


@pytest.mark.parametrize(("lucene_version", "expected"), [("9.12.1", (2, 19)), ("10.3.2", (3, 0))])
def test_identify_engine_compatibility_mode_derives_the_version_from_lucene(lucene_version, expected):
    engine = detect_dialect(build_compatibility_mode_info(lucene_version), "address")
    assert engine == OpenSearchDialect(expected, is_version_exact=False)


def test_identify_engine_compatibility_mode_old_lucene_raises():
    with pytest.raises(BackendError, match=r"Lucene 9\.5\.0"):
        detect_dialect(build_compatibility_mode_info("9.5.0"), "address")


def test_engine_root_404_with_index_listing_is_amazon_serverless(proxied_index, proxy):
    proxy.inject("GET /", lambda *_: (404, b""))
    engine = proxied_index.backend.dialect
    assert (engine.name, engine.serverless, engine.supports_refresh) == ("OpenSearch", True, False)
    with proxied_index.backend.open_writer() as writer, pytest.raises(UnsupportedError, match="rebuild"):
        writer.create_pending_generation(Settings())


def test_engine_every_path_404_is_not_a_cluster(proxied_index, proxy):
    proxy.inject("GET /", lambda *_: (404, b"Not Found"), ALWAYS)
    with pytest.raises(BackendError, match="is not Elasticsearch or OpenSearch"):
        proxied_index.count()


def test_count_iam_denial_reports_its_message(proxied_index, proxy):
    proxy.inject("GET /", lambda *_: (403, {"Message": "User: anonymous may not perform: es:ESHttpGet"}))
    with pytest.raises(BackendError, match="es:ESHttpGet"):
        proxied_index.count()


def test_quantization_int8_is_accepted_by_the_engine(direct_index):
    direct_index.ingest(create_corpus(3), model=HashEncoder(), quantization="int8")
    assert len(direct_index.search("rain", "dense")) == 3


@pytest.mark.parametrize("suffix", ["", "-app", "-app-prod"])
def test_ingest_name_matching_a_data_stream_template_uses_the_fallback_name(name, url, suffix, tmp_path):
    template = {"index_patterns": [f"{name}-*-*"], "data_stream": {}, "priority": 7}
    assert send_request(url, "PUT", f"/_index_template/{name}", template) == {"acknowledged": True}
    try:
        index = plait.Index(name + suffix, url, dir=tmp_path)
        index.ingest(create_corpus(3), lexical_only=True)
        index.ingest(create_corpus(4), rebuild=True, analyzer="standard")
        assert (len(index.search("title")), index.status()["unfinished_rebuilds"]) == (4, 0)
        [generation] = send_request(url, "GET", f"/*{name}*/_alias")
        assert generation.startswith(f"plait~{index.name}-plait-2-")
        index.drop()
        assert send_request(url, "GET", f"/*{name}*/_alias") == {}
    finally:
        send_request(url, "DELETE", f"/_index_template/{name}")


@pytest.mark.slow
def test_opensearch_2_in_compatibility_mode_searches_quantized_vectors(tmp_path):
    with start_node("opensearch2", settings={"compatibility.override_main_response_version": "true"}) as node:
        assert node.request("GET", "/")["version"]["number"] == "7.10.2"
        index = plait.Index("docs", node.url, dir=tmp_path, model=HashEncoder())
        index.ingest(create_corpus(5), quantization="int8")
        assert index.backend.location == f"OpenSearch 2.19 or later at {node.url}"
        assert len(index.search("rain", "dense", filter={"number": {"gte": 2}})) == 3
