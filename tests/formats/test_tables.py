import subprocess
import sys

import pandas as pd
import pytest

from plait.errors import InputError
from plait.formats import open_corpus
from plait.types import Document

from .helpers import ContainsText, read_documents, read_outcomes

CANONICAL_CSV = 'id,text,year\n007,"Rain, mostly",2020\nNA,Snow,\n'


@pytest.mark.parametrize(
    "content",
    [
        CANONICAL_CSV,
        "\ufeff" + CANONICAL_CSV.replace("\n", "\r\n"),
        CANONICAL_CSV.replace("\n", "\r"),
        CANONICAL_CSV.rstrip(),
        "Weather report,,\n\n# exported, by, hand\n" + CANONICAL_CSV + ",,\n\n",
        "sep=;\nID;Text;year\n007;Rain, mostly;2020\nNA;Snow;\n",
        "Doc ID|BODY|year\n007|Rain, mostly|2020\nNA|Snow|\n",
        "id\ttext\tyear\n007\tRain, mostly\t2020\nNA\tSnow\t\n",
        'id, text, year\n007 , "Rain, mostly", 2020\nNA, Snow, \n',
        'id,text,year\n007,"Rain, mostly",2020,\nNA,Snow,,\n',
        ',id,text,year\n0,007,"Rain, mostly",2020\n1,NA,Snow,\n',
        CANONICAL_CSV.replace("NA", "id,text,year\nNA"),
    ],
)
@pytest.mark.parametrize("name", ["a.csv", "a.CSV.gz"])
def test_open_corpus_csv_dialects_return_same_documents(write_file, name, content):
    assert read_documents(write_file(name, content)) == [
        Document("007", "Rain, mostly", metadata={"year": "2020"}),
        Document("NA", "Snow"),
    ]


def test_open_corpus_ms_marco_special_characters_stay_in_one_record(write_file):
    texts = ["summary", '"Open quote', "a\x85b\u2028c\rd", 'closed"', " spaces "]
    path = write_file("collection.tsv", "".join(f"{index}\t{text}\n" for index, text in enumerate(texts)))
    assert read_outcomes(path) == [(str(index), text) for index, text in enumerate(texts)]


def test_open_corpus_ms_marco_documents_return_url_metadata(write_file):
    path = write_file(
        "docs.tsv", 'D1\thttp://a.example\tSummary\t"Body"\nD2\thttp://b.example\tOnly a title\t\n'
    )
    assert read_documents(path) == [
        Document("D1", '"Body"', "Summary", {"url": "http://a.example"}),
        Document("D2", "", "Only a title", {"url": "http://b.example"}),
    ]


@pytest.mark.parametrize("separator", [",", "\t"])
def test_open_corpus_pandas_export_drops_index_column(tmp_path, separator):
    frame = pd.DataFrame(
        {"docid": ["D1", "D2", "D3"], "title": [None, "T", None], "body": ['a "b"\nc', "", ""]}
    )
    frame.to_csv(tmp_path / "docs.tsv", sep=separator)
    assert read_outcomes(tmp_path / "docs.tsv") == [
        ("D1", 'a "b"\nc'),
        ("D2", ""),
        ("D3", "5", ContainsText("no text")),
    ]


def test_open_corpus_wrong_cell_count_rejects_row_with_id(write_file):
    assert read_outcomes(write_file("a.csv", "id,text,tag\n1,a,b,\n2,a\n3,a,b\n")) == [
        ("1", "2", ContainsText("found 4")),
        ("2", "3", ContainsText("found 2")),
        ("3", "a"),
    ]


def test_open_corpus_malformed_first_row_uses_most_common_column_count(write_file):
    assert read_outcomes(write_file("a.tsv", "1\ta\tb\n2\tc\n3\td\n")) == [
        ("1", "1", ContainsText("found 3")),
        ("2", "c"),
        ("3", "d"),
    ]


@pytest.mark.parametrize("last_cell", ["c", '"c"'])
def test_open_corpus_unclosed_quote_rejects_only_its_row(write_file, last_cell):
    path = write_file("a.csv", f'id,text\n1,"a\n2,b\n3,{last_cell}\n')
    assert read_outcomes(path) == [("1", "2", ContainsText("quote is not closed")), ("2", "b"), ("3", "c")]


def test_open_corpus_quotes_enclosing_rows_are_rejected(write_file):
    path = write_file("a.csv", 'id,text\n1,"a\n2,b\n3,5 inch"\n4,d\n')
    assert read_outcomes(path) == [("1", "2", ContainsText("closes on line 4")), ("4", "d")]


def test_open_corpus_unquoted_tsv_keeps_quotes(write_file):
    assert read_outcomes(write_file("a.tsv", 'id\ttext\n1\t"Cold" he said\n')) == [("1", '"Cold" he said')]


def test_open_corpus_duplicate_columns_keep_every_value(write_file):
    (document,) = read_documents(write_file("a.csv", "id,description,text,text\n1,short,long,longer\n"))
    assert document == Document("1", "long", metadata={"description": "short", "text.1": "longer"})


def test_open_corpus_explicit_columns_override_defaults(write_file):
    path = write_file("a.csv", 'SKU,label,intro,rest,v,id\nx,L,one,two,"[1, 0.5]",9\n')
    (document,) = read_documents(path, id="sku", title="label", text=["intro", "rest"], vector="v")
    assert (document, document.vector) == (Document("x", "one\n\ntwo", "L", {"id": "9"}), [1, 0.5])
    with pytest.raises(InputError, match=r"no column 'outro'; its columns are 'SKU'"):
        read_documents(path, text="outro")


@pytest.mark.parametrize(
    "content",
    ["sku,plot\n1,A boy\n2,description\n", "id,title,plot\n1,Mowgli,A boy\n", "sku\tplot\n1\tA boy\n"],
)
def test_open_corpus_unknown_text_column_lists_columns_and_option(write_file, content):
    with pytest.raises(InputError, match=r"'plot'.*Columns\(text="):
        open_corpus(write_file("a.csv", content))


def test_open_corpus_single_column_derives_ids_from_content(write_file):
    first, second, third = read_documents(write_file("a.csv", 'Text\n"a, b"\nc\n"a, b"\n'))
    assert first.text == "a, b"
    assert first.id == third.id != second.id


def test_open_corpus_invalid_utf8_rejects_only_its_row(write_file):
    path = write_file("a.csv", "id,text\n1,café\né,x\n3,tea\n".encode("cp1252"))
    assert read_outcomes(path) == [
        ("1", "2", ContainsText("not valid UTF-8")),
        (None, "3", ContainsText("UTF-8")),
        ("3", "tea"),
    ]


def test_open_corpus_large_cell_leaves_csv_field_size_limit_unchanged(write_file):
    path = write_file("a.csv", 'id,text\n1,"' + "x" * 200_000 + '"\n2,b\n')
    # A new process, so that the limit is also compared across the import.
    code = """
import csv, sys
csv.field_size_limit(100)
from plait.formats import open_corpus
for record in open_corpus(sys.argv[1]):
    print(len(record.document.text), csv.field_size_limit())
print(csv.field_size_limit())
"""
    output = subprocess.check_output([sys.executable, "-c", code, path], text=True)
    assert output.splitlines() == ["200000 100", "1 100", "100"]


@pytest.mark.parametrize(
    "content",
    [
        "id\ttext\r\n1\tRain\r\n2\tSnow\r\n",
        "Weather\n\nid,text\n1,Rain\n2,Snow\n",
        '{"id": 1, "text": "Rain"}\n{"id": 2, "text": "Snow"}\n',
        "1\tRain\n2\tSnow\n3\tFog\n4\tHail\tand ice\n",
        'id\ttext\n1\tRain\n2\tSnow\n3\t"a\nb\nc\nd\ne"\n',
    ],
)
def test_open_corpus_txt_with_records_returns_rows(write_file, content):
    assert read_outcomes(write_file("a.txt", content))[:2] == [("1", "Rain"), ("2", "Snow")]


@pytest.mark.parametrize(
    "content",
    [
        "1.\tOpen it\n2.\tClean it\n3.\tClose it",
        "name\t\tsubject\nrain\t\tWeather",
        "Summary\nRain, then snow\nFog, then sun",
        "Name, title\nare required.\nSo is the date.",
        "| Name | Description |\n|---|---|\n| Rain | Wet |",
        "Fields\n\nname\tdescription\nid\tThe key\n\nEach field is required.\nNone may be blank.",
    ],
)
def test_open_corpus_txt_with_prose_returns_one_document(write_file, content):
    assert read_outcomes(write_file("a.txt", content)) == [("a.txt", content)]


@pytest.mark.parametrize(
    "content",
    [
        "isbn13,blurb\n9780000000002,A boy\n",
        "col1,col2\nmowgli,A boy\n",
        "0,1\nd1,A boy\n",
        "ref\tlong plot outline\nd1\tA boy\n",
    ],
)
@pytest.mark.parametrize("name", ["a.csv", "a"])
def test_open_corpus_header_like_a_row_raises(write_file, name, content):
    with pytest.raises(InputError, match="cannot identify the text column"):
        open_corpus(write_file(name, content))


@pytest.mark.parametrize(
    "title", ["Subject,Weather", "2024-01-02,Weather", "Exported by,Ann", "Title,Weather,"]
)
def test_open_corpus_title_like_a_header_or_row_is_skipped(write_file, title):
    assert read_outcomes(write_file("a.csv", f"{title}\nid,text\n1,Rain\n")) == [("1", "Rain")]


def test_open_corpus_txt_with_only_a_header_is_empty(write_file):
    assert read_outcomes(write_file("a.txt", "id\ttext\r\n")) == []


def test_open_corpus_line_break_in_header_cell_joins_name(write_file):
    path = write_file("a.csv", 'id,text,"unit\nprice"\n1,Rain,5\n')
    assert read_documents(path) == [Document("1", "Rain", metadata={"unit price": "5"})]


@pytest.mark.parametrize("pattern", ["a_long_column_name_of_a_survey_{}", "a_long_column_name_of_a_survey"])
def test_open_corpus_header_longer_than_head_keeps_every_column(write_file, pattern):
    names = ",".join(map(pattern.format, range(10_000)))
    (document,) = read_documents(write_file("a.csv", f"{names},id,text\n{'1,' * 10_000}7,Rain\n"))
    assert (document.id, document.text, len(document.metadata)) == ("7", "Rain", 10_000)
