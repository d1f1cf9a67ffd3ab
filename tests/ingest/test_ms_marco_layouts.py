import pytest

import plait
from tests.formats.helpers import read_documents
from tests.formats.test_line_predictions import write_predictions
from tests.support.helpers import write_jsonl

PASSAGES = [
    {"pid": f"passage_00_{n}", "passage": f"fog {n}", "spans": "(0,5)", "docid": f"doc_00_{n // 2}"}
    for n in range(4)
]
PAGE = {"url": "https://example.com/", "title": "Fog", "headings": "Fog\nMist"}


@pytest.mark.parametrize(
    ("record", "expected_id", "expected_text"),
    [
        (PASSAGES[0] | PAGE, "passage_00_0", "fog 0"),
        ({"doc_id": "d", "passage_id": "p", "text": "fog"}, "p", "fog"),
        (PAGE | {"body": "fog", "docid": "doc_00_0"}, "doc_00_0", "fog"),
        (PAGE | {"docid": "doc_0#1_2", "segment": "fog", "start_char": 0, "end_char": 3}, "doc_0#1_2", "fog"),
        ({"docid": "d", "pid": "product", "text": "fog"}, "d", "fog"),
        ({"id": "d", "name": "Lamp", "segment": "retail"}, "d", ""),
    ],
)
def test_open_corpus_ms_marco_layouts_select_id_and_text(record, expected_id, expected_text):
    [document] = read_documents([record])
    assert (document.id, document.text) == (expected_id, expected_text)


def test_ingest_passages_stored_under_parent_ids_are_renamed(create_index, tmp_path):
    index, path = create_index(), tmp_path / "passages.jsonl"
    write_jsonl(path, PASSAGES)
    index.ingest(path, columns=plait.Columns(id="docid"), lexical_only=True)
    report = index.ingest(path)
    assert (report.renamed, report.rejected, index.count()) == (2, 0, 4)
    assert {hit.id for hit in index.search("fog", "bm25")} == {record["pid"] for record in PASSAGES}
    assert len(index.search("fog", "bm25", collapse="docid")) == 2


def test_ingest_predictions_without_ids_are_aligned_or_rejected(tmp_path):
    directory = write_predictions(tmp_path / "predictions", [("violin",), ("",), ("cello",)], 2)
    index, expansion = plait.Index(dir=tmp_path), plait.Expansion(predictions=directory)
    records = [{"id": n, "text": "fog"} for n in range(3)]
    with pytest.raises(plait.InputError, match="3 lines and the source has 2 records"):
        index.ingest(records[:2], expand=expansion, lexical_only=True)
    assert not index.exists()
    index.ingest(records, expand=expansion, lexical_only=True, id_prefix="p")
    assert [hit.id for hit in index.search("cello", "bm25")] == ["p2"]
