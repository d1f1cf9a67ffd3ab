"""Turns the `fields` option of `bm25` into the weights of a lexical request."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

from plait.backends.base import IndexGeneration
from plait.backends.short_fields import MAX_SHORT_TEXT_CHARACTERS, iter_short_texts
from plait.backends.text_terms import ID_FIELD
from plait.errors import InputError
from plait.search.fields import (
    build_exists_condition,
    create_unknown_field_error,
    list_fields,
    sample_metadata,
)

_MAX_ENUMERATED_FIELD_COUNT = 100
_searchable_fields: WeakKeyDictionary[IndexGeneration, set[str]] = WeakKeyDictionary()


def get_short_field_weights(
    generation: IndexGeneration, weights: Mapping[str, float], default_weight: float
) -> dict[str | None, float]:
    """Return `LexicalRequest.short_field_weights`, in which every field not in `weights` has the default.

    Raises:
        InputError: A field in `weights` does not exist, or has no searchable value.
    """
    for field in weights.keys() - {ID_FIELD}:
        _require_searchable_field(generation, field)
    result: dict[str | None, float]
    if all(weight >= default_weight for weight in weights.values()):
        result = {field: weight - default_weight for field, weight in weights.items()}
        result[None] = default_weight
    else:
        # A clause cannot subtract from a score, so every field needs a clause of its own.
        fields = [ID_FIELD, *list_fields(generation)]
        if len(fields) > _MAX_ENUMERATED_FIELD_COUNT:
            raise InputError(
                f"A weight in fields of bm25 can be below that of text only on an index with up to "
                f"{_MAX_ENUMERATED_FIELD_COUNT} fields; this one has {len(fields):,}."
            )
        result = {field: weights.get(field, default_weight) for field in fields}
    return {field: weight for field, weight in result.items() if weight}


def _require_searchable_field(generation: IndexGeneration, field: str) -> None:
    searchable_fields = _searchable_fields.setdefault(generation, set())
    if field in searchable_fields:
        return
    if not (samples := sample_metadata(generation, build_exists_condition(generation, field)).values()):
        raise create_unknown_field_error(generation, field)
    if not any(path == field for metadata in samples for path, _ in iter_short_texts(metadata)):
        raise InputError(
            f"bm25 cannot search the field {field!r}: it searches texts of up to {MAX_SHORT_TEXT_CHARACTERS} "
            "characters and codes, not objects, numbers, dates or URLs. Ingest a longer field as text."
        )
    searchable_fields.add(field)
