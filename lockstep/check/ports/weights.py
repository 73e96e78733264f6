"""Stage 2: whether B's own weights are A's, each in the right place."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from lockstep.check.graph.graph import RECURRENT
from lockstep.check.graph.links import Link, total
from lockstep.check.graph.tolerance import is_close
from lockstep.check.graph.views import Tensor, Weights
from lockstep.check.ports.comparison import Comparison
from lockstep.check.ports.matching.difference import merge_repeats
from lockstep.check.ports.matching.layouts import have_same_numbers
from lockstep.check.ports.predictions import ROUND_OFF, TOLERANCE, prediction_gap, usable_batches
from lockstep.check.report import Finding

ROLE_NAMES = {"mean": "running mean", "variance": "running variance", "table": "embedding table"}
GATE_COUNTS = {"gru": 3, "lstm": 4}


def compare_own_weights(comparison: Comparison, required: bool) -> None:
    """If B holds A's weights, check their places and the predictions. `required` demands that."""
    a, b, report, links = (
        comparison.a,
        comparison.b,
        comparison.report,
        comparison.alignment.pairing.links,
    )
    if not _holds_copy(links, a.own_weights, b.own_weights):
        report.covered.append("Weights: no weights were transferred. Each model has its own.")
        if required:
            cause = f"No weights were transferred: {b.name} doesn't hold those of {a.name}."
            fix = "Load them in build(), or let convert copy them."
            report.findings.append(Finding("forward", None, cause, "bug", fix))
        return
    random_weights = [side.ask("get_weights") for side in (a, b)]
    comparison.use_weights(b.own_weights)
    gap = prediction_gap(a, b, comparison.alignment.pairing.outputs, usable_batches(a))
    if gap > ROUND_OFF:
        found = _misplaced(links, a.own_weights, b.own_weights, (a.name, b.name))
        report.findings += merge_repeats(list(found))
    is_expected = comparison.forward_gap > TOLERANCE or comparison.alignment.eps
    if gap > TOLERANCE and report.passed and not is_expected:
        text = f"With their own weights, the predictions differ by {gap:.2g} of the largest."
        report.findings.append(Finding("forward", None, None, "bug", text))
    report.covered.append(
        f"Weights: {b.name} holds values of {a.name}, and their places were checked. With "
        f"them, the predictions differ by {gap:.2g} of the largest."
    )
    for side, values in zip((a, b), random_weights, strict=True):
        side.ask("set_weights", values)
    comparison.use_eps_of(a)


def _holds_copy(links: list[Link], of_a: Weights, of_b: Weights) -> bool:
    """Return whether B has, anywhere, the values of half of A's weights that aren't constant."""
    in_b = np.array([np.abs(total(link.b, of_b)).sum(dtype=float) for link in links])
    varied = (values for link in links if np.ptp(values := total(link.a, of_a)))
    are_held = [np.isclose(in_b, np.abs(x).sum(dtype=float), 1e-7, 0).any() for x in varied]
    return bool(are_held) and 2 * sum(are_held) >= len(are_held)


def _misplaced(
    links: list[Link], of_a: Weights, of_b: Weights, names: tuple[str, str]
) -> Iterator[Finding]:
    """Yield a finding for each weight of B that doesn't hold what A's does."""
    for link in links:
        wanted, own = total(link.a, of_a), total(link.b, of_b)
        if not is_close(wanted, own):
            cause, fix = _explain(link, links, of_a, of_b, names)
            fix = f"{fix} Or let convert copy the weights."
            yield Finding("forward", link.layer, cause, "bug", fix, link.place)


def _explain(
    link: Link, links: list[Link], of_a: Weights, of_b: Weights, names: tuple[str, str]
) -> tuple[str, str]:
    (a, b), what = names, ROLE_NAMES.get(link.role, link.role.replace("_", " "))
    wanted, own = total(link.a, of_a), total(link.b, of_b)
    stored_a, stored_b = of_a[link.a[0].view.variable], of_b[link.b[0].view.variable]
    for view, overlooked in link.mistakes:
        if is_close(view.read(of_a), own):
            cause = f"The weights were copied without reordering, but {b} {overlooked}."
            return cause, "Reorder the weights, or the features."
    if link.kind in GATE_COUNTS and _is_in_other_gate_order(wanted, own, GATE_COUNTS[link.kind]):
        cause = (
            "The gates were copied in the wrong order. A GRU's are (z, r, h) in Keras and "
            "(r, z, n) in PyTorch and NNX, and an LSTM's are (i, f, c, o) in all."
        )
        return cause, "Reorder the blocks of its kernels and biases."
    if link.kind in RECURRENT and is_close(2 * wanted, own):
        cause = "The bias was copied into both of PyTorch's biases, which are added."
        return cause, "Put it in bias_ih, and set bias_hh to 0."
    if have_same_numbers(wanted, own):
        if is_close(stored_a.ravel(), stored_b.ravel()):
            cause = f"The {what} was copied without a transpose."
        elif own.ndim > 2 and is_close(np.flip(wanted, tuple(range(own.ndim - 2))), own):
            return "The kernel was flipped when it was copied.", "Neither framework flips it."
        elif _transpose(stored_a, stored_b):
            cause = f"The {what} was copied with the wrong transpose, so its axes are mixed up."
        else:
            return f"The {what} has the values of {a}, but in another order.", "Reorder them."
        axes = _transpose(stored_a, _as_stored(link, wanted, stored_b))
        return cause, f"Copy it with transpose{axes}." if axes else "Transpose it."
    for other in links:
        if other is not link and np.ptp(own) and have_same_numbers(total(other.a, of_a), own):
            theirs = ROLE_NAMES.get(other.role, other.role.replace("_", " "))
            if other.layer == link.layer:
                return f"The {' and the '.join(sorted([what, theirs]))} are swapped.", "Swap them."
            return f"The {what} holds the values of the {theirs} of {other.layer}.", "Swap them."
    return f"The {what} was not copied from {a}, although other weights were.", "Copy it too."


def _is_in_other_gate_order(wanted: Tensor, own: Tensor, count: int) -> bool:
    gates = np.array_split(wanted, count, axis=-1)
    return any(is_close(np.concatenate(order, -1), own) for order in permutations(gates))


def _as_stored(link: Link, values: Tensor, stored: Tensor) -> Tensor:
    weights = {link.b[0].view.variable: stored.copy()}
    link.b[0].view.write(weights, values)
    return weights[link.b[0].view.variable]


def _transpose(source: Tensor, target: Tensor) -> tuple[int, ...] | None:
    orders = permutations(range(source.ndim))
    return next((axes for axes in orders if is_close(source.transpose(axes), target)), None)
