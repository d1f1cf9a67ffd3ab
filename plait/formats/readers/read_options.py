"""The options for reading the files of a corpus."""

import io
import os
from collections.abc import Iterable

from plait.errors import InputError, format_option
from plait.formats.readers.base import SkipReason
from plait.formats.readers.byte_sources import ByteSource
from plait.formats.readers.detection import parse_format
from plait.formats.readers.input_file import InputFile
from plait.formats.readers.source_paths import is_hidden


class ReadOptions:
    """The validated `encoding`, `format` and `exclude` of `open_corpus`.

    Raises:
        InputError: A value is invalid.
    """

    def __init__(
        self, encoding: str | None = None, format: str | None = None, exclude: str | Iterable[str] | None = ()
    ) -> None:
        if encoding is not None:
            try:
                io.TextIOWrapper(
                    io.BytesIO(), encoding
                )  # Unlike `codecs.lookup`, it refuses base64 and zlib.
                "".encode(encoding)
            except LookupError, TypeError, ValueError:
                raise InputError(
                    f"{format_option('encoding')} must be a text encoding such as cp1252, got {encoding!r}"
                ) from None
        self.encoding = encoding
        self.format = None if format is None else parse_format(format)
        self._exclude_spec = None
        if exclude:
            from pathspec import GitIgnoreSpec

            try:
                patterns = [exclude] if isinstance(exclude, str | os.PathLike) else exclude
                # `./drafts` is how a shell completes a path, but as a pattern it would match nothing.
                lines = [line[line.startswith("./") :] for line in map(os.fspath, patterns)]
                self._exclude_spec = GitIgnoreSpec.from_lines(lines)
            except TypeError, ValueError:
                raise InputError(
                    f"{format_option('exclude')} must be gitignore patterns such as '*.log', got {exclude!r}"
                ) from None

    def open_file(self, source: ByteSource) -> InputFile:
        return InputFile(source, encoding=self.encoding or "UTF-8")

    def get_skip_reason(self, relative_path: str) -> SkipReason | None:
        """Return why a file is skipped for its name alone. A directory's path ends with a slash."""
        if is_hidden(relative_path):
            return SkipReason.HIDDEN
        return SkipReason.EXCLUDED if self.is_excluded(relative_path) else None

    def is_excluded(self, relative_path: str) -> bool:
        return self._exclude_spec is not None and self._exclude_spec.match_file(relative_path)
