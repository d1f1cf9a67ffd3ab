"""Finds the words of normalized text, and the other spellings by which an identifier is found."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

import regex

from plait.backends.analysis.normalization import SUPERSCRIPT_MARK

#: A longer run of characters is data rather than an identifier.
_MAX_IDENTIFIER_CHARACTERS = 64
_MAX_PART_COUNT = 8
#: Fewer digits are not joined, because "3/4" is not "34". Phone numbers and ISBNs have this many.
_MIN_JOINED_DIGIT_COUNT = 7

_IDEOGRAPHS = r"\p{Han}\p{Hiragana}\p{Emoji_Presentation}"
#: A run of one of these scripts is a word even with no space between it and a Latin word.
_SCRIPT_RUNS = (r"\p{Katakana}\u30fc", r"\p{Hangul}", r"\p{Thai}")
_LETTER = rf"[[\pL\pM]--[{_IDEOGRAPHS}{''.join(_SCRIPT_RUNS)}]]"
_ALPHANUMERIC = rf"[{_LETTER}\p{{Nd}}]"
_WORD_PATTERN = regex.compile(
    rf"""
    (?!\pM) (?P<word>
        (?P<initialism> {_LETTER} (?: \. {_LETTER} )+ (?!{_ALPHANUMERIC}) )
      | [vV] (?= \d+ \. \d )                                          # the prefix of a version
      | [a-zA-Z] \# (?!{_ALPHANUMERIC})                               # C#
      | {_ALPHANUMERIC}++ (?: (?<=\d) [.,] \d {_ALPHANUMERIC}*+ )*+   # 3.5 and 1,000 are one word
        (?: (?<={_LETTER}) \+\+ | ' (?i: t|ll|ve|re|d|m ) (?!{_ALPHANUMERIC}) )?
    )
    (?: '[sS] (?!{_ALPHANUMERIC}) )?
  | [{_IDEOGRAPHS}] | {"|".join(f"[{script}]+" for script in _SCRIPT_RUNS)}
    """,
    regex.VERBOSE | regex.VERSION1,
)
_PIECE_PATTERN = regex.compile(rf"[{_IDEOGRAPHS}][\p{{Grapheme_Extend}}\u200d]*|[^{_IDEOGRAPHS}]+")
_PART_PATTERN = regex.compile(r"\p{Lu}+(?=\p{Lu}\p{Ll}{2})|\p{Lu}?\p{Ll}+|\p{Lu}+|\d+(?:\.\d+)*")
_GROUPED_NUMBER_PATTERN = regex.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_DIGEST_PATTERN = regex.compile(r"[0-9a-fA-F]{8,}")
_NAME_SEPARATORS = frozenset({"", "-", "_", "__", "'", SUPERSCRIPT_MARK})
_PATH_SEPARATORS = _NAME_SEPARATORS | {".", "/", "\\", ":", "::", "@", "&"}


class SegmentType(Enum):
    #: Has a position, so phrases consist of these.
    WORD = auto()
    #: A word that a query ignores: the "l" of "l'avion", and the "O" of "O'Malley".
    ELISION = auto()
    #: Words without their separators: "KX4410B" for "KX-4410-B".
    COMPOUND = auto()
    #: A part of a word: "Pointer" in "NullPointerException". Only documents are split this far.
    PART = auto()


class Segment(NamedTuple):
    text: str
    start: int
    end: int
    type: SegmentType


def split_ideographs(text: str) -> list[str]:
    """Split `text` around each ideograph. The pieces have the same segments as the whole."""
    return _PIECE_PATTERN.findall(text)


def iter_segments(text: str) -> Iterator[Segment]:
    """Yield the words of `text` in order, and its compounds and parts."""
    joinable_words = []
    for match in _WORD_PATTERN.finditer(text):
        if not (word := match["word"]):
            yield Segment(match[0], match.start(), match.end(), SegmentType.WORD)
            continue
        start, end = match.span("word")
        if match["initialism"]:
            word = word.replace(".", "")
        elif _GROUPED_NUMBER_PATTERN.fullmatch(word):
            word = word.replace(",", "")
        is_elision = len(word) <= 2 and text.startswith("'", end) and text[end + 1 : end + 2].isalpha()
        is_elision &= end == match.end()
        segment = Segment(word, start, end, SegmentType.ELISION if is_elision else SegmentType.WORD)
        joinable_words.append(segment)
        yield segment
        if word.lower().endswith("n't"):
            yield Segment(word.replace("'", ""), start, end, SegmentType.COMPOUND)
        elif len(word) == end - start:
            yield from _iter_parts(segment)
    if len(joinable_words) > 1:
        # Both levels, so that "config.max_size" has the compound of "max_size" too.
        names = _iter_compounds(text, joinable_words, _NAME_SEPARATORS)
        yield from dict.fromkeys([*names, *_iter_compounds(text, joinable_words, _PATH_SEPARATORS)])


def _iter_parts(word: Segment) -> Iterator[Segment]:
    text = word.text
    if len(text) > _MAX_IDENTIFIER_CHARACTERS or "'" in text or _DIGEST_PATTERN.fullmatch(text):
        return
    matches = list(_PART_PATTERN.finditer(text))
    if len(matches) <= _MAX_PART_COUNT:
        for match in matches:
            if 1 < len(match[0]) < len(text):
                yield Segment(
                    match[0], word.start + match.start(), word.start + match.end(), SegmentType.PART
                )


def _iter_compounds(text: str, words: Sequence[Segment], separators: frozenset[str]) -> Iterator[Segment]:
    runs = [[words[0]]]
    for previous, word in pairwise(words):
        if text[previous.end : word.start] in separators:
            runs[-1].append(word)
        else:
            runs.append([word])
    for run in runs:
        compound = "".join(word.text for word in run)
        is_distinctive = len(compound) >= _MIN_JOINED_DIGIT_COUNT or any(map(str.isalpha, compound))
        if len(run) > 1 and is_distinctive and len(compound) <= _MAX_IDENTIFIER_CHARACTERS:
            yield Segment(compound, run[0].start, run[-1].end, SegmentType.COMPOUND)
