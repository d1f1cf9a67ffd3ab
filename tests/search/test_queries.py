"""Query syntax and the retrieval stages, with the real models."""

import json
import math
import random

import pytest

import plait
from plait.backends.documents import StoredDocument
from plait.errors import InputError, UnsupportedError
from plait.search.highlighting import select_best_spans
from plait.search.query_parser import ParsedQuery
from plait.search.term_matching import TermMatcher

DOCUMENTS = {
    "rain": ("Rain", "Droplets in clouds merge until they are too heavy to float, and fall as showers."),
    "cpp": ("C++", "C++ is a compiled programming language with classes and templates."),
    "fox": ("Foxes", "The quick brown fox jumps over the lazy dog."),
    "bear": ("Bears", "A brown bear is quick, though no fox."),
    "state": ("Art", "The state of the art moves quickly."),
    "beijing": ("北京", "北京是中国的首都。"),
    "title": ("Deeds", "A title proves who owns a house. Café’s owner ran 3.5 miles."),  # noqa: RUF001
    "pizza": ("Dinner", "Tonight we eat 🍕 with friends."),
}


@pytest.fixture(scope="module")
def index(create_module_index):
    index = create_module_index()
    index.ingest({"id": id, "title": title, "text": text} for id, (title, text) in DOCUMENTS.items())
    return index


def search_ids(index, query, pipeline="default", **options):
    return [hit.id for hit in index.search(query, pipeline, **options)]


@pytest.mark.parametrize(
    ("query", "expected_id"),
    [
        ("C++ AND (", "cpp"),
        ("title:*", "title"),
        ('"lazy dog', "fox"),
        ("中国的首都", "beijing"),
        ("jumping", "fox"),
        ("café", "title"),
        ("3.5", "title"),
        ("}} [templates] \\ /", "cpp"),
    ],
    ids=lambda value: value[:12],
)
@pytest.mark.parametrize("pipeline", ["bm25", "default"])
def test_search_special_characters_are_not_syntax(index, pipeline, query, expected_id):
    assert search_ids(index, query, pipeline)[0] == expected_id


def test_search_emoji_or_only_stop_words_succeeds(index):
    assert search_ids(index, "🍕", "bm25") == ["pizza"]
    assert search_ids(index, "of or", "bm25") == search_ids(index, '"of the"') == ["state"]
    assert search_ids(index, '"the of"') == []
    assert len(search_ids(index, "the of and")) == len(search_ids(index, "🍕")) == 5


def test_search_long_query_is_limited_by_distinct_terms(index):
    rng = random.Random(3)
    prose = " ".join(f"w{rng.randrange(700)}" for _ in range(1999))
    assert search_ids(index, f"{prose} templates", "bm25") == ["cpp"]
    assert len(search_ids(index, f"{prose} templates")) == 5
    with pytest.raises(InputError, match="2,000 distinct terms"):
        index.search(" ".join(f"w{number}" for number in range(2000)))


@pytest.mark.parametrize(
    "query", ["", " \n", "a" * 50_001, "\ud800", None], ids=["empty", "blank", "long", "surrogate", "none"]
)
def test_search_invalid_query_raises_input_error(index, query):
    with pytest.raises(InputError, match="The query"):
        index.search(query)


def test_dense_synonym_query_finds_document(index):
    assert search_ids(index, "precipitation", "bm25") == []
    assert search_ids(index, "precipitation", "dense")[0] == search_ids(index, "precipitation")[0] == "rain"


@pytest.mark.parametrize("pipeline", ["bm25", "dense", "default"])
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ('"quick brown"', {"fox"}),
        ("“brown bears” animal", {"bear"}),
        ('"quick fox"', set()),
        ('"quick fox"~1', {"fox"}),
        ('"quick fox"~2', {"fox", "bear"}),
        ('"state of the art"', {"state"}),
        ('"state art"', set()),
        ('"templates"', {"cpp"}),
    ],
)
def test_search_phrase_filters_every_retriever(index, pipeline, query, expected):
    assert set(search_ids(index, query, pipeline)) == expected


def test_search_phrase_in_prose_boosts_without_filtering(index):
    prose = "someone once wrote about some quick animal like a {}"
    assert search_ids(index, prose.format('"brown fox"'), "bm25")[:2] == ["fox", "bear"]
    assert search_ids(index, prose.format('"brown bear"'), "bm25")[:2] == ["bear", "fox"]


def test_bm25_field_weights_change_ranking(index):
    assert set(search_ids(index, "fox", "bm25")) == {"fox", "bear"}
    assert search_ids(index, "fox", "bm25(text=0, title=1)") == ["fox"]
    assert search_ids(index, "dinner compiled language", "bm25")[0] == "cpp"
    assert search_ids(index, "dinner compiled language", "bm25(title=5)")[0] == "pizza"


def test_highlights_inflected_query_cover_matching_words(index):
    for query, expected in [("jumping foxes", ["fox", "jumps"]), ("owners miles", ["owner", "miles"])]:
        hit = index.search(query)[0]
        assert [hit.passage[start:end] for start, end in hit.highlights] == expected


def test_ql_and_tfidf_each_backend_score_or_raise_unsupported(index, backend_options):
    if "url" not in backend_options:
        for pipeline in ("ql", "tfidf"):
            with pytest.raises(UnsupportedError, match=f"no {pipeline}"):
                index.search("fox", pipeline)
        return
    assert search_ids(index, "fox", "ql") == ["fox", "bear"]
    assert index.search("fox", "ql")[0].score < index.search("fox", "bm25")[0].score / 10
    try:
        hit = index.search("lazy", "tfidf")[0]
    except UnsupportedError as error:
        # The minimal Elasticsearch test node has no Painless module.
        assert "Painless" in str(error)  # noqa: PT017
        assert "Elasticsearch" in index.backend.location
    else:
        assert hit.score == pytest.approx((math.log(9 / 2) + 1) / math.sqrt(10))


def test_rm3_document_with_only_feedback_terms_is_retrieved(create_index):
    index = create_index()
    texts = [
        "comet nucleus coma",
        "comet coma tail",
        "coma nucleus",
        *(f"filler{number} other" for number in range(40)),
    ]
    index.ingest([{"id": str(number), "text": text} for number, text in enumerate(texts)], lexical_only=True)
    assert (
        set(search_ids(index, "comets", "bm25"))
        == set(search_ids(index, "comets", "rm3(bm25, alpha=1)"))
        == {"0", "1"}
    )
    assert search_ids(index, "comets", "rm3(bm25)")[2:] == ["2"]
    assert search_ids(index, "absent", "rm3(bm25)") == []
    assert str(index.resolve_pipeline()) == "exact_first(bm25)"
    with pytest.raises(UnsupportedError, match="lexical-only"):
        index.search("comets", "dense")


def test_dsl_template_substitutes_query_as_string_value(index, backend_options, tmp_path):
    template = tmp_path / "query.json"
    template.write_text(json.dumps({"query": {"match": {"title": "{{query}}"}}, "size": 1}))
    pipeline = plait.pipelines.dsl(template, index=index.name)
    if "url" not in backend_options:
        with pytest.raises(UnsupportedError, match="no dsl"):
            index.search("fox", pipeline)
        return
    assert set(search_ids(index, "fox bear", pipeline)) == {"fox", "bear"}
    assert search_ids(index, 'fox"}}, "query": {"match_all": {}}, "x": {"y": {"z": "', pipeline) == ["fox"]
    assert search_ids(index, "which fox or bear jumps over a dog", plait.pipelines.rerank(pipeline)) == [
        "fox",
        "bear",
    ]


def test_colbert_paraphrase_ranks_relevant_document_first(index):
    assert search_ids(index, "what animal leaps over a dog", "colbert(dense)")[0] == "fox"


@pytest.mark.parametrize(
    ("query", "word"),
    [
        ("flies", "fly"),
        ("die", "Dying"),
        ("running", "(runs)"),
        ("首都", "是首都"),
        ("happiness", "happy"),
        ("3.5", "3.5"),
    ],
)
def test_select_best_spans_inflected_word_selects_its_passage(query, word):
    text = f"Nothing of note here. Then {word} came."
    document = StoredDocument(None, "", text, {}, [(0, 22), (22, len(text))])
    matcher = TermMatcher(ParsedQuery(query), "english")
    assert select_best_spans(document, matcher, None, 1) == [(22, len(text))]
