"""Tests the Kibana client against a fake server that implements the saved objects import route."""

import base64
import email
import json
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from plait.backends.cluster.config import ClusterConfig
from plait.backends.cluster.dialects import ElasticsearchDialect, OpenSearchDialect
from plait.errors import BackendError, InputError, UnavailableError
from plait.kibana.client import connect_to_kibana, get_default_kibana_url, import_saved_objects
from plait.kibana.dashboards import build_saved_objects

SAVED_OBJECTS = build_saved_objects("docs")
BASIC_AUTH_HEADER = "Basic " + base64.b64encode(b"ann:s3/cret").decode()


class ImportHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        mime_header = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        [file] = email.message_from_bytes(
            mime_header + self.rfile.read(int(self.headers["Content-Length"]))
        ).get_payload()
        objects = [json.loads(line) for line in file.get_payload(decode=True).splitlines()]
        self.server.last_request = {
            "path": self.path,
            "headers": self.headers,
            "file": file,
            "objects": objects,
        }
        status, body = self.server.response or (200, {"success": True, "successCount": len(objects)})
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if isinstance(body, str) else "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def kibana_server():
    with HTTPServer(("127.0.0.1", 0), ImportHandler) as server:
        server.url, server.response = f"http://127.0.0.1:{server.server_port}", None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def run_kibana_command(directory, *arguments):
    command_line = [sys.executable, "-m", "plait", "kibana", *arguments]
    return subprocess.run(command_line, cwd=directory, capture_output=True, text=True)


def test_kibana_command_imports_objects_and_creates_result_indexes(
    kibana_server, index, url, tmp_path, monkeypatch
):
    monkeypatch.setenv("PLAIT_URL", url)
    monkeypatch.setenv("PLAIT_KIBANA_URL", f"{kibana_server.url}/s/team/")
    result = run_kibana_command(tmp_path, "--index", index.name, "--json")
    assert result.returncode == 0, result.stderr
    dashboard_url = f"{kibana_server.url}/s/team/app/dashboards#/view/plait_{index.name}_corpus"
    assert json.loads(result.stdout)["dashboards"][f"Plait corpus: {index.name}"] == dashboard_url
    assert kibana_server.last_request["path"] == "/s/team/api/saved_objects/_import?overwrite=true"
    assert (
        kibana_server.last_request["headers"]["kbn-xsrf"]
        == kibana_server.last_request["headers"]["osd-xsrf"]
        == "true"
    )
    assert (
        kibana_server.last_request["file"]["Content-Disposition"]
        == 'form-data; name="file"; filename="plait.ndjson"'
    )
    assert kibana_server.last_request["objects"] == build_saved_objects(index.name)
    assert index.backend.client.request_with_retry("GET", f"/{index.name}-plait-scores/_count")["count"] == 0


def test_kibana_output_needs_no_cluster(tmp_path):
    assert run_kibana_command(tmp_path, "--index", "docs", "--output", "docs.ndjson").returncode == 0
    assert [json.loads(line) for line in (tmp_path / "docs.ndjson").read_text().splitlines()] == SAVED_OBJECTS


def test_kibana_output_is_ca_file_is_rejected(tmp_path):
    (tmp_path / "ca.pem").write_text("certificate")
    result = run_kibana_command(tmp_path, "--ca-file", "ca.pem", "--output", "ca.pem")
    assert (result.returncode, (tmp_path / "ca.pem").read_text()) == (1, "certificate")
    assert "would overwrite" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a cluster"),
        (["-o", "no/such.ndjson"], "cannot be written"),
        (["-i", "A*", "-o", "a"], "A*"),
    ],
)
def test_kibana_invalid_input_prints_one_line(tmp_path, arguments, message):
    result = run_kibana_command(tmp_path, *arguments)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1
    assert message in line


@pytest.mark.parametrize(
    ("url_credentials", "cluster_url", "options", "expected"),
    [
        ("", "http://cluster.invalid", {}, "ApiKey from-environment"),
        ("", "http://cluster.invalid", {"username": "ann", "password": "s3/cret"}, BASIC_AUTH_HEADER),
        ("", "https://ann:s3%2Fcret@one.invalid, https://two.invalid", {}, BASIC_AUTH_HEADER),
        ("", "ann:s3%2Fcret@cluster.invalid:9200", {}, BASIC_AUTH_HEADER),
        ("ann:s3%2Fcret@", "http://bob:other@cluster.invalid", {"api_key": "key"}, BASIC_AUTH_HEADER),
    ],
)
def test_connect_to_kibana_sends_url_or_cluster_credentials(
    kibana_server, monkeypatch, url_credentials, cluster_url, options, expected
):
    monkeypatch.setenv("PLAIT_API_KEY", "from-environment")
    dashboard_urls = import_saved_objects(
        connect_to_kibana(
            kibana_server.url.replace("://", f"://{url_credentials}"),
            ClusterConfig.resolve(cluster_url, **options),
        ),
        SAVED_OBJECTS,
    )
    assert kibana_server.last_request["headers"]["Authorization"] == expected
    assert "cret" not in str(dashboard_urls)


def test_import_saved_objects_changed_id_is_used_in_url(kibana_server):
    success_results = [{"type": "dashboard", "id": "plait_docs_corpus", "destinationId": "77"}]
    kibana_server.response = (
        200,
        {"success": True, "successCount": len(SAVED_OBJECTS), "successResults": success_results},
    )
    assert import_saved_objects(connect_to_kibana(kibana_server.url, ClusterConfig()), SAVED_OBJECTS)[
        "Plait corpus: docs"
    ].endswith("#/view/77")


IMPORT_ERROR = {"type": "search", "id": "x", "error": {"type": "missing_references"}}


@pytest.mark.parametrize(
    ("status", "body", "expected"),
    [
        (
            200,
            {"success": False, "successCount": 16, "errors": [IMPORT_ERROR]},
            "1 of 17 .* x: missing_references",
        ),
        (200, {"success": True, "successCount": 3}, "only 3 of 17"),
        (200, f"<html>Log in. You sent {BASIC_AUTH_HEADER}", "did not return a Kibana"),
        (302, "", "base path"),
        (404, {"statusCode": 404, "message": "Not Found"}, "base path"),
        (401, {"statusCode": 401, "message": "unable to authenticate ann:s3/cret"}, "Check PLAIT_USERNAME"),
        (403, {"statusCode": 403, "message": "Forbidden"}, "privilege"),
        (422, {"statusCode": 422, "message": "Belongs to a\nnewer version"}, "Belongs to a newer version"),
        (503, "Kibana server is not ready yet", "try again"),
    ],
)
def test_import_saved_objects_failure_raises_one_line_without_credentials(
    kibana_server, status, body, expected
):
    kibana_server.response = status, body
    with pytest.raises(BackendError, match=expected) as raised:
        import_saved_objects(
            connect_to_kibana(
                kibana_server.url, ClusterConfig.resolve("http://ann:s3%2Fcret@cluster.invalid")
            ),
            SAVED_OBJECTS,
        )
    assert not any(secret in str(raised.value) for secret in ("cret", BASIC_AUTH_HEADER, "\n"))


def test_import_saved_objects_connection_refused_raises_unavailable_error():
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        transport = connect_to_kibana(
            f"http://ann:s3cret@127.0.0.1:{reserved_socket.getsockname()[1]}", ClusterConfig()
        )
        with pytest.raises(
            UnavailableError, match=r"to http://127.0.0.1:\d+ failed: connection refused. Start Kibana"
        ):
            import_saved_objects(transport, SAVED_OBJECTS)


def test_get_default_kibana_url_requires_loopback_cluster():
    elasticsearch, opensearch = ElasticsearchDialect((9, 0)), OpenSearchDialect((3, 0))
    assert get_default_kibana_url("http://localhost:9200", elasticsearch) == "http://localhost:5601"
    assert (
        get_default_kibana_url("http://127.0.0.1:9201, http://127.0.0.1:9202", opensearch)
        == "http://127.0.0.1:5602"
    )
    assert get_default_kibana_url("https://[::1]:9200", elasticsearch) == "http://[::1]:5601"
    with pytest.raises(InputError, match=r"kibana.url"):
        get_default_kibana_url("https://localhost.invalid:9200", elasticsearch)
