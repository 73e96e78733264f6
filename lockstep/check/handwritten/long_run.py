"""Comparing train() over hundreds of steps, and finding the step at which it goes wrong."""

from collections.abc import Sequence
from typing import NamedTuple

from lockstep.check.handwritten.backpropagation import Weights
from lockstep.check.handwritten.comparison import Comparer, Comparison, first_failure
from lockstep.check.handwritten.config import ReferenceConfig
from lockstep.check.handwritten.late_faults import LateFault, late_faults
from lockstep.check.handwritten.probes import training_probe
from lockstep.check.handwritten.reference import StepHook
from lockstep.check.handwritten.unexplained import unexplained_bug
from lockstep.check.handwritten.user_function import UserFunction
from lockstep.check.report import Finding

MIN_GAIN = 10  # a cause must make the difference at least this much smaller
TOO_SLOW = "a longer run would not end within the time limit, which --timeout raises"
CHAOTIC = "at this learning rate and precision, round-off then grows enough to hide a fault"
SATURATED = "at this learning rate the outputs then saturate or diverge"


class LongRunResult(NamedTuple):
    steps: int  # that were compared
    stopped_because: str | None = None  # if they are fewer than were asked for, without a finding
    finding: Finding | None = None


class LongRunCheck:
    """train() returns only its final weights, so it is called on longer and longer runs."""

    def __init__(
        self, train: UserFunction, config: ReferenceConfig, comparer: Comparer, sizes: list[int]
    ) -> None:
        """Prepare a run with one step for each of the batch sizes."""
        self.train, self.config, self.comparer, self.sizes = train, config, comparer, sizes
        self.probe, self.unsaturated_steps = training_probe(config, sizes, comparer.is_float32)
        self._results: dict[int, Weights | None] = {}

    def run(self) -> LongRunResult:
        # Training may forget an early fault, so the run is compared each time that it doubles.
        total, passed = len(self.sizes), 0
        lengths = {total >> halvings for halvings in range(total.bit_length())}
        for steps in sorted(lengths):
            if not self.train.has_time_for(sum(self.sizes[:steps])):
                return LongRunResult(passed, TOO_SLOW)
            if self._matches(steps):
                passed = steps
                continue
            first = first_failure(passed, steps, lambda n: not self._matches(n))
            # Among saturated outputs, correct code may have guards that no probe has revealed.
            if first > self.unsaturated_steps:
                return LongRunResult(first - 1, SATURATED)
            return self._explain(first, steps)
        return LongRunResult(total)

    def _compare(
        self, steps: int, hooks: Sequence[StepHook] = (), quick: bool = False
    ) -> Comparison:
        probe = self.probe.first_steps(steps)
        if steps not in self._results:
            self._results[steps] = self.train.run_if_finite(probe)
        return self.comparer.compare(self.config, probe, self._results[steps], hooks, quick)

    def _matches(self, steps: int) -> bool:
        return self._compare(steps, quick=True).outcome == "matches"

    def _explain(self, first: int, later: int) -> LongRunResult:
        """Explain the first step that doesn't match, given a `later` one that doesn't either."""
        comparison, result = self._compare(first, quick=True), self._results[first]
        faults = late_faults(self.config, self.probe.first_steps(first), result) if result else []
        if confirmed := [fault for fault in faults if self._removes(fault, first, comparison)]:
            return self._choose_fault(confirmed, first)
        lengths = (first, min(later, self.unsaturated_steps))
        if all(self._compare(steps).outcome != "differs" for steps in lengths):
            return LongRunResult(first - 1, CHAOTIC)
        text = f"The difference begins at step {first}, after which {comparison.describe()}."
        return LongRunResult(first, finding=unexplained_bug("update", comparison.key[0], text))

    def _removes(self, fault: LateFault, step: int, difference: Comparison) -> bool:
        comparison = self._compare(step, [fault.hook], quick=True)
        return comparison.outcome == "matches" and MIN_GAIN * comparison.gap < difference.gap

    def _choose_fault(self, faults: list[LateFault], first: int) -> LongRunResult:
        """Of the faults that explain the first wrong step, report the one that explains most."""
        total, steps = len(self.sizes), first
        has_further_difference = False
        for longer in sorted({min(length, total) for length in (first + 2, 3 * first, total)}):
            if not self.train.has_time_for(sum(self.sizes[:longer])):
                break
            outcomes = {fault: self._compare(longer, [fault.hook]).outcome for fault in faults}
            if "matches" not in outcomes.values():
                has_further_difference = "inconclusive" not in outcomes.values()
                break
            faults, steps = [fault for fault in faults if outcomes[fault] == "matches"], longer
        fix = f"{faults[0].fix} With this cause, the numbers match up to step {steps}."
        if has_further_difference:
            fix += f" By step {longer} they differ again, in a way that it does not explain."
        return LongRunResult(steps, finding=Finding("update", None, faults[0].cause, "bug", fix))
