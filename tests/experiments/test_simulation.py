"""Power and false positive rate, measured with simulated users."""

import os
import random
from contextlib import closing

import pytest
from scipy import stats

import plait
from plait.experiments import analyze_experiment
from tests.experiments.helpers import create_log

#: The probability of a click on an examined document, by relevance grade.
CLICK_PROBABILITIES = (0.05, 0.2, 0.6, 0.9)


def simulate_experiment(design, runs, qrels, user_count, seed):
    """Users vary in search count and click propensity, repeat their queries, and have a position bias."""
    rng = random.Random(seed)
    with closing(create_log(design, salt=str(seed))) as log:
        for user in map(str, range(user_count)):
            propensity, queries = rng.uniform(0.3, 1), rng.sample(sorted(qrels), 2)
            for query in rng.choices(queries, k=rng.choice((1, 1, 2, 8))):
                hits = log.experiment.build_ranking(user, query, [run[query] for run in runs].__getitem__)[
                    :10
                ]
                impression_id = log.add_impression(user, query, hits)
                for rank, hit in enumerate(hits, 1):
                    if rng.random() < propensity * CLICK_PROBABILITIES[qrels[query].get(hit.id, 0)] / rank:
                        log.add_click(impression_id, hit.id)
        return analyze_experiment(log)


def assert_false_positive_rate(design, run, qrels, user_count, experiment_count):
    false_positive_count = sum(
        simulate_experiment(design, (run, run), qrels, user_count, seed).significant
        for seed in range(experiment_count)
    )
    print(f"{design}, identical variants: a winner in {false_positive_count} of {experiment_count}")
    assert 0 < false_positive_count <= stats.binom.ppf(0.99, experiment_count, 0.05)


@pytest.mark.parametrize("design", ["interleave", "ab"])
def test_experiment_simulated_users_finds_better_variant_within_error_rate(design):
    qrels = {f"q{index}": {"a": 3, "b": index % 4, "c": 1} for index in range(20)}
    better_run, worse_run = dict.fromkeys(qrels, "abcd"), dict.fromkeys(qrels, "dcba")
    assert simulate_experiment(design, (worse_run, better_run), qrels, user_count=400, seed=0).winner == "b"
    assert simulate_experiment(design, (better_run, worse_run), qrels, user_count=400, seed=0).winner == "a"
    assert_false_positive_rate(design, better_run, qrels, user_count=60, experiment_count=200)


@pytest.mark.slow
def test_interleaving_on_dl19_selects_default_over_bm25(data, tmp_path):
    """To skip the ingest, set PLAIT_TEST_INDEXES to a directory with the embedded index msmarco-passage."""
    directory = data / "msmarco-passage"
    index = plait.Index("msmarco-passage", dir=os.environ.get("PLAIT_TEST_INDEXES", tmp_path))
    if not index.exists():
        index.ingest(directory / "collection.tsv.gz")
    qrels = plait.read_qrels(directory / "dl19.qrels")
    queries = [query for query in plait.read_queries(directory / "dl19.queries.tsv") if query.id in qrels]
    runs = [
        {
            query.id: [id for id, _ in ranking]
            for query, ranking in zip(queries, index.run(queries, pipeline, limit=10), strict=True)
        }
        for pipeline in ("bm25", "default")
    ]
    results = [
        simulate_experiment("interleave", runs, qrels, user_count=200, seed=seed) for seed in range(100)
    ]
    winners = [result.winner for result in results]
    print(f"{results[0]}\ndefault wins {winners.count('b')} of 100, and bm25 {winners.count('a')}")
    assert winners.count("b") >= 95
    assert "a" not in winners
    assert_false_positive_rate("interleave", runs[1], qrels, user_count=200, experiment_count=1000)
