import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plait.backends.codes import encode_code_term, encode_code_terms, is_row_number, normalize_code
from plait.backends.documents import DocumentVersion, StoredDocument


def encode_terms(id="1", **metadata):
    return encode_code_terms(StoredDocument(DocumentVersion(id, "", "", "", 0), "", "", metadata, []))


@pytest.mark.parametrize(
    ("field", "value", "query"),
    [
        ("sku", 48213, "48213"),
        ("Variant SKU", "LAMP-RED", "lampred"),
        ("partNumber", "77", "77"),
        ("Part #", "77", "#77"),
        ("upc", 36000291452.0, "036000291452"),
        ("ean13", "0036000291452", "36000291452.0"),
        ("isbn", "978-0-13-468599-1", "978 0134685991"),
        ("zip_code", "94107", "94107"),
        ("reference", "KX-4410-B", "«kx\u20114410\u200bb»"),
        ("alternatives", ["red", 123456789], "123456789"),
        ("supplier", {"sku": "A"}, "\uff21"),
    ],
)
def test_encode_code_terms_code_matches_other_spelling(field, value, query):
    assert encode_terms(**{field: value}) == [encode_code_term(query)]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("value", value) for value in (1984, 12.5, True, None, "Acme", "4K", "iPhone 15", "x1" * 40)),
        *(("value", value) for value in ("2024-03-16", "16/03/2024", 20240316, "2024-03-16T10:00", "Mar-24")),
        *(("value", value) for value in ("500ml", "1.5kg", "128GB", "1920x1080", "12-pack", "1234567.125")),
        ("language_code", "it"),
        ("view_count", 12247753),
        ("passage_id", 1984),
        ("sku", "N/A"),
        ("sku", "--"),
    ],
)
def test_encode_code_terms_ordinary_value_has_no_term(field, value):
    assert encode_terms(**{field: value}) == []


@pytest.mark.parametrize(("first", "second"), [("1.25", "12.5"), ("S10+", "S10"), ("00001984", "1984")])
def test_normalize_code_different_codes_stay_distinct(first, second):
    assert normalize_code(first) != normalize_code(second)


def test_is_row_number_accepts_only_short_unpadded_digits():
    ids = ["0", "1984", "8841822", "007", "12345678", "-1", "1.0", "d1", "²", ""]
    assert list(filter(is_row_number, ids)) == ["0", "1984", "8841822"]


@given(
    st.lists(st.text(string.ascii_letters + string.digits, min_size=1, max_size=6), min_size=1, max_size=5),
    st.sampled_from(["", "-", " ", "_", "/", "\u2013"]),
)
def test_normalize_code_ignores_case_separators_and_quotes(parts, separator):
    assert normalize_code(f'"{separator.join(parts).swapcase()}"') == normalize_code("-".join(parts)) != ""
