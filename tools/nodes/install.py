"""Turn packages into engine homes, laid out as the makers' own archives are."""

import hashlib
import shutil
import zipfile
from functools import partial
from pathlib import Path

from .assemble import assemble_elasticsearch
from .engines import ENGINES, Engine
from .packages import fetch_maven_artifact, get_or_build, install_conda_packages
from .plugins import SOURCES, add_plugins


def install_engine(engine: Engine) -> Path:
    """The engine's home directory. Nodes share it, and write only to directories of their own."""
    build = _install_opensearch if engine.product == "opensearch" else _install_elasticsearch
    name = f"{engine.product}-{engine.version}-{_compute_sources_digest()}"
    return get_or_build(name, partial(build, engine.version))


def _compute_sources_digest() -> str:
    """Part of a home's name, so that an edit to the files built into it takes effect."""
    contents = b"".join(path.read_bytes() for path in sorted(SOURCES.iterdir()))
    return hashlib.sha256(contents).hexdigest()[:8]


def _install_opensearch(version: str, home: Path) -> None:
    environment = install_conda_packages(f"opensearch={version}", "openjdk=21")
    shutil.copytree(environment / "libexec" / "opensearch", home)
    with zipfile.ZipFile(
        fetch_maven_artifact(f"org.opensearch.plugin:opensearch-knn:{version}.0:zip")
    ) as plugin:
        plugin.extractall(home / "plugins" / "opensearch-knn")


def _install_elasticsearch(version: str, home: Path) -> None:
    archived = ENGINES["elasticsearch8"]
    if version == archived.version:
        _unpack_elasticsearch(version, home)
    else:
        assemble_elasticsearch(version, home, older_home=install_engine(archived))
    add_plugins(home, version)


def _unpack_elasticsearch(version: str, home: Path) -> None:
    coordinates = f"org.elasticsearch.distribution.integ-test-zip:elasticsearch:{version}:zip"
    with zipfile.ZipFile(fetch_maven_artifact(coordinates)) as archive:
        archive.extractall(home)
    top = home / f"elasticsearch-{version}"
    for path in top.iterdir():
        path.rename(home / path.name)
    top.rmdir()
    for script in (home / "bin").iterdir():
        script.chmod(0o755)
