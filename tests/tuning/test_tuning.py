import json
import uuid
import zlib

import numpy as np
import pytest

import plait
from plait.errors import InputError, UnsupportedError
from plait.search.pipelines import exact_first, ltr, parse
from plait.tuning import search_space
from plait.tuning.cross_validation import Folds, select_best_on_queries


class RandomReranker:
    """Returns large pseudo-random scores."""

    identity = "random"

    def score(self, query, texts):
        return [zlib.crc32(f"{query}{text}".encode()) % 1000 for text in texts]


class OracleReranker:
    """Scores a pair by its judgment."""

    identity = "oracle"

    def __init__(self, claims):
        texts = {document["id"]: document["text"] for document in claims.documents}
        self.pairs = {(query.text, texts[id]) for query in claims.queries for id in claims.qrels[query.id]}

    def score(self, query, texts):
        return [1000.0 * ((query, text) in self.pairs) for text in texts]


@pytest.fixture(autouse=True)
def use_small_grid(monkeypatch):
    monkeypatch.setattr(search_space, "LEXICAL_WEIGHTS", (0.5, 0.2))
    monkeypatch.setitem(search_space.RERANK_OPTIONS, "depth", (10, 100))
    monkeypatch.setitem(search_space.RERANK_OPTIONS, "blend", (0, 1))


def get_results_by_name(tuning):
    return {candidate.name: candidate for candidate in tuning.findings}


def test_cross_validate_random_scores_shows_no_out_of_fold_gain():
    values = dict(enumerate(np.random.default_rng(0).normal(size=(500, 200))))
    selected, out_of_fold_scores = Folds(200, 5).cross_validate(
        lambda mask: select_best_on_queries(mask, values, values), values
    )
    assert values[selected].mean() > 0.17
    assert out_of_fold_scores.mean() < 0.1


def test_list_rerank_pipelines_with_prefilter_keeps_fewer_than_depth():
    stages = search_space.list_rerank_pipelines(parse("bm25"), allow_prefilter=True)
    assert {(stage.depth, stage.keep, stage.blend) for stage in stages} == {
        (depth, keep, blend) for depth, keep in [(10, None), (100, 20)] for blend in (0, 1)
    }


def test_tune_worse_saved_default_restores_builtin_default(index, claims):
    builtin_default = index.resolve_pipeline()
    index.save_default("bm25(depth=1, text=0, title=1)")
    queries = claims.queries[:12]
    tuning = plait.tune(index, queries, claims.qrels, pipeline="dense(depth=1)", save=True)
    assert list(get_results_by_name(tuning))[:3] == ["Plait's own default", "default", "your pipeline"]
    assert tuning.conclusion.startswith("Go back to Plait's own default")
    assert index.resolve_pipeline() == builtin_default == parse(tuning.pipeline)
    expected = plait.evaluate(index, queries, claims.qrels, "dense(depth=1)").means["dense(depth=1)"]
    assert get_results_by_name(tuning)["your pipeline"].held_out == pytest.approx(expected["nDCG@10"])


def test_tune_best_saved_default_keeps_it(claims_dir, index, claims):
    index.save_default("rerank(dense)")
    tuning = plait.tune(
        plait.Index(dir=claims_dir, reranker=OracleReranker(claims)), claims.queries, claims.qrels
    )
    assert (tuning.pipeline, tuning.findings[0].held_out) == ("rerank(dense)", 1)
    assert tuning.conclusion.startswith("Keep the default")


def test_tune_random_reranker_drops_it_and_saves_only_on_request(claims_dir, index, claims):
    random_index = plait.Index(dir=claims_dir, reranker=RandomReranker())
    before = random_index.resolve_pipeline()
    tuning = plait.tune(random_index, claims.queries, claims.qrels)
    assert tuning.conclusion.startswith("Do not rerank")
    assert random_index.resolve_pipeline() == before
    assert plait.tune(random_index, claims.queries, claims.qrels, save=True).pipeline == tuning.pipeline
    assert str(random_index.resolve_pipeline()) == tuning.pipeline


def test_tune_latency_budget_applies_to_uncached_time(claims_dir, claims, monkeypatch):
    """Only the reranker advances the clock, so a latency that reused cached scores would be 0."""
    clock_seconds = 0.0
    monkeypatch.setattr("plait.search.trace.perf_counter", lambda: clock_seconds)

    class SlowReranker(OracleReranker):
        def score(self, query, texts):
            nonlocal clock_seconds
            clock_seconds += 0.010 * len(texts)
            return super().score(query, texts)

    index = plait.Index(dir=claims_dir, reranker=SlowReranker(claims))
    tuning = plait.tune(index, claims.queries, claims.qrels, budget_ms=190, max_queries=10)
    assert tuning.queries["evaluated"] == 10
    assert (tuning.findings[0].median_ms, tuning.findings[0].within_budget) == (pytest.approx(400), False)
    reranked = get_results_by_name(tuning)["best with reranking"]
    assert (parse(reranked.pipeline).inputs[0].depth, reranked.median_ms) == (10, pytest.approx(100))
    assert next(result for result in tuning.findings if result.pipeline == tuning.pipeline).median_ms <= 190


def test_tune_invalid_arguments_raises_input_error(index, claims):
    def run_tuning(queries=claims.queries, qrels=claims.qrels, **options):
        plait.tune(index, queries, qrels, **options)

    with pytest.raises(InputError, match="judged queries, got 9"):
        run_tuning(queries=claims.queries[:9])
    with pytest.raises(InputError, match=r"max.queries .* got 9"):
        run_tuning(max_queries=9)
    with pytest.raises(InputError, match="No pipeline is within"):
        run_tuning(budget_ms=0.0001)
    with pytest.raises(InputError, match="No document id of the index"):
        run_tuning(qrels={query: {"elsewhere": 1} for query in claims.qrels})
    with pytest.raises(UnsupportedError, match="k1 and b"):
        run_tuning(bm25=True)


def test_tune_bm25_on_cluster_finds_parameters_and_drops_copies(url, tmp_path, monkeypatch):
    """The relevant document is long, so only a low b ranks it above the short one."""
    monkeypatch.setattr("plait.tuning.bm25.BM25_PARAMETERS", [(1.2, 0.0)])
    words = [f"word{number}" for number in range(10)]
    index = plait.Index(f"test-{uuid.uuid4().hex[:12]}", url, dir=tmp_path, reranker=RandomReranker())
    documents = [{"id": f"long-{word}", "text": f"{word} {word} " + "filler " * 50} for word in words]
    index.ingest(documents + [{"id": f"short-{word}", "text": word} for word in words], lexical_only=True)
    try:
        before = index.status()
        tuning = plait.tune(index, words, {word: {f"long-{word}": 1} for word in words}, measure="RR@10")
        assert (tuning.bm25.b, tuning.bm25.gain.delta, tuning.bm25.worth_rebuilding) == (0, 0.5, True)
        assert "rebuild=True, k1=1.2, b=0.0" in repr(tuning)
        assert index.status() == before
        assert index.backend.client.request_with_retry("GET", f"/{index.name}-tune-*") == {}
    finally:
        index.drop()


@pytest.fixture(scope="module")
def ltr_tuning(claims_dir, claims, tmp_path_factory):
    """The fusion's second input is a perfect ranking with a tiny weight, so only a learned ranker uses it."""
    directory = tmp_path_factory.mktemp("ltr")
    plait.write_run(
        directory / "oracle", [(query, grades.items()) for query, grades in claims.qrels.items()], "oracle"
    )
    fusion = plait.pipelines.rrf(
        parse("dense"), plait.pipelines.runfile(directory / "oracle"), weights=[1, 0.0001]
    )
    index = plait.Index(dir=claims_dir, reranker=RandomReranker())
    tuning = plait.tune(index, claims.queries, claims.qrels, ltr=directory / "ltr.json", ltr_input=fusion)
    return tuning, ltr(fusion, model=directory / "ltr.json")


def test_tune_ltr_every_objective_learns_informative_stage(ltr_tuning, index, claims):
    tuning, stage = ltr_tuning
    assert get_results_by_name(tuning)["best without reranking"].held_out < 0.95
    for objective in ("pointwise", "pairwise", "listwise"):
        assert get_results_by_name(tuning)[f"ltr {objective}"].held_out > 0.98
    assert parse(tuning.pipeline) == exact_first(stage)
    assert plait.evaluate(index, claims.queries, claims.qrels, {"ltr": stage}).means["ltr"]["nDCG@10"] > 0.98


def test_ltr_any_limit_or_depth_returns_same_scores(ltr_tuning, index, claims):
    stage, query = ltr_tuning[1], claims.queries[0]
    full_ranking = [(hit.id, hit.score) for hit in index.search(query, stage, limit=60)]
    assert [(hit.id, hit.score) for hit in index.search(query, stage, limit=3)] == full_ranking[:3]
    assert {(hit.id, hit.score) for hit in index.search(query, stage(depth=5), limit=5)} <= set(full_ranking)


def test_ltr_other_input_or_corrupt_file_raises_input_error(ltr_tuning, index, claims, tmp_path):
    stage, query, corrupt_path = ltr_tuning[1], claims.queries[0], tmp_path / "corrupt.json"
    with pytest.raises(InputError, match=r"was trained on rrf\(dense, runfile.*, not rrf\(bm25, dense\)"):
        index.search(query, ltr(parse("rrf(bm25, dense)"), model=stage.model))
    with pytest.raises(InputError, match="cannot read"):
        index.search(query, stage(model=corrupt_path))
    with open(stage.model) as file:
        model = json.load(file)
    for content in (json.dumps(model | {"trees": model["trees"][:500]}), "[]", "\x80pickle"):
        corrupt_path.write_text(content)
        with pytest.raises(InputError, match="not a valid ltr model"):
            index.search(query, stage(model=corrupt_path))
    with pytest.raises(InputError, match="option model"):
        parse("ltr(bm25)")
