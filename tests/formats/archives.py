"""Builds archives in memory."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
from compression import zstd

COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd.compress}


def create_tar(members):
    """`members` are pairs, or a dict, of names and contents. A `TarInfo` as the name is added as it is."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, content in members.items() if isinstance(members, dict) else members:
            header = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            content = content.encode() if isinstance(content, str) else content
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return stream.getvalue()


def create_zip(members, compression=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()
