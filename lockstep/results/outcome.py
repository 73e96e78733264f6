"""The outcome of a job: its runs, its verdict and its errors."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from lockstep.core.metrics import Metric, resolve_metric
from lockstep.results.conventions import Convention
from lockstep.results.run import Run
from lockstep.verdict.overall import Comparison
from lockstep.verdict.types import Verdict


class JobError(NamedTuple):
    message: str
    status: int  # the exit status


class DatasetSettings(NamedTuple):
    """The settings that say what a job predicts. In a refused job, any of them may be None."""

    name: str
    target: str
    task: str
    path: str | None  # of the user's file


@dataclass(frozen=True)
class JobOutcome:
    """Everything that the terminal and the report show about one job."""

    overrides: list[str]  # those that define the job
    config: dict[str, Any]  # not a Config, since it may be invalid or in an older format
    asked: list[str]  # the implementations that this command requested
    job: str | None = None  # the job's key, or None if it failed before it had one
    description: str = ""
    decisions: list[str] = field(default_factory=list)  # what was inferred from the user's table
    runs: list[Run] = field(default_factory=list)  # all that were compared, earlier commands' too
    baselines: list[Run] = field(default_factory=list)
    trained: list[str] = field(default_factory=list)  # implementations that this command trained
    comparison: Comparison | None = None  # None if nothing finished, or comparing failed
    notes: list[str] = field(default_factory=list)
    conventions: list[Convention] = field(default_factory=list)  # with mode=native
    problems: list[JobError] = field(default_factory=list)

    @property
    def dataset(self) -> DatasetSettings:
        return DatasetSettings(*map(self.config["dataset"].get, DatasetSettings._fields))

    @property
    def is_native(self) -> bool:
        return self.config["mode"] == "native"

    @property
    def wants_figures(self) -> bool:
        return bool(self.config["figures"])

    @property
    def compare_metric(self) -> Metric:
        return resolve_metric(self.config["compare"]["metric"], self.dataset.task)

    @property
    def compare_margin(self) -> float:
        return self.config["compare"]["margin"]

    @property
    def verdict(self) -> Verdict | None:
        return self.comparison.verdict if self.comparison else None

    @property
    def kind(self) -> str:
        """Return the verdict's kind, or "failed" after an error. "disagree" outranks errors."""
        kind = self.verdict.kind if self.verdict else "failed"
        return "failed" if self.problems and kind != "disagree" else kind

    @property
    def requested_runs(self) -> list[Run]:
        return [run for run in self.runs if run.impl in self.asked]

    @property
    def skipped(self) -> bool:
        return not (self.trained or self.problems)

    @property
    def status(self) -> int:
        """Return the exit status: the highest of the verdict's and the errors'."""
        failed = bool(self.verdict and self.verdict.failed)
        return max([int(failed), *(problem.status for problem in self.problems)])


def should_rank(jobs: list[JobOutcome]) -> bool:
    """Return whether there are several jobs, baselines, or native runs of several trials."""
    if len(jobs) != 1:
        return bool(jobs)
    [job] = jobs
    several_native = job.is_native and len(job.asked) > 1
    return bool(job.baselines) or (several_native and any(len(run.results) > 1 for run in job.runs))


def merge_outcomes(outcomes: list[JobOutcome]) -> list[JobOutcome]:
    """Merge the outcomes that a sweep over `impl` leaves for the same job.

    The outcome that ended last has all the runs, so the others are merged into it.
    """
    by_job: dict[object, list[JobOutcome]] = {}
    for outcome in outcomes:
        kept = by_job.setdefault(outcome.job or object(), [])
        for other in list(kept):
            if _trainers(other) <= _trainers(outcome):
                outcome = _merged(outcome, other)
            elif _trainers(outcome) <= _trainers(other):
                outcome = _merged(other, outcome)
            else:
                continue
            kept.remove(other)
        kept.append(outcome)
    return [outcome for kept in by_job.values() for outcome in kept]


def _trainers(outcome: JobOutcome) -> set[tuple[str, str]]:
    return {(run.impl, run.metadata.target) for run in outcome.runs}


def _merged(outcome: JobOutcome, other: JobOutcome) -> JobOutcome:
    """Return `outcome`, with the requests, training and errors of `other` added to its own."""
    return replace(
        outcome,
        asked=list(dict.fromkeys(other.asked + outcome.asked)),
        baselines=outcome.baselines or other.baselines,
        trained=other.trained + outcome.trained,
        problems=other.problems + outcome.problems,
    )
