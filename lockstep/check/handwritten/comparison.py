"""Comparing a result with the reference's when round-off has had many steps to grow.

Training can be chaotic, so no fixed tolerance works. The reference is run again with noise that is
well above round-off. A difference is real only if it exceeds the spread of those runs, and only
while that spread is still small.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from lockstep.check.handwritten.backpropagation import Key, Weights
from lockstep.check.handwritten.config import Change, ReferenceConfig, changes_between
from lockstep.check.handwritten.explain import Explanation
from lockstep.check.handwritten.fitting import FITTED_FIELDS
from lockstep.check.handwritten.measurements import (
    FLOAT64_TOLERANCE,
    PREDICTIONS,
    relative_noise,
    run_reference,
)
from lockstep.check.handwritten.probes import Probe
from lockstep.check.handwritten.reference import StepHook, Trainer
from lockstep.check.handwritten.unexplained import describe_size
from lockstep_spec import Array

FLOAT32_NOISE = 1e-5  # about 100 times float32's round-off
NOISY_RUNS = 3
SAFETY_FACTOR = 3  # on the spread of the noisy runs
# Both limits are relative to how far training has moved the weights.
MAX_SPREAD = 0.05  # beyond this the noisy runs have diverged, and they bound nothing
MAX_MATCHING_GAP = 1e-3  # a larger difference is never called a match, even if noise explains it

Outcome = Literal["matches", "differs", "inconclusive"]


class Comparison(NamedTuple):
    outcome: Outcome
    key: Key  # of the last tensor that differs
    gap: float  # the largest difference in that tensor
    size: float  # the largest value that the reference predicts, or its largest update

    def describe(self) -> str:
        name = "the output" if self.key == PREDICTIONS else f"dense{self.key[0]}.{self.key[1]}"
        if np.isinf(self.gap):
            return f"{name} is NaN or infinite, while the reference's is finite"
        return f"{name} differs {describe_size(self.gap, self.size)}"


class Comparer:
    def __init__(self, explanation: Explanation) -> None:
        """Take the precision, and the accuracy of fitted numbers, from the short probes."""
        data, config = explanation.data, explanation.config
        self.is_prediction, self.is_float32 = data.is_prediction, data.is_float32
        self.eps = float(np.finfo(np.float32 if data.is_float32 else np.float64).eps)
        self.noise_level = FLOAT32_NOISE if data.is_float32 else FLOAT64_TOLERANCE
        # The relative error of each fitted number, which a long run magnifies like round-off.
        self.uncertainties = {Change("lr", config.lr): self.noise_level}
        data = data.select(data.probes.keys() - {"saturated", "every input"})
        nudge = 1000 * self.noise_level
        for change in changes_between(explanation.start, config):
            if change.field in FITTED_FIELDS:
                nudged = config.with_changes(change._replace(value=change.value * (1 + nudge)))
                sensitivity = min(1, max(1e-3, data.noise_level(nudged) / nudge))
                self.uncertainties[change] = self.noise_level / sensitivity

    def compare(
        self,
        config: ReferenceConfig,
        probe: Probe,
        result: Weights | None,
        hooks: Sequence[StepHook] = (),
        quick: bool = False,
    ) -> Comparison:
        """Compare the user's result on a probe, which is None if it overflowed.

        With `quick`, a difference that is too large to match is left "inconclusive".
        """
        expected = run_reference(config, probe, self.is_prediction, hooks=hooks)
        keys = sorted(expected)
        sizes = _largest_differences(expected, {key: probe.weights.get(key, 0) for key in keys})
        if not np.isfinite(sizes).all():
            return Comparison("inconclusive", keys[-1], np.inf, np.inf)
        gaps = _largest_differences(expected, result) if result else np.full(len(keys), np.inf)
        magnitudes = np.array([np.abs(expected[key]).max() for key in keys])
        rounding = self.eps * magnitudes * (8 + len(probe.batches))
        tolerance = rounding + self.noise_level * sizes
        is_small = gaps.max() <= MAX_MATCHING_GAP * sizes.max() + rounding.max()
        outcome: Outcome = "matches" if is_small else "inconclusive"
        if (gaps > tolerance).any() and (is_small or not quick):
            spread = self._spread(config, probe, expected, hooks)
            tolerance += SAFETY_FACTOR * spread
            has_diverged = spread.max() > MAX_SPREAD * sizes.max() + 10 * rounding.max()
            if (gaps > tolerance).any() and not has_diverged:
                outcome = "differs"
        index = int(max(np.flatnonzero(gaps > tolerance), default=gaps.argmax()))
        return Comparison(outcome, keys[index], gaps[index], sizes[index])

    def _spread(
        self, config: ReferenceConfig, probe: Probe, expected: Weights, hooks: Sequence[StepHook]
    ) -> Array:
        """Return how far each tensor moves from `expected` when the reference runs with noise."""
        random, spreads = np.random.default_rng(0), []
        for _ in range(NOISY_RUNS):
            changes = [
                change._replace(value=change.value * (1 + error * random.choice([-2, -1, 1, 2])))
                for change, error in self.uncertainties.items()
            ]
            noisy_config = config.with_changes(*changes)
            noise = relative_noise(self.noise_level, random)
            noisy_hooks = [*hooks, self._weight_rounding(probe.weights, random)]
            noisy = run_reference(noisy_config, probe, self.is_prediction, noise, noisy_hooks)
            spreads.append(_largest_differences(expected, noisy))
        return np.max(spreads, axis=0)

    def _weight_rounding(self, weights: Weights, random: np.random.Generator) -> StepHook:
        """Imitate the worst case of storing weights: each is rounded the same way in every step."""
        factors = {
            key: 1 + self.eps * random.choice([-2, 2], w.shape) for key, w in weights.items()
        }

        def round_weights(trainer: Trainer, step: int) -> None:
            trainer.weights = {key: w * factors[key] for key, w in trainer.weights.items()}

        return round_weights


def first_failure(passes: int, fails: int, is_failure: Callable[[int], bool]) -> int:
    """Bisect for a number at which `is_failure` holds, although it doesn't for the one before."""
    while fails - passes > 1:
        middle = (passes + fails) // 2
        passes, fails = (passes, middle) if is_failure(middle) else (middle, fails)
    return fails


def _largest_differences(expected: Weights, other: Mapping[Key, Array | int]) -> Array:
    with np.errstate(all="ignore"):
        gaps = np.array([np.abs(expected[key] - other[key]).max() for key in sorted(expected)])
    return np.where(np.isnan(gaps), np.inf, gaps)
