"""The counts of one ingest."""

from dataclasses import asdict, dataclass, field
from typing import Any

from plait.ingest.layouts import SourceLayout
from plait.types import Rejection


@dataclass
class IngestReport:
    """The result of `Index.ingest`. `read` is always `indexed + unchanged + rejected`.

    Attributes:
        read: Records read from the sources.
        indexed: Records that were new or changed.
        unchanged: Records that the index held already.
        rejected: Records that could not be used.
        embedded: Passages that went through the encoder.
        pruned: Documents deleted because they left their source.
        reassigned: Documents that belonged to another source before this ingest.
        renamed: Documents whose id changed to the value of a column such as `sku`.
        repaired: Documents written again because the engine's update API had removed their filter terms.
        carried: Documents that a rebuild copied from the previous generation.
        live: False if the records are in a rebuild's generation that is not yet active.
        waiting: True if that rebuild waits for other shards.
        refused: Why a prune, a repair or a rebuild's activation was not done.
        rejections: The first 100 rejections.
        rejections_file: The file that lists all of them.
        layouts: The role of each column, for each of the first 100 distinct layouts among the sources.
        warnings: The first 100 messages about doubtful ids and codes. They are also logged.
        skipped: Files of a directory or archive, sheets of a workbook and URLs of a crawl that were not read.
        skipped_by_reason: Their number for each reason, such as "hidden", "excluded" or "unsupported type".
        unsupported_suffixes: The number of files of an unsupported type, for each suffix.
    """

    read: int = 0
    indexed: int = 0
    unchanged: int = 0
    rejected: int = 0
    embedded: int = 0
    pruned: int = 0
    reassigned: int = 0
    repaired: int = 0
    carried: int = 0
    live: bool = True
    waiting: bool = False
    refused: str | None = None
    rejections: list[Rejection] = field(default_factory=list, repr=False)
    rejections_file: str | None = None
    renamed: int = 0
    layouts: list[SourceLayout] = field(default_factory=list, repr=False, compare=False)
    warnings: list[str] = field(default_factory=list, repr=False)
    skipped: int = 0
    skipped_by_reason: dict[str, int] = field(default_factory=dict, repr=False)
    unsupported_suffixes: dict[str, int] = field(default_factory=dict, repr=False)

    def to_json(self) -> dict[str, Any]:
        """Return the report as `plait ingest --json` prints it."""
        return asdict(self)
