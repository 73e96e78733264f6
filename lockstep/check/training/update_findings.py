"""Putting each difference between two rules into words, with the change to make in B."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lockstep.check.frameworks.wording import for_framework, have_other_defaults
from lockstep.check.graph.views import Tensor
from lockstep.check.report import Finding
from lockstep.check.training import wording
from lockstep.check.training.loss_differences import scale_finding
from lockstep.check.training.rule import Rule, own_formulas
from lockstep.check.training.rule_differences import DECAYS, unequal
from lockstep.check.training.run import Run


class Decay(NamedTuple):
    """What shrinks one tensor."""

    l2: float
    coupled: float
    decoupled: float

    @property
    def added(self) -> float:
        """The factor on the weights that is added to their gradient."""
        return 2 * self.l2 + self.coupled

    def __str__(self) -> str:
        parts = [
            f"an L2 penalty of {self.l2:.4g} in the loss" * bool(self.l2),
            f"a coupled weight decay of {self.coupled:.4g}" * bool(self.coupled),
            f"a decoupled weight decay of {self.decoupled:.4g}" * bool(self.decoupled),
        ]
        return " and ".join(filter(None, parts)) or "no weight decay or L2 penalty"


class RulePair(NamedTuple):
    a: Run
    b: Run
    of_a: Rule
    of_b: Rule

    def findings(self, aspect: str) -> Iterator[Finding]:
        if aspect == "scale":
            yield scale_finding(self.a, self.b, self.of_b.scale / self.of_a.scale)
        elif aspect == "decay":
            yield from self._decays()
        elif aspect in wording.SETTINGS:
            yield from self._setting(aspect)
        else:
            yield getattr(self, f"_{aspect}")()

    @property
    def _is_across(self) -> bool:
        return have_other_defaults(self.a.framework, self.b.framework)

    def _finding(self, cause: str, change: str, is_default: bool = False) -> Finding:
        kind = "convention" if is_default and self._is_across else "bug"
        return Finding("update", None, cause, kind, f"In {self.b.name}, {change}.")

    def _differ(self, what: str, of_a: str, of_b: str) -> str:
        return f"{what} {of_a} in {self.a.name}, and {of_b} in {self.b.name}."

    def _placed(self, finding: Finding, chosen: Tensor) -> Finding:
        if chosen.all():
            return finding
        cause = f"{finding.cause} This concerns {self.b.tensors_text(chosen)}."
        return self.b.at_layers(finding, chosen)._replace(cause=cause, fix=finding.fix)

    def _have_own_formulas(self, field: str) -> bool:
        """Return whether each side's `eps_placement` or `rate_inside` is its framework's own."""
        at = ("eps_placement", "rate_inside").index(field)
        return all(
            getattr(rule, field) == own_formulas(run.framework, rule.optimizer)[at]
            for run, rule in ((self.a, self.of_a), (self.b, self.of_b))
        )

    def _optimizer(self) -> Finding:
        names = self.of_a.optimizer, self.of_b.optimizer
        return self._finding(self._differ("The optimizer is", *names), f"use {names[0]}")

    def _setting(self, name: str) -> Iterator[Finding]:
        """Yield a finding for each group of samples that differ in the same way."""
        of_a, of_b = self.of_a.settings[name], self.of_b.settings[name]
        is_unequal = unequal(of_a, of_b)
        is_default = wording.is_default(self.a.framework, self.of_a, name)
        is_default &= wording.is_default(self.b.framework, self.of_b, name)
        if name == "lr" and (finding := self._scheduler_interval()):
            yield finding
            return
        for chosen in _groups(np.concatenate([of_a, of_b]).T, is_unequal.any(0)):
            at = chosen.argmax()
            cause, change = self._setting_texts(name, of_a[:, at], of_b[:, at])
            if not chosen.all() and self.b.framework == "torch":
                change += f" in {_group_text(of_b[0], chosen)}"
            yield self._placed(self._finding(cause, change, is_default), chosen)

    def _scheduler_interval(self) -> Finding | None:
        """Return the bug if a scheduler would give the other side's rates by advancing by step."""
        for run, other in ((self.b, self.a), (self.a, self.b)):
            rates = run.record.stepwise_rates
            if rates is not None and not unequal(other.record.settings["lr"], rates).any():
                cause = (
                    f"The learning rate's schedule advances once an epoch in {run.name}, and at "
                    f"every step in {other.name}."
                )
                return Finding("update", None, cause, "bug", f"In {run.name}, {wording.BY_STEP}.")
        return None

    def _setting_texts(self, name: str, of_a: Tensor, of_b: Tensor) -> tuple[str, str]:
        title = wording.SETTINGS[name][0]
        argument = wording.argument(self.b.framework, self.of_b.optimizer, name, of_a[0])
        if name in wording.SWITCHES:
            states = ["on" if each[0] else "off" for each in (of_a, of_b)]
            return self._differ(f"{title} is", *states), f"use {argument}"
        if not unequal(of_a * of_b[0], of_b * of_a[0]).any() and of_a[0] != of_b[0]:
            verb = "starts at" if len(wording.changes(of_a)) else "is"
            values = f"{of_a[0]:.6g}", f"{of_b[0]:.6g}"
            return self._differ(f"{title} {verb}", *values), f"use {argument}"
        varies = [len(wording.changes(each)) > 0 for each in (of_a, of_b)]
        how = "follows another schedule" if all(varies) else "has a schedule on one side only"
        step = int(unequal(of_a, of_b).argmax())
        cause = (
            f"{title} {how}, and differs from step {step + 1}, where it is {of_a[step]:.6g} in "
            f"{self.a.name} and {of_b[step]:.6g} in {self.b.name}."
        )
        if not varies[0]:
            return cause, f"remove the schedule, and use {argument}"
        schedule = self.b.choose("a schedule", "a scheduler", "a schedule", "a schedule")
        return cause, f"use {schedule} by which it {wording.schedule_text(of_a)}"

    def _eps_placement(self) -> Finding:
        places = [wording.EPS_PLACEMENTS[each.eps_placement] for each in (self.of_a, self.of_b)]
        cause = self._differ("The optimizer's eps is added", *places)
        change = wording.eps_placement_change(self.b.framework, self.of_a)
        return self._finding(cause, change, self._have_own_formulas("eps_placement"))

    def _rate_inside(self) -> Finding:
        inside, outside = (self.a, self.b) if self.of_a.rate_inside else (self.b, self.a)
        cause = (
            f"With momentum, {inside.name} keeps the rate inside the velocity, as Keras does, and "
            f"{outside.name} applies it afterwards. That shows once the rate changes."
        )
        ratio = "old_rate / new_rate" if self.of_a.rate_inside else "new_rate / old_rate"
        change = f"multiply the velocity by {ratio} whenever the rate changes"
        return self._finding(cause, change, self._have_own_formulas("rate_inside"))

    def _accumulation(self) -> Finding:
        count = self.of_a.accumulation
        periods = [
            f"every {each.accumulation} steps" if each.accumulation > 1 else "at every step"
            for each in (self.of_a, self.of_b)
        ]
        cause = self._differ("Gradient accumulation differs: the weights are updated", *periods)
        change = self.b.choose(
            f"use gradient_accumulation_steps={count if count > 1 else None}",
            f"call optimizer.step() and zero_grad() {periods[0]}"
            + f", and divide the loss by {count}" * (count > 1),
            f"use optax.MultiSteps(optimizer, {count})" if count > 1 else "remove optax.MultiSteps",
            f"update the weights {periods[0]}",
        )
        return self._finding(cause, change)._replace(place=self.b.record.step_place)

    def _clipping(self) -> Finding:
        texts = [wording.clipping_text(each.clipping) for each in (self.of_a, self.of_b)]
        cause = f"In {self.a.name}, {texts[0]}. In {self.b.name}, {texts[1]}."
        finding = self._finding(
            cause, wording.clipping_change(self.b.framework, self.of_a.clipping)
        )
        return finding._replace(phase="gradient", place=self.b.record.step_place)

    def _l1(self) -> Finding:
        of_a, of_b = np.ravel(self.of_a.l1), np.ravel(self.of_b.l1)
        chosen = unequal(of_a, of_b)
        wanted, found = f"{of_a[chosen][0]:.4g}", f"{of_b[chosen][0]:.4g}"
        change = self.b.choose(
            f"use L1({wanted})",
            f"add {wanted} * w.abs().sum() to the loss",
            f"add {wanted} * abs(w).sum() to the loss, in a step() of your own",
            f"use a penalty of {wanted} * sign(w), added to the gradient",
        )
        change = change if of_a[chosen][0] else "remove the L1 penalty"
        finding = self._finding(self._differ("The L1 penalty is", wanted, found), change)
        return self._placed(finding._replace(phase="loss"), chosen)

    def _decays(self) -> Iterator[Finding]:
        of_a, of_b = _decay_table(self.of_a), _decay_table(self.of_b)
        effects = [np.transpose([each @ [2, 1, 0], each[:, 2]]) for each in (of_a, of_b)]
        chosen = unequal(*effects).any(1)
        if not chosen.any():  # Only clipping can tell the two apart, or a later step.
            chosen = unequal(of_a, of_b).any(1)
        if not chosen.any():
            yield self._finding("The weight decay follows another schedule.", "use the same one")
        for group in _groups(np.hstack([of_a, of_b]), chosen):
            at = group.argmax()
            yield self._placed(self._decay(Decay(*of_a[at]), Decay(*of_b[at]), group), group)

    def _decay(self, of_a: Decay, of_b: Decay, chosen: Tensor) -> Finding:
        cause = f"{self.a.name} has {of_a}, and {self.b.name} has {of_b}."
        in_keras, in_torch = (of_a, of_b) if self.a.framework == "keras" else (of_b, of_a)
        frameworks, of_adamw = (
            (self.a.framework, self.b.framework),
            wording.DEFAULTS["Adam"]["decoupled_decay"],
        )
        defaults = [for_framework(each, *of_adamw) for each in frameworks]
        is_default = np.allclose([of_a, of_b], np.outer(defaults, [0, 0, 1]), 1e-6, 0)
        is_same_argument = (
            np.allclose(in_keras, [0, 0, in_torch.coupled]) and "flax" not in frameworks
        )
        if is_same_argument and not in_torch.l2 + in_torch.decoupled:
            is_default = True
            cause += " Keras' weight_decay is always decoupled, and PyTorch's only in AdamW."
        if of_a.l2 and of_b.coupled:
            cause += " A penalty of c equals a coupled decay of 2c, but comes before any clipping."
        change = None if chosen.all() else self._partial_decay_change(of_a, of_b, chosen)
        return self._finding(cause, change or self._decay_change(of_a), is_default)

    def _partial_decay_change(self, wanted: Decay, found: Decay, chosen: Tensor) -> str | None:
        """Return the change if B's optimizer has the right kind of decay, on the wrong tensors."""
        table = _decay_table(self.of_b)
        if found.l2 or not table[:, 1:].any() or self.b.framework == "numpy":
            return None
        is_decoupled = table[:, 2].any()
        if wanted.added if is_decoupled else wanted.decoupled or (wanted.l2 and self.of_a.clipping):
            return None
        factor = wanted.decoupled if is_decoupled else wanted.added
        if self.b.framework == "torch":
            group = _group_text(table[:, 1:].sum(1), chosen)
            return f"use weight_decay={factor:.4g} in {group}"
        if self.b.framework == "flax":
            return f"use a mask that gives these variables a weight decay of {factor:.4g}"
        if not factor:
            return "pass these variables to the optimizer's exclude_from_weight_decay()"
        if not found.decoupled and np.isclose(factor, table[:, 2].max(), rtol=1e-4, atol=0):
            return "leave these variables out of the optimizer's exclude_from_weight_decay()"
        return None

    def _decay_change(self, wanted: Decay) -> str:
        changes = []
        if wanted.added:
            in_torch = f"use a coupled weight_decay={wanted.added:.4g}"
            if wanted.l2 and self.of_a.clipping:
                in_torch = f"add {wanted.l2:.4g} * (w**2).sum() to the loss"
            changes.append(
                self.b.choose(
                    f"use the regularizer L2({wanted.added / 2:.4g})",
                    in_torch,
                    f"start the chain with optax.add_decayed_weights({wanted.added:.4g})",
                    f"use a decay of {wanted.added:.4g} * w, added to the gradient",
                )
            )
        if wanted.decoupled:
            factor = f"{wanted.decoupled:.4g}"
            in_torch = by_hand = f"multiply the weights by 1 - lr * {factor} before each update"
            in_flax = f"put optax.add_decayed_weights({factor}) ahead of the learning rate"
            if self.of_a.optimizer == "Adam":
                in_torch, in_flax = (
                    f"use AdamW(weight_decay={factor})",
                    f"use adamw(weight_decay={factor})",
                )
            changes.append(self.b.choose(f"use weight_decay={factor}", in_torch, in_flax, by_hand))
        return " and ".join(changes) or "leave these weights without decay or penalty"


def _group_text(values: Tensor, chosen: Tensor) -> str:
    """Say where a setting for only some parameters belongs, given the value that each has now."""
    if np.array_equal(values == values[chosen.argmax()], chosen):
        return "the parameter group that holds them"
    return "a separate parameter group for them"


def _decay_table(rule: Rule) -> Tensor:
    """Return a row for each sample, with the fields of `Decay` at the first step."""
    decays = [rule.settings[name][0] for name in DECAYS]
    return np.transpose([np.ravel(rule.l2), *decays])


def _groups(rows: Tensor, chosen: ArrayLike) -> Iterator[Tensor]:
    """Split the chosen samples into those with equal rows."""
    remaining = np.array(chosen)
    while remaining.any():
        group = remaining & np.isclose(rows, rows[remaining.argmax()], 1e-4, 0).all(1)
        remaining &= ~group
        yield group
