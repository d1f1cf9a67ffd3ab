"""The result and the error of every document reader."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from plait.errors import InputError
from plait.types import Block

#: Most of a PDF or Office file can be images, so this is above the limit of a document's text.
MAX_DOCUMENT_BYTES = 512 * 2**20

_DEFAULT_TITLE_PATTERN = re.compile(
    r"(?:untitled|unknown|title|(?:word )?document|(?:powerpoint )?presentation|slide) ?\d*|\(anonymous\)"
    r"|microsoft (?:word|powerpoint) - .*|.*\.(?:docx?|pptx?|pdf|dvi|tex|indd|odt|rtf)",
    re.IGNORECASE,
)


class InvalidDocumentError(InputError):
    """A document cannot be read. The message is the reason for its rejection."""


@dataclass(frozen=True)
class ParsedDocument:
    """The content of one file.

    Attributes:
        title: Empty if the file has none.
        text: Plain text, or the source of Markdown.
        metadata: JSON values from the front matter.
        blocks: The structure of `text`, in order of their starts.
    """

    title: str
    text: str
    metadata: Mapping[str, Any] = field(default_factory=dict)
    blocks: Sequence[Block] = ()

    def to_fields(self, id: str, **columns: Any) -> DocumentFields:
        """Return the fields of a `Row`. `columns`, such as `url`, override metadata of the same name."""
        return DocumentFields(self, {"id": id, "title": self.title, "text": self.text} | columns)


class DocumentFields(dict[str, Any]):
    """A row's columns, with the document whose metadata and blocks go into its record.

    The metadata is not among the columns, so a key such as `id` or `vector` cannot take a column's role.
    """

    def __init__(self, document: ParsedDocument, columns: Mapping[str, Any]) -> None:
        super().__init__(columns)
        self.document = document


def require_size_at_most(size_bytes: int, limit_bytes: int, subject: str) -> None:
    """Raise `InvalidDocumentError`, naming `subject`, if `size_bytes` exceeds `limit_bytes`."""
    if size_bytes > limit_bytes:
        limit = f"{limit_bytes >> 20} MB" if limit_bytes >= 2**20 else f"{limit_bytes >> 10} KB"
        raise InvalidDocumentError(f"{subject} exceeds the limit of {limit}")


def filter_title_property(title: str | None) -> str:
    """Return the title in a PDF or Office file's properties, or "" if it is a default or a file name."""
    title = (title or "").strip()
    return "" if _DEFAULT_TITLE_PATTERN.fullmatch(title) else title
