"""Drawing the figures of a job and of a sweep. Matplotlib is imported only if there are any."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Lock

from lockstep.core.progress import progress_bar
from lockstep.results.outcome import JobOutcome
from lockstep.results.run import Run
from lockstep.results.storage.comparisons import adding_figures, load_comparison
from lockstep.results.storage.histories import load_history
from lockstep.results.storage.locks import comparing_lock
from lockstep.results.storage.runs import mean_curves
from lockstep.results.summary.ranking import rank_jobs
from lockstep.training.job import Job
from lockstep.training.trial import Trial
from lockstep.verdict.overall import MAIN_FIGURE, worst_trial

_matplotlib_lock = Lock()  # it is not made for two threads at once


def draw_data_ahead(trial: Trial) -> None:
    """Draw the figures that need no training, so that they are ready when it ends."""
    # An error will come up again in `draw_job_figures`, which reports it.
    with _matplotlib_lock, suppress(Exception):
        from lockstep.reporting.figures.gallery import data_images

        data_images(trial)


def draw_job_figures(job: Job, runs: list[Run], folder: Path, position: str = "") -> None:
    """Add the figures of the worst trial to a comparison's folder, unless it has them already."""
    with progress_bar(f"Drawing{position}"), comparing_lock(folder.parent), _matplotlib_lock:
        comparison, config = load_comparison(folder), job.config
        if comparison.has_figures and (comparison.gallery or not config.figures):
            return

        from lockstep.reporting.figures.curves import comparison_figure
        from lockstep.reporting.figures.dataset import importance_figure
        from lockstep.reporting.figures.gallery import draw_gallery

        shown, dataset = worst_trial(comparison.trials), config.dataset.name
        histories = {run.impl: load_history(run.folder / shown.trial_id.name) for run in runs}
        title = f"{dataset}, {shown.trial_id}" if len(job.trial_ids) > 1 else dataset
        with adding_figures(comparison, gallery=bool(config.figures)) as draft:
            comparison_figure(title, histories, shown).savefig(draft / MAIN_FIGURE)
            if comparison.importance:
                importance_figure(dataset, comparison.importance).savefig(draft / "importance.png")
            if config.figures:
                draw_gallery(draft, job.trial(shown.trial_id), histories)


def best_jobs(jobs: list[JobOutcome]) -> list[JobOutcome]:
    """Return the job that comes first in each data set's ranking, leaving out the baselines."""
    by_run = {run.name: job for job in jobs if job.comparison for run in job.requested_runs}
    best = []
    for ranking in rank_jobs(jobs):
        runs = (run for row in ranking.rows for run in row.entry.runs if run.name in by_run)
        if not ranking.pooled_over and (first := next(runs, None)):
            best.append(by_run[first.name])
    return best


def draw_sweep_figures(folder: Path, jobs: list[JobOutcome]) -> Iterator[tuple[Path, list[Run]]]:
    """Draw a figure for each data set with few enough jobs, and yield its path and its runs."""
    from lockstep.reporting.figures.curves import MAX_JOBS, sweep_figure

    by_dataset: dict[str, dict[str | None, list[Run]]] = {}
    for job in jobs:
        if job.runs and job.wants_figures:
            by_dataset.setdefault(job.dataset.name, {})[job.job] = job.runs
    for dataset, runs_by_job in by_dataset.items():
        if 1 < len(runs_by_job) <= MAX_JOBS:
            file = folder / dataset / "sweep.png"
            file.parent.mkdir(exist_ok=True)
            first_runs = [runs[0] for runs in runs_by_job.values()]
            sweep_figure(dataset, first_runs, list(map(mean_curves, first_runs))).savefig(file)
            yield file, [run for runs in runs_by_job.values() for run in runs]
