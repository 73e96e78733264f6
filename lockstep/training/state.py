"""Tracking one seed through training: its losses, its checkpoints, and when it ends."""

import math
from array import array

import numpy as np

from lockstep.training.history import History
from lockstep.training.monitor import Monitor, MonitorSettings
from lockstep.training.plot_data import record_first_steps
from lockstep_spec import Array, Plan, State, Trainer


class Checkpoints:
    """The state at every multiple of a stride, and the last state.

    The stride fits the shortest run that early stopping allows, and doubles whenever the list is
    full. So all runs of one job have their checkpoints at the same steps.
    """

    def __init__(self, plan: Plan, settings: MonitorSettings, initial: State) -> None:
        min_epochs = 1 if settings.target_loss else plan.schedule.epochs
        if settings.patience:
            min_epochs = min(min_epochs, settings.patience + 1)
        self.stride = math.ceil(min_epochs * plan.steps_per_epoch / (settings.checkpoints - 1))
        if self.stride > plan.steps_per_epoch:
            self.stride += -self.stride % plan.steps_per_epoch  # round up to whole epochs
        self.states, self.max_count = [initial], settings.checkpoints

    def add(self, state: State) -> None:
        if len(self.states) == self.max_count:
            self.stride *= 2
            self.states = self.states[::2]
        self.states.append(state)


class TrainingState:
    """One seed's progress. The loop takes the steps, and this uses the trainer to evaluate."""

    def __init__(self, trainer: Trainer, monitor: Monitor) -> None:
        self.trainer, self.monitor, self.plan = trainer, monitor, monitor.plan
        initial = self.plan.initial_state()
        trainer.load(initial)
        self.checkpoints = Checkpoints(self.plan, monitor.settings, initial)
        monitor.add_initial_loss(monitor.evaluate(trainer.outputs, monitor.data.train)["loss"])
        self.step = 0
        self.losses = array("d")
        self.best_state: State | None = None
        self.finished = self.diverged = False
        self._schedule_evaluation()

    def add_losses(self, losses: Array) -> None:
        """Record the losses of the next steps, up to the first one that has diverged."""
        if self.step == 0:  # unlike the evaluated loss, a step's has penalties and class weights
            self.monitor.add_initial_loss(float(losses[0]))
        too_large = np.flatnonzero(~(np.abs(losses) <= self.monitor.loss_limit))  # or NaN
        if too_large.size:
            self.finished = self.diverged = True
            losses = losses[: too_large[0] + 1]
        self.losses.frombytes(losses.tobytes())
        self.step += len(losses)

    @property
    def should_evaluate(self) -> bool:
        return self.step == self.next_evaluation and not self.finished

    def evaluate(self) -> None:
        """Add a point to the curves, a checkpoint, or both. The trainer must hold this seed."""
        epoch = self.step // self.plan.steps_per_epoch
        if self.step == self._next_point:
            rows = self.plan.sizes(0, self.plan.steps_per_epoch)
            train_loss = float((rows * np.array(self.losses[-len(rows) :])).sum() / rows.sum())
            self.diverged = not self.monitor.add_point(epoch, train_loss, self.trainer.outputs)
            if self.monitor.should_keep(epoch):
                self.best_state = self.trainer.state()
        done = self.step == self.plan.total_steps or self.monitor.should_stop(epoch)
        self.finished = self.diverged or done
        if not self.diverged and (done or self.step == self._next_checkpoint):
            with self.monitor.stopwatch("record"):
                best = self.best_state  # it may be this very state, which then needs no copy
                self.checkpoints.add(
                    best if best and best.step == self.step else self.trainer.state()
                )
        self._schedule_evaluation()

    def history(self) -> History:
        """Restore the best or the last weights, predict with them, and return the results."""
        final = State(self.step, {}, {})
        if not self.diverged:
            final = self.best_state or self.checkpoints.states[-1]
            self.trainer.load(final)
        return self.monitor.history(
            self.monitor.final_outputs(None if self.diverged else self.trainer.outputs),
            losses=np.frombuffer(self.losses),
            checkpoints=self.checkpoints.states,
            weights=final.weights | final.statistics,
            first_steps=record_first_steps(self.trainer, self.plan, self.step),
            diverged_at=self.step if self.diverged else None,
        )

    def _schedule_evaluation(self) -> None:
        """Set the steps of the next point on the curves and of the next checkpoint."""
        interval = self.monitor.eval_every * self.plan.steps_per_epoch
        self._next_point = min((self.step // interval + 1) * interval, self.plan.total_steps)
        self._next_checkpoint = (self.step // self.checkpoints.stride + 1) * self.checkpoints.stride
        self.next_evaluation = min(self._next_point, self._next_checkpoint)
