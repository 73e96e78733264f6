"""`mode=native`: the framework's own loop trains, and is measured between epochs as any run is."""

import time
from collections.abc import Callable
from dataclasses import replace

from lockstep.core.arrays import PreparedData
from lockstep.training.history import History
from lockstep.training.monitor import Monitor, MonitorSettings
from lockstep.training.stopwatch import Stopwatch
from lockstep_spec import Plan, Tensors
from lockstep_spec.initial import initial_state
from lockstep_spec.native import Fitted, NativeFit
from scratch_impl.trainer import ScratchTrainer


class NativeTraining:
    """The framework is given the plan's rows, and draws the rest itself."""

    def __init__(
        self,
        fit: NativeFit,
        plan: Plan,
        data: PreparedData,
        monitoring: MonitorSettings,
        stopwatch: Stopwatch,
    ) -> None:
        self.fit, self.plan, self.data, self.stopwatch = fit, plan, data, stopwatch
        self.monitor = Monitor(plan.spec, plan.schedule.epochs, data, monitoring, stopwatch)
        self._set_loss_limit()
        self.epoch = 0
        self.diverged = False
        self.weights: Tensors = {}
        self.outputs = self.monitor.final_outputs(None)

    def run(self, progress: Callable[[float], None] = lambda share: None) -> History:
        plan, resumed = self.plan, time.perf_counter()

        def after_epoch(loss: float, fitted: Fitted) -> bool:
            nonlocal resumed
            self.stopwatch.seconds["train"] += time.perf_counter() - resumed
            finished = self._after_epoch(float(loss), fitted)
            progress(self.epoch / plan.schedule.epochs)
            resumed = time.perf_counter()
            return finished

        x, y = (values.astype(plan.spec.precision, copy=False) for values in (plan.x, plan.y))
        self.fit(plan.spec, plan.schedule, x, y, after_epoch)
        if not (self.weights or self.diverged):
            raise ValueError("fit() should call after_epoch() after each epoch, until told to stop")
        return History(
            **(self.monitor.final_outputs(None) if self.diverged else self.outputs),
            curves=self.monitor.curves(),
            weights={} if self.diverged else self.weights,
            best=self.monitor.best,
            diverged_at=self.epoch * plan.steps_per_epoch if self.diverged else None,
            loss_limit=self.monitor.loss_limit,
        )

    def _set_loss_limit(self) -> None:
        """The framework's untrained model is never seen, so a hand-written one stands in for it:
        with the config's initial weights, and with Glorot's, which are like a framework's own."""
        stand_in = ScratchTrainer(self.plan.spec)
        for init in {self.plan.schedule.init, "glorot"}:
            stand_in.load(initial_state(self.plan.spec, replace(self.plan.schedule, init=init)))
            self.monitor.start_from(self.monitor.measure(stand_in.outputs, self.data.train)["loss"])
            self.monitor.start_from(float(stand_in.train(self.plan.steps(0, 1))[0]))

    def _after_epoch(self, loss: float, fitted: Fitted) -> bool:
        monitor = self.monitor
        self.epoch += 1
        last = self.epoch == self.plan.schedule.epochs
        self.diverged = not abs(loss) <= monitor.loss_limit
        if not self.diverged and (last or self.epoch % monitor.epochs_between_points == 0):
            self.diverged = not monitor.add_point(self.epoch, loss, fitted.outputs)
        if self.diverged:
            return True
        finished = last or monitor.should_stop(self.epoch)
        if monitor.should_keep(self.epoch) or (finished and not self.weights):
            self.weights = fitted.weights()
            self.outputs = monitor.final_outputs(fitted.outputs)
        return finished
