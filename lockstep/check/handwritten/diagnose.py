"""The entry point, which checks each function of a hand-written network and writes the report."""

from collections.abc import Iterator
from typing import NamedTuple

from lockstep.check.handwritten.config import ReferenceConfig
from lockstep.check.handwritten.declaration import read_declaration
from lockstep.check.handwritten.findings import describe_changes, without_bugs
from lockstep.check.handwritten.function_check import FunctionCheck
from lockstep.check.handwritten.probes import short_probes
from lockstep.check.handwritten.randomness import random_predictions, require_repeatable_training
from lockstep.check.handwritten.user_function import UserFunction
from lockstep.check.process.client import UserProcess
from lockstep.check.report import Finding, Report

DEFAULT_STEPS = 200
NOT_COVERED = "Initialisation, data loading and the value of the loss were not compared."
FLOAT32 = Finding(
    "forward",
    None,
    "Some or all of the computation is in float32.",
    "convention",
    "Results differ from float64's from about the seventh digit, which hides any smaller fault.",
)


class Diagnosis(NamedTuple):
    report: Report
    declared: ReferenceConfig  # what NETWORK says
    config: ReferenceConfig  # with the conventions that train() follows, but without its bugs


def check_handwritten(process: UserProcess, steps: int = DEFAULT_STEPS) -> Diagnosis:
    """Compare the network that a process has loaded with the reference, for up to `steps` steps.

    Raises `BadInput` if the file is malformed, or if its code fails.
    """
    declared, rows, names = process.call(read_declaration)
    report = Report(f"{process.name} ({describe_network(declared)}), compared with the reference.")
    probes = short_probes(declared, rows)
    checks: dict[str, FunctionCheck] = {}
    for name in names:  # from the simplest, so that its causes are tried first on the next
        function, probe = UserFunction(process, declared, name), probes["3 rows"]
        if name == "train":
            require_repeatable_training(function, probe)
        report.notes += function.mutation_notes(probe)
        if name == "predict" and (finding := random_predictions(function, probes["7 rows"])):
            report.findings.append(finding)
            report.covered.append("predict() was not compared, because it is random.")
            continue
        hints = [change for check in checks.values() for change in check.explanation.changes]
        checks[name] = check = FunctionCheck(function, probes, hints)
        if rows is None:
            check.check_large_batches()
        if name == "train":
            check.check_long_run(steps, rows)
        report.covered += check.covered

    report.findings += _merge_findings(declared, checks)
    report.findings = report.ordered_findings
    report.covered.append(NOT_COVERED)
    found = declared.with_changes(*checks["train"].explanation.changes)
    return Diagnosis(report, declared, without_bugs(declared, found))


def describe_network(config: ReferenceConfig) -> str:
    """Return a summary such as "6-4-1 relu sigmoid, binary_crossentropy, adam"."""
    activations = dict.fromkeys(layer.activation for layer in config.layers)
    shape = " ".join(["-".join(map(str, config.sizes)), *activations])
    is_adamw = config.optimizer == "adam" and config.layers[0].decay
    return f"{shape}, {config.loss}, {'adamw' if is_adamw else config.optimizer}"


def _merge_findings(
    declared: ReferenceConfig, checks: dict[str, FunctionCheck]
) -> Iterator[Finding]:
    """Yield one finding for each cause, listing causes that give the same numbers together."""
    reported = set()
    for name in sorted(checks, key=lambda name: name != "train"):
        explanation, prefix = checks[name].explanation, "" if name == "train" else f"In {name}(): "
        found = declared.with_changes(*explanation.changes)
        for change, finding in describe_changes(declared, found):
            if finding.cause not in reported:
                reported.add(finding.cause)
                causes = [str(finding.cause), *explanation.equivalents.get(change, [])]
                cause = " Or, with the same numbers: ".join(dict.fromkeys(causes))
                yield finding._replace(cause=prefix + cause)

    # An unexplained difference in one function most likely causes those in the next.
    remainders = (check.explanation.remainder for check in checks.values())
    if remainder := next(filter(None, remainders), None):
        yield remainder
    if late_finding := checks["train"].late_finding:
        yield late_finding
    if any(check.explanation.data.is_float32 for check in checks.values()):
        yield FLOAT32
