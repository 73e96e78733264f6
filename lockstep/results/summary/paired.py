"""Paired tests of two models, on the splits and seeds that they share."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from lockstep.results.run import TrialResult
from lockstep.results.summary.estimates import ALPHA, Estimate, estimate_mean
from lockstep_spec import Array

ROUND_OFF = 1e-12  # relative to a score


class PairedTest(NamedTuple):
    """The p-values for a difference and for equivalence, after Holm's correction."""

    p_different: float
    p_equivalent: float

    @property
    def kind(self) -> Literal["better", "equivalent", "can't tell"]:
        """Return the answer. For "better", the sign of the difference says which model is."""
        if self.p_equivalent < ALPHA:  # even if the difference is also significant
            return "equivalent"
        return "better" if self.p_different < ALPHA else "can't tell"


def paired_difference(
    first: Sequence[TrialResult], second: Sequence[TrialResult], score: str
) -> Estimate | None:
    """Return first minus second, or None if they share no trial or any trial lacks the score."""
    by_key = {result.pairing_key: result for result in second}
    pairs = [(a, by_key[a.pairing_key]) for a in first if a.pairing_key in by_key]
    if not pairs or not all(score in result.scores for result in (*first, *second)):
        return None
    shared = [a for a, _ in pairs]
    estimate = estimate_mean(shared, [a.scores[score] - b.scores[score] for a, b in pairs])
    if estimate.std_error <= ROUND_OFF * fmean(abs(result.scores[score]) for result in shared):
        # Accuracy moves by whole rows, so a few differences are often equal by chance. The models
        # count as the same only if all their other scores are equal too.
        if all(_all_scores_equal(a, b) for a, b in pairs):
            return estimate._replace(mean=0.0, std_error=0.0)
        return estimate._replace(std_error=math.nan)
    return estimate


def _all_scores_equal(a: TrialResult, b: TrialResult) -> bool:
    return all(math.isclose(a.scores[name], b.scores.get(name, math.nan)) for name in a.scores)


def paired_tests(differences: list[Estimate], margin: float, n_tests: int = 0) -> list[PairedTest]:
    """Test each difference. If they were picked from more comparisons, `n_tests` says how many."""
    n_tests = max(n_tests, len(differences))
    p_values = np.reshape([_p_values(difference, margin) for difference in differences], (-1, 2))
    different, equivalent = (holm(column, n_tests).tolist() for column in p_values.T)
    return list(map(PairedTest, different, equivalent))


def holm(p_values: Array, n_tests: int) -> Array:
    """Apply Holm's correction. Tests that are not given count as p = 1, which is conservative."""
    order, corrected = np.argsort(p_values), np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(p_values[order] * (n_tests - np.arange(len(order))))
    return np.minimum(corrected, 1)


def _p_values(difference: Estimate, margin: float) -> tuple[float, float]:
    """Return the p-values of the two-sided t-test and of the equivalence test (TOST)."""
    if not difference.has_interval:
        return 1.0, 1.0
    if difference.std_error == 0:  # the two are the same model
        return 1.0, 0.0
    absolute = difference._replace(mean=abs(difference.mean))
    return 2 * absolute.p_above(0), 1 - absolute.p_above(margin)
