"""The analyzer of embedded indexes in format 1, whose stored terms depend on it."""

import tantivy

from plait.backends.analysis.languages import build_filter_chain, create_stem_filters, create_stop_filters
from plait.utils.fork import ProcessLocal

# Close to the engines' standard tokenizer: "3.5", "1,000", "u.s" and "don't" are single tokens, and so is
# each ideograph and emoji.
_IDEOGRAPHS = r"\p{Han}\p{Hiragana}\p{Emoji_Presentation}"
_LETTER = rf"[\pL--[{_IDEOGRAPHS}]]"
_WORD_PATTERN = rf"(?:\d[.,]\d(?:[.,]\d)*|{_LETTER}(?:['.]{_LETTER})+|[\w--[{_IDEOGRAPHS}]])+"
_TOKEN_PATTERN = f"[{_IDEOGRAPHS}]|{_WORD_PATTERN}"
#: An analyzer has mutable state, which another thread may be using at a fork.
_analyzers: ProcessLocal[dict[str, tantivy.TextAnalyzer]] = ProcessLocal(dict)


def get_analyzer(language: str) -> tantivy.TextAnalyzer:
    """Return this process's analyzer for `language`, one of `ANALYZERS`."""
    analyzers = _analyzers.get()
    if language not in analyzers:
        filters = [tantivy.Filter.remove_long(256), tantivy.Filter.lowercase()]
        filters += create_stop_filters(language) + create_stem_filters(language)
        analyzers[language] = build_filter_chain(tantivy.Tokenizer.regex(_TOKEN_PATTERN), filters)
    return analyzers[language]


def normalize_apostrophes(text: str) -> str:
    """Replace curly apostrophes, which the stemmers do not treat as possessive."""
    return text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def analyze_terms(language: str, text: str) -> list[str]:
    return get_analyzer(language).analyze(normalize_apostrophes(text))


def analyze_tokens(language: str, text: str) -> list[tantivy.Token]:
    """Return the same terms as `analyze_terms`, with their positions."""
    return get_analyzer(language).pre_tokenize(normalize_apostrophes(text)).tokens
