import tracemalloc
from itertools import product

import numpy as np
import pytest
from scipy import stats

import plait
from plait.eval.significance import (
    SIGNIFICANCE_TESTS,
    apply_holm_correction,
    compare_systems,
    compute_p_value,
)


@pytest.fixture(scope="module")
def report(generated):
    runs = {name: generated.run_paths[name] for name in ("similar", "strong", "weak")}
    return plait.evaluate(None, None, generated.qrels_path, runs, measures="nDCG@10")


def test_t_test_and_interval_equal_scipy_paired_test(report, generated):
    strong, weak = report.comparisons
    for comparison in (strong, weak):
        values = report.get_values(comparison.system, "nDCG@10")
        baseline_values = report.get_values("similar", "nDCG@10")
        expected = stats.ttest_rel(values, baseline_values)
        assert comparison.p_uncorrected == pytest.approx(expected.pvalue)
        assert (comparison.low, comparison.high) == pytest.approx(tuple(expected.confidence_interval()))
        assert (comparison.wins, comparison.losses) == (
            sum(values > baseline_values),
            sum(values < baseline_values),
        )
        means = [generated.compute_mean(system, "nDCG@10") for system in (comparison.system, "similar")]
        assert comparison.delta == pytest.approx(means[0] - means[1])
    assert (strong.p, weak.p) == (strong.p_uncorrected, 2 * weak.p_uncorrected)
    assert report.regressions == [weak]


def test_report_intervals_equal_scipy_interval(report):
    expected = stats.ttest_1samp(report.get_values("weak", "nDCG@10"), 0).confidence_interval()
    assert report.intervals["weak"]["nDCG@10"] == pytest.approx(tuple(expected))


@pytest.mark.parametrize(("query_count", "tolerance"), [(9, 1e-12), (15, 0.015)])
def test_randomization_test_equals_exact_test(query_count, tolerance):
    differences = np.random.default_rng(1).normal(0.3, 1, query_count)
    exact = stats.permutation_test([differences], np.mean, permutation_type="samples", n_resamples=np.inf)
    assert compute_p_value(differences, "randomisation") == pytest.approx(exact.pvalue, abs=tolerance)


def test_randomization_test_rounding_error_breaks_no_tie():
    sixths = np.array([2, 2, 2, -6, 3])
    sums = np.array(list(product([-1, 1], repeat=len(sixths)))) @ sixths
    expected = np.mean(abs(sums) >= abs(sixths.sum()))
    assert compute_p_value(np.round(sixths / 6, 12), "randomisation") == pytest.approx(expected)


def test_randomization_test_one_nonzero_difference_gives_p_1():
    assert compute_p_value(np.array([0, 0, 0.5]), "randomisation") == 1


def test_randomization_test_7000_queries_is_seeded_and_bounded_in_memory():
    differences = np.random.default_rng(1).normal(0.02, 1, 7000)
    p_value = compute_p_value(differences, "randomisation")
    tracemalloc.start()
    try:
        assert compute_p_value(differences, "randomisation") == p_value
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    # All resamples at once would take 560 MB.
    assert peak_bytes < 50_000_000
    assert p_value == pytest.approx(compute_p_value(differences, "t"), abs=0.015)


def test_wilcoxon_test_excludes_ties():
    assert compute_p_value(np.array([0, 0, 0.1, 0.2, 0.3, 0.4, 0.5]), "wilcoxon") == pytest.approx(2 / 2**5)


def test_apply_holm_correction_is_monotonic_and_capped():
    assert apply_holm_correction([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
    assert apply_holm_correction([0.6, 0.7]) == [1, 1]


@pytest.mark.parametrize("test", SIGNIFICANCE_TESTS)
def test_compute_p_value_null_hypothesis_rejects_at_alpha(report, test):
    """Swapping two systems at random on each query leaves no real difference between them."""
    differences = report.get_values("strong", "nDCG@10") - report.get_values("similar", "nDCG@10")
    swaps = np.random.default_rng(7).choice([-1, 1], size=(600, len(differences)))
    rejection_rate = np.mean([compute_p_value(swap * differences, test) < 0.05 for swap in swaps])
    assert 0.025 <= rejection_rate <= 0.075


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("test", SIGNIFICANCE_TESTS)
def test_compare_systems_no_evidence_gives_p_1_and_constant_gain_is_significant(test):
    def compute_corrected_p(baseline, system):
        return compare_systems({"a": np.array(baseline), "b": np.array(system)}, "AP", test, 0.05)[0].p

    assert compute_corrected_p([0.3, 0.5], [0.1 + 0.2, 0.5]) == 1
    assert compute_corrected_p([0.0], [1.0]) == 1
    assert compute_corrected_p([0.0] * 20, [1.0] * 20) < 0.001
