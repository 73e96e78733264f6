"""What can still be said when no recipe gives the user's numbers."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from lockstep.diagnosis.evidence import CLOSE, Evidence
from lockstep.diagnosis.factors import PENALTIES
from lockstep.diagnosis.findings import Finding
from lockstep.diagnosis.fitting import fitted
from lockstep.diagnosis.recipe import Change, Recipe, changes, phase_of, undone
from lockstep.diagnosis.search import Search

CANDIDATES = 40
NOTHING_FITS = "No known mistake or convention gives these numbers."


def confirmed(search: Search) -> tuple[Recipe, list[Change]]:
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
    evidence: Evidence, recipe: Recipe, function: str, limit: float = CLOSE
) -> Finding:
    expected = evidence.expected(recipe)
    wrong = evidence.levels(recipe) > limit
    ordinary = [at for at in np.flatnonzero(wrong) if evidence.pieces[at].probe.endswith("rows")]
    first = [
        at for at in np.flatnonzero(wrong) if evidence.pieces[at].probe in evidence.first_steps
    ]
    candidates = ordinary or first or list(np.flatnonzero(wrong))
    at = max(candidates, key=lambda at: (evidence.pieces[at].key[0], evidence.errors(expected)[at]))
    probe, (number, tensor) = evidence.pieces[at]
    piece = slice(evidence.starts[at], evidence.starts[at] + evidence.lengths[at])
    ours, theirs = expected[piece], evidence.change[piece]
    gap, largest = np.abs(theirs - ours).max(), np.abs(ours).max()
    size = f"by up to {gap:.1e}, where the reference has up to {largest:.1e}"
    if evidence.predicts:
        return Finding(
            "forward", None, None, "bug", f"Its predictions differ {size}. {NOTHING_FITS}"
        )

    rows = [len(x) for x, _ in evidence.probes[probe].batches]
    name = f"dense{number}.{tensor}".replace(f"dense{number}.norm_", f"norm{number}.")
    if not first:
        phase, what = (
            "update",
            f"The first step is right, but after {len(rows)} steps {name} differs",
        )
    else:
        phase = "forward" if tensor.startswith("running") else "gradient"
        is_the_optimizers = (
            recipe.is_adaptive
            and ordinary
            and (np.sign(ours) == np.sign(theirs)).all()
            and evidence.errors(expected)[at] > 0.01
        )
        phase = "update" if is_the_optimizers else phase
        subject = "gradient" if function == "gradients" else "step"
        what = f"On {rows[0]} row{'s' * (rows[0] > 1)}, the {subject} of {name} differs"
    later = " The layers after it are right." if first and number < len(recipe.layers) - 1 else ""
    return Finding(phase, f"dense{number}", None, "bug", f"{what} {size}.{later} {NOTHING_FITS}")


def _right_at_the_end(start: Recipe, evidence: Evidence) -> Iterator[Recipe]:
    """With the factor that suits the last weights. The search may have preferred other layers."""
    last = evidence.of(evidence.probes, (len(start.layers) - 1, "weight"))
    for divisor in (start.divisor, "sum"):
        yield fitted(start.but(Change("divisor", divisor)), [Change("scale", 1.0)], last)


def _lowest_right_layer(evidence: Evidence, recipe: Recipe) -> float:
    """A half stands for a layer of which only the weights are right."""
    wrong = [
        piece.key
        for piece, level in zip(evidence.pieces, evidence.levels(recipe), strict=True)
        if level > CLOSE
    ]
    return max((number + (1 if name == "weight" else 0.5) for number, name in wrong), default=0)
