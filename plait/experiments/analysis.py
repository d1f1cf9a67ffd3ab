"""Significance tests. One user's searches are correlated, so each test takes one value per user."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plait.errors import InputError
from plait.experiments.assignment import VARIANT_A, VARIANT_B, Design
from plait.experiments.event_log import ExperimentLog, UserSummary

#: With fewer users who clicked, the t distribution is too poor an approximation to state an error rate.
MIN_USER_COUNT = 20


class _Estimate(NamedTuple):
    preference: float | None
    interval: tuple[float, float] | None = None
    p: float | None = None


@dataclass(frozen=True)
class ExperimentResult:
    """The analysis of an experiment. The field names are the keys of `plait experiment --json`."""

    design: Design
    a: str
    b: str
    users: int
    users_who_clicked: int
    impressions: int
    clicks: int
    alpha: float
    #: From -1 to 1; positive values favor B.
    preference: float | None
    #: `interval` and `p` are None while there are fewer than `MIN_USER_COUNT` users.
    interval: tuple[float, float] | None
    p: float | None
    significant: bool
    #: "a", "b" or None.
    winner: str | None


def analyze_experiment(log: ExperimentLog, alpha: float = 0.05) -> ExperimentResult:
    """Test whether users prefer one variant.

    Args:
        log: The experiment's log.
        alpha: The significance level.

    Returns:
        The counts, and the preference for B with its confidence interval and two-sided p-value.

    Raises:
        InputError: `alpha` is not between 0 and 1.
        BackendError: The log cannot be read.
    """
    if not 0 < alpha < 1:
        raise InputError(f"alpha must be > 0 and < 1, got {alpha}.")
    users, design = log.list_user_summaries(), log.experiment.design
    clicking_users = [user for user in users if user.clicks]
    estimate = (
        _analyze_ab_test(users, alpha) if design == "ab" else _analyze_interleaving(clicking_users, alpha)
    )
    winner = None
    if estimate.p is not None and estimate.p < alpha:
        winner = "b" if (estimate.preference or 0) > 0 else "a"
    return ExperimentResult(
        design,
        *log.get_pipelines(),
        users=len(users),
        users_who_clicked=len(clicking_users),
        impressions=sum(user.impressions for user in users),
        clicks=sum(user.clicks for user in users),
        alpha=alpha,
        **estimate._asdict(),
        significant=winner is not None,
        winner=winner,
    )


def _analyze_interleaving(users: Sequence[UserSummary], alpha: float) -> _Estimate:
    """Run a one-sample t-test on the users' preferences."""
    from scipy.stats import ttest_1samp

    if not users:
        return _Estimate(None)
    preferences = np.array([user.preference for user in users])
    mean = float(preferences.mean())
    if len(users) < MIN_USER_COUNT:
        return _Estimate(mean)
    if not np.ptp(preferences):  # The t statistic is undefined at zero variance.
        return _Estimate(mean, (mean, mean), float(mean == 0))
    result = ttest_1samp(preferences, 0)
    low, high = result.confidence_interval(1 - alpha)
    return _Estimate(mean, (float(low), float(high)), float(result.pvalue))


def _analyze_ab_test(users: Sequence[UserSummary], alpha: float) -> _Estimate:
    """Run Welch's t-test on the users' click rates."""
    from scipy.stats import ttest_ind

    rates_a, rates_b = (
        np.array([user.click_rate for user in users if user.variant == variant])
        for variant in (VARIANT_A, VARIANT_B)
    )
    if not (len(rates_a) and len(rates_b)):
        return _Estimate(None)
    difference = float(rates_b.mean() - rates_a.mean())
    if min(len(rates_a), len(rates_b), sum(user.clicks > 0 for user in users)) < MIN_USER_COUNT:
        return _Estimate(difference)
    if not (np.ptp(rates_a) or np.ptp(rates_b)):  # The t statistic is undefined at zero variance.
        return _Estimate(difference, (difference, difference), float(rates_a[0] == rates_b[0]))
    result = ttest_ind(rates_b, rates_a, equal_var=False)
    low, high = result.confidence_interval(1 - alpha)
    return _Estimate(difference, (float(low), float(high)), float(result.pvalue))
