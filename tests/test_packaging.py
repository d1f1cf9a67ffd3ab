"""pyproject.toml, constraints.txt, the Dockerfile and the wheel agree with the source."""

import ast
import re
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]


def parse_requirements(extras):
    lines = [*PROJECT["dependencies"], *(line for extra in extras for line in EXTRAS[extra])]
    return [Requirement(line) for line in lines]


def find_third_party_imports(directory):
    """Maps each imported top-level module to a file that imports it, at any nesting depth."""
    imports = {}
    for path in directory.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imports |= {alias.name.partition(".")[0]: path for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                imports[node.module.partition(".")[0]] = path
    local_modules = {path.name for path in ROOT.iterdir() if any(path.glob("*.py"))}
    return {name: imports[name] for name in imports.keys() - sys.stdlib_module_names - local_modules}


@pytest.mark.parametrize(("directory", "extras"), [("plait", EXTRAS.keys() - {"dev"}), ("tests", {"dev"})])
def test_dependencies_cover_all_imports(directory, extras):
    declared = {canonicalize_name(requirement.name) for requirement in parse_requirements(extras)}
    distributions = packages_distributions()
    imports = find_third_party_imports(ROOT / directory)
    undeclared = {
        module: str(path)
        for module, path in imports.items()
        if declared.isdisjoint(map(canonicalize_name, distributions.get(module, [module])))
    }
    assert "numpy" in imports
    assert undeclared == {}


def test_constraints_pin_all_requirements_within_bounds():
    lines = (ROOT / "constraints.txt").read_text("utf-8").splitlines()
    # Requirement rejects an option such as --index-url, and a URL or a path leaves no == specifier.
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    assert {tuple(specifier.operator for specifier in pin.specifier) for pin in pins} == {("==",)}
    versions = {pin.name: next(iter(pin.specifier)).version for pin in pins}
    # A local version such as +cpu exists on one index only.
    assert not [version for version in versions.values() if "+" in version]
    for requirement in parse_requirements(EXTRAS):
        version = versions.get(canonicalize_name(requirement.name))
        assert version, f"{requirement} is not pinned; run scripts/update-constraints"
        assert version in requirement.specifier, f"{requirement} is pinned at {version}"


def test_python_version_pyproject_dockerfile_and_readme_agree():
    version = (ROOT / ".python-version").read_text().strip()
    candidates = [f"3.{minor}" for minor in range(30)]
    assert list(SpecifierSet(PROJECT["requires-python"]).filter(candidates)) == [version]
    assert re.findall(r"^FROM python:([\d.]+)", (ROOT / "Dockerfile").read_text(), re.M) == [version] * 2
    assert f"Python {version}" in (ROOT / "README.md").read_text("utf-8")


def test_wheel_contains_exactly_the_package_files(tmp_path):
    [wheel_path] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel_path) as wheel:
        actual = {name for name in wheel.namelist() if ".dist-info/" not in name}
    expected = {
        path.relative_to(ROOT).as_posix()
        for path in (ROOT / "plait").rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith(".")
    }
    assert {"plait/py.typed", "plait/cli/demo_data/corpus.jsonl"} <= actual
    assert actual == expected
