"""Printing a command's results, follow-up commands and errors once its jobs have ended."""

import sys

from lockstep.app.pipeline.command import CommandResult
from lockstep.app.program import program
from lockstep.errors import StoreError
from lockstep.reporting.terminal import (
    print_figures_of_sweep,
    print_jobs,
    print_ranking,
    print_verdict_counts,
    relative_path,
)
from lockstep.results.outcome import JobOutcome, merge_outcomes, should_rank
from lockstep.results.storage.models import member_folders
from lockstep.results.storage.unlogged import logging_failures
from lockstep.results.summary.ranking import rank_jobs

MAX_JOBS_NAMED = 5
WILL_RETRY = "Finished runs are kept. The next training command or `ui` tries to log them again."


def print_results(result: CommandResult) -> int:
    """Print the results and any errors, and return the exit status."""
    jobs, record = merge_outcomes(result.outcomes), result.record
    print_jobs(jobs)
    if should_rank(jobs):
        for ranking in rank_jobs(jobs):
            print_ranking(ranking)
    if len(jobs) > 1:
        print_verdict_counts(jobs)
    skipped = [job for job in result.outcomes if job.skipped]
    earlier = sum(
        all(r.metadata.command != record.name for r in job.requested_runs) for job in skipped
    )
    if earlier:
        counts = f"{earlier:,} of {record.jobs:,} jobs"
        print(f"Skipped {counts} that had already finished. To retrain them, add rerun=true.")
    if repeats := len(skipped) - earlier:  # a search's, or jobs that differ only in their labels
        print(f"{repeats:,} of {record.jobs:,} jobs repeated an earlier job, and share its runs.")
    print_figures_of_sweep(jobs)
    for figure in result.figures:
        print(f"Learning curves of the sweep: {relative_path(figure)}")
    if any(job.runs for job in jobs):
        folder = str(relative_path(record.results))
        option = [] if folder == "results" else ["--results", folder]
        if any(member_folders(run) for job in jobs for run in job.runs):
            predict = ["predict", "best" if len(jobs) > 1 else "latest", "FILE", "--out", "OUT.csv"]
            print(f"To predict on a new file: {program(*predict, *option)}")
        print(f"To browse the runs in MLflow: {program('ui', *option)}")
        print(f"To write an HTML report: {program('report', *option)}")
    sys.stdout.flush()

    unlogged = logging_failures(
        run.folder for job in jobs for run in job.requested_runs + job.baselines
    )
    for message in _error_messages(result, jobs) + [f"{text}\n{WILL_RETRY}" for text in unlogged]:
        print(f"error: {message}", file=sys.stderr)
    statuses = [error.status for error in result.errors] + [job.status for job in jobs]
    return max([1 if unlogged else 0, *statuses])


def _error_messages(result: CommandResult, jobs: list[JobOutcome]) -> list[str]:
    """Return each distinct error once, naming the jobs of a sweep in which it occurred."""
    jobs_by_error: dict[str, list[str]] = {}
    for job in jobs:
        for problem in job.problems:
            jobs_by_error.setdefault(problem.message, []).append(" ".join(job.overrides))
    messages = []
    for message, names in jobs_by_error.items():
        if len(jobs) > 1:
            more = len(names) - MAX_JOBS_NAMED
            message += f"\nIn the jobs with: {'; '.join(names[:MAX_JOBS_NAMED])}"
            message += f"; and {more:,} more" if more > 0 else ""
        messages.append(message)
    for error in result.errors:
        messages.append(f"{error}\n{WILL_RETRY}" if isinstance(error, StoreError) else str(error))
    if (left := result.record.jobs - len(result.outcomes)) and result.record.jobs > 1:
        messages.append(f"{left:,} of the jobs have not ended. To resume, run the command again.")
    return list(dict.fromkeys(messages))
