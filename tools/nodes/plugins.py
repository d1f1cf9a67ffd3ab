"""Compile replacements for the modules that Elasticsearch's bare server lacks."""

from pathlib import Path
from tempfile import TemporaryDirectory

from .packages import install_jdk, run_program

SOURCES = Path(__file__).parent / "java"


def add_plugins(home: Path, version: str) -> None:
    major = version.partition(".")[0]
    _add_plugin(home, version, "test-analysis", ["TestAnalysisPlugin"])
    _add_plugin(home, version, "test-root", [f"RootPlugin{major}", "RootPlugin"])


def compile_jar(classes: list[str], home: Path, jar: Path) -> None:
    jar.parent.mkdir(parents=True, exist_ok=True)
    tools = install_jdk() / "bin"
    sources = [SOURCES / f"{name}.java" for name in classes]
    with TemporaryDirectory() as class_directory:
        run_program(tools / "javac", "-proc:none", "-cp", home / "lib" / "*", "-d", class_directory, *sources)
        run_program(tools / "jar", "--create", "--file", jar, "-C", class_directory, ".")


def _add_plugin(home: Path, version: str, name: str, classes: list[str]) -> None:
    """The first of `classes` is the one that the server loads."""
    directory = home / "plugins" / name
    compile_jar(classes, home, directory / f"{name}.jar")
    properties = {
        "name": name,
        "description": name,
        "classname": f"plait.{classes[0]}",
        "version": version,
        "elasticsearch.version": version,
        "java.version": "21",
    }
    lines = (f"{key}={value}\n" for key, value in properties.items())
    (directory / "plugin-descriptor.properties").write_text("".join(lines))
