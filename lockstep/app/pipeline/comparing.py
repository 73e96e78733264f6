"""From the finished runs of a job to their verdict and their figures."""

from pathlib import Path

from lockstep.app.pipeline.training import JobRunner
from lockstep.config.schema import Config
from lockstep.core.progress import progress_bar
from lockstep.core.source_hash import source_sha256
from lockstep.data.importance import permutation_importance
from lockstep.reporting.figures.comparison import comparison_figure
from lockstep.reporting.figures.gallery import draw_gallery
from lockstep.reporting.figures.importance import importance_figure
from lockstep.results.run import BUILT_IN_IMPLS, Run
from lockstep.results.storage.comparisons import find_comparison, save_comparison
from lockstep.results.storage.histories import load_history
from lockstep.results.storage.models import load_model, member_folders
from lockstep.results.storage.runs import list_impls, list_runs
from lockstep.results.storage.unlogged import mark_unlogged
from lockstep.training.history import History
from lockstep.training.trial import TrialId
from lockstep.verdict.overall import Comparison, TrialComparison
from lockstep.verdict.trial import compare_trial


def with_earlier_runs(own: list[Run]) -> list[Run]:
    """Those of these that finished, and each other implementation's newest finished run of the
    job, unless its code has changed since or is gone."""
    folder, runs = own[0].folder.parent, {run.impl: run for run in own}
    for impl in set(list_impls(folder)) - runs.keys():
        run = next((run for run in list_runs(folder, impl) if run.finished), None)
        if run and run.metadata.source_sha256 == source_sha256(run.metadata.target):
            runs[impl] = run
    order = [*BUILT_IN_IMPLS, *sorted(runs)]
    return sorted((run for run in runs.values() if run.finished), key=lambda r: order.index(r.impl))


def comparison_of(runs: list[Run], runner: JobRunner) -> Comparison:
    job, gallery = runner.job, runner.job.config.figures
    found = find_comparison(runs)
    if found and _has_all_that_is_asked(found, job.config):
        mark_unlogged(found.folder)
        return found
    growth = _importance(runs, runner) if job.config.importance else None

    def draw(folder: Path, shown: TrialComparison) -> None:
        histories, title = _histories(runs, shown.trial_id), job.config.dataset.name
        title += f", {shown.trial_id}" if len(job.trial_ids) > 1 else ""
        comparison_figure(title, histories, shown).savefig(folder / "comparison.png")
        if growth:
            importance_figure(job.config.dataset.name, growth).savefig(folder / "importance.png")
        if gallery:
            draw_gallery(folder, job.trial(shown.trial_id), histories)

    targets = {run.impl: run.metadata.target for run in runs}
    trials: list[TrialComparison] = []
    with progress_bar(f"Comparing{runner.position}") as progress:

        def within_trial(share: float) -> None:
            progress((len(trials) + share) / len(job.trial_ids))

        for trial_id in job.trial_ids:
            histories = _histories(runs, trial_id)
            trials.append(
                compare_trial(job.trial(trial_id), histories, targets, runner.workers, within_trial)
            )
    with progress_bar(f"Drawing{runner.position}"):
        return save_comparison(runs, trials, gallery, growth, draw)


def _has_all_that_is_asked(found: Comparison, config: Config) -> bool:
    lacks_figures = config.figures and not found.gallery
    return not (lacks_figures or (config.importance and found.importance is None))


def _importance(runs: list[Run], runner: JobRunner) -> dict[str, float]:
    """Of the first run that has a model."""
    job, run = runner.job, next(filter(member_folders, runs), None)
    if run is None or not (job.first.data.test or job.first.data.validation):
        return {}
    splits = job.splits.values()
    with progress_bar(f"Shuffling columns{runner.position}"):
        return permutation_importance(
            (job.trial(each[0]).data, load_model(run, each).members) for each in splits
        )


def _histories(runs: list[Run], trial_id: TrialId) -> dict[str, History]:
    return {run.impl: load_history(run.folder / trial_id.name) for run in runs}
