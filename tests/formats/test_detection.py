import pytest

from plait.formats.readers.column_names import ColumnAliases
from plait.formats.readers.detection import FileFormat, detect_corpus_format, detect_format
from plait.formats.readers.dispatch import open_structured_file
from plait.formats.readers.input_file import InputFile

JSONL = '{"id": 1}\n{"id": 2}\n'


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.CSV.gz", "id,text\n", FileFormat.CSV),
        ("a.tsv", "1\ta\n", FileFormat.TSV),
        ("a.ndjson", "17\n", FileFormat.JSONL),
        ("a.json", JSONL, FileFormat.JSONL),
        ("a.txt", JSONL, FileFormat.JSONL),
        ("a.jsonl", '[{"id": 1}]', FileFormat.JSON),
        ("a", ' [ {"id": 1}]', FileFormat.JSON),
        ("a.csv", b"PAR1\x15\x00", FileFormat.PARQUET),
        ("a.pq", "", FileFormat.PARQUET),
        ("a.md", "# Title", FileFormat.MARKDOWN),
        ("a", "1 0 a 1\n", FileFormat.UNKNOWN),
    ],
)
def test_detect_format_name_and_content_return_format(write_file, name, content, expected):
    assert detect_format(InputFile(write_file(name, content))) is expected


def test_detect_corpus_format_markdown_suffix_overrides_content(write_file):
    file = InputFile(write_file("a.md", JSONL))
    assert detect_corpus_format(file, ColumnAliases((), ())) is FileFormat.MARKDOWN


def test_open_structured_file_explicit_format_overrides_detection(write_file):
    file = InputFile(write_file("a.csv", '"rain"\n"snow"\n'))
    row_source = open_structured_file(file, FileFormat.JSONL, ColumnAliases((), ()))
    assert [row.fields for row in row_source.read_rows()] == ["rain", "snow"]
