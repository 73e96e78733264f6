"""Ranking a command's jobs on their validation scores, and comparing them on their test scores."""

import math
from dataclasses import dataclass, replace

from lockstep.core.metrics import Metric
from lockstep.core.text import join_with_and
from lockstep.results.outcome import DatasetSettings, JobOutcome
from lockstep.results.run import TrialResult
from lockstep.results.summary.entries import (
    SEED_KEYS,
    Entry,
    collect_entries,
    group_agreeing,
    pool_seeds,
    varied_keys,
)
from lockstep.results.summary.estimates import Estimate, estimate_metric
from lockstep.results.summary.paired import PairedTest, paired_difference, paired_tests


@dataclass(frozen=True)
class RankedRow:
    entries: list[Entry]  # they all have the same scores
    validation: Estimate | None
    test: Estimate | None
    number: int = 0  # the rank, from 1
    difference: Estimate | None = None  # this row's test score minus the reference's
    answer: PairedTest | None = None

    @property
    def entry(self) -> Entry:
        return self.entries[0]

    @property
    def results(self) -> list[TrialResult]:
        return self.entry.results


@dataclass(frozen=True)
class Ranking:
    """The networks and baselines on one data set, best first."""

    dataset: str
    metric: Metric
    keys: list[str]  # the config keys that varied
    rows: list[RankedRow]
    pooled_over: list[str]  # the seed keys that each row is a mean over
    reference: RankedRow | None = None  # the best-ranked network, if rows are compared with it
    margin: float = 0.0  # for "equivalent", in the metric's units
    n_tests: int = 0  # the number of comparisons in Holm's correction

    @property
    def title(self) -> str:
        means = f", means over {join_with_and(self.pooled_over)}" if self.pooled_over else ""
        if any(row.validation for row in self.rows):
            return f"{self.dataset}{means}, ranked by validation {self.metric.title}"
        return f"{self.dataset}{means}, not ranked: there is no validation {self.metric.title}"


def rank_jobs(outcomes: list[JobOutcome]) -> list[Ranking]:
    """Return a ranking for each data set, and if seeds were swept, another of their means."""
    by_dataset: dict[DatasetSettings, list[JobOutcome]] = {}
    for job in outcomes:
        by_dataset.setdefault(job.dataset, []).append(job)
    by_dataset = {key: jobs for key, jobs in by_dataset.items() if any(job.runs for job in jobs)}
    rankings = []
    for (name, target, task, path), jobs in by_dataset.items():
        is_ambiguous = sum(other.name == name for other in by_dataset) > 1
        title = f"{path or name} ({target}, {task})" if is_ambiguous else name
        first = next(job for job in jobs if job.runs)
        versions = _group_by_file_hash(jobs) if path else {"": jobs}
        for sha256, version_jobs in versions.items():
            heading = f"{title}, version {sha256[:8]} of the file" if len(versions) > 1 else title
            entries = collect_entries(version_jobs)
            ranking = _rank(heading, entries, first.compare_metric, pooled_over=[])
            if seed_keys := [key for key in ranking.keys if key in SEED_KEYS]:
                rankings.append(ranking)  # not compared, since the best of several seeds is luck
                ranking = _rank(heading, pool_seeds(entries), first.compare_metric, seed_keys)
            rankings.append(_compare_with_best(ranking, first.compare_margin))
    return rankings


def _group_by_file_hash(jobs: list[JobOutcome]) -> dict[str, list[JobOutcome]]:
    """Group jobs by the version of the file that they read, which can vary in format 1."""
    hashes = [
        next((run.metadata.data_sha256 for run in job.runs + job.baselines), None) for job in jobs
    ]
    first = next(filter(None, hashes))  # a job without a run goes with this version
    versions: dict[str, list[JobOutcome]] = {}
    for job, sha256 in zip(jobs, hashes, strict=True):
        versions.setdefault(sha256 or first, []).append(job)
    return versions


def _rank(dataset: str, entries: list[Entry], metric: Metric, pooled_over: list[str]) -> Ranking:
    """Sort the entries by validation score. Ties go to the lower validation loss."""

    def sort_key(row: RankedRow) -> tuple[float, float]:
        if not row.validation:
            return math.inf, math.inf
        loss = estimate_metric(row.results, "validation_loss")
        # Rounded, so that round-off in the mean can't break a tie.
        return -metric.sign * float(f"{row.validation.mean:.12g}"), loss.mean if loss else math.inf

    rows = []
    for group in group_agreeing(entries):
        validation = estimate_metric(group[0].results, f"validation_{metric.name}")
        test = estimate_metric(group[0].results, f"test_{metric.name}")
        rows.append(RankedRow(group, validation, test))
    rows = [replace(row, number=n) for n, row in enumerate(sorted(rows, key=sort_key), 1)]
    return Ranking(dataset, metric, varied_keys(entries), rows, pooled_over)


def _compare_with_best(ranking: Ranking, margin: float) -> Ranking:
    """Add to each row a paired test of its test score against the best-ranked network's."""
    tested = [row for row in ranking.rows if row.test]
    networks = [row for row in tested if not row.entry.is_baseline]
    if not networks or len(tested) == 1:
        return ranking
    reference, score = networks[0], f"test_{ranking.metric.name}"
    if reference.test and not ranking.metric.higher_is_better:
        margin *= reference.test.mean  # for a loss or an error, the margin is relative
    # Any network might have come first, so every pair with a network in it counts.
    n_tests = math.comb(len(tested), 2) - math.comb(len(tested) - len(networks), 2)
    differences = {
        row.number: difference
        for row in tested
        if row is not reference
        if (difference := paired_difference(row.results, reference.results, score))
    }
    tests = paired_tests(list(differences.values()), margin, n_tests)
    answers = dict(zip(differences, tests, strict=True))
    rows = [
        replace(row, difference=differences.get(row.number), answer=answers.get(row.number))
        for row in ranking.rows
    ]
    return replace(ranking, rows=rows, reference=reference, margin=margin, n_tests=n_tests)
