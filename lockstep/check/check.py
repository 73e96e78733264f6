"""Checking one file against the reference, or two against each other."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lockstep.check.diagnose import FLOAT32, Diagnosis, diagnose
from lockstep.check.findings import Finding, findings
from lockstep.check.observe import Observation, observe
from lockstep.check.ports import Side, differences
from lockstep.check.recipe import Recipe, undone
from lockstep.check.report import Report

SECONDS = 10.0  # for one call of the user's code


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
        found_between = differences(*sides)
        # An unknown layer leaves a gap in the structure, which is no difference.
        is_whole = all(each.answers for each in both)
        told += [each for each in found_between if is_whole or each.kind == "convention"]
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
