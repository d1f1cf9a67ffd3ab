import csv
import io
import math
import time

import pytest

import plait
from plait.errors import InputError

FUSION_PIPELINE = "rrf(bm25, dense)"


class SlowReranker:
    """Takes 2 ms for each text, plus 1 s on its first call to simulate loading a model."""

    identity = "slow"

    def __init__(self):
        self.text_count = 0

    def score(self, query, texts):
        time.sleep(0.002 * len(texts) + (0 if self.text_count else 1))
        self.text_count += len(texts)
        return [len(text) for text in texts]


def test_evaluate_pipeline_run_and_callable_score_equally(create_index, claims, tmp_path):
    index = create_index()
    index.ingest(claims.documents)
    queries, path = claims.queries[:8], tmp_path / "fused.run"
    plait.write_run(
        path, zip([query.id for query in queries], index.run(queries, FUSION_PIPELINE), strict=True), "fused"
    )

    def retriever(query, k):
        return index.search(query, FUSION_PIPELINE, limit=k)

    report = plait.evaluate(index, queries, claims.qrels, [FUSION_PIPELINE, str(path), retriever])
    assert list(report.systems) == [FUSION_PIPELINE, str(path), "retriever"]
    pipeline, run, function = report.systems.values()
    assert pipeline.values == run.values == function.values
    assert pipeline.means["nDCG@10"] > 0.5
    assert [bool(system.latency) for system in (pipeline, run, function)] == [True, False, True]
    assert {(comparison.delta, comparison.p, comparison.ties) for comparison in report.comparisons} == {
        (0, 1, 8)
    }


def test_evaluate_default_pipeline_is_resolved(index, claims):
    report = plait.evaluate(index, claims.queries[:2], claims.qrels, ["bm25", "default"], sweeps=False)
    assert report.to_json()["pipelines"] == {"bm25": "bm25", "default": str(index.resolve_pipeline())}
    assert f"default = {index.resolve_pipeline()}" in repr(report)
    assert list(report.to_json()["systems"]["default"]) == ["nDCG@10", "RR@10", "AP", "P@10", "R@100"]


def test_evaluate_latency_excludes_loading_and_includes_shared_stages(claims_dir, claims):
    index = plait.Index(dir=claims_dir, reranker=SlowReranker())
    systems = ["rerank(dense, depth=50)", "rerank(dense, depth=40)", "dense"]
    report = plait.evaluate(index, claims.queries[:4], claims.qrels, systems, sweeps=False)
    deep, shallow, dense = (system.latency for system in report.systems.values())
    assert deep["median_ms"] >= 100
    assert shallow["median_ms"] >= 80
    assert dense["median_ms"] < shallow["median_ms"] - 75
    assert deep["p95_ms"] < 900


def test_evaluate_shared_stages_run_once_and_sweeps_reuse_scores(claims_dir, claims):
    reranker = SlowReranker()
    index = plait.Index(dir=claims_dir, reranker=reranker)
    queries, reranked = claims.queries[:5], f"rerank({FUSION_PIPELINE}, depth=20)"
    systems = {"a": reranked, "b": f"rrf({reranked}, bm25)", "shallow": FUSION_PIPELINE}
    report = plait.evaluate(index, queries, claims.qrels, systems, measures="nDCG@10")
    assert reranker.text_count == 20 * (len(queries) + 1)  # One more query warms the models up.

    def compute_mean(pipeline):
        return plait.evaluate(index, queries, claims.qrels, pipeline, sweeps=False).means[pipeline]["nDCG@10"]

    weights, depths, _ = (dict(sweep.points) for sweep in report.sweeps)
    assert [weights[weight] for weight in (0, 0.5, 1)] == [
        compute_mean("dense"),
        compute_mean(FUSION_PIPELINE),
        compute_mean("bm25"),
    ]
    assert list(depths) == [0, 5, 10, 20]
    assert (depths[0], depths[10]) == (
        compute_mean(FUSION_PIPELINE),
        compute_mean(f"rerank({FUSION_PIPELINE}, depth=10)"),
    )


def test_evaluate_missed_documents_have_stage_as_cause(tmp_path):
    class LengthReranker:
        identity = "longest"

        def score(self, query, texts):
            return [len(text) for text in texts]

    index = plait.Index(dir=tmp_path, reranker=LengthReranker())
    texts = {"first": "a", "second": "a much longer text", "third": "abc", "fourth": "b", "other": "c"}
    index.ingest(
        [{"id": document_id, "text": text} for document_id, text in texts.items()], lexical_only=True
    )
    plait.write_run(
        tmp_path / "retriever.run", [("q", zip(list(texts)[:4], [4, 3, 2, 1], strict=True))], "tag"
    )
    retriever = plait.pipelines.runfile(tmp_path / "retriever.run")
    systems = {"all": plait.pipelines.rerank(plait.pipelines.rrf(retriever), depth=3), "retriever": retriever}
    qrels = {"q": dict.fromkeys([*texts, "absent"], 1) | {"irrelevant": 0}}
    report = plait.evaluate(index, {"q": "rain"}, qrels, systems, measures="P@1")
    misses = report.misses().set_index(["system", "document"])
    assert misses.loc["all"].cause.to_dict() == {
        "first": "pushed down by the reranker",
        "third": "not lifted by the reranker",
        "fourth": "cut at fusion",
        "other": "in neither leg",
        "absent": "not in the index",
    }
    assert list(misses.ranks["all", "first"].values()) == [1, 1, 3]
    assert report.systems["retriever"].miss_counts == {
        "not in the index": 1,
        "in neither leg": 1,
        "ranked too low": 3,
    }


def test_report_tables_contain_values_and_escape_text():
    runs = {"=cmd()": {"1": {"a": 1.0}, "2": {"a": 1.0}}, "a|b": {"1": {"x": 2.0, "a": 1.0}}}
    report = plait.evaluate(None, None, {"1": {"a": 1}, "2": {"a": 1}}, runs, measures="RR")
    first, second = csv.DictReader(io.StringIO(report.to_csv()))
    assert (first["system"], first["RR"], second["RR delta"]) == ("'=cmd()", "1.0", "-0.75")
    assert "| a\\|b | 0.2500 |" in report.to_markdown()
    assert report.per_query()[["query_id", "RR"]].values.tolist() == [
        ["1", 1],
        ["2", 1],
        ["1", 0.5],
        ["2", 0],
    ]


@pytest.mark.parametrize(
    ("systems", "options", "message"),
    [
        ([], {}, "nothing to evaluate"),
        (["bm25"], {}, "needs an index"),
        (["missing.run"], {}, "missing.run: no such file"),
        ([lambda query, k: None], {}, "ranked list of ids"),
        ([lambda query, k: {"a", "b"}], {}, "ranked list of ids"),
        ([{}], {"test": "z"}, "test must .* got 'z'"),
        ([{}], {"alpha": 5}, "alpha must .* got 5"),
        ([{}], {"limit": 0}, "limit must .* got 0"),
    ],
)
def test_evaluate_invalid_argument_raises_input_error(systems, options, message):
    with pytest.raises(InputError, match=message):
        plait.evaluate(None, {"q": "rain"}, {"q": {"a": 1}}, systems, **options)


def test_evaluate_retrieval_cases_return_means_and_failures():
    rankings = {"refund": ["x", "x", "r1", "y", "r2"], "hours": ["x"], "vague": ["x"], "number": [7]}
    cases = [
        {"query": "refund", "relevant": {"r1", "r2"}},
        {"query": "hours", "relevant": ["h"]},
        {"query": "vague", "relevant": set()},
        {"query": "number", "relevant": {7}},
    ]
    result = plait.evaluate_retrieval(cases, lambda query, k: rankings[query], 3)
    refund_ndcg = (1 / math.log2(3)) / (1 + 1 / math.log2(3))
    assert result.pop("per_query")["retrieved"].tolist() == [["x", "r1", "y"], ["x"], ["x"], ["7"]]
    assert result == {
        "mean_precision_at_k": round((1 / 3 + 1 / 3) / 4, 4),
        "mean_recall_at_k": (1 / 2 + 1) / 4,
        "mrr": (1 / 2 + 1) / 4,
        "mean_ndcg_at_k": round((refund_ndcg + 1) / 4, 4),
        "failures": ["hours", "vague"],
    }


@pytest.mark.parametrize(
    ("cases", "k"), [([], 3), ([{"query": "a"}], 3), ([{"query": "a", "relevant": "d"}], 0)]
)
def test_evaluate_retrieval_invalid_cases_raise_input_error(cases, k):
    with pytest.raises(InputError):
        plait.evaluate_retrieval(cases, lambda query, k: [], k)
