"""Crash-safe file operations, and the conversion of storage failures to `BackendError`."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from plait.errors import BackendError, PlaitError
from plait.utils.atomic_write import sync_path

#: How Rust formats an operating system error: `(os error 28)` or `Os { code: 28, ...`.
_RUST_ERRNO = re.compile(r"(?:os error|Os \{ code:) (\d+)")
_PERMISSION_ERRNOS = (errno.EACCES, errno.EPERM, errno.EROFS)
_REPAIR_ADVICE = (
    "Restore it from a backup, or drop the index (Index.drop(), or delete its directory) "
    "and ingest its sources again."
)


class DamagedIndexError(BackendError):
    """A file that cannot be recomputed from the rest of the index is missing or corrupt."""

    @classmethod
    def for_path(cls, path: Path, reason: object) -> DamagedIndexError:
        """Return the error for `path`, with the repair in its message."""
        return cls(f"The index is damaged at {path}: {_summarize_error(reason)}. {_REPAIR_ADVICE}")


def replace_file(path: Path, content: bytes) -> None:
    """Replace `path` with `content`, atomically and durably."""
    # A fixed name, unlike `write_atomically`'s, so that the next writer reuses what a killed one left.
    temporary_path = path.with_suffix(".draft")
    try:
        with temporary_path.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
    # Otherwise a power failure could undo the rename, and keep a deletion that relied on it.
    sync_path(path.parent)


def get_file_version(path: Path) -> tuple[int, int, int]:
    """Return the inode, modification time and size of `path`, which change when it is written."""
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size


def get_errno(error: BaseException) -> int | None:
    """Return the error number of an `OSError`, or the one in the message of a tantivy `ValueError`."""
    if isinstance(error, OSError):
        return error.errno
    match = _RUST_ERRNO.search(str(error))
    return int(match[1]) if match else None


def _summarize_error(error: object) -> str:
    # tantivy's messages can quote a whole file.
    return " ".join(str(error).split())[:300]


def is_storage_error(error: BaseException) -> bool:
    """Return whether `error` is a failure of the file system or of tantivy."""
    # A Rust panic derives from BaseException, and its class cannot be imported.
    is_panic = type(error).__name__ == "PanicException"
    return is_panic or (isinstance(error, OSError | ValueError) and not isinstance(error, PlaitError))


@contextmanager
def convert_write_errors(directory: Path) -> Iterator[None]:
    """Convert the failures of a write in `directory` to `BackendError`."""
    try:
        yield
    except BaseException as error:
        if not is_storage_error(error):
            raise
        advice = "Check disk space and permissions, then run again."
        if get_errno(error) in _PERMISSION_ERRNOS:
            advice = "Changing an index requires write permission and a writable file system."
        raise BackendError(f"Cannot use the index in {directory}: {error}. {advice}") from error


@contextmanager
def convert_read_errors(path: Path) -> Iterator[None]:
    """Convert the failures of a read of `path`.

    Raises:
        DamagedIndexError: A file is missing, or its content is invalid.
        BackendError: The operating system refused the read.
    """
    try:
        yield
    except BaseException as error:
        if not is_storage_error(error):
            raise
        code = get_errno(error)
        if code in (None, errno.ENOENT, errno.ENOTDIR, errno.EISDIR):
            raise DamagedIndexError.for_path(path, error) from error
        advice = "Check the disk and the process's limits, then run again."
        if code in _PERMISSION_ERRNOS:
            advice = "Searching requires read permission on every file of the index (chmod -R a+rX)."
        raise BackendError(f"Cannot read the index at {path}: {error}. {advice}") from error


@contextmanager
def convert_search_errors(directory: Path) -> Iterator[None]:
    """Convert the failures of a request to an open index, which the request itself may have caused."""
    try:
        yield
    except BaseException as error:
        if not is_storage_error(error):
            raise
        raise BackendError(
            f"The index in {directory} failed on this request: {_summarize_error(error)}. "
            f"If valid requests fail too, the index is damaged. {_REPAIR_ADVICE}"
        ) from error
