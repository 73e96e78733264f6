"""Explaining the results of one of the user's functions on the short probes."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from lockstep.check.handwritten.candidates import COMMON_SETTINGS
from lockstep.check.handwritten.config import Change, ReferenceConfig, changes_between
from lockstep.check.handwritten.findings import describe_changes
from lockstep.check.handwritten.measurements import Measurements
from lockstep.check.handwritten.search import Search
from lockstep.check.handwritten.unexplained import first_difference, partial_explanation
from lockstep.check.report import PHASES, Finding

FUNCTION_PHASES = {"predict": PHASES[:1], "gradients": PHASES[:3], "train": PHASES}
MAX_EQUIVALENTS = 3


@dataclass
class Explanation:
    """What one function computes, as far as that is known."""

    data: Measurements
    start: ReferenceConfig  # what the function should compute
    config: ReferenceConfig  # the closest one that was found
    changes: list[Change]  # to `start`. Only those that are certain are listed
    equivalents: dict[Change, list[str]] = field(default_factory=dict)  # other possible causes
    remainder: Finding | None = None  # a difference that the changes do not explain


def explain(
    function: str, data: Measurements, declared: ReferenceConfig, hints: list[Change]
) -> Explanation:
    """Search for the function's differences. `hints` are changes that other functions needed."""
    start = _as_gradient_step(declared) if function == "gradients" else declared
    search = Search(start, data, FUNCTION_PHASES[function])
    forward_hints = [change for change in hints if change.phase == "forward"]
    config = search.run([start.with_changes(*forward_hints), start.with_changes(*hints)])

    if not search.is_close(config):
        closest, certain = partial_explanation(search)
        closest = config if search.is_close(closest) else closest
        return Explanation(
            data, start, closest, certain, {}, first_difference(search.main, closest, function)
        )
    if not search.main.matches(config) and _has_float32_settings(search, config):
        in_float32 = Measurements(data.probes, data.results, is_float32=True)
        return explain(function, in_float32, declared, hints)

    # In float32 a saturated probability rounds to 0 or 1, so that probe cannot be held against it.
    final = data.select(data.probes.keys() - ({"saturated"} if data.is_float32 else set()))
    if search.main.matches(config) and "saturated" in final.probes and not final.matches(config):
        # No guard explains that probe. Its large gradients may be the first to trigger clipping.
        wider = Search(start, data, FUNCTION_PHASES[function], skip_saturated=False)
        if final.matches(found := wider.run([config])):
            config = found

    changes = changes_between(start, config)
    equivalents = {change: _equivalent_causes(search, config, change) for change in changes}
    remainder = None if final.matches(config) else first_difference(final, config, function)
    return Explanation(data, start, config, changes, equivalents, remainder)


def _as_gradient_step(config: ReferenceConfig) -> ReferenceConfig:
    """Return a config whose training step subtracts exactly the gradient of the loss."""
    penalties = ("l2", "l2_bias", "decay", "decay_bias")
    no_penalty = (Change(name, 0.0, config.all_layers) for name in penalties)
    return config.with_changes(Change("optimizer", "sgd"), Change("lr", 1.0), *no_penalty)


def _has_float32_settings(search: Search, config: ReferenceConfig) -> bool:
    """Return whether rounding some settings to float32 removes nearly all of the difference."""
    names = ["lr", *COMMON_SETTINGS[config.optimizer], *["eps"] * config.is_adaptive]
    settings = [Change(name, config.get(name)) for name in names]
    if config.layers[0].activation == "leaky_relu":
        slope = config.layers[0].negative_slope
        settings.append(Change("negative_slope", slope, config.all_layers))
    rounded = [change._replace(value=float(np.float32(change.value))) for change in settings]
    options = [
        search.fit_on_all_probes(config.with_changes(*subset))
        for count in range(len(rounded))
        for subset in combinations(rounded, count + 1)
    ]
    best = min(options, key=search.main.distance)
    digits_gained = search.main.distance(config) - search.main.distance(best)
    return search.main.matches(best) or digits_gained > 1


def _equivalent_causes(search: Search, config: ReferenceConfig, change: Change) -> list[str]:
    if change.phase != "gradient" and change.field not in ("output_error", "loss"):
        return []
    without = config.without(change, search.start)
    causes = (
        finding.cause
        for other in search.equivalents(config, change)
        for described, finding in describe_changes(without, without.with_changes(other))
        if described == other and finding.cause
    )
    return list(dict.fromkeys(causes))[:MAX_EQUIVALENTS]
