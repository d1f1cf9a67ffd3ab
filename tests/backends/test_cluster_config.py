"""Connection options, request logging and the lifetime of connections."""

import base64
import logging
import re
from importlib.metadata import version

import opensearchpy
import pandas as pd
import pytest

import plait
from plait.backends.cluster.config import ClusterConfig
from plait.errors import BackendError, InputError
from tests.support.helpers import create_corpus, get_ids, run_plait, run_python

CLOUD_ID = "name:" + base64.b64encode(b"cloud.invalid:9243$es$kibana").decode()
HTTPS_URL = "https://cluster.invalid"


@pytest.mark.parametrize(
    "options",
    [
        *({"timeout": value} for value in (0, -1, float("nan"), float("inf"), "10", True)),
        {"cloud_id": "not an id"},
        {"cloud_id": CLOUD_ID, "url": HTTPS_URL},
        {"client_cert": "absent.pem", "url": HTTPS_URL},
        {"client_key": __file__, "url": HTTPS_URL},
        {"client_cert": __file__, "url": "http://cluster.invalid"},
        {"ssl_assert_fingerprint": "abc", "url": HTTPS_URL},
        {"ssl_assert_fingerprint": "ab" * 32, "url": HTTPS_URL, "ca_file": __file__},
        {"client": "localhost"},
    ],
)
def test_index_invalid_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        plait.Index(**options)


@pytest.mark.parametrize("variable", ["PLAIT_TIMEOUT", "PLAIT_HTTP_COMPRESS"])
def test_index_invalid_environment_variable_is_named(variable, monkeypatch):
    monkeypatch.setenv(variable, "soon")
    with pytest.raises(InputError, match=f"{variable}.*'soon'"):
        plait.Index()


def test_index_cloud_id_selects_that_cluster_unless_an_argument_overrides_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PLAIT_CLOUD_ID", CLOUD_ID)
    monkeypatch.setenv("PLAIT_TIMEOUT", "2.5")
    index = plait.Index()
    assert index.backend.client.transport.address == "https://es.cloud.invalid:9243"
    assert (index.cluster_config.http_compress, index.cluster_config.timeout) == (True, 2.5)
    assert plait.Index(url=HTTPS_URL, timeout=4).cluster_config == ClusterConfig((HTTPS_URL,), timeout=4)
    assert plait.Index(dir=tmp_path).cluster_config.urls == ()


def test_cluster_config_repr_omits_credentials():
    assert "secret" not in repr(ClusterConfig.resolve("http://ann:secret@cluster.invalid", api_key="secret"))


def test_embedded_index_does_not_import_the_client(tmp_path):
    script = (
        f"import sys, plait; index = plait.Index(dir={str(tmp_path)!r});"
        "index.ingest(['rain'], lexical_only=True);"
        "print(len(index.search('rain')), 'elastic_transport' in sys.modules)"
    )
    assert run_python("-c", script).stdout == "1 False\n"


def test_http_compress_gzips_request_bodies(name, proxy, tmp_path):
    index = plait.Index(name, proxy.url, dir=tmp_path, http_compress=True)
    index.ingest(create_corpus(3), lexical_only=True)
    assert len(index.search("title")) == 3
    assert proxy.request_headers[-1]["Content-Encoding"] == "gzip"


def test_url_base_path_prefixes_requests(proxy):
    proxy.inject("GET /base/", lambda *_: (502, b"<html>Bad Gateway</html>"))
    with pytest.raises(BackendError, match="Bad Gateway"):
        plait.Index("docs", f"{proxy.url}/base/").count()
    assert proxy.requests == ["GET /base/"]


def test_logging_debug_level_omits_credentials(direct_index, url, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("plait"), "propagate", True)
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "plait")
    plait.Index(direct_index.name, url, username="ann", password="secret").exists()
    assert f"GET {url}/ -> 200" in caplog.text
    assert "secret" not in caplog.text
    assert base64.b64encode(b"ann:secret").decode() not in caplog.text


def test_verbose_option_before_or_after_the_command_logs_requests(direct_index, url):
    direct_index.ingest(create_corpus(3), lexical_only=True)
    command = ["status", "-i", direct_index.name, "--url", url.replace("://", "://ann:secret@")]
    for arguments in (["--verbose", *command], [*command, "--verbose"]):
        stderr = run_plait(*arguments).stderr
        assert re.search(
            rf"^POST {url}/{direct_index.name}-plait-1/_count -> 200 in [\d.]+ ms$", stderr, re.MULTILINE
        )
        assert "secret" not in stderr
    assert "_count" not in run_plait(*command).stderr


def test_version_option_prints_the_installed_version():
    assert run_plait("--version").stdout == f"plait {version('plait')}\n"


def test_index_closed_reopens_on_next_use(create_index):
    with create_index() as index:
        index.ingest(create_corpus(3), lexical_only=True)
        assert index.count() == 3
    assert len(index.search("title")) == 3


def test_search_batch_dataframe_or_series_searches_the_values(tmp_path):
    index = plait.Index(dir=tmp_path)
    index.ingest([{"id": word, "text": word} for word in ("rain", "snow", "query")], lexical_only=True)
    frame = pd.DataFrame({"qid": ["1", "2"], "query": ["snow", "rain"]}, index=[7, 3])
    for queries in (frame, frame["query"]):
        assert [get_ids(hits) for hits in index.search_batch(queries)] == [["snow"], ["rain"]]
        assert [ranking[0][0] for ranking in index.run(queries)] == ["snow", "rain"]
    with pytest.raises(InputError, match="4 rows"):
        index.search_batch(pd.concat([frame, frame]))


@pytest.mark.parametrize(
    "connection_class", [opensearchpy.Urllib3HttpConnection, opensearchpy.RequestsHttpConnection]
)
def test_client_opensearch_authentication_is_sent(direct_index, proxy, connection_class):
    direct_index.ingest(create_corpus(3), lexical_only=True)
    client = opensearchpy.OpenSearch(
        proxy.url, connection_class=connection_class, http_auth=("ann", "secret")
    )
    assert len(plait.Index(direct_index.name, client=client).search("title")) == 3
    expected = f"Basic {base64.b64encode(b'ann:secret').decode()}"
    assert {headers["Authorization"] for headers in proxy.request_headers} == {expected}
