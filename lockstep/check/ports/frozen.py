"""Comparing which weights the two models train."""

from collections.abc import Iterator

from lockstep.check.frameworks.wording import POSSESSIVES, for_framework
from lockstep.check.graph.links import Link, Term
from lockstep.check.report import Finding
from lockstep.check.side import Side
from lockstep.check.training.trainer import left_out_of_optimizer

TWO_BIASES = (
    "{} layer has two biases where {} has one. Both get the whole gradient, so their "
    "sum trains at twice the rate."
)


def compare(a: Side, b: Side, links: list[Link]) -> Iterator[Finding]:
    """Yield a finding for each layer that only one model trains, or trains at another rate."""
    trainable = [{name for name, flag in s.ask("trainable").items() if flag} for s in (a, b)]
    left_out = [side.call(left_out_of_optimizer) for side in (a, b)]
    for link in (link for link in links if link.role not in ("mean", "variance")):
        flags = _count(link.a, trainable[0]), _count(link.b, trainable[1])
        theirs = _count(link.a, trainable[0] - left_out[0])
        own = _count(link.b, trainable[1] - left_out[1])
        if bool(theirs) != bool(own) and not all(flags):  # The training stage reports the rest.
            frozen, other = (b, a) if theirs else (a, b)
            cause = f"The layer is frozen in {frozen.name}, and trained in {other.name}."
            change = for_framework(
                b.framework,
                f"set trainable={bool(theirs)}",
                f"set requires_grad={bool(theirs)}",
                "let the optimizer update it" if theirs else "freeze it with optax.set_to_zero()",
            )
            fix = f"In {b.name}, {change}."
            yield Finding("gradient", link.layer, cause, "bug", fix, link.place)
        elif {theirs, own} == {1, 2}:
            two, one = (a, b) if theirs == 2 else (b, a)
            cause = TWO_BIASES.format(*(POSSESSIVES[side.framework] for side in (two, one)))
            fix = "In PyTorch, set bias_hh to 0 and freeze it."
            if link.kind == "gru" and one.framework == "flax":
                fix = f"In {two.name}, keep the recurrent bias of the two gates at 0."
            yield Finding("gradient", link.layer, cause, "convention", fix, link.place)


def _count(terms: tuple[Term, ...], variables: set[str]) -> int:
    return sum(term.view.variable in variables for term in terms)
