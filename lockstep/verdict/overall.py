"""One verdict on a job, from those on its trials. The worst decides."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from lockstep.core.text import join_with_and
from lockstep.training.trial import TrialId
from lockstep.verdict.recorded import WeightGaps
from lockstep.verdict.types import Verdict

WORST_FIRST = ("disagree", "failed", "diverged", "drift", "not compared", "agree")


@dataclass(frozen=True)
class TrialComparison:
    trial_id: TrialId = field(metadata={"alias": "place"})
    verdict: Verdict
    gaps: dict[str, WeightGaps]  # by implementation
    largest_gap: float  # between any two of them
    limits: dict[int, float]  # the largest gap that would agree, by step
    steps_per_epoch: int

    @property
    def gaps_to_first(self) -> dict[str, WeightGaps]:
        """The first's own gap, which is to the second, would add nothing to a figure."""
        return {name: found for name, found in list(self.gaps.items())[1:] if found.by_step}


@dataclass(frozen=True)
class Comparison:
    folder: Path
    runs: list[str]  # the names of their folders, which stand beside this one
    verdict: Verdict
    gallery: bool  # whether every figure was drawn
    trials: list[TrialComparison]
    importance: dict[str, float] | None  # of each column, if that was asked for

    @property
    def name(self) -> str:
        return f"{self.folder.parent.name}/{self.folder.name}"


def worst_trial(trials: list[TrialComparison]) -> TrialComparison:
    """The first with the worst verdict. The figures are of this one."""
    return min(trials, key=lambda trial: WORST_FIRST.index(trial.verdict.kind))


def overall_verdict(names: list[str], trials: list[TrialComparison]) -> Verdict:
    shown = worst_trial(trials)
    if len(trials) == 1 or shown.verdict.kind == "not compared":
        return shown.verdict
    if shown.verdict.kind == "agree":
        return Verdict(
            "agree",
            f"{join_with_and(names)} did the same computation in all {len(trials):,} trials. Their losses "
            "match at every step, and their weights differ by at most "
            f"{max(trial.largest_gap for trial in trials):.1e}.",
        )
    count = sum(trial.verdict.kind == shown.verdict.kind for trial in trials)
    where = f"in {count:,} of {len(trials):,} trials, first at {shown.trial_id}"
    return replace(shown.verdict, sentence=f"{where}: {shown.verdict.sentence}")


def count_verdicts(kinds: Iterable[str]) -> dict[str, int]:
    counts = Counter(kinds)
    return {kind: counts[kind] for kind in WORST_FIRST if kind in counts}
