"""The smallest set of variations with which the reference gives the user's numbers."""

from collections.abc import Collection, Iterator

import numpy as np

from lockstep.diagnosis.catalogue.loss import GUARDING
from lockstep.diagnosis.evidence import CLOSE, EXACT, Evidence
from lockstep.diagnosis.fitting import fitted, free_numbers
from lockstep.diagnosis.formulas import has_natural_output
from lockstep.diagnosis.moves import Move, knobs, moves
from lockstep.diagnosis.recipe import Change, Recipe, changes, phase_of, undone

MOST_WORK = 22_000  # steps of one layer. Not seconds, so that every machine gives one answer
SCREENED = 5  # of each phase's moves, so many are tried on every probe
REFITTED = 4
PRICE = 0.05  # of each change, in the units of `Evidence.distance`
GAIN = 30  # a change to a recipe that is close already must bring it so much closer
GUARDS = (1e-7, 1e-8, 1e-9, 1e-10, 1e-12, 1e-15, 1e-6, 1e-5, 1e-4, 1e-3)
# A change to one of these shows its worth only once the recipe's numbers are fitted again.
WITH_NUMBERS = ("divisor", "penalty_divisor", "root", "velocity", "l2")
ON_WEIGHTS = ("l1", "l2", "decay")
SEEN_LATE = ("bias_gradient", "bias_factor", "running_variance", *WITH_NUMBERS)


class Search:
    """Best first: it varies the recipe that has come closest, in every way that it knows."""

    def __init__(self, start: Recipe, evidence: Evidence, phases: Collection[str]) -> None:
        """It makes changes only in these phases."""
        self.start, self.phases = start, phases
        self.evidence = evidence.of(evidence.probes.keys() - {"sure", "every input"}).narrowed()
        self.first_steps = self.evidence.of(self.evidence.first_steps)
        tiny = start.is_adaptive and not evidence.predicts  # there Adam's step shows a size
        self.one_step = self.evidence.of(["7 rows", *["tiny input"] * tiny])
        self.several = self.evidence.of(["7 rows", "steps", *["tiny error"] * tiny])
        self.sizes = self.evidence.of(["few rows", "7 rows", "tiny input", "large input"])
        # Whatever else is wrong, only a penalty moves the first weights when there is no input.
        has_blank = "no input" in evidence.probes
        self.penalty = self.evidence.of(["no input"], (0, "weight")) if has_blank else None
        self.distances: dict[Recipe, float] = {}
        self.costs: dict[Recipe, float] = {}

    def run(self, hints: list[Recipe]) -> Recipe:
        """The best that it finds, which need not fit."""
        for recipe in (self.start, *hints):
            self._cost(recipe)
        varied, close = list[float](), None
        # One that is as far off as one that was varied is, most likely, the same in other words.
        while untried := [
            r for r, d in self.distances.items() if not np.isclose(d, varied, 0, 1e-3).any()
        ]:
            recipe = min(untried, key=self._cost)
            varied.append(self.distances[recipe])
            if self.evidence.level(recipe) <= CLOSE:
                recipe = self._pruned(recipe)
                if close or self.evidence.rough or self.evidence.level(recipe) <= EXACT:
                    return recipe
                close = recipe  # a small fault may hide behind that, so it gets one more round
            elif close or self._work() > MOST_WORK:
                break
            self._vary(recipe)
        return close or min(self.costs, key=self._cost)

    def equals(self, recipe: Recipe, change: Change) -> Iterator[Change]:
        """Other single changes that give the same numbers in this one's place."""
        without, distance = undone(recipe, change, self.start), self.one_step.distance(recipe)
        for first, *others in self._moves(without):
            if (
                others
                or first[:2] == change[:2]
                or phase_of(first.name) not in ("loss", "gradient")
            ):
                continue
            other = without.but(first)
            if self.one_step.distance(other) <= distance + PRICE and self._is_as_good(
                other, recipe
            ):
                yield first

    def refitted(self, recipe: Recipe) -> Recipe:
        if recipe.is_adaptive and recipe.scale != self.start.scale:  # a fit reaches only so far
            scales = (Change("scale", recipe.scale * factor) for factor in (1, 30, 1 / 30))
            recipe = min(map(recipe.but, scales), key=self.sizes.distance)
        numbers = free_numbers(self.start, recipe)
        penalties = [each for each in numbers if each.name in ON_WEIGHTS and self.penalty]
        recipe = fitted(recipe, penalties, self.penalty or self.sizes)
        others = [each for each in numbers if each not in penalties]
        is_clipped = recipe.clipping != self.start.clipping  # which one step of Adam hides
        return fitted(recipe, others, self.evidence if is_clipped else self.sizes)

    def _work(self) -> int:
        parts = (self.evidence, self.penalty, self.sizes, self.one_step, self.several)
        return sum(each.work for each in parts if each)

    def _cost(self, recipe: Recipe) -> float:
        """Of two that cost the same, the one found first wins."""
        if recipe not in self.costs:
            count = len(changes(self.start, recipe)) + len(free_numbers(self.start, recipe)) / 2
            order = 1e-4 * len(self.costs) ** 0.5
            self.distances[recipe] = self.evidence.distance(recipe)
            self.costs[recipe] = self.distances[recipe] + PRICE * count + order
        return self.costs[recipe]

    def _vary(self, recipe: Recipe) -> None:
        """Each move is screened on a probe or two, among those of its own phase."""
        groups: dict[tuple[str, bool], dict[Recipe, None]] = {}
        with_numbers = []
        for move in self._moves(recipe):
            if (other := recipe.but(*move)) != recipe:
                name = move[0].name
                is_late = name in SEEN_LATE or phase_of(name) == "update"
                groups.setdefault((phase_of(name), is_late), {})[other] = None
                with_numbers += [other] * (name in WITH_NUMBERS)
        tried = []
        for (_, is_late), others in groups.items():
            screen = self.several if is_late else self.one_step
            tried += sorted(others, key=lambda each: round(screen.distance(each), 3))[:SCREENED]
        tried.sort(key=self._cost)
        if self.evidence.predicts or self.evidence.level(tried[0]) <= EXACT:
            return
        for each in dict.fromkeys(tried[:REFITTED] + with_numbers):
            self._cost(self.refitted(each))
        has_penalty = self.penalty and self.penalty.level(recipe) > EXACT
        for guesses in filter(lambda each: self._allows(each[0]), knobs(recipe)):
            if (is_penalty := guesses[0][0].name in ON_WEIGHTS) and not has_penalty:
                continue
            screen = self.penalty if is_penalty and self.penalty else self.sizes
            guess = min((recipe.but(*move) for move in guesses), key=screen.distance)
            self._cost(self.refitted(guess))

    def _moves(self, recipe: Recipe) -> list[Move]:
        found = list(filter(self._allows, moves(recipe)))
        if self.evidence.predicts:
            return [(Change("gives", "logits"),), *found]
        sizes = {len(x) for probe in self.evidence.probes.values() for x, _ in probe.batches}
        # With batches of one size, that is just another rate.
        return [move for move in found if len(sizes) > 1 or move[0] != Change("divisor", "twice")]

    def _allows(self, move: Move) -> bool:
        return all(phase_of(each.name) in self.phases for each in move)

    def _is_as_good(self, other: Recipe, recipe: Recipe) -> bool:
        allowed = CLOSE if self.evidence.rough else max(EXACT, GAIN * self.evidence.level(recipe))
        return self.evidence.level(other) <= min(CLOSE, allowed)

    def _pruned(self, best: Recipe) -> Recipe:
        """Without the changes that it can do without, in any of their layers."""
        recipe = best
        for change in changes(self.start, best):
            is_divisible = isinstance(change.value, str) and change.layers[1:]
            singles = [change._replace(layers=(at,)) for at in change.layers if is_divisible]
            for part in [change, *singles]:
                if self._is_as_good(
                    simpler := self.refitted(undone(recipe, part, self.start)), best
                ):
                    recipe = simpler
        return recipe


def guarded(recipe: Recipe, evidence: Evidence) -> Recipe:
    """With the guard on probabilities that explains the probe "sure" best, if any does better
    than none. A guard is too slight to matter to the search for anything else."""
    if "sure" not in evidence.probes or not has_natural_output(recipe):
        return recipe
    sure = evidence.of(["sure", "7 rows"]).narrowed()
    guards = [
        recipe.but(Change("guarding", name), Change("guard", guard))
        for guard in GUARDS
        for name in GUARDING
    ]
    best = min(guards, key=sure.distance)
    return best if sure.distance(best) < sure.distance(recipe) - 10 * PRICE else recipe
