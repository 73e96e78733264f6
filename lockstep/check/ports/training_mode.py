"""Stage 3: comparing the models in training mode, and then their gradients."""

from lockstep.check.ports import frozen, gradients, norms, randomness
from lockstep.check.ports.comparison import Comparison
from lockstep.check.ports.matching.difference import Difference, merge_repeats
from lockstep.check.ports.predictions import ROUND_OFF
from lockstep.check.report import Finding

MAX_FORWARD_GAP = 1e-3  # Beyond this, gradients differ too much for a comparison to say anything.


def compare_training_modes(comparison: Comparison) -> None:
    a, b, report = comparison.a, comparison.b, comparison.report
    comparison.training_alignment = alignment = comparison.align(training=True)
    if any(alignment.is_random):
        _keep_only_settings(comparison)
    elif comparison.alignment.differs_inside:
        alignment.drop_unconfirmed()
    comparison.report_differences(alignment, known=comparison.alignment.differences)
    found = [*frozen.compare(a, b, alignment.pairing.links), *norms.compare(a, b, alignment.norms)]
    report.findings += merge_repeats(found)
    randomness.compare(comparison)

    if any(alignment.is_random):
        rest = (
            "Its other operations and the gradients were not, since they depend on random numbers "
            "that the models can't share."
        )
    elif comparison.forward_gap > MAX_FORWARD_GAP or any(
        each.topic == "sharing" or (each.changes_predictions and each.finding.kind == "bug")
        for each in alignment.differences
    ):
        rest = "Gradients were not, since the outputs are not the same."
    else:
        rest = _compare_gradients(comparison)
    report.covered.append(
        f"Training mode: dropout, running statistics and frozen layers were compared. {rest}"
    )


def _compare_gradients(comparison: Comparison) -> str:
    """Report the gradients that differ, and return a sentence about what was covered."""
    alignment, is_exact = comparison.training_alignment, comparison.forward_gap <= ROUND_OFF
    comparison.copy_weights(alignment.pairing)
    tolerance = gradients.TOLERANCE if is_exact else gradients.ROUGH_TOLERANCE
    found = gradients.compare(comparison.a, comparison.b, alignment, tolerance)
    comparison.report.findings += found
    comparison.is_same_network = is_exact and not found
    how = ", with the same dropout masks" if alignment.masks[0] else ""
    how += "" if is_exact else f", though only to {tolerance:.0%}, since the outputs differ"
    return f"So were the gradients of the paired weights{how}."


def _keep_only_settings(comparison: Comparison) -> None:
    """With random augmentation or stochastic depth, no values of the models can be compared."""
    alignment, topics = comparison.training_alignment, ("dropout", "batch_statistics")
    alignment.differences = [each for each in alignment.differences if each.topic in topics]
    if not all(alignment.is_random) and not any(comparison.alignment.is_random):
        side = comparison.a if alignment.is_random[0] else comparison.b
        cause = f"Only {side.name} draws random numbers in training, apart from dropout's."
        fix = "Give both models the same augmentation, stochastic depth or noise."
        finding = Finding("forward", None, cause, "bug", fix)
        alignment.differences.append(Difference("randomness", finding))
