"""The results of one of the user's functions on the probes, and how well a config fits them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from lockstep.check.handwritten.backpropagation import Key, Noise, Weights
from lockstep.check.handwritten.config import ReferenceConfig
from lockstep.check.handwritten.probes import Probe
from lockstep.check.handwritten.reference import StepHook, predict, train
from lockstep_spec import Array

# A difference is measured by its noise level: the relative noise in the reference's intermediate
# values that it would take to explain it. Up to these levels, a difference is round-off.
FLOAT64_TOLERANCE = 1e-11
FLOAT32_TOLERANCE = 1e-4
TRIAL_NOISE = 1e-6  # is injected to measure how much the reference amplifies noise
VALUES_PER_UNIT_OF_WORK = 2000  # this many values take as long as one step of a small layer
OVERFLOW = 1e60  # replaces infinity and NaN. Its square is still finite
PREDICTIONS = (-1, "output")  # the only key in a result of predict()


def run_reference(
    config: ReferenceConfig,
    probe: Probe,
    is_prediction: bool,
    noise: Noise | None = None,
    hooks: Sequence[StepHook] = (),
) -> Weights:
    """Return the reference's predictions for a probe, or its weights after training on it."""
    with np.errstate(all="ignore"):
        if is_prediction:
            return {PREDICTIONS: predict(config, probe.weights, probe.batches[0][0], noise)}
        return train(config, probe.weights, probe.batches, noise, hooks)


def relative_noise(level: float, random: np.random.Generator) -> Noise:
    return lambda values: values * (1 + level * random.standard_normal(values.shape))


class Segment(NamedTuple):
    """One tensor of the result on one probe."""

    probe: str
    key: Key


class Measurements:
    """A function's predictions or weight updates on several probes, as one vector of segments."""

    def __init__(
        self, probes: dict[str, Probe], results: dict[str, Weights], is_float32: bool
    ) -> None:
        self.probes = {name: probes[name] for name in results}
        self.results, self.is_float32 = results, is_float32
        self.tolerance = FLOAT32_TOLERANCE if is_float32 else FLOAT64_TOLERANCE
        self.is_prediction = PREDICTIONS in next(iter(results.values()))
        self.segments = [Segment(name, key) for name in results for key in results[name]]
        self.lengths = np.array([results[name][key].size for name, key in self.segments])
        self.offsets = np.cumsum(self.lengths) - self.lengths

        after = self._concatenate(results)
        initial = {name: probe.weights for name, probe in self.probes.items()}
        self._before = np.zeros_like(after) if self.is_prediction else self._concatenate(initial)
        self.observed = (after - self._before).clip(-OVERFLOW, OVERFLOW)
        eps = np.finfo(np.float32 if is_float32 else np.float64).eps
        self.rounding = 4 * eps * (np.abs(self._before) + np.abs(after))

        self.work = 0.0  # spent on running the reference so far, in steps of a small layer
        self._steps = sum(len(probe.batches) for probe in self.probes.values())
        self._values_per_step = len(after) / len(results)
        self._noise_levels: dict[ReferenceConfig, Array] = {}

    def select(self, names: Collection[str], key: Key | None = None) -> "Measurements":
        """Return the measurements on some of the probes, and of only one tensor if `key` is set."""
        results = {
            name: {key: result[key]} if key else result
            for name, result in self.results.items()
            if name in names
        }
        return Measurements(self.probes, results, self.is_float32)

    @property
    def single_step_probes(self) -> list[str]:
        return [name for name, probe in self.probes.items() if len(probe.batches) == 1]

    def expected(self, config: ReferenceConfig, noise: Noise | None = None) -> Array:
        """Return the reference's counterpart of `observed`."""
        work_per_step = len(config.layers) + self._values_per_step / VALUES_PER_UNIT_OF_WORK
        self.work += self._steps * work_per_step
        results = {
            name: run_reference(config, probe, self.is_prediction, noise)
            for name, probe in self.probes.items()
        }
        expected = self._concatenate(results) - self._before
        return np.fmax(np.fmin(expected, OVERFLOW), -OVERFLOW)

    def segment_sums(self, values: Array) -> Array:
        return np.add.reduceat(values, self.offsets)

    def relative_errors(self, expected: Array) -> Array:
        """Return the norm of each segment's difference, relative to the norm of its values."""
        sizes = self.segment_sums(self.observed**2 + expected**2) + 1e-300
        return np.sqrt(self.segment_sums(self._excess(expected) ** 2) / sizes)

    def distance(self, config: ReferenceConfig) -> float:
        """Return the score that the search minimises: the segments' mean log10 error.

        The logarithm rewards a change that makes any one segment exact. Half of the score ignores
        each segment's scale, which rewards the right formula at a wrong learning rate.
        """
        expected, floor = self.expected(config), 1e-5 if self.is_float32 else 1e-12
        norms = self.segment_sums(expected**2) + 1e-300
        scales = self.segment_sums(expected * self.observed) / norms
        rescaled = self.relative_errors(expected * np.repeat(scales, self.lengths))
        errors = np.concatenate([self.relative_errors(expected), rescaled[self.lengths > 1]])
        return float(np.log10(errors / floor + 1).mean())

    def noise_levels(self, config: ReferenceConfig) -> Array:
        """Return the noise level that would explain each segment's difference.

        No fixed tolerance would do, since Adam turns a gradient of pure round-off into a full step.
        """
        if config not in self._noise_levels:
            self._noise_levels[config] = self._measure_noise_levels(config)
        return self._noise_levels[config]

    def noise_level(self, config: ReferenceConfig) -> float:
        return float(self.noise_levels(config).max())

    def matches(self, config: ReferenceConfig) -> bool:
        """Return whether the config gives the user's numbers, up to round-off."""
        return self.noise_level(config) <= self.tolerance

    def _measure_noise_levels(self, config: ReferenceConfig) -> Array:
        expected = self.expected(config)
        excess = np.maximum.reduceat(self._excess(expected), self.offsets)
        if not excess.any():
            return excess
        noise = relative_noise(TRIAL_NOISE, np.random.default_rng(0))
        spread = np.max([np.abs(self.expected(config, noise) - expected) for _ in range(4)], axis=0)
        spread += TRIAL_NOISE * np.abs(expected)  # for the optimizer's own arithmetic
        return TRIAL_NOISE * excess / (np.maximum.reduceat(spread, self.offsets) + 1e-300)

    def _excess(self, expected: Array) -> Array:
        """Return the part of each difference that rounding the result does not account for."""
        return np.maximum(np.abs(self.observed - expected) - self.rounding, 0)

    def _concatenate(self, results: dict[str, Weights]) -> Array:
        return np.concatenate([results[name][key].ravel() for name, key in self.segments])


class ProbeSubsets:
    """Subsets of the measurements. The search tries each config on as few probes as it can."""

    def __init__(self, measurements: Measurements, is_adaptive: bool, skip_saturated: bool) -> None:
        # The probes that are left out are compared once, after the search.
        skipped = {"every input", "saturated"} if skip_saturated else {"every input"}
        self.main = main = measurements.select(measurements.probes.keys() - skipped)
        self.single_steps = main.select(main.single_step_probes)
        # An adaptive step shows only the sign of a gradient, unless the gradient is tiny.
        self.formulas = main.select(["7 rows", *["tiny input"] * is_adaptive])
        self.updates = main.select(["7 rows", "steps", *["tiny error"] * is_adaptive])
        self.factors = main.select(
            ["1 row", "7 rows", "tiny input", "large input", "large step", "saturated"]
        )
        self.guards = measurements.select(
            ["saturated", "steps" if is_adaptive and "steps" in main.probes else "7 rows"]
        )
        # Whatever else is wrong, only a penalty moves the first weights when there is no input.
        has_probe = "no input" in main.probes
        self.penalties = main.select(["no input"], (0, "weight")) if has_probe else main

    @property
    def work(self) -> float:
        return sum(subset.work for subset in set(vars(self).values()))
