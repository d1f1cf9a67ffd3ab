"""The errors that Plait raises on purpose. Each message is one line that names the cause and the fix."""

_uses_command_line_names = False


def use_command_line_names() -> None:
    """Make `format_option` return flags for the rest of this process. Only the command line calls this."""
    global _uses_command_line_names
    _uses_command_line_names = True


def format_option(python_spelling: str, flag: str | None = None) -> str:
    """Return an option as the current caller writes it, for use in a message.

    Args:
        python_spelling: Such as `id_prefix`, `rebuild=True` or `Columns(text=...)`.
        flag: The command line's spelling. By default it is derived: `--id-prefix`, `--rebuild`.
    """
    if not _uses_command_line_names:
        return python_spelling
    return flag or "--" + python_spelling.partition("=")[0].replace("_", "-")


class PlaitError(Exception):
    """Base of every error that the command line prints without a traceback."""


class InputError(PlaitError, ValueError):
    """A file, argument, pipeline or filter cannot be used as given."""


class UnsupportedError(InputError):
    """The backend or the index lacks the requested feature."""


class ModelError(PlaitError):
    """A model cannot be found, loaded or used with this index."""


class MissingIndexError(PlaitError):
    """The index does not exist."""


class BackendError(PlaitError):
    """The backend rejected a request or returned a partial response."""


class UnavailableError(BackendError):
    """The cluster is unreachable or overloaded; a later attempt may succeed."""


def describe_missing_extra(feature: str, extra: str) -> str:
    """Return the message for a `feature` that needs `extra`, which is not installed."""
    return f'{feature} requires the {extra} extra; install it with: pip install ".[{extra}]"'
