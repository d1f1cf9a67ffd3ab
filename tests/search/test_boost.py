from datetime import date

import pytest

import plait
from plait.errors import InputError
from plait.search.pipelines import bm25, boost, parse
from plait.search.ranking import sort_by_score
from tests.support.fake_models import HashEncoder

LAMP_METADATA = {
    "a": {"views": "1,250,000", "price": 5, "published": "2021-06-01", "year": 2021, "unix": 1622505600},
    "b": {"views": 900, "price": 80.5, "published": "2020-06-01", "year": 2020, "unix": 1590969600},
    "c": {"views": 0, "price": 20, "published": "2019-06-01", "year": 2019, "unix": 1559347200},
    "d": {"views": -3, "price": 900, "published": "9999-12-31", "stats": {"likes": [1, 7]}},
    "e": {"brand": "Acme"},
}
FILLER = "a long advertisement about many other products and one"


class LengthReranker:
    """Scores the short texts as relevant, with negative logits."""

    identity = "length"

    def score(self, query, texts):
        return [-2.0 if len(text) < 20 else -11.0 for text in texts]


@pytest.fixture(scope="module")
def index(create_module_index):
    index = create_module_index(model=HashEncoder(), reranker=LengthReranker())
    documents = [plait.Document(id, "desk lamp", metadata=metadata) for id, metadata in LAMP_METADATA.items()]
    documents += [
        plait.Document(f"z{number}", f"{FILLER} lamp", metadata={"views": 10**9 + number})
        for number in range(40)
    ]
    index.ingest(documents)
    return index


def get_ranking(index, pipeline, **options):
    return [(hit.id, hit.score) for hit in index.search("desk lamp", pipeline, **{"limit": 50} | options)]


def get_top_ids(index, pipeline):
    return "".join(id for id, _ in get_ranking(index, pipeline, limit=5))


@pytest.mark.parametrize(
    "input", ["bm25", "rerank(bm25)", "rerank(bm25, depth=6)", "interpolate(bm25, bm25)"]
)
def test_boost_default_weight_reorders_ties_only(index, input):
    assert get_top_ids(index, input) == "edcba"
    assert get_top_ids(index, f'boost({input}, field="views")') == "abced"


def test_boost_rrf_moves_hits_a_few_ranks(index):
    ids = [id for id, _ in get_ranking(index, 'boost(rrf(bm25), field="price")')]
    assert ids[0] == "d"
    assert get_ranking(index, 'boost(rrf(bm25), field="views")')[0][0] in LAMP_METADATA


@pytest.mark.parametrize(
    ("options", "expected_ids"),
    [
        ({"field": "views", "weight": 0}, "edcba"),
        ({"field": "views", "weight": 1}, "abced"),
        ({"field": "price", "weight": -0.2}, "acbed"),
        ({"field": "stats.likes"}, "decba"),
        ({"field": "published", "half_life_days": 365}, "abced"),
        ({"field": "published", "half_life_days": 365, "now": date(2019, 1, 1)}, "cbaed"),
        ({"field": "year", "half_life_days": 365}, "abced"),
        ({"field": "unix", "half_life_days": 365}, "abced"),
    ],
)
def test_boost_options_order_equally_relevant_hits(index, options, expected_ids):
    pipeline = boost(bm25, **options)
    assert parse(str(pipeline)) == pipeline
    assert get_top_ids(index, pipeline) == expected_ids


def test_boost_half_life_halves_gain(index):
    input_scores = dict(get_ranking(index, "bm25"))
    scores = dict(get_ranking(index, 'boost(bm25, field="published", half_life_days=365, now="2022-01-01")'))
    assert scores["b"] - input_scores["b"] == pytest.approx((scores["a"] - input_scores["a"]) / 2, rel=1e-4)


@pytest.mark.parametrize("input", ["bm25", "rerank(bm25, depth=3)", "rrf(bm25, dense)"])
def test_boost_pages_and_batches_have_one_order(index, input):
    pipeline = f'boost({input}, field="views", weight=3, depth=8)'
    ranking = get_ranking(index, pipeline)
    assert ranking == sort_by_score(ranking)
    assert [
        hit for start in range(0, 12, 3) for hit in get_ranking(index, pipeline, limit=3, offset=start)
    ] == (ranking[:12])
    assert list(index.run(["lamp", "desk lamp"], pipeline, limit=50))[1] == ranking


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ('field="viewz"', "viewz"),
        ('field="brand"', "'brand'"),
        ('field="price", half_life_days=3', "'price'.*dates"),
        ("weight=1", "field"),
        ('field="views", weight="high"', "weight"),
        ('field="published", half_life_days=0', "half_life_days"),
        ('field="published", half_life_days=3, now="today"', "now"),
        ('field="published", now="2020-01-01"', "half_life_days"),
    ],
)
def test_boost_invalid_option_raises_input_error(index, options, message):
    with pytest.raises(InputError, match=message):
        get_ranking(index, f"boost(bm25, {options})")
