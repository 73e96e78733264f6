"""Every step of an interval, in every implementation, from the record of its own loop."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from lockstep.comparison.replay import Stretch, replay, retrace
from lockstep.comparison.step import Step, check_step
from lockstep.comparison.tolerance import INTERVAL, gap, gaps, losses_match, values_match
from lockstep.comparison.verdict import PHASES, Difference, Fault
from lockstep.training.metrics import outputs_of
from lockstep_spec import Array, Plan, Record, State, Trainer

# Any implementation can check another. These take the least time over a single step.
QUICKEST = ("scratch", "torch")


@dataclass(frozen=True)
class Audit:
    trainers: dict[str, Trainer]  # in float64
    plan: Plan
    loss_limit: float

    def interval(self, start: State, stop: int) -> Fault | None:
        """The earliest fault. An interval that they all run alike needs no closer look."""
        first, *others = (replay(each, self.plan, start, stop) for each in self.trainers.values())
        if all(first.matches(other, INTERVAL) for other in others):
            return None
        faults = []
        for name in self.trainers:
            if fault := self._steps_of(name, start, stop):
                faults.append(fault)
                stop = fault.step
        return min(faults, key=_earliness, default=None)

    def predictions(self, state: State, x: Array) -> Fault | None:
        """Predicting is a path of its own, which no training step goes through."""
        outputs = {}
        for name, trainer in self.trainers.items():
            trainer.load(state)
            outputs[name] = outputs_of(trainer.outputs, x, self.plan.spec)

        def alike(a: str, b: str) -> bool:
            return values_match(outputs[a], outputs[b])

        first, *others = outputs
        for other in others:
            if not alike(first, other):
                difference = Difference("forward", "outputs()", gap(outputs[first], outputs[other]))
                pair = (first, other)
                return Fault(state.step, difference, pair, self._odd_one_out(pair, alike))
        return None

    def _steps_of(self, name: str, start: State, stop: int) -> Fault | None:
        second = next(n for n in (*QUICKEST, *self.trainers) if n in self.trainers and n != name)
        author, checker = self.trainers[name], self.trainers[second]
        before, losses = start, []
        for batch, record in retrace(author, self.plan, start, stop):
            step = Step(before, batch)
            if difference := check_step(step, record, author, checker):
                if self._exploded([record, step.taken_by(checker)]):
                    break
                return self._blame(step, record, difference, (name, second))
            before = record.state
            losses.append(record.loss)
        if not losses or self._fast_loop_matches(name, start, Stretch(np.array(losses), before)):
            return None
        return self._fast_loop_fault(name, start, before.step)

    def _exploded(self, records: Iterable[Record]) -> bool:
        """Once both have left the range of numbers, a step can no longer be right or wrong."""
        return all(
            not abs(record.loss) <= self.loss_limit
            or not all(np.isfinite(weight).all() for weight in record.state.weights.values())
            for record in records
        )

    def _blame(
        self, step: Step, record: Record, difference: Difference, pair: tuple[str, str]
    ) -> Fault:
        author, second = pair
        records = {author: record, second: step.taken_by(self.trainers[second])}

        def alike(name: str, witness: str) -> bool:
            return not check_step(step, records[name], self.trainers[name], self.trainers[witness])

        return Fault(step.before.step + 1, difference, pair, self._odd_one_out(pair, alike))

    def _odd_one_out(self, pair: tuple[str, str], alike: Callable[[str, str], bool]) -> str | None:
        """The one of two that no other implementation sides with, if some side with the other."""
        witnesses = [name for name in self.trainers if name not in pair]
        alone = [name for name in pair if not any(alike(name, witness) for witness in witnesses)]
        return alone[0] if len(alone) == 1 else None

    def _fast_loop_matches(self, name: str, start: State, traced: Stretch) -> bool:
        return traced.matches(replay(self.trainers[name], self.plan, start, traced.end.step))

    def _traced(self, name: str, start: State, stop: int) -> Stretch:
        losses, end = [], start
        for _, record in retrace(self.trainers[name], self.plan, start, stop):
            losses.append(record.loss)
            end = record.state
        return Stretch(np.array(losses), end)

    def _fast_loop_fault(self, name: str, start: State, stop: int) -> Fault:
        """The recorded steps are right, but `train` took others. Bisect for the first."""

        def parted(step: int) -> bool:
            return not self._fast_loop_matches(name, start, self._traced(name, start, step))

        step = bisect_left(range(stop), True, lo=start.step + 1, key=parted)
        traced = self._traced(name, start, step)
        fast = replay(self.trainers[name], self.plan, start, step)
        if losses_match(traced.losses, fast.losses):
            found = gaps(*(each.end.weights | each.end.statistics for each in (traced, fast)))
            tensor = max(found, key=found.__getitem__)
            difference = Difference("update", tensor, found[tensor])
        else:
            difference = Difference("loss", "loss", gap(traced.losses, fast.losses))
        return Fault(step, difference, (name, name), name)


def _earliness(fault: Fault) -> tuple[int, int, bool]:
    return fault.step, PHASES.index(fault.difference.phase), fault.odd_one_out is None
