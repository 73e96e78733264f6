"""What can be checked of a model's random numbers, although their values are replaced."""

from lockstep.check.frameworks.wording import SAME_KEY, explain_unchecked_keys
from lockstep.check.ports.comparison import Comparison
from lockstep.check.report import Finding, Report
from lockstep.check.side import Side
from lockstep.errors import BadInput


def compare(comparison: Comparison) -> None:
    """Report dropout that repeats its masks, and noise that only one model shares over a batch."""
    alignment, report = comparison.training_alignment, comparison.report
    sides = comparison.a, comparison.b
    for side, has_dropout in zip(sides, alignment.has_dropout, strict=True):
        if has_dropout:
            check_keys(side, report)
    sizes = dict(zip(sides, alignment.noise_sizes, strict=True))
    if any(sizes.values()):
        report.covered.append(
            "Normal noise was replaced by a constant, so its scale was compared, but not its "
            "seeds, nor which entries get the same draw unless a whole batch does."
        )
    for side, other in (sides, sides[::-1]):
        if 0 < sizes[side] < sizes[other] == sizes[side] * len(side.batches[0][0]):
            cause = (
                f"{other.name} draws normal noise for each example, and {side.name} draws it "
                "once for the whole batch."
            )
            fix = f"In {side.name}, give the noise a batch axis."
            report.findings.append(Finding("forward", None, cause, "bug", fix))


def check_keys(side: Side, report: Report) -> None:
    """Report each line at which a dropout ignores the keys that the model gets."""
    try:
        places = dict.fromkeys(side.ask("repeated_masks", side.batches[0]))
    except BadInput as error:
        report.notes.append(explain_unchecked_keys(side.name, str(error)))
        return
    fix = f"In {side.name}, make no key inside the model. Use the rngs that it is given."
    report.findings += [Finding("forward", None, SAME_KEY, "bug", fix, place) for place in places]
