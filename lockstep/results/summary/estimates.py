"""A mean over seeds or splits, and how far it can be trusted."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy import stats

from lockstep.results.run import Run, TrialResult

ALPHA = 0.05


class Estimate(NamedTuple):
    mean: float
    error: float  # the standard error, or NaN if there is no spread to go by
    size: int  # how many values

    @classmethod
    def of(cls, values: Sequence[float], overlap: float = 0.0) -> "Estimate":
        """Splits of one table share training rows, so their scores vary less than those of fresh
        samples would. Nadeau and Bengio (2003) make up for it with `overlap`: the test rows over
        the training rows."""
        if len(values) == 1:
            return cls(values[0], math.nan, 1)
        variance = np.var(values, ddof=1) * (1 / len(values) + overlap)
        return cls(fmean(values), math.sqrt(variance), len(values))

    @property
    def has_interval(self) -> bool:
        return not math.isnan(self.error)

    @property
    def ci_half_width(self) -> float:
        """Of the 95% interval, to either side of the mean."""
        return float(self.error * stats.t.ppf(1 - ALPHA / 2, self.size - 1))

    def p_above(self, value: float) -> float:
        """The one-sided p-value for a true mean above this one."""
        return float(stats.t.sf((self.mean - value) / self.error, self.size - 1))


def is_one_split(results: Sequence[TrialResult]) -> bool:
    return len({result.split_sha256 for result in results}) == 1


def shares_its_seeds(results: Sequence[TrialResult]) -> bool:
    """Whether several splits all start from the same weights, as they may in format 1."""
    splits, seeds = zip(*(result.pairing_key for result in results), strict=True)
    return not is_one_split(results) and len(set(splits)) * len(set(seeds)) == len(results)


def estimate(results: Sequence[TrialResult], values: Sequence[float]) -> Estimate:
    """From a value for each trial. The seeds on one split are scored on the same rows, so with
    several splits they count as one value: their mean."""
    if is_one_split(results):
        return Estimate.of(values)
    by_split: dict[str, list[float]] = {}
    for result, value in zip(results, values, strict=True):
        by_split.setdefault(result.split_sha256, []).append(value)
    overlap = sum(each.test_rows for each in results) / sum(each.train_rows for each in results)
    return Estimate.of([fmean(each) for each in by_split.values()], overlap)


def estimate_of(results: Sequence[TrialResult], measure: str) -> Estimate | None:
    """None unless every trial has it: a mean over those that didn't diverge would flatter."""
    if not results or not all(measure in result.measures for result in results):
        return None
    return estimate(results, [result.measures[measure] for result in results])


def run_metrics(run: Run) -> dict[str, float]:
    """The means over its trials, but with an ensemble's own scores."""
    means = means_and_intervals(run.results)
    if not run.is_ensemble:
        return means
    others = {name: means[name] for name in means if not name.startswith(("test_", "validation_"))}
    return means_and_intervals(run.averages) | others


def means_and_intervals(results: Sequence[TrialResult]) -> dict[str, float]:
    """Each measure's mean, and for a test score the ends of its interval too."""
    found = {}
    for name in results[0].measures:
        if each := estimate_of(results, name):
            found[name] = each.mean
            if name.startswith("test_") and each.has_interval:
                found[f"{name}_low"] = each.mean - each.ci_half_width
                found[f"{name}_high"] = each.mean + each.ci_half_width
    return found
