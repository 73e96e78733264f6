"""`mode=native`: the framework's own loop trains, and Lockstep evaluates it between epochs."""

import time
from dataclasses import replace

from lockstep.training.history import History
from lockstep.training.monitor import Monitor
from lockstep.training.progress import ProgressReport
from lockstep_spec import Tensors
from lockstep_spec.initial import initial_state
from lockstep_spec.native import Fitted, NativeFit
from scratch_impl.trainer import ScratchTrainer


class NativeTraining:
    """One native run. The framework gets the plan's rows, and draws its own weights and batches."""

    def __init__(self, monitor: Monitor, progress: ProgressReport) -> None:
        self.monitor, self.plan, self.progress = monitor, monitor.plan, progress
        self._set_loss_limit()
        self.epoch = 0
        self.diverged = False
        self.weights: Tensors = {}

    def run(self, fit: NativeFit) -> History:
        """Train with an implementation's native `fit` function, and return the results."""
        plan, self._resumed_at = self.plan, time.perf_counter()
        x = plan.x.astype(plan.spec.input_dtype, copy=False)
        y = plan.y.astype(plan.spec.precision, copy=False)
        fit(plan.spec, plan.schedule, x, y, self._after_epoch)
        if self.diverged:
            step = self.epoch * plan.steps_per_epoch
            return self.monitor.history(self.monitor.final_outputs(None), diverged_at=step)
        if not self.weights:
            raise ValueError("fit() should call after_epoch() after each epoch, until told to stop")
        return self.monitor.history(self.outputs, weights=self.weights)

    def _set_loss_limit(self) -> None:
        """Estimate the initial loss with scratch, since the framework's first weights are never
        seen. Use the config's initialisation, and Glorot's, which is like a framework's own."""
        monitor, trainer = self.monitor, ScratchTrainer(self.plan.spec)
        for init in {self.plan.schedule.init, "glorot"}:
            trainer.load(initial_state(self.plan.spec, replace(self.plan.schedule, init=init)))
            monitor.add_initial_loss(monitor.evaluate(trainer.outputs, monitor.data.train)["loss"])
            monitor.add_initial_loss(float(trainer.train(self.plan.steps(0, 1))[0]))

    def _after_epoch(self, loss: float, fitted: Fitted) -> bool:
        """Evaluate the model, keep its weights if needed, and return whether to stop."""
        monitor, epochs = self.monitor, self.plan.schedule.epochs
        monitor.stopwatch.seconds["train"] += time.perf_counter() - self._resumed_at
        self.epoch += 1
        self.diverged = not abs(float(loss)) <= monitor.loss_limit
        if not self.diverged and (self.epoch == epochs or self.epoch % monitor.eval_every == 0):
            self.diverged = not monitor.add_point(self.epoch, float(loss), fitted.outputs)
        done = self.epoch == epochs or monitor.should_stop(self.epoch)
        if not self.diverged and (monitor.should_keep(self.epoch) or (done and not self.weights)):
            self.weights, self.outputs = fitted.weights(), monitor.final_outputs(fitted.outputs)
        self.progress(self.epoch / epochs, float(loss), [monitor])
        self._resumed_at = time.perf_counter()
        return self.diverged or done
