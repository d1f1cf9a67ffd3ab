"""TLS and a password for an Elasticsearch node."""

from pathlib import Path

from .packages import install_conda_packages, run_program

USERNAME = "plait"

SETTINGS = {
    "xpack.security.enabled": "true",
    "xpack.security.autoconfiguration.enabled": "false",
    "xpack.security.authc.api_key.enabled": "true",
    "xpack.security.http.ssl.enabled": "true",
    "xpack.security.http.ssl.certificate": "node.crt",
    "xpack.security.http.ssl.key": "node.key",
}


def write_certificates(config: Path) -> None:
    """Write ca.crt, and a certificate signed with it for the loopback address."""
    # An empty configuration keeps the system's default extensions out. Python 3.13 insists on keyUsage.
    new = "req -x509 -config /dev/null -newkey rsa:2048 -nodes -days 30"
    authority = (
        "-subj /CN=plait-test-ca -keyout ca.key -out ca.crt"
        " -addext basicConstraints=critical,CA:true -addext keyUsage=critical,keyCertSign"
    )
    node = (
        "-subj /CN=localhost -keyout node.key -out node.crt -CA ca.crt -CAkey ca.key"
        " -addext subjectAltName=IP:127.0.0.1,DNS:localhost"
    )
    # The system's own may be LibreSSL or older than 3.0, which cannot sign in one step.
    openssl = install_conda_packages("openssl=3") / "bin" / "openssl"
    for certificate in (authority, node):
        run_program(openssl, *new.split(), *certificate.split(), cwd=config)


def add_superuser(home: Path, password: str, environment: dict[str, str]) -> None:
    tool = home / "bin" / "elasticsearch-users"
    run_program(tool, "useradd", USERNAME, "-p", password, "-r", "superuser", env=environment)
