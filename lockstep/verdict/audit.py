"""Going through each run again, from its own checkpoints, beside a second implementation."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lockstep.errors import LockstepError
from lockstep.training.history import History
from lockstep.verdict.nudging import nudges
from lockstep.verdict.replay import Segment, replay, retrace
from lockstep.verdict.step import Step, check_step
from lockstep.verdict.tolerance import (
    INTERVAL_NUDGE_FACTOR,
    RUN,
    TOLERANCES,
    Tolerances,
    gap,
)
from lockstep.verdict.types import STEP_PHASES, Difference, Fault
from lockstep_spec import Plan, Record, State, Trainer

# Any implementation can check another. These take the least time over a single step.
QUICKEST = ("scratch", "torch")


@dataclass(frozen=True)
class Audit:
    trainers: dict[str, Trainer]  # in the plan's precision
    plan: Plan
    loss_limit: float
    in_float64: dict[str, Trainer]  # the same implementations, if that precision is float32

    @property
    def tolerances(self) -> Tolerances:
        return TOLERANCES[self.plan.spec.precision]

    def checker_of(self, name: str) -> str:
        """Name the implementation that checks this one."""
        return next(n for n in (*QUICKEST, *self.trainers) if n in self.trainers and n != name)

    def odd_one_out(self, pair: tuple[str, str], alike: Callable[[str, str], bool]) -> str | None:
        """The one of two that no other implementation sides with, if some side with the other."""
        witnesses = [name for name in self.trainers if name not in pair]
        alone = [name for name in pair if not any(alike(name, witness) for witness in witnesses)]
        return alone[0] if len(alone) == 1 else None

    def runs(
        self, histories: dict[str, History], as_recorded: bool, progress: Callable[[float], None]
    ) -> Fault | None:
        """Return the earliest fault in any run.

        If the runs were recorded in this precision, it is the very records that are checked.
        Otherwise their checkpoints serve only as places to start from.
        """
        intervals = [
            (start, end, name)
            for name, history in histories.items()
            for start, end in zip(
                history.checkpoints, [*history.checkpoints[1:], None], strict=True
            )
            if start.step < len(history.losses)  # only a run that diverged ends without a state
        ]
        faults: list[Fault] = []
        limit = max(len(history.losses) for history in histories.values())
        intervals.sort(key=lambda interval: interval[0].step)
        for number, (start, end, name) in enumerate(intervals):
            if start.step >= limit:
                break
            progress(number / len(intervals))
            losses = histories[name].losses[start.step : end.step if end else None]
            start, stop = start.astype(self.plan.spec.precision), start.step + len(losses)
            if not as_recorded or limit < stop:
                taken = self._replay(name, start, min(stop, limit))
            else:
                taken = Segment(losses, end or self._replay(name, start, stop).end)
            if fault := self._check_interval(name, start, taken):
                faults.append(fault)
                limit = min(limit, fault.step)
        return min(faults, key=_earliness, default=None)

    def _replay(self, name: str, start: State, stop: int) -> Segment:
        return replay(self.trainers[name], self.plan, start, stop)

    def _check_interval(self, name: str, start: State, taken: Segment) -> Fault | None:
        """An interval at whose end the checker is in the same place needs no closer look.

        In float32 that is a coarse test, so there the interval's first step is checked anyway.
        """
        stop = start.step + len(taken.losses)
        if not taken.matches(self._replay(self.checker_of(name), start, stop), self.tolerances):
            return self._check_steps(name, start, stop) or self._check_repeats(name, start, taken)
        is_coarse = self.plan.spec.precision == "float32"
        return self._check_steps(name, start, start.step + 1) if is_coarse else None

    def _check_steps(self, name: str, start: State, stop: int) -> Fault | None:
        second = self.checker_of(name)
        checker, before, losses = self.trainers[second], start, []
        for batch, record in retrace(self.trainers[name], self.plan, start, stop):
            step = Step(self.plan.spec, before, batch)
            if difference := self._check_step(step, record, name, second):
                if self._exploded(record) and self._exploded(step.taken_by(checker)):
                    break
                return self._blame(step, record, difference, (name, second))
            before = record.state
            losses.append(record.loss)
        if not losses or self._fast_loop_matches(name, start, Segment(np.array(losses), before)):
            return None
        return self._fast_loop_fault(name, start, start.step + len(losses))

    def _check_step(
        self, step: Step, record: Record, author: str, checker: str
    ) -> Difference | None:
        in_float64 = [self.in_float64[name] for name in (author, checker) if self.in_float64]
        return check_step(step, record, self.trainers[author], self.trainers[checker], in_float64)

    def _exploded(self, record: Record) -> bool:
        """Once both have left the range of numbers, a step can no longer be right or wrong."""
        weights = record.state.weights.values()
        return not (
            abs(record.loss) <= self.loss_limit and all(np.isfinite(w).all() for w in weights)
        )

    def _blame(
        self, step: Step, record: Record, difference: Difference, pair: tuple[str, str]
    ) -> Fault:
        author, second = pair
        records = {author: record, second: step.taken_by(self.trainers[second])}

        def alike(name: str, witness: str) -> bool:
            return not self._check_step(step, records[name], name, witness)

        return Fault(step.before.step + 1, difference, pair, self.odd_one_out(pair, alike))

    def _fast_loop_matches(self, name: str, start: State, traced: Segment) -> bool:
        return traced.matches(self._replay(name, start, start.step + len(traced.losses)))

    def _traced(self, name: str, start: State, stop: int) -> Segment:
        losses, end = [], start
        for _, record in retrace(self.trainers[name], self.plan, start, stop):
            losses.append(record.loss)
            end = record.state
        return Segment(np.array(losses), end)

    def _fast_loop_fault(self, name: str, start: State, stop: int) -> Fault:
        """The traced steps are right, but `train` took others. Bisect for the first."""

        def parted(step: int) -> bool:
            return not self._fast_loop_matches(name, start, self._traced(name, start, step))

        step = bisect_left(range(stop), True, lo=start.step + 1, key=parted)
        traced, fast = self._traced(name, start, step), self._replay(name, start, step)
        finding = "Its train() differs from its own trace()"
        return Fault(step, traced.largest_difference(fast), (name, name), name, finding)

    def _check_repeats(self, name: str, start: State, taken: Segment) -> Fault | None:
        """A faultless replay says nothing about a run unless it is that run again.

        If it isn't, the run was wrong, or its last bits were different, as on another machine.
        A nudge shows how far last bits could have carried it.
        """
        stop = start.step + len(taken.losses)
        again = self._replay(name, start, stop)
        same_losses = np.isclose(again.losses, taken.losses, RUN, RUN, equal_nan=True)
        diverged = not abs(taken.losses[-1]) <= self.loss_limit
        if same_losses.all() if diverged else taken.matches(again):
            return None
        checker = self.checker_of(name)
        plain, no_rows = self._replay(checker, start, stop), self.plan.steps(0, 1).x[:0]
        nudged = (state for state, _ in nudges(start, no_rows, self.tolerances.nudge))
        effect = max(
            plain.largest_difference(self._replay(checker, state, stop)).gap for state in nudged
        )
        difference = taken.largest_difference(again)
        if not difference.gap > INTERVAL_NUDGE_FACTOR * max(effect, self.tolerances.nudge):
            raise LockstepError(
                f"There is no verdict: {name} doesn't repeat its own run. Either its steps depend "
                "on more than the state that it loads, or its code, its libraries or the machine "
                "have changed since."
            )
        step = stop
        if not same_losses.all():  # they show best when it began
            first = int(same_losses.argmin())
            step = start.step + first + 1
            difference = Difference("loss", "loss", gap(taken.losses[first], again.losses[first]))
        finding = "Its steps depend on more than its state: its run differs from its own replay"
        return Fault(step, difference, (name, name), name, finding)


def _earliness(fault: Fault) -> tuple[int, int, bool]:
    return fault.step, STEP_PHASES.index(fault.difference.phase), fault.odd_one_out is None
