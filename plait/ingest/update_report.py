"""The counts of one metadata update."""

from dataclasses import asdict, dataclass, field
from typing import Any

from plait.types import Rejection


@dataclass
class UpdateReport:
    """The result of `Index.update_metadata`. `read` is always `updated + unchanged + rejected`.

    Attributes:
        read: Records read.
        updated: Records that changed a document's metadata.
        unchanged: Records whose values the document had already.
        rejected: Records that are invalid, or whose id the index lacks.
        rejections: The rejections; only the first 100 if there is a `rejections_file`.
        rejections_file: The file that lists all of them.
    """

    read: int = 0
    updated: int = 0
    unchanged: int = 0
    rejected: int = 0
    rejections: list[Rejection] = field(default_factory=list, repr=False)
    rejections_file: str | None = None

    def to_json(self) -> dict[str, Any]:
        """Return the report as `plait update --json` prints it."""
        return asdict(self)
