"""Combining the verdicts on a job's trials into one. The worst one decides."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from lockstep.core.text import join_with_and
from lockstep.training.trial import TrialId
from lockstep.verdict.recorded import WeightGaps
from lockstep.verdict.types import Verdict

WORST_FIRST = ("disagree", "failed", "diverged", "drift", "not compared", "agree")
MAIN_FIGURE = "comparison.png"  # the one that every job with figures has


@dataclass(frozen=True)
class TrialComparison:
    """The verdict on one trial, and the weight gaps that its figures show."""

    trial_id: TrialId = field(metadata={"alias": "place"})
    verdict: Verdict
    gaps: dict[str, WeightGaps]  # by implementation
    largest_gap: float  # between any two of them
    limits: dict[int, float]  # the largest gap that still counts as `agree`, by step
    steps_per_epoch: int

    @property
    def gaps_to_first(self) -> dict[str, WeightGaps]:
        """Return the gaps of the other runs to the first. Its own would repeat the second's."""
        return {name: gaps for name, gaps in list(self.gaps.items())[1:] if gaps.by_step}


@dataclass(frozen=True)
class Comparison:
    """The stored comparison of a job's runs."""

    folder: Path
    runs: list[str]  # the names of their folders, which are next to this one
    verdict: Verdict
    gallery: bool  # whether every figure was drawn
    trials: list[TrialComparison]
    importance: dict[str, float] | None  # of each column, if that was asked for

    @property
    def name(self) -> str:
        return f"{self.folder.parent.name}/{self.folder.name}"

    @property
    def has_figures(self) -> bool:
        return (self.folder / MAIN_FIGURE).exists()


def worst_trial(trials: list[TrialComparison]) -> TrialComparison:
    """Return the first trial with the worst verdict, which is the one that the figures show."""
    return min(trials, key=lambda trial: WORST_FIRST.index(trial.verdict.kind))


def overall_verdict(names: list[str], trials: list[TrialComparison]) -> Verdict:
    """Return the verdict on a job, given its implementations and its trials."""
    worst = worst_trial(trials)
    if len(trials) == 1 or worst.verdict.kind == "not compared":
        return worst.verdict
    if worst.verdict.kind == "agree":
        gap = max(trial.largest_gap for trial in trials)
        return Verdict(
            "agree",
            f"{join_with_and(names)} did the same computation in all {len(trials):,} trials. Their "
            f"losses match at every step, and their weights differ by at most {gap:.1e}.",
        )
    count = sum(trial.verdict.kind == worst.verdict.kind for trial in trials)
    where = f"in {count:,} of {len(trials):,} trials, first at {worst.trial_id}"
    return replace(worst.verdict, sentence=f"{where}: {worst.verdict.sentence}")


def count_verdicts(kinds: Iterable[str]) -> dict[str, int]:
    """Return how often each verdict occurs, with the worst first."""
    counts = Counter(kinds)
    return {kind: counts[kind] for kind in WORST_FIRST if kind in counts}
