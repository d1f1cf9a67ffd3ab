"""A prune deletes only documents that have certainly left their source."""

import pytest

import plait
from tests.support.helpers import read_contents

CSV = "id,text\nd1,one\nd2,two\nd3,three\nd4,four\n"
ID_SECOND_CSV = "title,id,text\nA,d1,one\nB,d2,two\nC,d3,three\nD,d4,four\n"
TSV = "1\tone a\n2\ttwo a\n3\tthree a\n4\tfour a\n5\tfive a\n"
JSONL = "".join(f'{{"id": "d{number}", "text": "text {number}"}}\n' for number in range(1, 5))


@pytest.mark.parametrize("rebuild", [False, True], ids=["update", "rebuild"])
@pytest.mark.parametrize(
    ("file_name", "intact", "damaged"),
    [
        ("a.csv", CSV, CSV.replace("two", '"two').replace("four", 'four"')),
        ("a.csv", CSV, CSV.replace("two\n", "two")),
        ("a.csv", CSV, CSV.replace("d2,", "d2 ")),
        ("a.csv", ID_SECOND_CSV, ID_SECOND_CSV.replace("B,", "B, heavy,")),
        ("a.csv", ID_SECOND_CSV, ID_SECOND_CSV.replace("two", '"two').replace("four", 'four"')),
        ("a.tsv", TSV, TSV.replace("three a\n", "three a")),
        ("a.jsonl", JSONL, JSONL.replace('2"}\n', '2"}')),
        ("a.jsonl", JSONL, JSONL.replace('2"}\n{', "2")),
    ],
)
def test_prune_with_row_that_hides_ids_deletes_nothing(tmp_path, file_name, intact, damaged, rebuild):
    index, file = plait.Index(dir=tmp_path), tmp_path / file_name
    file.write_text(intact)
    index.ingest(file, lexical_only=True)
    expected = read_contents(index)
    file.write_text(damaged)
    report = index.ingest(file, prune=True, rebuild=rebuild)
    assert (report.rejected, report.pruned, read_contents(index)) == (1, 0, expected)
    assert report.rejections[0].place in report.refused


@pytest.mark.parametrize(
    ("file_name", "intact", "edited"),
    [
        ("a.csv", CSV, CSV.replace("two", '"two').replace("d4,four\n", "")),
        ("a.jsonl", JSONL, JSONL.replace('2"}', "2").partition('{"id": "d4"')[0]),
    ],
)
def test_prune_with_rejected_row_of_certain_id_deletes_removed_rows(tmp_path, file_name, intact, edited):
    index, file = plait.Index(dir=tmp_path), tmp_path / file_name
    file.write_text(intact)
    index.ingest(file, lexical_only=True)
    file.write_text(edited)
    report = index.ingest(file, prune=True)
    assert (report.rejected, report.refused, sorted(read_contents(index))) == (1, None, ["d1", "d2", "d3"])


def test_prune_with_empty_file_under_shared_source_name_deletes_nothing(create_index, tmp_path):
    index, first, second = create_index(), tmp_path / "a.csv", tmp_path / "b.csv"
    first.write_text(CSV)
    second.write_text("id,text\nd9,nine\n")
    index.ingest(first, second, source_name="all", lexical_only=True)
    first.write_text("id,text\n")
    report = index.ingest(first, second, source_name="all", prune=True)
    assert (index.count(), str(first) in report.refused) == (5, True)


def test_prune_with_valid_quotes_around_rows_deletes_nothing(tmp_path):
    index, file = plait.Index(dir=tmp_path), tmp_path / "a.csv"
    file.write_text("id,text\nalpha,one\nbeta,two\ngamma,three\n")
    index.ingest(file, lexical_only=True, id_prefix="a/")
    file.write_text('id,text\nalpha,"one\nbeta,two\ngamma,three 12"\n')
    report = index.ingest(file, prune=True, id_prefix="a/")
    assert (report.rejected, index.count(), f"{file}:2" in report.refused) == (0, 3, True)
    file.write_text('id,text\nalpha,"one\nbeta,two\nother,three"\nbeta,two\n')
    report = index.ingest(file, prune=True, id_prefix="a/")
    assert (report.pruned, report.refused, index.get("a/gamma")) == (1, None, None)
