"""The verdict on one trial. Workers are used only if the recorded runs don't match."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from lockstep.core.text import join_with_and
from lockstep.errors import LockstepError
from lockstep.training.history import History
from lockstep.training.trial import Trial
from lockstep.training.workers.pool import WorkerPool
from lockstep.training.workers.worker import RemoteTrainer
from lockstep.verdict.audit import Audit, Progress
from lockstep.verdict.overall import TrialComparison
from lockstep.verdict.predictions import check_recorded_predictions, compare_predictions
from lockstep.verdict.recorded import all_match, largest_weight_gap, weight_gaps
from lockstep.verdict.tolerance import weight_limit
from lockstep.verdict.types import Fault, Verdict
from lockstep_spec import Spec, Trainer

GetTrainers = Callable[[Spec], dict[str, Trainer]]

DIVERGED = "The loss became NaN or infinite, or grew a millionfold, for"
LOWER_RATE = "Try a lower optimizer.lr."


def compare_trial(
    trial: Trial,
    histories: dict[str, History],
    targets: dict[str, str],
    workers: WorkerPool,
    progress: Progress = lambda fraction: None,
) -> TrialComparison:
    """Compare the runs of one trial. `histories` and `targets` are keyed by implementation."""

    def get_trainers(spec: Spec) -> dict[str, Trainer]:
        started = {impl: workers.get(impl, targets[impl], trial.config.threads) for impl in targets}
        return {
            impl: RemoteTrainer(worker, spec, histories[impl].stack_index)
            for impl, worker in started.items()
        }

    gap, first = largest_weight_gap(histories.values()), next(iter(histories.values()))
    faults = filter(None, _run_checks(trial, histories, get_trainers, progress))
    return TrialComparison(
        trial_id=trial.trial_id,
        verdict=_verdict(trial, histories, gap, faults),
        gaps=weight_gaps(histories),
        largest_gap=gap,
        limits={state.step: weight_limit(state.weights) for state in first.checkpoints},
        steps_per_epoch=trial.plan().steps_per_epoch,
    )


def _verdict(
    trial: Trial, histories: dict[str, History], gap: float, faults: Iterator[Fault]
) -> Verdict:
    """Decide the verdict. `faults` is lazy, so the audit runs only if it is needed."""
    if trial.config.mode == "native":
        return _native_verdict(trial, histories)
    names, divergence = join_with_and(list(histories)), _describe_divergence(histories)
    if divergence and len({history.diverged_at for history in histories.values()}) == 1:
        return Verdict("diverged", f"{divergence} {LOWER_RATE}")
    if len(histories) == 1:
        advice = "A verdict needs a second implementation."
        return Verdict("not compared", f"only {names} has trained this job. {advice}")
    if not divergence and all_match(histories.values()):
        steps = len(next(iter(histories.values())).losses)
        return Verdict(
            "agree",
            f"{names} did the same computation. Their losses match at all {steps:,} steps, and "
            f"their weights differ by at most {gap:.1e}.",
        )

    if fault := next(faults, None):
        return Verdict("disagree", f"{fault} {divergence}".strip(), fault)
    precisions = "float64" if trial.spec.precision == "float64" else "float32 and in float64"
    if divergence:
        return Verdict(
            "diverged",
            f"{divergence} Replayed in {precisions}, every step before that is correct. "
            f"The learning rate may be too high. {LOWER_RATE}",
        )
    return Verdict(
        "drift",
        f"{names} drifted apart, and their weights differ by up to {gap:.1e}. The cause is "
        f"round-off, not a bug: replayed in {precisions}, every step is correct to within "
        "round-off, and each run's predictions follow from its weights.",
    )


def _native_verdict(trial: Trial, histories: dict[str, History]) -> Verdict:
    """Return `diverged` if any native run did, or else `not compared`."""
    steps_per_epoch = trial.plan().steps_per_epoch
    diverged = [
        f"{name} in epoch {history.diverged_at // steps_per_epoch:,}"
        for name, history in histories.items()
        if history.diverged_at
    ]
    if diverged:
        return Verdict("diverged", f"{DIVERGED} {join_with_and(diverged)}. {LOWER_RATE}")
    return Verdict(
        "not compared",
        "with mode=native each framework draws its own initial weights and batches, so only their "
        "scores can be compared, and only over several seeds.",
    )


def _run_checks(
    trial: Trial, histories: dict[str, History], get_trainers: GetTrainers, progress: Progress
) -> Iterator[Fault | None]:
    """Yield the result of each check that runs must pass for their differences to be round-off."""
    for name, history in histories.items():
        _check_step_counts(name, history)
    # float64 comes first even for a float32 run, since it reveals far smaller mistakes. Steps and
    # predictions are then checked again in float32, for mistakes that occur only there.
    specs = list(dict.fromkeys([replace(trial.spec, precision="float64"), trial.spec]))
    loss_limit = min(history.loss_limit for history in histories.values())
    latest = max((run.checkpoints[-1] for run in histories.values()), key=lambda state: state.step)
    for number, spec in enumerate(specs):
        float64_trainers = get_trainers(specs[0]) if spec.precision == "float32" else {}
        audit = Audit(get_trainers(spec), trial.plan(spec), loss_limit, float64_trainers)

        def audit_progress(fraction: float, done: int = number) -> None:
            progress((done + fraction) / len(specs))

        yield audit.find_fault(histories, spec == trial.spec, audit_progress)
        for split in filter(None, (trial.data.test, trial.data.validation, trial.data.train)):
            yield compare_predictions(audit, latest.astype(spec.precision), split.x)
    for name, history in histories.items():
        if not history.diverged_at:
            yield check_recorded_predictions(audit, name, history, trial)


def _check_step_counts(name: str, history: History) -> None:
    """Raise `LockstepError` if a run's checkpoints misstate their steps, which a replay needs."""
    steps, taken = [state.step for state in history.checkpoints], len(history.losses)
    ends_right = steps[-1] <= taken if history.diverged_at else steps[-1] == taken
    if not ends_right or steps != sorted(set(steps)):
        raise LockstepError(
            f"There is no verdict: {name} miscounts its steps. It took {taken:,}, but its "
            f"checkpoints have the steps {steps}. In state(), step should be the number of steps "
            "taken so far."
        )


def _describe_divergence(histories: dict[str, History]) -> str:
    """Return a sentence on which runs diverged at which step, or "" if none did."""
    by_step: dict[int, list[str]] = {}
    for name, history in histories.items():
        if history.diverged_at:
            by_step.setdefault(history.diverged_at, []).append(name)
    if not by_step:
        return ""
    diverged = (f"{join_with_and(by_step[step])} at step {step:,}" for step in sorted(by_step))
    finished = [name for name, history in histories.items() if not history.diverged_at]
    others = f", while {join_with_and(finished)} finished" if finished else ""
    return f"{DIVERGED} {'; '.join(diverged)}{others}."
