"""What is done once all the jobs of a command have ended."""

from dataclasses import replace
from pathlib import Path

from lockstep.errors import LockstepError
from lockstep.figures.sweep import MOST_JOBS, sweep_curves
from lockstep.report.outcome import Outcome
from lockstep.runs.folder import load_run
from lockstep.tracking.log import log_figures
from lockstep.tracking.store import Store, store_errors


def add_sweep_figures(
    endings: list[Outcome | LockstepError], results: Path, name: str
) -> list[Outcome | LockstepError]:
    """Draw the jobs on each data set together, if they are few enough to tell apart."""
    by_dataset: dict[str, dict[str, Outcome]] = {}
    for ending in endings:
        if isinstance(ending, Outcome) and ending.folders:
            by_dataset.setdefault(ending.dataset, {})[ending.job] = ending

    files = {}
    for dataset, jobs in by_dataset.items():
        if 1 < len(jobs) <= MOST_JOBS:
            files[dataset] = results / "sweeps" / name / dataset / "sweep.png"
            _draw(files[dataset], dataset, list(jobs.values()), results)
    return [
        replace(each, sweep_figure=files.get(each.dataset)) if isinstance(each, Outcome) else each
        for each in endings
    ]


@store_errors()
def _draw(file: Path, dataset: str, outcomes: list[Outcome], results: Path) -> None:
    by_job = [[load_run(folder) for folder in outcome.folders] for outcome in outcomes]
    file.parent.mkdir(parents=True, exist_ok=True)
    sweep_curves(dataset, [runs[0] for runs in by_job]).savefig(file)
    log_figures(Store(results), [run for runs in by_job for run in runs], [file])
