"""Decides whether a stored document belongs to a source, and whether that source may replace it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from plait.formats import Corpus
from plait.formats.readers.source_paths import split_member_path


@dataclass(frozen=True)
class Source:
    """The identity of one corpus of an ingest."""

    name: str
    #: The real path of a file or directory; None for any other source.
    path: Path | None
    has_path_ids: bool

    @classmethod
    def from_corpus(cls, corpus: Corpus) -> Source:
        return cls(corpus.name, corpus.path, corpus.has_path_ids)


class SourceOwnership:
    """The ownership rules of one ingest. An `owner` is the source name stored with a document."""

    def __init__(self, sources: Sequence[Source], id_prefix: str, prune: bool) -> None:
        self._sources = sources
        self._id_prefix = id_prefix
        self._prune = prune
        # Called for each document, with few distinct owners.
        self._resolve_owner = cache(_resolve_owner)
        self.is_missing = cache(_is_missing)

    def is_same_source(self, source: Source, owner: str) -> bool:
        """Whether `owner` names `source`, directly or through a symbolic link."""
        return owner == source.name or (source.path is not None and self._resolve_owner(owner) == source.path)

    def is_in_this_ingest(self, owner: str) -> bool:
        return any(self.is_same_source(source, owner) for source in self._sources)

    def may_replace(self, source: Source, id: str, owner: str) -> bool:
        """Whether `source` may replace the document `id` of `owner`.

        An explicit id always may. Two directories can derive the same id from unrelated files.
        """
        if not source.has_path_ids or self.is_same_source(source, owner) or self.is_missing(owner):
            return True
        owner_path = self._resolve_owner(owner)
        if owner_path is None or source.path is None:
            return False
        owner_file = self._locate_file(owner_path, id)
        has_left_owner = self._prune and self.is_in_this_ingest(owner) and not os.path.lexists(owner_file)
        return has_left_owner or owner_file == self._locate_file(source.path, id)

    def _locate_file(self, source_path: Path, id: str) -> Path:
        if not os.path.isdir(source_path):
            return source_path
        return Path(os.path.realpath(source_path / id.removeprefix(self._id_prefix)))


def _resolve_owner(owner: str) -> Path | None:
    return Path(os.path.realpath(owner)) if os.path.isabs(owner) else None


def _is_missing(owner: str) -> bool:
    """Whether `owner` is a path that no longer exists.

    A path that cannot be checked is assumed to exist, and so is a member of an archive that exists.
    """
    if not os.path.isabs(owner):
        return False
    try:
        os.stat(split_member_path(owner)[0])
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
