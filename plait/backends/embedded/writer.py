"""Creates, activates and deletes the generations of an embedded index, under its file lock."""

import secrets
import shutil
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

from plait.backends.analysis.languages import ANALYZERS
from plait.backends.base import MARKER_PREFIX, IndexGeneration, IndexWriter
from plait.backends.embedded.files import convert_write_errors, replace_file
from plait.backends.embedded.generation import SETTINGS_FILE_NAME, EmbeddedGeneration, create_generation_files
from plait.backends.embedded.reader import GENERATION_PREFIX, EmbeddedReader
from plait.backends.settings import Settings
from plait.errors import BackendError, UnsupportedError


class EmbeddedWriter(EmbeddedReader, IndexWriter):
    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        #: One instance per directory, because tantivy allows only one writer in each.
        self._open_generations: dict[Path, EmbeddedGeneration] = {}
        self._created_generations: list[EmbeddedGeneration] = []

    def validate_settings(self, settings: Settings) -> None:
        defaults = Settings()
        for name in ("k1", "b", "quantization", "shards", "replicas"):
            value = getattr(settings, name)
            if value != getattr(defaults, name) and (name, value) != ("replicas", 0):
                raise UnsupportedError(
                    f"The embedded backend cannot set {name}; {name}={value!r} requires a cluster."
                )
        if settings.analyzer not in ANALYZERS:
            is_custom = isinstance(settings.analyzer, dict)
            requested = "custom analyzers" if is_custom else f"analyzer {settings.analyzer!r}"
            raise UnsupportedError(
                f"The embedded backend does not support {requested}; expected one of {', '.join(ANALYZERS)}."
            )

    def create_first_generation(self, settings: Settings) -> IndexGeneration:
        if active := self.get_active_generation():
            return active
        # The generations that an interrupted drop left must not be resumed as a rebuild.
        self.drop_index()
        generation = self.create_pending_generation(settings)
        try:
            self.activate_generation(generation, generation)
        except BackendError:
            self._remove_inactive_generations()
            raise
        return generation

    def create_pending_generation(self, settings: Settings) -> IndexGeneration:
        name_prefix = f"{GENERATION_PREFIX}{settings.compute_digest()}-"
        for pending in self.list_pending_generations():
            if pending.name.startswith(name_prefix):
                return pending
        directory = self.directory / (name_prefix + secrets.token_hex(4))
        try:
            with convert_write_errors(self.directory):
                create_generation_files(directory, settings)
                generation = self._open_generation(directory)
        except BaseException:
            shutil.rmtree(directory, ignore_errors=True)
            raise
        self._created_generations.append(generation)
        return generation

    def list_markers(self, pending: IndexGeneration) -> set[str]:
        return {path.name for path in (self.directory / pending.name).glob(f"{MARKER_PREFIX}*")}

    def update_markers(self, pending: IndexGeneration, add: Collection[str], remove: Collection[str]) -> None:
        directory = self.directory / pending.name
        with convert_write_errors(self.directory):
            for marker in remove:
                (directory / marker).unlink(missing_ok=True)
            for marker in add:
                (directory / marker).touch()

    def block_writes(self, active: IndexGeneration) -> None:
        """Do nothing: the file lock already excludes other writers."""

    def activate_generation(self, pending: IndexGeneration, blocked: IndexGeneration) -> None:
        self.close_generations()
        with convert_write_errors(self.directory):
            replace_file(self._pointer_path, pending.name.encode())
            self._remove_inactive_generations()

    def drop_index(self) -> None:
        with convert_write_errors(self.directory):
            self._pointer_path.unlink(missing_ok=True)
            self._remove_inactive_generations()

    def cancel_retries(self) -> None:
        """Do nothing: embedded writes are not retried."""

    def close_generations(self) -> None:
        """Close the tantivy writer of every open generation, discarding uncommitted writes."""
        with ExitStack() as cleanup:
            for generation in self._open_generations.values():
                cleanup.callback(generation.close_writer)

    def remove_failed_generations(self) -> None:
        """Release the disk space of the pending generations that this writer created and could not write."""
        for generation in self._created_generations:
            if generation.has_storage_failure and generation.directory != self._read_active_directory():
                with convert_write_errors(self.directory):
                    _remove_generation(generation.directory)

    def _open_generation(self, directory: Path) -> EmbeddedGeneration:
        if directory not in self._open_generations:
            self._open_generations[directory] = EmbeddedGeneration(directory)
        return self._open_generations[directory]

    def _remove_inactive_generations(self) -> None:
        for directory in self._list_inactive_directories():
            _remove_generation(directory)


def _remove_generation(directory: Path) -> None:
    # The settings go first, so that a partly removed generation is never resumed as a rebuild.
    (directory / SETTINGS_FILE_NAME).unlink(missing_ok=True)
    shutil.rmtree(directory, ignore_errors=True)
