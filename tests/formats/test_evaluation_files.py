import gzip
import io

import pandas as pd
import pytest

from plait.errors import InputError
from plait.formats import read_expansions, read_qrels, read_queries, read_run, write_queries, write_run
from plait.types import Query

QUERIES = [Query("rain, why", "1"), Query("snow", "2")]
QRELS = {"1": {"a": 2, "b": 0}, "2": {"007": 1}}
RUN = {"1": {"a": 1.0, "b": 0.5}, "2": {"007": 1.0}}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.tsv.gz", "1\train, why\r\n2\tsnow\r\n"),
        ("q.tsv", "1\train, why\t\n2\tsnow\t\n"),
        ("q.tsv", "\tqid\tquery\n0\t1\train, why\n1\t2\tsnow\n"),
        ("q.csv", 'Query ID,Text\n1,"rain, why"\n2,snow\n1,"rain, why"\n'),
        ("q.csv", '1,"rain, why"\n2,snow\n'),
        ("q.jsonl", '{"_id": "1", "text": "rain, why"}\n{"_id": 2, "text": "snow"}\n'),
        ("q.json", '{"1": "rain, why", "2": "snow"}'),
        ("q.txt", "\ufeffrain, why\n\nsnow\n"),
    ],
)
def test_read_queries_file_formats_return_same_queries(write_file, name, content):
    assert read_queries(write_file(name, content)) == QUERIES


def test_read_queries_in_memory_sources_return_same_queries():
    assert read_queries({1: "rain, why", 2: "snow"}) == QUERIES
    assert read_queries(pd.DataFrame({"qid": [1, 2], "query": ["rain, why", "snow"]})) == QUERIES
    assert read_queries([QUERIES[0], {"id": 2, "question": "snow"}, "hail"]) == [*QUERIES, Query("hail")]


def test_write_queries_simple_queries_use_ms_marco_format():
    write_queries(stream := io.StringIO(), QUERIES)
    assert stream.getvalue() == "1\train, why\n2\tsnow\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("j.gz", "# graded\n1 0 a 2\n1\tQ0  b 0\n\n2 0 007 1\n1 0 a 2.0\n"),
        ("j.tsv", "query-id\tcorpus-id\tscore\r\n1\ta\t2\r\n1\tb\t0\r\n2\t007\t1\r\n"),
        ("j.txt", "qid docid rel\n1 a 2\n1 b 0\n2 007 1\n"),
        ("j.tsv", "1\ta\t2\n1\tb\t0\n2\t007\t1\n"),
        ("j.csv", "1;0;a;2\n1;0;b;0\n2;0;007;1\n"),
        ("j.csv", ",QID,DocNo,Label\n0,1,a,2\n1,1,b,0\n2,2,007,1\n"),
        ("j.json", '{"1": {"a": 2, "b": 0}, "2": {"007": 1}}'),
    ],
)
def test_read_qrels_file_formats_return_same_judgments(write_file, name, content):
    assert read_qrels(write_file(name, content)) == QRELS


@pytest.mark.parametrize("header", [",qid,0,docid", ",qid,,docid", ",qid,i,docid", "Unnamed: 0,qid,x,docid"])
def test_read_qrels_missing_grade_defaults_to_1(write_file, header):
    assert read_qrels(write_file("j.csv", f"{header}\n0,5,0,D1\n")) == {"5": {"D1": 1}}
    assert read_qrels(write_file("j.tsv", "5\t0\t17\n")) == {"5": {"17": 1}}


def test_readers_in_memory_sources_return_judgments_and_scores():
    frame = pd.DataFrame({"qid": [1, 1, 2], "docno": ["a", "b", "007"]})
    assert read_qrels(frame.assign(label=[2, 0, 1])) == read_qrels(QRELS) == QRELS
    assert read_run(frame.assign(score=[1, 0.5, 1])) == read_run(RUN) == RUN
    with pytest.raises(InputError, match="query 1: the score nan"):
        read_run({1: {"a": float("nan")}})


@pytest.mark.parametrize(
    "content",
    [
        "1 Q0 a 1 1 doc\n2 Q0 007 1 1e0 doc\n1 Q0 b 2 .5 doc",
        "1\tQ0\ta\t1\t 1.0\ttag and junk\r\n\r\n1 Q0 b 2 0.5\r\n2 Q0 007 1 1 rrf(a,doc,id)\r\n",
        "1\ta\t1\n1\tb\t2\n2\t007\t1\n",
        "qid,docid,rank,score\n1,a,9,1\n1,b,9,0.5\n2,007,9,1\n",
    ],
)
def test_read_run_file_formats_return_same_scores(write_file, content):
    assert read_run(write_file("r.gz", content)) == RUN


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        (read_queries, "1\ta\n1\tb\n", ":2: the query id '1' was used before"),
        (read_queries, "1\ta\n2\t\n", ":2: the query has no text"),
        (read_queries, "1\ta\n\tb\n", "'b' has no id"),
        (read_queries, "qid\twords\n1\ta\n", "among 'qid', 'words'"),
        (read_queries, b"1\tcaf\xe9\n", ":1: the text is not valid UTF-8"),
        (read_queries, "\n", "contains no queries"),
        (read_qrels, "1 0 a 1\n1 0 a 0\n", ":2: document 'a' has the grades 1 and 0"),
        (read_qrels, "1 0 a 1\n1 0 7\n", ":2: expected `qid iteration docid grade`"),
        (read_qrels, "1 Q0 a 1 2.5 run\n", ":1: expected `qid iteration docid grade`"),
        (read_qrels, "1 0 a 0.5\n", ":1: the grade '0.5'"),
        (read_qrels, "qid,docid,stars\n1,a,0\n", "whether 'stars' is the grade"),
        (read_run, "1 Q0 a 1 2 t\n2 Q0 a 1 2 t\n1 Q0 a 2 1 t\n", ":3: document 'a' is ranked twice"),
        (read_run, "1 Q0 a 1 2 t\n1 Q0 a 2 1 t\n", ":2: document 'a' is ranked twice"),
        (read_run, "1 Q0 a 1 2 t\n1 Q0 b 2 NaN t\n", ":2: the score 'NaN'"),
        (read_run, "1 Q0 a 1 2,5 t\n", ":1: the score '2,5'"),
        (read_run, "1 Q0 my file 1 2 t\n", ":1: expected `qid Q0"),
        (read_run, "1 0 a 1\n", "as in judgments; expected `qid Q0"),
        (read_run, "qid docid rank\n1 a 0.75\n", ":2: the rank '0.75'"),
        (read_run, b"1 Q0 a 1 2 t\n1 Q0 \xe9 2 1 t\n", ":2: the text is not valid UTF-8"),
        (read_run, gzip.compress(b"1 Q0 a 1 2 t\n")[:-4], ":2: the gzip file is truncated"),
        (read_expansions, '{"id": 1, "queries": []}\n{"id": 2}\n', ":2: expected the fields id and"),
        (read_expansions, "1\ta\nwhat is rain\n", ":2: expected a document id, a tab"),
    ],
)
def test_readers_invalid_input_raise_with_location(write_file, reader, content, message):
    with pytest.raises(InputError, match=message):
        list(reader(write_file("file", content)))


def test_write_run_gz_path_writes_compressed_trec_lines(tmp_path):
    write_run(tmp_path / "r.gz", [("1", [("a", 0.1), ("b", -2)]), ("2", [])], "rrf(bm25, dense)")
    assert gzip.decompress((tmp_path / "r.gz").read_bytes()) == (
        b"1 Q0 a 1 0.1 rrf(bm25,dense)\n1 Q0 b 2 -2.0 rrf(bm25,dense)\n"
    )


@pytest.mark.parametrize(
    "invalid_ranking",
    [("2", [("a b", 1)]), ("2 3", []), ("1", []), ("2", [("a", 1), ("a", 0)]), ("2", [("a", float("nan"))])],
)
def test_write_run_invalid_ranking_keeps_existing_file(write_file, invalid_ranking):
    path = write_file("r", "old")
    with pytest.raises(InputError, match="cannot write the run"):
        write_run(path, [("1", [("a", 1)]), invalid_ranking], "t")
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_write_run_unwritable_path_raises_before_consuming_rankings(tmp_path):
    with pytest.raises(InputError, match="cannot be written"):
        write_run(tmp_path / "absent/r", map(pytest.fail, ["searched"]), "t")


@pytest.mark.parametrize(
    "content",
    [
        '{"id": 1, "predicted_queries": ["a", "b"]}\n{"id": "007", "queries": ["c", ""]}\n',
        "1\ta\n1\tb\n007\tc\n",
        "1\ta\tb\r\n007\tc\r\n",
        '1,a\n1,"b"\n007,c\n',
        "docid\tquery1\tquery2\n1\ta\tb\n007\tc\t\n",
    ],
)
def test_read_expansions_file_formats_return_same_queries(write_file, content):
    assert list(read_expansions(write_file("e.gz", content))) == [("1", ["a", "b"]), ("007", ["c"])]
