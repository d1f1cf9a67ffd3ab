"""The IDs and product codes of a document, as terms that a query matches however it spells them.

The terms share the keyword field of the metadata terms. None of those starts with `=c`.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from plait.backends.documents import StoredDocument

_MAX_CODE_CHARACTERS = 64
#: Shorter values, such as 4K and A4, are attributes unless their field is named as a code.
_MIN_INFERRED_CODE_CHARACTERS = 4
#: The length of the shortest barcodes, EAN-8 and UPC-E.
_MIN_BARCODE_DIGITS = 8
_QUOTE_CHARACTERS = "\"'`«»「」『』“”„‟\u2018\u2019\u201a\u201b\u2039\u203a\uff02"
#: A dot between digits is no separator, because 1.25 is not 12.5. `+` and `#` are significant too.
_SEPARATOR_PATTERN = re.compile(r"^#|[\s\-\u2010-\u2015\u2212_/:]|(?<!\d)\.|\.(?!\d)")
_INTEGRAL_FLOAT_PATTERN = re.compile(r"(\d+)\.0+")

# The patterns for field names match the result of `_split_field_name`.
_CODE_FIELD_PATTERN = re.compile(
    r"\b(sku|upc|ean|gtin|isbn|issn|mpn|asin|doi|bar ?code)s?( ?(\d+|id|code|number|no))?$|^codes?$"
    r"|\b(part|model|item|article|product|stock|style|catalog|catalogue|order|invoice|ticket)"
    r" ?(code|number|num|no|nr)s?$"
)
#: In fields such as `language_code` and `color_code`, a value without a digit is an ordinary word.
_QUALIFIED_CODE_FIELD_PATTERN = re.compile(r"\bcodes?$")
_QUANTITY_FIELD_PATTERN = re.compile(
    r"\b(date|time|timestamp|at|created|updated|modified|published|count|views|size|bytes|price|amount)$"
)

_INFERRED_CODE_PATTERN = re.compile(r"(?=.*\d)\w+([-\u2010-\u2015./]\w+)*")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_PATTERN = re.compile(
    rf"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d|\d{{4}}[-./]\d\d?[-./]\d\d?(t\d.*)?|\d\d?[-./]\d\d?[-./]\d{{4}}"
    rf"|(\d\d?[-./]?)?{_MONTH}[-./]?\d\d(\d\d)?|\d{{4}}-?q[1-4]|q[1-4]-?\d{{4}}",
    re.IGNORECASE,
)
_UNIT = (
    r"[kmcnµμ]?m|[kmµμ]?g|[mcd]?l|[kmgt]i?b|[kmg]?(hz|bps)|[km]?(w|wh|v|ah)|m?s|[kpx]|mp|h|hrs?|min|sec"
    r"|in|inch(es)?|ft|yd|oz|lbs?|gal|qt|pcs?|pk|pack|ct|rpm|dpi|fps|psi|st|nd|rd|th"
)
_MEASUREMENT_PATTERN = re.compile(rf"\d{{1,5}}([-./x]\d{{1,5}})*-?({_UNIT})|\d+(x\d+)+", re.IGNORECASE)


def encode_code_terms(document: StoredDocument) -> list[str]:
    """Return the distinct terms for the ID of `document` and for the codes in its metadata."""
    terms = [encode_code_term(code) for code in _iter_codes("", document.metadata)]
    id = document.version.id
    # The ID 198_4 of a chunk must not match the query 1984 either.
    if len(id) <= _MAX_CODE_CHARACTERS and not is_row_number(_remove_separators(id)):
        terms.append(encode_id_term(id))
    return list(dict.fromkeys(term for term in terms if term))


def encode_id_term(text: str) -> str | None:
    """Return the term of the IDs that are spellings of `text`, or None if `text` cannot be a code."""
    return f"=ci{code}" if (code := normalize_code(text)) else None


def encode_code_term(text: str) -> str | None:
    """Return the term of the metadata codes that are spellings of `text`, or None if it cannot be a code."""
    return f"=cm{code}" if (code := normalize_code(text)) else None


def is_row_number(id: str) -> bool:
    """Return whether `id` could be a row number: fewer than 8 digits, with no leading zero."""
    return id.isascii() and id.isdigit() and len(id) < _MIN_BARCODE_DIGITS and str(int(id)) == id


def normalize_code(text: str) -> str:
    """Return the form that all spellings of a code share, or "" if `text` is too long to be one.

    Case, Unicode form, invisible characters, surrounding quotes and separators are removed, as are the
    leading zeros and the `.0` that a barcode loses or gains in a spreadsheet.
    """
    if len(text := strip_quotes(text)) > _MAX_CODE_CHARACTERS:
        return ""
    if not text.isascii():
        visible_text = "".join(character for character in text if unicodedata.category(character) != "Cf")
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", visible_text).casefold())
    if match := _INTEGRAL_FLOAT_PATTERN.fullmatch(text):
        text = match[1]
    code = _remove_separators(text.lower())
    # Zeros stay in a short number, so that the query 1984 does not match the padded row number 00001984.
    if code.isdigit() and len(significant_digits := code.lstrip("0")) >= _MIN_BARCODE_DIGITS - 1:
        return significant_digits
    return code


def strip_quotes(text: str) -> str:
    """Return `text` without surrounding whitespace and quotation marks."""
    return text.strip().strip(_QUOTE_CHARACTERS).strip()


def _remove_separators(text: str) -> str:
    return _SEPARATOR_PATTERN.sub("", text)


def _iter_codes(field: str, value: Any) -> Iterator[str]:
    if isinstance(value, str | int | float):
        if isinstance(value, bool) or (isinstance(value, float) and not value.is_integer()):
            return
        text = str(value).strip()
        if len(text) <= _MAX_CODE_CHARACTERS and is_code(field, text):
            yield text
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _iter_codes(field, item)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _iter_codes(key, item)


def is_code(field: str, text: str) -> bool:
    match _classify_field(field):
        case "code":
            return text.lower() not in ("n/a", "na", "nan", "none", "null", "unknown")
        case "qualified code":
            return any(map(str.isdigit, text))
        case "quantity":
            return False
    if len(text) < _MIN_INFERRED_CODE_CHARACTERS or not _INFERRED_CODE_PATTERN.fullmatch(text):
        return False
    if any(map(str.isalpha, text)):
        return not (_DATE_PATTERN.fullmatch(text) or _MEASUREMENT_PATTERN.fullmatch(text))
    digits = _remove_separators(text.removesuffix(".0"))
    return digits.isdigit() and len(digits) >= _MIN_BARCODE_DIGITS and not _DATE_PATTERN.fullmatch(text)


@lru_cache(maxsize=4096)
def _classify_field(field: str) -> str:
    name = _split_field_name(field)
    if _CODE_FIELD_PATTERN.search(name):
        return "code"
    if _QUALIFIED_CODE_FIELD_PATTERN.search(name):
        return "qualified code"
    return "quantity" if _QUANTITY_FIELD_PATTERN.search(name) else "other"


def _split_field_name(field: str) -> str:
    """Return `partNumber`, `Part #` or `part_number` as lowercase words with single spaces."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", field).replace("#", " number").lower()
    return " ".join(re.findall(r"[^\W_]+", words))
