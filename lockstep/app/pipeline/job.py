"""One job from start to end: train, compare, draw."""

from dataclasses import replace
from functools import partial

from lockstep.app.pipeline.comparing import compare_runs, runs_to_compare
from lockstep.app.pipeline.drawing import draw_data_ahead, draw_job_figures
from lockstep.app.pipeline.fitting import BASELINE_TARGET
from lockstep.app.pipeline.training import JobRunner
from lockstep.errors import LockstepError
from lockstep.results.conventions import native_conventions
from lockstep.results.notes import job_notes
from lockstep.results.outcome import JobError, JobOutcome
from lockstep.results.run import Run
from lockstep.results.storage.locks import comparing_lock
from lockstep.training.job import Job


def run_job(runner: JobRunner) -> JobOutcome:
    """Train each implementation and baseline, compare the implementations, and have all logged."""
    job, config = runner.job, runner.job.config
    tasks = [(runner, impl, target) for impl, target in config.targets.items()]
    if config.baselines:
        from lockstep.training.baselines import baseline_names  # it imports their estimators

        baseline_runner = replace(runner, job=Job(config.for_baselines(), job.folds))
        names = baseline_names(has_texts=bool(config.dataset.text))
        tasks += [(baseline_runner, impl, BASELINE_TARGET) for impl in names]
    has_work = False
    for task_runner, impl, target in tasks:
        reusable = task_runner.find_reusable_run(task_runner.metadata(impl, target))
        if not (reusable and reusable.finished):
            task_runner.worker(impl, target)  # start them all now, so that they import in parallel
            has_work = True

    # A sweep's best job is not known yet, but it usually has the same data as the first.
    if config.figures and has_work and runner.number == 0:
        runner.tracker.share_free_core(partial(draw_data_ahead, job.first_trial))

    runs, trained = [], []
    for task_runner, impl, target in tasks:
        run, was_trained = task_runner.run(impl, target)
        runs.append(run)
        if was_trained:
            trained.append(impl)
        runner.log(run.folder.parent)
    networks, baselines = runs[: len(config.impl)], runs[len(config.impl) :]
    outcome = JobOutcome(
        overrides=runner.overrides,
        config=config.model_dump(by_alias=True),
        asked=list(config.impl),
        job=job.key(),
        description=job.description,
        decisions=job.folds.stored_decisions,
        baselines=[run for run in baselines if run.finished],
        trained=trained,
        conventions=native_conventions(job.first_trial),
        problems=[JobError(run.error, 1) for run in runs if run.error],
    )
    if any(run.finished for run in networks):
        outcome = _add_comparison(outcome, networks, runner)
    if comparison := outcome.comparison:
        runner.log(comparison.folder.parent)
        # A sweep's best job is drawn at its end, once it is known.
        wants_figures = not runner.in_sweep or config.figures == "all"
        if wants_figures or comparison.verdict.kind == "disagree":
            draw_job_figures(job, outcome.runs, comparison.folder, runner.position)
            runner.log(comparison.folder.parent)
    return outcome


def _add_comparison(
    outcome: JobOutcome, requested_runs: list[Run], runner: JobRunner
) -> JobOutcome:
    """Return the outcome with its runs and their comparison, or with the reason why that failed."""
    folder = requested_runs[0].folder.parent
    with comparing_lock(folder):
        runs = runs_to_compare(requested_runs)
        try:
            comparison, notes = compare_runs(runs, runner), job_notes(runner.job, runs)
            return replace(outcome, runs=runs, comparison=comparison, notes=notes)
        except LockstepError as error:
            hints = [
                f"The {run.impl} run is from an earlier command. "
                f"Train it again, or delete {folder / run.impl}.*"
                for run in runs
                if run.impl not in outcome.asked
            ]
            problem = JobError("\n".join([str(error), *hints]), error.status)
            return replace(outcome, runs=runs, problems=[*outcome.problems, problem])
