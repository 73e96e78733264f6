"""A user's answers to the probes, and how well a recipe explains them."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from lockstep.check.handwritten.config import ReferenceConfig
from lockstep.check.handwritten.network import Key, Noise, Tensors
from lockstep.check.handwritten.probes import LIVE_INPUTS, Probe
from lockstep.check.handwritten.reference import predict, train
from lockstep_spec import Array

# The relative noise in a network's numbers that it would take to explain a difference.
EXACT = 1e-11  # float64's round-off
CLOSE = 1e-4  # float32's, or a small constant such as a guard on probabilities
NOISE = 1e-6
VALUES_IN_A_STEP = 2000  # so many take as long as a small layer's whole step
HUGE = 1e60  # stands for an overflow. Its square is finite
OUTPUT = (-1, "output")


class Piece(NamedTuple):
    probe: str
    key: Key


class Evidence:
    """Of one function: `train`, whose answers are tensors, or `predict`. All that follows is about
    what the function changed, as one long vector of pieces."""

    def __init__(self, probes: dict[str, Probe], answers: dict[str, Tensors], rough: bool) -> None:
        """Rough answers were computed in float32, or with constants that were."""
        self.probes, self.answers, self.rough = {n: probes[n] for n in answers}, answers, rough
        self.predicts = OUTPUT in next(iter(answers.values()))
        self.pieces = [Piece(name, key) for name in answers for key in answers[name]]
        before = {name: probes[name].tensors for name in answers}
        after = self._joined(answers)
        self.start = np.zeros_like(after) if self.predicts else self._joined(before)
        self.steps, self.work = sum(len(each.batches) for each in self.probes.values()), 0.0
        self.change = (after - self.start).clip(-HUGE, HUGE)
        self.size = len(after) * self.steps / len(answers) / VALUES_IN_A_STEP
        self._levels: dict[ReferenceConfig, Array] = {}
        self.lengths = np.array([answers[name][key].size for name, key in self.pieces])
        self.starts = np.cumsum(self.lengths) - self.lengths
        precision = np.finfo(np.float32 if rough else np.float64).eps
        self.rounding = 4 * precision * (np.abs(self.start) + np.abs(after))

    def of(self, names: Collection[str], key: Key | None = None) -> "Evidence":
        """Of some probes, and of one tensor if that is named."""
        answers = {
            name: {key: answer[key]} if key else answer
            for name, answer in self.answers.items()
            if name in names
        }
        return Evidence(self.probes, answers, self.rough)

    @property
    def first_steps(self) -> list[str]:
        return [name for name, probe in self.probes.items() if len(probe.batches) == 1]

    def narrowed(self) -> "Evidence":
        """Without the inputs that are 0, whose weights reach nothing else."""
        first = next(iter(self.probes.values())).tensors[0, "weight"]
        if len(first) == first.shape[1]:  # some mistakes need it square
            return self

        def cut(tensors: Tensors) -> Tensors:
            return {
                key: each[:LIVE_INPUTS] if key == (0, "weight") else each
                for key, each in tensors.items()
            }

        probes = {
            name: Probe(cut(tensors), [(x[:, :LIVE_INPUTS], y) for x, y in batches])
            for name, (tensors, batches) in self.probes.items()
        }
        return Evidence(
            probes, {name: cut(each) for name, each in self.answers.items()}, self.rough
        )

    def expected(self, recipe: ReferenceConfig, noise: Noise | None = None) -> Array:
        """The recipe's own change."""
        found, self.work = {}, self.work + self.steps * len(recipe.layers) + self.size
        with np.errstate(all="ignore"):
            for name, (tensors, batches) in self.probes.items():
                if self.predicts:
                    found[name] = {OUTPUT: predict(recipe, tensors, batches[0][0], noise)}
                else:
                    found[name] = train(recipe, tensors, batches, noise)
            change = self._joined(found) - self.start
        return np.nan_to_num(change, nan=HUGE).clip(-HUGE, HUGE)

    def sums(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts)

    def errors(self, expected: Array) -> Array:
        """Of each piece: the length of the difference beyond rounding, over that of the change."""
        beyond = np.maximum(np.abs(self.change - expected) - self.rounding, 0)
        return np.sqrt(self.sums(beyond**2) / (self.sums(self.change**2 + expected**2) + 1e-300))

    def distance(self, recipe: ReferenceConfig) -> float:
        """In powers of ten, so that a piece that comes right counts for much. Half of it is for a
        piece's direction alone, so that a right formula at a wrong rate counts too."""
        expected, floor = self.expected(recipe), 1e-5 if self.rough else 1e-12
        factors = self.sums(expected * self.change) / (self.sums(expected**2) + 1e-300)
        turned = self.errors(expected * np.repeat(factors, self.lengths))
        both = np.concatenate([self.errors(expected), turned[self.lengths > 1]])
        return float(np.log10(both / floor + 1).mean())

    def levels(self, recipe: ReferenceConfig) -> Array:
        """For each piece, the noise that would explain its difference. The recipe is run with
        noise, to see what that grows to: Adam makes a whole step of a gradient of round-off."""
        if recipe not in self._levels:
            self._levels[recipe] = self._measured(recipe)
        return self._levels[recipe]

    def _measured(self, recipe: ReferenceConfig) -> Array:
        expected, random = self.expected(recipe), np.random.default_rng(0)

        def noise(values: Array) -> Array:
            return values * (1 + NOISE * random.standard_normal(values.shape))

        grown = np.max([np.abs(self.expected(recipe, noise) - expected) for _ in range(4)], axis=0)
        grown += NOISE * np.abs(expected)  # in the optimizer's own arithmetic
        beyond = np.maximum(np.abs(self.change - expected) - self.rounding, 0)
        worst, grown = (np.maximum.reduceat(each, self.starts) for each in (beyond, grown))
        return NOISE * worst / (grown + 1e-300)

    def level(self, recipe: ReferenceConfig) -> float:
        return float(self.levels(recipe).max())

    def _joined(self, tensors: dict[str, Tensors]) -> Array:
        return np.concatenate([tensors[name][key].ravel() for name, key in self.pieces])
