"""Logging a comparison as tags, a curve and figures on the MLflow runs that it compared."""

import math

from mlflow.entities import Metric, RunTag
from mlflow.entities import Run as LoggedRun

from lockstep.reporting.style import SMALLEST_GAP
from lockstep.reporting.tracking.log_runs import RunLogger, is_active
from lockstep.reporting.tracking.names import MAX_TAG_LENGTH, escape_for_store
from lockstep.verdict.overall import Comparison, TrialComparison, worst_trial
from lockstep.verdict.types import Verdict

DESCRIPTION = "mlflow.note.content"


def log_comparison(logger: RunLogger, comparison: Comparison) -> None:
    """Log a comparison and its figures on one of its runs, replacing any earlier verdict."""
    logged = logger.log()
    if not is_active(logged):
        return
    run_id, tags, trials = logged.info.run_id, logged.data.tags, comparison.trials
    is_new = tags.get("comparison") != comparison.name
    # A sweep draws a job's figures later than its verdict, if at all.
    figures = sorted(comparison.folder.glob("*.png"))
    names = " ".join(figure.stem for figure in figures)
    if not is_new and tags.get("figures", names) == names:
        return
    subfolder = worst_trial(trials).trial_id.name if len(trials) > 1 else None
    for figure in figures:
        logger.client.log_artifact(run_id, str(figure), subfolder)
    # These tags mark the work as done, so they are logged last.
    done = [RunTag("comparison", comparison.name), RunTag("figures", names)]
    if not is_new:
        logger.client.log_batch(run_id, tags=done)
        return

    has_verdict = {tags.get("verdict"), comparison.verdict.kind} != {"not compared"}
    children = logger.find_children(run_id) if len(trials) > 1 and has_verdict else {}
    for trial in trials:
        if (child := children.get(trial.trial_id.name)) and is_active(child):
            _log_verdict(logger, child, trial.verdict, [trial])
    if "error" in tags:  # left by an earlier comparison that failed
        logger.client.delete_tag(run_id, "error")
    _log_verdict(logger, logged, comparison.verdict, trials, *done)


def _log_verdict(
    logger: RunLogger,
    logged: LoggedRun,
    verdict: Verdict,
    trials: list[TrialComparison],
    *more_tags: RunTag,
) -> None:
    """Tag an MLflow run with a verdict, and log its weight gaps if it has none yet."""
    note = escape_for_store(f"{verdict.kind}: {verdict.sentence}", MAX_TAG_LENGTH)
    tags = [RunTag("verdict", verdict.kind), RunTag("explanation", note), *more_tags]
    if not _has_users_description(logged):
        tags.append(RunTag(DESCRIPTION, note))
    metrics = []
    # MLflow can't replace a curve, so a run keeps the weight gap from its first comparison.
    if logger.run.impl in trials[0].gaps and "weight_gap_to" not in logged.data.tags:
        tags.append(RunTag("weight_gap_to", trials[0].gaps[logger.run.impl].to))
        metrics = _gap_metrics(logger, trials)
    logger.store.log_metrics(logged.info.run_id, metrics, tags)


def _has_users_description(logged: LoggedRun) -> bool:
    """Return whether the run's description is anything but what Lockstep last wrote there."""
    tags = logged.data.tags
    description = tags.get(DESCRIPTION, "")
    if "explanation" in tags:
        return description not in ("", tags["explanation"])
    return bool(description) and not description.startswith(f"{tags.get('verdict')}: ")


def _gap_metrics(logger: RunLogger, trials: list[TrialComparison]) -> list[Metric]:
    """Return the largest weight gap of any trial, both overall and for each epoch."""
    by_epoch: dict[int, float] = {}
    for trial in trials:
        for step, gap in trial.gaps[logger.run.impl].by_step.items():
            epoch = math.ceil(step / trial.steps_per_epoch)
            by_epoch[epoch] = max(gap, by_epoch.get(epoch, 0))
    metrics = logger.metrics({"max_weight_gap": max(by_epoch.values(), default=math.nan)})
    for epoch, gap in sorted(by_epoch.items()):
        metrics += logger.metrics({"log10_weight_gap": math.log10(max(gap, SMALLEST_GAP))}, epoch)
    return metrics
