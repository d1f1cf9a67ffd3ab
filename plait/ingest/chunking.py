"""Splits a long text into passages that fit a model, at paragraphs and sentences where it has any."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise

from plait.ingest.section_chunking import split_sections
from plait.types import Document, Span
from plait.utils.outline import Outline

# A full stop directly before a capital ends a sentence too: MS MARCO's documents lost those spaces.
_SENTENCE_END = re.compile(r"""[.!?…]["')\]”’]*\s+|[。！？।]|\n|(?<=[a-z]{2})[.!?](?=[A-Z])""")  # noqa: RUF001
_PARAGRAPH_END = re.compile(r"\n\s*\n")
# Approximates a model's tokens: a word of limited length, or one character of a script without spaces.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\s\u3040-\u9fff]{1,30}")


def split_tokens(text: str, token_starts: Sequence[int], max_tokens: int) -> list[tuple[int, int]]:
    """Return ranges of at most `max_tokens` tokens that contain every token once.

    A passage that is a quarter full ends with its paragraph, because a vector of two topics matches
    neither. A longer paragraph is split at the last sentence boundary that leaves a passage at least half
    full; failing that, between words; failing that, between tokens.
    """
    token_count = len(token_starts)
    if token_count <= max_tokens:
        return [(0, token_count)]
    sentence_starts = _find_tokens_after(_SENTENCE_END, text, token_starts)
    paragraph_starts = _find_tokens_after(_PARAGRAPH_END, text, token_starts)
    boundaries = [0]
    for end in [*(start for start in paragraph_starts if start < token_count), token_count]:
        if end < token_count and end - boundaries[-1] < max_tokens / 4:
            continue
        while (max_end := boundaries[-1] + max_tokens) < end:
            min_end = boundaries[-1] + (max_tokens + 1) // 2
            sentence_index = bisect_right(sentence_starts, max_end) - 1
            if sentence_index >= 0 and sentence_starts[sentence_index] >= min_end:
                boundaries.append(sentence_starts[sentence_index])
            else:
                candidates = range(max_end, min_end - 1, -1)
                word_starts = (index for index in candidates if _is_next_to_space(text, token_starts[index]))
                boundaries.append(next(word_starts, max_end))
        boundaries.append(end)
    return list(pairwise(boundaries))


def convert_to_spans(text: str, token_starts: Sequence[int], ranges: Sequence[tuple[int, int]]) -> list[Span]:
    """Convert token ranges to character offsets that together cover all of `text`."""
    return list(pairwise([0, *(token_starts[first] for first, _ in ranges[1:]), len(text)]))


def split_words(text: str, max_words: int) -> list[Span]:
    """Return the passages of `text` for an index that has no tokenizer."""
    is_short_ascii = text.isascii() and len(text) <= 6 * max_words and len(text.split()) <= max_words
    if len(text) <= max_words or is_short_ascii:
        return [(0, len(text))]
    word_starts = [word.start() for word in _WORD.finditer(text)]
    return convert_to_spans(text, word_starts, split_tokens(text, word_starts, max_words))


def split_document_words(document: Document, max_words: int) -> list[Span]:
    """Return the passages of `document`, by its blocks if it has any, for an index that has no tokenizer."""
    if not document.blocks:
        return split_words(document.text, max_words)
    outline = Outline(document.text, document.blocks)
    word_starts = [
        word.start()
        for span in outline.iter_readable_spans(0, len(document.text))
        for word in _WORD.finditer(document.text, *span)
    ]

    def get_max_words(start: int) -> int:
        return max_words - min(len(outline.get_table_header(start).split()), max_words // 2)

    return split_sections(outline, word_starts, get_max_words)


def _find_tokens_after(boundary: re.Pattern[str], text: str, token_starts: Sequence[int]) -> list[int]:
    # Some tokenizers include the preceding space in a word, so the search starts after the punctuation.
    return [
        bisect_left(token_starts, match.start() + len(match.group().rstrip()))
        for match in boundary.finditer(text)
    ]


def _is_next_to_space(text: str, offset: int) -> bool:
    return any(character.isspace() for character in text[max(offset - 1, 0) : offset + 1])
