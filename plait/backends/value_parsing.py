"""Reads metadata values as booleans, numbers and dates, including the spellings that spreadsheets save.

Parsing is stateless, so a value whose meaning depends on the locale gets one reading for each convention.
The date libraries are not used here: they guess instead of reporting ambiguity, and this runs on every value.
"""

import re
from datetime import UTC, date, datetime, time
from enum import StrEnum
from math import isfinite
from typing import Literal, NamedTuple

type Number = int | float
type Precision = Literal["instant", "day", "month", "year"]


class ValueKind(StrEnum):
    """A value's type, and what its spelling shows about the field's convention. The codes are stored."""

    OBJECT = "o"
    BOOLEAN = "b"
    TEXT = "t"
    #: Text such as "n/a", which says nothing about the field's type.
    PLACEHOLDER = "z"
    #: Text that resembles a number or a date: "12 kg", "31/02/2024", "007".
    UNREADABLE = "u"
    NUMBER = "n"
    #: "12.5" or "1,250,000".
    DECIMAL_POINT_NUMBER = "p"
    #: "12,5" or "1.250.000".
    DECIMAL_COMMA_NUMBER = "c"
    #: "1.250".
    AMBIGUOUS_POINT_NUMBER = "q"
    #: "1,250".
    AMBIGUOUS_COMMA_NUMBER = "r"
    DATE = "d"
    DAY_FIRST_DATE = "e"
    MONTH_FIRST_DATE = "m"
    AMBIGUOUS_DATE = "a"


AMBIGUOUS_NUMBER_KINDS = frozenset({ValueKind.AMBIGUOUS_POINT_NUMBER, ValueKind.AMBIGUOUS_COMMA_NUMBER})
AMBIGUOUS_KINDS = AMBIGUOUS_NUMBER_KINDS | {ValueKind.AMBIGUOUS_DATE}
NUMBER_KINDS = AMBIGUOUS_NUMBER_KINDS | {
    ValueKind.NUMBER,
    ValueKind.DECIMAL_POINT_NUMBER,
    ValueKind.DECIMAL_COMMA_NUMBER,
}
DATE_KINDS = frozenset(
    {ValueKind.DATE, ValueKind.DAY_FIRST_DATE, ValueKind.MONTH_FIRST_DATE, ValueKind.AMBIGUOUS_DATE}
)
TEXT_KINDS = frozenset({ValueKind.TEXT, ValueKind.UNREADABLE})


class ParsedValue(NamedTuple):
    kind: ValueKind
    #: Empty for text. An ambiguous value has the decimal-point or day-first reading, then the other.
    readings: tuple[bool | Number | datetime, ...] = ()
    #: The period that a date names. Its reading is the start of that period.
    precision: Precision = "instant"
    #: Whether a number has a currency or percent sign, which its reading omits.
    has_unit: bool = False

    def get_reading(self, convention: int) -> bool | Number | datetime:
        """Return the reading at index `convention`, or the only one."""
        return self.readings[convention if len(self.readings) > 1 else 0]


_TEXT = ParsedValue(ValueKind.TEXT)
_UNREADABLE = ParsedValue(ValueKind.UNREADABLE)
#: Longer strings are text.
_MAX_PARSED_CHARACTERS = 100
_PLACEHOLDERS = ("", *"- -- \u2013 \u2014 ? n/a #n/a na nan none null tbd unknown".split())  # noqa: SIM905
_KEYWORDS = {
    "true": ParsedValue(ValueKind.BOOLEAN, (True,)),
    "false": ParsedValue(ValueKind.BOOLEAN, (False,)),
    **dict.fromkeys(_PLACEHOLDERS, ParsedValue(ValueKind.PLACEHOLDER)),
}
_DIGIT_PATTERN = re.compile(r"\d")
_NORMALIZED_CHARACTERS = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '")

_CURRENCY = (
    r"(?:(?:US|[ACR])?\$|[£¥\u20a0-\u20c0]|kr\.?|zł|Kč"
    r"|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|BRL|SEK|NOK|DKK|PLN)"
)
_AMOUNT_PATTERN = re.compile(
    rf"(?P<sign>[+-]?)(?:(?P<prefix>{_CURRENCY}) *(?P<inner_sign>-?))?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?)(?P<exponent>[eE][+-]?[0-9]{1,3})?"
    rf"(?: *(?P<suffix>%|{_CURRENCY}))?"
)
_ACCOUNTING_PATTERN = re.compile(rf"({_CURRENCY} *)?\(([^+-]+)\)")
_INTEGER = r"0|[1-9]\d*|[1-9]\d{0,2}(?: \d{3})+|[1-9]\d{0,2}(?:'\d{3})+"
# The last alternative is the Indian grouping, 12,50,000.
_DECIMAL_POINT_PATTERN = re.compile(
    rf"({_INTEGER}|[1-9]\d{{0,2}}(?:,\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})?(?:\.(\d*))?"
)
_DECIMAL_COMMA_PATTERN = re.compile(rf"({_INTEGER}|[1-9]\d{{0,2}}(?:\.\d{{3}})+)?(?:,(\d+))?")
#: Amounts in these currencies do not have three decimals after a comma.
_DECIMAL_POINT_CURRENCIES = ("$", "US$", "£", "¥", "₹")

# `calendar.month_name` depends on the locale.
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelling: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for spelling in (name, name[:3])
} | {"sept": 9}
_MONTH = rf"(?P<month>{'|'.join(_MONTH_NUMBERS)})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = (
    r"(?:(?:t|,? +| at )(?P<hour>\d\d?)(?P<clock>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<meridiem>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?P<offset>[+-]\d\d(?::?\d\d)?)?)?"
)
_ISO_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?", re.ASCII)
_DATE_PATTERNS = tuple(
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"(?P<first>\d\d?)(?P<separator>[-/]|\. ?)(?P<second>\d\d?)(?P=separator){_YEAR}{_TIME}",
        rf"(?P<year>\d{{4}})(?P<separator>[-/.])(?P<month>\d\d?)(?P=separator)(?P<day>\d\d?){_TIME}",
        rf"{_WEEKDAY}{_DAY}[ /-]?{_MONTH},?[ /-]?{_YEAR}{_TIME}",
        rf"{_WEEKDAY}{_MONTH}[ /-]{_DAY}(?:, ?|[ /-]){_YEAR}{_TIME}",
        r"(?P<year>[12]\d{3})-(?P<month>\d\d)",
        rf"{_MONTH},?[ -](?P<year>\d{{4}})",
    )
)
#: As in POSIX `strptime`, the two-digit years from this one on are in the 20th century.
_PIVOT_YEAR = 69
#: The start of anything that is, or resembles, a number or a date.
_CANDIDATE_PATTERN = re.compile(
    rf"(?:[ ~≈<>≤≥=(+.,'-]|{_CURRENCY})*\d|[A-Z]{{3}} \d|Q[1-4]\b|(?i:{_WEEKDAY}(?:\d|{_MONTH}[ ,/-]+\d))"
)


def parse_scalar(value: object) -> ParsedValue:
    """Return the kind and the readings of a JSON scalar, a `date` or a `datetime`."""
    if not isinstance(value, str):
        if isinstance(value, bool):
            return ParsedValue(ValueKind.BOOLEAN, (value,))
        if isinstance(value, int) or (isinstance(value, float) and isfinite(value)):
            return ParsedValue(ValueKind.NUMBER, (value,))
        value = value.isoformat() if isinstance(value, date) else str(value)
    if len(text := value.strip()) > _MAX_PARSED_CHARACTERS:
        return _TEXT
    if not _DIGIT_PATTERN.search(text):
        return _KEYWORDS.get(text.lower(), _TEXT)
    if not text.isascii():
        text = text.translate(_NORMALIZED_CHARACTERS)
    elif text.isdigit() and text[0] != "0":
        return ParsedValue(ValueKind.NUMBER, (int(text),))
    if not _CANDIDATE_PATTERN.match(text):
        return _TEXT
    if timestamp := parse_iso_datetime(text):
        return ParsedValue(ValueKind.DATE, (timestamp,), "instant" if ":" in text else "day")
    return _parse_number(text) or _parse_date(text.lower()) or _UNREADABLE


def parse_iso_datetime(text: str) -> datetime | None:
    """Return an ISO 8601 date or time as a datetime, else None. The default zone is UTC."""
    if not _ISO_DATE_PATTERN.fullmatch(text):
        return None
    try:
        timestamp = datetime.fromisoformat(text)
    except ValueError:
        return None
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)


def _parse_number(text: str) -> ParsedValue | None:
    if text.endswith(")") and (accounting := _ACCOUNTING_PATTERN.fullmatch(text)):
        text = f"-{accounting[1] or ''}{accounting[2].strip()}"
    if not (amount := _AMOUNT_PATTERN.fullmatch(text)):
        return None
    if len(sign := amount["sign"] + (amount["inner_sign"] or "")) > 1:
        return None
    digits, exponent, unit = amount["digits"], amount["exponent"] or "", amount["prefix"] or amount["suffix"]
    if exponent[1:].isdigit() and digits.isdigit() and (len(digits) > 1 or digits == "0"):
        return None  # A hexadecimal code, such as 12e4; no program writes a number in this way.
    point_reading = _convert_number(sign, _DECIMAL_POINT_PATTERN.fullmatch(digits), exponent)
    comma_reading = _convert_number(sign, _DECIMAL_COMMA_PATTERN.fullmatch(digits), exponent)
    readings: tuple[Number, ...]
    if point_reading is None:
        if comma_reading is None:
            return None
        kind, readings = ValueKind.DECIMAL_COMMA_NUMBER, (comma_reading,)
    elif point_reading == comma_reading:
        kind, readings = ValueKind.NUMBER, (point_reading,)
    elif comma_reading is None or (exponent if "." in digits else unit in _DECIMAL_POINT_CURRENCIES):
        kind, readings = ValueKind.DECIMAL_POINT_NUMBER, (point_reading,)
    else:
        kind = ValueKind.AMBIGUOUS_POINT_NUMBER if "." in digits else ValueKind.AMBIGUOUS_COMMA_NUMBER
        readings = (point_reading, comma_reading)
    return ParsedValue(kind, readings, has_unit=bool(unit))


def _convert_number(sign: str, match: re.Match[str] | None, exponent: str) -> Number | None:
    """Return an `int` where the fraction is zero, because a float would round a large one."""
    if match is None:
        return None
    integer, fraction = match[1] or "0", match[2] or ""
    if not integer.isdigit():
        integer = "".join(filter(str.isdigit, integer))
    if not exponent and not fraction.strip("0"):
        return int(sign + integer)
    number = float(f"{sign}{integer}.{fraction}{exponent}")
    # A code such as 1e999 or 1e-999 is outside the range of floats.
    return number if isfinite(number) and (number or not (integer + fraction).strip("0")) else None


def _parse_date(text: str) -> ParsedValue | None:
    if not (match := next(filter(None, (pattern.fullmatch(text) for pattern in _DATE_PATTERNS)), None)):
        return None
    parts = match.groupdict()
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        if parts.get("separator") == "." and len(parts["first"] + parts["second"]) < 4:
            return None  # A version, such as 1.2.24.
        year += 1900 if year >= _PIVOT_YEAR else 2000
    precision: Precision = "instant" if parts.get("hour") else "day" if "hour" in parts else "month"
    if "month" in parts:
        month = _MONTH_NUMBERS.get(parts["month"]) or int(parts["month"])
        orders = {ValueKind.DATE: (month, int(parts.get("day", 1)))}
    elif (first := int(parts["first"])) == (second := int(parts["second"])):
        orders = {ValueKind.DATE: (first, first)}
    else:
        orders = {ValueKind.DAY_FIRST_DATE: (second, first), ValueKind.MONTH_FIRST_DATE: (first, second)}
    try:
        time_of_day = _convert_time(parts)
        readings = {
            kind: datetime.combine(date(year, month, day), time_of_day)
            for kind, (month, day) in orders.items()
            if month <= 12
        }
    except ValueError:
        return None
    if not readings:
        return None
    kind = ValueKind.AMBIGUOUS_DATE if len(readings) > 1 else next(iter(readings))
    return ParsedValue(kind, tuple(readings.values()), precision)


def _convert_time(parts: dict[str, str]) -> time:
    """Raise `ValueError` for a time that does not exist."""
    if not parts.get("hour"):
        return time(tzinfo=UTC)
    hour = int(parts["hour"])
    if parts["meridiem"] and hour <= 12:
        hour = hour % 12 + (12 if parts["meridiem"] == "pm" else 0)
    return time.fromisoformat(f"{hour:02}{parts['clock']}{parts['offset'] or 'Z'}")
