"""The on-disk cache of converted models. Reading it needs neither the network nor torch.

A model's root directory has a subdirectory for each converted commit, and pointer files that map a branch,
a tag or the state of a local model's files to a commit.
"""

import hashlib
import logging
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeGuard

import orjson
from filelock import FileLock
from platformdirs import user_cache_path

from plait.errors import ModelError
from plait.models.storage.integrity import is_intact, write_checksums
from plait.models.storage.manifest import Manifest, write_manifest
from plait.utils.atomic_write import sync_path, write_atomically

#: The subdirectory of a converted model that holds the files of its fast CPU path.
FAST_DIRECTORY = "fast"
#: Increment this when the converted files or the manifest change, so that older conversions are not reused.
_LAYOUT_VERSION = 4
_COMMIT_PATTERN = re.compile(r"[0-9a-f]{40}")
_MODEL_FILE_SUFFIXES = (".json", ".safetensors", ".bin", ".model", ".txt")

_logger = logging.getLogger("plait")


def get_cache_directory() -> Path:
    """Return `PLAIT_CACHE` if it is set, or else Plait's directory in the platform's user cache."""
    return Path(os.environ.get("PLAIT_CACHE") or user_cache_path("plait", appauthor=False))


def canonicalize_model_name(model: str | os.PathLike[str]) -> str:
    """Return a directory's absolute path, valid in any working directory, or else `model` as it is."""
    directory = Path(model).expanduser()
    return str(directory.resolve()) if str(model) and directory.is_dir() else str(model)


def list_model_files(model_directory: Path) -> list[Path]:
    """Return the files of a local model that determine its outputs, in a stable order."""
    paths = model_directory.rglob("*")
    return sorted(path for path in paths if path.suffix in _MODEL_FILE_SUFFIXES and path.is_file())


def is_commit(revision: str | None) -> TypeGuard[str]:
    """Return whether `revision` is resolved: a hub commit, or the digest of a local model's files."""
    return bool(revision and _COMMIT_PATTERN.fullmatch(revision))


def get_model_root(type_name: str, name: str, fastest_precision: str) -> Path:
    """Return a model's root directory. `fastest_precision` separates the CPU types that share a cache."""
    directory_name = f"{type_name}-{Path(name).name}-{_compute_digest(name, _LAYOUT_VERSION)}"
    return get_cache_directory() / "models" / directory_name / fastest_precision


def get_pointer_path(root: Path, name: str, revision: str | None) -> Path:
    """Return the pointer of a hub model's branch or tag, or of a local model's current files."""
    if not Path(name).is_absolute():
        return root / (f"ref-{_compute_digest(revision)}" if revision else "default")
    file_versions = [
        (str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in list_model_files(Path(name))
    ]
    return root / f"files-{_compute_digest(file_versions)}"


def read_pointer(pointer: Path) -> str | None:
    """Return the pointer's commit, which is stored twice: in an empty file's suffix, and as its content."""
    candidates = [path.suffix[1:] for path in sorted(pointer.parent.glob(f"{pointer.name}.*"))]
    return next(filter(is_commit, [*candidates, _read_text(pointer)]), None)


def write_pointer(pointer: Path, commit: str) -> None:
    """Write whichever of the two copies is missing or corrupt, if the cache is writable."""
    # Without the pointer the model is still valid, but each process resolves the revision again.
    with suppress(OSError):
        if not (marker := pointer.with_suffix(f".{commit}")).exists():
            marker.touch()
        if _read_text(pointer) != commit:
            write_atomically(pointer, commit.encode())


def store_model(name: str, directory: Path, write_files: Callable[[Path], Manifest]) -> None:
    """Create `directory` atomically, unless another thread or process does so first.

    Args:
        name: The model's name, for messages.
        directory: The subdirectory of the model's root for one commit.
        write_files: Writes the converted files into an empty directory, and returns their manifest.

    Raises:
        ModelError: The cache cannot be written.
    """
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(directory.parent / "lock"):
            if is_intact(directory):
                return
            if directory.exists():
                _logger.warning(
                    "The cached files of %s in %s failed verification; converting again.", name, directory
                )
            _replace_directory(directory, write_files)
    except OSError as error:
        raise ModelError(
            f"Cannot write the model {name!r} to the cache directory {directory.parent} "
            f"({error.strerror or error}); set PLAIT_CACHE to a writable directory with free space."
        ) from error


def _replace_directory(directory: Path, write_files: Callable[[Path], Manifest]) -> None:
    # The name is fixed, so the next conversion removes what a killed process left.
    temporary_directory = directory.with_name("draft")
    shutil.rmtree(temporary_directory, ignore_errors=True)
    try:
        temporary_directory.mkdir()
        write_manifest(temporary_directory, write_files(temporary_directory))
        write_checksums(temporary_directory)
        shutil.rmtree(directory, ignore_errors=True)
        temporary_directory.rename(directory)
        sync_path(directory.parent)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def _read_text(path: Path) -> str:
    try:
        return path.read_text("ascii", errors="replace")
    except OSError:
        return ""


def _compute_digest(*values: object) -> str:
    return hashlib.sha256(orjson.dumps(values)).hexdigest()[:12]
