"""TLS options, through a TLS-terminating proxy in front of a real node."""

import hashlib
import ssl
from contextlib import contextmanager

import pytest

import plait
from plait.errors import BackendError, InputError
from tests.conftest import skip_or_fail_in_ci
from tests.support.helpers import create_corpus
from tests.support.proxy import Proxy
from tools.nodes import MissingToolError
from tools.nodes.packages import install_conda_packages, run_program


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """Two CAs without keyUsage, as Elasticsearch generated before 8.18, and certificates signed by `ca`."""
    directory = tmp_path_factory.mktemp("certificates")
    try:
        openssl = install_conda_packages("openssl=3") / "bin" / "openssl"
    except MissingToolError as error:
        skip_or_fail_in_ci(str(error))
    signed = "-CA ca.crt -CAkey ca.key"
    for name, options in {
        "ca": "-addext basicConstraints=critical,CA:true",
        "other-ca": "-addext basicConstraints=critical,CA:true",
        "node": f"{signed} -addext subjectAltName=IP:127.0.0.1",
        "other-host": f"{signed} -addext subjectAltName=DNS:other.invalid",
        "client": signed,
    }.items():
        command = f"req -x509 -config /dev/null -newkey rsa:2048 -nodes -subj /CN={name} {options}"
        run_program(openssl, *command.split(), "-keyout", f"{name}.key", "-out", f"{name}.crt", cwd=directory)
    return directory


@pytest.fixture
def start_tls_proxy(certificates, direct_index, url, monkeypatch):
    direct_index.ingest(create_corpus(3), lexical_only=True)
    monkeypatch.chdir(certificates)

    @contextmanager
    def start_proxy(certificate="node", verify_mode=ssl.CERT_NONE):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_verify_locations("ca.crt")
        context.load_cert_chain(f"{certificate}.crt", f"{certificate}.key")
        context.verify_mode = verify_mode
        with Proxy(url, context) as proxy:
            yield proxy

    return start_proxy


def compute_fingerprint(certificate_path):
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate_path.read_text())).digest().hex(":")


def test_ca_file_without_key_usage_is_accepted_and_still_verified(start_tls_proxy, name):
    with start_tls_proxy() as proxy:
        assert plait.Index(name, proxy.url, ca_file="ca.crt").count() == 3
        for ca_file in ("other-ca.crt", None):
            with pytest.raises(BackendError, match="certificate verify failed"):
                plait.Index(name, proxy.url, ca_file=ca_file).count()
        with pytest.raises(InputError, match="ca_file="):
            plait.Index(name, proxy.url, ca_file="ca.key").count()
    with start_tls_proxy("other-host") as proxy, pytest.raises(BackendError, match="mismatch"):
        plait.Index(name, proxy.url, ca_file="ca.crt").count()


def test_ssl_assert_fingerprint_accepts_only_the_matching_certificate(start_tls_proxy, certificates, name):
    matching, other = (compute_fingerprint(certificates / file) for file in ("ca.crt", "other-ca.crt"))
    with start_tls_proxy() as proxy:
        assert plait.Index(name, proxy.url, ssl_assert_fingerprint=matching).count() == 3
        with pytest.raises(BackendError, match="Fingerprints did not match"):
            plait.Index(name, proxy.url, ssl_assert_fingerprint=other).count()


def test_client_cert_required_by_the_server_is_presented(start_tls_proxy, certificates, name):
    with start_tls_proxy(verify_mode=ssl.CERT_REQUIRED) as proxy:
        for trust in (
            {"ca_file": "ca.crt"},
            {"ssl_assert_fingerprint": compute_fingerprint(certificates / "ca.crt")},
        ):
            assert (
                plait.Index(
                    name, proxy.url, client_cert="client.crt", client_key="client.key", **trust
                ).count()
                == 3
            )
        with pytest.raises(BackendError):
            plait.Index(name, proxy.url, ca_file="ca.crt").count()


def test_cluster_source_other_url_gets_the_ca_but_no_credentials(
    start_tls_proxy, name, tmp_path, monkeypatch
):
    for variable, value in {
        "API_KEY": "secret",
        "CLIENT_CERT": "client.crt",
        "CLIENT_KEY": "client.key",
    }.items():
        monkeypatch.setenv(f"PLAIT_{variable}", value)
    index = plait.Index("copy", dir=tmp_path, ca_file="ca.crt")
    with start_tls_proxy() as proxy:
        assert len(list(index.cluster_source(name, proxy.url))) == 3
    assert {headers["Authorization"] for headers in proxy.request_headers} == {None}
    with start_tls_proxy(verify_mode=ssl.CERT_REQUIRED) as proxy, pytest.raises(BackendError):
        index.cluster_source(name, proxy.url)
    assert proxy.requests == []
