"""A crash-safe SQLite log of one experiment's definition, impressions and clicks."""

import os
import secrets
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from plait.errors import BackendError, InputError, format_option
from plait.experiments.assignment import Experiment
from plait.experiments.interleaving import InterleavedHit

#: `spelled_a` and `spelled_b` are the resolved pipelines, and `arm` is the user's variant.
_TABLE_DEFINITIONS = (
    "experiment (design TEXT, a TEXT, b TEXT, salt TEXT, spelled_a TEXT, spelled_b TEXT)",
    "impressions (id TEXT PRIMARY KEY, time REAL, user TEXT, arm INTEGER, query TEXT)",
    "shown (impression TEXT, document TEXT, rank INTEGER, team INTEGER, clicked_at REAL, "
    "PRIMARY KEY (impression, document)) WITHOUT ROWID",
)
_USER_SUMMARY_QUERY = """
    SELECT arm, count(*), sum(clicks), avg(clicks > 0), avg((margin > 0) - (margin < 0)) FROM (
        SELECT user, arm, count(clicked_at) AS clicks,
            total((clicked_at IS NOT NULL) * (2 * team - 1)) AS margin
        FROM impressions LEFT JOIN shown ON impression = id GROUP BY id
    ) GROUP BY user
"""

#: Held during each transaction, and across a fork.
_lock = threading.RLock()
_open_logs: weakref.WeakSet[ExperimentLog] = weakref.WeakSet()


class UserSummary(NamedTuple):
    variant: int | None
    impressions: int
    clicks: int
    #: The fraction of the user's impressions that have a click.
    click_rate: float
    #: The fraction of impressions in which B got more clicks, minus the fraction in which A did.
    preference: float


class ExperimentLog:
    """An experiment's log. It is thread-safe and fork-safe.

    Args:
        path: The SQLite file.
        experiment: The experiment to start or resume. Without it, `path` must be an existing log.

    Raises:
        InputError: `path` does not exist and `experiment` is None, or it holds a different experiment.
        BackendError: SQLite cannot read or write `path`. Every method can raise this too.
    """

    def __init__(self, path: Path, experiment: Experiment | None = None) -> None:
        if experiment is None and not path.is_file():
            option = format_option("experiment=...", "plait serve --experiment")
            raise InputError(f"Experiment log {path} does not exist. Create it with {option}.")
        self._path = path
        self._is_in_memory = str(path) == ":memory:"
        # The working directory may change before the connection is reopened.
        self._database_path = path if self._is_in_memory else path.absolute()
        self._connection: sqlite3.Connection | None = None
        with self._open_transaction() as connection:
            if experiment and not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                _create_tables(connection, experiment)
            design, a, b, salt = connection.execute("SELECT design, a, b, salt FROM experiment").fetchone()
        self.experiment = Experiment(design, (a, b), salt)
        if experiment and experiment != self.experiment:
            self.close()
            raise InputError(
                f"Experiment log {path} holds a different experiment (design={design}, a={a}, b={b}). "
                "Use a new file."
            )

    def close(self) -> None:
        """Close the connection. A later method call opens a new one."""
        with _lock:
            connection, self._connection = self._connection, None
            _open_logs.discard(self)
            if connection is not None:
                connection.close()

    def pin_pipelines(self, resolved_a: str, resolved_b: str) -> None:
        """Store the resolved pipelines once, so that a new `default` cannot change a running variant."""
        update = "UPDATE experiment SET spelled_a = ?, spelled_b = ? WHERE spelled_a IS NULL"
        with self._open_transaction() as connection:
            connection.execute(update, (resolved_a, resolved_b))

    def get_pipelines(self) -> tuple[str, str]:
        """Return the expressions of A and B: the pinned ones if there are any, otherwise as defined."""
        select = "SELECT coalesce(spelled_a, a), coalesce(spelled_b, b) FROM experiment"
        with self._open_transaction() as connection:
            return connection.execute(select).fetchone()

    def add_impression(self, user: str, query: str, hits: Sequence[InterleavedHit], offset: int = 0) -> str:
        """Log a page of hits that was shown.

        Args:
            user: The user ID, of which only a salted hash is stored.
            query: The query text.
            hits: The page, in order.
            offset: The number of hits before this page.

        Returns:
            The impression ID to pass to `add_click`.
        """
        impression_id = secrets.token_hex(16)
        pseudonym, variant = self.experiment.pseudonymize_user(user), self.experiment.assign_variant(user)
        impression_row = impression_id, time.time(), pseudonym, variant, query
        hit_rows = [(impression_id, hit.id, rank, hit.team) for rank, hit in enumerate(hits, offset + 1)]
        with self._open_transaction() as connection:
            connection.execute("INSERT INTO impressions VALUES (?, ?, ?, ?, ?)", impression_row)
            connection.executemany("INSERT INTO shown VALUES (?, ?, ?, ?, NULL)", hit_rows)
        return impression_id

    def add_click(self, impression_id: str, document_id: str) -> bool:
        """Log a click idempotently, and return whether the impression contains `document_id`."""
        update = "UPDATE shown SET clicked_at = coalesce(clicked_at, ?) WHERE impression = ? AND document = ?"
        with self._open_transaction() as connection:
            return connection.execute(update, (time.time(), impression_id, document_id)).rowcount > 0

    def list_user_summaries(self) -> list[UserSummary]:
        """Return the aggregated impressions and clicks of each user."""
        with self._open_transaction() as connection:
            return [UserSummary(*row) for row in connection.execute(_USER_SUMMARY_QUERY)]

    @contextmanager
    def _open_transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with _lock, self._get_connection() as connection:
                yield connection
        except sqlite3.Error as error:
            raise BackendError(
                f"Cannot use {self._path} as an experiment log: {error}. Check the path and the disk."
            ) from None

    def _get_connection(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = sqlite3.connect(self._database_path, check_same_thread=False)
            if not self._is_in_memory:
                _open_logs.add(self)
            # An acknowledged click must be durable.
            self._connection.execute("PRAGMA synchronous = FULL")
        return self._connection


def _create_tables(connection: sqlite3.Connection, experiment: Experiment) -> None:
    # With a write-ahead log, an analysis does not block the server's writes.
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("BEGIN")
    for definition in _TABLE_DEFINITIONS:
        connection.execute(f"CREATE TABLE {definition}")
    row = experiment.design, *experiment.pipelines, experiment.salt
    connection.execute("INSERT INTO experiment VALUES (?, ?, ?, ?, NULL, NULL)", row)


def _close_before_fork() -> None:
    """Close every connection, and hold `_lock` so that none opens until the fork completes.

    A child inherits SQLite's record of its file locks but not the locks. Even on a new connection it would
    write to a write-ahead log that the parent is free to delete.
    """
    _lock.acquire()
    for log in list(_open_logs):
        log.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_close_before_fork, after_in_parent=_lock.release, after_in_child=_lock.release
    )
