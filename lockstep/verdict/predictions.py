"""Checking predictions, which take a path of their own that no training step goes through."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from lockstep.core.arrays import PreparedData
from lockstep.core.evaluation import accuracy, batched_outputs, mean_loss
from lockstep.training.history import History
from lockstep.training.plot_data import input_grid
from lockstep.training.trial import Trial
from lockstep.verdict.audit import Audit
from lockstep.verdict.nudging import nudges
from lockstep.verdict.recorded import final_model_state
from lockstep.verdict.replay import replay
from lockstep.verdict.tolerance import FLOAT64, NUDGE_FACTOR, gap, gaps, largest, models_match
from lockstep.verdict.types import Difference, Fault
from lockstep_spec import Array, State
from lockstep_spec.spec import CLASS_LOSSES

# The training loss is the mean of the steps' losses, which the audit covers.
TRAINING_CURVES, VALIDATION_CURVES = ("train_accuracy",), ("val_loss", "val_accuracy")
NOT_FROM_ITS_WEIGHTS = "Its recorded predictions don't follow from its weights"


class Prediction:
    """What one implementation predicts from a state, and how far others may be from that."""

    def __init__(self, audit: Audit, name: str, state: State, x: Array) -> None:
        self.audit, self.trainer, self.state, self.x = audit, audit.trainers[name], state, x
        self.outputs = self._predict(state, x)

    def allowances(self) -> Iterator[float]:
        """Yield the plain tolerance, and then a wider one that takes longer to find."""
        plain = self.audit.tolerances.prediction * max(1, largest([self.outputs]))
        yield plain
        yield plain + NUDGE_FACTOR * self._sensitivity

    def allows(self, outputs: Array) -> bool:
        """Rows too large for the precision overflow in every implementation, and are left out."""
        if outputs.shape != self.outputs.shape:
            return False
        compared = np.isfinite(outputs) | np.isfinite(self.outputs)
        size = gap(self.outputs[compared], outputs[compared])
        return any(size <= allowed for allowed in self.allowances())

    def measure(self, curve: str, outputs: Array, y: Array) -> float:
        loss = self.audit.plan.spec.network.loss
        return accuracy(outputs, y) if curve.endswith("accuracy") else mean_loss(loss, outputs, y)

    def allows_measure(self, curve: str, value: float, y: Array) -> bool:
        """Tell whether any outputs that are allowed could give a curve this value.

        An output within round-off of 0 may fall in either class, so an accuracy has a range too.
        """
        if not (np.isfinite(value) or np.isfinite(self.outputs).all()):
            return True
        for allowed in self.allowances():
            if self.audit.plan.spec.network.loss in CLASS_LOSSES:
                toward = away = allowed * (2 * y - 1)
            else:
                toward = np.clip(y - self.outputs, -allowed, allowed)
                away = np.copysign(allowed, y - self.outputs)
            ends = (self.outputs + toward, self.outputs - away)
            low, high = sorted(self.measure(curve, outputs, y) for outputs in ends)
            slack = FLOAT64.interval * max(1, largest([high]))  # for the measure's own round-off
            if low - slack <= value <= high + slack:
                return True
        return False

    @cached_property
    def _sensitivity(self) -> float:
        x = self.x.astype(self.audit.plan.spec.precision, copy=False)
        moved = nudges(self.state, x, self.audit.tolerances.nudge)
        return largest(gap(self.outputs, self._predict(*each)) for each in moved)

    def _predict(self, state: State, x: Array) -> Array:
        self.trainer.load(state)
        return batched_outputs(self.trainer.outputs, x, self.audit.plan.spec)


def check_predicting(audit: Audit, state: State, data: PreparedData) -> Fault | None:
    """Check that the implementations predict alike from one state, on all rows."""
    parts = filter(None, (data.test, data.validation, data.train))
    return next(filter(None, (_compare_predicting(audit, state, part.x) for part in parts)), None)


def check_recorded_predictions(
    audit: Audit, name: str, history: History, trial: Trial
) -> Fault | None:
    """Check a run's curves, kept weights and final outputs against the states it went through."""
    data, checker = trial.data, audit.checker_of(name)
    epochs = history.curves["epoch"].astype(int).tolist()
    kept_epoch = history.best.get("best_epoch") if trial.monitoring.keep_best else None

    def fault(state: State, x: Array, what: str, size: float) -> Fault:
        """The run may be right and the checker wrong, which their predictions then show."""
        difference = Difference("forward", what, size)
        own = Fault(state.step, difference, (name, name), name, NOT_FROM_ITS_WEIGHTS)
        return _compare_predicting(audit, state, x) or own

    for point, state in enumerate(_states_after(epochs, audit, name, history)):
        for part, curves in ((data.train, TRAINING_CURVES), (data.validation, VALIDATION_CURVES)):
            values = {c: history.curves[c][point] for c in curves if c in history.curves}
            if not values:
                continue
            expected = Prediction(audit, checker, state, part.x)
            for curve, value in values.items():
                if not expected.allows_measure(curve, value, part.y):
                    size = gap(value, expected.measure(curve, expected.outputs, part.y))
                    return fault(state, part.x, curve, size)
        if epochs[point] == (kept_epoch or epochs[-1]):
            at_kept_epoch = state

    kept = final_model_state(history)
    if not models_match(at_kept_epoch, kept):
        found = gaps(at_kept_epoch.weights | at_kept_epoch.statistics, history.weights)
        tensor = max(found, key=found.__getitem__)
        difference = Difference("update", tensor, found[tensor])
        finding = "The weights that it kept are not those that it had"
        return Fault(at_kept_epoch.step, difference, (name, name), name, finding)
    for x, outputs in (
        (data.validation.x, history.validation_outputs),
        (data.test.x, history.test_outputs),
        (input_grid(data), history.grid_outputs),
    ):
        if len(x) and not (expected := Prediction(audit, checker, at_kept_epoch, x)).allows(
            outputs
        ):
            return fault(at_kept_epoch, x, "outputs()", gap(expected.outputs, outputs))
    return None


def _compare_predicting(audit: Audit, state: State, x: Array) -> Fault | None:
    found = {name: Prediction(audit, name, state, x) for name in audit.trainers}

    def alike(name: str, witness: str) -> bool:
        return found[witness].allows(found[name].outputs)

    for name in found:
        if not alike(name, checker := audit.checker_of(name)):
            size, pair = gap(found[name].outputs, found[checker].outputs), (name, checker)
            difference = Difference("forward", "outputs()", size)
            return Fault(state.step, difference, pair, audit.odd_one_out(pair, alike))
    return None


def _states_after(epochs: list[int], audit: Audit, name: str, history: History) -> Iterator[State]:
    """Yield a run's state after each of these epochs. It is replayed between checkpoints."""
    state = history.checkpoints[0]
    for step in (epoch * audit.plan.steps_per_epoch for epoch in epochs):
        earlier = (each for each in [state, *history.checkpoints] if each.step <= step)
        state = max(earlier, key=lambda each: each.step)
        if state.step < step:
            state = replay(audit.trainers[name], audit.plan, state, step).end
        yield state
