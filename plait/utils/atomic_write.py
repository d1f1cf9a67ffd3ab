"""Atomic file writes: a reader sees the previous content or the complete new content."""

import gzip
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TextIO

from plait.errors import InputError
from plait.types import FilePath


def escape_path(path: FilePath) -> str:
    """Return `path` as a string that can be logged even if its bytes are not UTF-8."""
    return os.fspath(path).encode(errors="backslashreplace").decode()


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and rename it to `path` when the block succeeds.

    A failure leaves the previous file and no temporary file.
    """
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        if os.path.lexists(temporary_path):  # `unlink` fails on a read-only volume even for a missing file
            temporary_path.unlink()


@contextmanager
def open_atomic_writer(target: FilePath | TextIO) -> Iterator[TextIO]:
    """Open a UTF-8 text file that replaces `target` when the block succeeds.

    Args:
        target: A path, which is gzipped if it ends in `.gz`, or an open stream, which is yielded as it is.

    Raises:
        InputError: The file cannot be created.
    """
    if not isinstance(target, str | os.PathLike):
        yield target
        return
    path = Path(target)
    # Replacing a device such as /dev/stdout would destroy it. Resolving keeps a symbolic link valid.
    is_special_file = path.exists() and not path.is_file()
    with nullcontext(path) if is_special_file else replace_atomically(path.resolve()) as output_path:
        try:
            stream = _open_text_file(output_path, is_gzipped=path.suffix.lower() == ".gz")
        except OSError as error:
            raise InputError(f"{escape_path(path)} cannot be written: {error.strerror}") from None
        with stream:
            yield stream


def _open_text_file(path: Path, is_gzipped: bool) -> TextIO:
    if is_gzipped:
        return gzip.open(path, "wt", compresslevel=4, encoding="utf-8", newline="")
    return path.open("w", encoding="utf-8", newline="")


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` with `content`, which is flushed to disk before the rename."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
        sync_path(temporary_path)


def sync_path(path: Path) -> None:
    """Flush a file, or a directory's entries, to disk."""
    is_directory = path.is_dir()
    if is_directory and os.name == "nt":  # Windows cannot open a directory
        return
    descriptor = os.open(path, os.O_RDONLY if is_directory else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
