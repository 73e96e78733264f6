"""What can still be reported when no config gives the user's numbers."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from lockstep.check.handwritten.config import Change, ReferenceConfig, changes_between
from lockstep.check.handwritten.fitting import fit
from lockstep.check.handwritten.measurements import Measurements
from lockstep.check.handwritten.scaling import PENALTY_FIELDS
from lockstep.check.handwritten.search import CLOSE, Search
from lockstep.check.report import Finding
from lockstep.core.text import pluralize

MAX_CONFIGS = 40  # of those that the search ranks highest
MIN_LARGE_LEVEL = 100 * CLOSE  # beside such a difference, small ones are ignored
NO_KNOWN_CAUSE = "No known mistake or convention gives these numbers."


def partial_explanation(search: Search) -> tuple[ReferenceConfig, list[Change]]:
    """Return the config that matches the most layers, and those of its changes that are certain.

    Backpropagation runs from the last layer to the first. So a change is certain if it is what
    makes its own layer and all later ones match on the single-step probes.
    """
    start, data = search.start, search.subsets.single_steps
    if data.is_prediction:
        return start, []
    wrong_layers = partial(_count_wrong_layers, data)
    best = min([*search.ranked()[:MAX_CONFIGS], *_fit_last_layer(start, data)], key=wrong_layers)
    still_wrong = wrong_layers(best)
    if start.is_adaptive and still_wrong:  # its first step shows little more than signs
        return start, []
    for change in changes_between(start, best):
        if wrong_layers(simpler := best.without(change, start)) <= still_wrong:
            best = simpler
    # If the first step matches, a factor in it may belong to an unknown optimizer.
    doubtful = () if still_wrong else ("loss_scale", "loss_divisor", *PENALTY_FIELDS)
    return best, [
        change
        for change in changes_between(start, best)
        if change.phase != "update" and change.field not in doubtful
    ]


def first_difference(data: Measurements, config: ReferenceConfig, function: str) -> Finding:
    """Describe the difference on the simplest probe that shows it, in the last layer that does."""
    expected, levels = data.expected(config), data.noise_levels(config)
    errors = data.relative_errors(expected)
    wrong = np.flatnonzero(levels > (CLOSE if levels.max() > MIN_LARGE_LEVEL else data.tolerance))

    def simplicity(segment: int) -> tuple[bool, bool, int, float]:
        probe, (layer, _) = data.segments[segment]
        is_ordinary = probe in ("1 row", "3 rows", "7 rows")
        return is_ordinary, probe in data.single_step_probes, layer, errors[segment]

    segment = max(wrong.tolist(), key=simplicity)
    is_ordinary, is_single_step, layer, error = simplicity(segment)
    ours, theirs = (np.split(v, data.offsets[1:])[segment] for v in (expected, data.observed))
    size = describe_size(np.abs(theirs - ours).max(), np.abs(ours).max())
    if data.is_prediction:
        return unexplained_bug("forward", None, f"The output of predict() differs {size}.")

    probe, (_, tensor) = data.segments[segment]
    batches, name = data.probes[probe].batches, f"dense{layer}.{tensor}"
    if not is_single_step:
        text = f"The first step matches, but after {len(batches)} steps {name} differs {size}."
        return unexplained_bug("update", layer, text)

    # In an adaptive first step, the signs come from the gradient and the size from the optimizer.
    has_same_signs = (np.sign(ours) == np.sign(theirs)).all()
    is_update = config.is_adaptive and is_ordinary and error > 0.01 and has_same_signs
    quantity = "gradient" if function == "gradients" else "update"
    text = f"On {pluralize(len(batches[0][0]), 'row')}, the {quantity} of {name} differs {size}."
    if layer < len(config.layers) - 1:
        text += " The layers after it match."
    if probe == "saturated":
        text += " This happens only where a probability is close to 0 or 1."
    return unexplained_bug("update" if is_update else "gradient", layer, text)


def describe_size(difference: float, reference_size: float) -> str:
    return f"by up to {difference:.1e}, where the reference has up to {reference_size:.1e}"


def unexplained_bug(phase: str, layer: int | None, description: str) -> Finding:
    name = None if layer is None else f"dense{layer}"
    return Finding(phase, name, None, "bug", f"{description} {NO_KNOWN_CAUSE}")


def _fit_last_layer(start: ReferenceConfig, data: Measurements) -> Iterator[ReferenceConfig]:
    """Yield configs whose loss scale suits the last layer, which the search may have neglected."""
    last = data.select(data.probes, (len(start.layers) - 1, "weight"))
    for divisor in (start.loss_divisor, "sum"):
        config = start.with_changes(Change("loss_divisor", divisor))
        yield fit(config, [Change("loss_scale", 1.0)], last)


def _count_wrong_layers(data: Measurements, config: ReferenceConfig) -> float:
    """Count the layers up to the last wrong one, which counts half if only its bias is wrong."""
    levels = zip(data.segments, data.noise_levels(config), strict=True)
    wrong = [segment.key for segment, level in levels if level > CLOSE]
    return max((layer + (1 if name == "weight" else 0.5) for layer, name in wrong), default=0)
