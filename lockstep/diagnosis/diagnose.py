"""One file's findings: what each of its functions does, and where nothing known explains that."""

from typing import NamedTuple

import numpy as np

from lockstep.diagnosis.evidence import CLOSE, EXACT, Evidence
from lockstep.diagnosis.findings import Finding, findings
from lockstep.diagnosis.observe import Observation
from lockstep.diagnosis.recipe import Change, Recipe, changes, phase_of, undone
from lockstep.diagnosis.search import Search, guarded
from lockstep.diagnosis.unexplained import confirmed, first_difference

PHASES = ("forward", "loss", "gradient", "update")
FLOAT32 = Finding(
    "forward",
    None,
    "It computes in float32.",
    "convention",
    "Results differ from float64's in about the seventh digit, and a fault that small can't be seen.",
)


class Diagnosis(NamedTuple):
    recipe: Recipe  # as far as it is known
    findings: list[Finding]
    is_explained: bool


def diagnose(observation: Observation, declared: Recipe, read: Recipe) -> Diagnosis:
    """The simpler functions go first, and what they show is a hint for the others."""
    hints: list[Change] = []
    found: dict[str, Diagnosis] = {}
    for function in observation.answers:
        found[function] = _of_function(observation, function, declared, read, hints)
        hints += changes(read, found[function].recipe)

    train = found.pop("train")
    told, recipe = [*observation.subject.findings, *train.findings], train.recipe
    for function, each in found.items():
        new = [one for one in each.findings if one not in told and not _is_told(one, told)]
        prefix = f"In {function}(): " if observation.subject.form == "plain" else ""
        told += [one._replace(cause=one.cause and prefix + one.cause) for one in new]
    if "predict" in found:  # training doesn't show these
        seen = changes(read, found["predict"].recipe)
        recipe = recipe.but(*(each for each in seen if each.name in ("norm_mode", "gives")))
    if observation.is_float32("train"):
        told.append(FLOAT32)

    told.sort(key=lambda each: (each.kind, PHASES.index(each.phase)))
    unexplained = [each for each in told if each.kind == "bug" and not each.cause]
    told = [each for each in told if each not in unexplained[1:]]  # those follow from the first
    return Diagnosis(recipe, told, not unexplained)


def _of_function(
    observation: Observation, function: str, declared: Recipe, read: Recipe, hints: list[Change]
) -> Diagnosis:
    form = observation.subject.form
    rough = observation.is_float32(function) or form != "plain"
    evidence = Evidence(observation.probes, observation.answers[function], rough)
    ordinary = evidence.of(evidence.probes.keys() - {"sure"})
    start = _descending(read) if function == "gradients" else read
    search = Search(start, evidence)
    forward = [each for each in hints if phase_of(each.name) == "forward"]
    recipe = search.run([start.but(*forward), start.but(*hints)])

    extras = []
    if not (is_explained := ordinary.level(recipe) <= CLOSE):
        known, shown = confirmed(search, recipe)
        extras.append(
            first_difference(ordinary, known if ordinary.level(known) > CLOSE else recipe, function)
        )
        recipe = start.but(*shown)
    elif "sure" in evidence.probes and form != "torch":
        guard = guarded(recipe, evidence)
        if evidence.level(guard) <= CLOSE:
            recipe = guard
        elif not rough:
            fix = (
                "It differs only where a probability is close to 0 or 1, as under a guard on them."
            )
            extras.append(Finding("loss", None, None, "convention", fix))
    if is_explained and not (rough or extras) and ordinary.level(recipe) > EXACT:
        size = np.abs(ordinary.change - ordinary.expected(recipe)).max()
        fix = f"{function}() is within {size:.0e} of the reference: as with float32 arithmetic, or a small constant."
        extras.append(
            Finding(
                "forward" if function == "predict" else "gradient", None, None, "convention", fix
            )
        )

    whole = read.but(*changes(start, recipe))
    told = [
        _with_its_equals(each, change, search, recipe) if is_explained else each
        for change, each in findings(declared, whole)
        if function == "train" or change in changes(read, whole)
        if _shows(change, whole, declared, ordinary) or function != "train"
    ]
    return Diagnosis(whole, told + extras, is_explained)


def _descending(recipe: Recipe) -> Recipe:
    """A step of this is the gradient of the loss alone."""
    every = tuple(range(len(recipe.layers)))
    unpenalised = (Change(name, 0.0, every) for name in ("l2", "l2_bias", "decay", "decay_bias"))
    return recipe.but(Change("optimizer", "sgd"), Change("lr", 1.0), *unpenalised)


def _shows(change: Change, recipe: Recipe, declared: Recipe, evidence: Evidence) -> bool:
    """A framework's convention may have no bearing on this network."""
    if change.name not in ("eps", "rho", "velocity"):
        return True
    return not np.array_equal(
        evidence.expected(recipe), evidence.expected(undone(recipe, change, declared))
    )


def _with_its_equals(finding: Finding, change: Change, search: Search, recipe: Recipe) -> Finding:
    if (
        phase_of(change.name) != "gradient" and change.name not in ("error", "loss")
    ) or change not in changes(search.start, recipe):
        return finding
    without = undone(recipe, change, search.start)
    others = [
        each.cause
        for other in search.equals(recipe, change)
        for told, each in findings(search.start, without.but(other))
        if told == other
    ]
    causes = list(dict.fromkeys([finding.cause, *others]))[:4]
    return finding._replace(cause=" Equally: ".join(map(str, causes)))


def _is_told(finding: Finding, told: list[Finding]) -> bool:
    """Two functions may show one thing in other words: with their own equal readings, or sizes."""
    opening = finding.cause and finding.cause.partition(" Equally: ")[0]
    return any(
        opening in (each.cause or "")
        if opening
        else not each.cause and each.kind == finding.kind == "convention"
        for each in told
    )
