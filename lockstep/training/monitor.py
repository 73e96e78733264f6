"""Evaluating a model between epochs, and deciding when to stop training."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lockstep.core.arrays import DataSplit, PreparedData
from lockstep.core.evaluation import MAX_BATCH_VALUES, accuracy, batched_outputs, mean_loss
from lockstep.training.history import MAX_CURVE_POINTS, CurvePoint, History
from lockstep.training.plot_data import input_grid
from lockstep.training.stopwatch import Stopwatch
from lockstep_spec import Array, Plan

DIVERGENCE_FACTOR = 1e6  # a loss that has grown by this factor has diverged
SMALL_OUTPUT = 100  # outputs below this can't give such a loss, so it needn't be computed

Predictor = Callable[[Array], Array]  # maps inputs to logits, or to values for regression


class MonitorSettings(NamedTuple):
    """The settings for early stopping, and for which weights to keep."""

    patience: int | None = None
    target_loss: float | None = None
    keep_best: bool = False
    best_by_error: bool = False  # rank epochs by validation error rate, with the loss breaking ties
    checkpoints: int = 32  # at most


class Monitor:
    """Collects one seed's curves, tracks its best epoch, and detects divergence."""

    def __init__(
        self, plan: Plan, data: PreparedData, settings: MonitorSettings, stopwatch: Stopwatch
    ) -> None:
        self.plan, self.data, self.settings, self.stopwatch = plan, data, settings, stopwatch
        may_stop = settings.patience or settings.target_loss
        self.eval_every = 1 if may_stop else math.ceil(plan.schedule.epochs / MAX_CURVE_POINTS)
        self._loss, self.loss_limit = plan.spec.network.loss, DIVERGENCE_FACTOR
        self.points: list[CurvePoint] = []
        self.best: dict[str, float] = {}
        self._best_error_and_loss = (math.inf, math.inf)

    def add_initial_loss(self, loss: float) -> None:
        """Raise `loss_limit` so that divergence is relative to the largest finite initial loss."""
        if math.isfinite(loss):
            self.loss_limit = max(self.loss_limit, DIVERGENCE_FACTOR * loss)

    def add_point(self, epoch: int, train_loss: float, model: Predictor) -> bool:
        """Evaluate the model and add a point to the curves. Return False if it has diverged."""
        (outputs, val_outputs), y = self._curve_outputs(model), self.data.train.y
        with self.stopwatch("predict"):
            # A step's loss comes before its update, so only this shows that the last one blew up.
            is_small = np.abs(outputs).max() < SMALL_OUTPUT
            if not (is_small or mean_loss(self._loss, outputs, y) <= self.loss_limit):
                return False
            train = {"loss": train_loss}
            if self.data.target.classes:
                train["accuracy"] = accuracy(outputs, y)
        validation = self._metrics(val_outputs, self.data.validation) if len(val_outputs) else {}
        self.points.append(
            {"epoch": epoch}
            | {f"train_{name}": value for name, value in train.items()}
            | {f"val_{name}": value for name, value in validation.items()}
        )
        loss = validation.get("loss", math.inf)
        error = 1 - validation.get("accuracy", 1) if self.settings.best_by_error else 0
        if loss < math.inf and (error, loss) < self._best_error_and_loss:
            self._best_error_and_loss = (error, loss)
            self.best |= {"best_epoch": epoch, "best_val_loss": loss}
        if self.settings.target_loss and train_loss <= self.settings.target_loss:
            self.best["epochs_to_target"] = epoch
        return True

    def should_keep(self, epoch: int) -> bool:
        """Return whether this epoch's weights are the ones to restore at the end, so far."""
        return self.settings.keep_best and self.best.get("best_epoch") == epoch

    def should_stop(self, epoch: int) -> bool:
        waited = epoch - self.best.get("best_epoch", 0)
        return "epochs_to_target" in self.best or waited >= (self.settings.patience or math.inf)

    def evaluate(self, model: Predictor, split: DataSplit) -> dict[str, float]:
        """Return the model's loss on a split, and its accuracy if the target has classes."""
        return self._metrics(self._predict(model, split.x), split)

    def _metrics(self, outputs: Array, split: DataSplit) -> dict[str, float]:
        with self.stopwatch("predict"):
            metrics = {"loss": mean_loss(self._loss, outputs, split.y)}
            if self.data.target.classes:
                metrics["accuracy"] = accuracy(outputs, split.y)
        return metrics

    def final_outputs(self, model: Predictor | None) -> list[Array]:
        """Return the validation, test and grid outputs. Without a model they are empty."""
        inputs = (self.data.validation.x, self.data.test.x, input_grid(self.data))
        return [self._predict(model, x) for x in inputs]

    def history(self, outputs: list[Array], **fields: Any) -> History:
        """Return a `History` with the curves, the given `final_outputs` and any other fields."""
        names = self.points[0] if self.points else ()
        fields["curves"] = {name: np.array([p[name] for p in self.points]) for name in names}
        validation, test, grid = outputs
        return History(validation, test, grid, best=self.best, loss_limit=self.loss_limit, **fields)

    def _curve_outputs(self, model: Predictor) -> list[Array]:
        """Return the outputs for the training rows and for the validation rows."""
        data = self.data
        if data.train.x.size > MAX_BATCH_VALUES:
            return [self._predict(model, split.x) for split in (data.train, data.validation)]
        # On a small table, a call to a framework takes longer than its arithmetic.
        outputs = self._predict(model, data.train_and_validation_x)
        return [outputs[: len(data.train)], outputs[len(data.train) :]]

    def _predict(self, model: Predictor | None, x: Array) -> Array:
        if model is None or not len(x):
            return self.data.train.y[:0]
        with self.stopwatch("predict"):
            return batched_outputs(model, x, self.plan.spec)
