"""What a command says when its jobs have ended."""

import shlex
import sys

from lockstep.app.pipeline.command import CommandResult
from lockstep.app.program import program
from lockstep.reporting.terminal import (
    print_jobs,
    print_ranking,
    print_verdict_counts,
    relative_path,
)
from lockstep.reporting.text_tables import baseline_summary
from lockstep.reporting.tracking.store import StoreError
from lockstep.results.outcome import JobOutcome, merge_outcomes, should_rank
from lockstep.results.storage.models import member_folders
from lockstep.results.storage.unlogged import logging_failures
from lockstep.results.summary.ranking import rank_jobs

MAX_JOBS_NAMED = 5
LOGGED_LATER = "The finished runs are kept, and the next command or `ui` on that store logs them."
TRIED_AGAIN = (
    "The results folder has the training, and later commands and `ui` try to log it again."
)


def print_results(ending: CommandResult) -> int:
    """Return the exit status."""
    jobs = merge_outcomes(ending.outcomes)
    print_jobs(jobs)
    if should_rank(jobs):
        for table in rank_jobs(jobs):
            print_ranking(table)
            if len(jobs) == 1 and (answer := baseline_summary(table)):
                print(answer, end="\n\n")
    if len(jobs) > 1:
        print_verdict_counts(jobs)
    if skipped := sum(_was_done_before(outcome, ending) for outcome in ending.outcomes):
        total = ending.record.jobs
        print(f"Skipped {skipped:,} of {total:,} jobs as finished. rerun=true trains them again.")
    for figure in ending.figures:
        print(f"The jobs side by side: {relative_path(figure)}")
    if any(job.runs for job in jobs):
        folder = str(relative_path(ending.record.results))
        option = "" if folder == "results" else f" --results {shlex.quote(folder)}"
        if any(member_folders(run) for job in jobs for run in job.runs):
            run = "best" if len(jobs) > 1 else "latest"
            print(f"Predict with it: {program()} predict {run} FILE --out OUT.csv{option}")
        print(f"See it in MLflow: {program()} ui{option}")
        print(f"Or on one page: {program()} report{option}")
    sys.stdout.flush()

    unlogged = logging_failures(run.folder for job in jobs for run in job.own_runs + job.baselines)
    for message in [*_errors(ending, jobs), *(f"{each}\n{TRIED_AGAIN}" for each in unlogged)]:
        print(f"error: {message}", file=sys.stderr)
    statuses = [*(each.status for each in ending.errors), *(job.status for job in jobs)]
    return max([int(bool(unlogged)), *statuses])


def _was_done_before(outcome: JobOutcome, ending: CommandResult) -> bool:
    """A search may also skip a job because it has proposed it twice."""
    commands = {run.metadata.command for run in outcome.own_runs}
    return outcome.skipped and ending.record.name not in commands


def _errors(ending: CommandResult, jobs: list[JobOutcome]) -> list[str]:
    """Each once, with the jobs that had it."""
    where: dict[str, list[str]] = {}
    for job in jobs:
        for problem in job.problems:
            where.setdefault(problem.message, []).append(" ".join(job.overrides))
    messages = []
    for message, names in where.items():
        if len(jobs) > 1:
            more = len(names) - MAX_JOBS_NAMED
            message += f"\nIn {'; '.join(names[:MAX_JOBS_NAMED])}"
            message += f"; and {more:,} more" if more > 0 else ""
        messages.append(message)
    for error in ending.errors:
        messages.append(f"{error}\n{LOGGED_LATER}" if isinstance(error, StoreError) else str(error))
    if (missing := ending.record.jobs - len(ending.outcomes)) and ending.record.jobs > 1:
        messages.append(
            f"{missing:,} of the jobs have not ended. The same command goes on with them."
        )
    return list(dict.fromkeys(messages))
