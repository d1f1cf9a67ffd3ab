"""Finds the elements of a page that are not its content. An element that may be content is kept."""

import re
from collections.abc import Iterator
from itertools import islice

from selectolax.lexbor import LexborNode

from plait.formats.readers.documents.html_repair import UNCLOSED_TAG

MAIN_SELECTOR = "main, [role=main]"
HEADING_SELECTOR = "h1, h2, h3, h4, h5, h6"

_HIDDEN_SELECTOR = (
    "[hidden]:not([hidden=until-found]), [aria-hidden=true], dialog:not([open]), "
    ".sr-only, .visually-hidden, .visuallyhidden, .screen-reader-text"
)
_HIDDEN_STYLE_PATTERN = re.compile(r"(?:^|;)\s*(?:display\s*:\s*none|visibility\s*:\s*hidden)", re.IGNORECASE)
#: `hidden md:block` and `d-none d-md-block` are visible on a wide screen.
_RESPONSIVE_CLASS_PATTERN = re.compile(r":|\bd-(?:sm|md|lg|xl)")
#: A reader can expand these, so they are content even while they are hidden.
_COLLAPSED_SELECTOR = "[role=tabpanel], [role=region], .tab-pane, .collapse, [class*=accordion]"
_CONTROL_SELECTOR = (
    "nav, [role=navigation], [role=search], [role=contentinfo], [role=menu], [role=menubar], select, "
    "button:not([aria-expanded], [role=tab], :is(h1, h2, h3, h4, h5, h6, dt, td, p, li) > *), noscript, "
    # Sphinx's source links, line numbers of highlighters, and the navigation of DocBook and Javadoc 8
    ".viewcode-link, .linenos, .lineno, .mw-editsection, .navheader, .navfooter, .topNav, .subNav, .bottomNav"
)
_NAVIGATION_WORDS = ("nav", "menu", "sidebar", "breadcrumb", "toc", "related", "pagination", "skip", "header")
_NAVIGATION_NAME_PATTERN = re.compile(
    r"nav(?!a)|(?:menu|sidebar|breadcrumb|pagination|skip|header)|\b(?:toc|related)\b", re.IGNORECASE
)
_PERIPHERAL_NAME_PATTERN = re.compile(
    r"(?:^| )(?:(?:site|page|main|left|right|sphinx)[-_]?)?(?:footer|sidebar)(?: |$)"
    r"|cookie[-_]?(?:banner|consent|notice|bar)",
    re.IGNORECASE,
)
_CANDIDATE_SELECTOR = ", ".join(
    [
        "header, footer, aside, [role=banner], [role=complementary]",
        *(f"[class*={word} i], [id*={word} i]" for word in (*_NAVIGATION_WORDS, "footer", "cookie")),
    ]
)
_CONTAINER_TAGS = frozenset(("div", "section", "header", "footer", "aside", "ul", "ol", "p", "table", "td"))
_SECTION_TAGS = frozenset(("main", "article", "section", "blockquote", "figure"))
_MIN_NAVIGATION_LINK_SHARE = 0.5
_MAX_PERIPHERAL_CHARACTERS = 600
#: Measuring an element takes time in its size, so only those near the root are measured.
_MAX_CANDIDATE_DEPTH = 32


def find_excluded_elements(body: LexborNode) -> set[int]:
    """Return the `mem_id` of each node in `body` that is hidden text, navigation or a footer."""
    excluded = {node.mem_id for node in _find_hidden_elements(body)}
    excluded -= {node.mem_id for node in body.css(_COLLAPSED_SELECTOR)}
    excluded.update(node.mem_id for node in body.css(_CONTROL_SELECTOR))
    excluded.update(link.mem_id for link in body.css("a[href*='#']") if _is_permalink(link))
    excluded.update(node.mem_id for node in set(body.css(_CANDIDATE_SELECTOR)) if _is_boilerplate(node))
    for node in body.css(UNCLOSED_TAG):
        excluded.update(child.mem_id for child in _find_leading_links(node))
    if not body.css_first(MAIN_SELECTOR):
        excluded.update(node.mem_id for node in _find_link_bar(body))
    # An open dialog hides the rest of a saved page, and an unclosed `<div class="menu">` contains it.
    if main := body.css_first(":is(main, [role=main]):not([hidden])"):
        excluded -= {node.mem_id for node in (main, *iterate_ancestors(main))}
    return excluded - {body.mem_id}


def iterate_ancestors(node: LexborNode) -> Iterator[LexborNode]:
    """Yield the elements that contain `node`, innermost first."""
    while (parent := node.parent) and parent.is_element_node:
        yield (node := parent)


def _find_hidden_elements(body: LexborNode) -> Iterator[LexborNode]:
    yield from body.css(_HIDDEN_SELECTOR)
    for node in body.css("[style*=none i], [style*=hidden i]"):
        if _HIDDEN_STYLE_PATTERN.search(node.attrs.sget("style")):
            yield node
    for node in body.css(".hidden, .d-none"):
        if not _RESPONSIVE_CLASS_PATTERN.search(node.attrs.sget("class")):
            yield node


def _is_permalink(link: LexborNode) -> bool:
    text = link.text().strip()
    if len(text) > 2 or any(map(str.isalnum, text)):
        return "headerlink" in link.attrs.sget("class") and text.lower() in ("link", "permalink")
    # A link can also be an operator in code, such as `+`.
    return not text.isascii() or text == "#"


def _is_boilerplate(node: LexborNode) -> bool:
    ancestors = list(islice(iterate_ancestors(node), _MAX_CANDIDATE_DEPTH))
    role, names = node.attrs.sget("role"), f"{node.attrs.sget('class')} {node.attrs.sget('id')}"
    if node.tag == "a":
        return "skip" in names.lower() and node.attrs.sget("href").startswith("#")
    if len(ancestors) == _MAX_CANDIDATE_DEPTH or node.tag not in _CONTAINER_TAGS or _is_named_section(node):
        return False
    is_in_content = any(
        ancestor.tag in _SECTION_TAGS or ancestor.attrs.sget("role") == "main" for ancestor in ancestors
    )
    if node.tag == "footer" and not any(ancestor.tag in _SECTION_TAGS - {"main"} for ancestor in ancestors):
        return True
    if node.css_first("h1, pre, article") or "footnote" in names:
        return False
    if not is_in_content and (node.tag == "header" or role == "banner"):
        return bool(node.css_first("a, nav")) and _measure_link_share(node)[1] <= _MAX_PERIPHERAL_CHARACTERS
    link_share, prose_length = _measure_link_share(node)
    if prose_length > _MAX_PERIPHERAL_CHARACTERS:
        return False
    if not is_in_content and (_PERIPHERAL_NAME_PATTERN.search(names) or role == "complementary"):
        return True
    if node.tag in ("aside", "footer"):
        return link_share >= _MIN_NAVIGATION_LINK_SHARE
    # A heading is often a link to itself.
    if "header" in names.lower() and node.css_first(HEADING_SELECTOR):
        return False
    return link_share >= _MIN_NAVIGATION_LINK_SHARE and bool(_NAVIGATION_NAME_PATTERN.search(names))


def _is_named_section(node: LexborNode) -> bool:
    """Return whether `node` has its ID from its heading, as in a manual's section about footers."""
    heading = node.id and node.css_first(HEADING_SELECTOR)
    words = re.findall(r"[a-z]+", (node.id or "").lower())
    return bool(heading) and all(word in heading.text().lower() for word in words)  # type: ignore[union-attr]


def _measure_link_share(node: LexborNode) -> tuple[float, int]:
    """Return the share of the letters and digits of `node` that are in links, and the number that are not."""
    length = _count_word_characters(node.text())
    if node.tag == "a" or not node.is_element_node:
        return (1.0, 0) if node.tag == "a" else (0.0, length)
    link_length = _count_word_characters("".join(link.text() for link in node.css("a[href]")))
    return link_length / max(length, 1), length - link_length


def _count_word_characters(text: str) -> int:
    return len(re.sub(r"\W+", "", text))


def _find_leading_links(node: LexborNode) -> Iterator[LexborNode]:
    """Yield the children of `node` that precede its first heading or text outside a link."""
    for child in node.iter(include_text=True):
        if child.is_comment_node:
            continue
        if child.tag == UNCLOSED_TAG or _measure_link_share(child)[1]:
            return
        if child.is_element_node and child.css_first(HEADING_SELECTOR):
            return
        yield child


def _find_link_bar(body: LexborNode) -> list[LexborNode]:
    """Return the unlabeled row of links that starts a hand-written page, if it has one."""
    nodes = list(_find_leading_links(body))
    link_count = sum(len(node.css("a[href]")) for node in nodes if node.is_element_node)
    following = nodes[-1].next if nodes else None
    # Links that start a sentence are followed by text, and a page of only links is a list of resources.
    starts_block = following and following.is_element_node and following.tag not in ("b", "i", "em", "span")
    return nodes if link_count >= 2 and starts_block else []
