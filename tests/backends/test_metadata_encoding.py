import re
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from plait.backends import format1_encoding
from plait.backends.metadata_encoding import (
    encode_date_key,
    encode_metadata_terms,
    encode_number_key,
    iter_metadata_values,
    parse_value,
)
from plait.backends.value_parsing import ValueKind, parse_scalar

integers = st.integers(-(2**63), 2**64)
numbers = integers | integers.map(float) | st.floats(allow_nan=False, allow_infinity=False)
time_zones = st.integers(-23, 23).map(lambda hours: timezone(timedelta(hours=hours)))


@given(numbers, numbers)
@example(2**63 - 1, 2.0**63)
@example(2**64 - 1, 2.0**64)
@example(-1.25, -1.2)
def test_encode_number_key_any_numbers_preserves_order(first, second):
    first_key, second_key = encode_number_key(first), encode_number_key(second)
    assert (first_key < second_key, first_key == second_key) == (first < second, first == second)
    assert re.fullmatch("[0-9a]+", first_key)


@given(integers)
def test_encode_number_key_adjacent_integers_differ(number):
    assert encode_number_key(number) + "0" <= encode_number_key(number + 1)


@given(st.datetimes(timezones=time_zones), st.datetimes(timezones=time_zones))
def test_encode_date_key_any_datetimes_preserves_order(first, second):
    assert (encode_date_key(first) < encode_date_key(second)) == (first < second)


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        (
            1250,
            ["1,250.00", "1.250,00", "1\u202f250", "1'250", "$1,250", "1.250,00 €", "USD 1250", "1.25E+03"],
        ),
        (-12.5, ["(12.50)", "($12.50)", "$(12.50)", "\u221212,5", "-$12.5", "$-12.5", "-12.5 %"]),
        (1250000, ["1,250,000", "1.250.000", "12,50,000"]),
        (1.25, ["1.250", " 1,25 "]),
        (10**30 + 1, [str(10**30 + 1), f"{10**30 + 1}.0"]),
        (True, ["true", "True", "TRUE"]),
        (
            datetime(2024, 3, 15, tzinfo=UTC),
            ["2024/3/15", "15/03/2024", "3/15/24", "15.03.2024", "15-Mar-24", "Friday, March 15th, 2024"],
        ),
        (
            datetime(2024, 3, 15, 0, 30, tzinfo=UTC),
            ["3/15/2024 12:30 AM", "2024-03-15 00:30:00 UTC", "Fri, 15 Mar 2024 01:30:00 +0100"],
        ),
    ],
)
def test_parse_value_spreadsheet_spellings_returns_value(expected, spellings):
    assert [parse_value(spelling) for spelling in spellings] == [expected] * len(spellings)


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        (ValueKind.AMBIGUOUS_COMMA_NUMBER, ["1,250", "1,659 €"]),
        (ValueKind.AMBIGUOUS_DATE, ["03/04/2024", "3.4.2024 10:00"]),
        (
            ValueKind.UNREADABLE,
            ["007", "12 kg", "~5", "1,2,3", "31/02/2024", "1.2.24", "1e999", "0e12", "12e4"],
        ),
        (ValueKind.PLACEHOLDER, ["", " N/A ", "-", "NaN"]),
        (ValueKind.TEXT, ["May", "KX-4410", "version 2", "inf", "1" * 5000]),
    ],
)
def test_parse_value_without_single_reading_returns_text(expected, spellings):
    for spelling in spellings:
        assert (parse_scalar(spelling).kind, parse_value(spelling)) == (expected, spelling)


@given(st.integers(-(10**14), 10**14), st.sampled_from([",.", ".,", " ,", "'."]))
def test_parse_value_formatted_amount_round_trips(cents, separators):
    assert parse_value(f"{cents / 100:,.2f}".translate(str.maketrans(",.", separators))) == cents / 100


@given(
    st.datetimes(datetime(1969, 1, 1), datetime(2068, 12, 31), timezones=st.just(UTC)),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y"]),
    st.sampled_from(["%H:%M:%S.%f", "%I:%M:%S.%f %p"]),
)
def test_parse_scalar_formatted_datetime_is_among_readings(timestamp, date_format, time_format):
    assert timestamp in parse_scalar(timestamp.strftime(f"{date_format} {time_format}")).readings


@given(st.lists(st.sampled_from([*"0123456789.,:/-+ ()'$€%eT\u0663²", "2024", "Mar", "pm"]), max_size=14))
def test_encode_metadata_terms_any_text_returns_at_most_four_terms(fragments):
    assert 3 <= len(encode_metadata_terms({"field": "".join(fragments)})) <= 4


def test_encode_metadata_terms_equal_values_share_text_term():
    terms = encode_metadata_terms({"a": [2021, 2021.0, True, "TRUE", "1.10"]})
    assert [term for term in terms if term.startswith("a=s")] == ["a=s2021", "a=strue", "a=s1.10"]


def test_iter_metadata_values_nested_containers_yields_dotted_paths():
    metadata = {"a": [{"b": [1, [2]]}, None, "c"], "d": {}}
    assert list(iter_metadata_values(metadata)) == [("a.b", 1), ("a.b", 2), ("a", "c")]


def test_encode_metadata_terms_format1_returns_released_terms():
    metadata = {"a b": [2021.0, "1,250.00"], "c": {"d": "True", "e": "1970-01-01"}}
    assert format1_encoding.encode_metadata_terms(metadata) == [
        *("a%20b=e", "a%20b=s2021.0", "a%20b=nc09f940000000000", "a%20b=s1,250.00"),
        *("c=e", "c.d=e", "c.d=sTrue", "c.d=b1", "c.e=e", "c.e=s1970-01-01", "c.e=d8000000000000000"),
    ]
