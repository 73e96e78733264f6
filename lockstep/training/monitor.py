"""Measuring a model between epochs, and deciding when it has trained enough."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lockstep.core.arrays import DataSplit, PreparedData
from lockstep.core.evaluation import accuracy, batched_outputs, mean_loss
from lockstep.training.history import MAX_CURVE_POINTS
from lockstep.training.plot_data import input_grid
from lockstep.training.stopwatch import Stopwatch
from lockstep_spec import Array, Spec, Tensors

DIVERGED_GROWTH = 1e6

Outputs = Callable[[Array], Array]


class MonitorSettings(NamedTuple):
    """Reasons to stop before the last epoch, and which weights to keep."""

    patience: int | None = None
    target_loss: float | None = None
    keep_best: bool = False
    by_error: bool = False  # the best epoch misclassifies the fewest rows, and then has least loss
    checkpoints: int = 32  # at most


class Monitor:
    def __init__(
        self,
        spec: Spec,
        epochs: int,
        data: PreparedData,
        monitoring: MonitorSettings,
        stopwatch: Stopwatch,
    ) -> None:
        self.spec, self.data, self.monitoring, self.stopwatch = spec, data, monitoring, stopwatch
        may_stop = monitoring.patience or monitoring.target_loss
        self.epochs_between_points = 1 if may_stop else math.ceil(epochs / MAX_CURVE_POINTS)
        self.loss_limit = DIVERGED_GROWTH
        self.points: list[dict[str, float]] = []
        self.best: dict[str, float] = {}
        self._lowest = (math.inf, math.inf)

    def start_from(self, loss: float) -> None:
        """Growth is measured from the largest finite loss given here."""
        if math.isfinite(loss):
            self.loss_limit = max(self.loss_limit, DIVERGED_GROWTH * loss)

    def add_point(self, epoch: int, train_loss: float, outputs: Outputs) -> bool:
        """Measure the model at the end of an epoch. False if it has diverged."""
        train = self.measure(outputs, self.data.train)
        # Step losses come before their updates, so only this can show that the last one blew up.
        if not train["loss"] <= self.loss_limit:
            return False
        validation = self.measure(outputs, self.data.validation) if self.data.validation else {}
        self.points.append(
            {"epoch": epoch}
            | {f"train_{name}": value for name, value in (train | {"loss": train_loss}).items()}
            | {f"val_{name}": value for name, value in validation.items()}
        )
        loss = validation.get("loss", math.inf)
        error = 1 - validation.get("accuracy", 1) if self.monitoring.by_error else 0
        if loss < math.inf and (error, loss) < self._lowest:
            self._lowest = (error, loss)
            self.best |= {"best_epoch": epoch, "best_val_loss": loss}
        if self.monitoring.target_loss and train_loss <= self.monitoring.target_loss:
            self.best["epochs_to_target"] = epoch
        return True

    def should_keep(self, epoch: int) -> bool:
        """Whether the run would come back to this epoch's weights."""
        return self.monitoring.keep_best and self.best.get("best_epoch") == epoch

    def should_stop(self, epoch: int) -> bool:
        waited = epoch - self.best.get("best_epoch", 0)
        return "epochs_to_target" in self.best or waited >= (self.monitoring.patience or math.inf)

    def predict(self, outputs: Outputs, x: Array) -> Array:
        if not len(x):
            return self.data.train.y[:0]
        with self.stopwatch("predict"):
            return batched_outputs(outputs, x, self.spec)

    def final_outputs(self, outputs: Outputs | None) -> dict[str, Any]:
        """Those that a `History` keeps. They are empty for a model that diverged."""
        data = self.data
        inputs = {"validation": data.validation.x, "test": data.test.x, "grid": input_grid(data)}
        return {
            f"{name}_outputs": self.predict(outputs, x) if outputs else data.train.y[:0]
            for name, x in inputs.items()
        }

    def measure(self, outputs: Outputs, part: DataSplit) -> dict[str, float]:
        predicted = self.predict(outputs, part.x)
        with self.stopwatch("predict"):
            measures = {"loss": mean_loss(self.spec.network.loss, predicted, part.y)}
            if self.data.target.classes:
                measures["accuracy"] = accuracy(predicted, part.y)
        return measures

    def curves(self) -> Tensors:
        names = self.points[0] if self.points else ()
        return {name: np.array([point[name] for point in self.points]) for name in names}
