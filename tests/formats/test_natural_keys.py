"""Columns such as `sku` as ids, and the spelling of numeric ids."""

from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from plait.errors import InputError
from plait.formats import Columns, open_corpus

LONG_NUMBER = 1234567890123456789


def read_ids(source, **columns):
    return [record.document.id for record in open_corpus(source, Columns(**columns))]


@pytest.mark.parametrize(
    "name",
    [
        "sku",
        "SKU #",
        "objectID",
        "product_id",
        "Item-Id",
        "asin",
        "ISBN",
        "Variant SKU",
        "part number",
        "Part No.",
    ],
)
def test_open_corpus_key_column_is_id_and_metadata(name):
    [record] = open_corpus([{name: " A-1 ", "text": "Kettle"}])
    assert (record.document.id, record.document.metadata) == ("A-1", {name: " A-1 "})


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"sku": "s", "uuid": "u"}, "u"),
        ({"product_id": "p", "sku": "s"}, "s"),
        ({"sku": "s", "objectID": "o"}, "o"),
    ],
)
def test_open_corpus_several_id_columns_follow_precedence(fields, expected):
    assert read_ids([fields | {"text": "Kettle"}]) == [expected]


@pytest.mark.parametrize(
    "rows",
    [
        [{"product_id": "p", "text": "Good"}, {"product_id": "p", "text": "Bad"}],
        [{"asin": "p", "reviewerID": "u", "text": "Good"}],
        [{"user_id": "u", "text": "Good"}],
        [{"sku": " ", "text": "Kettle"}, {"sku": ["a", "b"], "text": "Set"}, {"sku": True, "text": "Pan"}],
    ],
    ids=["repeated", "review", "user", "unusable"],
)
def test_open_corpus_column_that_is_no_key_generates_ids(rows):
    assert read_ids(rows) == read_ids(rows, generate_ids=True)


def test_open_corpus_key_repeated_after_sample_gets_distinct_id():
    ids = read_ids([{"sku": number % 1500, "text": f"Item {number}"} for number in range(1502)])
    assert (ids[:1500], len(set(ids))) == (list(map(str, range(1500))), 1502)


def test_columns_id_with_generate_ids_raises():
    with pytest.raises(InputError, match="generate_ids"):
        Columns(id="sku", generate_ids=True)


@pytest.mark.parametrize("name", ["id", "sku"])
def test_open_corpus_numeric_ids_keep_spelling(name, tmp_path):
    expected = ["007", str(LONG_NUMBER), "1.50"]
    objects = [f'{{"{name}": {literal}, "text": "a"}}' for literal in ('"007"', LONG_NUMBER, "1.50")]
    contents = {
        "a.csv": f"{name},text\n" + "".join(f"{id},a\n" for id in expected),
        "a.jsonl": "\n".join(objects),
        "a.json": f"[{','.join(objects)}]",
    }
    for file_name, content in contents.items():
        (tmp_path / file_name).write_text(content)
        assert read_ids(tmp_path / file_name) == expected
    for value in (LONG_NUMBER, Decimal(LONG_NUMBER), "007"):
        table = pa.table({name: [value], "price": [1.5], "text": ["a"]})
        parquet.write_table(table, tmp_path / "a.parquet")
        assert read_ids(tmp_path / "a.parquet") == read_ids(table.to_pandas()) == [str(value)]


def test_open_corpus_integer_keys_with_missing_value_stay_integers(tmp_path):
    frame = pd.DataFrame({"sku": [12, None], "text": ["a", "b"]})
    frame.to_csv(tmp_path / "a.csv", index=False)
    assert read_ids(frame)[0] == read_ids(tmp_path / "a.csv")[0] == "12"


@pytest.mark.parametrize("name", ["id", "sku"])
@pytest.mark.parametrize("value", ["1.0E+11", "8,85909E+11", float(LONG_NUMBER)])
def test_open_corpus_rounded_code_warns(name, value):
    rows = [{name: value, "text": "a"}]
    corpus = open_corpus(rows)
    [record] = corpus
    [warning] = corpus.column_usage.warnings.values()
    assert warning.startswith(f"item 1: {name!r} is {value}")
    # Different codes round to one value, so it is no natural key.
    assert ([record.document.id] == read_ids(rows, generate_ids=True)) == (name == "sku")
