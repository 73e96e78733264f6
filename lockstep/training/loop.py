"""The training loop: blocks of steps, with curves, checkpoints and early stopping between them."""

import math
from collections.abc import Callable

import numpy as np

from lockstep.data.arrays import Data, Part
from lockstep.training.checkpoints import Checkpoints
from lockstep.training.history import MOST_CURVE_POINTS, History
from lockstep.training.metrics import accuracy, mean_loss, outputs_of
from lockstep.training.stopwatch import Stopwatch
from lockstep_spec import Array, Plan, State, Tensors, Trainer

DIVERGED_GROWTH = 1e6


class Training:
    """One run of a plan."""

    def __init__(
        self, trainer: Trainer, plan: Plan, data: Data, patience: int | None, watch: Stopwatch
    ) -> None:
        self.trainer, self.plan, self.data, self.watch = trainer, plan, data, watch
        self.patience = patience
        epochs = plan.schedule.epochs
        self.epochs_between_points = 1 if patience else math.ceil(epochs / MOST_CURVE_POINTS)
        sure_epochs = min(epochs, patience + 1) if patience else epochs

        initial = plan.initial_state()
        trainer.load(initial)
        self.checkpoints = Checkpoints(plan, sure_epochs * plan.steps_per_epoch, initial)
        self.loss_limit = DIVERGED_GROWTH * max(1.0, self._measure(data.train)["loss"])
        self.step = 0
        self.losses: list[Array] = []
        self.points: list[dict[str, float]] = []
        self.best: dict[str, float] = {}
        self.best_state: State | None = None
        self.diverged = False

    def run(self, progress: Callable[[float], None] = lambda share: None) -> History:
        per_epoch, total = self.plan.steps_per_epoch, self.plan.total_steps
        between_points = self.epochs_between_points * per_epoch
        finished = False
        while not finished:
            point = min((self.step // between_points + 1) * between_points, total)
            checkpoint = self.checkpoints.next_step(self.step)
            self._train_to(min(point, checkpoint, self.step + self.plan.block_steps))
            if self.step == point and not self.diverged:
                self._evaluate(epoch=point // per_epoch)
            if self.diverged:
                break
            finished = self.step == total or self._out_of_patience()
            if self.step == checkpoint or finished:
                self.checkpoints.add(self.trainer.state())
            progress(self.step / total)
        return self._history()

    def _train_to(self, stop: int) -> None:
        with self.watch("train"):
            losses = np.asarray(self.trainer.train(self.plan.steps(self.step, stop)), np.float64)
        if losses.shape != (stop - self.step,):
            raise ValueError(f"train() should give one loss a step, not the shape {losses.shape}")
        beyond = np.flatnonzero(~(np.abs(losses) <= self.loss_limit))  # NaN is beyond, too
        if beyond.size:
            self.diverged = True
            losses = losses[: beyond[0] + 1]
        self.losses.append(losses)
        self.step += len(losses)

    def _evaluate(self, epoch: int) -> None:
        train = self._measure(self.data.train)
        # Step losses come before their updates, so only this can show that the last one blew up.
        if not train.pop("loss") <= self.loss_limit:
            self.diverged = True
            return
        validation = self._measure(self.data.validation) if self.data.validation else {}
        self.points.append(
            {"epoch": epoch}
            | {f"train_{name}": value for name, value in train.items()}
            | {f"val_{name}": value for name, value in validation.items()}
        )
        if validation.get("loss", math.inf) < self.best.get("best_val_loss", math.inf):
            self.best = {"best_epoch": epoch, "best_val_loss": validation["loss"]}
            if self.patience:
                self.best_state = self.trainer.state()

    def _out_of_patience(self) -> bool:
        epochs_since_best = self.step // self.plan.steps_per_epoch - self.best.get("best_epoch", 0)
        return self.patience is not None and epochs_since_best >= self.patience

    def _outputs(self, part: Part) -> Array:
        return outputs_of(self.trainer, part.x.astype(self.plan.spec.precision, copy=False))

    def _measure(self, part: Part) -> dict[str, float]:
        loss = self.plan.spec.network.loss
        with self.watch("predict"):
            outputs = self._outputs(part)
            measures = {"loss": mean_loss(loss, outputs, part.y)}
            if loss != "mse":
                measures["accuracy"] = accuracy(outputs, part.y)
        return measures

    def _history(self) -> History:
        losses = np.concatenate(self.losses)
        weights: Tensors = {}
        test_outputs = self.data.test.y[:0]
        if not self.diverged:
            kept = self.best_state or self.checkpoints.states[-1]
            self.trainer.load(kept)
            weights = kept.weights
            if self.data.test:
                with self.watch("predict"):
                    test_outputs = self._outputs(self.data.test)
        return History(
            losses=losses,
            checkpoints=self.checkpoints.states,
            curves=self._curves(losses),
            weights=weights,
            test_outputs=test_outputs,
            best=self.best,
            diverged_at=self.step if self.diverged else None,
            loss_limit=self.loss_limit,
        )

    def _curves(self, losses: Array) -> dict[str, Array]:
        if not self.points:
            return {}
        curves = {name: np.array([point[name] for point in self.points]) for name in self.points[0]}
        per_epoch, epochs = self.plan.steps_per_epoch, curves.pop("epoch")
        by_epoch = losses[: epochs[-1] * per_epoch].reshape(-1, per_epoch)[epochs - 1]
        train_loss = np.average(by_epoch, axis=1, weights=self.plan.sizes(0, per_epoch))
        return {"epoch": epochs, "train_loss": train_loss, **curves}
