import gzip
import io
import os
import sys

import pandas as pd
import pytest

from plait.errors import InputError
from plait.formats import open_corpus, read_queries
from plait.types import Query

from .archives import create_tar, create_zip
from .helpers import ContainsText, read_documents, read_outcomes

CONTENTS = {
    "a.csv": "id,text\n1,Café\n",
    "a.txt": "id\ttext\r\n1\tCafé\r\n",
    "a.jsonl": '{"id": 1, "text": "Café"}\n',
    "a.json": '[{"id": 1, "text": "Café"}]',
    "a.md": "Café",
}


def read_texts(source, **options):
    return {record.document.id: record.document.text for record in open_corpus(source, **options)}


def set_standard_input(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))


@pytest.mark.parametrize("name", CONTENTS)
@pytest.mark.parametrize(
    ("codec", "encoding"),
    [("cp1252", "cp1252"), ("utf-16-be", "utf-16-be"), ("utf-16", None), ("utf-8-sig", "cp1252")],
)
def test_open_corpus_encoding_or_byte_order_mark_decodes_text(write_file, name, codec, encoding):
    path = write_file(name, CONTENTS[name].encode(codec))
    assert list(read_texts(path, encoding=encoding).values()) == ["Café"]


@pytest.mark.parametrize("name", CONTENTS)
def test_open_corpus_undecodable_text_rejection_names_option(write_file, name):
    (rejection,) = open_corpus(write_file(name, CONTENTS[name].encode("cp1252")))
    assert rejection.reason == ContainsText("name its encoding with")
    assert rejection.id in ("1", name)


@pytest.mark.parametrize(
    "options", [{"encoding": "klingon"}, {"encoding": "base64"}, {"format": "xml"}, {"exclude": [7]}]
)
def test_open_corpus_invalid_option_raises(write_file, options):
    with pytest.raises(InputError, match=f"{next(iter(options))} must be"):
        open_corpus(write_file("a.md", "Rain"), **options)


def test_open_corpus_format_overrides_detection(write_file):
    assert read_texts(write_file("a.txt", CONTENTS["a.txt"]), format="text") == {"a.txt": "id\ttext\n1\tCafé"}
    assert read_texts(write_file("a.md", CONTENTS["a.csv"]), format="csv") == {"1": "Café"}
    with pytest.raises(InputError, match="unknown format; name it with"):
        open_corpus(write_file("notes", "# Rain"))
    assert read_texts(write_file("notes", "# Rain"), format="md") == {"notes": "# Rain"}


def test_open_corpus_directory_with_format_reads_every_text_file(write_file, tmp_path):
    write_file("a.log", "Rain")
    write_file("b.png", b"\x89PNG\0")
    assert read_texts(tmp_path, format="text") == {"a.log": "Rain"}


def test_open_corpus_directory_accounts_for_every_file(write_file, tmp_path):
    for name in (
        "a.md",
        "drafts/b.md",
        "x/drafts/c.md",
        "d.txt",
        "keep.txt",
        ".git/e",
        ".git/f/g.md",
        "h.png",
    ):
        write_file(name, "Rain")
    write_file("package.json", '{"name": "site", "description": "A site"}')
    write_file("records.json", CONTENTS["a.json"])
    write_file("x/table.text", CONTENTS["a.txt"])
    os.mkfifo(tmp_path / "pipe.md")
    corpus = open_corpus(tmp_path, exclude=["drafts/", "*.txt", "!keep.txt"])
    assert [item.id if hasattr(item, "reason") else item.document.text for item in corpus] == [
        *("Rain", "Rain"),
        *("records.json", "x/table.text"),
    ]
    expected_counts = {"excluded": 3, "hidden": 2, "unsupported type": 2, "link or special file": 1}
    assert corpus.skipped_by_reason == expected_counts
    assert corpus.unsupported_suffixes == {".png": 1, ".json": 1}


@pytest.mark.parametrize(
    "content",
    [
        CONTENTS["a.csv"].encode(),
        gzip.compress("1\tCafé\n".encode()),
        '{"docs": [{"id": 1, "text": "Café"}]}'.encode(),
        pd.DataFrame({"id": [1], "text": ["Café"]}).to_parquet(),
        create_zip({"a.csv": CONTENTS["a.csv"]}),
        gzip.compress(create_tar({"a.jsonl": CONTENTS["a.jsonl"]})),
    ],
    ids=["csv", "tsv.gz", "json", "parquet", "zip", "tar.gz"],
)
def test_open_corpus_standard_input_detects_format(monkeypatch, content):
    set_standard_input(monkeypatch, content)
    assert read_outcomes("-") == [("1", "Café")]


def test_open_corpus_document_on_standard_input_has_generated_id(monkeypatch):
    set_standard_input(monkeypatch, b"<!DOCTYPE html><title>Rain</title><p>It falls.")
    (document,) = read_documents("-")
    assert (document.title, document.text, len(document.id)) == ("Rain", "It falls.", 24)


def test_open_corpus_pipe_path_is_read_as_standard_input():
    read_descriptor, write_descriptor = os.pipe()
    with open(read_descriptor, "rb"):
        with open(write_descriptor, "wb") as stream:
            stream.write(CONTENTS["a.csv"].encode())
        corpus = open_corpus(f"/dev/fd/{read_descriptor}")
    assert (corpus.name, [record.document.id for record in corpus]) == ("<stdin>", ["1"])


def test_read_queries_standard_input_returns_queries(monkeypatch):
    set_standard_input(monkeypatch, b"1\train\n")
    assert read_queries("-") == [Query("rain", "1")]
