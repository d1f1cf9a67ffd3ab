import gzip

import pytest

from plait.formats import read_qrels, read_queries, read_run

from .helpers import read_documents


@pytest.mark.parametrize("name", ["msmarco-passage/collection.tsv.gz", "msmarco-doc/msmarco-docs.tsv.gz"])
def test_open_corpus_ms_marco_collection_preserves_text(data, name):
    lines = gzip.decompress((data / name).read_bytes()).decode().split("\n")[:-1]
    expected = [(cells[0], cells[-1]) for cells in (line.split("\t") for line in lines)]
    assert [(document.id, document.text) for document in read_documents(data / name)] == expected


@pytest.mark.parametrize(
    ("name", "expected_counts"), [("scifact", (5183, 1109, 300, 339)), ("nfcorpus", (3633, 3237, 323, 12334))]
)
def test_readers_beir_collection_return_published_counts(data, name, expected_counts):
    qrels = read_qrels(data / name)
    judgment_count = sum(map(len, qrels.values()))
    assert (
        len(read_documents(data / name)),
        len(read_queries(data / name)),
        len(qrels),
        judgment_count,
    ) == expected_counts


@pytest.mark.parametrize(
    ("reader", "name", "pair_count"),
    [
        (read_qrels, "msmarco-passage/dl19.qrels", 9260),
        (read_qrels, "trec_eval/qrels.rel_level", 3681),
        (read_run, "trec_eval/results.trunc", 584),
        (read_run, "runs/dl19.bm25base_p.run.gz", 200_000),
    ],
)
def test_readers_real_trec_file_return_every_line(data, reader, name, pair_count):
    assert sum(map(len, reader(data / name).values())) == pair_count
