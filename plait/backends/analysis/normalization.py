"""Unicode normalization that keeps the offsets of the original text."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

#: Precedes a superscript or a fraction, which NFKC would append to the preceding word or number.
SUPERSCRIPT_MARK = "^"
#: The marks that writers omit: diacritics, Hebrew points, Arabic vowel signs and the tatweel. The Cyrillic
#: breve is excluded, because it makes another letter.
_ACCENT_PATTERN = regex.compile(
    r"(?!(?<=\p{Cyrillic})\u0306)[\u0300-\u036f\u0591-\u05c7\u064b-\u0652\u0670\u0640]"
)
_PUNCTUATION_TABLE = str.maketrans(
    dict.fromkeys("\u2018\u2019\u02bc\u00b4\u2032", "'")
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-")
    # NFKC would turn the trademark and service mark signs into letters of the preceding word.
    | dict.fromkeys("\u2122\u2120", " ")
    | {"\N{MUSIC SHARP SIGN}": "#"}
)
_INVISIBLE_PATTERN = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_SUPERSCRIPTS = r"[\p{No}&&[\p{Decomposition_Type=Super}\p{Decomposition_Type=Fraction}]]+"
_CLUSTER_PATTERN = regex.compile(rf"({_SUPERSCRIPTS})|\X", regex.VERSION1)


class NormalizedText(NamedTuple):
    text: str
    #: For each character of `text`, the start and the end of its grapheme cluster in the original.
    starts: Sequence[int]
    ends: Sequence[int]


def normalize_text(original: str) -> NormalizedText:
    """Return `original` in NFKC, without invisible characters, and with ASCII apostrophes and hyphens."""
    text = original.translate(_PUNCTUATION_TABLE)
    if text.isascii() or (unicodedata.is_normalized("NFKC", text) and not _INVISIBLE_PATTERN.search(text)):
        return NormalizedText(text, range(len(text)), range(1, len(text) + 1))
    parts: list[str] = []
    starts: list[int] = []
    ends: list[int] = []
    for match in _CLUSTER_PATTERN.finditer(text):
        part = _normalize_cluster(match[0])
        parts.append(SUPERSCRIPT_MARK + part if match[1] else part)
        starts += [match.start()] * len(parts[-1])
        ends += [match.end()] * len(parts[-1])
    return NormalizedText("".join(parts), starts, ends)


def remove_accents(word: str) -> str:
    return unicodedata.normalize("NFC", _ACCENT_PATTERN.sub("", unicodedata.normalize("NFD", word)))


@lru_cache(maxsize=8192)
def _normalize_cluster(cluster: str) -> str:
    return unicodedata.normalize("NFKC", _INVISIBLE_PATTERN.sub("", cluster)).translate(_PUNCTUATION_TABLE)
