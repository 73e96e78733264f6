"""The parent's handle on one of the user's functions, which runs in another process."""

import numpy as np

from lockstep.check.handwritten.backpropagation import Weights
from lockstep.check.handwritten.config import ReferenceConfig
from lockstep.check.handwritten.model_under_test import mutation_notes, run_probe
from lockstep.check.handwritten.probes import Probe
from lockstep.check.process.client import UserProcess

PROBES_OF = {  # train() runs on all of them
    "predict": ("1 row", "7 rows", "every input"),
    "gradients": (
        *("1 row", "3 rows", "7 rows", "every input"),
        *("no input", "tiny input", "large input", "saturated"),
    ),
}
# A correct network may overflow on any other probe, which is then left out.
ORDINARY_PROBES = ("1 row", "3 rows", "7 rows", "every input")
MAX_TIME_SHARE = 0.5  # a probe that is expected to use more of the time limit is not run


class UserFunction:
    def __init__(self, process: UserProcess, declared: ReferenceConfig, name: str) -> None:
        self.process, self.declared, self.name = process, declared, name
        self._time_share_per_row = np.inf

    def run(self, probe: Probe) -> Weights:
        """Return the function's result on a probe. NaN or infinity in it raises `BadInput`."""
        result = self._call(probe, may_overflow=False)
        assert result is not None
        return result

    def run_if_finite(self, probe: Probe) -> Weights | None:
        """Return the function's result on a probe, or None if it overflows."""
        return self._call(probe, may_overflow=True)

    def has_time_for(self, rows: int) -> bool:
        """Return whether a call on this many rows in all should end well within the time limit."""
        return rows * self._time_share_per_row <= MAX_TIME_SHARE

    def mutation_notes(self, probe: Probe) -> list[str]:
        return self.process.call(mutation_notes, self.declared, self.name, probe)

    def run_short_probes(
        self, probes: dict[str, Probe]
    ) -> tuple[dict[str, Probe], dict[str, Weights]]:
        """Return the probes on which the function gave finite results, and those results."""
        used, results = {}, {}
        for name in [name for name in PROBES_OF.get(self.name, probes) if name in probes]:
            probe = probes[name] if self.name == "train" else probes[name].first_steps(1)
            result = self._call(probe, may_overflow=name not in ORDINARY_PROBES)
            if result is None and name == "steps":  # at a high rate, try with fewer steps
                probe = Probe(probe.weights, [probe.batches[0], probe.batches[-1]])
                result = self.run(probe)
            if result is not None:
                used[name], results[name] = probe, result
        return used, results

    def _call(self, probe: Probe, may_overflow: bool) -> Weights | None:
        result, share = self.process.call(run_probe, self.declared, self.name, probe, may_overflow)
        rows = sum(len(x) for x, _ in probe.batches)
        self._time_share_per_row = min(self._time_share_per_row, share / rows)
        return result
