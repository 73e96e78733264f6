"""The figure of a small sweep, drawn once all its jobs have ended."""

from pathlib import Path

from lockstep.figures.sweep import MOST_JOBS, sweep_curves
from lockstep.report.outcome import Outcome
from lockstep.storage.commands import CommandRecord
from lockstep.storage.runs import mean_curves


def draw_sweep_figures(
    command: CommandRecord, outcomes: list[Outcome]
) -> dict[Path, list[Outcome]]:
    """One for each data set whose jobs are few enough to tell apart. Gives the jobs in each."""
    by_dataset: dict[str, dict[str | None, Outcome]] = {}
    for outcome in outcomes:
        if outcome.runs and outcome.config["figures"]:
            by_dataset.setdefault(outcome.config["dataset"]["name"], {})[outcome.job] = outcome

    drawn = {}
    for dataset, jobs in by_dataset.items():
        if 1 < len(jobs) <= MOST_JOBS:
            file = command.folder / dataset / "sweep.png"
            file.parent.mkdir(exist_ok=True)
            runs = [outcome.runs[0] for outcome in jobs.values()]
            sweep_curves(dataset, runs, list(map(mean_curves, runs))).savefig(file)
            drawn[file] = list(jobs.values())
    return drawn
