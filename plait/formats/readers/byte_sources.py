"""The bytes of a file on disk, of a pipe or of an archive's member, which can be read repeatedly."""

import io
import os
import shutil
import sys
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO

from plait.formats.readers.base import SourceReadError, format_exception_line
from plait.formats.readers.compression import (
    CHUNK_BYTES,
    DECOMPRESSION_ERRORS,
    ExpansionLimitError,
    ExpansionMeter,
    decompress_chunks,
    is_compressed,
)
from plait.types import FilePath
from plait.utils.atomic_write import escape_path

STANDARD_INPUT_PATH = "-"
STANDARD_INPUT_NAME = "<stdin>"

_MAX_SPOOLED_MEMORY_BYTES = 64 * 2**20


class ByteSource(ABC):
    """Stored bytes, which may be compressed.

    Attributes:
        path: Supplies the suffix. It need not exist on disk.
        name: The location in messages.
        meter: Shared by a file on disk and all of its members.
        size_bytes: The size of that file on disk.
    """

    def __init__(self, path: FilePath, container: ByteSource | None = None) -> None:
        self.path = Path(path)
        self.name = escape_path(path)
        self.meter: ExpansionMeter = container.meter if container else ExpansionMeter(self.name)
        self.size_bytes: int = container.size_bytes if container else 0

    @abstractmethod
    def _read_stored_chunks(self) -> Iterator[bytes]:
        """Yield the bytes as they are stored, in non-empty chunks."""

    def verify_container(self) -> None:  # noqa: B027 (most sources have no container)
        """Raise `SourceReadError` if a checksum after this source's last byte does not match."""

    def read_chunks(self) -> Iterator[bytes]:
        """Yield the decompressed bytes. All bytes before a truncation precede the `SourceReadError`."""
        try:
            yield from decompress_chunks(self.name, self._read_stored_chunks(), self.meter)
        except DECOMPRESSION_ERRORS as error:
            raise create_corruption_error(self.name, error) from None

    def read_prefix(self, size_bytes: int) -> bytes:
        """Return the first `size_bytes`, or fewer before an error, which a full read reports."""
        prefix = bytearray()
        with suppress(SourceReadError):
            for chunk in self.read_chunks():
                prefix += chunk
                if len(prefix) >= size_bytes:
                    break
        return bytes(prefix[:size_bytes])

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """Open the decompressed bytes for random access, through a temporary copy."""
        with tempfile.SpooledTemporaryFile(_MAX_SPOOLED_MEMORY_BYTES) as stream:
            stream.writelines(self.read_chunks())
            self.verify_container()
            stream.seek(0)
            yield stream


class DiskFile(ByteSource):
    """A regular file.

    Raises:
        SourceReadError: `path` is missing, unreadable or not a regular file.
    """

    def __init__(self, path: FilePath) -> None:
        super().__init__(path)
        try:
            with self._open_stored() as stream:
                self.size_bytes = stream.seek(0, os.SEEK_END)
                stream.seek(0)
                self._is_compressed = is_compressed(stream.read(CHUNK_BYTES))
        except FileNotFoundError:
            raise SourceReadError(self.name, "no such file; check the path") from None
        except OSError as error:
            raise SourceReadError(self.name, f"the file cannot be read: {error.strerror}") from None

    def _open_stored(self) -> AbstractContextManager[IO[bytes]]:
        self.path.stat()  # Raises for a missing file.
        if not self.path.is_file():
            raise SourceReadError(self.name, "this is a directory or a pipe; give the path of a file")
        return self.path.open("rb")

    def _read_stored_chunks(self) -> Iterator[bytes]:
        offset = 0
        with self._open_stored() as stream:
            # The readers of a `SpooledStream` share one file position.
            while stream.seek(offset) == offset and (chunk := stream.read(CHUNK_BYTES)):
                offset += len(chunk)
                self.meter.record_offset(offset)
                yield chunk

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        with super().open_seekable() if self._is_compressed else self._open_stored() as stream:
            yield stream

    def require_bounded_expansion(self) -> None:
        """Decompress the first megabyte, so that a file past the limit is refused before any of it is parsed.

        Raises:
            ExpansionLimitError: The start of the file exceeds the limit.
        """
        try:
            for _ in self.read_chunks() if self._is_compressed else ():
                if not self.meter.is_within_allowance:
                    return
        except ExpansionLimitError:
            raise
        except SourceReadError:
            return  # The full read reports it, after the records before it.


class SpooledStream(DiskFile):
    """A pipe's content in an unnamed temporary file, because detection and some formats read it twice."""

    def __init__(self, name: str, stream: IO[bytes]) -> None:
        self._copy = tempfile.TemporaryFile()  # noqa: SIM115 (it is closed with this object)
        weakref.finalize(self, self._copy.close)
        try:
            shutil.copyfileobj(stream, self._copy)
            self._copy.flush()
        except OSError as error:
            reason = f"cannot copy the input to {tempfile.gettempdir()}: {error.strerror}; set TMPDIR"
            raise SourceReadError(name, reason) from None
        super().__init__(name)

    def _open_stored(self) -> AbstractContextManager[IO[bytes]]:
        return nullcontext(self._copy)


class RewindableReader(io.BufferedIOBase):
    """Random access to a source that can only be read from its start.

    The most recent `window_bytes` are kept, so that only a seek to an earlier offset starts a new pass.
    """

    def __init__(self, source: ByteSource, window_bytes: int) -> None:
        self._source = source
        self._window_bytes = window_bytes
        self._offset = 0
        self._start_pass()

    def _start_pass(self) -> None:
        self._chunks = self._source.read_chunks()
        self._window = bytearray()
        self._window_offset = 0
        self._error: SourceReadError | None = None

    def tell(self) -> int:
        return self._offset

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        assert whence == os.SEEK_SET
        if offset < 0:
            raise OSError(f"invalid offset {offset}")
        self._offset = offset
        return offset

    def read1(self, size: int = CHUNK_BYTES, /) -> bytes:
        if self._offset < self._window_offset:
            self._start_pass()
        while self._offset >= self._window_offset + len(self._window):
            if not self._extend_window():
                return b""
        start = self._offset - self._window_offset
        data = bytes(self._window[start : start + size])
        self._offset += len(data)
        return data

    def read(self, size: int | None = -1, /) -> bytes:
        remaining_bytes = sys.maxsize if size is None or size < 0 else size
        chunks = []
        while remaining_bytes and (chunk := self.read1(remaining_bytes)):
            chunks.append(chunk)
            remaining_bytes -= len(chunk)
        return b"".join(chunks)

    def _extend_window(self) -> bool:
        if self._error:  # After an exception, the generator would report a normal end.
            raise self._error
        try:
            chunk = next(self._chunks, b"")
        except SourceReadError as error:
            self._error = error
            raise
        self._window += chunk
        excess_bytes = max(0, len(self._window) - self._window_bytes)
        del self._window[:excess_bytes]
        self._window_offset += excess_bytes
        return bool(chunk)


def create_corruption_error(location: str, error: Exception) -> SourceReadError:
    return SourceReadError(location, f"the file is corrupt or unreadable: {format_exception_line(error)}")


def is_pipe(path: FilePath) -> bool:
    """Return whether `path` is standard input or another pipe, such as a shell's `<(command)`."""
    return path in (STANDARD_INPUT_PATH, "/dev/stdin") or Path(path).is_fifo()


def open_pipe(path: FilePath) -> SpooledStream:
    """Read standard input, or the pipe at `path`, to its end."""
    if path in (STANDARD_INPUT_PATH, "/dev/stdin"):
        if sys.stdin is None or sys.stdin.isatty():
            raise SourceReadError(STANDARD_INPUT_NAME, "there is no input; redirect a file or a pipe to it")
        return _spool_standard_input(sys.stdin.buffer)
    with open(path, "rb") as stream:
        return SpooledStream(os.fspath(path), stream)


# Cached, because a second reader would otherwise find the stream empty.
@lru_cache(maxsize=1)
def _spool_standard_input(stream: IO[bytes]) -> SpooledStream:
    return SpooledStream(STANDARD_INPUT_NAME, stream)
