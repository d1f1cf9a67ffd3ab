"""Checksums for the files in the cache."""

import hashlib
from functools import lru_cache
from pathlib import Path

import orjson
import xxhash

from plait.utils.atomic_write import sync_path

_CHECKSUMS_FILE = "checksums.json"
_CHECKSUM_BYTES = 8


def add_checksum(payload: bytes, key: bytes) -> bytes:
    """Prefix `payload` with a checksum that also covers `key`, the name that it is stored under."""
    return xxhash.xxh3_64_digest(key + payload) + payload


def verify_payload(record: bytes, key: bytes) -> bytes | None:
    """Return the payload of a record from `add_checksum`, or None if the record is corrupt."""
    payload = record[_CHECKSUM_BYTES:]
    return payload if xxhash.xxh3_64_digest(key + payload) == record[:_CHECKSUM_BYTES] else None


def write_checksums(directory: Path) -> None:
    """Record a checksum for each file under `directory`, and flush the whole tree to disk."""
    files = [path for path in directory.rglob("*") if path.is_file()]
    checksums = {path.relative_to(directory).as_posix(): _compute_checksum(path) for path in files}
    (directory / _CHECKSUMS_FILE).write_bytes(orjson.dumps(checksums))
    for path in [*directory.rglob("*"), directory]:
        sync_path(path)


def is_intact(directory: Path) -> bool:
    """Return whether every file that `write_checksums` recorded is readable and unchanged."""
    try:
        checksums = orjson.loads((directory / _CHECKSUMS_FILE).read_bytes())
        if not (isinstance(checksums, dict) and checksums):
            return False
        return all(_get_checksum(directory / name) == expected for name, expected in checksums.items())
    except OSError, ValueError:
        return False


def _get_checksum(path: Path) -> str:
    status = path.stat()
    return _get_cached_checksum(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=4096)
def _get_cached_checksum(path: Path, file_version: tuple[int, ...]) -> str:
    """`file_version` is part of the cache key, so a process reads an unchanged file once."""
    return _compute_checksum(path)


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, xxhash.xxh3_64).hexdigest()
