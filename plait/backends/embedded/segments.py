"""tantivy's directory: opens it with or without write permission, and maintains the files in it."""

import errno
import os
import re
import stat
import tempfile
import threading
import time
import weakref
import zlib
from contextlib import suppress
from pathlib import Path

import orjson
import tantivy

from plait.backends.analysis import format1
from plait.backends.embedded.files import get_errno, get_file_version
from plait.backends.embedded.schema import SCHEMAS, TOKENIZER_NAME
from plait.errors import BackendError

_META_FILE = "meta.json"
_MANAGED_FILE = ".managed.json"
_META_LOCK_FILE = ".tantivy-meta.lock"
_WRITER_LOCK_FILE = ".tantivy-writer.lock"
_SEGMENT_SUFFIXES = ("fast", "fieldnorm", "idx", "pos", "store", "term")
_SEGMENT_OR_TEMPORARY_FILE = re.compile(r"[0-9a-f]{32}\..+|\.tmp.+")
#: Reading larger files in full would delay every process's first search.
_MAX_CHECKSUM_BYTES = 32 * 2**20
_POLL_INTERVAL_SECONDS = 0.02
_PERMISSION_TIMEOUT_SECONDS = 1.0
#: Writable in a container whose root file system is read-only.
_SHARED_MEMORY_DIRECTORY = "/dev/shm"

_instances: weakref.WeakValueDictionary[int, SegmentDirectory] = weakref.WeakValueDictionary()


class SegmentDirectory:
    """The tantivy index at `path`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._verified_files: set[str] = set()
        self._writer_closed: threading.Event | None = None
        _instances[id(self)] = self

    def create_index(self, format_version: int) -> None:
        """Create the directory, with an empty index in it."""
        self.path.mkdir(parents=True)
        tantivy.Index(SCHEMAS[format_version], str(self.path))
        self.sync_permissions()

    def get_commit_version(self) -> object:
        """Return a value that changes with every commit and merge."""
        return get_file_version(self.path / _META_FILE)

    def open_searcher(self) -> tuple[object, tantivy.Searcher]:
        """Return the last commit's version and a searcher over it.

        Raises:
            OSError, ValueError: A file of that commit is unreadable, missing or corrupt.
        """
        deadline = time.monotonic() + _PERMISSION_TIMEOUT_SECONDS
        while True:
            version = self.get_commit_version()
            try:
                file_names = self._list_committed_files()
                for name in file_names - self._verified_files:
                    _verify_checksum(self.path / name)
                self._verified_files = file_names
                searcher = self._open_directly() if self._is_lockable() else self._open_linked(file_names)
            except (OSError, ValueError) as error:
                # Another user's writer has not yet run `sync_permissions` on its last commit.
                if get_errno(error) == errno.EACCES and time.monotonic() < deadline:
                    time.sleep(_POLL_INTERVAL_SECONDS)
                elif self.get_commit_version() == version:
                    raise
            else:
                # A writer deletes files only after it has replaced meta.json.
                if self.get_commit_version() == version:
                    return version, searcher

    def open_writer(self, analyzer: str) -> tantivy.IndexWriter:
        """Open a writer, under the index's lock. Call `stop_syncing_permissions` after closing it."""
        # A child process that was forked a moment ago may still hold an earlier writer's lock on this file.
        (self.path / _WRITER_LOCK_FILE).unlink(missing_ok=True)
        self.remove_uncommitted_files()
        index = tantivy.Index.open(str(self.path))
        index.config_reader("manual")
        index.register_tokenizer(TOKENIZER_NAME, format1.get_analyzer(analyzer))
        writer = index.writer(num_threads=1)
        closed = self._writer_closed = threading.Event()

        def sync_until_closed() -> None:
            # Background merges replace meta.json too, and tantivy has no callback for them.
            while not closed.wait(_POLL_INTERVAL_SECONDS):
                self.sync_permissions()

        threading.Thread(target=sync_until_closed, name="plait-permissions", daemon=True).start()
        return writer

    def sync_permissions(self) -> None:
        """Give tantivy's JSON files the directory's permissions; it creates them as 0600."""
        for name in (_META_FILE, _MANAGED_FILE):
            with suppress(OSError):  # Some file systems have no modes, and a file may be another user's.
                mode = self.path.stat().st_mode & 0o666
                if stat.S_IMODE((self.path / name).stat().st_mode) != mode:
                    (self.path / name).chmod(mode)

    def stop_syncing_permissions(self) -> None:
        """End the thread that `open_writer` started, after a last `sync_permissions`."""
        if self._writer_closed:
            self._writer_closed.set()
        self.sync_permissions()

    def remove_uncommitted_files(self) -> None:
        """Delete segment and temporary files that the last commit does not use. No writer may be open.

        tantivy's own garbage collection needs a working writer and free disk space.
        """
        with suppress(FileNotFoundError):  # The generation was dropped.
            for name in set(os.listdir(self.path)) - self._list_committed_files():
                if _SEGMENT_OR_TEMPORARY_FILE.fullmatch(name):
                    with suppress(OSError):  # Windows keeps a file that a reader has mapped.
                        (self.path / name).unlink()

    def _list_committed_files(self) -> set[str]:
        names: set[str] = set()
        try:
            for segment in orjson.loads((self.path / _META_FILE).read_bytes())["segments"]:
                stem = segment["segment_id"].replace("-", "")
                names.update(f"{stem}.{suffix}" for suffix in _SEGMENT_SUFFIXES)
                if deletes := segment.get("deletes"):
                    names.add(f"{stem}.{deletes['opstamp']}.del")
        except (AttributeError, KeyError, TypeError, orjson.JSONDecodeError) as error:
            raise ValueError(f"{_META_FILE} is invalid ({error})") from error
        return names

    def _is_lockable(self) -> bool:
        try:
            (self.path / _META_LOCK_FILE).open("ab").close()
        except OSError:
            return False
        return True

    def _open_directly(self) -> tantivy.Searcher:
        return tantivy.Index.open(str(self.path)).searcher()

    def _open_linked(self, file_names: set[str]) -> tantivy.Searcher:
        """Open the index through a temporary directory of symlinks, where tantivy can create its lock.

        A searcher maps all of its files when it opens, so the directory is not needed afterwards.
        """
        parent = _SHARED_MEMORY_DIRECTORY if os.access(_SHARED_MEMORY_DIRECTORY, os.W_OK) else None
        try:
            temporary = tempfile.TemporaryDirectory(prefix="plait-", dir=parent, ignore_cleanup_errors=True)
        except OSError as error:
            raise BackendError(
                f"Searching the read-only index at {self.path} requires a writable temporary directory: "
                f"{error}. Set TMPDIR to one."
            ) from error
        with temporary as temporary_path:
            link_directory = Path(temporary_path, "links")
            link_directory.mkdir()
            for name in (_META_FILE, *file_names):
                (link_directory / name).symlink_to(self.path / name)
            try:
                return tantivy.Index.open(str(link_directory)).searcher()
            finally:
                # Otherwise tantivy's reload thread could create the lock file again during the removal.
                link_directory.rename(link_directory.with_name("closed"))


def _verify_checksum(path: Path) -> None:
    """Compare a segment file with the CRC-32 in its footer, which tantivy writes but does not check."""
    if path.stat().st_size > _MAX_CHECKSUM_BYTES:
        return
    content = memoryview(path.read_bytes())
    # The layout is: body, JSON footer, the footer's length (u32), a magic number (u32).
    body_length = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    with suppress(KeyError, TypeError, orjson.JSONDecodeError):
        if orjson.loads(content[body_length:-8])["crc"] == zlib.crc32(content[:body_length]):
            return
    raise ValueError(f"{path.name} does not match its checksum")


def _release_inherited_locks() -> None:
    """Detach a forked child from tantivy's lock files.

    tantivy releases a lock by closing its descriptor, so the child's copy would hold it until exit.
    """
    lock_files = set()
    for directory in list(_instances.values()):
        for name in (_META_LOCK_FILE, _WRITER_LOCK_FILE):
            with suppress(OSError):
                status = (directory.path / name).stat()
                lock_files.add((status.st_dev, status.st_ino))
    if not lock_files or not os.path.isdir("/dev/fd"):
        return
    with open(os.devnull, "rb") as null_device:
        for descriptor in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):  # The listing's own descriptor is closed.
                status = os.fstat(descriptor)
                if (status.st_dev, status.st_ino) in lock_files:
                    # Not closed, because its inherited owner could later close a reused number.
                    os.dup2(null_device.fileno(), descriptor, inheritable=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_release_inherited_locks)
