import gzip
import json
import random
import tarfile
import zipfile

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from plait.errors import InputError
from plait.formats import open_corpus, read_qrels, read_queries, read_run
from plait.formats.readers import archives, byte_sources, compression
from plait.types import Query, Record

from .archives import COMPRESSORS, create_tar, create_zip
from .helpers import ContainsText, read_documents, read_outcomes

COLLECTION = "0\tRain falls.\n1\tSnow melts.\n"
EXPECTED_OUTCOMES = [("0", "Rain falls."), ("1", "Snow melts.")]
BEIR_MEMBERS = {
    "tiny/qrels/train.tsv": "query-id\tcorpus-id\tscore\nq2\t1\t1\n",
    "tiny/qrels/test.tsv": "query-id\tcorpus-id\tscore\nq1\t0\t1\n",
    "tiny/corpus.jsonl": '{"_id": "0", "text": "Rain falls."}\n{"_id": "1", "text": "Snow melts."}\n',
    "tiny/queries.jsonl": '{"_id": "q1", "text": "rain"}\n{"_id": "q2", "text": "snow"}\n',
}
PACKERS = {
    "zip": create_zip,
    "tar": create_tar,
    "tgz": lambda members: gzip.compress(create_tar(members)),
}


def generate_rows(row_count, first_id=0, text_bytes=20):
    generator = random.Random(first_id)
    return "".join(
        f"{first_id + index}\t{generator.randbytes(text_bytes).hex()} end\n" for index in range(row_count)
    )


@pytest.fixture(params=PACKERS)
def write_archive(request, write_file):
    return lambda members: write_file(f"archive.{request.param}", PACKERS[request.param](members))


@pytest.fixture
def small_lookahead(monkeypatch):
    monkeypatch.setattr(archives, "LOOKAHEAD_BYTES", 2**12)


@pytest.mark.parametrize("codec", COMPRESSORS)
@pytest.mark.parametrize("is_tar", [False, True])
def test_open_corpus_compressed_content_is_recognized_without_suffix(write_file, codec, is_tar):
    content = create_tar({"collection.tsv": COLLECTION}) if is_tar else COLLECTION.encode()
    concatenated_streams = COMPRESSORS[codec](content[:9]) + COMPRESSORS[codec](content[9:])
    assert read_outcomes(write_file("download", concatenated_streams)) == EXPECTED_OUTCOMES


@pytest.mark.parametrize("codec", COMPRESSORS)
@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: b"?" + data[1:]])
def test_open_corpus_damaged_second_stream_is_incomplete(write_file, codec, damage):
    compress = COMPRESSORS[codec]
    corpus = open_corpus(write_file("a.tsv", compress(COLLECTION.encode()) + damage(compress(b"2\tHail\n"))))
    first, second, *_, rejection = corpus
    assert (first.document.id, second.document.id, corpus.complete) == ("0", "1", False)
    assert "truncated" in rejection.reason or "corrupt" in rejection.reason


@pytest.mark.parametrize(
    ("members", "expected_skips"),
    [
        ({"export.txt": "id\ttext\n" + COLLECTION}, {}),
        ({"README.md": "About", "data/a.tsv": COLLECTION}, {"not part of the corpus": 1}),
        (
            {"a.tsv": COLLECTION, "__MACOSX/._a.tsv": "\0", "a.png": "\0"},
            {"hidden": 1, "unsupported type": 1},
        ),
        (
            {"qrels.dev.tsv": "1\t0\t0\t1\n", "collection.tsv": COLLECTION, "queries.dev.tsv": "1\train\n"},
            {"not part of the corpus": 2},
        ),
        (BEIR_MEMBERS, {"not part of the corpus": 3}),
        ({"a.parquet": pd.DataFrame(EXPECTED_OUTCOMES, columns=["id", "text"]).to_parquet()}, {}),
        (
            {
                f"v2/passage_0{id}.gz": gzip.compress(json.dumps({"pid": id, "passage": text}).encode())
                for id, text in EXPECTED_OUTCOMES
            },
            {},
        ),
    ],
    ids=["txt", "readme", "macos", "msmarco", "beir", "parquet", "parts"],
)
def test_open_corpus_archive_selects_corpus_and_counts_the_rest(write_archive, members, expected_skips):
    corpus = open_corpus(write_archive(members))
    assert [(record.document.id, record.document.text) for record in corpus] == EXPECTED_OUTCOMES
    assert (corpus.skipped_by_reason, corpus.complete, corpus.has_path_ids) == (expected_skips, True, False)


def test_open_corpus_ambiguous_archive_lists_members(write_archive, monkeypatch):
    path = write_archive({"train.tsv": COLLECTION, "test.tsv": "5\tFog.\n"})
    with pytest.raises(InputError, match=r"several data files; name one of 'test.tsv', 'train.tsv'"):
        open_corpus(path)
    with pytest.raises(InputError, match=r"no member 'dev.tsv'; name one of 'test.tsv'"):
        open_corpus(path / "dev.tsv")
    monkeypatch.chdir(path.parent)
    assert read_outcomes(f"{path.name}/train.tsv") == EXPECTED_OUTCOMES
    assert [record.document.id for record in open_corpus(path, exclude=["train*"])] == ["5"]


def test_readers_archive_member_returns_queries_judgments_and_run(write_archive):
    path = write_archive({"queries.dev.tsv": "1\train\n", "queries.train.tsv": "2\tsnow\n"})
    assert read_queries(path / "queries.dev.tsv") == [Query("rain", "1")]
    for reader in (read_queries, open_corpus):
        with pytest.raises(InputError, match=r"'queries.dev.tsv', 'queries.train.tsv'"):
            reader(path)
    assert read_qrels(open_corpus(write_archive(BEIR_MEMBERS)).qrels_path) == {"q1": {"0": 1}}
    assert read_run(write_archive({"README": "About", "bm25.run": "1 Q0 a 1 2 t\n"})) == {"1": {"a": 2}}


def test_open_corpus_archive_of_documents_equals_directory(write_archive, write_file, tmp_path):
    members = {"a.md": "# Rain", "guide/b.txt": "Snow", "guide/.c.md": "x", "d.png": "\0", "e.csv": "id\n"}
    for name, content in members.items():
        write_file(f"tree/{name}", content)

    def summarize(source):
        corpus = open_corpus(source)
        items = {item.document.id: item.document.text for item in corpus if isinstance(item, Record)}
        return items, len(list(corpus)), corpus.skipped_by_reason, corpus.has_path_ids

    path = write_archive(members)
    assert summarize(path) == summarize(tmp_path / "tree")
    assert summarize(path / "guide") == summarize(tmp_path / "tree/guide")
    assert read_outcomes(path / "guide/b.txt") == [("b.txt", "Snow")]


def test_open_corpus_unusual_member_names_stay_inside_the_archive(write_file, tmp_path):
    link = tarfile.TarInfo("link.txt")
    link.type, link.linkname = tarfile.SYMTYPE, str(write_file("outside.txt", "Outside"))
    members = [("../up.txt", "Up"), ("/root.txt", "Root"), ("a.txt", "Old"), (link, ""), ("a.txt", "New")]
    corpus = open_corpus(write_file("inner/a.tar", create_tar(members)))
    texts = {record.document.id: record.document.text for record in corpus}
    assert texts == {"up.txt": "Up", "root.txt": "Root", "a.txt": "New"}
    assert corpus.skipped_by_reason == {"link or special file": 1, "superseded": 1}
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.tar", "inner", "outside.txt"]


def test_open_corpus_zip_name_without_utf8_flag_is_decoded(write_file):
    content = create_zip({"caf??.txt": "Tea"}).replace(b"caf??", "café".encode())
    assert read_outcomes(write_file("a.zip", content)) == [("café.txt", "Tea")]


@pytest.mark.usefixtures("small_lookahead")
def test_open_corpus_large_tar_is_read_in_one_pass(write_file, monkeypatch):
    members = {f"part-{index}.tsv": generate_rows(1000, index * 1000, 500) for index in range(3)}
    path = write_file("a.tar", create_tar(members))
    read_sizes = []
    read_stored_chunks = byte_sources.DiskFile._read_stored_chunks

    def count_chunks(file):
        for chunk in read_stored_chunks(file):
            read_sizes.append(len(chunk))
            yield chunk

    monkeypatch.setattr(byte_sources.DiskFile, "_read_stored_chunks", count_chunks)
    assert len(read_documents(path)) == 3000
    assert sum(read_sizes) < 1.05 * path.stat().st_size


@pytest.mark.usefixtures("small_lookahead")
@pytest.mark.parametrize("names", [("a.tsv", "b.tsv"), ("a/collection.tsv", "b/collection.tsv")])
def test_open_corpus_second_corpus_past_lookahead_is_rejected(write_file, names):
    path = write_file("a.tar", create_tar({names[0]: generate_rows(200), names[1]: COLLECTION}))
    *records, rejection = open_corpus(path)
    assert (len(records), rejection.place, rejection.id) == (200, str(path / names[1]), None)


@settings(max_examples=60, derandomize=True, suppress_health_check=list(HealthCheck), deadline=None)
@given(packer=st.sampled_from(list(PACKERS)), position=st.floats(0, 0.999), is_truncated=st.booleans())
def test_open_corpus_damaged_archive_is_never_complete_with_lost_rows(
    write_file, packer, position, is_truncated
):
    members = {"part-0.tsv": generate_rows(90), "part-1.tsv": generate_rows(90, 90)}
    content = bytearray(PACKERS[packer](members))
    offset = int(position * len(content))
    if is_truncated:
        del content[offset:]
    else:
        content[offset] ^= 0x40
    try:
        corpus = open_corpus(write_file("damaged", bytes(content)))
    except InputError:
        return
    items = list(corpus)
    if corpus.complete and all(isinstance(item, Record) for item in items):
        assert len(items) == 180


def test_open_corpus_tar_truncated_between_members_is_incomplete(write_file):
    corpus = open_corpus(write_file("a.tar", create_tar({"a.txt": "Rain", "b.txt": "Snow"})[:1024]))
    record, rejection = corpus
    assert (record.document.id, rejection.reason) == ("a.txt", ContainsText("truncated"))
    assert not corpus.complete


@pytest.mark.usefixtures("small_lookahead")
def test_read_queries_member_of_tar_with_wrong_checksum_raises(write_file):
    content = bytearray(gzip.compress(create_tar({"a.tsv": generate_rows(200), "b.tsv": generate_rows(900)})))
    content[-6] ^= 1
    with pytest.raises(InputError, match="corrupt"):
        read_queries(write_file("a.tgz", bytes(content)) / "a.tsv")


def test_open_corpus_corrupt_zip_member_is_rejected_and_ambiguous(write_file):
    content = create_zip({"a.md": "Rain", "b.md": "Snow"}, zipfile.ZIP_STORED).replace(b"Rain", b"Ruin")
    corpus = open_corpus(write_file("a.zip", content))
    rejection, record = corpus
    assert (rejection.id, rejection.reason, record.document.id) == ("a.md", ContainsText("corrupt"), "b.md")
    assert corpus.ambiguous_location == rejection.place


@pytest.mark.parametrize(
    "pack",
    [*COMPRESSORS.values(), lambda content: create_zip({"a.tsv": content})],
    ids=[*COMPRESSORS, "zip"],
)
def test_open_corpus_expansion_past_limit_raises_on_open(write_file, monkeypatch, pack):
    monkeypatch.setattr(compression, "EXPANSION_ALLOWANCE_BYTES", 2**23)
    with pytest.raises(InputError, match="expands past the limit of 8 MB and 500 times"):
        open_corpus(write_file("a.tsv", pack(b"\n" * 2**24)))
    assert len(read_documents(write_file("b.tsv", pack((b"1\t" + b"a" * 1000 + b"\n") * 1000)))) == 1000


def test_open_corpus_members_together_past_limit_stop_the_read(write_file, monkeypatch):
    monkeypatch.setattr(compression, "EXPANSION_ALLOWANCE_BYTES", 2**21)
    members = {f"{index}.txt.zst": COMPRESSORS["zst"](b"a" * 2**20) for index in range(20)}
    corpus = open_corpus(write_file("a.zip", create_zip(members)))
    *records, rejection = corpus
    assert (len(records) < 5, rejection.reason, corpus.complete) == (True, ContainsText("limit"), False)


def test_open_corpus_nesting_past_limit_raises(write_file):
    content = COLLECTION.encode()
    for _ in range(compression.MAX_COMPRESSION_LAYERS):
        content = gzip.compress(content)
    assert read_outcomes(write_file("a.tsv", content)) == EXPECTED_OUTCOMES
    with pytest.raises(InputError, match="compressed more than 3 times"):
        open_corpus(write_file("a.tsv", gzip.compress(content)))
    with pytest.raises(InputError, match="archive inside an archive"):
        open_corpus(write_file("a.zip", create_zip({"b.tar": create_tar({"a.tsv": COLLECTION})})))
