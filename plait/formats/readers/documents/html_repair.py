"""Closes the tags that an HTML5 parser would extend over the rest of a page."""

import re
from collections import defaultdict

from plait.formats.readers.documents.base import InvalidDocumentError

#: The parser searches the open elements at every tag, so its time is quadratic in their number.
MAX_OPEN_ELEMENTS = 10_000
#: Replaces the name of an unclosed element that is not content, so that what follows it is read.
UNCLOSED_TAG = "unclosed-element"

_RAW_TEXT_TAGS = ("title", "script", "style", "textarea", "iframe", "noframes")
_EXCLUDED_TAGS = ("nav", "aside", "header", "footer", "svg", "select", "button", "noscript", "template")
#: These are void, or ended by their next sibling, so they need no end tag.
_SELF_ENDING_TAGS = (
    *("a", "p", "li", "td", "th", "tr", "br", "dd", "dt", "hr", "img", "col", "wbr", "area", "link", "meta"),
    *("input", "param", "embed", "track", "source", "option", "tbody", "rt", "rp"),
)
_TOKEN_PATTERN = re.compile(
    rf"<!--|<(/?)(?!(?:{'|'.join(_SELF_ENDING_TAGS)})[\s/>])([a-z][\w:-]*+)[^<>]*+>", re.IGNORECASE
)
_END_PATTERNS = {name: re.compile(rf"</{name}(?=[\s/>])", re.IGNORECASE) for name in _RAW_TEXT_TAGS}
_END_PATTERNS["comment"] = re.compile(r"--!?>")
_CONTENT_START_PATTERN = re.compile(r"</head>|<(?:body|main|article|div|p|h[1-6]|ul|table)[\s>]", re.I)
_TAG_START_PATTERN = re.compile(r"</?[a-z]", re.IGNORECASE)
#: A title that contains one of these has run on to a later `</title>`, such as an SVG image's.
_AFTER_TITLE_PATTERN = re.compile(r"</head>|<title[\s>]", re.IGNORECASE)


def repair_markup(source: str) -> str:
    """Return `source` with its unclosed raw-text elements closed and its unclosed excluded elements renamed.

    Raises:
        InvalidDocumentError: More than `MAX_OPEN_ELEMENTS` elements are open at once.
    """
    edits: list[tuple[int, int, str]] = []
    open_tags: defaultdict[str, list[re.Match[str]]] = defaultdict(list)
    open_count = position = 0
    names_without_end: set[str] = set()
    while token := _TOKEN_PATTERN.search(source, position):
        name, position = (token[2] or "comment").lower(), token.end()
        if token[1]:
            if open_tags[name]:
                open_tags[name].pop()
                open_count -= 1
        elif name in _END_PATTERNS:
            position, is_closed = _find_raw_text_end(source, token, name, names_without_end)
            if not is_closed:
                edits.append((position, position, "-->" if name == "comment" else f"</{name}>"))
        elif token[0].endswith("/>"):  # XHTML
            edits.append((token.start(), position, f"{token[0][:-2]}></{name}>"))
        else:
            open_tags[name].append(token)
            open_count += 1
            if open_count > MAX_OPEN_ELEMENTS:
                raise InvalidDocumentError(f"elements are nested more than {MAX_OPEN_ELEMENTS:,} levels deep")
    edits += (
        (tag.start(), tag.end(), f"<{UNCLOSED_TAG}>") for name in _EXCLUDED_TAGS for tag in open_tags[name]
    )
    parts: list[str] = []
    position = 0
    for start, end, replacement in sorted(edits):
        parts += source[position:start], replacement
        position = end
    return "".join([*parts, source[position:]])


def _find_raw_text_end(
    source: str, token: re.Match[str], name: str, names_without_end: set[str]
) -> tuple[int, bool]:
    """Return where the text after `token` ends, and whether it is closed. Updates `names_without_end`."""
    if token[0].endswith("/>"):  # XHTML
        return token.end(), False
    # `<!-->` is a whole comment.
    start = token.start() + 2 if name == "comment" else token.end()
    end_tag = None if name in names_without_end else _END_PATTERNS[name].search(source, start)
    if not end_tag or (name == "title" and _AFTER_TITLE_PATTERN.search(source, start, end_tag.start())):
        names_without_end.add(name)
    else:
        return end_tag.start(), True
    next_tag = (_TAG_START_PATTERN if name == "title" else _CONTENT_START_PATTERN).search(source, token.end())
    return next_tag.start() if next_tag else len(source), False
