"""Decompresses gzip, zstd, bzip2 and xz data, which it recognizes by content, within fixed limits.

The standard library's file classes are not used: `BZ2File` and `LZMAFile` ignore a corrupt stream after the
first, so that a damaged file would look complete. xopen and fsspec drop the data just before a truncation.
"""

import bz2
import lzma
import re
import zlib
from collections.abc import Callable, Hashable, Iterator
from compression import zstd
from itertools import chain
from typing import NamedTuple, Protocol

from plait.formats.readers.base import SourceReadError

CHUNK_BYTES = 2**13  # Larger chunks are no faster, and fragment the heap while a large run is read.
COMPRESSION_SUFFIXES = (".gz", ".zst", ".zstd", ".bz2", ".xz")
MAX_COMPRESSION_LAYERS = 3
#: Text expands about 3 times, and a table of identical rows about 350 times with gzip.
MAX_EXPANSION_RATIO = 500
#: Data may expand to this size at any ratio.
EXPANSION_ALLOWANCE_BYTES = 512 * 2**20
DECOMPRESSION_ERRORS = (OSError, zlib.error, lzma.LZMAError, zstd.ZstdError)

_MAGIC_BYTES = 10


class ExpansionLimitError(SourceReadError):
    """A file expands past the limit, so that none of its remaining members is read."""


class ExpansionMeter:
    """Compares the bytes read from one file on disk with all that they have expanded to."""

    def __init__(self, name: str) -> None:
        self._name = name
        #: The offset of the last read from disk.
        self.offset = 0
        #: The highest such offset.
        self.stored_bytes = 0
        self._expanded_bytes = 0
        self._expanded_bytes_by_key: dict[Hashable, int] = {}

    def record_offset(self, offset: int) -> None:
        self.offset = offset
        self.stored_bytes = max(self.stored_bytes, offset)

    def measure_chunks(self, key: Hashable, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Yield the expanded `chunks`. A stream that is read again under the same `key` counts once."""
        size_bytes = 0
        for chunk in chunks:
            size_bytes += len(chunk)
            self._expanded_bytes += max(0, size_bytes - self._expanded_bytes_by_key.get(key, 0))
            self._expanded_bytes_by_key[key] = max(size_bytes, self._expanded_bytes_by_key.get(key, 0))
            self.require_within_limit(self._expanded_bytes)
            yield chunk

    def require_within_limit(self, expanded_bytes: int) -> None:
        if expanded_bytes > max(EXPANSION_ALLOWANCE_BYTES, MAX_EXPANSION_RATIO * self.stored_bytes):
            raise ExpansionLimitError(
                self._name,
                f"the data expands past the limit of {EXPANSION_ALLOWANCE_BYTES // 2**20} MB and "
                f"{MAX_EXPANSION_RATIO} times its size; if that is expected, extract it first",
            )

    @property
    def is_within_allowance(self) -> bool:
        """Whether so little has been read that the allowance, not the ratio, is the limit."""
        return MAX_EXPANSION_RATIO * self.stored_bytes <= EXPANSION_ALLOWANCE_BYTES


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int, /) -> bytes: ...


class _GzipDecompressor:
    """zlib's decompressor, with the interface of the other three."""

    def __init__(self) -> None:
        self._decompressor = zlib.decompressobj(zlib.MAX_WBITS | 16)
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        output = self._decompressor.decompress(self._decompressor.unconsumed_tail + data, max_length)
        self.eof, self.unused_data = self._decompressor.eof, self._decompressor.unused_data
        self.needs_input = len(output) < max_length
        return output


class _Codec(NamedTuple):
    name: str
    magic: bytes
    create_decompressor: Callable[[], _Decompressor]


_CODECS = (
    _Codec("gzip", rb"\x1f\x8b", _GzipDecompressor),
    # pzstd starts a file with a skippable frame.
    _Codec("zstd", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", zstd.ZstdDecompressor),
    _Codec("bzip2", rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", bz2.BZ2Decompressor),
    _Codec("xz", rb"\xfd7zXZ\x00", lzma.LZMADecompressor),
)


def create_truncation_error(location: str, file_type: str) -> SourceReadError:
    return SourceReadError(location, f"the {file_type} file is truncated; download or copy it again")


def is_compressed(prefix: bytes) -> bool:
    return _find_codec(prefix) is not None


def decompress_chunks(name: str, chunks: Iterator[bytes], meter: ExpansionMeter) -> Iterator[bytes]:
    """Yield the content of the file `name`, without any of its layers of compression.

    Raises:
        SourceReadError: The data exceeds a limit or is truncated. All content before that is yielded first.
            Corrupt data raises one of `DECOMPRESSION_ERRORS`.
    """
    for layer in range(MAX_COMPRESSION_LAYERS + 1):
        prefix = b""
        while len(prefix) < _MAGIC_BYTES and (chunk := next(chunks, b"")):
            prefix += chunk
        chunks = chain([prefix] if prefix else [], chunks)
        codec = _find_codec(prefix)
        if codec is None:
            yield from chunks
            return
        chunks = meter.measure_chunks((name, layer), _decompress_streams(name, chunks, codec))
    raise SourceReadError(
        name, f"the data is compressed more than {MAX_COMPRESSION_LAYERS} times; decompress it first"
    )


def _find_codec(prefix: bytes) -> _Codec | None:
    return next((codec for codec in _CODECS if re.match(codec.magic, prefix)), None)


def _decompress_streams(name: str, chunks: Iterator[bytes], codec: _Codec) -> Iterator[bytes]:
    """Decompress concatenated streams, which may be padded with zeros."""
    decompressor = codec.create_decompressor()
    while True:
        data = b""
        if decompressor.eof:
            unpadded_chunks = (chunk.lstrip(b"\0") for chunk in chain([decompressor.unused_data], chunks))
            if not (data := next(filter(None, unpadded_chunks), b"")):
                return
            decompressor = codec.create_decompressor()
        elif decompressor.needs_input and not (data := next(chunks, b"")):
            raise create_truncation_error(name, codec.name)
        if output := decompressor.decompress(data, CHUNK_BYTES):
            yield output
