"""Terminal output: results on stdout, progress and messages on stderr."""

import logging
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import orjson

from plait.types import Progress

if TYPE_CHECKING:
    pass

#: Exit statuses. Typer uses 2 for a usage error, and 130 for Ctrl-C.
EXIT_FAILURE = 1
#: The command completed only part of the requested work.
EXIT_INCOMPLETE = 3
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
#: The interval between progress lines when stderr is not a terminal.
_PROGRESS_INTERVAL_SECONDS = 15


def replace_control_characters(text: str) -> str:
    """Replace each control character with a space, which disables escape sequences and preserves offsets."""
    return _CONTROL_CHARACTERS.sub(" ", text)


def print_message(message: str) -> None:
    print(replace_control_characters(message), file=sys.stderr)


def print_json(value: Any) -> None:
    sys.stdout.flush()
    options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    sys.stdout.buffer.write(orjson.dumps(value, option=options))
    sys.stdout.buffer.flush()


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_message(record.getMessage())


def configure_logging() -> None:
    logger = logging.getLogger("plait")
    logger.setLevel(logging.INFO)
    logger.handlers, logger.propagate = [_StderrHandler()], False


def enable_debug_log() -> None:
    """Also print DEBUG records, which include each engine request."""
    logging.getLogger("plait").setLevel(logging.DEBUG)


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Yield a callback that draws progress bars on a terminal, and otherwise prints periodic lines."""
    if not sys.stderr.isatty():
        yield _create_progress_logger()
        return
    from rich import progress
    from rich.console import Console

    description = progress.TextColumn("{task.description}", markup=False)
    columns = (
        description,
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bars:
        task_ids: dict[str, progress.TaskID] = {}

        def update_progress(task: str, completed: int, total: int | None) -> None:
            if task not in task_ids:
                task_ids[task] = bars.add_task(replace_control_characters(task))
            bars.update(task_ids[task], completed=completed, total=total)

        yield update_progress


def _create_progress_logger() -> Progress:
    next_log_time = time.monotonic() + _PROGRESS_INTERVAL_SECONDS

    def update_progress(task: str, completed: int, total: int | None) -> None:
        nonlocal next_log_time
        if time.monotonic() >= next_log_time:
            next_log_time = time.monotonic() + _PROGRESS_INTERVAL_SECONDS
            print_message(f"{task}: {completed / total:.0%}" if total else f"{task}: {completed:,}")

    return update_progress


def print_lines(text: str) -> None:
    """Print `text` with its control characters replaced, except for newlines."""
    print("\n".join(map(replace_control_characters, text.removesuffix("\n").split("\n"))))
