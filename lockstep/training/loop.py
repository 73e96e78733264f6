"""The training loop: blocks of steps, with curves, checkpoints and early stopping between them."""

from collections.abc import Callable

import numpy as np

from lockstep.data.arrays import Data
from lockstep.training.checkpoints import Checkpoints
from lockstep.training.close_up import first_steps
from lockstep.training.history import History
from lockstep.training.monitor import Monitor, Stopping
from lockstep.training.stopwatch import Stopwatch
from lockstep_spec import Array, Plan, State, Trainer


class Training:
    """One run of a plan."""

    def __init__(
        self, trainer: Trainer, plan: Plan, data: Data, stopping: Stopping, watch: Stopwatch
    ) -> None:
        self.trainer, self.plan, self.watch = trainer, plan, watch
        self.monitor = Monitor(plan.spec, plan.schedule.epochs, data, stopping, watch)
        sure_epochs = 1 if stopping.target_loss else plan.schedule.epochs
        if stopping.patience:
            sure_epochs = min(sure_epochs, stopping.patience + 1)

        initial = plan.initial_state()
        trainer.load(initial)
        self.checkpoints = Checkpoints(plan, sure_epochs * plan.steps_per_epoch, initial)
        self.monitor.start_from(self.monitor.measure(trainer.outputs, data.train)["loss"])
        self.step = 0
        self.losses: list[Array] = []
        self.epoch_losses = np.empty(0)  # of the latest steps, as many as an epoch has
        self.best_state: State | None = None
        self.diverged = False

    def run(self, progress: Callable[[float], None] = lambda share: None) -> History:
        per_epoch, total = self.plan.steps_per_epoch, self.plan.total_steps
        between_points = self.monitor.epochs_between_points * per_epoch
        finished = False
        while not finished:
            point = min((self.step // between_points + 1) * between_points, total)
            checkpoint = self.checkpoints.next_step(self.step)
            self._train_to(min(point, checkpoint, self.step + self.plan.block_steps))
            if self.step == point and not self.diverged:
                self._evaluate(epoch=point // per_epoch)
            if self.diverged:
                break
            finished = self.step == total or self.monitor.should_stop(self.step // per_epoch)
            if self.step == checkpoint or finished:
                self.checkpoints.add(self.trainer.state())
            progress(self.step / total)
        return self._history()

    def _train_to(self, stop: int) -> None:
        with self.watch("train"):
            losses = np.asarray(self.trainer.train(self.plan.steps(self.step, stop)), np.float64)
        if losses.shape != (stop - self.step,):
            raise ValueError(f"train() should give one loss a step, not the shape {losses.shape}")
        if self.step == 0:  # unlike the measured loss, a step's has penalties and class weights
            self.monitor.start_from(float(losses[0]))
        beyond = np.flatnonzero(~(np.abs(losses) <= self.monitor.loss_limit))  # NaN is beyond, too
        if beyond.size:
            self.diverged = True
            losses = losses[: beyond[0] + 1]
        self.losses.append(losses)
        self.epoch_losses = np.append(self.epoch_losses, losses)[-self.plan.steps_per_epoch :]
        self.step += len(losses)

    def _evaluate(self, epoch: int) -> None:
        rows = self.plan.sizes(0, self.plan.steps_per_epoch)
        train_loss = float(np.average(self.epoch_losses, weights=rows))
        self.diverged = not self.monitor.add_point(epoch, train_loss, self.trainer.outputs)
        if self.monitor.should_keep(epoch):
            self.best_state = self.trainer.state()

    def _history(self) -> History:
        kept = State(self.step, {}, {})
        if not self.diverged:
            kept = self.best_state or self.checkpoints.states[-1]
            self.trainer.load(kept)
        return History(
            **self.monitor.final_outputs(None if self.diverged else self.trainer.outputs),
            losses=np.concatenate(self.losses),
            checkpoints=self.checkpoints.states,
            curves=self.monitor.curves(),
            weights=kept.weights | kept.statistics,
            first_steps=first_steps(self.trainer, self.plan, self.step),
            best=self.monitor.best,
            diverged_at=self.step if self.diverged else None,
            loss_limit=self.monitor.loss_limit,
        )
