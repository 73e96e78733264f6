"""The search for the fewest changes with which the reference gives the user's numbers."""

from collections.abc import Collection, Iterator

import numpy as np

from lockstep.check.handwritten.candidates import (
    Candidate,
    candidates,
    guard_candidates,
    initial_guesses,
)
from lockstep.check.handwritten.config import Change, ReferenceConfig, changes_between
from lockstep.check.handwritten.fitting import WEIGHT_PENALTIES, fit, free_parameters, refit
from lockstep.check.handwritten.measurements import (
    FLOAT32_TOLERANCE,
    FLOAT64_TOLERANCE,
    Measurements,
    ProbeSubsets,
)

MAX_WORK = 22_000  # in steps of a small layer, not seconds, so every machine gives the same answer
MAX_SCREENED = 5  # this many candidates of each phase go on to be tried on every probe
MAX_REFITTED = 4
MAX_GUARD_ATTEMPTS = 2
CHANGE_COST = 0.05  # of each change, in the units of `Measurements.distance`
MIN_GAIN = 30  # a change to a config that is close already must make it this much closer
CLOSE = FLOAT32_TOLERANCE  # the noise level at which only small faults can be left
ROUGHLY_RIGHT = 0.1  # the noise level that a missing guard or an inexact fit can cause
# A change to one of these fields shows its worth only after the numbers are fitted again.
NEEDS_REFIT = ("loss_divisor", "penalty_divisor", "eps_placement", "nesterov_form", "l2")
# A single step may hide a change to one of these fields, as it does a change to the update.
NEEDS_SEVERAL_STEPS = ("bias_gradient", "bias_gradient_scale", *NEEDS_REFIT)


class Search:
    """A best-first search, which tries every candidate on the config that is closest so far."""

    def __init__(
        self,
        start: ReferenceConfig,
        data: Measurements,
        phases: Collection[str],
        skip_saturated: bool = True,
    ) -> None:
        """Prepare a search that makes changes only in the given phases."""
        self.start, self.phases = start, phases
        self.subsets = ProbeSubsets(data, start.is_adaptive, skip_saturated)
        self.main = self.subsets.main
        self._distances: dict[ReferenceConfig, float] = {}
        self._costs: dict[ReferenceConfig, float] = {}

    def run(self, hints: list[ReferenceConfig]) -> ReferenceConfig:
        """Return the best config that was found, which need not match."""
        for config in (self.start, *hints):
            self._cost(config)
        guard_attempts = 0
        for config in self._best_first():
            if self.is_close(config):
                return self._refine(config)
            # A large guard shows on every probe, and a small one once training has diverged.
            if (
                guard_attempts < MAX_GUARD_ATTEMPTS
                and self.subsets.single_steps.noise_level(config) < ROUGHLY_RIGHT
            ):
                guard_attempts += 1
                if self.is_close(guarded := self._with_guards(config)):
                    return self._refine(guarded)
            if self.main.noise_level(config) < ROUGHLY_RIGHT:
                fitted = self.fit_on_all_probes(config)
                if self.is_close(fitted):
                    return self._refine(fitted)
            if self.subsets.work > MAX_WORK:
                break
            self._expand(config)
        return self.ranked()[0]

    def is_close(self, config: ReferenceConfig) -> bool:
        return self.main.noise_level(config) <= CLOSE

    def ranked(self) -> list[ReferenceConfig]:
        """Return every config that was tried on all probes, with the best first."""
        return sorted(self._costs, key=self._costs.__getitem__)

    def fit_on_all_probes(self, config: ReferenceConfig) -> ReferenceConfig:
        """Fit the config's numbers together, which is slower but more exact than `refit`."""
        return fit(config, free_parameters(self.start, config), self.main)

    def equivalents(self, config: ReferenceConfig, change: Change) -> Iterator[Change]:
        """Yield the other single changes that give the same numbers in place of this one."""
        without, distance = config.without(change, self.start), self.subsets.formulas.distance
        limit = distance(config) + CHANGE_COST
        for other, *more in self._candidates(without):
            if more or other[:2] == change[:2] or other.phase not in ("loss", "gradient"):
                continue
            rival = without.with_changes(other)
            if distance(rival) <= limit and self._is_as_good(rival, config):
                yield other

    def _best_first(self) -> Iterator[ReferenceConfig]:
        """Yield configs by cost. One as distant as an earlier one is taken for its equivalent."""
        seen: list[float] = []
        while True:
            for config in self.ranked():
                if all(abs(self._distances[config] - distance) > 1e-3 for distance in seen):
                    seen.append(self._distances[config])
                    yield config
                    break
            else:
                return

    def _cost(self, config: ReferenceConfig) -> float:
        """Record a config and return its cost. Of two equal ones, the earlier costs less."""
        if config not in self._costs:
            count = len(changes_between(self.start, config))
            count_cost = CHANGE_COST * (count + len(free_parameters(self.start, config)) / 2)
            tie_break = 1e-4 * len(self._costs) ** 0.5
            self._distances[config] = self.main.distance(config)
            self._costs[config] = self._distances[config] + count_cost + tie_break
        return self._costs[config]

    def _expand(self, config: ReferenceConfig) -> None:
        """Record the most promising configs that are one candidate away from this one."""
        neighbours = {config.with_changes(*tried): tried[0] for tried in self._candidates(config)}
        neighbours.pop(config, None)
        best = sorted(self._screen(neighbours), key=self._cost)
        if self.main.is_prediction or self.main.noise_level(best[0]) <= FLOAT64_TOLERANCE:
            return
        unfitted = [other for other, change in neighbours.items() if change.field in NEEDS_REFIT]
        for other in [*best[:MAX_REFITTED], *unfitted]:
            self._cost(self._refit(other))
        lacks_penalty = self.subsets.penalties.noise_level(config) > FLOAT64_TOLERANCE
        for guesses in initial_guesses(config):
            is_penalty = guesses[0][0].field in WEIGHT_PENALTIES
            if self._allows(guesses[0]) and (lacks_penalty or not is_penalty):
                data = self.subsets.penalties if is_penalty else self.subsets.factors
                best_guess = min((config.with_changes(*g) for g in guesses), key=data.distance)
                self._cost(self._refit(best_guess))

    def _screen(self, neighbours: dict[ReferenceConfig, Change]) -> Iterator[ReferenceConfig]:
        """Yield the best few neighbours of each phase, judged on only a few probes."""
        groups: dict[tuple[str, Measurements], list[ReferenceConfig]] = {}
        for config, change in neighbours.items():
            needs_steps = change.field in NEEDS_SEVERAL_STEPS or change.phase == "update"
            data = self.subsets.updates if needs_steps else self.subsets.formulas
            groups.setdefault((change.phase, data), []).append(config)
        for (_, data), group in groups.items():
            distances = [round(data.distance(config), 3) for config in group]
            yield from (group[i] for i in np.argsort(distances, kind="stable")[:MAX_SCREENED])

    def _candidates(self, config: ReferenceConfig) -> list[Candidate]:
        allowed = list(filter(self._allows, candidates(config)))
        if self.main.is_prediction:
            return [(Change("predicts_logits", True),), *allowed]
        sizes = {len(x) for probe in self.main.probes.values() for x, _ in probe.batches}
        # If all batches have one size, dividing by it twice is just another learning rate.
        divided_twice = Change("loss_divisor", "twice")
        return [tried for tried in allowed if len(sizes) > 1 or tried[0] != divided_twice]

    def _allows(self, candidate: Candidate) -> bool:
        return all(change.phase in self.phases for change in candidate)

    def _refit(self, config: ReferenceConfig) -> ReferenceConfig:
        return refit(self.start, config, self.subsets)

    def _refine(self, config: ReferenceConfig) -> ReferenceConfig:
        """Simplify a config that is close, and look for the small differences that may be left."""
        config = self._with_guards(self._prune(config))
        config = min(config, self.fit_on_all_probes(config), key=self.main.noise_level)
        if not self.main.matches(config):
            self._cost(config)
            self._expand(config)
            # A change that corrects only one tensor may gain less than it costs, yet be needed.
            options = (self.ranked()[0], min(self._distances, key=self._distances.__getitem__))
            best = next(filter(self.main.matches, options), options[0])
            if MIN_GAIN * self.main.noise_level(best) < self.main.noise_level(config):
                config = self._with_guards(self._prune(best))
        return config

    def _with_guards(self, config: ReferenceConfig) -> ReferenceConfig:
        """Add the guards against log(0) and overflow that clearly improve the fit, if any do."""
        data, unguarded = self.subsets.guards, config
        fields = ["output_guard", "loss_guard"] if "loss" in self.phases else ["output_guard"]
        while fields and not data.matches(config):
            options = {
                config.with_changes(*guard): field
                for field in fields
                for guard in guard_candidates(config, field)
            }
            best = min(options, key=lambda option: round(data.distance(option), 3), default=config)
            if data.distance(best) > data.distance(config) - 10 * CHANGE_COST:
                break
            config = best
            fields.remove(options[best])
        return config if data.noise_level(config) <= CLOSE else unguarded

    def _is_as_good(self, other: ReferenceConfig, config: ReferenceConfig) -> bool:
        allowed = max(self.main.tolerance, MIN_GAIN * self.main.noise_level(config))
        return self.main.noise_level(other) <= min(CLOSE, allowed)

    def _prune(self, best: ReferenceConfig) -> ReferenceConfig:
        """Undo each change that the fit does not need, in all of its layers or in single ones."""
        config = best
        for change in changes_between(self.start, best):
            is_divisible = isinstance(change.value, str) and len(change.layers) > 1
            singles = [change._replace(layers=(i,)) for i in change.layers if is_divisible]
            for part in [change, *singles]:
                simpler = self._refit(config.without(part, self.start))
                if self._is_as_good(simpler, best):
                    config = simpler
        return config
