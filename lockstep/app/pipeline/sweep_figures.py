"""The figure of a small sweep, drawn once all its jobs have ended."""

from pathlib import Path

from lockstep.reporting.figures.sweep import MAX_JOBS, sweep_figure
from lockstep.results.outcome import JobOutcome
from lockstep.results.storage.commands import CommandRecord
from lockstep.results.storage.runs import mean_curves


def draw_sweep_figures(
    command: CommandRecord, outcomes: list[JobOutcome]
) -> dict[Path, list[JobOutcome]]:
    """One for each data set whose jobs are few enough to tell apart. Gives the jobs in each."""
    by_dataset: dict[str, dict[str | None, JobOutcome]] = {}
    for outcome in outcomes:
        if outcome.runs and outcome.config["figures"]:
            by_dataset.setdefault(outcome.config["dataset"]["name"], {})[outcome.job] = outcome

    drawn = {}
    for dataset, jobs in by_dataset.items():
        if 1 < len(jobs) <= MAX_JOBS:
            file = command.folder / dataset / "sweep.png"
            file.parent.mkdir(exist_ok=True)
            runs = [outcome.runs[0] for outcome in jobs.values()]
            sweep_figure(dataset, runs, list(map(mean_curves, runs))).savefig(file)
            drawn[file] = list(jobs.values())
    return drawn
