"""The smallest set of variations with which the reference gives the user's numbers."""

from collections.abc import Collection, Iterator

import numpy as np

from lockstep.check.handwritten.catalogue.loss import GUARDING
from lockstep.check.handwritten.config import Change, ReferenceConfig, changes, phase_of, undone
from lockstep.check.handwritten.evidence import CLOSE, EXACT, Evidence
from lockstep.check.handwritten.fitting import ON_WEIGHTS, free_numbers, refitted
from lockstep.check.handwritten.formulas import has_natural_output
from lockstep.check.handwritten.moves import Move, knobs, moves
from lockstep.check.handwritten.views import Views

MOST_WORK = 22_000  # steps of a small layer. Not seconds, so that every machine gives one answer
SCREENED = 5  # of each phase's moves, so many are tried on every probe
REFITTED = 4
PRICE = 0.05  # of each change, in the units of `Evidence.distance`
GAIN = 30  # a change to a recipe that is close already must bring it so much closer
GUARDS = (1e-7, 1e-8, 1e-9, 1e-10, 1e-12, 1e-15, 1e-6, 1e-5, 1e-4, 1e-3)
# A change to one of these shows its worth only once the recipe's numbers are fitted again.
WITH_NUMBERS = ("divisor", "penalty_divisor", "root", "velocity", "l2")
# A single step may hide a change to one of these, as it does one to the update.
SEEN_LATE = ("bias_gradient", "bias_factor", "running_variance", *WITH_NUMBERS)


class Search:
    """Best first: it varies the recipe that has come closest, in every way that it knows."""

    def __init__(self, start: ReferenceConfig, evidence: Evidence, phases: Collection[str]) -> None:
        """It makes changes only in these phases."""
        self.start, self.phases = start, phases
        self.views = Views(evidence, start.is_adaptive)
        self.level = self.views.whole.level
        self.distances: dict[ReferenceConfig, float] = {}  # of every recipe that was considered
        self.costs: dict[ReferenceConfig, float] = {}

    def run(self, hints: list[ReferenceConfig]) -> ReferenceConfig:
        """The best that it finds, which need not fit."""
        for recipe in (self.start, *hints):
            self._consider(recipe)
        for recipe in self._by_promise():
            if self.level(recipe) <= CLOSE:
                return self._polished(recipe)
            if self.views.work > MOST_WORK:
                break
            self._vary(recipe)
        return self.ranked()[0]

    def ranked(self) -> list[ReferenceConfig]:
        return sorted(self.costs, key=self.costs.__getitem__)

    def refitted(self, recipe: ReferenceConfig) -> ReferenceConfig:
        return refitted(self.start, recipe, self.views)

    def equals(self, recipe: ReferenceConfig, change: Change) -> Iterator[Change]:
        """Other single changes that give the same numbers in this one's place."""
        without, distance = undone(recipe, change, self.start), self.views.formulas.distance
        limit = distance(recipe) + PRICE
        for other, *more in self._moves(without):
            if more or other[:2] == change[:2] or phase_of(other.name) not in ("loss", "gradient"):
                continue
            if distance(rival := without.but(other)) <= limit and self._is_as_good(rival, recipe):
                yield other

    def _by_promise(self) -> Iterator[ReferenceConfig]:
        """One that is as far off as an earlier one is most likely the same in other words."""
        seen: list[float] = []
        while True:
            new = (
                e for e in self.ranked() if not np.isclose(self.distances[e], seen, 0, 1e-3).any()
            )
            if (recipe := next(new, None)) is None:
                return
            seen.append(self.distances[recipe])
            yield recipe

    def _polished(self, recipe: ReferenceConfig) -> ReferenceConfig:
        """In float64 a small fault may hide in a recipe that is close, so it gets one more go."""
        recipe = self._pruned(recipe)
        if self.views.whole.rough or self.level(recipe) <= EXACT:
            return recipe
        self._vary(recipe)
        best = self.ranked()[0]
        return self._pruned(best) if self.level(best) <= CLOSE else recipe

    def _consider(self, recipe: ReferenceConfig) -> float:
        """Gives its cost. Of two that are equal, the one considered first costs less."""
        if recipe not in self.costs:
            count = len(changes(self.start, recipe)) + len(free_numbers(self.start, recipe)) / 2
            lateness = 1e-4 * len(self.costs) ** 0.5
            self.distances[recipe] = self.views.whole.distance(recipe)
            self.costs[recipe] = self.distances[recipe] + PRICE * count + lateness
        return self.costs[recipe]

    def _vary(self, recipe: ReferenceConfig) -> None:
        others = {recipe.but(*move): move[0].name for move in self._moves(recipe)}
        others.pop(recipe, None)
        best = sorted(self._screened(others), key=self._consider)
        if self.views.whole.predicts or self.level(best[0]) <= EXACT:
            return
        for each in [*best[:REFITTED], *(e for e in others if others[e] in WITH_NUMBERS)]:
            self._consider(self.refitted(each))
        has_penalty = self.views.penalties.level(recipe) > EXACT
        for guesses in knobs(recipe):
            is_penalty = guesses[0][0].name in ON_WEIGHTS
            if self._allows(guesses[0]) and (has_penalty or not is_penalty):
                view = self.views.penalties if is_penalty else self.views.factors
                guess = min((recipe.but(*move) for move in guesses), key=view.distance)
                self._consider(self.refitted(guess))

    def _screened(self, others: dict[ReferenceConfig, str]) -> Iterator[ReferenceConfig]:
        """The best few of each phase, by a probe or two. Each comes with the field it changes."""
        groups: dict[tuple[str, Evidence], list[ReferenceConfig]] = {}
        for other, name in others.items():
            is_late = name in SEEN_LATE or phase_of(name) == "update"
            view = self.views.updates if is_late else self.views.formulas
            groups.setdefault((phase_of(name), view), []).append(other)
        for (_, view), group in groups.items():
            distances = [round(view.distance(each), 3) for each in group]
            yield from (group[at] for at in np.argsort(distances, kind="stable")[:SCREENED])

    def _moves(self, recipe: ReferenceConfig) -> list[Move]:
        found, whole = list(filter(self._allows, moves(recipe))), self.views.whole
        if whole.predicts:
            return [(Change("gives", "logits"),), *found]
        sizes = {len(x) for probe in whole.probes.values() for x, _ in probe.batches}
        # With batches of one size, that is just another rate.
        return [move for move in found if len(sizes) > 1 or move[0] != Change("divisor", "twice")]

    def _allows(self, move: Move) -> bool:
        return all(phase_of(each.name) in self.phases for each in move)

    def _is_as_good(self, other: ReferenceConfig, recipe: ReferenceConfig) -> bool:
        allowed = CLOSE if self.views.whole.rough else max(EXACT, GAIN * self.level(recipe))
        return self.level(other) <= min(CLOSE, allowed)

    def _pruned(self, best: ReferenceConfig) -> ReferenceConfig:
        """Without the changes that it can do without, in any of their layers."""
        recipe = best
        for change in changes(self.start, best):
            is_divisible = isinstance(change.value, str) and change.layers[1:]
            singles = [change._replace(layers=(at,)) for at in change.layers if is_divisible]
            for part in [change, *singles]:
                simpler = self.refitted(undone(recipe, part, self.start))
                if self._is_as_good(simpler, best):
                    recipe = simpler
        return recipe


def guarded(recipe: ReferenceConfig, sure: Evidence) -> ReferenceConfig:
    """With the guard on probabilities that explains this evidence best, if any does better than
    none. A guard is too slight to matter to the search for anything else."""
    if not has_natural_output(recipe) or sure.level(recipe) <= EXACT:
        return recipe
    guards = [
        recipe.but(Change("guarding", name), Change("guard", guard))
        for guard in GUARDS
        for name in GUARDING
    ]
    best = min(guards, key=sure.distance)
    return best if sure.distance(best) < sure.distance(recipe) - 10 * PRICE else recipe
