"""An embedded index: a directory of generations, and a pointer file that names the active one."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from plait.backends.base import IndexWriter
from plait.backends.embedded.files import convert_write_errors
from plait.backends.embedded.reader import GENERATION_PREFIX, EmbeddedReader
from plait.backends.embedded.writer import EmbeddedWriter
from plait.errors import BackendError
from plait.utils.fork import ProcessLocal

_FILE_LOCK_TIMEOUT_SECONDS = 2
#: Serializes this process's writers. Reentrant, so that a nested write fails on the file lock, as another
#: process does, instead of deadlocking.
_thread_locks: ProcessLocal[defaultdict[Path, AbstractContextManager[bool]]] = ProcessLocal(
    lambda: defaultdict(threading.RLock)
)


class EmbeddedBackend(EmbeddedReader):
    """The index in the subdirectory `name` of `parent_directory`."""

    def __init__(self, name: str, parent_directory: Path) -> None:
        super().__init__(parent_directory.expanduser().absolute() / name)
        self._lock_path = self.directory / "plait-lock"

    def list_owned_paths(self) -> list[Path]:
        """Return the index's files and directories. `directory` may also contain the user's."""
        return [self._pointer_path, self._lock_path, *self.directory.glob(f"{GENERATION_PREFIX}*")]

    @contextmanager
    def open_writer(self) -> Iterator[IndexWriter]:
        from filelock import FileLock, Timeout

        with _thread_locks.get()[self.directory.resolve()], ExitStack() as cleanup:
            with convert_write_errors(self.directory):
                self.directory.mkdir(parents=True, exist_ok=True)
                try:
                    cleanup.enter_context(FileLock(self._lock_path, timeout=_FILE_LOCK_TIMEOUT_SECONDS))
                except Timeout:
                    raise BackendError(
                        f"Another writer holds the lock of the index {self.name!r}; run again when it ends."
                    ) from None
            writer = EmbeddedWriter(self.directory)
            cleanup.callback(writer.remove_failed_generations)
            cleanup.callback(writer.close_generations)
            yield writer
