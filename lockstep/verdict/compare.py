"""From the runs of one trial to a verdict, doing no more work than the verdict needs."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from lockstep.core.text import join_with_and
from lockstep.training.history import History
from lockstep.training.trial import Trial
from lockstep.verdict.audit import Audit
from lockstep.verdict.predictions import check_predicting, check_recorded_predictions
from lockstep.verdict.recorded import all_match, largest_weight_gap
from lockstep.verdict.types import Fault, Verdict
from lockstep_spec import Spec, Trainer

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
    names = join_with_and(list(histories))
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

    if fault := next(filter(None, _checks(trial, histories, open_trainers, progress)), None):
        return Verdict("disagree", f"{fault} {_divergence(histories)}".strip(), fault)
    precisions = "float64" if trial.spec.precision == "float64" else "float32 and in float64"
    if endings != {None}:
        return Verdict(
            "diverged",
            f"{_divergence(histories)} Replayed in {precisions}, no step before that is wrong. "
            "The rate may be too high.",
        )
    return Verdict(
        "drift",
        f"the runs of {names} part, with weights up to {gap:.1e} apart. But replayed in "
        f"{precisions} every step is right to round-off, and each run's predictions follow from "
        "its weights. That is round-off, not a bug.",
    )


def _native_verdict(trial: Trial, histories: dict[str, History]) -> Verdict:
    per_epoch = trial.plan().steps_per_epoch
    endings = [
        f"{name} in epoch {history.diverged_at // per_epoch:,}"
        for name, history in histories.items()
        if history.diverged_at
    ]
    if endings:
        return Verdict(
            "diverged", f"{DIVERGED} {join_with_and(endings)}. Try a lower optimizer.lr."
        )
    return Verdict(
        "not compared",
        "with mode=native each framework draws its own weights and batches, so only scores "
        "compare, and those over several seeds.",
    )


def _checks(
    trial: Trial, histories: dict[str, History], open_trainers: OpenTrainers, progress: Progress
) -> Iterator[Fault | None]:
    """Yield the outcome of each check that runs must pass for their differences to be round-off.

    float64 comes first, even for a float32 run, since it shows far smaller mistakes.
    """
    specs = list(dict.fromkeys([replace(trial.spec, precision="float64"), trial.spec]))
    loss_limit = min(history.loss_limit for history in histories.values())
    for number, spec in enumerate(specs):
        in_float64 = open_trainers(specs[0]) if spec.precision == "float32" else {}
        audit = Audit(open_trainers(spec), trial.plan(spec), loss_limit, in_float64)

        def within(share: float, done: int = number) -> None:
            progress((done + share) / len(specs))

        yield audit.runs(histories, spec == trial.spec, within)
        furthest = max((each.checkpoints[-1] for each in histories.values()), key=lambda s: s.step)
        yield check_predicting(audit, furthest.astype(spec.precision), trial.data)
    for name, history in histories.items():
        if not history.diverged_at:
            yield check_recorded_predictions(audit, name, history, trial)


def _divergence(histories: dict[str, History]) -> str:
    by_step: dict[int, list[str]] = {}
    for name, history in histories.items():
        if history.diverged_at:
            by_step.setdefault(history.diverged_at, []).append(name)
    if not by_step:
        return ""
    who = "; ".join(
        f"{join_with_and(names)} at step {step:,}" for step, names in sorted(by_step.items())
    )
    finished = [name for name, history in histories.items() if not history.diverged_at]
    others = f", while {join_with_and(finished)} finished" if finished else ""
    return f"{DIVERGED} {who}{others}."
