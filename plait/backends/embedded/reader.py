"""Finds the generations of an embedded index. The base of `EmbeddedBackend` and `EmbeddedWriter`."""

import re
from contextlib import suppress
from pathlib import Path

from plait.backends.base import Backend, IndexGeneration
from plait.backends.embedded.files import (
    DamagedIndexError,
    convert_read_errors,
    convert_write_errors,
    get_file_version,
)
from plait.backends.embedded.generation import SETTINGS_FILE_NAME, EmbeddedGeneration
from plait.errors import BackendError

GENERATION_PREFIX = "plait-generation-"
_GENERATION_NAME = re.compile(rf"{GENERATION_PREFIX}[\w-]+", re.ASCII)


class EmbeddedReader(Backend):
    def __init__(self, directory: Path) -> None:
        self.name = directory.name
        self.directory = directory
        self._pointer_path = directory / "plait-live"
        self._cached_generation: EmbeddedGeneration | None = None

    @property
    def location(self) -> str:
        return f"embedded, in {self.directory}"

    def get_active_generation(self, bypass_cache: bool = False) -> IndexGeneration | None:
        while (directory := self._read_active_directory()) is not None:
            try:
                with convert_read_errors(directory):
                    generation = self._cached_generation
                    if (
                        generation is None
                        or generation.directory != directory
                        or generation.settings_version != get_file_version(directory / SETTINGS_FILE_NAME)
                    ):
                        generation = self._cached_generation = self._open_generation(directory)
                    return generation
            except BackendError:
                # A rebuild may have replaced the generation while it was being opened.
                if self._read_active_directory() == directory:
                    raise
        return None

    def list_pending_generations(self) -> list[IndexGeneration]:
        generations: list[IndexGeneration] = []
        with convert_write_errors(self.directory):
            directories = self._list_inactive_directories()
        for directory in directories:
            # An incomplete or damaged generation cannot be resumed. The next activation removes it.
            with suppress(DamagedIndexError):
                generation = self._open_generation(directory)
                generation.count_documents()
                generations.append(generation)
        return generations

    def close(self) -> None:
        # The files are closed when the last running search releases the generation.
        self._cached_generation = None

    def _open_generation(self, directory: Path) -> EmbeddedGeneration:
        return EmbeddedGeneration(directory)

    def _read_active_directory(self) -> Path | None:
        with convert_read_errors(self._pointer_path):
            try:
                name = self._pointer_path.read_text().strip()
            except FileNotFoundError, NotADirectoryError:
                return None
        if not _GENERATION_NAME.fullmatch(name):
            raise DamagedIndexError.for_path(self._pointer_path, f"{name[:60]!r} is not a generation name")
        return self.directory / name

    def _list_inactive_directories(self) -> list[Path]:
        return sorted(set(self.directory.glob(f"{GENERATION_PREFIX}*")) - {self._read_active_directory()})
