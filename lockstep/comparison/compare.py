"""From the runs of one trial to a verdict, doing no more work than the verdict needs."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from lockstep.comparison.audit import Audit
from lockstep.comparison.recorded import all_match, largest_weight_gap
from lockstep.comparison.replay import Stretch, replay
from lockstep.comparison.tolerance import RUN
from lockstep.comparison.verdict import Fault, Verdict, listed
from lockstep.errors import LockstepError
from lockstep.runs.trial import Trial
from lockstep.training.history import History
from lockstep_spec import Plan, Spec, Trainer

OpenTrainers = Callable[[Spec], dict[str, Trainer]]
Progress = Callable[[float], None]  # the share that is done

DIVERGED = "The loss was no longer finite, or had grown a millionfold, for"


def compare(
    trial: Trial,
    histories: dict[str, History],
    open_trainers: OpenTrainers,
    progress: Progress = lambda share: None,
) -> Verdict:
    if trial.config.mode == "native":
        return _native_verdict(trial, histories)
    names = listed(list(histories))
    endings = {history.diverged_at for history in histories.values()}
    if len(endings) == 1 and None not in endings:
        return Verdict("diverged", f"{_divergence(histories)} Try a lower optimizer.lr.")
    if len(histories) == 1:
        return Verdict("not compared", f"only {names} has trained this job so far.")

    gap = largest_weight_gap(histories.values())
    if endings == {None} and all_match(histories.values()):
        steps = len(next(iter(histories.values())).losses)
        return Verdict(
            "agree",
            f"{names} did the same computation. Their losses match at all {steps:,} steps, and "
            f"their weights differ by at most {gap:.1e}.",
        )

    if fault := _find_fault(trial, histories, open_trainers, progress):
        return Verdict("disagree", f"{fault} {_divergence(histories)}".strip(), fault)
    for name, trainer in open_trainers(trial.spec).items():
        if not _repeats(trainer, trial.plan(), histories[name]):
            raise LockstepError(
                f"There is no verdict: {name} doesn't repeat its own run. Either its steps depend "
                "on more than the state that it loads, or its code, its libraries or the machine "
                "have changed since."
            )
    if endings != {None}:
        causes = "Replayed in float64, no step before that is wrong. The rate may be too high"
        if trial.spec.precision == "float32":
            causes += ", or a formula may overflow in float32"
        return Verdict("diverged", f"{_divergence(histories)} {causes}.")
    return Verdict(
        "drift",
        f"the runs of {names} part, with weights up to {gap:.1e} apart, but replayed in float64 "
        "every step is right. That is round-off, not a bug.",
    )


def _native_verdict(trial: Trial, histories: dict[str, History]) -> Verdict:
    per_epoch = trial.plan().steps_per_epoch
    endings = [
        f"{name} in epoch {history.diverged_at // per_epoch:,}"
        for name, history in histories.items()
        if history.diverged_at
    ]
    if endings:
        return Verdict("diverged", f"{DIVERGED} {listed(endings)}. Try a lower optimizer.lr.")
    return Verdict(
        "not compared",
        "with mode=native each framework draws its own weights and batches, so only scores "
        "compare, and those over several seeds.",
    )


def _find_fault(
    trial: Trial, histories: dict[str, History], open_trainers: OpenTrainers, progress: Progress
) -> Fault | None:
    """Go through the trial again in float64, setting out from one run's checkpoints: the first to
    diverge, since only its own path shows why, or else the longest."""
    diverged = [history for history in histories.values() if history.diverged_at]
    if diverged:
        leader = min(diverged, key=lambda history: len(history.losses))
    else:
        leader = max(histories.values(), key=lambda history: len(history.losses))
    exact = replace(trial.spec, precision="float64")
    audit = Audit(open_trainers(exact), trial.plan(exact), leader.loss_limit)

    end = len(leader.losses)
    starts = [state.astype("float64") for state in leader.checkpoints if state.step < end]
    for start, stop in zip(starts, [*(state.step for state in starts[1:]), end], strict=True):
        progress(start.step / end)
        if fault := audit.interval(start, stop):
            return fault
    rows = trial.data.test or trial.data.train
    return audit.predictions(leader.checkpoints[-1].astype("float64"), rows.x)


def _repeats(trainer: Trainer, plan: Plan, history: History) -> bool:
    """A faultless replay says nothing about a run unless it is that run again."""
    for start, end in pairwise(history.checkpoints):
        recorded = Stretch(history.losses[start.step : end.step], end)
        if not recorded.matches(replay(trainer, plan, start, end.step)):
            return False
    if not history.diverged_at:
        return True
    last = history.checkpoints[-1]
    again = replay(trainer, plan, last, history.diverged_at).losses
    return np.allclose(again, history.losses[last.step :], RUN, RUN, equal_nan=True)


def _divergence(histories: dict[str, History]) -> str:
    by_step: dict[int, list[str]] = {}
    for name, history in histories.items():
        if history.diverged_at:
            by_step.setdefault(history.diverged_at, []).append(name)
    if not by_step:
        return ""
    who = "; ".join(f"{listed(names)} at step {step:,}" for step, names in sorted(by_step.items()))
    finished = [name for name, history in histories.items() if not history.diverged_at]
    others = f", while {listed(finished)} finished" if finished else ""
    return f"{DIVERGED} {who}{others}."
