"""Checking one file against the reference, or two against each other."""

import textwrap
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lockstep.diagnosis.diagnose import FLOAT32, Diagnosis, diagnose
from lockstep.diagnosis.findings import Finding, findings
from lockstep.diagnosis.observe import Observation, observe
from lockstep.diagnosis.ports import Side, differences
from lockstep.diagnosis.recipe import Recipe, undone

SECONDS = 10.0  # for one call of the user's code


@dataclass(frozen=True)
class Report:
    subject: str  # what was checked, and against what
    findings: list[Finding]
    not_checked: list[str]
    notes: list[str]

    @property
    def verdict(self) -> str:
        if any(each.kind == "bug" for each in self.findings):
            return "bug"
        return "not checked" if self.not_checked else "convention" if self.findings else "match"

    @property
    def passed(self) -> bool:
        return self.verdict in ("match", "convention")

    def as_dict(self) -> dict[str, Any]:
        found = [each._asdict() for each in self.findings]
        return {"verdict": self.verdict, "findings": found, "not_checked": self.not_checked}

    def __str__(self) -> str:
        paragraphs = [self.subject]
        for phase, layer, cause, kind, fix in self.findings:
            lines = [
                textwrap.fill(text, 98, initial_indent="  ", subsequent_indent="  ")
                for text in (cause, fix)
                if text
            ]
            paragraphs.append(
                "\n".join(
                    [f"{kind}, in the {phase} phase{f', at {layer}' if layer else ''}:", *lines]
                )
            )
        extras = [f"Not checked: {each}." for each in self.not_checked] + [
            f"Note: {each}" for each in self.notes
        ]
        paragraphs += ["\n".join(extras)] * bool(extras)
        return "\n\n".join([*paragraphs, f"{self.verdict}: {self._summary()}"])

    def _summary(self) -> str:
        bugs = [each for each in self.findings if each.kind == "bug"]
        if bugs and not all(each.cause for each in bugs):
            return "it differs for a reason that is not known. More may lie behind that."
        if self.not_checked:
            return "a part of it is unknown to Lockstep, so its numbers were not compared."
        if bugs:
            return "the causes above explain every difference."
        return "no bug, only choices." if self.findings else "the same numbers on every probe."


def check(file: Path, port: Path | None = None, seconds: float = SECONDS) -> Report:
    """Raises `BadInput` if a file can't be run."""
    files = [file] if port is None else [file, port]
    with ThreadPoolExecutor() as pool:  # frameworks take seconds to load
        observed = list(pool.map(lambda each: observe(each, seconds), files))
    if port is not None and file.name == port.name:
        observed = [
            each._replace(name=str(path)) for each, path in zip(observed, files, strict=True)
        ]
    return report_on(*observed)


def report_on(first: Observation, second: Observation | None = None) -> Report:
    if second is None:
        found = _diagnosis(first)
        title = f"{first.name}{_described(first.subject.read)}, beside the reference."
        return Report(
            title, found.findings if found else [], first.subject.not_checked, first.subject.notes
        )

    told, sides, both = [], [], (first, second)
    for each in both:
        if found := _diagnosis(each):
            bugs = [one for one in found.findings if one.kind == "bug"]
            told += [_in_file(each.name, one) for one in bugs]
            sides.append(Side(each.name, each.subject.form, _without_bugs(found.recipe, each)))
    if len(sides) == 2:
        told += differences(*sides)
    rough = [each.name for each in both if each.answers and each.is_float32("train")]
    if len(rough) == 1 and all(each.answers for each in both):
        told.append(_in_file(rough[0], FLOAT32)._replace(fix="Use one precision in both."))
    return Report(
        f"{second.name}{_described(second.subject.read)}, beside {first.name}.",
        sorted(told, key=lambda each: each.kind),
        [f"{text}, in {each.name}" for each in both for text in each.subject.not_checked],
        [f"{each.name}: {text}" for each in both for text in each.subject.notes],
    )


def _diagnosis(observation: Observation) -> Diagnosis | None:
    """A network with a part that is unknown has only the settings that were read from it."""
    declared, read = observation.subject.declared, observation.subject.read
    if not (declared and read):
        return None
    return diagnose(observation, declared, read) if observation.answers else Diagnosis(read, [])


def _without_bugs(recipe: Recipe, observation: Observation) -> Recipe:
    declared = observation.subject.declared or recipe
    for change, each in findings(declared, recipe):
        if each.kind == "bug":
            recipe = undone(recipe, change, declared)
    return recipe


def _in_file(name: str, finding: Finding) -> Finding:
    if finding.cause:
        return finding._replace(cause=f"In {name}: {finding.cause}")
    return finding._replace(fix=f"In {name}: {finding.fix}")


def _described(recipe: Recipe | None) -> str:
    if recipe is None:
        return ""
    activations = dict.fromkeys(layer.activation for layer in recipe.layers)
    shape = " ".join(["-".join(map(str, recipe.sizes)), *activations])
    is_adamw = recipe.optimizer == "adam" and recipe.layers[0].decay
    return f" ({shape}, {recipe.loss}, {'adamw' if is_adamw else recipe.optimizer})"
