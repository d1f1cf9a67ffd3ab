"""The ids that one ingest has read, kept on disk so that memory stays bounded."""

import sqlite3
from collections.abc import Iterable, Iterator

_BATCH_ID_COUNT = 1000


class DocumentIdTracker:
    """Detects duplicate ids, and tells a prune or a rebuild which documents this run has read."""

    def __init__(self) -> None:
        #: Whether a rejected record's id is unknown, so that any stored document might be that record.
        self.has_unknown_ids = False
        # With no file name, SQLite spills to a temporary file that disappears even after a kill.
        self._database = sqlite3.connect("")
        self._database.execute("PRAGMA cache_size = -65536")
        self._database.execute("PRAGMA journal_mode = OFF")
        # `location` is that of the id's first valid record, and NULL if it had none.
        self._database.execute(
            "CREATE TABLE seen (id TEXT PRIMARY KEY, location TEXT, is_indexed INT) WITHOUT ROWID"
        )
        self._database.execute("CREATE TABLE enclosed (id TEXT PRIMARY KEY, location TEXT) WITHOUT ROWID")
        self._database.execute("CREATE TABLE reserved (id TEXT PRIMARY KEY, generated_id TEXT) WITHOUT ROWID")
        self._database.execute("CREATE INDEX by_generated_id ON reserved (generated_id)")
        self._database.execute("CREATE TABLE copied (id TEXT PRIMARY KEY) WITHOUT ROWID")

    def close(self) -> None:
        self._database.close()

    def register_id(self, id: str, location: str) -> str | None:
        """Record a valid record. If it is a duplicate, returns the location of the first with its id."""
        upsert = (
            "INSERT INTO seen VALUES (?, ?, 1) ON CONFLICT (id) "
            "DO UPDATE SET location = excluded.location, is_indexed = 1 WHERE location IS NULL"
        )
        if self._database.execute(upsert, (id, location)).rowcount:
            return None
        return self._database.execute("SELECT location FROM seen WHERE id = ?", (id,)).fetchone()[0]

    def register_invalid_id(self, id: str | None) -> None:
        """Record an invalid record, which protects its stored version from a prune."""
        if id is None:
            self.has_unknown_ids = True
        else:
            self._database.execute("INSERT OR IGNORE INTO seen VALUES (?, NULL, 0)", (id,))

    def register_enclosed_id(self, id: str, location: str) -> None:
        """Record that the quoted cell at `location` has a line that looks like a row with this id."""
        self._database.execute("INSERT OR IGNORE INTO enclosed VALUES (?, ?)", (id, location))

    def scan_enclosed_ids(self) -> Iterator[dict[str, str]]:
        """Yield batches of the enclosed ids that no record had, with their locations."""
        rows = self._database.execute(
            "SELECT id, location FROM enclosed WHERE id NOT IN (SELECT id FROM seen)"
        )
        while batch := rows.fetchmany(_BATCH_ID_COUNT):
            yield dict(batch)

    def mark_rejected(self, id: str | None) -> None:
        """Record that a valid record was not written."""
        self._database.execute("UPDATE seen SET is_indexed = 0 WHERE id = ?", (id,))

    def was_indexed(self, id: str) -> bool:
        """Return whether the generation holds this run's version of the document."""
        return bool(
            self._database.execute("SELECT 1 FROM seen WHERE id = ? AND is_indexed", (id,)).fetchone()
        )

    def find_unread_ids(self, ids: Iterable[str]) -> set[str]:
        """Return those of `ids` that no record had, valid or not."""
        lookup = "SELECT 1 FROM seen WHERE id = ?"
        return {id for id in ids if not self._database.execute(lookup, (id,)).fetchone()}

    def reserve_id(self, id: str, generated_id: str | None) -> None:
        """Keep later natural keys from using `id`. A record with a natural key gives its `generated_id`."""
        self._database.execute("INSERT OR IGNORE INTO reserved VALUES (?, ?)", (id, generated_id))

    def is_reserved(self, id: str) -> bool:
        return bool(self._database.execute("SELECT 1 FROM reserved WHERE id = ?", (id,)).fetchone())

    def get_reserved_id(self, generated_id: str) -> str | None:
        """Return the id of the earlier record that had `generated_id`, and therefore the same content."""
        lookup = "SELECT id FROM reserved WHERE generated_id = ?"
        row = self._database.execute(lookup, (generated_id,)).fetchone()
        return row and row[0]

    def mark_copied(self, id: str) -> None:
        self._database.execute("INSERT OR IGNORE INTO copied VALUES (?)", (id,))

    def scan_copied_ids(self) -> Iterator[list[str]]:
        """Yield batches of the ids that a rebuild copied from the previous generation."""
        rows = self._database.execute("SELECT id FROM copied")
        while batch := rows.fetchmany(_BATCH_ID_COUNT):
            yield [id for (id,) in batch]
