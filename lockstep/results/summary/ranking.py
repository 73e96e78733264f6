"""The summary of a command: for each data set, its entries ranked on their validation scores."""

import math
from dataclasses import dataclass, replace

from lockstep.core.metrics import Metric, metric_for
from lockstep.core.text import join_with_and
from lockstep.results.outcome import JobOutcome
from lockstep.results.run import TrialResult
from lockstep.results.summary.entries import (
    SEED_KEYS,
    Entry,
    agreeing,
    entries_of,
    pooled,
    varied_keys,
)
from lockstep.results.summary.estimates import Estimate, estimate_of
from lockstep.results.summary.paired import Difference, PairedTest, difference, paired_tests


@dataclass(frozen=True)
class RankedRow:
    entries: list[Entry]  # with the same scores
    validation: Estimate | None
    test: Estimate | None
    number: int = 0  # from 1
    difference: Difference | None = None  # this row's test score, less the reference's
    answer: PairedTest | None = None

    @property
    def entry(self) -> Entry:
        return self.entries[0]

    @property
    def results(self) -> list[TrialResult]:
        return self.entry.results


@dataclass(frozen=True)
class Ranking:
    dataset: str
    metric: Metric
    keys: list[str]  # those that varied
    rows: list[RankedRow]
    pooled_over: list[str]  # the keys over which its rows are means
    reference: RankedRow | None = None  # the first network, if the other rows are compared with it
    margin: float = 0.0  # in the metric's units
    family: int = 0  # how many comparisons Holm's correction allows for

    @property
    def title(self) -> str:
        means = f", means over {join_with_and(self.pooled_over)}" if self.pooled_over else ""
        if any(row.validation for row in self.rows):
            return f"{self.dataset}{means}, ranked on validation {self.metric.title}"
        return f"{self.dataset}{means}, not ranked: there is no validation {self.metric.title}"


def rank_jobs(outcomes: list[JobOutcome]) -> list[Ranking]:
    by_target: dict[tuple[str, ...], list[JobOutcome]] = {}
    for outcome in outcomes:
        key = tuple(
            outcome.config["dataset"].get(each) for each in ("name", "target", "task", "path")
        )
        by_target.setdefault(key, []).append(outcome)
    by_target = {key: jobs for key, jobs in by_target.items() if any(job.runs for job in jobs)}
    tables = []
    for (name, target, task, path), jobs in by_target.items():
        several = sum(other[0] == name for other in by_target) > 1
        title = f"{path or name} ({target}, {task})" if several else name
        compare = next(job for job in jobs if job.runs).config["compare"]
        metric = metric_for(compare["metric"], task)
        versions = _by_version(jobs) if path else {"": jobs}
        for sha256, same in versions.items():
            heading = f"{title}, version {sha256[:8]} of the file" if len(versions) > 1 else title
            tables += _tables(heading, entries_of(same), metric, compare["margin"])
    return tables


def _by_version(jobs: list[JobOutcome]) -> dict[str, list[JobOutcome]]:
    """Group jobs by their file's hash, since a sweep stored in format 1 may have read several
    versions. A job that has no run goes with the first version."""
    hashes = [
        next((run.metadata.data_sha256 for run in job.runs + job.baselines), None) for job in jobs
    ]
    first = next(filter(None, hashes))
    versions: dict[str, list[JobOutcome]] = {}
    for job, sha256 in zip(jobs, hashes, strict=True):
        versions.setdefault(sha256 or first, []).append(job)
    return versions


def _tables(dataset: str, entries: list[Entry], metric: Metric, margin: float) -> list[Ranking]:
    """The jobs, and then, if they differ in their seeds, the means over those. It is the means
    that are compared: the best of several seeds is luck."""
    jobs = _ranked(dataset, entries, metric, [])
    if not (seeds := [key for key in jobs.keys if key in SEED_KEYS]):
        return [_compared(jobs, margin)]
    return [jobs, _compared(_ranked(dataset, pooled(entries), metric, seeds), margin)]


def _ranked(dataset: str, entries: list[Entry], metric: Metric, pooled_over: list[str]) -> Ranking:
    def standing(row: RankedRow) -> tuple[float, float]:
        if not row.validation:
            return math.inf, math.inf
        loss = estimate_of(row.results, "validation_loss")
        # Rounded, so that it is the loss that breaks a tie, and not the order of a sum.
        return -metric.sign * float(f"{row.validation.mean:.12g}"), loss.mean if loss else math.inf

    def mean(group: list[Entry], part: str) -> Estimate | None:
        return estimate_of(group[0].results, f"{part}_{metric.name}")

    rows = [
        RankedRow(each, mean(each, "validation"), mean(each, "test")) for each in agreeing(entries)
    ]
    rows = [replace(row, number=n) for n, row in enumerate(sorted(rows, key=standing), 1)]
    return Ranking(dataset, metric, varied_keys(entries), rows, pooled_over)


def _compared(table: Ranking, margin: float) -> Ranking:
    scored = [row for row in table.rows if row.test]
    networks = [row for row in scored if not row.entry.is_baseline]
    if not networks or len(scored) == 1:
        return table
    reference, metric = networks[0], table.metric
    if reference.test and not metric.higher_is_better:
        margin *= reference.test.mean
    # Any network might have come first, so every pair that has one counts.
    family = math.comb(len(scored), 2) - math.comb(len(scored) - len(networks), 2)
    differences = {
        row.number: found
        for row in scored
        if row is not reference
        if (found := difference(row.results, reference.results, f"test_{metric.name}"))
    }
    estimates = [each.estimate for each in differences.values()]
    answered = dict(zip(differences, paired_tests(estimates, margin, family), strict=True))
    rows = [
        replace(row, difference=differences.get(row.number), answer=answered.get(row.number))
        for row in table.rows
    ]
    return replace(table, rows=rows, reference=reference, margin=margin, family=family)
