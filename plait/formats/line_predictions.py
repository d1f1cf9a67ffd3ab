"""Reads doc2query predictions without ids, as docTTTTTquery publishes them: line n belongs to passage n."""

import io
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from plait.errors import InputError
from plait.formats.readers.base import (
    MAX_RECORD_CHARACTERS,
    RECORD_TOO_LONG_MESSAGE,
    InvalidFieldError,
    format_exception_line,
)
from plait.formats.readers.input_file import InputFile
from plait.formats.schema.coercion import validate_text
from plait.types import FilePath
from plait.utils.atomic_write import escape_path

#: As in `predicted_queries_topk_sample007.txt012-1004000`. The last number is the model's training step.
_FILE_NAME_PATTERN = re.compile(r".*?(?:sample_?(?P<sample>\d+))?\.txt(?P<part>\d*)(?:-\d+)?(?:\.gz)?")
_MAX_SNIFFED_LINES = 100
#: The published zip file expands to a few times its size.
_MAX_ZIP_EXPANSION_RATIO = 200


class _PredictionFile(NamedTuple):
    name: str
    read_lines: Callable[[], Iterator[str]]


class LinePredictions:
    """Predictions in consecutive parts. Each sample file of a part has one line per passage."""

    def __init__(self, name: str, parts: list[list[_PredictionFile]]) -> None:
        self.name = name
        self._parts = parts

    def count_lines(self) -> int:
        """Return the number of passages, reading only the first sample."""
        return sum(1 for files in self._parts for _ in files[0].read_lines())

    def read_queries(
        self, is_selected: Callable[[int], object] | None = None
    ) -> Iterator[tuple[int, list[str]]]:
        """Yield each passage's index, from 0, and its queries. A blank line is a passage without queries.

        Args:
            is_selected: Whether to yield the passage with an index. By default all are yielded.

        Raises:
            InputError: The samples of a part differ in length, or a line is invalid.
        """
        rows = chain.from_iterable(map(_zip_samples, self._parts))
        for index, lines in enumerate(rows):
            if is_selected is None or is_selected(index):
                try:
                    text = validate_text("\t".join(lines))
                except InvalidFieldError as error:
                    raise InputError(f"{self.name}, passage {index}: {error}") from None
                yield index, list(filter(None, map(str.strip, text.split("\t"))))


def open_line_predictions(path: FilePath) -> LinePredictions | None:
    """Open a file, directory or zip file of predictions without ids. Return None if `path` has ids.

    Raises:
        InputError: `path` is unreadable, or a part or a sample file is missing.
    """
    name = escape_path(path)
    if os.path.isdir(path):
        paths = [child for child in sorted(Path(path).iterdir()) if _match_file_name(child.name)]
        return _arrange_files(name, [_wrap_input_file(InputFile(child)) for child in paths])
    if os.path.isfile(path) and zipfile.is_zipfile(path) and (members := _list_zip_members(path)):
        return _arrange_files(name, members)
    file = InputFile(path)
    file.require_content()
    return _arrange_files(name, [_wrap_input_file(file)]) if _lacks_ids(file) else None


def _match_file_name(name: str) -> re.Match[str] | None:
    """Return the match of a name that has a sample number, a part number or the published prefix."""
    name = PurePosixPath(name).name
    match = None if name.startswith(".") else _FILE_NAME_PATTERN.fullmatch(name)
    is_published = match and (match["sample"] or match["part"] or name.startswith("predicted_queries_topk"))
    return match if is_published else None


def _lacks_ids(file: InputFile) -> bool:
    """Return whether most lines start with a query. A table's lines start with an id and a separator."""
    lines = [line for line in file.get_head_lines(_MAX_SNIFFED_LINES) if line.strip()]
    if not lines or lines[0].lstrip().startswith(("{", "[", "PAR1")) or "\0" in file.head:
        return False
    if not any("\t" in line for line in lines):
        # A line that joins many queries often has a comma, but not after a single word.
        rows = [re.split("[,;|]", line, maxsplit=1) for line in lines]
        has_header_or_id = any(len(cells) > 1 and len(cells[0].split()) <= 2 for cells in rows[:1])
        has_separators = 2 * sum(len(cells) > 1 and len(cells[0].split()) <= 1 for cells in rows) > len(rows)
        return not (has_separators or (has_header_or_id and all(len(cells) > 1 for cells in rows)))
    # `paste` joins samples with tabs. An id may have spaces too, but is rarely a lowercase phrase.
    first_cells = (line.partition("\t")[0] for line in lines)
    phrase_count = sum(cell.islower() and len(cell.split()) > 2 and "." not in cell for cell in first_cells)
    return 2 * phrase_count > len(lines)


def _wrap_input_file(file: InputFile) -> _PredictionFile:
    return _PredictionFile(file.name, lambda: (line for _, line in file.read_lines()))


def _list_zip_members(path: FilePath) -> list[_PredictionFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if _match_file_name(member.filename)]
    except zipfile.BadZipFile as error:
        raise InputError(f"{escape_path(path)}: the zip file is corrupt: {error}") from None
    if sum(member.file_size for member in members) > _MAX_ZIP_EXPANSION_RATIO * os.path.getsize(path):
        raise InputError(
            f"{escape_path(path)} expands to more than {_MAX_ZIP_EXPANSION_RATIO} times its size; "
            "extract it and give the directory"
        )
    return [
        _PredictionFile(member.filename, partial(_read_zip_lines, path, member.filename))
        for member in members
    ]


def _read_zip_lines(path: FilePath, member_name: str) -> Iterator[str]:
    try:
        with (
            zipfile.ZipFile(path) as archive,
            io.TextIOWrapper(archive.open(member_name), "utf-8-sig", "surrogateescape", "\n") as stream,
        ):
            yield from iter(partial(stream.readline, MAX_RECORD_CHARACTERS + 1), "")
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError) as error:
        raise InputError(
            f"{escape_path(path)}: cannot read {member_name!r}: {format_exception_line(error)}"
        ) from None


def _arrange_files(name: str, files: list[_PredictionFile]) -> LinePredictions:
    """Order `files` by part and sample, and check that no part of any sample is missing."""
    if not files:
        raise InputError(f"{name} has no files named like predicted_queries_topk_sample000.txt000-1004000")
    numbered_files = []
    for file in files:
        match = _match_file_name(file.name)
        sample, part = (match["sample"], match["part"]) if match else (None, None)
        numbered_files.append((int(sample) if sample else None, int(part) if part else None, file))
    # docTTTTTquery's instructions write merged copies beside the samples and their parts.
    preferred_form = max((sample is not None, part is not None) for sample, part, _ in numbered_files)
    file_by_key: dict[tuple[int, int], _PredictionFile] = {}
    for sample, part, file in numbered_files:
        if (sample is not None, part is not None) == preferred_form:
            other_file = file_by_key.setdefault((part or 0, sample or 0), file)
            if other_file is not file:
                raise InputError(f"{other_file.name} and {file.name} are the same sample and part; keep one")
    samples = sorted({sample for _, sample in file_by_key})
    parts = []
    for part in range(max(file_by_key)[0] + 1):
        for sample in samples:
            if (part, sample) not in file_by_key:
                raise InputError(
                    f"{name} lacks part {part} of sample {sample}, which would shift the later passages; "
                    "give a directory that has every part, from 0"
                )
        parts.append([file_by_key[part, sample] for sample in samples])
    return LinePredictions(name, parts)


def _zip_samples(files: list[_PredictionFile]) -> Iterator[list[str]]:
    iterators = [file.read_lines() for file in files]
    line_count = 0
    while True:
        lines = [line for iterator in iterators if (line := next(iterator, None)) is not None]
        if len(lines) < len(files):
            break
        line_count += 1
        if max(map(len, lines)) > MAX_RECORD_CHARACTERS:
            raise InputError(f"{files[0].name}:{line_count}: {RECORD_TOO_LONG_MESSAGE}")
        yield lines
    if lines:
        counts = {sum(1 for _ in file.read_lines()): file.name for file in files}
        descriptions = ", ".join(f"{name} has {count:,}" for count, name in sorted(counts.items())[:2])
        raise InputError(f"The samples of one part must have the same number of lines, but {descriptions}")
