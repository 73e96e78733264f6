"""One seed's way through training: what is kept of it, and when it ends."""

from array import array

import numpy as np

from lockstep.core.arrays import PreparedData
from lockstep.training.checkpoints import Checkpoints
from lockstep.training.history import History
from lockstep.training.monitor import Monitor, MonitorSettings
from lockstep.training.plot_data import record_first_steps
from lockstep.training.stopwatch import Stopwatch
from lockstep_spec import Array, Plan, State, Trainer


class TrainingState:
    """It takes no step of the run itself. Its trainer is for predicting, and for the close-up."""

    def __init__(
        self,
        trainer: Trainer,
        plan: Plan,
        data: PreparedData,
        monitoring: MonitorSettings,
        stopwatch: Stopwatch,
    ) -> None:
        self.trainer, self.plan, self.stopwatch = trainer, plan, stopwatch
        self.monitor = Monitor(plan.spec, plan.schedule.epochs, data, monitoring, stopwatch)
        sure_epochs = 1 if monitoring.target_loss else plan.schedule.epochs
        if monitoring.patience:
            sure_epochs = min(sure_epochs, monitoring.patience + 1)

        initial = plan.initial_state()
        trainer.load(initial)
        sure_steps = sure_epochs * plan.steps_per_epoch
        self.checkpoints = Checkpoints(plan, sure_steps, initial, monitoring.checkpoints)
        self.monitor.start_from(self.monitor.measure(trainer.outputs, data.train)["loss"])
        self.step = 0
        self.losses = array("d")
        self.best_state: State | None = None
        self.finished = self.diverged = False
        self._plan_next_look()

    def took(self, losses: Array) -> None:
        """Note the losses of its next steps."""
        if self.step == 0:  # unlike the measured loss, a step's has penalties and class weights
            self.monitor.start_from(float(losses[0]))
        beyond = np.flatnonzero(~(np.abs(losses) <= self.monitor.loss_limit))  # NaN is beyond, too
        if beyond.size:
            self.finished = self.diverged = True
            losses = losses[: beyond[0] + 1]
        self.losses.frombytes(losses.tobytes())
        self.step += len(losses)

    @property
    def is_due(self) -> bool:
        return self.step == self.next_look and not self.finished

    def look(self) -> None:
        """Add a point to the curves, a checkpoint, or both. The trainer must hold this seed."""
        epoch = self.step // self.plan.steps_per_epoch
        if self.step == self._point:
            self._add_point(epoch)
        done = self.step == self.plan.total_steps or self.monitor.should_stop(epoch)
        self.finished = self.diverged or done
        if not self.diverged and (done or self.step == self._checkpoint):
            with self.stopwatch("record"):
                self.checkpoints.add(self.trainer.state())
        self._plan_next_look()

    def history(self) -> History:
        kept = State(self.step, {}, {})
        if not self.diverged:
            kept = self.best_state or self.checkpoints.states[-1]
            self.trainer.load(kept)
        return History(
            **self.monitor.final_outputs(None if self.diverged else self.trainer.outputs),
            losses=np.frombuffer(self.losses),
            checkpoints=self.checkpoints.states,
            curves=self.monitor.curves(),
            weights=kept.weights | kept.statistics,
            first_steps=record_first_steps(self.trainer, self.plan, self.step),
            best=self.monitor.best,
            diverged_at=self.step if self.diverged else None,
            loss_limit=self.monitor.loss_limit,
        )

    def _plan_next_look(self) -> None:
        between_points = self.monitor.epochs_between_points * self.plan.steps_per_epoch
        self._point = min((self.step // between_points + 1) * between_points, self.plan.total_steps)
        self._checkpoint = self.checkpoints.next_step(self.step)
        self.next_look = min(self._point, self._checkpoint)

    def _add_point(self, epoch: int) -> None:
        rows = self.plan.sizes(0, self.plan.steps_per_epoch)
        train_loss = float((rows * np.array(self.losses[-len(rows) :])).sum() / rows.sum())
        self.diverged = not self.monitor.add_point(epoch, train_loss, self.trainer.outputs)
        if self.monitor.should_keep(epoch):
            self.best_state = self.trainer.state()
