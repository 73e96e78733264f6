"""Comparing a function on batches of realistic size, and finding the size at which it fails."""

from dataclasses import dataclass, field

from lockstep.check.handwritten.backpropagation import Weights
from lockstep.check.handwritten.catalogue.loss import ROW_LIMIT
from lockstep.check.handwritten.comparison import Comparer, Comparison, first_failure
from lockstep.check.handwritten.config import Change, ReferenceConfig, RowLimit
from lockstep.check.handwritten.probes import Probe, training_probe
from lockstep.check.handwritten.unexplained import unexplained_bug
from lockstep.check.handwritten.user_function import UserFunction
from lockstep.check.report import Finding

LARGEST_SHORT_BATCH = 7
BATCH_SIZES = (32, 64, 100, 257)  # the last is prime, so splitting it always leaves a remainder


@dataclass
class BatchSizeResult:
    compared: list[int] = field(default_factory=list)
    is_too_slow: bool = False  # for the sizes after those that were compared
    cause: Change | None = None  # with which the reference matches at every size
    remainder: Finding | None = None  # a difference with no known cause


class BatchSizeCheck:
    def __init__(self, function: UserFunction, config: ReferenceConfig, comparer: Comparer) -> None:
        self.function, self.config, self.comparer = function, config, comparer
        self._runs: dict[int, tuple[Probe, Weights | None]] = {}

    def run(self) -> BatchSizeResult:
        result, failed = BatchSizeResult(), []
        for rows in BATCH_SIZES:
            if not self.function.has_time_for(rows):
                result.is_too_slow = True
                break
            outcome = self._compare(rows).outcome
            if outcome != "inconclusive":
                result.compared.append(rows)
            if outcome == "differs":
                failed.append(rows)
        if not failed:
            return result

        passed = max(rows for rows in [LARGEST_SHORT_BATCH, *result.compared] if rows < failed[0])
        first = first_failure(passed, failed[0], lambda n: self._compare(n).outcome == "differs")
        for kind in () if self.comparer.is_prediction else ROW_LIMIT:
            cause = Change("row_limit", RowLimit(kind, first - 1))
            sizes = (first, *result.compared)
            outcomes = [self._compare(rows, cause).outcome for rows in sizes]
            if outcomes[0] == "matches" and "differs" not in outcomes:
                result.cause = cause
                return result
        comparison = self._compare(first)
        text = (
            f"{self.function.name}() matches on a batch of {first - 1} rows, but on {first} rows "
            f"{comparison.describe()}."
        )
        if self.comparer.is_prediction:
            result.remainder = unexplained_bug("forward", None, text)
        else:
            result.remainder = unexplained_bug("gradient", comparison.key[0], text)
        return result

    def _compare(self, rows: int, *changes: Change) -> Comparison:
        if rows not in self._runs:
            # An adaptive optimizer reveals the size of a gradient only in the step after it.
            needs_two_steps = self.config.is_adaptive and self.function.name == "train"
            sizes = [rows, 3] if needs_two_steps else [rows]
            probe, unsaturated_steps = training_probe(self.config, sizes, self.comparer.is_float32)
            probe = probe.first_steps(max(unsaturated_steps, 1))
            self._runs[rows] = probe, self.function.run_if_finite(probe)
        return self.comparer.compare(self.config.with_changes(*changes), *self._runs[rows])
