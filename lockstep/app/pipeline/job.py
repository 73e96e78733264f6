"""One job from start to end: train, compare, log."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lockstep.app.pipeline.comparing import comparison_of, with_earlier_runs
from lockstep.app.pipeline.training import BASELINE_TARGET, JobRunner
from lockstep.core.progress import progress_bar
from lockstep.errors import LockstepError, warn
from lockstep.reporting.tracking.publish import log_error, log_job
from lockstep.reporting.tracking.store import StoreError
from lockstep.results.conventions import native_conventions
from lockstep.results.notes import job_notes
from lockstep.results.outcome import JobError, JobOutcome
from lockstep.results.run import Run
from lockstep.results.storage.unlogged import job_lock
from lockstep.training.baselines import BASELINE_MODELS
from lockstep.training.job import Job


def run_job(runner: JobRunner) -> JobOutcome:
    job, config = runner.job, runner.job.config
    networks, baselines = [(runner, *each) for each in config.targets.items()], []
    if config.baselines:
        plain = replace(runner, job=Job(config.for_baselines(), job.folds))
        baselines = [(plain, impl, BASELINE_TARGET) for impl in BASELINE_MODELS]
    for each, impl, target in [*networks, *baselines]:
        earlier = each.earlier(each.metadata(impl, target))
        if not (earlier and earlier.finished):
            each.worker(impl, target)  # they import side by side

    trained = []

    def run(runner: JobRunner, impl: str, target: str) -> Run:
        run, took_training = runner.run(impl, target)
        if took_training:
            trained.append(impl)
        _log(run.folder.parent, runner)
        return run

    own = [run(*each) for each in networks]
    yardsticks = [run(*each) for each in baselines]
    outcome = JobOutcome(
        overrides=runner.overrides,
        config=config.model_dump(by_alias=True),
        asked=list(config.targets),
        job=job.key(),
        description=job.description,
        decisions=job.folds.stored_decisions,
        baselines=[run for run in yardsticks if run.finished],
        trained=trained,
        conventions=native_conventions(job.first) if config.mode == "native" else [],
        problems=[JobError(run.error, 1) for run in own + yardsticks if run.error],
    )
    if any(run.finished for run in own):
        outcome = _compared(outcome, own, runner)
        _log(own[0].folder.parent, runner)
    return outcome


def _compared(outcome: JobOutcome, own: list[Run], runner: JobRunner) -> JobOutcome:
    folder = own[0].folder.parent
    with job_lock(folder):
        runs = with_earlier_runs(own)
        outcome = replace(outcome, runs=runs)
        try:
            comparison = comparison_of(runs, runner)
            return replace(outcome, comparison=comparison, notes=job_notes(runner.job, runs))
        except LockstepError as error:
            with suppress(StoreError):
                log_error(runner.command.results, own, str(error))
            earlier = [run.impl for run in runs if run.impl not in outcome.asked]
            hints = [f"{i} ran earlier. Train it again, or delete {folder / i}.*" for i in earlier]
            problem = JobError("\n".join([str(error), *hints]), error.status)
            return replace(outcome, problems=[*outcome.problems, problem])


def _log(job_folder: Path, runner: JobRunner) -> None:
    """Training goes on without the store. The command tries again when its jobs have ended."""
    try:
        with progress_bar(f"Logging{runner.position}"), job_lock(job_folder):
            log_job(runner.command.results, job_folder)
    except StoreError as error:
        warn(f"{error.place} has stopped taking runs. They are kept, and training goes on.")
