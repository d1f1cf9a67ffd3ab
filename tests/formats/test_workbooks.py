import datetime
import io
import zipfile

import openpyxl
import pytest

from plait.errors import InputError
from plait.formats import open_corpus, read_qrels, read_queries
from plait.types import Query

from .archives import create_zip
from .helpers import ContainsText, read_documents

TABLE = [["id", "text"], [1, "Rain"]]


def create_workbook(edit=lambda workbook: None, **rows_by_sheet):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    edit(workbook)
    workbook.save(stream := io.BytesIO())
    return stream.getvalue()


def replace_xml(content, old, new):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in part for part in parts.values())
    return create_zip({name: part.replace(old, new) for name, part in parts.items()})


@pytest.mark.parametrize("name", ["a.xlsx", "download"])
def test_open_corpus_workbook_equals_csv(write_file, name):
    def format_codes(workbook):
        workbook["Stock"]["A5"].number_format = "000"
        workbook["Stock"]["C5"].number_format = "00000\\-0000"

    rows = [
        ["Stock report"],
        ["Subject", "Spring"],
        [],
        ["ID", "Text", "zip", "price", "added", "sold"],
        [7, "Rain_x000D_\ngauge", 21340001, 0.1 + 0.2, datetime.date(2024, 1, 2), True],
        [None, None],
        [885909950805.0, 1984, "02134", 3.0, datetime.datetime(2024, 1, 2, 3, 4)],
    ]
    csv = (
        'ID,Text,zip,price,added,sold\n007,"Rain\r\ngauge",02134-0001,0.3,2024-01-02,TRUE\n'
        "885909950805,1984,02134,3,2024-01-02T03:04:00,\n"
    )
    path = write_file(name, create_workbook(format_codes, Stock=rows))
    assert read_documents(path) == read_documents(write_file("a.csv", csv))


def test_open_corpus_several_sheets_reads_tables_and_counts_the_rest(write_file):
    def hide_sheet(workbook):
        workbook["Old"].sheet_state = "hidden"

    content = create_workbook(
        hide_sheet,
        Cover=[["Description", "Stock of 2024"], ["Author", "Ann"]],
        North=TABLE,
        Empty=[],
        Brands=[["id", "name"], [1, "Acme"]],
        South=[["text", "id"], ["Snow", 2]],
        Old=[["id", "text"], [3, "Fog"]],
    )
    path = write_file("a.xlsx", content)
    corpus = open_corpus(path)
    assert [record.document.id for record in corpus] == ["1", "2"]
    assert corpus.skipped_by_reason == {"not part of the corpus": 2, "hidden": 1}
    assert [document.text for document in read_documents(path / "Old")] == ["Fog"]
    with pytest.raises(InputError, match="no sheet 'West'; its sheets are 'Cover'"):
        open_corpus(path / "West")


def test_open_corpus_formulas_use_saved_result_or_are_rejected(write_file):
    rows = [["id", "text", "price"], [1, "Rain", "=1+1"], [2, "Snow", "=2+2"], [3, "#REF!"], [4, None, 5]]
    content = replace_xml(create_workbook(Stock=rows), b"<f>1+1</f><v></v>", b"<f>1+1</f><v>2</v>")
    record, *rejections = open_corpus(write_file("a.xlsx", content))
    assert record.document.metadata == {"price": "2"}
    assert [(rejection.id, rejection.place, rejection.reason) for rejection in rejections] == [
        ("2", ContainsText("(Stock!A3:C3)"), ContainsText("formula in cell C3 has no result")),
        ("3", ContainsText("(Stock!A4:C4)"), ContainsText("cell B4 has the error #REF!")),
        ("4", ContainsText("(Stock!A5:C5)"), ContainsText("no text")),
    ]


def test_open_corpus_understated_sheet_dimension_reads_every_row(write_file):
    content = replace_xml(create_workbook(Stock=TABLE), b'ref="A1:B2"', b'ref="A1:A1"')
    assert [document.text for document in read_documents(write_file("a.xlsx", content))] == ["Rain"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (create_workbook(Stock=[["isbn13", "blurb"], [1, "A boy"]]), "text column among 'isbn13', 'blurb'"),
        (create_workbook(Stock=[]), "workbook is empty"),
        (create_workbook(Stock=TABLE)[:-200], "truncated or corrupt"),
        (b"\xd0\xcf\x11\xe0", "encrypted or not an xlsx"),
    ],
    ids=["columns", "empty", "truncated", "encrypted"],
)
def test_open_corpus_invalid_workbook_raises(write_file, content, message):
    with pytest.raises(InputError, match=message):
        open_corpus(write_file("a.xlsx", content))


def test_readers_workbook_returns_queries_and_judgments(write_file):
    content = create_workbook(
        Queries=[["qid", "query"], [1, "rain"]], Qrels=[["qid", "docid", "rel"], [1, 7, 2]]
    )
    path = write_file("a.xlsx", content)
    assert read_queries(path / "Queries") == [Query("rain", "1")]
    assert read_qrels(path / "Qrels") == {"1": {"7": 2}}
