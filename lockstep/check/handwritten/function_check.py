"""Checking one of the user's functions: on short probes, on large batches, and in a long run."""

from lockstep.check.handwritten.batch_sizes import BATCH_SIZES, BatchSizeCheck
from lockstep.check.handwritten.comparison import Comparer
from lockstep.check.handwritten.config import Change
from lockstep.check.handwritten.explain import explain
from lockstep.check.handwritten.long_run import LongRunCheck
from lockstep.check.handwritten.measurements import Measurements
from lockstep.check.handwritten.precision import uses_float32
from lockstep.check.handwritten.probes import Probe
from lockstep.check.handwritten.user_function import UserFunction
from lockstep.check.report import Finding
from lockstep.core.text import join_with_and, pluralize

LONG_RUN_ROWS = 8


class FunctionCheck:
    def __init__(
        self, function: UserFunction, probes: dict[str, Probe], hints: list[Change]
    ) -> None:
        """Run the short probes and explain their results. `hints` come from other functions."""
        self.function = function
        used, results = function.run_short_probes(probes)
        # An optimizer's state is first used in the second step.
        is_float32 = uses_float32(function, used.get("steps", used["7 rows"]).first_steps(2))
        data = Measurements(used, results, is_float32)
        self.explanation = explain(function.name, data, function.declared, hints)
        self.late_finding: Finding | None = None  # from the long run
        self.batch_sizes = {len(x) for probe in used.values() for x, _ in probe.batches}
        self._remarks: list[str] = []

    @property
    def covered(self) -> list[str]:
        """Sentences that say what was and was not compared."""
        *smaller, largest = sorted(self.batch_sizes)
        sizes = join_with_and([*map(str, smaller), pluralize(largest, "row")])
        precision = "float32" if self.explanation.data.is_float32 else "float64"
        compared = f"{self.function.name}() was compared on batches of {sizes}"
        return [f"{compared}, to {precision} precision.", *self._remarks]

    def check_large_batches(self) -> None:
        explanation, name = self.explanation, self.function.name
        if explanation.remainder:
            self._remarks.append(
                f"{name}() already differs there, so larger batches were not tried."
            )
            return
        comparer = Comparer(explanation)
        result = BatchSizeCheck(self.function, explanation.config, comparer).run()
        self.batch_sizes.update(result.compared)
        explanation.remainder = result.remainder
        if result.cause:
            explanation.changes.append(result.cause)
            explanation.config = explanation.config.with_changes(result.cause)
        if skipped := [str(rows) for rows in BATCH_SIZES if rows not in result.compared]:
            reason = "it is too slow for --timeout" if result.is_too_slow else "training diverges"
            sizes = join_with_and(skipped)
            self._remarks.append(f"{name}() was not compared on {sizes} rows, because {reason}.")

    def check_long_run(self, steps: int, rows: int | None) -> None:
        explanation, rows = self.explanation, rows or LONG_RUN_ROWS
        data, config = explanation.data, explanation.config
        differs_early = not data.select(data.probes.keys() - {"saturated"}).matches(config)
        single_steps = data.select(set(data.single_step_probes) - {"saturated"})
        if not single_steps.matches(config):
            self._remarks.append("A long run was not compared, because the first step differs.")
            return
        comparer = Comparer(explanation)
        result = LongRunCheck(self.function, config, comparer, [rows] * steps).run()
        remark = f"train() was compared over a run of {pluralize(result.steps, 'step')}, with "
        remark += f"{pluralize(rows, 'row')} in each"
        if result.stopped_because:
            remark += f". Later steps were not compared, because {result.stopped_because}"
        self._remarks.append(f"{remark}.")
        if result.finding and (differs_early or not explanation.remainder or result.finding.cause):
            self.late_finding = result.finding
            if differs_early:  # the long run says more about the same difference
                explanation.remainder = None
