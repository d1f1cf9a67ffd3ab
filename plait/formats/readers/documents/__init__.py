"""Converts the bytes of one document to its title, text, metadata and structure."""

from plait.errors import InputError, describe_missing_extra
from plait.formats.readers.base import format_exception_line
from plait.formats.readers.documents.base import (
    MAX_DOCUMENT_BYTES,
    DocumentFields,
    InvalidDocumentError,
    ParsedDocument,
    require_size_at_most,
)
from plait.utils.lazy_import import import_fork_safely

__all__ = [
    "DOCUMENT_FORMATS",
    "DOCUMENT_FORMAT_BY_SUFFIX",
    "MAX_DOCUMENT_BYTES",
    "DocumentFields",
    "InvalidDocumentError",
    "ParsedDocument",
    "parse_document",
]

#: Each format has a module of the same name, with a function `parse_content(content, encoding)`.
DOCUMENT_FORMATS = ("text", "markdown", "rst", "html", "pdf", "docx", "pptx", "notebook")
DOCUMENT_FORMAT_BY_SUFFIX = {
    **dict.fromkeys((".txt", ".text"), "text"),
    **dict.fromkeys((".md", ".markdown", ".mdx", ".qmd", ".rmd"), "markdown"),
    ".rst": "rst",
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    ".pdf": "pdf",
    ".docx": "docx",
    ".pptx": "pptx",
    ".ipynb": "notebook",
}
_EXTRA_BY_MODULE = {"pypdfium2": "pdf", "docx": "office", "pptx": "office"}


def parse_document(content: bytes, format: str, *, encoding: str | None = None) -> ParsedDocument:
    """Parse one document.

    Args:
        content: The whole file, decompressed, of at most `MAX_DOCUMENT_BYTES`.
        format: One of `DOCUMENT_FORMATS`.
        encoding: The codec of a text format, if it has no byte order mark. The default is the charset that
            an HTML page declares, or else UTF-8.

    Returns:
        The document. Its text is empty if the file has none.

    Raises:
        InvalidDocumentError: `content` is damaged, encrypted, undecodable or past a limit, or the format's
            extra is not installed. The message is the reason, without a location.
        InputError: `format` is unknown.
    """
    if format not in DOCUMENT_FORMATS:
        raise InputError(f"format must be one of {', '.join(DOCUMENT_FORMATS)}, got {format!r}")
    require_size_at_most(len(content), MAX_DOCUMENT_BYTES, "the file")
    try:
        reader = import_fork_safely(f"{__name__}.{format}")
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA_BY_MODULE:
            raise
        extra = _EXTRA_BY_MODULE[error.name]
        raise InvalidDocumentError(describe_missing_extra(format.upper(), extra)) from None
    try:
        return reader.parse_content(content, encoding)
    except InvalidDocumentError:
        raise
    except RecursionError:
        raise InvalidDocumentError("the document's elements are nested too deeply") from None
    except Exception as error:  # The parsing libraries raise arbitrary types for damaged input.
        raise InvalidDocumentError(
            f"the file is damaged or is not in the {format} format: {format_exception_line(error)}"
        ) from error
