"""The rows that every reader produces, their size limits, and the errors of reading."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from plait.errors import InputError

MAX_RECORD_CHARACTERS = 64 * 2**20
MAX_NESTING_DEPTH = 64
RECORD_TOO_LONG_MESSAGE = "the record exceeds the limit of 64 MB"
NESTING_TOO_DEEP_MESSAGE = f"values are nested more than {MAX_NESTING_DEPTH} levels deep"


class SkipReason(StrEnum):
    """Why a file of a directory or an archive, or a sheet of a workbook, is not read."""

    HIDDEN = "hidden"
    EXCLUDED = "excluded"
    UNSUPPORTED = "unsupported type"
    #: A link in an archive, a second link to a directory, a device or a pipe.
    NOT_REGULAR = "link or special file"
    #: A later member of the archive has the same name.
    SUPERSEDED = "superseded"
    #: Queries, judgments, a README or a sheet of notes, beside the file or sheet that is the corpus.
    NOT_CORPUS = "not part of the corpus"


class Row(NamedTuple):
    """One record, usually as values by column name. With an `error`, `fields` holds the readable part."""

    location: str
    fields: Any
    error: str = ""
    #: The record is so malformed that it may hold other ids than the one in `fields`.
    may_hide_ids: bool = False
    #: The ids that the later lines of a multi-line record would have, if its quotes are accidental.
    enclosed_ids: tuple[str, ...] = ()
    #: This row is no record, and `fields` is the relative path of what was skipped.
    skip_reason: SkipReason | None = None


@dataclass(frozen=True)
class RowSource:
    """An opened source. Each call of `read_rows` starts at the first row."""

    read_rows: Callable[[], Iterator[Row]]
    row_count: int | None = None
    #: Returns the bytes read and the file size. None where progress is counted in rows.
    get_byte_progress: Callable[[], tuple[int, int]] | None = None
    #: Ids are derived from file paths.
    has_path_ids: bool = False


class SourceReadError(InputError):
    """Reading cannot continue at `location`, so the rest of the source is unknown."""

    def __init__(self, location: str, reason: str) -> None:
        super().__init__(location, reason)
        self.location = location
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.location}: {self.reason}"


class InvalidFieldError(Exception):
    """A value is invalid. The caller that catches this error adds the location."""


def raise_on_invalid_row(rows: Iterable[Row]) -> Iterator[tuple[str, Any]]:
    """Yield each row's location and fields, for inputs where skipping a row would change a measurement.

    Raises:
        InputError: A row has an `error`.
    """
    for row in rows:
        if row.error:
            raise InputError(f"{row.location}: {row.error}")
        yield row.location, row.fields


def format_exception_line(error: BaseException) -> str:
    """Return a library's error message as one line of at most 200 characters."""
    return " ".join(str(error).split())[:200] or type(error).__name__
