"""What there is to tell about a job."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from lockstep.results.conventions import Convention
from lockstep.results.run import Run
from lockstep.verdict.overall import Comparison
from lockstep.verdict.types import Verdict


class JobError(NamedTuple):
    message: str
    status: int


@dataclass(frozen=True)
class JobOutcome:
    overrides: list[str]  # those that define the job
    config: dict[str, Any]
    asked: list[str]  # the implementations of this command
    job: str | None = None  # its key, unless it failed before it had one
    description: str = ""
    decisions: list[str] = field(default_factory=list)  # about a user's table
    runs: list[Run] = field(default_factory=list)  # all that were compared, earlier commands' too
    baselines: list[Run] = field(default_factory=list)
    trained: list[str] = field(default_factory=list)  # the rest of the runs had finished already
    comparison: Comparison | None = None  # None if nothing finished, or comparing failed
    notes: list[str] = field(default_factory=list)
    conventions: list[Convention] = field(default_factory=list)  # with mode=native
    problems: list[JobError] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict | None:
        return self.comparison.verdict if self.comparison else None

    @property
    def kind(self) -> str:
        """The verdict's, or "failed". A failure hides no disagreement."""
        kind = self.verdict.kind if self.verdict else "failed"
        return "failed" if self.problems and kind != "disagree" else kind

    @property
    def own_runs(self) -> list[Run]:
        return [run for run in self.runs if run.impl in self.asked]

    @property
    def skipped(self) -> bool:
        return not (self.trained or self.problems)

    @property
    def status(self) -> int:
        failed = bool(self.verdict and self.verdict.failed)
        return max([int(failed), *(problem.status for problem in self.problems)])


def should_rank(jobs: list[JobOutcome]) -> bool:
    """Whether these jobs ask which is better. One alone does with baselines, or natively."""
    if len(jobs) != 1:
        return bool(jobs)
    [job] = jobs
    native = job.config["mode"] == "native" and len(job.asked) > 1
    return bool(job.baselines) or (native and any(len(run.results) > 1 for run in job.runs))


def merge_outcomes(outcomes: list[JobOutcome]) -> list[JobOutcome]:
    """A sweep over `impl` has several outcomes for a job. Whichever ended last saw all their runs,
    and takes in the others."""
    by_job: dict[object, list[JobOutcome]] = {}
    for outcome in outcomes:
        kept = by_job.setdefault(outcome.job or object(), [])
        for other in list(kept):
            if _trainers(other) <= _trainers(outcome):
                outcome = _taking_in(outcome, other)
            elif _trainers(outcome) <= _trainers(other):
                outcome = _taking_in(other, outcome)
            else:
                continue
            kept.remove(other)
        kept.append(outcome)
    return [outcome for kept in by_job.values() for outcome in kept]


def _trainers(outcome: JobOutcome) -> set[tuple[str, str]]:
    return {(run.impl, run.metadata.target) for run in outcome.runs}


def _taking_in(outcome: JobOutcome, other: JobOutcome) -> JobOutcome:
    return replace(
        outcome,
        asked=list(dict.fromkeys(other.asked + outcome.asked)),
        baselines=outcome.baselines or other.baselines,
        trained=other.trained + outcome.trained,
        problems=other.problems + outcome.problems,
    )
