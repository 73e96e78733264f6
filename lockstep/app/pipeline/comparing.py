"""Comparing the finished runs of a job."""

from lockstep.app.pipeline.training import JobRunner
from lockstep.config.frameworks import explain_missing_framework
from lockstep.core.implementations import implementations
from lockstep.core.progress import progress_bar
from lockstep.core.source_hash import source_sha256
from lockstep.data.importance import permutation_importance
from lockstep.errors import warn
from lockstep.results.run import Run
from lockstep.results.storage.comparisons import find_comparison, save_comparison
from lockstep.results.storage.histories import load_history
from lockstep.results.storage.locks import logging_lock
from lockstep.results.storage.models import load_model, member_folders
from lockstep.results.storage.runs import list_impls, list_runs
from lockstep.results.storage.unlogged import mark_unlogged
from lockstep.verdict.overall import Comparison, TrialComparison
from lockstep.verdict.trial import compare_trial


def runs_to_compare(requested_runs: list[Run]) -> list[Run]:
    """Return those of these runs that finished, and the job's newest from other implementations.

    An earlier run counts only if its code is unchanged and can still run, to replay its steps.
    """
    folder, runs = requested_runs[0].folder.parent, {run.impl: run for run in requested_runs}
    for impl in sorted(set(list_impls(folder)) - runs.keys()):
        run = next((run for run in list_runs(folder, impl) if run.finished), None)
        if run and run.metadata.source_sha256 == source_sha256(run.metadata.target):
            if reason := explain_missing_framework(run.metadata.target):
                warn(f"An earlier {impl} run is left out of the comparison: {reason}")
            else:
                runs[impl] = run
    order = [*implementations(), *sorted(runs)]
    return sorted((run for run in runs.values() if run.finished), key=lambda r: order.index(r.impl))


def compare_runs(runs: list[Run], runner: JobRunner) -> Comparison:
    """Compare every trial of the runs, unless that comparison is already stored."""
    job, config = runner.job, runner.job.config
    stored = find_comparison(runs)
    if stored and not (config.importance and stored.importance is None):
        with logging_lock(stored.folder.parent):
            mark_unlogged(stored.folder)
        return stored
    importance = _column_importance(runs, runner) if config.importance else None
    targets = {run.impl: run.metadata.target for run in runs}
    trials: list[TrialComparison] = []
    with progress_bar(f"Comparing{runner.position}") as progress:

        def trial_progress(share: float) -> None:
            progress((len(trials) + share) / len(job.trial_ids))

        for trial_id in job.trial_ids:
            trial = job.trial(trial_id)
            histories = {
                run.impl: load_history(run.folder / trial_id.name, checkpoints=len(runs) > 1)
                for run in runs
            }
            trials.append(compare_trial(trial, histories, targets, runner.workers, trial_progress))
    return save_comparison(runs, trials, importance)


def _column_importance(runs: list[Run], runner: JobRunner) -> dict[str, float]:
    """Return each column's permutation importance for the first run that has a model."""
    job, run = runner.job, next(filter(member_folders, runs), None)
    if run is None or not (job.first_trial.data.test or job.first_trial.data.validation):
        return {}
    with progress_bar(f"Shuffling columns{runner.position}"):
        return permutation_importance(
            (job.trial(ids[0]).data, load_model(run, ids).members)
            for ids in job.trials_by_fold.values()
        )
