"""Recognizes BEIR collections, and locates their files."""

import os
import re
from pathlib import Path

from plait.errors import InputError
from plait.formats.readers import detection
from plait.formats.readers.input_file import InputFile
from plait.formats.readers.ir_datasets import DATASET_PREFIX
from plait.types import FilePath

CORPUS_FILE = "corpus.jsonl"
QUERIES_FILE = "queries.jsonl"
TEST_QRELS_FILE = "qrels/test.tsv"
_DATASET_ID_PREFIXES = ("beir/", "nano-beir/")
_QRELS_HEADER_PATTERN = re.compile(r'\s*"?query-id\W+corpus-id\W+score')


def is_beir_source(source: object) -> bool:
    """Return whether a readable source of queries or judgments belongs to a BEIR collection.

    That is a directory or a file in BEIR's layout, judgments with BEIR's header, or a `beir/` dataset id.
    """
    if detection.is_dataset_id(source):
        return source.removeprefix(DATASET_PREFIX).startswith(_DATASET_ID_PREFIXES)
    if not detection.is_path(source):
        return False
    if os.path.isdir(source):
        return True
    path = Path(source)
    if path.name.removesuffix(".gz") == QUERIES_FILE:
        return find_beir_file(path.parent, TEST_QRELS_FILE) is not None
    try:
        return bool(_QRELS_HEADER_PATTERN.match(InputFile(source, default_member=TEST_QRELS_FILE).head))
    except InputError:  # An archive of queries has no judgments.
        return False


def find_beir_file(directory: FilePath, relative_path: str) -> Path | None:
    """Return `relative_path` under `directory`, or else its `.gz` version, or None if neither exists."""
    candidates = (Path(directory, relative_path), Path(directory, f"{relative_path}.gz"))
    return next(filter(os.path.isfile, candidates), None)


def open_file_or_beir_file(path: FilePath, relative_path: str) -> InputFile:
    """Open `path` or, if it is a directory or an archive, its BEIR file `relative_path`.

    Raises:
        InputError: The file is missing or unreadable.
    """
    if not os.path.isdir(path):
        return InputFile(path, default_member=relative_path)
    if beir_path := find_beir_file(path, relative_path):
        return InputFile(beir_path)
    raise InputError(f"{path} is a directory without BEIR's {relative_path}; give the path of a file")
