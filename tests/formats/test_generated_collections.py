"""Generated files in the formats of the real collections, which test_real_collections.py reads."""

import gzip
import json

import pytest

from plait.formats import read_qrels, read_queries, read_run
from tests.support.demo_corpus import read_demo_documents
from tests.support.generated_runs import generate_runs

from .helpers import read_documents

#: Text that CSV quoting, Unicode line splitting, missing-value detection or encoding repair would change.
EDGE_CASE_TEXTS = [
    '"An opening quote that is never closed',
    '"Quoted" at the start, and ""doubled"" later',
    "Mojibake: itâ\x80\x99s 20Â°C",
    "Next line \x85, line separator \u2028 and form feed \x0c inside a record",
    "A backslash \\t, commas, semicolons; and bars | inside",
    "NaN",
]


@pytest.mark.parametrize(
    "template", ["{id}\t{text}\n", "{id}\thttp://example.com/{id}\tTitle {id}\t{text}\n"]
)
def test_open_corpus_ms_marco_format_preserves_text(tmp_path, template):
    texts = [" ".join(document["text"].split()) for document in read_demo_documents()] + EDGE_CASE_TEXTS
    expected = [(str(number), text) for number, text in enumerate(texts)]
    path = tmp_path / "collection.tsv.gz"
    path.write_bytes(
        gzip.compress(
            "".join(
                template.format_map({"id": document_id, "text": text}) for document_id, text in expected
            ).encode()
        )
    )
    assert [(document.id, document.text) for document in read_documents(path)] == expected


def test_readers_beir_directory_return_corpus_all_queries_and_test_split(tmp_path):
    corpus = [{"_id": row["id"], "title": row["title"], "text": row["text"]} for row in read_demo_documents()]
    queries = [{"_id": f"q{number}", "text": f"query {number}", "metadata": {}} for number in range(3)]
    (tmp_path / "corpus.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, corpus)).encode()))
    (tmp_path / "queries.jsonl").write_text("\n".join(map(json.dumps, queries)))
    (tmp_path / "qrels").mkdir()
    header = "query-id\tcorpus-id\tscore\n"
    (tmp_path / "qrels" / "train.tsv").write_text(header + "q0\t1\t1\n")
    (tmp_path / "qrels" / "test.tsv").write_text(header + "q1\t2\t2\nq1\t3\t1\nq2\t4\t1\n")

    assert [
        {"_id": document.id, "title": document.title, "text": document.text}
        for document in read_documents(tmp_path)
    ] == corpus
    assert [query.id for query in read_queries(tmp_path)] == ["q0", "q1", "q2"]
    assert read_qrels(tmp_path) == {"q1": {"2": 2, "3": 1}, "q2": {"4": 1}}


def test_readers_trec_files_return_every_line(tmp_path):
    generated = generate_runs(tmp_path)
    compressed_run = tmp_path / "weak.run.gz"
    compressed_run.write_bytes(gzip.compress(generated.run_paths["weak"].read_bytes()))
    assert read_qrels(generated.qrels_path) == generated.qrels
    assert read_run(generated.run_paths["strong"]) == generated.runs["strong"]
    assert read_run(compressed_run) == generated.runs["weak"]
