"""An on-disk cache of model outputs, shared by threads and processes."""

import hashlib
import logging
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing

import orjson

from plait.errors import ModelError
from plait.models.storage.integrity import add_checksum, verify_payload
from plait.models.storage.model_cache import get_cache_directory
from plait.utils.fork_barrier import delay_fork

_CREATE_TABLE = "CREATE TABLE IF NOT EXISTS results (key BLOB NOT NULL UNIQUE, value BLOB NOT NULL)"
_SELECT_USED_BYTES = (
    "SELECT (page_count - freelist_count) * page_size "
    "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)
_DELETE_OLDEST_ROWS = "DELETE FROM results WHERE rowid IN (SELECT rowid FROM results ORDER BY rowid LIMIT 16)"
_LOCK_TIMEOUT_SECONDS = 60
#: Prefixes each stored key, so that versions with different record formats can share a file.
_RECORD_FORMAT = b"\x02"
#: The statements are fixed, so a generic error or a constraint violation also means a corrupt file.
_CORRUPTION_CODES = (
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_CONSTRAINT,
)
_READ_ONLY_CODES = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)

_logger = logging.getLogger("plait")


def create_cache_key(*values: str | int) -> bytes:
    """Return a 16-byte digest of `values`, which is the same in every process."""
    return hashlib.sha256(orjson.dumps([str(value) for value in values])).digest()[:16]


class ResultCache:
    """A key-value cache of bytes in one SQLite file.

    A corrupt entry is a cache miss, and a corrupt file is replaced. Writes to a read-only file are skipped.

    Args:
        name: The file's name in the cache directory, without the suffix.
        max_bytes: The size beyond which the oldest entries are evicted; None for no limit.
    """

    def __init__(self, name: str, max_bytes: int | None = None) -> None:
        self.path = get_cache_directory() / f"{name}.sqlite"
        self._max_bytes = max_bytes

    def get_many(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        """Return the value of each of `keys` that is cached."""
        requested_keys = list(keys)
        entries: dict[bytes, bytes] = {}

        def read_entries(database: sqlite3.Connection) -> None:
            select = "SELECT CAST(value AS BLOB) FROM results WHERE key = ?"
            for key in requested_keys:
                for (record,) in database.execute(select, [_RECORD_FORMAT + key]):
                    if (value := verify_payload(record or b"", key)) is not None:
                        entries[key] = value

        self._run_with_repair("BEGIN", read_entries)
        return entries

    def put_many(self, entries: Mapping[bytes, bytes]) -> None:
        """Write `entries` in one transaction, and evict the oldest entries beyond `max_bytes`."""
        rows = [(_RECORD_FORMAT + key, add_checksum(value, key)) for key, value in entries.items()]

        def write_entries(database: sqlite3.Connection) -> None:
            database.executemany("INSERT OR REPLACE INTO results VALUES (?, ?)", rows)
            while self._max_bytes and database.execute(_SELECT_USED_BYTES).fetchone()[0] > self._max_bytes:
                if not database.execute(_DELETE_OLDEST_ROWS).rowcount:
                    break

        if rows:
            self._run_with_repair("BEGIN IMMEDIATE", write_entries)

    def _run_with_repair(self, begin_statement: str, operation: Callable[[sqlite3.Connection], None]) -> None:
        try:
            try:
                self._run_transaction(begin_statement, operation)
            except (sqlite3.Error, UnicodeDecodeError) as error:
                # SQLite quotes a corrupt schema in its message, which then may not decode.
                if isinstance(error, sqlite3.Error) and _get_result_code(error) not in _CORRUPTION_CODES:
                    raise
                _logger.warning("The cache file %s is corrupt (%s); replacing it.", self.path, error)
                self.path.unlink(missing_ok=True)
                self._run_transaction(begin_statement, operation)
        except (sqlite3.Error, OSError) as error:
            if _get_result_code(error) not in _READ_ONLY_CODES:
                raise ModelError(
                    f"Cannot use the cache file {self.path} ({error}); "
                    "set PLAIT_CACHE to a writable directory with free space."
                ) from error
            _logger.debug("The cache file %s is not writable (%s); results are not stored.", self.path, error)

    @delay_fork()
    def _run_transaction(self, begin_statement: str, operation: Callable[[sqlite3.Connection], None]) -> None:
        """A connection for each use costs little, and is never shared with a thread or a forked child."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(self.path, timeout=_LOCK_TIMEOUT_SECONDS, isolation_level=None)
        with closing(connection), connection:
            connection.execute(_CREATE_TABLE)
            connection.execute(begin_statement)
            operation(connection)


def _get_result_code(error: Exception) -> int:
    """Return SQLite's primary result code, or 0 for an error from elsewhere."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
