"""The file of rejected records."""

from pathlib import Path
from typing import IO

import orjson

from plait.errors import InputError, format_option
from plait.types import Rejection


class RejectionLog:
    """Writes JSON lines to `path`. An existing file is replaced only when the first rejection arrives."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._stream: IO[bytes] | None = None

    def write_rejection(self, rejection: Rejection) -> None:
        try:
            if self._stream is None:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self._stream = self.path.open("wb")
            self._stream.write(orjson.dumps(rejection) + b"\n")
        except OSError as error:
            raise InputError(
                f"Cannot write rejected records to {self.path} ({error.strerror}); "
                f"set {format_option('rejections')} to another file."
            ) from error

    def close(self) -> None:
        if self._stream:
            self._stream.close()
