"""A progress bar on standard error while working, then the results on standard output."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from lockstep.comparison.verdict import listed
from lockstep.report.conventions import Convention
from lockstep.report.outcome import Outcome

COLUMNS = {
    "test_accuracy": ("accuracy", "{:.2%}"),
    "test_auc": ("AUC", "{:.4f}"),
    "test_rmse": ("RMSE", "{:.5g}"),
    "test_r2": ("R2", "{:.4f}"),
    "test_loss": ("loss", "{:.4g}"),
    "time_import_s": ("import", "{:.2f}s"),
    "time_compile_s": ("compile", "{:.2f}s"),
    "time_train_s": ("train", "{:.2f}s"),
}
COLORS = {"agree": "green", "drift": "yellow", "disagree": "red", "diverged": "red"}


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the share that is done. Shows nothing outside a terminal."""
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
    bar = Progress(
        *columns,
        TimeElapsedColumn(),
        console=console,
        transient=True,
        refresh_per_second=5,
        disable=not console.is_interactive,
    )
    task = bar.add_task(label, total=None)
    with bar:
        yield lambda share: bar.update(task, completed=share, total=1)


def print_outcome(outcome: Outcome, trained_now: set[str]) -> None:
    # Soft wrapping leaves lines whole, so that paths can be copied and output can be searched.
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    if outcome.overrides:
        console.print(" ".join(outcome.overrides), style="bold")
    console.print(outcome.description)
    tables = Console(width=max(console.width, 80), markup=False, highlight=False, emoji=False)
    tables.print(_scores(outcome))
    if outcome.conventions:
        tables.print(_conventions(outcome.conventions))
    for note in outcome.notes:
        console.print(note)
    if earlier := [name for name in outcome.measures if name not in trained_now]:
        console.print(f"From an earlier command with the same job: {listed(earlier)}.")
    if verdict := outcome.verdict:
        style = f"bold {COLORS.get(verdict.kind, '')}"
        console.print(Text.assemble((verdict.kind, style), f": {verdict.sentence}"))
    if outcome.figures:
        console.print(f"Figures: {shortened(outcome.figures)}")


def shortened(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _scores(outcome: Outcome) -> Table:
    rows = dict(outcome.measures)
    if outcome.baseline:
        rows["majority class" if "test_accuracy" in outcome.baseline else "mean"] = outcome.baseline
    keys = [key for key in COLUMNS if any(key in row for row in rows.values())]
    table = Table("", box=box.SIMPLE_HEAD, pad_edge=False)
    for key in keys:
        table.add_column(COLUMNS[key][0], justify="right")
    for name, row in rows.items():
        cells = [COLUMNS[key][1].format(row[key]) if key in row else "" for key in keys]
        table.add_row(name, *cells, style=None if name in outcome.measures else "dim")
    return table


def _conventions(conventions: list[Convention]) -> Table:
    table = Table("convention", *Convention._fields[1:], box=box.SIMPLE_HEAD, pad_edge=False)
    for convention in conventions:
        table.add_row(*convention)
    return table
