"""Known faults that begin only after some steps of training."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from lockstep.check.handwritten.backpropagation import Weights
from lockstep.check.handwritten.config import ReferenceConfig
from lockstep.check.handwritten.measurements import run_reference
from lockstep.check.handwritten.probes import Probe
from lockstep.check.handwritten.reference import StepHook, Trainer
from lockstep.check.handwritten.scaling import format_distinctly, is_near
from lockstep.core.text import pluralize
from lockstep_spec import Array

KEEP_STATE = "Create the optimizer's state once, before the loop over the batches."
KEEP_RATE = "NETWORK declares a constant learning rate, so turn off any schedule for the check."
KEEP_SIGN = "Subtract the gradient in every step."


class LateFault(NamedTuple):
    cause: str
    fix: str
    hook: StepHook  # makes the reference commit the fault


def late_faults(config: ReferenceConfig, probe: Probe, result: Weights) -> Iterator[LateFault]:
    """Yield the faults that might explain a result which is wrong in the probe's last step only."""
    first = len(probe.batches)
    if config.optimizer != "sgd" and first > 1:
        yield from _resets(config, first)

    has_decay = any(layer.decay for layer in config.layers)
    for scales_decay in (True, False) if has_decay else (True,):
        hook_for = partial(_scale_rate, first, scales_decay)
        factor = _fit_factor(config, probe, result, hook_for)
        yield LateFault(*_describe_rate_change(config.lr, first, factor), hook_for(factor))
    if config.optimizer != "sgd":
        cause = f"From step {first}, the gradient has the wrong sign, so the loss increases."
        yield LateFault(cause, KEEP_SIGN, _scale_gradient(first, -1))
    if config.optimizer in ("momentum", "nesterov"):
        factor = _fit_factor(config, probe, result, partial(_scale_gradient, first))
        cause = (
            f"From step {first}, the gradient is multiplied by {format_distinctly(factor, 1)}, as "
            "when a learning rate changes that is kept inside the velocity."
        )
        yield LateFault(cause, KEEP_RATE, _scale_gradient(first, factor))


def _describe_rate_change(lr: float, first: int, factor: float) -> tuple[str, str]:
    """Return the cause and the fix."""
    if is_near(factor, -1):
        cause = f"From step {first}, the update has the wrong sign, so it increases the loss."
        return cause, KEEP_SIGN
    if abs(factor) < 1e-3:
        cause = f"From step {first}, the weights are no longer updated."
        return cause, "Make one update for every batch."
    new_lr = format_distinctly(lr * factor, lr)
    return f"The learning rate changes at step {first}, from {lr:g} to {new_lr}.", KEEP_RATE


def _resets(config: ReferenceConfig, first: int) -> Iterator[LateFault]:
    parts = {"The optimizer's state is": (True, True)}
    if config.optimizer == "adam":
        parts["Adam's moments, but not its step count, are"] = (True, False)
        parts["Adam's step count, but not its moments, is"] = (False, True)
    for subject, (moments, step_count) in parts.items():
        cause = f"{subject} reset before step {first}"
        yield LateFault(f"{cause}.", KEEP_STATE, _reset(first, 0, moments, step_count))
        for period in (first - 1, first):  # a loop may count its steps from 0 or from 1
            repeated = f"{cause}, and again every {pluralize(period, 'step')}."
            yield LateFault(repeated, KEEP_STATE, _reset(first, period, moments, step_count))


def _reset(first: int, period: int, moments: bool, step_count: bool) -> StepHook:
    def hook(trainer: Trainer, step: int) -> None:
        if step == first or (period and step > first and (step - first) % period == 0):
            if moments:
                trainer.optimizer.moments.clear()
            if step_count:
                trainer.optimizer.step_count = 0

    return hook


def _scale_rate(first: int, scales_decay: bool, factor: float) -> StepHook:
    def hook(trainer: Trainer, step: int) -> None:
        if step == first:
            trainer.optimizer.lr *= factor
            trainer.optimizer.decay_lr *= factor if scales_decay else 1

    return hook


def _scale_gradient(first: int, factor: float) -> StepHook:
    def hook(trainer: Trainer, step: int) -> None:
        if step == first:
            trainer.loss_scale *= factor

    return hook


def _fit_factor(
    config: ReferenceConfig, probe: Probe, result: Weights, hook_for: Callable[[float], StepHook]
) -> float:
    """Fit, by least squares, a factor in which the probe's last step is linear."""

    def flatten(weights: Weights) -> Array:
        return np.concatenate([weights[key].ravel() for key in result])

    at_zero, at_one = (
        flatten(run_reference(config, probe, False, hooks=[hook_for(factor)])) for factor in (0, 1)
    )
    step = at_one - at_zero
    with np.errstate(all="ignore"):
        return float(step @ (flatten(result) - at_zero) / (step @ step + 1e-300))
