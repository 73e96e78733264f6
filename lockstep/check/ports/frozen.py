"""Comparing which weights the two models train."""

from collections.abc import Iterator

from lockstep.check.graph.links import Link, Term
from lockstep.check.report import Finding
from lockstep.check.side import Side
from lockstep.check.training.trainer import left_out_of_optimizer

TWO_BIASES = (
    "PyTorch's layer has two biases where Keras' has one. Both get the whole gradient, so their "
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
            flag = "requires_grad" if b.framework == "torch" else "trainable"
            fix = f"In {b.name}, set {flag}={bool(theirs)}."
            yield Finding("gradient", link.layer, cause, "bug", fix, link.place)
        elif {theirs, own} == {1, 2}:
            fix = "In PyTorch, set bias_hh to 0 and freeze it."
            yield Finding("gradient", link.layer, TWO_BIASES, "convention", fix, link.place)


def _count(terms: tuple[Term, ...], variables: set[str]) -> int:
    return sum(term.view.variable in variables for term in terms)
