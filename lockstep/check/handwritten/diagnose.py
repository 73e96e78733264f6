"""One file's findings, from those on each of its functions."""

from collections.abc import Iterator
from typing import NamedTuple

from lockstep.check.handwritten.asking import observation_of
from lockstep.check.handwritten.config import PHASES, ReferenceConfig, undone
from lockstep.check.handwritten.explain import Explanation, explain
from lockstep.check.handwritten.findings import Finding, findings
from lockstep.check.process.client import UserProcess
from lockstep.check.report import Report

FLOAT32 = Finding(
    "forward",
    None,
    "It computes in float32.",
    "convention",
    "Results differ from float64's from about the seventh digit, which hides any smaller fault.",
)


class Diagnosis(NamedTuple):
    report: Report
    declared: ReferenceConfig
    config: ReferenceConfig  # with the conventions that were found, but without the bugs


def check_handwritten(process: UserProcess, steps: int = 200) -> Diagnosis:
    """Compare the hand-written network that a process has loaded with the reference."""
    observation = process.call(observation_of)
    read = declared = observation.subject.declared
    assert read is not None
    assert declared is not None
    found: dict[str, Explanation] = {}
    for function in observation.answers:  # from the simplest
        hints = [change for each in found.values() for change in each.changes]
        found[function] = explain(observation, function, read, hints)

    recipe = read.but(*found["train"].changes)
    told = dict(_told(declared, recipe, found["train"]))
    for function in [name for name in found if name != "train"]:
        prefix = f"In {function}(): " * (observation.subject.form == "plain")
        for cause, each in _told(read, read.but(*found[function].changes), found[function]):
            told.setdefault(cause, each._replace(cause=f"{prefix}{each.cause}"))

    # What is unexplained in one function is most likely the same in the next.
    rests = [each.rest for each in found.values() if each.rest]
    rest = sorted(rests, key=lambda each: each.kind)[:1]
    precision = [FLOAT32] * observation.is_float32("train")
    every = [*observation.subject.findings, *told.values(), *rest, *precision]
    for change, each in findings(declared, recipe):
        if each.kind == "bug":
            recipe = undone(recipe, change, declared)
    covered = ["Its functions were compared with the reference for up to 4 steps."]
    title = f"{process.name}, compared with the reference."
    report = Report(
        title, sorted(every, key=_first_bugs_first), covered, notes=observation.subject.notes
    )
    return Diagnosis(report, declared, recipe)


def _told(
    declared: ReferenceConfig, recipe: ReferenceConfig, found: Explanation
) -> Iterator[tuple[str, Finding]]:
    """Each by its own cause, and with its equal readings."""
    for change, each in findings(declared, recipe):
        causes = dict.fromkeys([str(each.cause), *found.equals.get(change, [])])
        yield str(each.cause), each._replace(cause=" Equally: ".join(causes))


def _first_bugs_first(finding: Finding) -> tuple[str, int]:
    return finding.kind, PHASES.index(finding.phase)
