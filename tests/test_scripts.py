"""scripts/demo and scripts/environment, run offline on a project that has no dependencies."""

import shutil
import subprocess
import sys
import venv
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[1]
PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
PYPROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""
WHEEL_NAME = "sample-1-py3-none-any.whl"
BUILD_BACKEND = f"""
import shutil

def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    shutil.copy({WHEEL_NAME!r}, wheel_directory)
    return {WHEEL_NAME!r}
"""
WHEEL_FILES = {
    "sample.py": "import sys\ndef main(): print(sys.prefix, *sys.argv[1:])",
    "sample-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: sample\nVersion: 1\n",
    "sample-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "sample-1.dist-info/entry_points.txt": "[console_scripts]\nplait = sample:main\n",
    "sample-1.dist-info/RECORD": "",
}


@dataclass
class Checkout:
    """A copy of the scripts, whose PATH is `bin_directory` alone."""

    root: Path
    bin_directory: Path

    @property
    def venv(self):
        return self.root / ".venv"

    def add_uv(self):
        (self.bin_directory / "uv").symlink_to(find_uv_bin())

    def run_demo(self, **variables):
        environment = {"PATH": str(self.bin_directory), "HOME": str(self.root.parent), "UV_OFFLINE": "true"}
        command = [self.root / "scripts" / "demo", "--json"]
        return subprocess.run(command, env=environment | variables, capture_output=True, text=True)

    def assert_installed(self, result, installer):
        assert (result.returncode, result.stdout) == (0, f"{self.venv} demo --json\n"), result.stderr
        [installer_file] = self.venv.glob("lib/*/site-packages/sample-1.dist-info/INSTALLER")
        assert installer_file.read_text().strip() == installer


def write_failing_program(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("#!/bin/sh\nexit 127\n")
    path.chmod(0o755)


def create_unusable_venv(directory):
    write_failing_program(directory / "bin" / "python")
    (directory / "pyvenv.cfg").touch()
    (directory / "marker").touch()


@pytest.fixture
def checkout(tmp_path):
    root, bin_directory = tmp_path / "a checkout", tmp_path / "bin"
    shutil.copytree(ROOT / "scripts", root / "scripts")
    shutil.copy(ROOT / "constraints.txt", root)
    (root / ".python-version").write_text(f"{PYTHON_VERSION}\n")
    (root / "pyproject.toml").write_text(PYPROJECT)
    (root / "backend.py").write_text(BUILD_BACKEND)
    with zipfile.ZipFile(root / WHEEL_NAME, "w") as wheel:
        for name, content in WHEEL_FILES.items():
            wheel.writestr(name, content)
    bin_directory.mkdir()
    for program in ("bash", "dirname", "grep", "ls", "mktemp", "realpath", "rm"):
        (bin_directory / program).symlink_to(shutil.which(program))
    (bin_directory / "python3").symlink_to(sys._base_executable)
    return Checkout(root, bin_directory)


def test_demo_failing_shims_precede_python_uses_working_interpreter(checkout, tmp_path):
    checkout.add_uv()
    for name in (f"python{PYTHON_VERSION}", "python3"):
        write_failing_program(tmp_path / "shims" / name)
    result = checkout.run_demo(PATH=f"{tmp_path / 'shims'}:{checkout.bin_directory}")
    checkout.assert_installed(result, "uv")
    assert "fetching" not in result.stderr


def test_demo_second_run_reuses_venv(checkout):
    checkout.add_uv()
    checkout.assert_installed(checkout.run_demo(), "uv")
    (checkout.venv / "marker").touch()
    checkout.assert_installed(checkout.run_demo(), "uv")
    assert (checkout.venv / "marker").exists()


def test_demo_python_not_on_path_uses_python_that_uv_manages(checkout, tmp_path):
    checkout.add_uv()
    listing = subprocess.check_output([find_uv_bin(), "python", "list", "--offline", sys._base_executable])
    managed_bin_directory = tmp_path / "managed" / listing.split()[0].decode() / "bin"
    managed_bin_directory.mkdir(parents=True)
    (managed_bin_directory / f"python{PYTHON_VERSION}").symlink_to(sys._base_executable)
    create_unusable_venv(checkout.venv)
    (checkout.bin_directory / "python3").unlink()
    result = checkout.run_demo(UV_PYTHON_INSTALL_DIR=str(tmp_path / "managed"))
    checkout.assert_installed(result, "uv")
    assert "fetching it with uv" in result.stderr


@pytest.mark.parametrize("has_uv", [True, False])
def test_demo_python_unavailable_names_version_and_keeps_venv(checkout, has_uv):
    if has_uv:
        checkout.add_uv()
    venv.create(checkout.venv)
    (checkout.root / ".python-version").write_text("3.99\n")
    result = checkout.run_demo(PIP_NO_INDEX="1")
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("error: Plait needs Python 3.99")
    assert (checkout.venv / "pyvenv.cfg").exists()


def test_demo_default_venv_unusable_replaces_it(checkout):
    checkout.add_uv()
    create_unusable_venv(checkout.venv)
    result = checkout.run_demo()
    checkout.assert_installed(result, "uv")
    assert f"Replacing {checkout.venv}" in result.stderr
    assert not (checkout.venv / "marker").exists()


def test_demo_custom_venv_unusable_fails(checkout, tmp_path):
    create_unusable_venv(tmp_path / "custom")
    result = checkout.run_demo(PLAIT_VENV=str(tmp_path / "custom"))
    assert result.returncode == 1
    assert f"{tmp_path / 'custom'} does not run Python {PYTHON_VERSION}" in result.stderr
    assert (tmp_path / "custom" / "marker").exists()


def test_demo_directory_is_not_venv_fails(checkout):
    checkout.venv.mkdir()
    (checkout.venv / "notes.txt").touch()
    result = checkout.run_demo()
    assert result.returncode == 1
    assert f"{checkout.venv} exists and is not a virtual environment" in result.stderr
    assert [path.name for path in checkout.venv.iterdir()] == ["notes.txt"]


def test_demo_uv_not_on_path_selects_installer_by_pip_settings(checkout):
    venv.create(checkout.venv)
    venv_uv = checkout.venv / "bin" / "uv"
    venv_uv.symlink_to(find_uv_bin())
    checkout.assert_installed(checkout.run_demo(), "uv")
    checkout.assert_installed(checkout.run_demo(PIP_NO_INDEX="1"), "pip")

    venv_uv.unlink()
    write_failing_program(venv_uv)
    result = checkout.run_demo()
    checkout.assert_installed(result, "pip")
    assert "retrying with pip" in result.stderr
