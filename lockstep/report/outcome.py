"""What there is to tell about a job. Small enough to keep for every job of a long sweep."""

from dataclasses import dataclass
from pathlib import Path

from lockstep.comparison.verdict import Verdict
from lockstep.errors import LockstepError
from lockstep.report.conventions import Convention


@dataclass(frozen=True)
class Outcome:
    job: str
    dataset: str
    overrides: list[str]
    description: str
    baseline: dict[str, float]
    measures: dict[str, dict[str, float]]  # scores and cost, by implementation
    trainers: dict[str, str]  # the class of each of them
    folders: list[Path]  # of their runs
    notes: list[str]
    conventions: list[Convention]  # with mode=native
    trained: list[str]  # the rest of the implementations ran earlier
    errors: list[LockstepError]
    verdict: Verdict | None  # None if no implementation finished, or comparing them failed
    figures: Path | None  # their folder
    sweep_figure: Path | None = None

    def covers(self, earlier: "Outcome") -> bool:
        """Whether this says all that an earlier outcome of the same command did."""
        return self.job == earlier.job and earlier.trainers.items() <= self.trainers.items()
