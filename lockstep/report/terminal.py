"""The results, on standard output."""

from collections.abc import Collection
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from lockstep.comparison.overall import shown_trial, tally
from lockstep.comparison.verdict import listed
from lockstep.report import cells
from lockstep.report.cells import Cells
from lockstep.report.outcome import Outcome
from lockstep.runs.run import Run
from lockstep.summary.tables import Table

COLORS = {"agree": "green", "drift": "yellow", "disagree": "red", "diverged": "red"}
MOST_JOBS_IN_FULL = 10
MOST_COLUMNS = 10


def print_jobs(outcomes: list[Outcome]) -> None:
    """Of a large sweep, only those whose verdict is a failure."""
    for outcome in outcomes:
        failed = outcome.verdict and outcome.verdict.failed
        if outcome.runs and (len(outcomes) <= MOST_JOBS_IN_FULL or failed):
            _print_job(outcome, outcome.baselines if len(outcomes) == 1 else [])
            print()


def print_table(table: Table) -> None:
    console().print(table.title, style="bold")
    print_cells(cells.ranking(table))
    if notes := list(cells.about_ranking(table)):
        print(*notes, "", sep="\n")


def print_tally(outcomes: list[Outcome]) -> None:
    counts = tally(outcome.kind for outcome in outcomes)
    print("Verdicts:", ", ".join(f"{count:,} {kind}" for kind, count in counts.items()) + ".")


def shortened(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _print_job(outcome: Outcome, baselines: list[Run]) -> None:
    if outcome.overrides:
        console().print(" ".join(outcome.overrides), style="bold")
    console().print(outcome.description)
    print_cells(cells.scores(outcome, baselines, with_times=True))
    if outcome.conventions:
        print_cells(cells.conventions(outcome))
    for line in cells.about_intervals(outcome):
        print(f"{line} Times are sums.")
    for note in outcome.notes:
        print(note)
    if outcome.comparison and (growth := outcome.comparison.importance):
        print_cells(cells.importance(growth, MOST_COLUMNS))
    if earlier := [run.impl for run in outcome.runs if run.impl not in outcome.trained]:
        console().print(f"From an earlier command with the same job: {listed(earlier)}.")
    if comparison := outcome.comparison:
        print_verdict(comparison.verdict.kind, comparison.verdict.sentence)
        of = f", of {shown_trial(comparison.trials).place}" if len(comparison.trials) > 1 else ""
        console().print(f"Figures{of}: {shortened(comparison.folder)}")


def print_verdict(kind: str, sentence: str) -> None:
    console().print(Text.assemble((kind, f"bold {COLORS.get(kind, '')}"), f": {sentence}"))


def print_cells(found: Cells, numbers: Collection[str] = cells.NUMBERS) -> None:
    grid = Grid(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in found.headings:
        grid.add_column(Text(heading), justify="right" if heading in numbers else "left")
    for row in found.rows:
        grid.add_row(*row)
    console(width=10_000).print(grid)  # so that a narrow terminal cuts off no digit


def console(width: int | None = None) -> Console:
    # Soft wrapping leaves lines whole, so that paths can be copied and output can be searched.
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True, width=width)
