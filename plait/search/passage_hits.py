"""Builds the hit of one passage, with its location in the document and its URL."""

import re
from urllib.parse import quote

from plait.backends.documents import Span, StoredDocument
from plait.search.term_matching import TermMatcher
from plait.types import PassageHit

_URL_PATTERN = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_PATH_PATTERN = re.compile(r"/|\.[a-z][a-z0-9]{0,7}$", re.IGNORECASE)
#: The characters that end a path or a fragment, or the link that contains it.
_RESERVED_CHARACTERS = re.compile(r"""[\x00-\x20\x7f"#%<>?\\`]""")


def build_passage_hit(document: StoredDocument, span: Span, score: float, matcher: TermMatcher) -> PassageHit:
    """Return the hit of the passage `span`, whose offsets exclude surrounding whitespace."""
    outline = document.get_outline()
    path, page = outline.get_heading_path(*span), outline.get_page(*span)
    anchors = [_escape_reserved(heading.anchor) for heading in path if heading.anchor]
    fragment = anchors[-1] if anchors else f"page={page}" if page else ""
    start = min(outline.skip_space(span[0]), span[1])
    text = outline.get_passage_text(*span)
    return PassageHit(
        id=document.version.id,
        score=score,
        text=text or document.title,
        title=document.title,
        headings=tuple(heading.label for heading in path if heading.label),
        start=start,
        end=start + len(document.text[start : span[1]].rstrip()),
        page=page,
        url=_build_url(document, fragment),
        highlights=matcher.find_spans(text or document.title),
        metadata=document.metadata,
    )


def _build_url(document: StoredDocument, fragment: str) -> str | None:
    url, id = document.metadata.get("url"), document.version.id
    if not (isinstance(url, str) and url):
        if _URL_PATTERN.match(id):
            url = id
        elif fragment or _PATH_PATTERN.search(id):
            # A colon would turn the start of a relative path into a scheme.
            url = _escape_reserved(id).replace(":", "%3A")
        else:
            return None
    return f"{url.partition('#')[0]}#{fragment}" if fragment else url


def _escape_reserved(text: str) -> str:
    return _RESERVED_CHARACTERS.sub(lambda match: quote(match[0], safe=""), text)
