import datetime
import gzip
import json
import subprocess
import sys
import tracemalloc
import zlib

import numpy as np
import pandas as pd
import pytest

from plait.errors import InputError
from plait.formats import open_corpus, sample
from plait.formats.readers.base import MAX_RECORD_CHARACTERS
from plait.types import Document, Record, Rejection

from .helpers import ContainsText, read_documents, read_outcomes

SERIALIZERS = {
    "a.tsv": lambda rows: "".join(f"{row_id}\t{text}\n" for row_id, text in rows),
    "a.csv": lambda rows: "id,text\n" + "".join(f'{row_id},"{text}"\n' for row_id, text in rows),
    "a.jsonl": lambda rows: "".join(json.dumps({"id": row_id, "text": text}) + "\n" for row_id, text in rows),
    "a.json": lambda rows: json.dumps({"docs": [{"id": row_id, "text": text} for row_id, text in rows]}),
}


@pytest.mark.parametrize("name", SERIALIZERS)
def test_open_corpus_truncated_gzip_yields_every_complete_record(write_file, name):
    rows = [(str(row_id), f"passage {row_id * 7919} end") for row_id in range(5000)]
    truncated = gzip.compress(SERIALIZERS[name](rows).encode())[:-9000]
    corpus = open_corpus(write_file(name, truncated))
    *records, rejection = corpus
    assert [(record.document.id, record.document.text) for record in records] == rows[: len(records)]
    assert zlib.decompressobj(31).decompress(truncated).count(b"end") - len(records) in (0, 1)
    assert rejection.reason == ContainsText("truncated")
    assert not corpus.complete


@pytest.mark.parametrize("name", SERIALIZERS)
def test_open_corpus_large_file_uses_bounded_memory(write_file, name):
    path = write_file(name, SERIALIZERS[name]([(row_id, "word " * 1000) for row_id in range(2000)]))
    tracemalloc.start()
    record_count = sum(1 for _ in open_corpus(path))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert record_count == 2000
    assert peak_bytes < path.stat().st_size / 4


@pytest.mark.parametrize("name", ["a.tsv", "a.csv", "a.jsonl"])
def test_open_corpus_oversized_record_rejects_only_that_record(write_file, name):
    path = write_file(
        name, SERIALIZERS[name]([("1", "a"), ("2", "x" * (MAX_RECORD_CHARACTERS + 50_000)), ("3", "c")])
    )
    first, (row_id, _, reason), last = read_outcomes(path)
    assert (first, row_id, reason, last) == (("1", "a"), "2", ContainsText("64 MB"), ("3", "c"))


def test_corpus_iteration_updates_progress_and_complete(write_file, monkeypatch):
    path = write_file("beir/corpus.jsonl.gz", '{"_id": "1", "text": "a"}\n')
    monkeypatch.chdir(path.parent.parent)
    corpus, size = open_corpus("beir"), path.stat().st_size
    assert (corpus.name, corpus.get_progress()) == (str(path.parent.resolve()), (0, size))
    items = iter(corpus)
    next(items)
    assert not corpus.complete
    assert list(items) == []
    assert (corpus.complete, corpus.get_progress()) == (True, (size, size))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", "\n", "is empty"),
        ("a.csv", "id,text\n".encode("utf-16-le"), "not UTF-8 text.*encoding"),
        ("a.xml", "<doc>some words</doc>", "unknown format"),
        ("a.tsv", "1\ta\tb\n", "3 columns and no header"),
        ("a.parquet", "id,text\n", "not a valid Parquet file"),
        ("a.json", "words", "a.json:1: invalid JSON"),
        ("a.json", '{"a":' * 5000, "nested more than 64"),
    ],
)
def test_open_corpus_invalid_file_raises_on_open(write_file, name, content, message):
    with pytest.raises(InputError, match=message):
        open_corpus(write_file(name, content))


@pytest.mark.parametrize("source", ["absent.jsonl", "", 17, {"id": "1", "text": "a"}])
def test_open_corpus_invalid_source_raises_on_open(source):
    with pytest.raises(InputError):
        open_corpus(source)


@pytest.mark.parametrize("file_name", [None, "a.parquet", "a.parquet.gz"])
def test_open_corpus_dataframe_or_parquet_converts_values(write_file, file_name):
    source = pd.DataFrame(
        {
            "Body": ["a", None],
            "name": [None, "B"],
            "when": pd.to_datetime(["2020-01-02", None]),
            "stars": pd.array([4, None], dtype="Int64"),
            "tags": [np.array(["x"]), None],
            "embedding": [np.array([1, 0.5], np.float32), None],
        },
        index=pd.Index([2**60 + 1, 7], name="doc_id"),
    )
    first, second = read_documents(write_file(file_name, source.to_parquet()) if file_name else source)
    assert first == Document(
        str(2**60 + 1), "a", "", {"when": "2020-01-02T00:00:00", "stars": 4, "tags": ["x"]}
    )
    assert second == Document("7", "", "B")
    assert (first.vector, second.vector) == ([1, 0.5], None)


def test_open_corpus_float_id_column_returns_integer_ids():
    assert read_documents(pd.DataFrame({"id": [1, None], "text": ["a", "b"]}))[0].id == "1"


def test_open_corpus_mixed_iterable_converts_each_item():
    document_item = Document(
        "d", "b", metadata={"day": datetime.date(2020, 1, 2), "metadata": {"n": np.int8(1)}}
    )
    rejection = Rejection("elsewhere", "why")
    days = [np.datetime64("2020-01-02"), np.datetime64("2020-01-02T03", "ns"), np.datetime64("NaT", "ns")]
    items = [
        {"id": 1, "text": "a", "days": days, "vector": "mosquito"},
        document_item,
        "c",
        rejection,
        {"text": object()},
    ]
    corpus = open_corpus(iter(items))
    first, second, third, passed_through, rejected = corpus
    assert first.document.metadata == {"days": ["2020-01-02", "2020-01-02T03:00:00"], "vector": "mosquito"}
    assert second == Record(
        "item 2", Document("d", "b", metadata={"day": "2020-01-02", "metadata": {"n": 1}})
    )
    assert third.document.text == "c"
    assert (passed_through, rejected.place) == (rejection, "item 5")
    assert (corpus.name, corpus.complete) == ("", True)
    with pytest.raises(InputError, match="only once"):
        list(corpus)
    assert not corpus.complete


def test_open_corpus_missing_id_derives_id_from_content_only():
    rows = [{"text": "a", "x": 1, "y": 2}, {"y": 2, "x": 1, "body": "a"}, {"text": "a"}, {"title": "a"}, "a"]
    ids = [document.id for document in read_documents(rows)]
    assert ids[0] == ids[1]
    assert ids[2] == ids[4] == "3ef78a75ad93d12986a0a6e5"
    assert len(set(ids)) == 3


def test_open_corpus_directory_returns_document_per_file(write_file, tmp_path):
    write_file("a.md", "Intro\n\n# Rain #\r\n\r\nIt falls.\n")
    write_file("b/front.md", "---\ntitle: 'Snow'\n---\n# Other")
    write_file("b/code.md", "```\n# a comment\n```")
    write_file(
        "c.HTML", "<title>Hail &amp; ice</title><style>p{}</style><p>I<b>c</b>e<script>x<y</script><p>falls"
    )
    write_file("d.htm.gz", "<svg><title>Logo</title></svg><h1>Fog <i>now</i></h1>Grey")
    write_file("e.txt", "Plain")
    write_file(".git/hidden.txt", "no")
    write_file("logo.png", b"\x89PNG")
    (tmp_path / "b/loop").symlink_to(tmp_path)
    assert read_documents(tmp_path) == [
        Document("a.md", "Intro\n\n# Rain #\n\nIt falls.", "Rain"),
        Document("c.HTML", "Ice\n\nfalls", "Hail & ice"),
        Document("d.htm.gz", "Fog now\n\nGrey", "Fog now"),
        Document("e.txt", "Plain"),
        Document("b/code.md", "```\n# a comment\n```"),
        Document("b/front.md", "# Other", "Snow"),
    ]
    assert read_documents(tmp_path / "e.txt") == [Document("e.txt", "Plain")]


def test_open_corpus_directory_with_unreadable_files_rejects_them(write_file, tmp_path):
    write_file("a.rtf", "{\\rtf1}")
    with pytest.raises(InputError, match="no text, Markdown, HTML"):
        open_corpus(tmp_path)
    write_file("b.txt", b"caf\xe9")
    write_file("c.tsv", "1\ta")
    (tmp_path / "d.md").symlink_to("gone")
    assert [(item.id, item.reason) for item in open_corpus(tmp_path)] == [
        ("a.rtf", ContainsText("convert")),
        ("b.txt", ContainsText("UTF-8")),
        ("c.tsv", ContainsText("its own path")),
        ("d.md", ContainsText("no such file")),
    ]


def test_sample_same_seed_is_nested_and_order_independent():
    records = [Record("", Document(str(row_id), "a")) for row_id in range(200)]

    def sample_ids(items, size, seed=0):
        return {item.document.id for item in sample(iter(items), {"3", "150"}, size, seed)}

    assert sample_ids(records, 0) == {"3", "150"}
    assert len(sample_ids(records, 10)) == 12
    assert len(sample_ids(records, 500)) == 200
    assert sample_ids(records, 10) == sample_ids(records[::-1] * 2, 10) != sample_ids(records, 10, seed=1)
    assert sample_ids(records, 0) < sample_ids(records, 10) < sample_ids(records, 20)
    assert list(sample([Rejection("a", "b")], set(), 0)) == [Rejection("a", "b")]


def test_import_formats_loads_no_heavy_dependency():
    code = "import sys, plait.formats; print({'pandas', 'pyarrow', 'ir_datasets'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
