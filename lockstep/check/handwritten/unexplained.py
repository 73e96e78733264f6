"""What can still be said when no recipe gives the user's numbers."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from lockstep.check.handwritten.config import Change, ReferenceConfig, changes, phase_of, undone
from lockstep.check.handwritten.evidence import CLOSE, Evidence
from lockstep.check.handwritten.factors import PENALTIES
from lockstep.check.handwritten.findings import Finding
from lockstep.check.handwritten.fitting import fitted
from lockstep.check.handwritten.search import Search
from lockstep.core.text import pluralize

CANDIDATES = 40
NOTHING_FITS = "No known mistake or convention gives these numbers."


def confirmed(search: Search) -> tuple[ReferenceConfig, list[Change]]:
    """The error passes from the last layer to the first, so a change is certain if with it, and
    only with it, every layer from the last down to its own is right in the first steps.
    Gives the recipe that is right the furthest down, and those of its changes that are certain."""
    start, evidence = search.start, search.views.first_steps
    if evidence.predicts:
        return start, []
    reach = partial(_lowest_right_layer, evidence)
    best = min([*search.ranked()[:CANDIDATES], *_right_at_the_end(start, evidence)], key=reach)
    reached = reach(best)
    if start.is_adaptive and reached:  # its first step shows little more than signs
        return start, []
    for change in changes(start, best):
        if reach(simpler := undone(best, change, start)) <= reached:
            best = simpler
    # If the first step is right, a factor in it may be the unknown optimizer's.
    doubtful = () if reached else ("scale", "divisor", *PENALTIES)
    made = changes(start, best)
    return best, [
        each for each in made if phase_of(each.name) != "update" and each.name not in doubtful
    ]


def first_difference(
    evidence: Evidence, recipe: ReferenceConfig, function: str, limit: float = CLOSE
) -> Finding:
    """In the plainest probe that shows one, and there in the last layer that does."""
    expected, pieces = evidence.expected(recipe), evidence.pieces
    errors, wrong = evidence.errors(expected), np.flatnonzero(evidence.levels(recipe) > limit)

    def plainness(at: int) -> tuple[bool, bool, int, float]:
        probe, (layer, _) = pieces[at]
        return probe.endswith("rows"), probe in evidence.first_steps, layer, errors[at]

    at = max(wrong.tolist(), key=plainness)
    is_plain, is_first_step, number, error = plainness(at)
    ours, theirs = (np.split(each, evidence.starts[1:])[at] for each in (expected, evidence.change))
    gap, largest = np.abs(theirs - ours).max(), np.abs(ours).max()
    size = f"by up to {gap:.1e}, where the reference has up to {largest:.1e}"
    if evidence.predicts:
        return Finding("forward", None, None, "bug", f"Predictions differ {size}. {NOTHING_FITS}")

    batches, tensor = evidence.probes[pieces[at].probe].batches, pieces[at].key[1]
    name = f"dense{number}.{tensor}".replace(f"dense{number}.norm_", f"norm{number}.")
    if not is_first_step:
        told = f"The first step is right, but after {len(batches)} steps {name} differs {size}."
        return Finding("update", f"dense{number}", None, "bug", f"{told} {NOTHING_FITS}")

    phase = "forward" if tensor.startswith("running") else "gradient"
    # The length of an adaptive first step is the optimizer's doing, and its signs the gradient's.
    if (
        recipe.is_adaptive
        and is_plain
        and error > 0.01
        and (np.sign(ours) == np.sign(theirs)).all()
    ):
        phase = "update"
    subject = "gradient" if function == "gradients" else "step"
    told = f"On {pluralize(len(batches[0][0]), 'row')}, the {subject} of {name} differs {size}."
    told += " The layers after it are right." if number < len(recipe.layers) - 1 else ""
    return Finding(phase, f"dense{number}", None, "bug", f"{told} {NOTHING_FITS}")


def _right_at_the_end(start: ReferenceConfig, evidence: Evidence) -> Iterator[ReferenceConfig]:
    """With the factor that suits the last weights. The search may have preferred other layers."""
    last = evidence.of(evidence.probes, (len(start.layers) - 1, "weight"))
    for divisor in (start.divisor, "sum"):
        yield fitted(start.but(Change("divisor", divisor)), [Change("scale", 1.0)], last)


def _lowest_right_layer(evidence: Evidence, recipe: ReferenceConfig) -> float:
    """A half stands for a layer of which only the weights are right."""
    wrong = [
        piece.key
        for piece, level in zip(evidence.pieces, evidence.levels(recipe), strict=True)
        if level > CLOSE
    ]
    return max((number + (1 if name == "weight" else 0.5) for number, name in wrong), default=0)
