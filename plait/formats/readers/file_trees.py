"""Lists the files of a directory or an archive in one form."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from plait.formats.readers.archives import Archive, Member
from plait.formats.readers.base import Row, SkipReason, SourceReadError
from plait.formats.readers.read_options import ReadOptions
from plait.formats.readers.source_paths import iterate_directory
from plait.utils.atomic_write import escape_path


class TreeEntry(NamedTuple):
    """One file. `skip_reason` is set if its name or its type of entry already rules it out."""

    relative_path: str
    file: Path | Member
    skip_reason: SkipReason | None = None

    @property
    def location(self) -> str:
        return self.file.name if isinstance(self.file, Member) else escape_path(self.file)

    def create_skip_row(self, reason: SkipReason) -> Row:
        return Row(self.location, self.relative_path, skip_reason=self.skip_reason or reason)


def list_directory(directory: Path, options: ReadOptions) -> Iterator[TreeEntry]:
    """Yield every file under `directory`, in order of names.

    Raises:
        SourceReadError: A subdirectory that is not skipped cannot be listed. All files are yielded first.
    """
    errors: list[OSError] = []
    visited_directories = set()

    def get_prefix(path: str) -> str:
        return "".join(f"{part}/" for part in Path(path).relative_to(directory).parts)

    for parent, subdirectories, file_names in os.walk(directory, onerror=errors.append, followlinks=True):
        prefix, real_path = get_prefix(parent), os.path.realpath(parent)
        directory_skip_reason = options.get_skip_reason(prefix) if prefix else None
        # Symbolic links can form a cycle, or lead from a skipped directory to a large tree.
        if real_path in visited_directories or (directory_skip_reason and os.path.islink(parent)):
            subdirectories.clear()
            yield TreeEntry(prefix.rstrip("/"), Path(parent), directory_skip_reason or SkipReason.NOT_REGULAR)
            continue
        visited_directories.add(real_path)
        subdirectories.sort()
        for name in sorted(file_names):
            path, skip_reason = Path(parent, name), options.get_skip_reason(prefix + name)
            if not skip_reason and os.path.exists(path) and not os.path.isfile(path):
                skip_reason = SkipReason.NOT_REGULAR
            yield TreeEntry(prefix + name, path, skip_reason)
    for error in errors:
        prefix = get_prefix(error.filename)
        if not (prefix and options.get_skip_reason(prefix)):
            raise SourceReadError(
                escape_path(error.filename), f"the directory cannot be read: {error.strerror}"
            )


def list_archive(archive: Archive, directory: str, options: ReadOptions) -> Iterator[TreeEntry]:
    """Yield every file under `directory` in `archive`, in stored order.

    A member is superseded only by one that is listed already, because a tar archive is read in one pass.

    Raises:
        SourceReadError: The archive is truncated or corrupt after the files that were yielded.
    """
    last_members = {member.stored_name: member for member in archive.members}
    listed_members = set(archive.members)
    for relative_path, member in iterate_directory(archive, directory):
        skip_reason = options.get_skip_reason(relative_path)
        if not member.is_regular:
            skip_reason = skip_reason or SkipReason.NOT_REGULAR
        elif member in listed_members and last_members[member.stored_name] is not member:
            skip_reason = skip_reason or SkipReason.SUPERSEDED
        yield TreeEntry(relative_path, member, skip_reason)
