import pytest

from plait.formats.readers.documents import InvalidDocumentError, parse_document

from .helpers import list_blocks, list_headings, list_table_headers, parse_text

LINKS = '<a href="a.html">Refunds</a> | <a href="b.html">Shipping</a>'
CONTENT = "<p>Invoices go out monthly.</p>"


@pytest.mark.parametrize(
    "boilerplate",
    [
        f"<nav>{LINKS}</nav>",
        f'<div role="navigation">Go to {LINKS}</div>',
        f"<header><b>Acme</b> {LINKS}</header>",
        f'<div class="topMenu">{LINKS}</div>',
        f'<div id="sidebar"><h3>Recent posts</h3>{LINKS}</div>',
        f"<aside>{LINKS}</aside>",
        '<div class="navheader"><table><tr><th>Chapter 2</th></tr></table></div>',
        "<footer>Careers</footer>",
        '<div class="footer">Copyright Acme</div>',
        '<div class="cookie-banner">We use cookies.</div>',
        "<div hidden>Secret</div>",
        '<p style="color: red; DISPLAY : none">Secret</p>',
        '<span aria-hidden="true">Secret</span><span class="sr-only">Secret</span>',
        "<script>a<b</script><style>p{}</style><template>Secret</template><noscript>Enable it</noscript>",
        "<!-- <nav> --><svg><title>Logo</title><text>Acme</text></svg><button>Copy</button>",
    ],
)
def test_html_boilerplate_is_removed(boilerplate):
    for source in (boilerplate + CONTENT, CONTENT + boilerplate, f"{boilerplate}<main>{CONTENT}</main>"):
        assert parse_text(source, "html").text == "Invoices go out monthly."


def test_html_unlabeled_links_are_removed_only_as_a_leading_bar():
    assert parse_text(f"<div>{LINKS}</div><hr>{CONTENT}", "html").text == "Invoices go out monthly."
    assert parse_text(f"{LINKS} are free.", "html").text == "Refunds | Shipping are free."
    assert parse_text(f"<p>{LINKS}</p>", "html").text == "Refunds | Shipping"


@pytest.mark.parametrize(
    "source",
    [
        '<section id="footer"><h2>Footer</h2><p>Retained</p></section>',
        '<div class="wy-nav-content"><p>Retained, with <a href="a">one</a> link.</p></div>',
        f"<main><aside>Retained</aside>{CONTENT}</main>",
        f"<header><h1>Retained</h1></header><main>{CONTENT}</main>",
        f"<article><header>Retained</header>{CONTENT}</article>",
        "<blockquote>Quote<footer>Retained</footer></blockquote>",
        '<div role="tabpanel" hidden>Retained</div>',
        '<div class="hidden md:block">Retained</div>',
        '<div aria-hidden="true"><main>Retained</main></div>',
        '<body style="display:none">Retained',
        "<form><p>Retained</p></form>",
        "<details><summary>More</summary>Retained</details>",
        "<h3><button>Retained</button></h3>",
        "<main></main><p>Retained</p>",
        f"<main>Banner</main><div>Retained {'word ' * 300}</div>",
    ],
)
def test_html_content_that_resembles_boilerplate_is_kept(source):
    assert "Retained" in parse_text(source, "html").text


@pytest.mark.parametrize(
    "tag",
    [
        *("title", "nav", "svg", "aside", "header", "footer", "script", "style", "noscript", "template"),
        *("select", "button", "textarea", "iframe", "h1", "a href=x", "b", "table", 'script src="a.js"/'),
        *("!-- comment", "svg><title", 'div class="menu"'),
    ],
)
def test_html_content_after_unclosed_tag_is_kept(tag):
    source = f"<{tag}>Start{CONTENT}<section>Late fees apply.</section>"
    assert parse_text(source, "html").text.endswith("Invoices go out monthly.\n\nLate fees apply.")


def test_html_unclosed_title_and_navigation_end_before_the_content():
    source = f"<title>Billing<body><nav>{LINKS}{CONTENT}<svg><title>Logo</title></svg>"
    document = parse_text(source, "html")
    assert (document.title, document.text) == ("Billing", "Invoices go out monthly.")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Avoid <dfn>frost</dfn>bi<x-mark>te</x-mark>&shy;s.", "Avoid frostbites."),
        ("cavitation<sup>12</sup> at 10<sup>3</sup> rpm", "cavitation^12 at 10^3 rpm"),
        ("2<sup>n + 1</sup>, 1<sup>st</sup>, Acme<sup>®</sup>", "2^(n + 1), 1st, Acme®"),
        ("H<sub>2</sub>O, 101<sub>2</sub>, x<sub>i</sub>", "H2O, 101_2, x_i"),
        ("<del>10</del><ins>20</ins>", "10 20"),
        ("a<br>b<br><br>c<div>d</div>", "a\nb\n\nc\n\nd"),
        ('<math alttext="x^2"><mi>x</mi><mn>2</mn></math> <img alt="logo">grows', "x^2 grows"),
        ("<dl><dt>Seal<dd><p>A ring.<dt>Pump<dd>A machine.</dl>", "Seal\nA ring.\n\nPump\nA machine."),
        ("<pre>if a:\n    <b>start</b>()<br>stop()\n</pre>", "if a:\n    start()\nstop()"),
        ("<pre><div>a</div><div>  b\n</div><div>c</div></pre>", "a\n  b\nc"),
        (
            "<p>Steps:<ol start=3><li><p>A<ul><li>B</ul><li><li>C</ol>End",
            "Steps:\n\n3. A\n  - B\n5. C\n\nEnd",
        ),
        ("<table><tr><td><h2>A</h2>B<td>C</table>", "A\n\nB\n\nC"),
        ('<table><tr><td class="linenos"><pre>1\n2</pre><td><pre>a\n b</pre></table>', "a\n b"),
    ],
)
def test_html_markup_is_rendered_as_plain_text(source, expected):
    assert parse_text(source, "html").text == expected


def test_html_table_has_one_line_for_each_row_and_a_header():
    document = parse_text(
        "<table><caption>Sizes</caption><tr><th>Pump<th>Part<th>mm"
        "<tr><td rowspan=2>P1<td><p>Inner<p>seal<td>12<tr><td><td>14<tr><td colspan=2>Total<td>26</table>",
        "html",
    )
    assert list_blocks(document, "table") == [
        "Pump | Part | mm\nP1 | Inner seal | 12\nP1 |  | 14\nTotal |  | 26"
    ]
    assert list_table_headers(document) == ["Pump | Part | mm\n"]
    assert document.text.startswith("Sizes\n\n")


def test_html_headings_have_the_anchors_of_the_page():
    document = parse_text(
        '<h1 id="top">Pump <code>P1</code><a href="#top">¶</a></h1>'
        '<section id="care"><span id="old"></span><h2>Care<a class="headerlink" href="#care">#</a></h2>'
        '<dl><dt class="sig" id="pump.oil">oil(ml)</dt><dd>Oils it.</dd></dl></section>'
        '<h2><a name="parts"></a>Parts</h2>Text<a name="seals"></a>\n<h3>Seals</h3>Text'
        '<section id="fit"><h3>Fit</h3>Text<h4>Torque</h4></section>',
        "html",
    )
    assert document.title == "Pump P1"
    assert list_headings(document) == [
        *((1, "Pump P1", "top"), (2, "Care", "care"), (3, "pump.oil", "pump.oil"), (2, "Parts", "parts")),
        *((3, "Seals", "seals"), (3, "Fit", "fit"), (4, "Torque", "")),
    ]


@pytest.mark.parametrize(
    ("declaration", "actual_encoding", "encoding"),
    [
        ('<meta charset="windows-1252">', "cp1252", None),
        ('<meta http-equiv="Content-Type" content="text/html; charset=iso-8859-1">', "cp1252", None),
        ('<?xml version="1.0" encoding="macintosh"?>', "mac-roman", None),
        ('<meta charset="iso-8859-1">', "utf-8", None),
        ('<meta charset="iso-8859-1">', "utf-16", "cp1252"),
        ('<meta charset="utf-8">', "cp1252", "cp1252"),
    ],
)
def test_html_encoding_is_honored(declaration, actual_encoding, encoding):
    content = f"{declaration}<p>Crème “brûlée”".encode(actual_encoding)
    assert parse_document(content, "html", encoding=encoding).text == "Crème “brûlée”"


def test_html_deep_nesting_is_read_up_to_the_limit():
    assert parse_text("<font><p>word" * 3000, "html").text.split() == ["word"] * 3000
    with pytest.raises(InvalidDocumentError, match="nested more than 10,000"):
        parse_text("<div>" * 200_000, "html")
