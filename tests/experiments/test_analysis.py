from contextlib import closing

import pytest
from scipy import stats
from typer.testing import CliRunner

from plait.cli import app
from plait.errors import InputError
from plait.experiments import analyze_experiment
from plait.experiments.analysis import MIN_USER_COUNT
from plait.experiments.assignment import VARIANT_A, VARIANT_B
from plait.experiments.interleaving import InterleavedHit
from tests.experiments.helpers import create_log


def log_clicks(log, user, document_ids):
    """Log an impression of A's document "a" and B's document "b", with a click on each of `document_ids`."""
    hits = [InterleavedHit("a", VARIANT_A), InterleavedHit("b", VARIANT_B)]
    impression_id = log.add_impression(user, "rain", hits)
    for document_id in document_ids:
        assert log.add_click(impression_id, document_id)


@pytest.mark.parametrize("design", ["interleave", "ab"])
def test_analyze_experiment_empty_log_has_no_estimate(design):
    with closing(create_log(design)) as log:
        result = analyze_experiment(log)
    assert (result.preference, result.p, result.winner) == (None, None, None)


@pytest.mark.parametrize("alpha", [0, 1, float("nan")])
def test_analyze_experiment_invalid_alpha_raises_input_error(alpha):
    with closing(create_log()) as log, pytest.raises(InputError, match=f"alpha .* got {alpha}"):
        analyze_experiment(log, alpha)


def test_analyze_interleaving_frequent_user_counts_once(tmp_path):
    with closing(create_log(path=tmp_path / "log")) as log:
        for _ in range(50):
            log_clicks(log, "frequent", "a")
        for user_index in range(24):
            log_clicks(log, str(user_index), "b" if user_index < 20 else "a")
        result = analyze_experiment(log)
    expected = stats.ttest_1samp([1] * 20 + [-1] * 5, 0)
    assert (result.preference, result.p) == pytest.approx((0.6, expected.pvalue))
    assert result.interval == pytest.approx(tuple(expected.confidence_interval()))
    assert CliRunner().invoke(app, ["experiment", str(tmp_path / "log")]).stdout.splitlines()[2:] == [
        "Interleaving: 25 users (25 clicked), 74 impressions, 74 clicks.",
        "Preference for B: +0.600, 95% interval +0.263 to +0.937, p = 0.0012.",
        "B wins.",
    ]


@pytest.mark.parametrize(
    ("clicked_ids", "expected"),
    [("a", ((-1, -1), 0, "a")), ("b", ((1, 1), 0, "b")), ("ab", ((0, 0), 1, None))],
)
def test_analyze_interleaving_zero_variance_gives_point_interval(clicked_ids, expected):
    with closing(create_log()) as log:
        for user_index in range(MIN_USER_COUNT):
            assert analyze_experiment(log).p is None
            log_clicks(log, str(user_index), clicked_ids)
        result = analyze_experiment(log)
    assert (result.interval, result.p, result.winner) == expected


def test_analyze_ab_test_unequal_click_rates_matches_welch_test():
    click_rates = {VARIANT_A: [], VARIANT_B: []}
    with closing(create_log("ab")) as log:
        for user_index in range(80):
            user, search_count = str(user_index), 1 + user_index % 3
            variant = log.experiment.assign_variant(user)
            has_click = variant == VARIANT_A or user_index % 4 == 0
            impression_id = log.add_impression(user, "rain", [InterleavedHit("d", variant)])
            if has_click:
                log.add_click(impression_id, "d")
            # A search without hits counts as an impression without a click.
            for _ in range(search_count - 1):
                log.add_impression(user, "rain", [])
            click_rates[variant].append(has_click / search_count)
        result = analyze_experiment(log)
    expected = stats.ttest_ind(click_rates[VARIANT_B], click_rates[VARIANT_A], equal_var=False)
    assert (result.p, *result.interval) == pytest.approx((expected.pvalue, *expected.confidence_interval()))
    assert result.winner == "a"
