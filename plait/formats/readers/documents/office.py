"""What DOCX and PPTX files share: the ZIP package and its limits."""

import zipfile
from io import BytesIO

from plait.formats.readers.documents.base import InvalidDocumentError, require_size_at_most

#: A Word file of 1,000 pages has about 20 MB of XML, and its tree takes several times that in memory.
MAX_XML_BYTES = 128 * 2**20
MAX_PACKAGE_PARTS = 50_000

_COMPOUND_FILE_MAGIC = b"\xd0\xcf\x11\xe0"


def copy_xml_parts(content: bytes) -> BytesIO:
    """Return a copy of an Office package in which images and other binary parts are empty.

    python-docx and python-pptx decompress every part with no limit, so they are given only this copy.

    Raises:
        InvalidDocumentError: The package is encrypted or past a limit.
    """
    if content.startswith(_COMPOUND_FILE_MAGIC):
        raise InvalidDocumentError(
            "the file is encrypted or in the Office 97-2003 format; save it as unencrypted DOCX or PPTX"
        )
    copy = BytesIO()
    with zipfile.ZipFile(BytesIO(content)) as source, zipfile.ZipFile(copy, "w") as target:
        parts = {part.filename: part for part in source.infolist()}
        if len(parts) > MAX_PACKAGE_PARTS:
            raise InvalidDocumentError(f"the file has more than {MAX_PACKAGE_PARTS:,} parts")
        xml_parts = {name: part for name, part in parts.items() if name.lower().endswith((".xml", ".rels"))}
        xml_size = sum(part.file_size for part in xml_parts.values())
        require_size_at_most(xml_size, MAX_XML_BYTES, "the file's decompressed XML")
        for name in parts:
            target.writestr(name, _read_part(source, xml_parts[name]) if name in xml_parts else b"")
    return copy


def _read_part(package: zipfile.ZipFile, part: zipfile.ZipInfo) -> bytes:
    # `zipfile` bounds the output of one read only for these two methods, which are all that Office allows.
    if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InvalidDocumentError(f"the part {part.filename!r} is not compressed with Deflate")
    with package.open(part) as stream:
        return stream.read(part.file_size)
