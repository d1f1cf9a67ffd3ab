import operator
import random
import re
from datetime import UTC, date, datetime
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import plait
from plait.backends.metadata_encoding import encode_metadata_terms
from plait.errors import InputError, UnsupportedError
from plait.search import fields
from plait.search.filters import CompiledFilter
from tests.support.fake_models import HashEncoder
from tests.support.format1 import ingest_as_format1

SPECIAL_KEY = '-a b:"]} *~_é'
COMPARATORS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
#: For each field, each value with its spellings. The oracle compares the values.
SPELLINGS = {
    "lang": {text: [text] for text in ("en", "EN", "de", "x y", "007")},
    "price": {
        -3: [-3, "-3", "(3.00)", "\u22123"],
        0: [0, -0.0, "0.00"],
        0.5: [0.5, ".5", "5e-1"],
        1250: [1250, 1250.0, "1,250", "1,250.00", "1'250"],
        2**63 - 1: [2**63 - 1],
        2**63: [2**63, 2.0**63],
        2**64 - 1: [2**64 - 1, "18,446,744,073,709,551,615"],
    },
    "weight": {0.125: [0.125, "0,125"], 1.25: [1.25, "1,250"], 1250: ["1.250", "1 250", "1.250,00"]},
    "day": {
        date(1969, 12, 31): ["1969-12-31", "31/12/69", "31 Dec 1969"],
        date(2020, 1, 2): ["2020/01/02", "02/01/2020", "January 2, 2020"],
        date(2020, 2, 1): ["2020-02-01", "1.2.2020", "1-Feb-20"],
        date(2024, 2, 29): ["2024-02-29", "29/02/2024"],
    },
    "open": {True: [True, "true", "TRUE"], False: [False, "False"]},
}
MEANINGS = {
    field: {spelling: value for value, spellings in values.items() for spelling in spellings}
    for field, values in SPELLINGS.items()
}
rng = random.Random(1)


def draw_spelling(field):
    return rng.choice(rng.choice(list(SPELLINGS[field].values())))


METADATA = [
    {
        field: [draw_spelling(field), draw_spelling(field)] if rng.random() < 0.2 else draw_spelling(field)
        for field in SPELLINGS
        if rng.random() < 0.8
    }
    for _ in range(80)
]


def create_condition_strategy(field):
    value = st.sampled_from([spelling for spellings in SPELLINGS[field].values() for spelling in spellings])
    options = [value, st.lists(value, max_size=3), st.fixed_dictionaries({"exists": st.booleans()})]
    if field in ("price", "weight", "day"):
        options += [st.dictionaries(st.sampled_from(list(COMPARATORS)), value, min_size=1, max_size=2)] * 2
    return st.one_of(options).map(lambda predicate: {field: predicate})


filters = st.recursive(
    st.sampled_from(list(SPELLINGS)).flatmap(create_condition_strategy),
    lambda inner: (
        st.builds(
            lambda operator_name, operands: {operator_name: operands},
            st.sampled_from(["and", "or"]),
            st.lists(inner, max_size=3),
        )
        | inner.map(lambda operand: {"not": operand})
    ),
    max_leaves=4,
)


def matches_filter(filter, metadata):
    [(key, predicate)] = filter.items()
    if key in ("and", "or"):
        return (all if key == "and" else any)(matches_filter(operand, metadata) for operand in predicate)
    if key == "not":
        return not matches_filter(predicate, metadata)
    values = read_values(key, metadata.get(key, []))
    if not isinstance(predicate, dict):
        return any(value in read_values(key, predicate) for value in values)
    if "exists" in predicate:
        return bool(values) == predicate["exists"]
    bounds = {name: MEANINGS[key][bound] for name, bound in predicate.items()}
    return any(all(COMPARATORS[name](value, bound) for name, bound in bounds.items()) for value in values)


def read_values(field, spellings):
    return [
        MEANINGS[field][spelling] for spelling in (spellings if isinstance(spellings, list) else [spellings])
    ]


def search_ids(index, filter, pipeline="bm25"):
    return {hit.id for hit in index.search("thing", pipeline, limit=100, filter=filter)}


@pytest.fixture(scope="module")
def random_metadata_index(create_module_index):
    index = create_module_index(model=HashEncoder())
    index.ingest(
        {"id": str(number), "text": f"thing {number}", **metadata} for number, metadata in enumerate(METADATA)
    )
    return index


@settings(max_examples=60)
@given(filter=filters)
def test_search_random_filter_matches_reference_in_both_retrievers(random_metadata_index, filter):
    expected = {str(number) for number, metadata in enumerate(METADATA) if matches_filter(filter, metadata)}
    assert search_ids(random_metadata_index, filter, "bm25") == expected
    assert search_ids(random_metadata_index, filter, "dense") == expected


@pytest.fixture(scope="module")
def mixed_types_index(create_module_index):
    index = create_module_index()
    metadata = {
        "typed": {"year": 2020, "code": 7, "new": True, "at": "2024-03-01T23:30:00", "big": 2**60},
        "csv": {"year": "2020", "code": "007", "new": "TRUE", "at": "2024-03-01", "big": str(2**60 + 1)},
        "other": {
            "year": "unknown",
            "at": "2024-03-01T23:30:00-02:00",
            "author": {"name": "Ada"},
            SPECIAL_KEY: 5,
            "note": "n" * 40_000,
        },
    }
    index.ingest(
        [{"id": id, "text": "thing", **fields} for id, fields in metadata.items()], lexical_only=True
    )
    return index


@pytest.mark.parametrize(
    ("filter", "expected"),
    [
        ({"year": 2020}, {"typed", "csv"}),
        ({"year": "2020"}, {"typed", "csv"}),
        ({"year": np.int64(2020)}, {"typed", "csv"}),
        ({"year": {"gte": 999}}, {"typed", "csv"}),
        ({"year": {"$ne": 2020}}, {"other"}),
        ({"code": "007"}, {"csv"}),
        ({"code": 7}, {"typed"}),
        ({"new": True}, {"typed", "csv"}),
        ({"big": 2**60 + 1}, {"csv"}),
        ({"at": "2024-03-01"}, {"typed", "csv"}),
        ({"at": {"lte": date(2024, 3, 1)}}, {"typed", "csv"}),
        ({"at": {"gt": "2024-03-01"}}, {"other"}),
        ({"at": {"lte": "9999-12-31"}}, {"typed", "csv", "other"}),
        ({"at": {"lt": datetime(2024, 3, 1, 12)}}, {"csv"}),
        ({SPECIAL_KEY: {"gt": 4}}, {"other"}),
        ({"author.name": "Ada"}, {"other"}),
        ({"note": "n" * 40_000}, {"other"}),
        ({"year": 2020, "code": {"in": ["007", "8"]}}, {"csv"}),
        ({}, {"typed", "csv", "other"}),
    ],
)
def test_search_filter_mixed_value_types_matches_equal_values(mixed_types_index, filter, expected):
    assert search_ids(mixed_types_index, filter) == expected


def test_search_filter_unknown_field_raises_with_similar_fields(mixed_types_index):
    with pytest.raises(InputError, match=r"field 'yaer'.*year"):
        search_ids(mixed_types_index, {"not": {"yaer": 2020}})


@pytest.mark.parametrize(
    ("filter", "message"),
    [
        ("year > 5", "must be an object"),
        ({"year": {"above": 5}}, "operator 'above'"),
        ({"year": {"gte": "soon"}}, "a number or an ISO date"),
        ({"year": {"gte": 5, "lt": "2020-01-01"}}, "mixes"),
        ({"year": {}}, "no operator"),
        ({"year": {"exists": 1}}, "got 1"),
        ({"year": None}, "exists"),
        ({"year": float("nan")}, "got nan"),
        pytest.param({"year": 10**5000}, "above 1e308", id="huge-integer"),
        ({"or": [{"a": 1}] * 300}, "more than 200"),
        ({"not": {"not": {"not": {"not": {"not": {"not": {"not": {"not": {"a": 1}}}}}}}}}, "levels"),
    ],
)
def test_compiled_filter_invalid_raises_input_error(filter, message):
    with pytest.raises(InputError, match=message):
        CompiledFilter(filter)


@pytest.mark.parametrize("document_count", [3000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_search_selective_filter_returns_every_match(create_index, document_count):
    index = create_index(model=HashEncoder())
    rare = {5, document_count // 2, document_count - 1}
    index.ingest(
        {"id": str(number), "text": f"thing {number}", "rare": number in rare}
        for number in range(document_count)
    )
    for pipeline in ("bm25", "dense", "rrf(bm25, dense)"):
        assert search_ids(index, {"rare": True}, pipeline) == set(map(str, rare))


COLUMNS = {
    "year": [2021.0, "2022", "n/a"],
    "sequence": [1800000000000000001, 1800000000000000002, 2**64 - 1],
    "active": ["True", False, "true"],
    "added": ["2025-02-03", "2023-05-01", "2024-12-31T23:59:59"],
    "price": ["999.00", "1,250.00", "1,300"],
    "sent": ["3/15/24", "03/04/2024", "4/1/2024 2:30 PM"],
    "ratio": ["1.250", "3", 7],
    "version": ["3.10", "3.1", 3.1],
    "author": [{"name": "Bob", "age": 40}, {"name": "Ann"}, None],
    "brand": ["apple", "Zebra", "Éclair"],
    "age_group": [">65", 30, 40],
    "undated": ["03/04/2024", "05/06/2024", "2020-01-01"],
    "count": ["1,250", "5", "2000"],
    "conflicting": ["12,5", "12.5", "1.250"],
    "weight": ["12 kg", "5", "unknown"],
    "published": ["2019", "2021-03-04", "2022-05"],
}


def build_records(columns):
    return [
        {"id": id, "text": "thing", **dict(zip(columns, row, strict=True))}
        for id, *row in zip("abc", *columns.values(), strict=False)
    ]


@pytest.fixture(scope="module")
def catalog_index(create_module_index):
    index = create_module_index()
    index.ingest(build_records(COLUMNS), lexical_only=True, source_name="catalog")
    return index


@pytest.fixture(scope="module")
def format1_index(create_module_index):
    index = create_module_index()
    ingest_as_format1(index, build_records(COLUMNS), lexical_only=True)
    return index


COMMON_MATCHES = [
    ({"year": "2021"}, "a"),
    ({"year": {"gt": "2021.0"}}, "b"),
    ({"year": {"ne": "soon"}}, "abc"),
    ({"sequence": "1800000000000000002"}, "b"),
    ({"sequence": {"gt": 1700000000000000000}}, "abc"),
    ({"active": "true"}, "ac"),
    ({"active": "FALSE"}, "b"),
    ({"added": {"gte": "2025"}}, "a"),
    ({"added": {"lte": "2024"}}, "bc"),
    ({"added": {"gt": "2023-05", "lt": "1 Jan 2025"}}, "c"),
    ({"added": "2024"}, "c"),
    ({"version": "3.1"}, "bc"),
    ({"version": 3.1}, "abc"),
    ({"age_group": ">65"}, "a"),
    ({"hidden": {"exists": False}}, "abc"),
    ({"not": {"hidden": {"exists": True}}}, "abc"),
    ({"or": [{"hidden": {"exists": False}}, {"hidden": False}]}, "abc"),
    ({"author": {"exists": True}}, "ab"),
    ({"id": ["a", "c", "z"]}, "ac"),
    ({"_id": {"ne": "a"}}, "bc"),
]
COMMON_ERRORS = [
    ({"year": ">2022"}, '{"year": {"gt": 2022}}'),
    ({"year": "2020..2022"}, '{"year": {"gte": 2020, "lte": 2022}}'),
    ({"year": {"gte": "2024-01-01"}}, "holds numbers"),
    ({"added": ">=2024-01-01"}, '{"added": {"gte": "2024-01-01"}}'),
    ({"added": {"gte": 2024}}, '{"added": {"gte": "2024"}}'),
    ({"added": "yesterday"}, '{"added": "2024-03-15"}'),
    ({"author": "Bob"}, '{"author.name": "Bob"}'),
    ({"active": 1}, '{"active": true}'),
    ({"brand": {"gte": 1}}, "holds text"),
    ({"name": "Bob"}, "author.name"),
    ({"hidden": {"exists": True}}, "No document"),
    ({"id": {"gt": 5}}, "no ranges"),
    ({"weight": {"gte": 1}}, """'a', because its value "12 kg\""""),
    ({"published": {"gte": "2019-06-01"}}, "may be a year"),
]


@pytest.mark.parametrize(
    ("filter", "expected"),
    [
        *COMMON_MATCHES,
        ({"sequence": {"gt": 1800000000000000001, "lt": 2**64 - 1}}, "b"),
        ({"price": {"gte": 1000}}, "bc"),
        ({"price": 1300}, "c"),
        ({"sent": {"lt": "2024-03-10"}}, "b"),
        ({"sent": {"gt": "04/01/2024 14:00"}}, "c"),
        ({"ratio": {"lt": 2}}, "a"),
        ({"version": "3.10"}, "ac"),
        ({"undated": {"gte": "2024"}}, "ab"),
        ({"undated": "3/4/2024"}, "a"),
        ({"undated": {"gte": "2024-04-01"}, "id": "b"}, "b"),
        ({"count": {"gt": 1500}}, "c"),
        ({"count": "1,250"}, "a"),
        ({"conflicting": 12.5}, "ab"),
        ({"weight": {"gte": 1, "nin": ["12 kg"]}}, "b"),
        ({"published": {"gte": "2021-06-01"}}, "c"),
        ({"source": "catalog"}, "abc"),
        ({"_source": {"exists": False}}, ""),
    ],
    ids=str,
)
def test_search_filter_coerces_values(catalog_index, filter, expected):
    assert search_ids(catalog_index, filter) == set(expected)


@pytest.mark.parametrize(
    ("filter", "message"),
    [
        *COMMON_ERRORS,
        ({"undated": {"gte": "2024-04-01"}}, "it is 2024-04-03 or 2024-03-04, and no date"),
        ({"not": {"undated": "2024-04-03"}}, "Write dates as YYYY-MM-DD, and ingest again"),
        ({"count": {"gte": 100}}, """"1,250" of 'count' in document 'a' is ambiguous"""),
        ({"conflicting": {"gte": 100}}, "both decimal points and decimal commas"),
        ({"added": {"gte": "03/01/2025"}}, "in the filter is ambiguous"),
    ],
    ids=str,
)
def test_search_filter_cannot_match_raises_with_cause(catalog_index, filter, message):
    with pytest.raises(InputError) as raised:
        search_ids(catalog_index, filter)
    assert message in str(raised.value)


def test_search_filter_format1_coerces_values_and_reports_type_errors(format1_index):
    for filter, expected in COMMON_MATCHES:
        assert search_ids(format1_index, filter) == set(expected), filter
    for filter, message in COMMON_ERRORS[:-1]:
        with pytest.raises(InputError, match=re.escape(message)):
            search_ids(format1_index, filter)


@pytest.mark.parametrize(
    "filter",
    [
        {"price": {"gte": 1000}},
        {"sent": {"gte": "2024-01-01"}},
        {"sequence": {"gt": 1800000000000000001}},
        {"source": "catalog"},
    ],
    ids=str,
)
def test_search_filter_beyond_format1_raises_with_upgrade_step(format1_index, filter):
    with pytest.raises(UnsupportedError, match="rebuild"):
        search_ids(format1_index, filter)


def test_search_filter_source_matches_path_spellings_until_metadata_has_field(
    create_index, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    index, file = create_index(), tmp_path / "data" / "2024" / "products.csv"
    file.parent.mkdir(parents=True)
    file.write_text("id,text\na,thing\n")
    index.ingest(file, lexical_only=True)
    for spelling in (str(file), "products.csv", "./2024/products.csv", "data/2024/products.csv"):
        assert search_ids(index, {"source": spelling}) == {"a"}
    index.ingest([{"id": "b", "text": "thing", "source": "products.csv"}])
    assert search_ids(index, {"source": "products.csv"}) == {"b"}
    assert search_ids(index, {"_source": "products.csv"}) == {"a"}


def test_search_filter_after_other_writer_uses_current_values(create_index, backend_options):
    reader = create_index()
    writer, filter = plait.Index(reader.name, **backend_options), {"day": {"gte": "2024-04-01"}}

    def write_day(id, day):
        writer.ingest([{"id": id, "text": "thing", "day": day}], lexical_only=True)

    write_day("a", "someday")
    with pytest.raises(InputError, match="holds text"):
        search_ids(reader, filter)
    write_day("a", "2024-05-01")
    assert search_ids(reader, filter) == {"a"}
    write_day("b", "03/04/2024")
    with pytest.raises(InputError, match="ambiguous"):
        search_ids(reader, filter)
    write_day("c", "15/03/2024")
    assert search_ids(reader, filter) == {"a", "b"}
    write_day("c", "03/15/2024")
    assert search_ids(reader, filter) == {"a"}


@pytest.mark.parametrize(
    ("filter", "expected_request_count"),
    [({"brand": "apple", "active": True, "hidden": {"exists": False}}, 0), ({"year": {"gte": 2022}}, 1)],
)
def test_resolve_condition_warm_cache_limits_requests(catalog_index, filter, expected_request_count):
    generation = catalog_index.backend.get_active_generation()
    CompiledFilter(filter).resolve_condition(generation)
    with mock.patch.object(generation, "execute_requests", wraps=generation.execute_requests) as spy:
        CompiledFilter(filter).resolve_condition(generation)
    assert sum(len(call.args[0]) for call in spy.call_args_list) == expected_request_count


@pytest.mark.parametrize(
    ("field", "expected"),
    [("price", "abc"), ("sent", "bac"), ("brand", "acb"), ("sequence", "abc"), ("active", "bac")],
)
def test_get_sort_prefixes_suffixes_order_values(catalog_index, field, expected):
    prefixes = fields.get_sort_prefixes(catalog_index.backend.get_active_generation(), field)
    keys = {
        record["id"]: term.removeprefix(prefix)
        for record in build_records(COLUMNS)
        for term in encode_metadata_terms(record)
        for prefix in prefixes
        if term.startswith(prefix)
    }
    assert "".join(sorted(keys, key=keys.get)) == expected


def test_create_value_reader_applies_field_convention(catalog_index):
    generation = catalog_index.backend.get_active_generation()
    assert fields.create_value_reader(generation, "price")({"price": ["1,300", "n/a", 2]}) == [1300, 2]
    read_dates = fields.create_value_reader(generation, "sent")
    assert read_dates({"sent": "03/04/2024"}) == [datetime(2024, 3, 4, tzinfo=UTC)]


@pytest.mark.parametrize(
    ("function", "field", "message"),
    [
        (fields.get_sort_prefixes, "undated", "ambiguous"),
        (fields.get_sort_prefixes, "prize", "fields include price"),
        (fields.get_facet_prefix, "author", "author.name"),
        (fields.create_value_reader, "count", "ambiguous"),
        (fields.create_value_reader, "brand", "no number or date"),
    ],
)
def test_field_lookup_unusable_field_raises_input_error(catalog_index, function, field, message):
    with pytest.raises(InputError, match=message):
        function(catalog_index.backend.get_active_generation(), field)


def test_list_fields_returns_scalar_paths(catalog_index, format1_index):
    expected = sorted({*COLUMNS, "author.name", "author.age"} - {"author"})
    for index in (catalog_index, format1_index):
        assert fields.list_fields(index.backend.get_active_generation()) == expected
