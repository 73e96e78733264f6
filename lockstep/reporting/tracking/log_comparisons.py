"""A comparison folder as tags, a curve and figures on the MLflow runs that it compared."""

import math

from mlflow.entities import Metric, RunTag
from mlflow.entities import Run as LoggedRun

from lockstep.core.interrupts import uninterrupted
from lockstep.reporting.style import SMALLEST_GAP
from lockstep.reporting.tracking.log_runs import MAX_TAG_LENGTH, RunLogger, is_active
from lockstep.reporting.tracking.names import escape_for_store
from lockstep.verdict.overall import Comparison, TrialComparison, worst_trial
from lockstep.verdict.types import Verdict


def log_comparison(log: RunLogger, comparison: Comparison) -> None:
    """Log a comparison on one of its runs. Its verdict takes the place of any earlier one."""
    with uninterrupted():
        logged = log.write()
        if is_active(logged) and logged.data.tags.get("comparison") != comparison.name:
            _log_for_run(log, logged, comparison)


def _log_for_run(log: RunLogger, logged: LoggedRun, comparison: Comparison) -> None:
    run_id, trials, subfolder = logged.info.run_id, comparison.trials, None
    if len(trials) > 1:
        subfolder = worst_trial(trials).trial_id.name
        for trial in trials:
            if (child := log.find(trial.trial_id)) and is_active(child):
                _log_verdict(log, child, trial.verdict, [trial])
    for figure in sorted(comparison.folder.glob("*.png")):
        log.client.log_artifact(run_id, str(figure), subfolder)
    _log_verdict(log, logged, comparison.verdict, trials)
    log.client.set_tag(run_id, "comparison", comparison.name)  # last, as it marks the whole
    if "error" in logged.data.tags:  # from a comparison that failed
        log.client.delete_tag(run_id, "error")


def _log_verdict(
    log: RunLogger, logged: LoggedRun, verdict: Verdict, trials: list[TrialComparison]
) -> None:
    note = escape_for_store(f"{verdict.kind}: {verdict.sentence}")[:MAX_TAG_LENGTH]
    tags = {"verdict": verdict.kind, "mlflow.note.content": note}
    metrics = []
    # MLflow can't replace a curve, so a run keeps the gap of its first comparison.
    if log.run.impl in trials[0].gaps and "weight_gap_to" not in logged.data.tags:
        tags["weight_gap_to"] = trials[0].gaps[log.run.impl].to
        metrics = _gap_metrics(log, trials)
    log.client.log_batch(logged.info.run_id, metrics, tags=[RunTag(*each) for each in tags.items()])


def _gap_metrics(log: RunLogger, trials: list[TrialComparison]) -> list[Metric]:
    """The largest gap in each epoch, over the trials."""
    by_epoch: dict[int, float] = {}
    for trial in trials:
        for step, gap in trial.gaps[log.run.impl].by_step.items():
            epoch = math.ceil(step / trial.steps_per_epoch)
            by_epoch[epoch] = max(gap, by_epoch.get(epoch, 0))
    metrics = log.metrics({"max_weight_gap": max(by_epoch.values(), default=math.nan)})
    for epoch, gap in by_epoch.items():
        metrics += log.metrics({"log10_weight_gap": math.log10(max(gap, SMALLEST_GAP))}, epoch)
    return metrics
