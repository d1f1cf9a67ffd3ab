"""Authentication and connection to a cluster, and the command line's output when they fail."""

import base64
import socket

import elasticsearch
import pytest

import plait
from plait.errors import BackendError, InputError, MissingIndexError, UnavailableError
from tests.support.fake_models import HashEncoder
from tests.support.helpers import (
    build_reference_contents,
    create_corpus,
    read_contents,
    run_plait,
    start_node,
    write_jsonl,
)
from tests.support.proxy import reject_above_size, respond_overloaded

SECRET = "hunter2-secret"


@pytest.fixture(scope="module")
def secure_node():
    with start_node("elasticsearch8", secure=True) as node:
        index = plait.Index(
            "docs", node.url, username=node.username, password=node.password, ca_file=node.ca_file
        )
        index.ingest(create_corpus(3), lexical_only=True)
        yield node


@pytest.fixture
def closed_address():
    """A local address that is bound but not listening."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


def create_api_key(node, **role):
    request = {"name": "test", "role_descriptors": {"role": role} if role else {}}
    return node.request("POST", "/_security/api_key?refresh=true", request)


def get_error_line(result):
    """Return the only output line of a failed command, and assert that it contains no password."""
    assert (result.returncode, result.stdout) == (1, "")
    [line] = result.stderr.splitlines()
    assert SECRET not in line
    assert base64.b64encode(f"plait:{SECRET}".encode()).decode() not in line
    return line


def test_login_from_argument_or_environment_authenticates(secure_node, monkeypatch):
    key = create_api_key(secure_node)
    logins = [
        {"username": secure_node.username, "password": secure_node.password},
        {"api_key": key["encoded"]},
        {"api_key": f"{key['id']}:{key['api_key']}"},
    ]
    for login in logins:
        assert plait.Index("docs", secure_node.url, ca_file=secure_node.ca_file, **login).count() == 3
        with monkeypatch.context() as patch:
            for name, value in {**login, "ca_file": secure_node.ca_file, "url": secure_node.url}.items():
                patch.setenv(f"PLAIT_{name.upper()}", value)
            assert plait.Index("docs").count() == 3


def test_client_version_9_authenticates_to_elasticsearch_8(secure_node):
    client = elasticsearch.Elasticsearch(secure_node.url, ca_certs=str(secure_node.ca_file))
    authenticated = client.options(basic_auth=(secure_node.username, secure_node.password))
    assert len(plait.Index("docs", client=authenticated).search("title", "bm25")) == 3
    with pytest.raises(BackendError, match="credentials"):
        plait.Index("docs", client=client).count()


def test_generation_name_reserved_by_template_needs_the_fallback_privilege(secure_node, tmp_path):
    def open_index(*names):
        indices = [{"names": ["logs", "logs-plait-*", *names], "privileges": ["read", "write", "manage"]}]
        key = create_api_key(secure_node, cluster=["monitor"], indices=indices)["encoded"]
        return plait.Index("logs", secure_node.url, dir=tmp_path, api_key=key, ca_file=secure_node.ca_file)

    secure_node.request(
        "PUT",
        "/_index_template/test-logs",
        {"index_patterns": ["logs-*-*"], "data_stream": {}, "priority": 7},
    )
    with pytest.raises(BackendError, match=r"privileges on 'plait~logs-plait-\*'"):
        open_index().ingest(create_corpus(3), lexical_only=True)
    assert open_index("plait~logs-plait-*").ingest(create_corpus(3), lexical_only=True).indexed == 3


def test_login_in_url_overrides_environment_and_is_not_printed(secure_node):
    url = secure_node.url.replace("://", f"://{secure_node.username}:{secure_node.password}@")
    result = run_plait(
        "status", "-i", "docs", "--url", url, "--ca-file", secure_node.ca_file, PLAIT_API_KEY="wrong"
    )
    assert result.returncode == 0
    assert secure_node.url in result.stdout
    assert secure_node.password not in result.stdout + result.stderr


def test_index_documented_privileges_allow_their_operations(secure_node, tmp_path):
    def open_index_with_privileges(*privileges):
        indices = [{"names": ["least", "least-plait-*"], "privileges": privileges}]
        key = create_api_key(secure_node, cluster=["monitor"], indices=indices)["encoded"]
        return plait.Index(
            "least",
            secure_node.url,
            dir=tmp_path,
            api_key=key,
            ca_file=secure_node.ca_file,
            model=HashEncoder(),
        )

    writer, reader = (
        open_index_with_privileges("read", "write", "manage"),
        open_index_with_privileges("read", "view_index_metadata"),
    )
    writer.ingest(create_corpus(6), source_name="a")
    assert writer.ingest(create_corpus(5), source_name="a", prune=True).pruned == 1
    assert [writer.ingest(create_corpus(4), rebuild=True, shard=f"{n}/2").live for n in (1, 2)] == [
        False,
        True,
    ]
    assert writer.delete("d0") == 1
    writer.save_default("rrf(rm3(bm25), dense)")
    assert len(reader.search("rain")) == reader.status()["documents"] == 4
    for modify_index in (lambda: reader.ingest(create_corpus(9)), lambda: reader.delete("d1"), reader.drop):
        with pytest.raises(BackendError, match=r"403.*privilege"):
            modify_index()
    writer.drop()
    assert not reader.exists()


@pytest.mark.parametrize("login", [["--username", "plait", "--password", SECRET], ["--api-key", SECRET], []])
def test_command_invalid_login_prints_one_error_line(secure_node, login):
    result = run_plait("search", "rain", "--url", secure_node.url, "--ca-file", secure_node.ca_file, *login)
    assert "PLAIT_PASSWORD" in get_error_line(result)


def test_command_untrusted_ca_prints_one_error_line(secure_node):
    assert "PLAIT_CA_FILE" in get_error_line(
        run_plait("status", "--url", secure_node.url, "--api-key", SECRET)
    )


def test_command_connection_refused_prints_one_error_line(closed_address, tmp_path):
    corpus_path = write_jsonl(tmp_path / "corpus.jsonl", create_corpus(1))
    for command in (["search", "rain"], ["ingest", corpus_path]):
        line = get_error_line(run_plait(*command, PLAIT_URL=f"http://plait:{SECRET}@{closed_address}"))
        assert f"Connection to http://{closed_address} failed after 1 attempt: connection refused." in line


def test_command_missing_index_or_file_prints_one_error_line(backend_options):
    flags = [f"--{name}={value}" for name, value in backend_options.items()]
    assert "plait ingest" in get_error_line(run_plait("search", "rain", "-i", "test-absent", *flags))
    assert "absent.jsonl" in get_error_line(run_plait("ingest", "absent.jsonl", "-i", "test-absent", *flags))
    assert not plait.Index("test-absent", **backend_options).exists()


def test_command_unknown_model_prints_one_error_line(tmp_path):
    corpus_path = write_jsonl(tmp_path / "corpus.jsonl", create_corpus(1))
    offline = {"HF_HUB_OFFLINE": "1", "PLAIT_CACHE": str(tmp_path / "cache")}
    result = run_plait("ingest", corpus_path, "--dir", tmp_path, "--model", "nobody/nothing", **offline)
    assert "nobody/nothing" in get_error_line(result)
    assert not plait.Index(dir=tmp_path).exists()


@pytest.mark.parametrize("password", [f"1/{SECRET}", f"{SECRET}?x", f"12#{SECRET}", f"12,{SECRET}"])
def test_url_unescaped_password_raises_without_revealing_it(password, closed_address):
    with pytest.raises(InputError, match="%-escaped") as raised:
        plait.Index("docs", f"http://plait:{password}@{closed_address}")
    assert SECRET not in str(raised.value)


def test_count_first_node_refuses_connection_fails_over(direct_index, url, closed_address):
    direct_index.ingest(create_corpus(3), lexical_only=True)
    assert plait.Index(direct_index.name, f"{closed_address},{url}").count() == 3


def test_index_with_client_argument_supports_reads_and_writes(
    direct_index, proxy, closed_address, tmp_path, client_class
):
    index = plait.Index(direct_index.name, client=client_class(proxy.url), dir=tmp_path, model=HashEncoder())
    with pytest.raises(MissingIndexError):
        index.count()
    records = [*create_corpus(20), {"id": "雨/?", "text": "雨\u2028\x85"}]
    proxy.inject("_bulk", respond_overloaded, times=5)
    proxy.inject("_bulk", reject_above_size(8000), times=99)
    index.ingest(records)
    index.ingest(index.cluster_source(index.name), rebuild=True, analyzer="standard")
    assert read_contents(index) == build_reference_contents(tmp_path, records, model=HashEncoder())
    assert (index.delete("d1"), len(index.search("rain", "rrf(bm25, dense)", limit=50))) == (1, 20)
    index.drop()
    assert not direct_index.exists()
    with pytest.raises(UnavailableError, match="connection refused"):
        plait.Index("docs", client=client_class(f"http://{closed_address}")).count()
