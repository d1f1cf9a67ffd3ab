"""Natural keys: columns such as `sku`, which identify a row in one table and refer to it in another."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

from plait.formats.readers.base import InvalidFieldError
from plait.formats.readers.column_names import normalize_column_name
from plait.formats.schema.coercion import coerce_id, is_rounded_code
from plait.types import Record, Rejection

_MAX_SAMPLED_RECORDS = 1000
_MAX_SAMPLED_CHARACTERS = 2**24
#: A real catalog repeats a few values by mistake; a foreign key repeats many.
_MAX_REPEATED_RATIO = 0.02


class KeyType(Enum):
    """How much a column's name says about whether it identifies the row."""

    RECORD = auto()
    #: Identifies the row, unless the row is a review, an order or the like.
    SKU = auto()
    #: Is a foreign key about as often as not, or is shared by variants.
    PRODUCT = auto()


#: Normalized names, in order of precedence.
KEY_TYPES = {
    **dict.fromkeys(("objectid", "guid"), KeyType.RECORD),
    **dict.fromkeys(
        ("variantsku", "sku", "skuid", "skucode", "productsku", "itemsku", "sellersku", "variantid"),
        KeyType.SKU,
    ),
    **dict.fromkeys(
        (
            *("productid", "itemid", "productcode", "itemcode", "stockcode", "productnumber", "productno"),
            *("itemnumber", "itemno", "articlenumber", "articleno", "partnumber", "partno"),
            *("asin", "isbn13", "isbn", "isbn10", "gtin", "ean", "upc", "barcode", "mpn"),
        ),
        KeyType.PRODUCT,
    ),
}
_PRECEDENCE = {name: index for index, name in enumerate(KEY_TYPES)}
#: A column of a row that is about a product without being one.
_CHILD_COLUMN_PATTERN = re.compile(
    r"(review|reviewer|comment|question|answer|order|invoice|transaction|ticket|user|customer|chunk)"
    r"(id|no|number|index)"
    r"|(review|comment|question|answer)(text|body|title|summary|date|time)?|reviewer(name)?|username"
)
#: pandas writes every integer of a column like this once the column has a missing value.
_INTEGRAL_FLOAT_PATTERN = re.compile(r"(\d+)\.0")


class NaturalKey(NamedTuple):
    column: str
    value: str
    type: KeyType
    #: Whether the column appears to identify the rows of its source.
    is_unique: bool


@dataclass(frozen=True, slots=True)
class KeyedRecord(Record):
    """A record without an id column, whose id is either its natural key or `generated_id`.

    Only an ingest can decide that finally, because it depends on the documents in the index.
    """

    key: NaturalKey
    generated_id: str


@lru_cache(maxsize=4096)
def _normalize_name(name: Any) -> str:
    return re.sub(r"[./:]", "", normalize_column_name(name)).replace("sku#", "sku").replace("#", "number")


def select_key_columns(names: Iterable[Any]) -> list[Any]:
    """Return the `names` that may be natural keys, in order of precedence."""
    key_names = [name for name in names if _normalize_name(name) in KEY_TYPES]
    return sorted(key_names, key=lambda name: _PRECEDENCE[_normalize_name(name)])


def get_key_type(name: Any) -> KeyType:
    return KEY_TYPES[_normalize_name(name)]


def has_child_columns(names: Iterable[Any]) -> bool:
    """Return whether `names` are the columns of reviews, orders or other rows that refer to a product."""
    return any(_CHILD_COLUMN_PATTERN.fullmatch(_normalize_name(name)) for name in names)


def coerce_key(cell: Any) -> str | None:
    """Return `cell` as an id, or None if it is blank, rounded or neither text nor a number."""
    with suppress(InvalidFieldError):
        if (value := coerce_id(cell)) and not is_rounded_code(cell):
            match = _INTEGRAL_FLOAT_PATTERN.fullmatch(value.strip())
            return match[1] if match else value.strip()
    return None


def list_key_values(metadata: Mapping[str, Any]) -> list[str]:
    """Return the value of each member of `metadata` that may be a natural key."""
    return [value for name in select_key_columns(metadata) if (value := coerce_key(metadata[name]))]


def assign_natural_keys(records: Iterable[Record | Rejection]) -> Iterator[Record | Rejection]:
    """Give each `KeyedRecord` its key as its id, unless a sample shows that the column is not unique.

    The sample starts at the first such record, so a source without any is not buffered.
    """
    remaining = iter(records)
    sample: list[Record | Rejection] = []
    character_count = 0
    try:
        for record in remaining:
            if not (sample or isinstance(record, KeyedRecord)):
                yield record
                continue
            sample.append(record)
            character_count += len(record.document.text) if isinstance(record, Record) else 0
            if len(sample) >= _MAX_SAMPLED_RECORDS or character_count >= _MAX_SAMPLED_CHARACTERS:
                break
    except Exception:
        # The records before a failure of the source are still indexed.
        yield from _apply_uniqueness(sample, _is_unique(sample))
        raise
    is_unique = _is_unique(sample)
    yield from _apply_uniqueness(sample, is_unique)
    yield from _apply_uniqueness(remaining, is_unique)


def _is_unique(sample: Iterable[Record | Rejection]) -> bool:
    # A row that is repeated exactly is one row.
    keys = {record.generated_id: record.key.value for record in sample if isinstance(record, KeyedRecord)}
    return len(keys) - len(set(keys.values())) <= _MAX_REPEATED_RATIO * len(keys)


def _apply_uniqueness(records: Iterable[Record | Rejection], is_unique: bool) -> Iterator[Record | Rejection]:
    for record in records:
        if not isinstance(record, KeyedRecord):
            yield record
        elif is_unique and record.key.is_unique:
            yield replace(record, document=replace(record.document, id=record.key.value))
        else:
            yield replace(record, key=record.key._replace(is_unique=False))
