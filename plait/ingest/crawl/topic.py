"""Scores links for a focused crawl."""

from urllib.parse import unquote, urlsplit

from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

#: Anchor text and URL describe the target itself, so they outweigh the page that links to it.
_ANCHOR_WEIGHT, _URL_WEIGHT, _PARENT_WEIGHT = 50, 30, 20
MAX_LINK_SCORE = _ANCHOR_WEIGHT + _URL_WEIGHT + _PARENT_WEIGHT


class TopicScorer:
    def __init__(self, topic: str) -> None:
        self._analyzer = (
            TextAnalyzerBuilder(Tokenizer.simple())
            .filter(Filter.lowercase())
            .filter(Filter.stopword("english"))
            .filter(Filter.stemmer("english"))
            .build()
        )
        self._terms = set(self._analyzer.analyze(topic))

    def score_text(self, text: str) -> float:
        """Return the fraction of the topic's terms that `text` contains."""
        terms = set(self._analyzer.analyze(text))
        # The tokenizer does not segment scripts that have no spaces.
        match_count = sum(term in terms or (not term.isascii() and term in text) for term in self._terms)
        return match_count / max(1, len(self._terms))

    def score_link(self, url: str, anchor_text: str, parent_score: float) -> int:
        """Return a score from 0 to `MAX_LINK_SCORE`. `parent_score` is `score_text` of the linking page."""
        parts = urlsplit(url)
        return round(
            _ANCHOR_WEIGHT * self.score_text(anchor_text)
            + _URL_WEIGHT * self.score_text(unquote(f"{parts.path} {parts.query}"))
            + _PARENT_WEIGHT * parent_score
        )
