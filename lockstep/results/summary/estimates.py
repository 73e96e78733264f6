"""Means over seeds or splits, with their confidence intervals."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from lockstep.results.run import Run, TrialResult

ALPHA = 0.05


class Estimate(NamedTuple):
    """The mean of n values, and its standard error."""

    mean: float
    std_error: float  # NaN if the values give no estimate of the variance
    n: int
    on_one_split: bool = False  # if so, the values differ only in their seeds

    @property
    def has_interval(self) -> bool:
        return not math.isnan(self.std_error)

    @property
    def ci_half_width(self) -> float:
        """Return half the width of the 95% confidence interval."""
        from scipy.special import stdtrit  # imported late, since `predict` never needs SciPy

        return float(self.std_error * stdtrit(self.n - 1, 1 - ALPHA / 2))

    def interval_ends(self, name: str) -> dict[str, float]:
        """Return the ends of the confidence interval, as NAME_low and NAME_high."""
        half_width = self.ci_half_width
        return {f"{name}_low": self.mean - half_width, f"{name}_high": self.mean + half_width}

    def p_above(self, value: float) -> float:
        """Return the p-value of the one-sided t-test that the true mean is above `value`."""
        from scipy.special import stdtr

        return float(stdtr(self.n - 1, (value - self.mean) / self.std_error))


def is_one_split(results: Sequence[TrialResult]) -> bool:
    return len({result.split_sha256 for result in results}) == 1


def splits_share_seeds(results: Sequence[TrialResult]) -> bool:
    """Return whether several splits all start from the same weights, as they may in format 1."""
    splits, seeds = zip(*(result.pairing_key for result in results), strict=True)
    return not is_one_split(results) and len(set(splits)) * len(set(seeds)) == len(results)


def estimate_mean(results: Sequence[TrialResult], values: Sequence[float]) -> Estimate:
    """Estimate the mean of `values`, which has one number for each trial in `results`."""
    on_one_split, overlap = is_one_split(results), 0.0
    if not on_one_split:
        # The seeds on one split are scored on the same rows, so they count as one value.
        by_split: dict[str, list[float]] = {}
        for result, value in zip(results, values, strict=True):
            by_split.setdefault(result.split_sha256, []).append(value)
        values = [fmean(split_values) for split_values in by_split.values()]
        # Splits of one table share training rows, so their scores vary less than those of fresh
        # samples would. This term corrects for that (Nadeau and Bengio, 2003).
        overlap = sum(r.test_rows for r in results) / sum(r.train_rows for r in results)
    if len(values) == 1:
        return Estimate(values[0], math.nan, 1, on_one_split)
    variance = np.var(values, ddof=1) * (1 / len(values) + overlap)
    return Estimate(fmean(values), math.sqrt(variance), len(values), on_one_split)


def estimate_metric(results: Sequence[TrialResult], name: str) -> Estimate | None:
    """Estimate a metric's mean over the trials, or return None if any trial lacks the metric."""
    if not results or not all(name in result.metrics for result in results):
        return None  # the mean of only the trials that didn't diverge would be too optimistic
    return estimate_mean(results, [result.metrics[name] for result in results])


def run_metrics(run: Run) -> dict[str, float]:
    """Return a run's mean metrics. An ensemble's scores are those of its averaged predictions."""
    means = means_and_intervals(run.results)
    if not run.is_ensemble:
        return means
    others = {name: means[name] for name in means if not name.startswith(("test_", "validation_"))}
    return means_and_intervals(run.averages) | others


def means_and_intervals(results: Sequence[TrialResult]) -> dict[str, float]:
    """Return each metric's mean, and the ends of each test score's confidence interval."""
    means = {}
    for name in results[0].metrics:
        if estimate := estimate_metric(results, name):
            means[name] = estimate.mean
            if name.startswith("test_") and estimate.has_interval:
                means |= estimate.interval_ends(name)
    return means
