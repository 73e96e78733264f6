"""Checking predictions. They use code that no training step runs, so the audit doesn't cover it."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from lockstep.core.evaluation import accuracy, batched_outputs, mean_loss
from lockstep.training.history import History
from lockstep.training.plot_data import input_grid
from lockstep.training.trial import Trial
from lockstep.verdict import tolerance
from lockstep.verdict.audit import Audit
from lockstep.verdict.recorded import final_model_state
from lockstep.verdict.replay import replay
from lockstep.verdict.tolerance import FLOAT64, gap, gaps, max_abs, models_match, perturb
from lockstep.verdict.types import Difference, Fault
from lockstep_spec import Array, State
from lockstep_spec.network import CLASS_LOSSES

# train_loss is not listed: it is the mean of the steps' losses, which the audit covers.
TRAINING_CURVES, VALIDATION_CURVES = ("train_accuracy",), ("val_loss", "val_accuracy")


class Prediction:
    """One implementation's outputs from a state, and the tolerance for others' outputs."""

    def __init__(self, audit: Audit, name: str, state: State, x: Array) -> None:
        self.trainer, self.state, self.x = audit.trainers[name], state, x
        self.spec, self.tolerances = audit.plan.spec, audit.tolerances
        self.outputs = self._predict(state, x)

    def matches(self, outputs: Array) -> bool:
        """Return whether other outputs match these, leaving out those that overflow in both."""
        if outputs.shape != self.outputs.shape:
            return False
        compared = np.isfinite(outputs) | np.isfinite(self.outputs)
        size = gap(self.outputs[compared], outputs[compared])
        return any(size <= limit for limit in self._limits())

    def metric(self, curve: str, outputs: Array, y: Array) -> float:
        loss = self.spec.network.loss
        return accuracy(outputs, y) if curve.endswith("accuracy") else mean_loss(loss, outputs, y)

    def matches_metric(self, curve: str, value: float, y: Array) -> bool:
        """Return whether any outputs that match these could give a curve this value.
        An output within round-off of 0 may fall in either class, so an accuracy has a range too."""
        if not (np.isfinite(value) or np.isfinite(self.outputs).all()):
            return True
        for limit in self._limits():
            if self.spec.network.loss in CLASS_LOSSES:
                toward = away = limit * (2 * y - 1)
            else:
                toward = np.clip(y - self.outputs, -limit, limit)
                away = np.copysign(limit, y - self.outputs)
            best_and_worst = (self.outputs + toward, self.outputs - away)
            low, high = sorted(self.metric(curve, outputs, y) for outputs in best_and_worst)
            slack = FLOAT64.interval * max(1, max_abs([high]))  # for the metric's own round-off
            if low - slack <= value <= high + slack:
                return True
        return False

    def _limits(self) -> Iterator[float]:
        """Yield the basic tolerance, and then a wider one that takes longer to compute."""
        basic = self.tolerances.prediction * max(1, max_abs([self.outputs]))
        yield basic
        yield basic + tolerance.PERTURBATION_FACTOR * self._sensitivity

    @cached_property
    def _sensitivity(self) -> float:
        """Return how far the outputs move when the weights and inputs are perturbed."""
        x = self.x.astype(self.spec.input_dtype, copy=False)
        perturbed = perturb(self.state, x, self.tolerances.perturbation)
        return max_abs(gap(self.outputs, self._predict(*inputs)) for inputs in perturbed)

    def _predict(self, state: State, x: Array) -> Array:
        self.trainer.load(state)
        return batched_outputs(self.trainer.outputs, x, self.spec)


def compare_predictions(audit: Audit, state: State, x: Array) -> Fault | None:
    """Check that all implementations give the same outputs from one state."""
    predictions = {name: Prediction(audit, name, state, x) for name in audit.trainers}

    def agree(name: str, other: str) -> bool:
        return predictions[other].matches(predictions[name].outputs)

    for name in predictions:
        checker = audit.checker_for(name)
        if not agree(name, checker):
            size = gap(predictions[name].outputs, predictions[checker].outputs)
            difference, pair = Difference("forward", "outputs()", size), (name, checker)
            return Fault(state.step, difference, pair, audit.odd_one_out(pair, agree))
    return None


def check_recorded_predictions(
    audit: Audit, name: str, history: History, trial: Trial
) -> Fault | None:
    """Check a run's curves, saved weights and final outputs against the states it went through."""
    data, checker = trial.data, audit.checker_for(name)
    epochs = history.curves["epoch"].astype(int).tolist()
    best_epoch = history.best.get("best_epoch") if trial.monitoring.keep_best else None

    def fault(state: State, x: Array, quantity: str, size: float) -> Fault:
        finding = "Its recorded predictions differ from what its weights predict"
        difference = Difference("forward", quantity, size)
        in_record = Fault(state.step, difference, (name, name), name, finding)
        return compare_predictions(audit, state, x) or in_record  # the checker may be the wrong one

    for point, state in enumerate(_states_after(epochs, audit, name, history)):
        for split, curves in ((data.train, TRAINING_CURVES), (data.validation, VALIDATION_CURVES)):
            values = {c: history.curves[c][point] for c in curves if c in history.curves}
            if not values:
                continue
            expected = Prediction(audit, checker, state, split.x)
            for curve, value in values.items():
                if not expected.matches_metric(curve, value, split.y):
                    size = gap(value, expected.metric(curve, expected.outputs, split.y))
                    return fault(state, split.x, curve, size)
        if epochs[point] == (best_epoch or epochs[-1]):
            final = state

    if not models_match(final, final_model_state(history)):
        by_tensor = gaps(final.weights | final.statistics, history.weights)
        difference = Difference("update", *max(by_tensor.items(), key=lambda item: item[1]))
        finding = "The weights that it saved differ from those that it had"
        return Fault(final.step, difference, (name, name), name, finding)
    for x, outputs in (
        (data.validation.x, history.validation_outputs),
        (data.test.x, history.test_outputs),
        (input_grid(data), history.grid_outputs),
    ):
        if len(x):
            expected = Prediction(audit, checker, final, x)
            if not expected.matches(outputs):
                return fault(final, x, "outputs()", gap(expected.outputs, outputs))
    return None


def _states_after(epochs: list[int], audit: Audit, name: str, history: History) -> Iterator[State]:
    """Yield a run's state after each of these epochs, replaying where there is no checkpoint."""
    state = history.checkpoints[0]
    for step in (epoch * audit.plan.steps_per_epoch for epoch in epochs):
        earlier = (known for known in [state, *history.checkpoints] if known.step <= step)
        state = max(earlier, key=lambda known: known.step)
        if state.step < step:
            state = replay(audit.trainers[name], audit.plan, state, step).end
        yield state
