"""The results, on standard output."""

from collections.abc import Collection
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from lockstep.core.text import join_with_and
from lockstep.reporting import text_tables
from lockstep.reporting.text_tables import TextTable
from lockstep.results.outcome import JobOutcome
from lockstep.results.run import Run
from lockstep.results.summary.ranking import Ranking
from lockstep.verdict.overall import count_verdicts, worst_trial

COLORS = {"agree": "green", "drift": "yellow", "disagree": "red", "diverged": "red"}
MAX_JOBS_IN_FULL = 10
MAX_COLUMNS = 10


def print_jobs(outcomes: list[JobOutcome]) -> None:
    """Of a large sweep, only those whose verdict is a failure."""
    for outcome in outcomes:
        failed = outcome.verdict and outcome.verdict.failed
        if outcome.runs and (len(outcomes) <= MAX_JOBS_IN_FULL or failed):
            _print_job(outcome, outcome.baselines if len(outcomes) == 1 else [])
            print()


def print_ranking(table: Ranking) -> None:
    console().print(table.title, style="bold")
    print_text_table(text_tables.ranking_table(table))
    if notes := list(text_tables.ranking_notes(table)):
        print(*notes, "", sep="\n")


def print_verdict_counts(outcomes: list[JobOutcome]) -> None:
    counts = count_verdicts(outcome.kind for outcome in outcomes)
    print("Verdicts:", ", ".join(f"{count:,} {kind}" for kind, count in counts.items()) + ".")


def relative_path(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _print_job(outcome: JobOutcome, baselines: list[Run]) -> None:
    if outcome.overrides:
        console().print(" ".join(outcome.overrides), style="bold")
    console().print(outcome.description)
    print_text_table(text_tables.scores_table(outcome, baselines, with_times=True))
    if outcome.conventions:
        print_text_table(text_tables.conventions_table(outcome))
    for line in text_tables.interval_notes(outcome):
        print(f"{line} Times are sums.")
    for note in outcome.notes:
        print(note)
    if outcome.comparison and (growth := outcome.comparison.importance):
        print_text_table(text_tables.importance_table(growth, MAX_COLUMNS))
    if earlier := [run.impl for run in outcome.runs if run.impl not in outcome.trained]:
        console().print(f"From an earlier command with the same job: {join_with_and(earlier)}.")
    if comparison := outcome.comparison:
        print_verdict(comparison.verdict.kind, comparison.verdict.sentence)
        of = f", of {worst_trial(comparison.trials).trial_id}" if len(comparison.trials) > 1 else ""
        console().print(f"Figures{of}: {relative_path(comparison.folder)}")


def print_verdict(kind: str, sentence: str) -> None:
    console().print(Text.assemble((kind, f"bold {COLORS.get(kind, '')}"), f": {sentence}"))


def print_text_table(
    found: TextTable, numbers: Collection[str] = text_tables.NUMERIC_HEADINGS
) -> None:
    grid = Grid(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in found.headings:
        grid.add_column(Text(heading), justify="right" if heading in numbers else "left")
    for row in found.rows:
        grid.add_row(*row)
    console(width=10_000).print(grid)  # so that a narrow terminal cuts off no digit


def console(width: int | None = None) -> Console:
    # Soft wrapping leaves lines whole, so that paths can be copied and output can be searched.
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True, width=width)
