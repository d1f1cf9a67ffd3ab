"""Lists and streams the members of tar and zip archives. No member's name is ever used as a path on disk."""

import posixpath
import stat
import tarfile
import weakref
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count
from typing import IO, cast

from plait.formats.readers.base import SourceReadError
from plait.formats.readers.byte_sources import (
    ByteSource,
    RewindableReader,
    create_corruption_error,
)
from plait.formats.readers.compression import CHUNK_BYTES, create_truncation_error

#: The part of a tar archive that can be listed, and then read, without a second pass.
LOOKAHEAD_BYTES = 16 * 2**20

_ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")
_ZIP_ERRORS = (zipfile.BadZipFile, NotImplementedError, EOFError, ValueError, OverflowError)
_ZIP_ENCRYPTED_FLAG = 0x1
_ZIP_UTF8_FLAG = 0x800
_SUFFIX_BY_PACKAGE_PARTS = {
    ("[Content_Types].xml", "xl/workbook.xml"): ".xlsx",
    ("[Content_Types].xml", "word/document.xml"): ".docx",
    ("[Content_Types].xml", "ppt/presentation.xml"): ".pptx",
    ("mimetype", "content.xml"): ".odt",
    ("mimetype", "META-INF/container.xml"): ".epub",
}


class Member(ByteSource):
    """A file in an archive.

    Attributes:
        stored_name: The name as the archive has it.
        relative_path: That name without a leading `/`, `./` or `../`.
        is_regular: False for a link or a device, which has no content.
    """

    def __init__(
        self, archive: Archive, stored_name: str, is_regular: bool, read_stored: Callable[[], Iterator[bytes]]
    ) -> None:
        self.stored_name = stored_name
        self.relative_path = normalize_member_path(stored_name)
        self.is_regular = is_regular
        self._archive = archive
        self._read_stored = read_stored
        super().__init__(archive.source.path / self.relative_path, archive.source)

    def _read_stored_chunks(self) -> Iterator[bytes]:
        return self._read_stored()

    def verify_container(self) -> None:
        self._archive.verify_member(self)


class Archive(ABC):
    """An open archive. Its listing grows as it is iterated."""

    def __init__(self, source: ByteSource) -> None:
        self.source = source
        self.members: list[Member] = []

    @abstractmethod
    def _list_next_member(self) -> bool:
        """Append to `members`, or return False at the end of the archive."""

    @property
    def is_listing_cheap(self) -> bool:
        """Whether the next member can be listed without making the earlier ones cost a second pass."""
        return True

    def iterate_members(self) -> Iterator[Member]:
        """Yield every member but the directories, in stored order.

        Raises:
            SourceReadError: The archive is truncated or corrupt after the members that were yielded.
        """
        for index in count():
            if index == len(self.members) and not self._list_next_member():
                return
            yield self.members[index]

    def verify_member(self, member: Member) -> None:  # noqa: B027 (a zip member has its own checksum)
        """Raise `SourceReadError` if the checksum that covers `member` does not match."""


class TarArchive(Archive):
    """A tar archive, which has no index and is read sequentially."""

    def __init__(self, source: ByteSource) -> None:
        super().__init__(source)
        self._reader = RewindableReader(source, window_bytes=LOOKAHEAD_BYTES + 2**20)
        self._tar: tarfile.TarFile | None = None
        self._is_listed = False
        self._error: SourceReadError | None = None
        #: False while the caller iterates every member, and so reaches the checksum by itself.
        self.verifies_members = True

    @property
    def is_listing_cheap(self) -> bool:
        return self._tar is None or self._tar.offset <= LOOKAHEAD_BYTES

    def verify_member(self, member: Member) -> None:
        # The only checksum is that of the compression, at the end of the archive.
        while self.verifies_members and self._list_next_member():
            if self.members[-1].stored_name == member.stored_name:
                raise SourceReadError(
                    member.name, "the archive has a later version of this member; extract it"
                )

    def _list_next_member(self) -> bool:
        if self._error:
            raise self._error
        try:
            header = self._read_next_header()
        except SourceReadError as error:
            self._error = error
            raise
        if header:
            is_regular = header.isreg() and not header.issparse()
            read_stored = partial(self._read_range, header.offset_data, header.size if is_regular else 0)
            self.members.append(Member(self, header.name, is_regular, read_stored))
        return header is not None

    def _read_next_header(self) -> tarfile.TarInfo | None:
        try:
            if self._tar is None:
                self._reader.seek(0)
                self._tar = tarfile.TarFile(fileobj=cast("IO[bytes]", self._reader), encoding="utf-8")
            while not self._is_listed and (header := self._tar.next()):
                if not header.isdir():
                    return header
        except SourceReadError:
            raise
        except (tarfile.TarError, OSError, ValueError, RecursionError) as error:
            if not self._reader.read1():
                raise create_truncation_error(self.source.name, "tar") from None
            raise create_corruption_error(self.source.name, error) from None
        if not self._is_listed:
            self._require_end_marker(self._tar.offset)
            self._is_listed = True
        return None

    def _require_end_marker(self, offset: int) -> None:
        """tarfile takes a missing or damaged header for the end, which is really a run of zeros."""
        self._reader.seek(offset)
        while chunk := self._reader.read1():
            if chunk.strip(b"\0"):
                reason = f"the archive is corrupt: byte {offset:,} starts neither a member nor its end"
                raise SourceReadError(self.source.name, reason)
        if self._reader.tell() < offset + tarfile.BLOCKSIZE:
            raise create_truncation_error(self.source.name, "tar")

    def _read_range(self, offset: int, size_bytes: int) -> Iterator[bytes]:
        # tarfile's own member files discard the bytes just before a truncation.
        end_offset = offset + size_bytes
        while offset < end_offset:
            self._reader.seek(offset)
            if not (chunk := self._reader.read1(min(CHUNK_BYTES, end_offset - offset))):
                raise create_truncation_error(self.source.name, "tar")
            offset += len(chunk)
            yield chunk


class ZipArchive(Archive):
    """A zip archive, whose index lists every member.

    Raises:
        SourceReadError: The index is unreadable, or declares more data than the limit allows.
    """

    def __init__(self, source: ByteSource) -> None:
        super().__init__(source)
        resources = ExitStack()
        weakref.finalize(self, resources.close)
        try:
            self._zip = zipfile.ZipFile(resources.enter_context(source.open_seekable()))
        except SourceReadError:
            raise
        except (*_ZIP_ERRORS, OSError):
            raise SourceReadError(
                source.name, "the zip file is truncated or corrupt; download or copy it again"
            ) from None
        headers = [header for header in self._zip.infolist() if not header.filename.endswith(("/", "\\"))]
        source.meter.record_offset(source.size_bytes)
        # zipfile never returns more than the declared size.
        source.meter.require_within_limit(sum(header.file_size for header in headers))
        for header in headers:
            is_regular = not stat.S_ISLNK(header.external_attr >> 16)
            read_stored = partial(self._read_member, header)
            self.members.append(Member(self, _decode_zip_name(header), is_regular, read_stored))

    def _list_next_member(self) -> bool:
        return False

    def _read_member(self, header: zipfile.ZipInfo) -> Iterator[bytes]:
        if header.flag_bits & _ZIP_ENCRYPTED_FLAG:
            raise SourceReadError(self.source.name, "the archive is encrypted; extract it first")
        start_offset, size_bytes = header.header_offset, 0
        try:
            with self._zip.open(header) as stream:
                while chunk := stream.read(CHUNK_BYTES):
                    size_bytes += len(chunk)
                    offset = start_offset + header.compress_size * size_bytes // header.file_size
                    self.source.meter.offset = min(offset, self.source.size_bytes)
                    yield chunk
        except NotImplementedError:
            reason = f"zip compression method {header.compress_type} is not supported; extract the archive"
            raise SourceReadError(self.source.name, reason) from None
        except _ZIP_ERRORS as error:
            raise create_corruption_error(self.source.name, error) from None


def open_archive(source: ByteSource) -> Archive | None:
    """Return `source` as an archive, or None if its content is neither tar nor zip, or is an Office file."""
    prefix = source.read_prefix(tarfile.BLOCKSIZE)
    if not prefix.startswith(_ZIP_MAGICS):
        return TarArchive(source) if _is_tar(prefix) else None
    archive = ZipArchive(source)
    return None if _get_package_suffix(archive) else archive


def detect_container_suffix(source: ByteSource) -> str | None:
    """Return the usual suffix of an archive's or an Office file's content, or None for other content."""
    prefix = source.read_prefix(tarfile.BLOCKSIZE)
    if not prefix.startswith(_ZIP_MAGICS):
        return ".tar" if _is_tar(prefix) else None
    return _get_package_suffix(ZipArchive(source)) or ".zip"


def _get_package_suffix(archive: ZipArchive) -> str | None:
    paths = {member.relative_path for member in archive.members}
    return next(
        (suffix for parts, suffix in _SUFFIX_BY_PACKAGE_PARTS.items() if paths.issuperset(parts)), None
    )


def _is_tar(prefix: bytes) -> bool:
    """Return whether `prefix` starts with a tar header that has a valid checksum."""
    with suppress(tarfile.HeaderError):
        return bool(tarfile.TarInfo.frombuf(prefix[: tarfile.BLOCKSIZE], "utf-8", "surrogateescape"))
    return False


def normalize_member_path(name: str) -> str:
    return posixpath.normpath("/" + name.replace("\\", "/")).lstrip("/")


def _decode_zip_name(header: zipfile.ZipInfo) -> str:
    # macOS and Info-ZIP write UTF-8 names without the flag that declares them.
    with suppress(UnicodeError):
        if not header.flag_bits & _ZIP_UTF8_FLAG:
            return header.filename.encode("cp437").decode()
    return header.filename
