"""A pipeline has one ranking for a query, regardless of paging, batching and threads."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from math import log10

import pytest

import plait
from plait.errors import InputError
from plait.search.stages.cross_encoder import apply_rank_prior
from tests.support.fake_models import HashEncoder, HashReranker

WORDS = ["rain", "snow", "wind", "fog", "hail", "sun"]
PIPELINES = [
    "bm25",
    "dense",
    "rm3(bm25)",
    "rrf(bm25, dense)",
    "interpolate(bm25, dense(depth=150))",
    "rerank(bm25, depth=25)",
    "default",
]


@pytest.fixture(scope="module")
def index(create_module_index):
    """The vocabulary is small, so that tied scores span every page boundary."""
    rng = random.Random(2)
    index = create_module_index(model=HashEncoder(), reranker=HashReranker())
    index.ingest(
        {"id": f"d{number}", "text": " ".join(rng.choices(WORDS, k=4)), "n": number} for number in range(500)
    )
    return index


def get_ranking(hits):
    return [(hit.id, hit.score) for hit in hits]


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_search_consecutive_pages_equal_full_ranking(index, pipeline):
    full_ranking = get_ranking(index.search("rain snow", pipeline, limit=170))
    pages = [index.search("rain snow", pipeline, limit=17, offset=offset) for offset in range(0, 170, 17)]
    assert len(full_ranking) >= 100
    assert [hit for page in pages for hit in get_ranking(page)] == full_ranking
    assert all((a[1], a[0]) > (b[1], b[0]) for a, b in pairwise(full_ranking))
    assert list(index.run(["rain snow"], pipeline, limit=170)) == [full_ranking]


@pytest.mark.parametrize("pipeline", ["rrf(bm25, dense)", "default"])
def test_search_batch_threads_and_async_equal_single_search(index, pipeline):
    queries = [f"{a} {b}" for a in WORDS for b in WORDS]
    expected = [get_ranking(index.search(query, pipeline)) for query in queries]

    async def search_concurrently():
        return await asyncio.gather(*(index.asearch(query, pipeline) for query in queries))

    assert list(map(get_ranking, index.search_batch(queries, pipeline))) == expected
    assert list(map(get_ranking, asyncio.run(search_concurrently()))) == expected
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda query: get_ranking(index.search(query, pipeline)), queries)) == expected


def test_rerank_no_options_returns_model_order_then_input_order(index):
    bm25_hits = index.search("rain", "bm25", limit=30)
    scores = HashReranker().score("rain", [hit.text for hit in bm25_hits[:20]])
    expected = sorted(zip(scores, (hit.id for hit in bm25_hits[:20]), strict=True), reverse=True)
    hits = index.search("rain", "rerank(bm25, depth=20)", limit=30)
    assert get_ranking(hits[:20]) == [(id, score) for score, id in expected]
    assert [hit.id for hit in hits[20:]] == [hit.id for hit in bm25_hits[20:]]


def test_search_limit_beyond_depth_truncates_and_sets_ended(index):
    assert len(index.search("rain", "rrf(bm25, bm25(title=1))", limit=500)) == 100
    assert len(index.search("rain", "rrf(bm25(depth=7))", limit=500)) == 7
    assert index.search("rain", "dense(depth=7)", limit=8).ended
    assert not index.search("rain", "dense(depth=7)", limit=7).ended


def test_search_nested_pipeline_reports_stage_ranks_and_timings(index):
    hits = index.search("rain", "rerank(rrf(bm25, dense))", limit=10)
    for stage in ("bm25", "dense", "rrf(bm25, dense)", "rerank(rrf(bm25, dense))"):
        stage_hits = index.search("rain", stage, limit=200 if "rrf" in stage else 100)
        expected_ranks = {hit.id: (rank, hit.score) for rank, hit in enumerate(stage_hits, 1)}
        for hit in hits:
            stage_rank = hit.stages.get(stage)
            assert (stage_rank and (stage_rank.rank, stage_rank.score)) == expected_ranks.get(hit.id)
    assert list(hits.seconds) == [
        "encode query",
        "bm25 + dense",
        "rrf(bm25, dense)",
        "rerank(rrf(bm25, dense))",
        "fetch documents",
    ]
    assert hits.to_frame()[["rank", "id"]].values.tolist() == [
        [rank, hit.id] for rank, hit in enumerate(hits, 1)
    ]


def test_runfile_query_with_id_returns_filtered_file_hits(index, tmp_path):
    run = tmp_path / "first.run"
    run.write_text("q Q0 d1 1 2.0 x\nq Q0 d2 2 3.0 x\nq Q0 d3 3 2.0 x\nother Q0 absent 1 1.0 x\n")
    pipeline, query = plait.pipelines.runfile(run), plait.Query("rain", "q")
    assert get_ranking(index.search(query, pipeline)) == [("d2", 3), ("d3", 2), ("d1", 2)]
    assert get_ranking(index.search(query, pipeline, filter={"n": {"ne": 3}})) == [("d2", 3), ("d1", 2)]
    assert index.search(plait.Query("rain", "unlisted"), pipeline) == []
    with pytest.raises(InputError, match="lacks, such as 'absent'"):
        index.search(plait.Query("rain", "other"), plait.pipelines.rerank(pipeline))
    with pytest.raises(InputError, match="by id"):
        index.search("rain", pipeline)


@pytest.mark.parametrize(
    ("limit", "offset", "message"),
    [
        (0, 0, "^limit .* got 0"),
        (5, -1, "^offset .* got -1"),
        (10_000, 1, "limit=10000, offset=1"),
        (2.5, 0, "got 2.5"),
    ],
)
def test_search_invalid_page_raises_input_error(index, limit, offset, message):
    with pytest.raises(InputError, match=message):
        index.search("rain", limit=limit, offset=offset)


def test_apply_rank_prior_only_below_reference_score_changes_scores():
    ranks = {"first": 1, "tenth": 10}
    assert apply_rank_prior({"first": 6, "tenth": 8}, ranks, reference_score=7, weight=1) == [
        ("tenth", 8),
        ("first", 6),
    ]
    assert apply_rank_prior({"first": 0, "tenth": 2}, ranks, reference_score=7, weight=1) == [
        ("first", 0),
        ("tenth", -3),
    ]


def test_rerank_blend_rescaled_model_keeps_order(index, backend_options):
    class RescaledReranker(HashReranker):
        def score(self, query, texts):
            return [score / 64 + 5 for score in super().score(query, texts)]

    rescaled_index = plait.Index(
        index.name, **backend_options, model=HashEncoder(), reranker=RescaledReranker()
    )
    pipeline = "rerank(bm25, depth=3, blend=3)"
    for query in WORDS:
        expected = [
            (hit.id, pytest.approx(hit.score / 64 + 5)) for hit in index.search(query, pipeline, limit=3)
        ]
        assert get_ranking(rescaled_index.search(query, pipeline, limit=3)) == expected


@pytest.mark.parametrize(("options", "min_count", "max_count"), [("", 5, 5), (", characters=300", 13, 20)])
def test_rerank_cascade_scores_top_candidates_and_keeps_all_hits(
    index, backend_options, options, min_count, max_count
):
    scored_texts = []

    class CountingReranker(HashReranker):
        def score(self, query, texts):
            scored_texts.extend(texts)
            return super().score(query, texts)

    counting_index = plait.Index(index.name, **backend_options, reranker=CountingReranker())
    hits = counting_index.search("rain", f"rerank(bm25, depth=40, keep=5{options})", limit=50)
    assert min_count <= len(scored_texts) <= max_count
    assert {hit.id for hit in hits} == {hit.id for hit in index.search("rain", "bm25", limit=50)}
    assert all(a.score >= b.score for a, b in pairwise(hits))


def test_rerank_blend_over_fusion_uses_geometric_mean_rank(index, backend_options):
    class ConstantReranker:
        identity = "constant"

        def score(self, query, texts):
            return [0 if query == "rain" else 1 for _ in texts]

    constant_index = plait.Index(
        index.name, **backend_options, model=HashEncoder(), reranker=ConstantReranker()
    )
    for hit in constant_index.search("rain", "rerank(rrf(bm25, dense), blend=2)", limit=50):
        best_rank = min(
            hit.stages[retriever].rank for retriever in ("bm25", "dense") if retriever in hit.stages
        )
        assert hit.score == pytest.approx(-log10(hit.stages["rrf(bm25, dense)"].rank * best_rank))
