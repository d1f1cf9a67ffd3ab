"""The supported languages, with tantivy's stemmers and stop words."""

import tantivy

#: The languages for which tantivy has stop words; it can stem these and `_STEMMER_ONLY_LANGUAGES`.
_STOP_WORD_LANGUAGES = [
    *("danish", "dutch", "english", "finnish", "french", "german", "hungarian", "italian"),
    *("norwegian", "portuguese", "russian", "spanish", "swedish"),
]
_STEMMER_ONLY_LANGUAGES = ["arabic", "greek", "romanian", "tamil", "turkish"]
ANALYZERS = sorted(["standard", *_STOP_WORD_LANGUAGES, *_STEMMER_ONLY_LANGUAGES])


def create_stop_filters(language: str) -> list[tantivy.Filter]:
    return [tantivy.Filter.stopword(language)] if language in _STOP_WORD_LANGUAGES else []


def create_stem_filters(language: str) -> list[tantivy.Filter]:
    return [] if language == "standard" else [tantivy.Filter.stemmer(language)]


def build_filter_chain(tokenizer: tantivy.Tokenizer, filters: list[tantivy.Filter]) -> tantivy.TextAnalyzer:
    builder = tantivy.TextAnalyzerBuilder(tokenizer)
    for token_filter in filters:
        builder = builder.filter(token_filter)
    return builder.build()
