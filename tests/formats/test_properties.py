"""Property tests: written files round-trip, and arbitrary bytes raise only `InputError`."""

import csv
import io
import json

import numpy as np
import orjson
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from plait import formats
from plait.errors import InputError
from plait.formats.readers import byte_sources
from plait.types import Document, Query, Record

from .helpers import read_documents

fast_settings = settings(
    derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)

characters = st.sampled_from('ab1 ,;|"\\#[{\t\r\n\x85\u2028é😀')
texts = st.text(characters, min_size=1, max_size=12).filter(str.strip)
tokens = st.text('aD017,;|"#-é', min_size=1, max_size=5).filter(lambda token: token != "#")
corpora = st.lists(st.builds(Document, tokens, texts), min_size=1, max_size=5)
fragments = st.sampled_from(
    [
        *(
            b"id",
            b"text",
            b"qid",
            b"docid",
            b"score",
            b"1",
            b"0",
            b"1e5",
            b"NaN",
            b"null",
            b"sep=",
            b"<![",
            b"<p>",
        ),
        *(b'{"id":', b'{"text":"a"', b'"\\ud800"', b"\xff", b"\x1f\x8b", b"\xef\xbb\xbf", b"1 Q0 a 1 2 t\n"),
        *(bytes([byte]) for byte in b' \t\n\r,;:"{}[]#\0'),
    ]
)


def build_pair_strategy(values):
    return st.dictionaries(
        tokens, st.dictionaries(tokens, values, min_size=1, max_size=3), min_size=1, max_size=3
    )


@fast_settings
@given(corpora, st.sampled_from(",;\t|"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_open_corpus_csv_writer_output_round_trips(write_file, corpus, separator, quoting):
    writer = csv.writer(stream := io.StringIO(), delimiter=separator, quoting=quoting)
    writer.writerows([("id", "text"), *((document.id, document.text) for document in corpus)])
    assert read_documents(write_file("a.csv", stream.getvalue())) == corpus


@fast_settings
@given(corpora, st.sampled_from([None, 1]), st.integers(1, 9))
def test_open_corpus_json_with_any_chunk_size_round_trips(
    write_file, monkeypatch, corpus, indent, chunk_bytes
):
    monkeypatch.setattr(byte_sources, "CHUNK_BYTES", chunk_bytes)
    rows = [{"id": document.id, "text": document.text} for document in corpus]
    json_text = json.dumps({"version": 1.25e-30, "docs": rows}, indent=indent, ensure_ascii=False)
    jsonl_text = "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    assert (
        read_documents(write_file("a.json", json_text))
        == read_documents(write_file("a.jsonl", jsonl_text))
        == corpus
    )


@fast_settings
@given(st.dictionaries(tokens, texts, min_size=1, max_size=4), st.sampled_from(["q.tsv", "q.jsonl.gz", "q"]))
def test_write_queries_any_text_round_trips(tmp_path, text_by_id, name):
    queries = [Query(text, item_id) for item_id, text in text_by_id.items()]
    formats.write_queries(tmp_path / name, queries)
    assert formats.read_queries(tmp_path / name) == queries


@fast_settings
@given(build_pair_strategy(st.integers(-1, 4)))
@example({"0;": {";": 0}})
def test_write_qrels_any_ids_round_trip(tmp_path, qrels):
    formats.write_qrels(tmp_path / "qrels", qrels)
    assert formats.read_qrels(tmp_path / "qrels") == qrels


@fast_settings
@given(build_pair_strategy(st.floats(width=32, allow_nan=False)))
def test_write_run_any_scores_round_trip_as_float32(tmp_path, run):
    formats.write_run(tmp_path / "run", ((query, hits.items()) for query, hits in run.items()), "t")
    actual = formats.read_run(tmp_path / "run")
    assert {
        query: {item_id: float(np.float32(hits[item_id])) for item_id in hits}
        for query, hits in actual.items()
    } == run


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.jsonl", "a.json", "a.html", "a"])
@fast_settings
@given(content=st.lists(fragments, max_size=25).map(b"".join))
def test_readers_arbitrary_bytes_return_serializable_values_or_one_line_error(write_file, name, content):
    def read_corpus(path):
        return [item.document if isinstance(item, Record) else item for item in formats.open_corpus(path)]

    def list_expansions(path):
        return list(formats.read_expansions(path))

    for reader in (read_corpus, list_expansions, formats.read_queries, formats.read_qrels, formats.read_run):
        message = ""
        try:
            orjson.dumps(reader(write_file(name, content)))
        except InputError as error:
            message = str(error)
        assert b"\n" not in message.encode()
