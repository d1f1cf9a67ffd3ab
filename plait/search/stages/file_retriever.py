"""The base class of retrievers that a file defines."""

import os
from dataclasses import dataclass
from typing import ClassVar

from plait.errors import InputError
from plait.search.stages.base import Retriever


@dataclass(frozen=True, kw_only=True, repr=False)
class FileRetriever(Retriever):
    """A retriever whose first argument is a path. The file is read again when it changes."""

    file: str
    positional_option: ClassVar[str] = "file"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._validate_string("file")

    @property
    def opens_resources(self) -> bool:
        return True

    def _get_cache_key(self) -> tuple[str, int]:
        """Return the file's absolute path and its modification time in nanoseconds."""
        try:
            return os.path.abspath(self.file), os.stat(self.file).st_mtime_ns
        except OSError, ValueError:
            raise InputError(f"{self.name} cannot find the file {self.file}; check the path.") from None
