"""What a query matches: Unicode forms, identifiers, phrases and short fields, on every backend."""

import random
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

import plait
from plait.backends.analysis.analyzer import get_analyzer
from plait.backends.requests import Phrase
from plait.backends.settings import Settings
from plait.errors import InputError
from plait.search.query_parser import parse_query
from tests.support.helpers import get_ids

#: For each spelling in a document, the queries that must find it, and what they highlight.
SPELLINGS = [
    ("The pump doesn\u2019t start", ['"doesn\'t start"'], ["doesn\u2019t", "start"]),
    ("Dinner at O\u2019Malley House", ["O'Malley", "omalley"], ["O\u2019Malley"]),
    ("A bakery in Zu\u0308rich", ["Z\u00fcrich", '"Z\u00fcrich"', "Zurich", "ZÜRICH"], ["Zu\u0308rich"]),
    ("A smorgasbord in Malmo", ["smörgåsbord"], ["smorgasbord"]),
    ("Die Straße nach Łódź", ["strasse lodz"], ["Straße", "Łódź"]),
    ("The \ufb01rst work\ufb02ow", ["workflows"], ["work\ufb02ow"]),
    ("Our re\u00adfrig\u00ader\u00adator", ["refrigerator"], ["re\u00adfrig\u00ader\u00adator"]),
    ("Model \uff31\uff34\uff17\uff10\uff10", ["QT700", "qt-700"], ["\uff31\uff34\uff17\uff10\uff10"]),
    ("Call \u200eMar\u200blowe\u200e", ["marlowe", "Marlowe\ufeff"], ["Mar\u200blowe"]),
    ("Velcro\u2122 absorbs CO\u2082", ["velcro co2"], ["Velcro", "CO\u2082"]),
    ("A helmet is _mandatory_", ["mandatory", "_mandatory_"], ["mandatory"]),
    ("Set max_retry_count", ["retry"], ["retry"]),
    ("Set config.min_pool_size", ["min_pool_size", "minPoolSize"], ["min_pool_size"]),
    (
        "java.lang.NullPointerException",
        ["NullPointerException", "nullpointerexception"],
        ["NullPointerException"],
    ),
    ("An IllegalStateError", ["illegal"], ["Illegal"]),
    ("Fixed in v2.4.1", ["2.4.1", '"2.4.1"'], ["2.4.1"]),
    ("Order KX-4410-B", ["KX4410B", "kx\u20114410\u2011b", '"KX4410B"'], ["KX-4410-B"]),
    ("Order ZR5520", ["ZR-5520"], ["ZR5520"]),
    ("ISBN 978-0-13-468599-1", ["9780134685991"], ["978-0-13-468599-1"]),
    ("WARNING:root:overheated", ["overheated"], ["overheated"]),
    ("Tickets with status:open", ["status:open"], ["status:open"]),
    ("Introduction to C++", ["C++", '"c++"'], ["C++"]),
    ("Introduction to C#", ["C#", "c\u266f"], ["C#"]),
    ("Introduction to C", ["C"], ["C"]),
    ("Pythonプログラミング入門", ["python"], ["Python"]),
    ("Vitamin A helps a lot", ['"vitamin A"'], ["Vitamin", "A"]),
    ("Vitamin D helps", ['"vitamin d"'], ["Vitamin", "D"]),
    ("Visitors must not enter", ['"must not enter"'], ["must", "not", "enter"]),
    ("Visitors must always enter", ['"must always enter"'], ["must", "always", "enter"]),
    ("Closing: this is it", ['"this is it"', '"this is it" zebra'], ["this", "is", "it"]),
    ("You can't swim", ['"you can\'t"'], ["You", "can't"]),
    ("You can dive", ['"you can"'], ["You", "can"]),
]
PRODUCTS = [
    {"id": "TR-900", "text": "Trail shoe", "brand": "Corvane", "upc": "036000291452", "tags": ["wide fit"]},
    {"id": "TR-901", "text": "A shoe like a Corvane", "brand": "Halden Works", "upc": 885909950805},
    {
        "id": "1984",
        "text": "Wool sock",
        "brand": "Tessel",
        "price": 1984,
        "url": "https://example.com/lanolin",
    },
    {"id": "doc-1984", "title": "IT", "text": "Laptops and passwords", "notes": "long remark " * 30},
    {"id": "novel", "text": "It was published as 1984"},
]


@pytest.fixture(scope="module")
def index(create_module_index):
    index = create_module_index()
    documents = ({"id": str(number), "text": text} for number, (text, *_) in enumerate(SPELLINGS))
    index.ingest(documents, lexical_only=True)
    return index


@pytest.fixture(scope="module")
def catalog(create_module_index):
    index = create_module_index()
    index.ingest(PRODUCTS, lexical_only=True)
    return index


def get_highlighted(hit):
    return [hit.passage[start:end] for start, end in hit.highlights]


def test_bm25_other_spelling_finds_only_its_document_and_highlights_original(index):
    for text, queries, expected in SPELLINGS:
        for query in queries:
            hits = index.search(query, "bm25")
            assert [(hit.text, get_highlighted(hit)) for hit in hits] == [(text, expected)], query


def test_bm25_unquoted_letter_name_ranks_its_document_first(index):
    assert index.search("vitamin A", "bm25")[0].text.startswith("Vitamin A")


@pytest.mark.parametrize(
    ("analyzer", "text", "queries"),
    [
        ("turkish", "İzmir kitapları", ["izmir", "IZMIR", "kitap", "kitaplari"]),  # noqa: RUF001
        ("french", "L\u2019avion était réparé", ["avions", "d'avion", "réparée", "repare", '"etait repare"']),
    ],
)
def test_bm25_other_language_matches_stems_with_or_without_accents(create_index, analyzer, text, queries):
    index = create_index()
    index.ingest([{"id": "1", "text": text}], analyzer=analyzer, lexical_only=True)
    assert [query for query in queries if not index.search(query, "bm25")] == []


@pytest.mark.parametrize(
    ("query", "expected", "field_highlights"),
    [
        ("036000291452", ["TR-900"], {"upc": ("036000291452",)}),
        ("885909950805", ["TR-901"], {"upc": ("885909950805",)}),
        ("tr901", ["TR-901"], {"id": ("TR-901",)}),
        ('"TR-900"', ["TR-900"], {"id": ("TR-900",)}),
        ('"halden works"', ["TR-901"], {"brand": ("Halden", "Works")}),
        ("wide", ["TR-900"], {"tags": ("wide",)}),
        ("IT", ["doc-1984", "novel"], {"title": ("IT",)}),
        ("IT zebra", ["doc-1984"], {"title": ("IT",)}),
        ("1984", ["novel"], {}),
    ],
)
def test_bm25_id_or_short_field_is_found_and_highlighted(catalog, query, expected, field_highlights):
    hits = catalog.search(query, "bm25")
    assert (get_ids(hits), hits[0].field_highlights) == (expected, field_highlights)


@pytest.mark.parametrize("query", ["lanolin", "remark", '"corvane wide"'])
def test_bm25_url_long_field_or_phrase_across_fields_is_not_found(catalog, query):
    assert catalog.search(query, "bm25") == []


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ('fields={"brand": 20}', ["TR-900", "TR-901"]),
        ('fields={"brand": 0.01}', ["TR-901", "TR-900"]),
        ('fields={"brand": 0}', ["TR-901"]),
        ('fields={"tags": 0, "text": 0, "brand": 1}', ["TR-900"]),
        ("text=0, title=1", []),
    ],
)
def test_bm25_field_weights_change_ranking(catalog, options, expected):
    assert get_ids(catalog.search("corvane", f"bm25({options})")) == expected


@pytest.mark.parametrize("fields", ['{"brnd": 2}', '{"notes": 2}', '{"price": 2}', '{"brand": -1}', "2"])
def test_bm25_invalid_fields_raises_input_error(catalog, fields):
    with pytest.raises(InputError, match="field"):
        catalog.search("corvane", f"bm25(fields={fields})")


@pytest.mark.parametrize(
    ("query", "option", "expected"),
    [
        ("pasword", "typos", ["passwords"]),
        ("pubilshde", "typos", ["published"]),
        ("tesel", "typos", ["Tessel"]),
        ("wol", "typos", []),
        ("885909950806", "typos", []),
        ("publi", "prefix", ["published"]),
        ("zebra tes", "prefix", ["Tessel"]),
        ("tes zebra", "prefix", []),
        ("0360002", "prefix", ["036000291452"]),
    ],
)
def test_bm25_typos_and_prefix_match_only_when_enabled(catalog, query, option, expected):
    hits = catalog.search(query, f"bm25({option}=true)")
    assert [
        word for hit in hits for word in get_highlighted(hit) or sum(hit.field_highlights.values(), ())
    ] == expected
    assert catalog.search(query, "bm25") == []


def test_bm25_typos_rare_misspelled_word_outranks_common_exact_word(create_index):
    index = create_index()
    texts = ["refrigerator manual", *(f"door hinge {number}" for number in range(20)), *["shelf"] * 20]
    index.ingest([{"id": str(id), "text": text} for id, text in enumerate(texts)], lexical_only=True)
    assert index.search("refridgerator door", "bm25(typos=true)")[0].id == "0"


def test_default_brand_query_ranks_its_products_first(create_index):
    index = create_index()
    texts = ["Trail running shoe", "Wool hiking sock", "Steel water bottle", "Down sleeping bag", "Head lamp"]
    brands = ["Corvane", "Tessel", "Halden"]
    index.ingest({"text": text, "brand": brand} for text in texts for brand in brands)
    assert [hit.metadata["brand"] for hit in index.search("Tessel")] == ["Tessel"] * 5


@pytest.mark.parametrize(
    "quotes", ['""', "“”", "„“", "„”", "””", "«»", "»«", "「」", "『』", "''", "\u2018\u2019"]
)
def test_parse_query_any_quotation_style_requires_phrase(quotes):
    parsed = parse_query(f"worn {quotes[0]}brake pad{quotes[1]}~2 noise", Settings())
    assert (parsed.text, parsed.required_phrases) == ("worn brake pad noise", (Phrase("brake pad", 2),))


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ('" brake pad "', ["brake pad"]),
        ("«\u00a0frein\u00a0»", ["frein"]),
        ("天气“北京”", ["北京"]),
        ('noise ("brake pad")', ["brake pad"]),
        ('"open(path) fails"', ["open(path) fails"]),
        ('get("x") "timed out"', ["timed out"]),
        ("'doesn't start'", ["doesn't start"]),
        ('httpx.get("https://example.com") raises ReadTimeout', []),
        ('f(g(x), "a) b", "c")', []),
        ('row["name"] fails', []),
        ('{"a": "b c"}', []),
        ('["a", "b"]', []),
        ('<a href="x y">', []),
        ('mode = "fast"', []),
        ('`echo "a b"`', []),
        ("KeyError: 'name'", []),
        ("'90s rock 'n' roll", []),
        ("it's the dogs' bowl", []),
        ('27" or 32" monitor', []),
        ('"?!"', []),
    ],
)
def test_parse_query_quotes_make_phrase_only_outside_code(query, expected):
    assert [phrase.text for phrase in parse_query(query, Settings()).required_phrases] == expected


@given(st.text(alphabet="\"“”'«»`=({[)]~1 ab\n", min_size=1, max_size=30).filter(str.strip))
def test_parse_query_any_text_keeps_every_letter(text):
    parsed = parse_query(text, Settings())
    assert list(filter(str.isalpha, parsed.text)) == list(filter(str.isalpha, text))
    assert all(phrase.text in text for phrase in parsed.required_phrases + parsed.optional_phrases)


@given(
    st.text(
        st.characters(exclude_categories=["Cs"]) | st.sampled_from("aZ1 .,'-_+#\u0301\u00ad北か\u3099ー"),
        max_size=30,
    )
)
def test_analyzer_any_text_has_valid_terms_and_offsets(text):
    analyzer = get_analyzer("english")
    tokens = list(analyzer.iter_tokens(text))
    # A document is analyzed in cached chunks, and a query as a whole.
    assert analyzer.analyze_phrase(text) == [token.term for token in tokens if token.has_position]
    assert all(token.term.split() == [token.term] for token in tokens)
    assert all(0 <= token.start < token.end <= len(text) for token in tokens)


def test_search_random_text_phrases_and_filters_match_same_documents_on_every_backend(url, tmp_path):

    rng = random.Random(14)
    words = [
        "red",
        "fox",
        "foxes",
        "the",
        "not",
        "IT",
        "Zürich",
        "max_size",
        "maxSize",
        "C++",
        "v1.2",
        "北京",
    ]
    words += ["don\u2019t", "ﬁle", "KX-44", "quick", "quickly", "size", "résumé", "O'Neil", "3.5"]

    def create_text(max_count):
        return " ".join(rng.choices(words[: rng.choice([3, 6, 21])], k=rng.randint(1, max_count)))

    def create_query():
        phrase = f'"{create_text(4)}"{rng.choice(["", "", "~1", "~2", "~3", "~5", "~120"])}'
        return rng.choice(
            [phrase, phrase, f"{phrase} {create_text(2)}", create_text(3), create_text(1)[:-1] or "x"]
        )

    documents = [
        {
            "id": f"d{id}",
            "title": create_text(2),
            "text": create_text(9),
            "tag": create_text(2),
            "size": id % 7,
        }
        for id in range(150)
    ]
    filters = [
        None,
        None,
        {"size": {"gte": 3}},
        {"not": {"tag": "fox"}},
        {"or": [{"size": "1"}, {"id": "d7"}]},
    ]
    pipelines = ["bm25", "bm25", "bm25(typos=true)", "bm25(prefix=true)", 'bm25(text=0, fields={"tag": 1})']
    name = f"test-{uuid.uuid4().hex[:12]}"
    embedded, cluster = plait.Index(name, dir=tmp_path), plait.Index(name, url)
    try:
        for index in (embedded, cluster):
            index.ingest(documents, lexical_only=True)
        sizes = set()
        for _ in range(400):
            query, pipeline, filter = create_query(), rng.choice(pipelines), rng.choice(filters)
            expected, actual = (
                set(get_ids(index.search(query, pipeline, limit=200, filter=filter)))
                for index in (embedded, cluster)
            )
            assert actual == expected, (query, pipeline, filter)
            sizes.add(len(actual))
        assert len(sizes) > 50
    finally:
        cluster.drop()
