import json

import pytest

from plait.errors import InputError
from plait.formats import open_corpus
from plait.types import Document

from .helpers import ContainsText, read_documents, read_outcomes

MOVIES = [{"id": 1, "title": "Jaws", "description": "A shark", "cast": [{"name": "Roy"}]}] * 2
MOVIES_JSONL = "\n".join(map(json.dumps, MOVIES))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", MOVIES_JSONL),
        ("a.jsonl.gz", "\ufeff" + MOVIES_JSONL.replace("\n", "\r\n\r\n")),
        ("a.json", MOVIES_JSONL),
        ("a", MOVIES_JSONL),
        ("a.jsonl", json.dumps(MOVIES)),
        ("a.json", json.dumps(MOVIES, indent=2)),
        ("a.json", "\n".join(json.dumps(movie, indent=2) for movie in MOVIES)),
        ("a.json.gz", json.dumps({"description": "x", "tags": ["a"], "movies": MOVIES, "count": 2})),
        ("a.json", json.dumps({"data": {"movies": MOVIES}})),
    ],
)
def test_open_corpus_json_variants_return_same_documents(write_file, name, content):
    assert (
        read_documents(write_file(name, content))
        == [Document("1", "A shark", "Jaws", {"cast": [{"name": "Roy"}]})] * 2
    )


def test_open_corpus_several_arrays_requires_key(write_file):
    path = write_file(
        "a.json", json.dumps({"genres": [{"id": 1, "name": "Drama"}], "all": {"movies": MOVIES}})
    )
    with pytest.raises(InputError, match=r"several arrays \('genres', 'all.movies'\)"):
        open_corpus(path)
    assert [document.title for document in read_documents(path, key="all.movies")] == ["Jaws", "Jaws"]
    with pytest.raises(InputError, match="no records under 'films'"):
        read_documents(path, key="films")


@pytest.mark.parametrize("literal", ["1e5", "1.50", "12", "-3", "123456789012345678901234567890", "1E400"])
@pytest.mark.parametrize(("name", "template"), [("a.jsonl", "%s"), ("a.json", "[%s]")])
def test_open_corpus_numeric_id_keeps_spelling(write_file, name, template, literal):
    assert read_outcomes(write_file(name, template % f'{{"id": {literal}, "text": "a"}}')) == [(literal, "a")]


def test_open_corpus_extra_fields_become_metadata(write_file):
    line = (
        '{"_id": "1", "text": "a", "year": 1, "no": null, "nan": NaN, "big": 123456789012345678901234567890,'
        ' "author": {"name": "B"}, "metadata": {"url": "u", "year": 2}}'
    )
    assert read_documents(write_file("a.jsonl", line))[0].metadata == {
        "url": "u",
        "year": 1,
        "big": "123456789012345678901234567890",
        "author": {"name": "B"},
        "metadata": {"year": 2},
    }


def test_open_corpus_invalid_jsonl_lines_are_rejected_individually(write_file):
    lines = [
        '{"id": "a", "text": "cut',
        '{"id": "b", "text": "\\ud800"}',
        '{"id": "c", "text": "x", "\\udfff": 1}',
        '{"id": "d", "text": " "}',
        '{"id": ["e"], "text": "x"}',
        "17",
        '{"id": "g", "text": "x", "deep": ' + "[" * 100 + "]" * 100 + "}",
        '{"id": "h", "text": "x", "deep": ' + "[" * 100_000 + "}",
        '{"id": "i", "text": "x", "vector": [1, NaN]}',
        '{"id": "j", "body": "fine"}',
    ]
    assert read_outcomes(write_file("a.jsonl", "\n".join(lines))) == [
        ("a", "1", ContainsText("invalid JSON")),
        ("b", "2", ContainsText("not valid UTF-8")),
        ("c", "3", ContainsText("not valid UTF-8")),
        ("d", "4", ContainsText("no text")),
        (None, "5", ContainsText("an id must be")),
        (None, "6", ContainsText("expected an object")),
        ("g", "7", ContainsText("nested more than 64")),
        ("h", "8", ContainsText("nested more than 64")),
        ("i", "9", ContainsText("NaN")),
        ("j", "fine"),
    ]


@pytest.mark.parametrize("remainder", ['{"id": 2, "te', '{"id": 2 "text": "b"}]}', ""])
def test_open_corpus_malformed_json_array_ends_with_rejection(write_file, remainder):
    corpus = open_corpus(write_file("a.json", '{"docs": [\n{"id": 1, "text": "a"},\n' + remainder))
    record, rejection = corpus
    assert record.place.endswith("a.json:2 (record 1)")
    assert (rejection.place[-8:], rejection.reason) == ("a.json:3", ContainsText("invalid JSON"))
    assert not corpus.complete


def test_open_corpus_json_array_with_invalid_text_rejects_only_those_records(write_file):
    content = (
        b'[{"id": 1, "text": "caf\xe9"},\n{"id": 2, "text": "x\\ud800y"},\n'
        b'{"id": 3, "text": "a", "rating": NaN, "low": -Infinity}]'
    )
    assert read_outcomes(write_file("a.json", content)) == [
        ("1", "1 (record 1)", ContainsText("not valid UTF-8")),
        ("2", "2 (record 2)", ContainsText("not valid UTF-8")),
        ("3", "a"),
    ]
