"""Checks that an output file would not overwrite one of a command's inputs, or another of its outputs."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from plait.errors import InputError
from plait.formats import beir
from plait.formats.readers import text_files
from plait.formats.readers.base import SourceReadError
from plait.formats.readers.source_paths import split_member_path
from plait.types import FilePath

_BEIR_PATTERNS = (beir.CORPUS_FILE, beir.QUERIES_FILE, "qrels/*.tsv")


def require_not_input(parameter: str, output: str | os.PathLike[str], inputs: Iterable[object]) -> None:
    """Refuse an output path that is an input file, under any link or spelling.

    Args:
        parameter: The name of the output option, for the error message.
        output: The file to be written.
        inputs: Files that are read. A directory stands for its BEIR files or, without a BEIR corpus, for the
            files that an ingest reads from it. Values that are not paths are ignored.

    Raises:
        InputError: `output` is one of those files.
    """
    # As `open_atomic_writer` resolves it: `missing/../name` is `name`.
    real_path = os.path.realpath(output)
    if not os.path.isfile(real_path):
        return
    for source in inputs:
        for file in _list_source_files(source):
            if _is_same_file(real_path, file):
                raise InputError(
                    f"{parameter}={os.fspath(output)!r} would overwrite the input {file}; "
                    "choose another file."
                )


def require_distinct_outputs(outputs: Mapping[str, FilePath]) -> None:
    """Refuse two outputs that are the same file. A device, such as /dev/null, may be repeated.

    Args:
        outputs: The path of each output option, by the option's name.

    Raises:
        InputError: Two of the paths are one file.
    """
    for (first_name, first), (second_name, second) in combinations(outputs.items(), 2):
        is_device = os.path.exists(first) and not os.path.isfile(first)
        if not is_device and _is_same_file(first, second):
            raise InputError(
                f"{first_name}={os.fspath(first)!r} and {second_name}={os.fspath(second)!r} are the "
                "same file; choose a different file for each."
            )


def list_beir_files(directory: FilePath) -> list[Path]:
    """Return the corpus, queries and qrels files that exist in a BEIR `directory`."""
    patterns = [pattern + suffix for pattern in _BEIR_PATTERNS for suffix in ("", ".gz")]
    return [file for pattern in patterns for file in Path(directory).glob(pattern)]


def _list_source_files(source: object) -> Iterator[FilePath]:
    if not isinstance(source, str | os.PathLike):
        return
    if os.path.isfile(outer_path := split_member_path(source)[0]):
        yield outer_path
    elif os.path.isdir(source) and beir.find_beir_file(source, beir.CORPUS_FILE):
        yield from list_beir_files(source)
    elif os.path.isdir(source):
        with suppress(SourceReadError):  # The ingest reports an unreadable subdirectory.
            yield from text_files.list_text_files(Path(source))


def _is_same_file(first: FilePath, second: FilePath) -> bool:
    try:
        return os.path.samefile(first, second)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)
