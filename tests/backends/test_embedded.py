"""File ownership, unsupported settings and crash recovery of an embedded index."""

import shutil

import pytest

import plait
from plait.errors import BackendError, UnsupportedError
from tests.support.fake_models import HashEncoder
from tests.support.helpers import build_reference_contents, create_corpus, get_ids, read_contents


@pytest.fixture
def index(tmp_path):
    return plait.Index("docs", dir=tmp_path, model=HashEncoder())


def test_rebuild_and_drop_foreign_files_are_unchanged(index, tmp_path):
    foreign_files = [
        tmp_path / path for path in ("docs/settings.json", "docs/documents/a.txt", "other/plait-live")
    ]
    for file in foreign_files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
    index.ingest(create_corpus(5))
    index.ingest(rebuild=True, analyzer="german")
    index.drop()
    remaining = {
        file: file.read_text() for file in tmp_path.rglob("*") if file.is_file() and file.stat().st_size
    }
    assert remaining == dict.fromkeys(foreign_files, "mine")


@pytest.mark.parametrize(
    ("option", "expected_message"),
    [
        ({"k1": 0.9}, "k1"),
        ({"b": 0.4}, "set b"),
        ({"quantization": "int8"}, "quantization"),
        ({"shards": 2}, "shards"),
        ({"replicas": 1}, "replicas"),
        ({"analyzer": "cjk"}, "analyzer 'cjk'"),
        ({"analyzer": {"analyzer": {"plait": {"tokenizer": "standard"}}}}, "custom analyzers"),
    ],
)
def test_ingest_unsupported_setting_raises_with_its_name(index, option, expected_message):
    with pytest.raises(UnsupportedError, match=expected_message):
        index.ingest(create_corpus(3), **option)
    assert not index.exists()


def test_ingest_after_interrupted_drop_starts_empty(index, tmp_path):
    index.ingest(create_corpus(5))
    (tmp_path / "docs" / "plait-live").unlink()
    index.ingest(create_corpus(1))
    assert read_contents(index).keys() == {"d0"}


def test_ingest_after_partial_vector_row_keeps_rows_aligned(index, tmp_path):
    index.ingest([{"id": "a", "text": "rain"}])
    with next(tmp_path.rglob("vectors.f32")).open("ab") as vectors:
        vectors.write(b"\xff" * 70)
    index.ingest([{"id": "b", "text": "snow"}])
    for text, id in (("rain", "a"), ("snow", "b")):
        top_hit = index.search(text, "dense")[0]
        assert (top_hit.id, top_hit.score) == (id, pytest.approx(1, abs=0.01))


def test_search_truncated_vector_file_raises_until_rebuild(index, tmp_path):
    index.ingest(create_corpus(5))
    expected = get_ids(index.search("rain", "dense"))
    next(tmp_path.rglob("vectors.f32")).write_bytes(b"\0" * 64)
    with pytest.raises(BackendError, match="rebuild=True"):
        index.search("rain", "dense")
    index.ingest(rebuild=True)
    assert get_ids(index.search("rain", "dense")) == expected


def test_index_moved_directory_opens_with_the_same_contents(index, tmp_path):
    index.ingest(create_corpus(5))
    shutil.move(tmp_path / "docs", tmp_path / "moved")
    moved = plait.Index("moved", dir=tmp_path)
    assert read_contents(moved) == build_reference_contents(tmp_path, create_corpus(5), model=HashEncoder())


def test_delete_inside_ingest_raises_instead_of_deadlocking(index):
    index.ingest(create_corpus(2))
    with pytest.raises(BackendError, match="Another writer"):
        index.ingest(create_corpus(5), progress=lambda *_: index.delete("d1"))
    assert index.count() == 2
