"""Paired significance tests over queries. SciPy is slow to import, so each function imports it on use."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from plait.errors import InputError
from plait.eval.results import Comparison

_RESAMPLE_COUNT = 10_000
#: Resamples held in memory at once. Each has one float for each query.
_RESAMPLE_BATCH_SIZE = 100
#: Differences are rounded to this many decimals, so that floating-point error breaks no tie.
_DIFFERENCE_DECIMALS = 12
#: Sums of rounded differences that are this close count as tied.
_SUM_TOLERANCE = 1e-9


def _run_t_test(differences: np.ndarray) -> float:
    from scipy.stats import ttest_1samp

    # A constant non-zero difference has an infinite t statistic, for which SciPy warns.
    return float(ttest_1samp(differences, 0).pvalue) if np.ptp(differences) else 0.0


def _run_randomization_test(differences: np.ndarray) -> float:
    """Fisher's test (Smucker, Allan and Carterette 2007): exact for few queries, otherwise seeded."""
    from scipy.stats import monte_carlo_test, permutation_test

    nonzero = differences[differences != 0]
    if len(nonzero) < 2:
        return 1.0
    threshold = abs(nonzero.sum()) - _SUM_TOLERANCE

    def compute_statistic(samples: np.ndarray, axis: int) -> np.ndarray:
        # SciPy's own tie tolerance is below the rounding error of the differences; clipping widens it.
        return np.minimum(abs(samples.sum(axis)), threshold)

    if 2 ** len(nonzero) <= _RESAMPLE_COUNT:
        result = permutation_test(
            [nonzero],
            compute_statistic,
            permutation_type="samples",
            n_resamples=np.inf,
            alternative="greater",
        )
    else:
        # `permutation_test` shuffles each query's pair separately, which is too slow for thousands of them.
        generator = np.random.default_rng(0)
        result = monte_carlo_test(
            nonzero,
            lambda size: nonzero * (1 - 2 * generator.integers(2, size=size)),
            compute_statistic,
            n_resamples=_RESAMPLE_COUNT,
            batch=_RESAMPLE_BATCH_SIZE,
            alternative="greater",
        )
    return float(result.pvalue)


def _run_wilcoxon_test(differences: np.ndarray) -> float:
    from scipy.stats import wilcoxon

    return float(wilcoxon(differences[differences != 0]).pvalue)


#: The name of a test, as reports show it → the function that returns its two-sided p-value.
SIGNIFICANCE_TESTS: dict[str, Callable[[np.ndarray], float]] = {
    "t": _run_t_test,
    "randomisation": _run_randomization_test,
    "wilcoxon": _run_wilcoxon_test,
}


def normalize_test_name(test: str) -> str:
    """Return the key of `SIGNIFICANCE_TESTS` that `test` names, or raise `InputError`."""
    name = str(test).lower().replace("randomization", "randomisation").removesuffix("-test")
    if name not in SIGNIFICANCE_TESTS:
        raise InputError(f"test must be one of {', '.join(SIGNIFICANCE_TESTS)}, got {test!r}.")
    return name


def compute_p_value(differences: np.ndarray, test: str) -> float:
    """Return the two-sided p-value, which is 1 for a single query or if every difference is 0."""
    return SIGNIFICANCE_TESTS[test](differences) if len(differences) > 1 and differences.any() else 1.0


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Return the p-values after Holm's step-down correction (1979), in the order given."""
    corrected_p_values, running_max = [1.0] * len(p_values), 0.0
    for step, index in enumerate(np.argsort(p_values)):
        running_max = max(running_max, (len(p_values) - step) * p_values[index])
        corrected_p_values[index] = min(running_max, 1.0)
    return corrected_p_values


def compute_mean_interval(values: np.ndarray, alpha: float) -> tuple[float, float]:
    """Return Student's interval for the mean at confidence 1 - `alpha`.

    For a single value it is (-1, 1), which bounds every measure and every difference.
    """
    # The HTML report of a single system needs only this, and `scipy.stats` takes twice as long to import.
    from scipy.special import stdtrit

    if len(values) < 2:
        return -1.0, 1.0
    standard_error = values.std(ddof=1) / np.sqrt(len(values))
    margin = stdtrit(len(values) - 1, 1 - alpha / 2) * standard_error
    return float(values.mean() - margin), float(values.mean() + margin)


def compare_systems(
    values: Mapping[str, np.ndarray], measure: str, test: str, alpha: float
) -> list[Comparison]:
    """Compare each system with the first.

    Args:
        values: System name → its per-query values. Every system has the same query order.
        measure: The name of the measure that `values` holds.
        test: A key of `SIGNIFICANCE_TESTS`.
        alpha: The significance level.
    """
    baseline, *other_names = values
    differences_by_system = {
        name: np.round(values[name] - values[baseline], _DIFFERENCE_DECIMALS) for name in other_names
    }
    p_values = [compute_p_value(differences, test) for differences in differences_by_system.values()]
    comparisons = []
    for (name, differences), p_value, corrected_p_value in zip(
        differences_by_system.items(), p_values, apply_holm_correction(p_values), strict=True
    ):
        low, high = compute_mean_interval(differences, alpha)
        comparisons.append(
            Comparison(
                system=name,
                baseline=baseline,
                measure=measure,
                delta=float(differences.mean()),
                low=low,
                high=high,
                p=corrected_p_value,
                p_uncorrected=p_value,
                significant=corrected_p_value < alpha,
                wins=int(np.sum(differences > 0)),
                ties=int(np.sum(differences == 0)),
                losses=int(np.sum(differences < 0)),
            )
        )
    return comparisons
