"""Printing results in the terminal."""

from collections.abc import Collection
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from lockstep.core.text import join_with_and
from lockstep.reporting import ranking_text, text_tables
from lockstep.reporting.text_tables import NUMERIC_HEADINGS, TextTable
from lockstep.results.outcome import JobOutcome
from lockstep.results.run import Run
from lockstep.results.summary.ranking import Ranking
from lockstep.verdict.overall import count_verdicts, worst_trial

# The terminal's own colours, which suit its background.
COLORS = {"agree": "green", "drift": "yellow", "disagree": "red", "diverged": "red"}
MAX_JOBS_IN_FULL = 10
MAX_COLUMNS = 10


def print_jobs(jobs: list[JobOutcome]) -> None:
    """Print each job's scores and verdict, or in a large sweep, only those with a bad verdict."""
    for job in jobs:
        failed = job.verdict and job.verdict.failed
        if job.runs and (len(jobs) <= MAX_JOBS_IN_FULL or failed):
            _print_job(job, job.baselines if len(jobs) == 1 else [])
            print()


def print_ranking(ranking: Ranking) -> None:
    make_console().print(ranking.title, style="bold")
    print_text_table(ranking_text.ranking_table(ranking))
    if ranking.reference:
        make_console().print(ranking_text.headline(ranking), style="bold")
    if notes := list(ranking_text.ranking_notes(ranking)):
        print(*notes, "", sep="\n")


def print_verdict_counts(jobs: list[JobOutcome]) -> None:
    counts = count_verdicts(job.kind for job in jobs)
    print("Verdicts:", ", ".join(f"{count:,} {kind}" for kind, count in counts.items()) + ".")


def print_figures_of_sweep(jobs: list[JobOutcome]) -> None:
    """Say how to get the figures that a sweep has left out, and where to find those that it has."""
    comparisons = {" ".join(job.overrides): job.comparison for job in jobs if job.comparison}
    drawn = {name: each.folder for name, each in comparisons.items() if each.has_figures}
    if len(jobs) > 1 and len(drawn) < len(comparisons):
        if len(jobs) > MAX_JOBS_IN_FULL:
            for name, folder in list(drawn.items())[:MAX_JOBS_IN_FULL]:
                print(f"Figures of {name}: {relative_path(folder)}")
        print("To draw the figures of every job, run the sweep again with figures=all.")


def relative_path(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _print_job(job: JobOutcome, baselines: list[Run]) -> None:
    if job.overrides:
        make_console().print(" ".join(job.overrides), style="bold")
    make_console().print(job.description)
    print_text_table(text_tables.scores_table(job, baselines, with_times=True))
    totals = " Times are totals." if len(job.runs[0].results) > 1 else ""
    print(text_tables.scores_note(job) + totals, *job.notes, sep="\n")
    if job.conventions:
        print_text_table(text_tables.conventions_table(job))
    if job.comparison and job.comparison.importance:
        print_text_table(text_tables.importance_table(job.comparison.importance, MAX_COLUMNS))
    if reused := [run.impl for run in job.runs if run.impl not in job.trained]:
        make_console().print(f"Reused from an earlier command: {join_with_and(reused)}.")
    if comparison := job.comparison:
        print_verdict(comparison.verdict.kind, comparison.verdict.sentence)
        if comparison.has_figures:
            trials = comparison.trials
            which = f" for {worst_trial(trials).trial_id}" if len(trials) > 1 else ""
            make_console().print(f"Figures{which}: {relative_path(comparison.folder)}")


def print_verdict(kind: str, sentence: str) -> None:
    make_console().print(Text.assemble((kind, f"bold {COLORS.get(kind, '')}"), f": {sentence}"))


def print_text_table(table: TextTable, numbers: Collection[str] = NUMERIC_HEADINGS) -> None:
    """Print a table. The columns whose headings are in `numbers` are right-aligned."""
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in table.headings:
        grid.add_column(Text(heading), justify="right" if heading in numbers else "left")
    for row in table.rows:
        grid.add_row(*row)
    make_console(width=10_000).print(grid)  # so that a narrow terminal cuts off no digit


def make_console(width: int | None = None) -> Console:
    # Soft wrapping leaves lines whole, so that paths can be copied and output can be searched.
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True, width=width)
