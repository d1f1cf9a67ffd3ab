"""Parses a query's text. Quotation marks outside code make a phrase; no other character is syntax."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from plait.backends.analysis import format1
from plait.backends.analysis.analyzer import get_analyzer
from plait.backends.requests import Phrase
from plait.backends.settings import Settings
from plait.backends.text_terms import get_language, is_client_analyzed
from plait.errors import InputError

_MAX_QUERY_CHARACTERS = 50_000
_MAX_PHRASE_COUNT = 16
#: With more words than this outside its quotes, a query is prose with a quotation, and phrases are optional.
_MAX_KEYWORD_COUNT = 5

_DOUBLE_QUOTES = '"\u201c\u201d\u201e\u201f\uff02\u301d\u301e\u301f'
_ANGLE_QUOTES = "\u00ab\u00bb\u2039\u203a"
_CORNER_BRACKETS = "\u300c\u300d\u300e\u300f\uff62\uff63"
_SINGLE_QUOTES = "'\u2018\u2019\u201a\u201b"
_SLOP = r"(?:~(?P<slop>\d{1,3}))?"
_CJK = r"\u2e80-\ud7af\uff66-\uff9f"
#: After one of these characters a quote is an inch mark or an apostrophe. CJK text has no space before one.
_WORD_CHARACTER = rf"[^\W{_CJK}]"
#: A word of CJK text has about two characters.
_KEYWORD_PATTERN = re.compile(rf"(?=\w)(?:[{_CJK}]{{1,2}}|[^\s{_CJK}]+)")
_QUOTATION_PATTERNS = [
    *(
        re.compile(rf"(?<!{_WORD_CHARACTER})(?<!\")[{quotes}](?P<text>[^{quotes}]{{1,500}})[{quotes}]{_SLOP}")
        for quotes in (_DOUBLE_QUOTES, _ANGLE_QUOTES, _CORNER_BRACKETS)
    ),
    # Error messages put single quotes around one name, so these need two words. They may enclose apostrophes.
    re.compile(
        rf"(?<!\S)[{_SINGLE_QUOTES}](?=\w[^\s{_SINGLE_QUOTES}]*(?:[{_SINGLE_QUOTES}]\w+)?\s)"
        rf"(?P<text>(?:[^{_SINGLE_QUOTES}]|(?<=\w)[{_SINGLE_QUOTES}](?=\w)){{1,500}})"
        rf"(?<!\s)[{_SINGLE_QUOTES}](?!\w){_SLOP}"
    ),
]
_DELIMITER_PATTERN = re.compile(
    rf"""(?P<literal>(?<!`)`++[^`]++`+|=\s*(?:"[^"]*"|'[^']*'))"""
    rf"""|(?P<code_start>(?<=[A-Za-z0-9_\])])[(\[]|\[(?=["'])|\{{)|(?P<start>[(\[])|(?P<end>[)\]}}])"""
    rf"|[{_DOUBLE_QUOTES}{_ANGLE_QUOTES}{_CORNER_BRACKETS}{_SINGLE_QUOTES}]"
)
_STRING_LITERAL_PATTERN = re.compile(r""""[^"]*"|'[^']*'""")
#: As in "vitamin A", where the stop word is a name.
_LETTER_NAME_PATTERN = re.compile(r"\b\w+ A\b")


class ParsedQuery(NamedTuple):
    #: The input of the models and of lexical scoring.
    text: str
    #: Phrases that every hit of every retriever must contain.
    required_phrases: tuple[Phrase, ...] = ()
    #: Phrases that add to the BM25 score.
    optional_phrases: tuple[Phrase, ...] = ()


def parse_query(text: str, settings: Settings) -> ParsedQuery:
    """Extract the phrases of `text`, for an index with `settings`.

    Raises:
        InputError: `text` is not a string, is blank, too long or invalid Unicode, or has too many phrases.
    """
    _validate_query_text(text)
    quotations = list(_iter_quotations(text))
    phrases = tuple(
        Phrase(quotation["text"].strip(), int(quotation["slop"] or 0))
        for quotation in quotations
        if _has_terms(quotation["text"], settings)
    )
    if not phrases:
        names = _LETTER_NAME_PATTERN.findall(text) if is_client_analyzed(settings) else []
        return ParsedQuery(text, optional_phrases=tuple(map(Phrase, names[:_MAX_PHRASE_COUNT])))
    if len(_KEYWORD_PATTERN.findall(_replace_quotations(text, quotations, " "))) > _MAX_KEYWORD_COUNT:
        prose = _replace_quotations(text, quotations, r'"\g<text>"')
        return ParsedQuery(prose, optional_phrases=phrases[:_MAX_PHRASE_COUNT])
    if len(phrases) > _MAX_PHRASE_COUNT:
        raise InputError(f"The query has {len(phrases)} phrases; the maximum is {_MAX_PHRASE_COUNT}.")
    # Stop words are not scored, so a document with only such a phrase would not be a lexical hit.
    analyzer = get_analyzer(get_language(settings))
    stop_word_phrases = tuple(
        phrase
        for phrase in phrases
        if not any(token.is_content_word for token in analyzer.iter_tokens(phrase.text))
    )
    # The spaces keep a phrase apart from the text that touches its quotes.
    unquoted = " ".join(_replace_quotations(text, quotations, r" \g<text> ").split())
    return ParsedQuery(unquoted, required_phrases=phrases, optional_phrases=stop_word_phrases)


def _iter_quotations(text: str) -> Iterator[re.Match[str]]:
    """Yield the quotations outside code: backticks, assignments, braces, calls and lists."""
    position = code_depth = 0
    while delimiter := _DELIMITER_PATTERN.search(text, position):
        start, position = delimiter.span()
        if delimiter["code_start"] or (delimiter["start"] and code_depth):
            code_depth += 1
        elif delimiter["end"]:
            code_depth = max(code_depth - 1, 0)
        elif code_depth:
            if literal := _STRING_LITERAL_PATTERN.match(text, start):
                position = literal.end()
        elif quotation := next(
            filter(None, (pattern.match(text, start) for pattern in _QUOTATION_PATTERNS)), None
        ):
            position = quotation.end()
            yield quotation


def _replace_quotations(text: str, quotations: list[re.Match[str]], template: str) -> str:
    parts, position = [], 0
    for quotation in quotations:
        parts += [text[position : quotation.start()], quotation.expand(template)]
        position = quotation.end()
    return "".join(parts) + text[position:]


def _has_terms(text: str, settings: Settings) -> bool:
    language = get_language(settings)
    if is_client_analyzed(settings):
        return bool(get_analyzer(language).analyze_phrase(text))
    # The backends' own analyzers index no stop words.
    return bool(format1.analyze_terms(language, text))


def _validate_query_text(text: object) -> None:
    if not isinstance(text, str):
        raise InputError(f"The query must be a string, got {ascii(text)[:60]}.")
    if not text.strip():
        raise InputError("The query is empty; give at least one word.")
    if len(text) > _MAX_QUERY_CHARACTERS:
        raise InputError(f"The query has {len(text):,} characters; the maximum is {_MAX_QUERY_CHARACTERS:,}.")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"The query is not valid Unicode at character {error.start + 1}.") from None
