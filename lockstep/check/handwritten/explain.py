"""What one of the user's functions computes."""

from typing import NamedTuple

import numpy as np

from lockstep.check.handwritten.asking import Observation
from lockstep.check.handwritten.config import (
    PHASES,
    Change,
    ReferenceConfig,
    changes,
    phase_of,
    undone,
)
from lockstep.check.handwritten.evidence import CLOSE, EXACT, Evidence
from lockstep.check.handwritten.findings import Finding, findings
from lockstep.check.handwritten.search import GAIN, Search, guarded
from lockstep.check.handwritten.unexplained import confirmed, first_difference

PHASES_OF = {"predict": PHASES[:1], "gradients": PHASES[:3], "train": PHASES}
MOST_EQUALS = 3
AT_THE_ENDS = "It differs only where a probability is close to 0 or 1, as under a guard on them."


class Explanation(NamedTuple):
    changes: list[Change]  # to the recipe that was read. With them, it gives the function's numbers
    equals: dict[Change, list[str]]  # other causes that would too
    rest: Finding | None  # what they leave unexplained


def explain(
    observation: Observation, function: str, read: ReferenceConfig, hints: list[Change]
) -> Explanation:
    """The hints are the changes that other functions of the file needed."""
    form = observation.subject.form
    rough = observation.is_float32(function) or form != "plain"
    evidence = Evidence(observation.probes, observation.answers[function], rough)
    start = _descending(read) if function == "gradients" else read
    search = Search(start, evidence, PHASES_OF[function])
    forward = [each for each in hints if phase_of(each.name) == "forward"]
    recipe = search.run([start.but(*forward), start.but(*hints)])

    every_input = evidence.of(["7 rows", "no input", "every input"])
    if search.level(recipe) > CLOSE:
        known, certain = confirmed(search)
        closest = known if search.level(known) > CLOSE else recipe
        return Explanation(certain, {}, first_difference(search.views.whole, closest, function))
    # Round-off or a small constant would show in the first step too.
    if not rough and search.views.first_steps.level(recipe) <= EXACT < search.level(recipe) / GAIN:
        later = first_difference(search.views.whole, recipe, function, EXACT)
        return Explanation(changes(start, recipe), {}, later)
    if every_input.level(recipe) > CLOSE:
        return Explanation([], {}, first_difference(every_input, recipe, function))

    equals = {each: _equals(search, recipe, each) for each in changes(start, recipe)}
    rest = None
    if "sure" in evidence.probes and form != "torch":  # there, float32 itself is the guard
        sure = evidence.of(["sure", "7 rows"]).narrowed()
        if sure.level(guard := guarded(recipe, sure)) <= CLOSE:
            recipe = guard
        elif not rough:
            rest = Finding("loss", None, None, "convention", AT_THE_ENDS)
    if not (rough or rest) and search.level(recipe) > GAIN * EXACT:
        whole = search.views.whole
        size = np.abs(whole.change - whole.expected(recipe)).max()
        near = f"It is within {size:.0e} of the reference, as with float32 or a small constant."
        rest = Finding("forward" if whole.predicts else "gradient", None, None, "convention", near)
    return Explanation(changes(start, recipe), equals, rest)


def _descending(recipe: ReferenceConfig) -> ReferenceConfig:
    """A step of this is the gradient of the loss alone."""
    every = tuple(range(len(recipe.layers)))
    unpenalised = (Change(name, 0.0, every) for name in ("l2", "l2_bias", "decay", "decay_bias"))
    return recipe.but(Change("optimizer", "sgd"), Change("lr", 1.0), *unpenalised)


def _equals(search: Search, recipe: ReferenceConfig, change: Change) -> list[str]:
    if phase_of(change.name) != "gradient" and change.name not in ("error", "loss"):
        return []
    without = undone(recipe, change, search.start)
    causes = (
        each.cause
        for other in search.equals(recipe, change)
        for told, each in findings(without, without.but(other))
        if told == other and each.cause
    )
    return list(dict.fromkeys(causes))[:MOST_EQUALS]
