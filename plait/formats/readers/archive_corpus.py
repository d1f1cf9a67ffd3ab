"""Decides which members of an archive are the corpus, and reads them in one pass.

The corpus is one data file, its numbered parts, or documents as in a directory. The choice rests on the
members that can be listed cheaply, and a later member that contradicts it is rejected.
"""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from plait.errors import InputError
from plait.formats.readers import detection
from plait.formats.readers.archives import Archive, Member, TarArchive
from plait.formats.readers.base import Row, RowSource, SkipReason, SourceReadError
from plait.formats.readers.column_names import ColumnAliases
from plait.formats.readers.csv_dialect import mask_digits
from plait.formats.readers.detection import DATA_FORMATS, DOCUMENT_FORMATS, FileFormat
from plait.formats.readers.file_trees import TreeEntry, list_archive
from plait.formats.readers.read_options import ReadOptions
from plait.formats.readers.source_paths import create_member_error, is_notice
from plait.formats.readers.text_files import NO_DOCUMENTS_MESSAGE, is_document, read_entry_rows

#: BEIR's and MS MARCO's names for the corpus.
_CORPUS_NAME_PATTERN = re.compile(r"(corpus\.jsonl|collection\.tsv)(\.(gz|zstd?|bz2|xz))?")
_EVALUATION_PATH_PATTERN = re.compile(r"(^|/)qrels/|(queries|qrels|topics|top\d+)([._-][^/]*)?$")
_PART_NAME_PATTERN = re.compile(r".*\d(\.(gz|zstd?|bz2|xz))?")


class ArchiveCorpus:
    """The corpus under `directory` in `archive`. `open_data_file` opens one member as a source of rows."""

    def __init__(
        self,
        archive: Archive,
        directory: str,
        options: ReadOptions,
        aliases: ColumnAliases,
        open_data_file: Callable[[Member], RowSource],
    ) -> None:
        self._archive = archive
        self._directory = directory
        self._options = options
        self._aliases = aliases
        self._open_data_file = open_data_file
        #: Whether the corpus has BEIR's or MS MARCO's name, so that it has no other parts.
        self._has_standard_name = False

    def open_rows(self) -> RowSource:
        """Open the members that are the corpus.

        Raises:
            InputError: No member is a corpus, or several could be; or the first data file is invalid.
        """
        source = self._archive.source
        if isinstance(self._archive, TarArchive):
            self._archive.verifies_members = False
        first_part = self._select_first_part()
        row_source = RowSource(
            lambda: read_entry_rows(self._list_entries(), self._options, self._aliases),
            get_byte_progress=lambda: (source.meter.offset, source.size_bytes),
            has_path_ids=True,
        )
        if first_part is None:
            return row_source
        first_rows = self._open_data_file(_get_member(first_part))
        return replace(
            row_source,
            read_rows=lambda: self._read_part_rows(first_part, first_rows),
            has_path_ids=first_rows.has_path_ids,
        )

    def _list_entries(self) -> Iterator[TreeEntry]:
        return list_archive(self._archive, self._directory, self._options)

    def _select_first_part(self) -> TreeEntry | None:
        """Return the first data file of the corpus, or None if the corpus is documents."""
        entries = self._look_ahead()
        root = posixpath.commonpath([posixpath.dirname(entry.relative_path) for entry in entries] or [""])
        for entry in entries if self._options.format not in DOCUMENT_FORMATS else ():
            directory, name = posixpath.split(entry.relative_path)
            if directory == root and _CORPUS_NAME_PATTERN.fullmatch(name):
                self._has_standard_name = True
                return entry
        candidates = [entry for entry in entries if not is_notice(entry.relative_path)]
        if len(candidates) == 1 and not self._is_document_content(candidates[0]):
            return candidates[0]
        parts = [entry for entry in candidates if self._is_data_file(entry)]
        has_documents = any(is_document(entry, self._options) for entry in (candidates or entries))
        if has_documents and not (parts and self._options.format in DATA_FORMATS):
            return None
        if len({_get_part_pattern(entry) for entry in parts}) == 1:
            return parts[0]
        if parts:
            raise create_member_error(self._archive, "has several data files", map(_get_member, parts))
        if any(is_document(entry, self._options) for entry in entries) and not any(
            map(_is_evaluation_file, entries)
        ):
            return None
        raise create_member_error(
            self._archive, f"has no corpus file and {NO_DOCUMENTS_MESSAGE}", self._archive.members
        )

    def _look_ahead(self) -> list[TreeEntry]:
        """List the unskipped entries that are cheap to reach, or more until one may be a corpus."""
        entry_count, has_candidate = 0, False
        try:
            for entry in self._list_entries():
                entry_count += 1
                is_corpus = self._is_data_file(entry) or is_document(entry, self._options)
                has_candidate |= is_corpus and not is_notice(entry.relative_path)
                is_last_listed = entry.file is self._archive.members[-1]
                if has_candidate and is_last_listed and not self._archive.is_listing_cheap:
                    break
        except SourceReadError:
            if not has_candidate:  # Otherwise the full read reports it, after the records before it.
                raise
        # Listed again, because only now are superseded members known.
        entries = zip(range(entry_count), self._list_entries(), strict=False)
        return [entry for _, entry in entries if not entry.skip_reason]

    def _is_data_file(self, entry: TreeEntry) -> bool:
        path = entry.relative_path
        if entry.skip_reason or is_notice(path) or _is_evaluation_file(entry):
            return False
        declared_format = detection.detect_format_from_name(path)
        if self._options.format in DATA_FORMATS:
            is_undeclared = declared_format is FileFormat.TEXT or not detection.get_format_suffix(path)
            return declared_format is self._options.format or is_undeclared
        # MS MARCO v2 names its parts `msmarco_passage_00.gz`.
        is_numbered = not detection.get_format_suffix(path) and _PART_NAME_PATTERN.fullmatch(path)
        return declared_format in DATA_FORMATS or bool(is_numbered)

    def _is_document_content(self, entry: TreeEntry) -> bool:
        if self._options.format:
            return self._options.format in DOCUMENT_FORMATS
        if not is_document(entry, self._options):
            return False
        file = self._options.open_file(_get_member(entry))
        return detection.detect_corpus_format(file, self._aliases) in DOCUMENT_FORMATS

    def _read_part_rows(self, first_part: TreeEntry, first_rows: RowSource) -> Iterator[Row]:
        for entry in self._list_entries():
            if entry.file is first_part.file:
                yield from first_rows.read_rows()
            elif entry.skip_reason or self._accompanies_corpus(entry):
                yield entry.create_skip_row(SkipReason.NOT_CORPUS)
            elif not self._has_standard_name and _get_part_pattern(entry) == _get_part_pattern(first_part):
                yield from self._read_later_part(_get_member(entry))
            elif self._is_data_file(entry) or (
                is_document(entry, self._options) and not self._options.format
            ):
                reason = f"only {first_part.relative_path!r} was read; give the path of each member"
                yield Row(entry.location, {}, reason)
            else:
                yield entry.create_skip_row(SkipReason.UNSUPPORTED)

    def _accompanies_corpus(self, entry: TreeEntry) -> bool:
        if self._has_standard_name:
            return not _CORPUS_NAME_PATTERN.fullmatch(posixpath.basename(entry.relative_path))
        return is_notice(entry.relative_path) or _is_evaluation_file(entry)

    def _read_later_part(self, member: Member) -> Iterator[Row]:
        try:
            row_source = self._open_data_file(member)
        except InputError as error:
            reason = error.reason if isinstance(error, SourceReadError) else str(error)
            return iter([Row(member.name, {}, reason)])
        return row_source.read_rows()


def _get_member(entry: TreeEntry) -> Member:
    assert isinstance(entry.file, Member)
    return entry.file


def _is_evaluation_file(entry: TreeEntry) -> bool:
    return bool(_EVALUATION_PATH_PATTERN.search(entry.relative_path.lower()))


def _get_part_pattern(entry: TreeEntry) -> PurePosixPath:
    """Return what the parts of one file have in common: their path, apart from its numbers."""
    return PurePosixPath(mask_digits(entry.relative_path))
