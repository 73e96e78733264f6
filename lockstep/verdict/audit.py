"""The audit: replaying each run from its own checkpoints, next to a second implementation."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lockstep.errors import LockstepError
from lockstep.training.history import History
from lockstep.verdict import tolerance
from lockstep.verdict.origin import wrong_backward_pass
from lockstep.verdict.replay import Segment, replay, retrace
from lockstep.verdict.step import Step, check_step
from lockstep.verdict.tolerance import RUN_TOLERANCE, TOLERANCES, Tolerances, gap, perturb
from lockstep.verdict.types import STEP_PHASES, Difference, Fault
from lockstep_spec import Plan, Record, State, Trainer

PREFERRED_CHECKERS = ("scratch", "torch")  # any would do, but these are fastest for a single step

Progress = Callable[[float], None]  # called with the fraction that is done


@dataclass(frozen=True)
class Audit:
    """The audit of one trial in one precision. A `name` is that of an implementation."""

    trainers: dict[str, Trainer]  # in the plan's precision
    plan: Plan
    loss_limit: float
    float64_trainers: dict[str, Trainer]  # empty unless the plan's precision is float32

    @property
    def tolerances(self) -> Tolerances:
        return TOLERANCES[self.plan.spec.precision]

    def checker_for(self, name: str) -> str:
        """Return the implementation that checks this one."""
        candidates = (*PREFERRED_CHECKERS, *self.trainers)
        return next(other for other in candidates if other in self.trainers and other != name)

    def odd_one_out(self, pair: tuple[str, str], agree: Callable[[str, str], bool]) -> str | None:
        """Return the one of the pair that no third implementation agrees with, if there is one."""
        others = [name for name in self.trainers if name not in pair]
        alone = [name for name in pair if not any(agree(name, other) for other in others)]
        return alone[0] if len(alone) == 1 else None

    def find_fault(
        self, histories: dict[str, History], as_recorded: bool, progress: Progress
    ) -> Fault | None:
        """Return the earliest fault in any run. If the runs were recorded in this precision, check
        the records themselves. Otherwise use their checkpoints only as starting points."""
        intervals = [
            (start, end, name)
            for name, run in histories.items()
            for start, end in zip(run.checkpoints, [*run.checkpoints[1:], None], strict=True)
            if start.step < len(run.losses)  # only a diverged run has steps after its last state
        ]
        faults: list[Fault] = []
        last_step = max(len(history.losses) for history in histories.values())
        intervals.sort(key=lambda interval: interval[0].step)
        for number, (start, end, name) in enumerate(intervals):
            if start.step >= last_step:
                break
            progress(number / len(intervals))
            losses = histories[name].losses[start.step : end.step if end else None]
            start, stop = start.astype(self.plan.spec.precision), start.step + len(losses)
            if not as_recorded or last_step < stop:
                segment = self._replay(name, start, min(stop, last_step))
            else:
                segment = Segment(losses, end or self._replay(name, start, stop).end)
            if fault := self._check_interval(name, start, segment):
                faults.append(fault)
                last_step = min(last_step, fault.step)
        return min(faults, key=_fault_order, default=None)

    def _replay(self, name: str, start: State, stop: int) -> Segment:
        return replay(self.trainers[name], self.plan, start, stop)

    def _check_interval(self, name: str, start: State, segment: Segment) -> Fault | None:
        """Replay an interval in the checker, and check each step if the result differs."""
        stop = start.step + len(segment.losses)
        if not segment.matches(self._replay(self.checker_for(name), start, stop), self.tolerances):
            return self._check_steps(name, start, stop) or self._check_replay(name, start, segment)
        if self.plan.spec.precision == "float32":  # a coarse match, so check the first step anyway
            return self._check_steps(name, start, start.step + 1)
        return None

    def _check_steps(self, name: str, start: State, stop: int) -> Fault | None:
        """Check each traced step against the checker, and then `train()` against the trace."""
        checker, before, losses = self.checker_for(name), start, []
        for batch, record in retrace(self.trainers[name], self.plan, start, stop):
            step = Step(self.plan.spec, before, batch)
            if difference := self._check_step(step, record, name, checker):
                records = {name: record, checker: step.trace_with(self.trainers[checker])}
                if all(map(self._has_diverged, records.values())):
                    break  # then neither of them can be called right or wrong
                return self._step_fault(step, difference, records)
            before = record.state
            losses.append(record.loss)
        stop = start.step + len(losses)
        if not losses or Segment(np.array(losses), before).matches(self._replay(name, start, stop)):
            return None
        return self._fast_loop_fault(name, start, stop)

    def _check_step(self, step: Step, record: Record, name: str, checker: str) -> Difference | None:
        float64 = [self.float64_trainers[impl] for impl in (name, checker) if self.float64_trainers]
        return check_step(step, record, self.trainers[name], self.trainers[checker], float64)

    def _has_diverged(self, record: Record) -> bool:
        is_finite = all(np.isfinite(weight).all() for weight in record.state.weights.values())
        return not (is_finite and abs(record.loss) <= self.loss_limit)

    def _step_fault(self, step: Step, difference: Difference, records: dict[str, Record]) -> Fault:
        """Return the fault for two differing records, with the odd one out if there is one."""
        audited, checker = records

        def agree(name: str, other: str) -> bool:
            return not self._check_step(step, records[name], name, other)

        pair = (audited, checker)
        odd_one_out = self.odd_one_out(pair, agree)
        origin = wrong_backward_pass(step, difference, *(self.trainers[name] for name in pair))
        return Fault(step.before.step + 1, difference, pair, odd_one_out, origin=origin)

    def _fast_loop_fault(self, name: str, start: State, stop: int) -> Fault:
        """Bisect for the first step at which `train()` differs from the correct `trace()`."""

        def traced(step: int) -> Segment:
            losses, end = [], start
            for _, record in retrace(self.trainers[name], self.plan, start, step):
                losses.append(record.loss)
                end = record.state
            return Segment(np.array(losses), end)

        def differs(step: int) -> bool:
            return not traced(step).matches(self._replay(name, start, step))

        step = bisect_left(range(stop), True, lo=start.step + 1, key=differs)
        difference = traced(step).largest_difference(self._replay(name, start, step))
        finding = "Its train() differs from its own trace()"
        return Fault(step, difference, (name, name), name, finding)

    def _check_replay(self, name: str, start: State, recorded: Segment) -> Fault | None:
        """Check that a replay reproduces the recorded run, since otherwise it proves nothing.

        If it doesn't, either the run was wrong or its round-off was different, as on another
        machine. Raise `LockstepError` if perturbing the weights shows that it could be round-off.
        """
        stop = start.step + len(recorded.losses)
        replayed = self._replay(name, start, stop)
        same_losses = np.isclose(
            replayed.losses, recorded.losses, RUN_TOLERANCE, RUN_TOLERANCE, equal_nan=True
        )
        diverged = not abs(recorded.losses[-1]) <= self.loss_limit
        if same_losses.all() if diverged else recorded.matches(replayed):
            return None
        checker, size = self.checker_for(name), self.tolerances.perturbation
        original, no_rows = self._replay(checker, start, stop), self.plan.steps(0, 1).x[:0]
        effect = max(
            original.largest_difference(self._replay(checker, state, stop)).gap
            for state, _ in perturb(start, no_rows, size)
        )
        difference = recorded.largest_difference(replayed)
        if not difference.gap > tolerance.INTERVAL_PERTURBATION_FACTOR * max(effect, size):
            raise LockstepError(
                f"There is no verdict: {name} can't reproduce its own run. Either its steps depend "
                "on something outside the state that it loads, or its code, its libraries or the "
                "machine have changed since the run. Train it again to find out which."
            )
        step = stop
        if not same_losses.all():  # the losses show best when the difference began
            first = int(same_losses.argmin())
            step = start.step + first + 1
            loss_gap = gap(recorded.losses[first], replayed.losses[first])
            difference = Difference("loss", "loss", loss_gap)
        finding = "Its steps depend on something outside its state: a replay differs from its run"
        return Fault(step, difference, (name, name), name, finding)


def _fault_order(fault: Fault) -> tuple[int, int, bool, bool]:
    """Put the earliest fault first, and of two in one phase the one that says more."""
    phase = STEP_PHASES.index(fault.difference.phase)
    return fault.step, phase, fault.odd_one_out is None, fault.origin is None
