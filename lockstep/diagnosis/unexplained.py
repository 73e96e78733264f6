"""What can still be said when no recipe gives the user's numbers."""

import numpy as np

from lockstep.diagnosis.evidence import CLOSE, Evidence
from lockstep.diagnosis.findings import Finding, findings
from lockstep.diagnosis.recipe import Change, Recipe, changes, phase_of, undone
from lockstep.diagnosis.search import Search

NOTHING_FITS = "No known mistake or convention gives these numbers."


def confirmed(search: Search, best: Recipe) -> tuple[Recipe, list[Change]]:
    """The error passes from the last layer to the first, so a mistake is certain if with it, and
    only with it, every layer from the last down to its own is right in the first steps.
    Gives the recipe with those and with a factor on the loss, and then the mistakes alone."""
    start, evidence = search.start, search.first_steps
    if evidence.predicts:
        return start, []
    best = search.refitted(best)
    reached = _lowest_right_layer(evidence, best)
    if start.is_adaptive and reached:  # its first step shows little more than signs
        return start, []
    for change in changes(start, best):
        simpler = search.refitted(undone(best, change, start))
        if _lowest_right_layer(evidence, simpler) <= reached:
            best = simpler
    bugs = [change for change, each in findings(start, best) if each.kind == "bug"]
    return best, [each for each in bugs if phase_of(each.name) != "update" and each.name != "scale"]


def first_difference(evidence: Evidence, recipe: Recipe, function: str) -> Finding:
    expected = evidence.expected(recipe)
    wrong = evidence.levels(recipe) > CLOSE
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


def _lowest_right_layer(evidence: Evidence, recipe: Recipe) -> float:
    """A half stands for a layer of which only the weights are right."""
    wrong = [
        piece.key
        for piece, level in zip(evidence.pieces, evidence.levels(recipe), strict=True)
        if level > CLOSE
    ]
    return max((number + (1 if name == "weight" else 0.5) for number, name in wrong), default=0)
