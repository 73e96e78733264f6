"""Comparing models on the splits and seeds that they share."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from lockstep.results.run import TrialResult
from lockstep.results.summary.estimates import ALPHA, Estimate, estimate, is_one_split
from lockstep_spec import Array

ROUND_OFF = 1e-12  # of a score


class Difference(NamedTuple):
    """One model's score less another's."""

    estimate: Estimate
    on_one_split: bool


class PairedTest(NamedTuple):
    p_different: float  # both after Holm's correction
    p_equivalent: float

    @property
    def kind(self) -> Literal["better", "equivalent", "can't tell"]:
        """A difference that is real, but surely within the margin, is "equivalent". Which model
        is the better one, the sign of the difference says."""
        if self.p_equivalent < ALPHA:
            return "equivalent"
        return "better" if self.p_different < ALPHA else "can't tell"


def difference(
    ours: Sequence[TrialResult], theirs: Sequence[TrialResult], measure: str
) -> Difference | None:
    """None if they share no trial, or if either has a trial without the measure."""
    if not all(measure in result.scores for result in (*ours, *theirs)):
        return None
    other = {result.pairing_key: result for result in theirs}
    pairs = [(a, other[a.pairing_key]) for a in ours if a.pairing_key in other]
    if not pairs:
        return None
    shared = [a for a, _ in pairs]
    found = estimate(shared, [a.scores[measure] - b.scores[measure] for a, b in pairs])
    if found.error <= ROUND_OFF * fmean(abs(result.scores[measure]) for result in shared):
        # Accuracy moves by whole rows, so that a few differences are often equal by chance.
        same = all(_score_the_same(*pair) for pair in pairs)
        found = found._replace(mean=0.0, error=0.0) if same else found._replace(error=math.nan)
    return Difference(found, is_one_split(shared))


def _score_the_same(a: TrialResult, b: TrialResult) -> bool:
    """In every score, the loss among them."""
    return all(
        math.isclose(value, b.scores.get(name, math.nan)) for name, value in a.scores.items()
    )


def paired_tests(differences: list[Estimate], margin: float, family: int = 0) -> list[PairedTest]:
    """The family is how many comparisons these were chosen from, if more than there are here."""
    p_values = np.reshape([_p_values(each, margin) for each in differences], (-1, 2))
    different, equivalent = (holm(each, max(family, len(each))).tolist() for each in p_values.T)
    return list(map(PairedTest, different, equivalent))


def holm(p_values: Array, family: int) -> Array:
    """The rest of the family count as having no evidence at all, which errs on the safe side."""
    order, corrected = np.argsort(p_values), np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(p_values[order] * (family - np.arange(len(order))))
    return np.minimum(corrected, 1)


def _p_values(found: Estimate, margin: float) -> tuple[float, float]:
    """Of the two-sided t-test, and of the two one-sided tests for equivalence."""
    if not found.has_interval:
        return 1.0, 1.0
    if found.error == 0:  # the two are the same model
        return 1.0, 0.0
    gap = found._replace(mean=abs(found.mean))
    return 2 * gap.p_above(0), 1 - gap.p_above(margin)
