"""A difference between the two models, and how several of them become findings."""

import re
from typing import NamedTuple

from lockstep.check.graph.graph import Node
from lockstep.check.report import Finding
from lockstep.core.text import join_truncated

UNPAIRED = ("missing layer", "extra layer", "other layers")
UNCONFIRMED = (
    *UNPAIRED,
    "unpaired",
    "unexplained",
    "other tensor",
    "arrangement",
    "input",
    "initial_state",
)


class Difference(NamedTuple):
    topic: str  # such as "eps", "activation" or "missing layer"
    finding: Finding
    in_a: tuple[Node, ...] = ()
    in_b: tuple[Node, ...] = ()
    weights: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())  # left unpaired, in A and in B

    @property
    def changes_predictions(self) -> bool:
        """Whether it shows in a pass that drops nothing, once B has A's weights and eps."""
        return self.topic not in (
            "dropout",
            "eps",
            "harmless bias",
            "surplus",
            "sharing",
            "unpaired output",
        )


def merge_unpaired(differences: list[Difference], a: str, b: str) -> list[Difference]:
    """Claim no missing or extra layer if both models have weights left over that may correspond.

    One model may write out in a loop, or with bare parameters, what the other has built in. Or the
    layers are the same, and a difference before them has kept them from being paired.
    """
    structural = [each for each in differences if each.topic in UNPAIRED]
    in_a = tuple(node for each in structural for node in each.in_a)
    in_b = tuple(node for each in structural for node in each.in_b)
    names = [[*dict.fromkeys(n for each in structural for n in each.weights[at])] for at in (0, 1)]
    is_one_parameter = len(names[0] + names[1]) == 2 and not any(n.weights for n in in_a + in_b)
    if not all(names) or is_one_parameter:
        return differences
    both = f"{join_truncated(names[1])} in {b} and {join_truncated(names[0])} in {a}"
    if _is_written_out(in_a) or _is_written_out(in_b):
        finding = structural[0].finding._replace(cause=f"{both}, whose weights could not be paired")
        replacement = Difference("unpaired", finding, in_a, in_b)
    elif _shapes(in_a) == _shapes(in_b):
        text = f"The layers {both} have the same sizes, but get other inputs. Check their order."
        finding = structural[0].finding._replace(cause=None, fix=text)
        replacement = Difference("unexplained", finding, in_a, in_b)
    else:
        return differences
    first = differences.index(structural[0])
    later = [each for each in differences[first:] if each.topic not in (*UNCONFIRMED, "layer")]
    earlier = differences[:first]
    if replacement.topic == "unpaired":
        earlier = [each for each in earlier if each.topic not in (*UNCONFIRMED, "layer")]
    return [*earlier, replacement, *later]


def _shapes(nodes: tuple[Node, ...]) -> list[tuple[int, ...]]:
    return sorted(node.main_weight.shape for node in nodes if node.main_weight)


def _is_written_out(nodes: tuple[Node, ...]) -> bool:
    weights = [node.main_weight.key for node in set(nodes) if node.main_weight]
    return len(set(weights)) < len(weights) or not all(node.weights for node in nodes)


def merge_moves(differences: list[Difference], a: str, b: str) -> list[Difference]:
    """Report as one difference what B lacks in one place and has too many of just after it."""
    merged: list[Difference] = []
    for later in differences:
        recent = [each for each in merged[-3:] if are_opposite(each, later)]
        if not recent:
            merged.append(later)
            continue
        earlier = recent[-1]
        missing, extra = (
            (earlier, later) if earlier.topic.startswith("missing") else (later, earlier)
        )
        first, second = (a, b) if missing is earlier else (b, a)
        if extra.topic == "extra layer":
            cause = f"The norm comes before the block in {first}, and after it in {second}."
            fix = (
                f"In {b}, move it. In a built-in transformer layer, norm_first says where it goes."
            )
            moved_too = ("other tensor",)
        else:
            cause = f"The order differs: {first} applies {extra.topic.removeprefix('extra ')} "
            cause += f"before the neighbouring layer, and {second} after it."
            fix, moved_too = f"In {b}, swap the two.", ("",)
        at = merged.index(earlier)
        merged[at:] = [each for each in merged[at + 1 :] if each.topic not in moved_too]
        placed = earlier if extra.topic == "extra layer" else extra
        finding = placed.finding._replace(cause=cause, fix=fix)
        merged.append(Difference("order", finding, missing.in_a, extra.in_b))
    return merged


def are_opposite(one: Difference, other: Difference) -> bool:
    words = [each.topic.partition(" ") for each in (one, other)]
    if {word[0] for word in words} != {"missing", "extra"} or words[0][2] != words[1][2]:
        return False
    if words[0][2] != "layer":
        return words[0][2] != "residual"
    nodes = [node for each in (one, other) for node in each.in_a + each.in_b]
    return len(nodes) == 2 and nodes[0].kind == nodes[1].kind and nodes[0].family == "norm"


def merge_repeats(findings: list[Finding]) -> list[Finding]:
    """Report a cause once, however many layers have it."""
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        text = re.sub(r"(?<=[a-z])[._]\d+\b", "", finding.cause or finding.fix)  # layers' numbers
        groups.setdefault((finding.phase, text, finding.kind), []).append(finding)
    merged = []
    for first, *repeats in groups.values():
        names = dict.fromkeys(each.layer for each in repeats if each.layer != first.layer)
        if others := [name for name in names if name]:
            also = f" The same goes for {join_truncated(others)}."
            field = "cause" if first.cause else "fix"
            first = first._replace(**{field: getattr(first, field) + also})
        merged.append(first._replace(other_layers=(*first.other_layers, *others)))
    return merged
