"""Damaged files and full disks under an embedded index."""

import errno
import os
import subprocess

import numpy as np
import pytest
import tantivy

import plait
from plait.backends.embedded import searcher
from plait.backends.embedded.files import DamagedIndexError
from plait.errors import BackendError
from tests.support.helpers import (
    CountingEncoder,
    HashEncoder,
    create_corpus,
    get_ids,
    read_contents,
    run_plait,
    run_python,
)

DOCUMENT_COUNT = 300
ROW_BYTES = 16 * 4


def create_documents(prefix):
    return [{"id": f"{prefix}{n}", "text": f"rain {prefix}{n}"} for n in range(DOCUMENT_COUNT)]


def open_index(directory):
    return plait.Index("docs", dir=directory, model=HashEncoder())


def find_file(directory, pattern):
    return next(directory.rglob(pattern))


def list_file_sizes(directory):
    """Without tantivy's list of the files it has created, which keeps the names of deleted ones."""
    files = (path for path in directory.rglob("*") if path.name != ".managed.json")
    return {path: path.stat().st_size if path.is_file() else None for path in files}


def overwrite_row(path, row, content):
    with path.open("r+b") as stream:
        stream.seek(row * ROW_BYTES)
        stream.write(content)


def truncate_half(path):
    os.truncate(path, path.stat().st_size // 2)


def flip_first_byte(path):
    content = path.read_bytes()
    path.write_bytes(bytes([content[0] ^ 1]) + content[1:])


@pytest.fixture
def index(tmp_path):
    index = open_index(tmp_path)
    index.ingest(create_documents("old"))
    return index


VECTOR_DAMAGE = {
    "truncated": truncate_half,
    "empty": lambda path: path.write_bytes(b""),
    "missing": lambda path: path.unlink(),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "reordered": lambda path: path.write_bytes(np.fromfile(path, "<f4").reshape(-1, 16)[::-1].tobytes()),
    "one row zeroed": lambda path: overwrite_row(path, 7, bytes(ROW_BYTES)),
    "one row NaN": lambda path: overwrite_row(path, 7, b"\xff" * ROW_BYTES),
    "one row random": lambda path: overwrite_row(path, 7, np.random.default_rng(0).bytes(ROW_BYTES)),
    "one row copied": lambda path: overwrite_row(path, 8, path.read_bytes()[7 * ROW_BYTES :][:ROW_BYTES]),
}


@pytest.mark.parametrize("damage", VECTOR_DAMAGE)
def test_search_damaged_vectors_raises_until_rebuild(index, tmp_path, damage):
    expected = get_ids(index.search("rain old7", "dense"))
    path = find_file(tmp_path, "vectors.f32")
    VECTOR_DAMAGE[damage](path)
    if path.exists():
        os.utime(path, (0, 0))  # The clock's tick may be longer than this test.
    for reader in (index, open_index(tmp_path)):
        with pytest.raises(BackendError, match="rebuild=True"):
            reader.search("rain old7", "dense")
    assert index.search("old7", "bm25")[0].id == "old7"
    encoder = CountingEncoder()
    plait.Index("docs", dir=tmp_path, model=encoder).ingest(rebuild=True)
    assert not [text for text in encoder.texts if "old" in text]
    assert get_ids(index.search("rain old7", "dense")) == expected


def test_search_dense_reads_a_record_once_per_vector_file_version(index, tmp_path, monkeypatch):
    read_ids, read_record = [], searcher.Snapshot._read_record

    def record_read(self, address):
        record = read_record(self, address)
        read_ids.append(record["id"])
        return record

    monkeypatch.setattr(searcher.Snapshot, "_read_record", record_read)
    expected = list(index.run(["rain old7"], "dense"))
    first_read_ids = list(read_ids)
    assert read_ids.count("old7") == 1
    assert (list(index.run(["rain old7"], "dense")), read_ids) == (expected, first_read_ids)
    os.utime(find_file(tmp_path, "vectors.f32"), (0, 0))
    assert (list(index.run(["rain old7"], "dense")), read_ids) == (expected, first_read_ids * 2)


@pytest.mark.parametrize("damage", ["truncated", "empty", "missing"])
def test_ingest_short_vector_file_restores_rows(index, tmp_path, damage):
    VECTOR_DAMAGE[damage](find_file(tmp_path, "vectors.f32"))
    index.ingest(create_documents("new"))
    documents = create_documents("old") + create_documents("new")
    rankings = index.run([document["text"] for document in documents], "dense", limit=1)
    assert [ranking[0][0] for ranking in rankings] == [document["id"] for document in documents]


FILE_PATTERNS = ["plait-live", "settings.json", "meta.json", "*.fast", "*.idx", "*.pos", "*.store", "*.term"]


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        *((pattern, damage) for pattern in FILE_PATTERNS for damage in (truncate_half, flip_first_byte)),
        *((pattern, os.unlink) for pattern in FILE_PATTERNS[1:]),
        ("plait-live", lambda path: path.write_bytes(b"")),
        ("plait-live", lambda path: path.write_bytes(b"\xff\0")),
        ("settings.json", lambda path: path.write_text("[1]")),
        ("settings.json", lambda path: path.write_text("{}")),
        ("settings.json", lambda path: path.write_text('{"format": 1, "analyzer": 3}')),
        ("meta.json", lambda path: path.write_text('{"segments": []}')),
    ],
)
def test_index_damaged_file_raises_and_can_be_dropped(index, tmp_path, pattern, damage):
    damage(find_file(tmp_path, pattern))
    damaged = open_index(tmp_path)
    with pytest.raises(DamagedIndexError, match="drop"):
        damaged.search("rain", "bm25")
    with pytest.raises(DamagedIndexError):
        damaged.ingest(create_corpus(2))
    damaged.drop()
    damaged.ingest(create_corpus(2))
    assert damaged.count() == 2


def test_search_rust_panic_raises_backend_error(index, monkeypatch):
    def trigger_panic(self, request):
        # tantivy asserts that the limit is positive.
        self.searcher.search(tantivy.Query.all_query(), 0)

    monkeypatch.setattr(searcher.Snapshot, "execute_request", trigger_panic)
    with pytest.raises(BackendError, match="drop") as raised:
        index.search("rain", "bm25")
    assert not isinstance(raised.value.__cause__, Exception)


def test_rebuild_damaged_pending_generation_starts_again(index, tmp_path):
    with index.backend.open_writer() as writer:
        pending = writer.create_pending_generation(writer.get_active_generation().settings)
    (pending.directory / "documents" / "meta.json").write_text("")
    assert index.ingest(rebuild=True).live
    assert index.count() == DOCUMENT_COUNT
    assert not pending.directory.exists()


def test_ingest_pointer_write_fails_leaves_no_generation(tmp_path, monkeypatch):
    def raise_disk_full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("plait.backends.embedded.writer.replace_file", raise_disk_full)
    with pytest.raises(BackendError, match="disk space"):
        open_index(tmp_path).ingest(create_corpus(2))
    assert not list(tmp_path.glob("docs/plait-generation-*"))


@pytest.fixture
def run_on_full_disk(tmp_path):
    """Mounts a small tmpfs on `tmp_path` where that is permitted, and otherwise limits the size of files."""
    mount = ["sh", "-c", 'mount -t tmpfs -o size=16m tmpfs "$0"', tmp_path]
    is_mounted = subprocess.run(mount, capture_output=True).returncode == 0

    def run_ingest(arguments, free_bytes):
        limit = f"resource.setrlimit(resource.RLIMIT_FSIZE, ({free_bytes}, {free_bytes}))"
        filler = tmp_path / "filler"
        if is_mounted:
            status = os.statvfs(tmp_path)
            filler.write_bytes(bytes(status.f_bavail * status.f_frsize - free_bytes))
        script = f"""
import resource, plait
from tests.support.helpers import HashEncoder, create_corpus
index = plait.Index("docs", dir={str(tmp_path)!r}, model=HashEncoder())
{"" if is_mounted else limit}
try:
    index.ingest({arguments})
except plait.errors.BackendError as error:
    print(error)
"""
        result = run_python("-B", "-c", script)
        filler.unlink(missing_ok=True)
        return result

    yield run_ingest
    if is_mounted:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.parametrize("free_bytes", [0, 8192, 49152, 200_000])
@pytest.mark.parametrize("arguments", ["create_corpus(2000)", "create_corpus(2000), rebuild=True"])
def test_ingest_full_disk_releases_what_it_wrote(run_on_full_disk, tmp_path, arguments, free_bytes):
    index = open_index(tmp_path)
    index.ingest(create_documents("old"))
    expected_contents, expected_sizes = read_contents(index), list_file_sizes(tmp_path / "docs")
    result = run_on_full_disk(arguments, free_bytes)
    assert ("disk space" in result.stdout, result.stderr) == (True, "")
    assert list_file_sizes(tmp_path / "docs") == expected_sizes
    assert read_contents(open_index(tmp_path)) == expected_contents
    assert open_index(tmp_path).search("rain old7", "dense")[0].id == "old7"
    assert index.ingest(create_corpus(20)).indexed == 20


def test_delete_command_with_damaged_settings_drops_the_index(tmp_path):
    plait.Index(dir=tmp_path).ingest(["rain"], lexical_only=True)
    [settings_file] = tmp_path.glob("plait/*/settings.json")
    settings_file.write_text("{")
    assert run_plait("delete", "--whole-index", "--dir", tmp_path).returncode == 0
    assert not plait.Index(dir=tmp_path).exists()
