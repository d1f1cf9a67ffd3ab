"""Fetch conda-forge and Maven packages into a cache that concurrent test runs share."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from .errors import MissingToolError, NodeError

POM = """\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>plait</groupId><artifactId>test-node</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>
  </dependencies>
</project>
"""


def get_cache_directory() -> Path:
    # Under root the engines run as nobody, who cannot enter root's home.
    parent = Path("/var/tmp") if os.geteuid() == 0 else Path.home() / ".cache"
    directory = Path(os.environ.get("PLAIT_TEST_NODES") or parent / "plait-test-nodes").resolve()
    directory.mkdir(parents=True, exist_ok=True)
    if directory.stat().st_uid not in (0, os.geteuid()):
        raise NodeError(
            f"{directory} belongs to another user; set PLAIT_TEST_NODES to a directory of your own"
        )
    return directory


def get_or_build(name: str, build: Callable[[Path], object]) -> Path:
    """The cache's directory `name`, which `build` creates if no earlier run has finished doing so."""
    directory = get_cache_directory() / name
    # Conda environments cannot be moved, so a marker replaces building aside and renaming.
    finished = directory / ".finished"
    with FileLock(f"{directory}.lock"):
        if not finished.exists():
            shutil.rmtree(directory, ignore_errors=True)
            build(directory)
            finished.touch()
    return directory


def run_program(program: str | Path, *arguments: str | Path, **options) -> None:
    if shutil.which(program) is None:
        raise MissingToolError(f"{program} is needed to set up test nodes, and is not on the PATH")
    process = subprocess.run([program, *arguments], capture_output=True, text=True, **options)
    if process.returncode:
        raise NodeError(f"{program} failed:\n{(process.stdout + process.stderr)[-3000:]}")


def install_conda_packages(*packages: str) -> Path:
    def create_environment(prefix: Path) -> None:
        run_program(
            "micromamba", "create", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge", *packages
        )

    return get_or_build("conda-" + "-".join(packages).replace("=", "-"), create_environment)


def install_jdk() -> Path:
    # The one release that every engine here accepts.
    return install_conda_packages("openjdk=21") / "lib" / "jvm"


def fetch_maven_artifact(coordinates: str) -> Path:
    """The file for `group:artifact:version[:packaging]`."""

    def copy_files(directory: Path) -> None:
        _run_maven("dependency:copy", f"-Dartifact={coordinates}", f"-DoutputDirectory={directory}")

    directory = get_or_build("maven-" + coordinates.replace(":", "-"), copy_files)
    return next(directory.glob("[!.]*"))


def fetch_maven_classpath(coordinates: str) -> list[Path]:
    """The jar for `group:artifact:version` and those that it needs at run time."""

    def copy_files(directory: Path) -> None:
        directory.mkdir()
        pom = directory / "pom.xml"
        pom.write_text(POM.format(*coordinates.split(":")))
        _run_maven("dependency:copy-dependencies", f"--file={pom}", f"-DoutputDirectory={directory}")

    return sorted(get_or_build("classpath-" + coordinates.replace(":", "-"), copy_files).glob("*.jar"))


def _run_maven(*arguments: str) -> None:
    # Maven leaves working files in the current directory.
    with tempfile.TemporaryDirectory() as scratch:
        run_program("mvn", "--batch-mode", "--quiet", *arguments, cwd=scratch)
