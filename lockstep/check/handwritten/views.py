"""Parts of the evidence. A search tries thousands of recipes, each on as few probes as will do."""

from lockstep.check.handwritten.evidence import Evidence


class Views:
    def __init__(self, evidence: Evidence, is_adaptive: bool) -> None:
        # Guards and the other inputs are looked at once, afterwards.
        self.whole = whole = evidence.of(
            evidence.probes.keys() - {"sure", "every input"}
        ).narrowed()
        self.first_steps = whole.of(whole.first_steps)
        # An adaptive step shows only the sign of a gradient, unless that is tiny.
        self.formulas = whole.of(["7 rows", "tiny input"] if is_adaptive else ["7 rows"])
        self.updates = whole.of(
            ["7 rows", "steps", "tiny error"] if is_adaptive else ["7 rows", "steps"]
        )
        self.factors = whole.of(["few rows", "7 rows", "tiny input", "large input"])
        # Whatever else is wrong, only a penalty moves the first weights when there is no input.
        self.penalties = (
            whole.of(["no input"], (0, "weight")) if "no input" in whole.probes else whole
        )

    @property
    def work(self) -> float:
        return sum(view.work for view in set(vars(self).values()))
