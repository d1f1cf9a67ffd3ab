"""Resolves a path to its bytes: a file, standard input, or a member written as `archive/member`."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from plait.formats.readers.archives import (
    Archive,
    Member,
    detect_container_suffix,
    normalize_member_path,
    open_archive,
)
from plait.formats.readers.base import SourceReadError
from plait.formats.readers.byte_sources import STANDARD_INPUT_PATH, ByteSource, DiskFile, open_pipe
from plait.types import FilePath
from plait.utils.atomic_write import escape_path

_MAX_LISTED_MEMBERS = 20
_NOTICE_NAME_PATTERN = re.compile(
    r"(read_?me|licen[cs]e|copying|copyright|notice|changelog|citation|terms|source|manifest|(md5|sha\d*)sums?)"
    r"([._-].*)?(?<!\.csv)(?<!\.tsv)(?<!\.jsonl)",
    re.IGNORECASE,
)


def split_member_path(path: FilePath) -> tuple[FilePath, str]:
    """Split `path` after the regular file among its parents. Without one, the second part is empty."""
    if not os.path.lexists(path):
        for parent in Path(path).parents:
            if os.path.isfile(parent):
                return parent, normalize_member_path(Path(path).relative_to(parent).as_posix())
    return path, ""


def open_outer_file(path: FilePath) -> tuple[DiskFile, str]:
    """Open the file on disk that `path` is or lies in, and return it with the rest of `path`.

    Raises:
        SourceReadError: The file is missing or unreadable, or its start expands past the limit.
    """
    outer_path, member_path = split_member_path(path)
    file = open_pipe(path) if path == STANDARD_INPUT_PATH else DiskFile(outer_path)
    file.require_bounded_expansion()
    return file, member_path


def open_single_file(path: FilePath, default_member: str | None) -> tuple[ByteSource, str]:
    """Return the one file that `path` stands for, and the name of a workbook's sheet if `path` has one.

    Raises:
        SourceReadError: The file is missing or unreadable, or `path` does not select one member.
    """
    file, member_path = open_outer_file(path)
    archive = open_archive(file)
    if archive is None:
        require_no_member_path(file, member_path)
        return file, member_path
    return find_member(archive, member_path) or _select_member(archive, member_path, default_member), ""


def require_no_member_path(file: ByteSource, member_path: str) -> None:
    """Raise `SourceReadError` for a path that continues below a file which has no members or sheets."""
    if member_path and detect_container_suffix(file) != ".xlsx":
        raise SourceReadError(f"{file.name}/{member_path}", f"no such file; {file.name} is not an archive")


def find_member(archive: Archive, member_path: str) -> Member | None:
    """Return the file `member_path`, or None if that is a directory in `archive` or is empty.

    Raises:
        SourceReadError: `archive` has no such file or directory, or the member is a link.
    """
    if not member_path:
        return None
    match = None
    for index, member in enumerate(archive.iterate_members(), 1):
        if match is None and member.relative_path.startswith(f"{member_path}/"):
            return None
        # As in an extraction, the last member of a name replaces the earlier ones.
        match = member if member.relative_path == member_path else match
        if match and index == len(archive.members) and not archive.is_listing_cheap:
            break
    if match is None:
        raise create_member_error(archive, f"has no member {member_path!r}", archive.members)
    if not match.is_regular:
        raise SourceReadError(match.name, "this member is a link or a special file; name its target")
    return match


def iterate_directory(archive: Archive, directory: str) -> Iterator[tuple[str, Member]]:
    """Yield the members below `directory`, each with its path relative to that."""
    prefix = f"{directory}/" if directory else ""
    for member in archive.iterate_members():
        if member.relative_path.startswith(prefix):
            yield member.relative_path.removeprefix(prefix), member


def is_hidden(relative_path: str) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in relative_path.split("/"))


def is_notice(relative_path: str) -> bool:
    """Return whether a file is a README, a license or the like, which accompanies data."""
    return bool(_NOTICE_NAME_PATTERN.fullmatch(PurePosixPath(relative_path).name))


def create_member_error(archive: Archive, problem: str, members: Iterable[Member]) -> SourceReadError:
    """Return an error that lists `members`, and shows how to name one."""
    paths = sorted({escape_path(member.relative_path) for member in members})
    paths = [path for path in paths if not is_hidden(path)] or paths
    if not paths:
        return SourceReadError(archive.source.name, "the archive is empty")
    listing = ", ".join(map(repr, paths[:_MAX_LISTED_MEMBERS]))
    if len(paths) > _MAX_LISTED_MEMBERS:
        listing += f" and {len(paths) - _MAX_LISTED_MEMBERS:,} more"
    example = f"{archive.source.name if archive.source.path.exists() else 'ARCHIVE'}/{paths[0]}"
    return SourceReadError(
        archive.source.name, f"the archive {problem}; name one of {listing}, as in {example!r}"
    )


def _select_member(archive: Archive, directory: str, default_member: str | None) -> Member:
    members = {
        path: member
        for path, member in iterate_directory(archive, directory)
        if member.is_regular and not is_hidden(path)
    }
    candidate_lists = [[path for path in members if not is_notice(path)]]
    if default_member:
        # `qrels/test.tsv` in BEIR's layout, or else a name such as `qrels.dev.tsv`.
        keyword = re.split(r"\W", default_member)[0]
        candidate_lists += [
            [path for path in members if f"/{path}".endswith(f"/{default_member}")],
            [path for path in members if keyword in PurePosixPath(path).name.lower()],
        ]
    for paths in candidate_lists:
        if len(paths) == 1:
            return members[paths[0]]
    problem = "has several files" if len(members) > 1 else "has no data file"
    raise create_member_error(archive, problem, members.values() or archive.members)
