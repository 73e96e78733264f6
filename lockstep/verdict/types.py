"""The outcome of a comparison, and the sentence that states it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from lockstep.core.text import join_with_and

VerdictKind = Literal["agree", "drift", "disagree", "diverged", "not compared"]
Phase = Literal["forward", "loss", "gradient", "update"]
STEP_PHASES: tuple[Phase, ...] = get_args(Phase)  # in the order of computation


class Difference(NamedTuple):
    """Where two computations of one step differ by more than round-off."""

    phase: Phase
    tensor: str  # such as "dense0", "dense0.bias" or "dense0.bias (the optimizer's mean)"
    gap: float

    @property
    def layer(self) -> str:
        return self.tensor.partition(".")[0]


@dataclass(frozen=True)
class Fault:
    """The first error that the audit found. Its string is the sentence of a `disagree`."""

    step: int  # counted from 1
    difference: Difference
    between: tuple[str, str]  # the same name twice if an implementation contradicts itself
    odd_one_out: str | None
    finding: str = "It differs"  # the start of the sentence about the odd one out
    origin: str | None = None  # a later layer whose backward pass made the gradient differ

    @property
    def layer(self) -> str:
        """Return the layer in which the mistake is."""
        return self.origin or self.difference.layer

    def __str__(self) -> str:
        phase, tensor, gap = self.difference
        where = f"at step {self.step:,}, in the {phase} phase"
        where += f", at {tensor}" if phase != "loss" else ""
        size = f"by {gap:.1e}" if gap < float("inf") else "with a missing or non-finite value"
        cause = (
            f" The difference begins in the backward pass of {self.origin}." if self.origin else ""
        )
        if self.odd_one_out:
            return f"{self.odd_one_out} is the odd one out. {self.finding} {where}, {size}.{cause}"
        return (
            f"{join_with_and(list(self.between))} differ {where}, {size}.{cause} "
            "Finding the odd one out needs a third implementation that agrees with one of them."
        )


@dataclass(frozen=True)
class Verdict:
    kind: VerdictKind
    sentence: str
    fault: Fault | None = None

    @property
    def failed(self) -> bool:
        return self.kind in ("disagree", "diverged")


def tensor_label(kind: str, name: str) -> str:
    """Name a tensor of a state, given its kind in `State.tensors`."""
    return name if kind in ("weights", "statistics") else f"{name} (the optimizer's {kind})"
