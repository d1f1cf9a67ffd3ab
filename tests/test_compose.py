"""docker-compose.yml, as Compose itself reads it. No container is started."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.conftest import skip_or_fail_in_ci
from tools.nodes import ENGINES, MissingToolError
from tools.nodes.packages import install_conda_packages
from tools.nodes.settings import SINGLE_NODE, X_PACK

COMPOSE_FILE = Path(__file__).parents[1] / "docker-compose.yml"


@pytest.fixture(scope="module")
def compose():
    docker = shutil.which("docker")
    if docker and subprocess.run([docker, "compose", "version"], capture_output=True).returncode == 0:
        return [docker, "compose"]
    try:
        return [install_conda_packages("docker-compose=5") / "bin" / "docker-compose"]
    except MissingToolError:
        skip_or_fail_in_ci("needs docker compose, or micromamba to install it")


def read_services(compose, *options, token=""):
    command = [*compose, "--file", COMPOSE_FILE, *options, "config", "--format", "json"]
    environment = os.environ | {"COMPOSE_PROFILES": "", "PLAIT_TOKEN": token}
    process = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)["services"]


@pytest.fixture(scope="module")
def services(compose):
    return read_services(compose, "--profile", "opensearch")


def test_compose_without_profile_starts_elasticsearch_and_kibana(compose):
    assert set(read_services(compose)) == {"elasticsearch", "kibana"}


def test_compose_ports_bind_to_loopback_only(services):
    published = {
        name: [f"{port.get('host_ip')}:{port['published']}" for port in service["ports"]]
        for name, service in services.items()
    }
    assert published == {
        "elasticsearch": ["127.0.0.1:9200"],
        "kibana": ["127.0.0.1:5601"],
        "opensearch": ["127.0.0.1:9201"],
        "dashboards": ["127.0.0.1:5602"],
    }


def test_compose_health_checks_use_container_ports(services):
    for service in services.values():
        check = service["healthcheck"]["test"]
        assert urlsplit(check[-1]).port == service["ports"][0]["target"]
        assert "-fsS" in check  # without -f, curl succeeds on a 503


@pytest.mark.parametrize(("app", "engine"), [("kibana", "elasticsearch"), ("dashboards", "opensearch")])
def test_compose_dashboards_depend_on_their_engine(services, app, engine):
    assert services[app]["depends_on"][engine]["condition"] == "service_healthy"
    assert services[app]["environment"][f"{engine.upper()}_HOSTS"] == f"http://{engine}:9200"


@pytest.mark.parametrize("engine", ["elasticsearch", "opensearch"])
def test_compose_engines_mount_named_volumes(services, engine):
    mounts = [(mount["type"], mount.get("source"), mount["target"]) for mount in services[engine]["volumes"]]
    assert mounts == [("volume", f"{engine}-data", f"/usr/share/{engine}/data")]


def test_compose_elasticsearch_uses_basic_license(services):
    assert services["elasticsearch"]["environment"]["xpack.license.self_generated.type"] == "basic"


def test_compose_versions_equal_test_nodes(services):
    elastic, open_search = ENGINES["elasticsearch9"].version, ENGINES["opensearch3"].version
    assert {name: service["image"].rpartition(":")[2] for name, service in services.items()} == {
        "elasticsearch": elastic,
        "kibana": elastic,
        "opensearch": open_search,
        "dashboards": open_search,
    }


@pytest.mark.parametrize(
    ("engine", "expected"), [("elasticsearch", SINGLE_NODE | X_PACK), ("opensearch", SINGLE_NODE)]
)
def test_compose_settings_equal_test_nodes(services, engine, expected):
    assert {key: value for key, value in services[engine]["environment"].items() if "." in key} == expected


def test_compose_with_serve_profile_adds_plait_on_loopback(compose):
    services = read_services(compose, "--profile", "serve", token="chosen-by-the-operator")
    assert set(services) == {"elasticsearch", "kibana", "plait"}
    [port] = services["plait"]["ports"]
    assert (port["host_ip"], port["published"], port["target"]) == ("127.0.0.1", "8000", 8000)
    assert services["plait"]["environment"] == {
        "PLAIT_URL": "http://elasticsearch:9200",
        "PLAIT_TOKEN": "chosen-by-the-operator",
    }


def test_compose_without_token_has_no_default(compose):
    assert read_services(compose, "--profile", "serve")["plait"]["environment"]["PLAIT_TOKEN"] == ""
    assert "PLAIT_TOKEN=" not in COMPOSE_FILE.with_name("Dockerfile").read_text()
