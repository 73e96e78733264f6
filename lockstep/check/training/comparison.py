"""Comparing two recorded runs: their losses, their gradients and their update rules."""

import math
from dataclasses import replace

import numpy as np

from lockstep.check.graph.links import OutputPair
from lockstep.check.graph.views import Tensor
from lockstep.check.report import Finding, Report
from lockstep.check.training import mistakes, wording
from lockstep.check.training.direct import gradient_mismatch, update_mismatch
from lockstep.check.training.explain import Explanation, Loop, Mismatch, explain, fit_penalties
from lockstep.check.training.loss_differences import LossComparison, compare_losses
from lockstep.check.training.losses import common_factor
from lockstep.check.training.rule import KNOWN_OPTIMIZERS, Rule, penalty_gradient, train
from lockstep.check.training.rule_differences import FORMULA_SETTINGS, needed_changes
from lockstep.check.training.run import Run
from lockstep.check.training.update_findings import RulePair
from lockstep.core.text import pluralize

LOSS_TOLERANCE = 1e-3


def compare_runs(
    a: Run, b: Run, pairs: list[OutputPair], same_network: bool, report: Report
) -> None:
    """Add the differences between two runs to a report, and the bugs of each."""
    own = {run: mistakes.gradient_mistakes(run) for run in (a, b)}
    for run in (a, b):
        report.findings += [
            _in_file(run, each) for each in (*own[run], *mistakes.state_mistakes(run))
        ]
    if _may_be_unsuited(a, b) and not (same_network and _have_same_gradients(a, b)):
        report.not_checked.append(
            "training, since the losses are not known ones, and random targets don't seem to "
            "suit them. Give real ones with --data"
        )
        return
    has_probes = bool(a.record.probe and b.record.probe and pairs)
    losses = compare_losses(a, b, pairs) if has_probes else LossComparison([], is_same=True)
    report.findings += losses.findings
    if has_probes:
        report.covered.append(
            "Loss: the two were compared by their gradients, on the same outputs and targets."
        )
    elif not same_network:
        report.not_checked.append("the loss, which could not be run apart from the network")
    if stuck := [(run, each) for run in (a, b) if (each := mistakes.never_updated(run))]:
        report.findings += [_in_file(*each) for each in stuck]
        return
    report.findings += _trained_on_one_side(a, b)
    keep = a.is_trained & b.is_trained
    if keep.any():
        is_comparable = same_network and losses.is_same and not any(own.values())
        _Comparison(a.select(keep), b.select(keep), report).run(losses.scale, is_comparable)


def _may_be_unsuited(a: Run, b: Run) -> bool:
    """Unknown losses may read random targets differently, if they take them in other forms."""
    if not all(head.is_guessed for head in a.heads) or any(a.losses + b.losses):
        return False
    sizes = [sorted(map(math.prod, run.record.target_shapes)) for run in (a, b)]
    return sizes[0] != sizes[1]


def _have_same_gradients(a: Run, b: Run) -> bool:
    of_a, of_b = _without_penalties(a), _without_penalties(b)
    return bool(of_a.any()) and gradient_mismatch(of_a, of_b, len(a.plan.batches)) is None


def _trained_on_one_side(a: Run, b: Run) -> list[Finding]:
    """A variable that no gradient reaches on one side is a difference between the networks."""
    findings = []
    has_gradients = a.record.has_gradient & b.record.has_gradient
    if (chosen := has_gradients & a.is_trained & ~b.is_trained).any():
        findings.append(b.at_layers(_in_file(b, mistakes.left_out(b)), chosen))
    if (chosen := has_gradients & b.is_trained & ~a.is_trained).any():
        cause = f"The layer trains in {b.name}, but is left out of the optimizer in {a.name}."
        change = b.choose(
            "set trainable=False",
            "call requires_grad_(False) on it",
            "freeze it with optax.set_to_zero()",
            "leave it fixed",
        )
        finding = Finding("update", None, cause, "bug", f"In {b.name}, {change}.")
        findings.append(b.at_layers(finding, chosen))
    return findings


def _in_file(run: Run, finding: Finding) -> Finding:
    return mistakes.in_file(run.name, finding)


class _Comparison:
    """Everything after the loss, for the samples that both sides train."""

    def __init__(self, a: Run, b: Run, report: Report) -> None:
        self.a, self.b, self.report = a, b, report
        of_a = explain(a.record, a.framework)
        of_b = explain(b.record, b.framework, of_a.rule if of_a.is_reproduced else None)
        if of_b.is_reproduced and not of_a.is_reproduced:
            of_a = explain(a.record, a.framework, of_b.rule)
        self.explained = {a: of_a, b: of_b}
        self.gradients = {run: _without_penalties(run) for run in (a, b)}

    def run(self, scale: float, is_comparable: bool) -> None:
        """`scale` is B's loss over A's. `is_comparable` says that the gradients should be equal."""
        a, b, report = self.a, self.b, self.report
        if is_comparable and not (a.record.probe and b.record.probe):
            scale = common_factor(self.gradients[b][1:2], self.gradients[a][1:2]) or 1.0
        sign = next((np.sign(loss.scale) for loss in a.losses if loss), None)
        sign = sign or mistakes.direction(self.explained[a])
        own = [
            _in_file(run, finding)
            for run, its_sign in ((a, sign), (b, sign * np.sign(scale)))
            for finding in mistakes.loop_mistakes(run, self.explained[run], its_sign)
        ]
        report.findings += own
        self._compare_sparse_gradients()
        if is_comparable:
            is_comparable = self._compare_gradients(scale)
        else:
            self._compare_other_penalties()
        self._compare_updates(abs(scale), is_comparable and not own)

    def _compare_sparse_gradients(self) -> None:
        """The recorded steps had dense gradients, so that nothing else follows from this."""
        for run, other in ((self.a, self.b), (self.b, self.a)):
            chosen = run.is_sparse & ~other.is_sparse
            if chosen.any() and not self.explained[run].is_linear:
                fix = f"In {run.name}, {wording.DENSIFY}."
                finding = Finding("update", None, wording.SPARSE_GRADIENTS, "convention", fix)
                finding = self.b.at_layers(finding, chosen)  # The layers' lines are those of B.
                place = finding.place if run is self.b else run.record.step_place
                self.report.findings.append(finding._replace(place=place))

    def _compare_gradients(self, scale: float) -> bool:
        a, b = self.a, self.b
        of_a, of_b = self.gradients[a], self.gradients[b] / scale
        mismatch = gradient_mismatch(of_a, of_b, len(a.plan.batches))
        if mismatch and any(head.is_saturated for run in (a, b) for head in run.heads):
            return False  # Each framework loses the gradients of extreme probabilities its own way.
        self.report.covered.append(
            f"Training: the loss and the weights' gradients were compared for {self._extent()}."
        )
        values = [run.record.losses for run in (a, b)]
        if (
            mismatch is None
            and (
                np.abs(scale * values[0] - values[1]) > LOSS_TOLERANCE * np.abs(values[1]).max()
            ).any()
        ):
            self.report.notes.append(
                f"The first loss is {values[0][0]:.5g} in {a.name}, and {values[1][0]:.5g} in "
                f"{b.name}. A constant or a weight penalty is counted in only one of them."
            )
        if mismatch is None or update_mismatch(a, b) is None:
            return True
        if not (self._compare_other_penalties() or self._compare_ignored_labels(of_a, of_b)):
            self.report.findings.append(self._unexplained("gradient", mismatch))
        return False

    def _compare_ignored_labels(self, of_a: Tensor, of_b: Tensor) -> bool:
        """Report it if only one side's mean counts the ignored labels, and return whether so."""
        a, b, head = self.a, self.b, self.a.heads[0]
        if head.ignored_label is None:
            return False
        is_kept = head.targets.any(head.class_axis).reshape(len(head.targets), -1)
        shares = np.resize(is_kept.mean(1), len(of_a))[:, None, None]
        for counting, gradients in ((a, (of_a, of_b * shares)), (b, (of_a * shares, of_b))):
            if gradient_mismatch(*gradients, len(a.plan.batches)) is None:
                cause = (
                    f"Only in {counting.name} does the mean of the loss count the labels of "
                    f"{head.ignored_label}, which are ignored."
                )
                labels = "all labels" if counting is a else "the labels that are not ignored"
                fix = f"In {b.name}, divide the summed loss by the number of {labels}."
                self.report.findings.append(
                    Finding("loss", None, cause, "bug", fix, b.record.loss_place)
                )
                return True
        return False

    def _compare_other_penalties(self) -> bool:
        """Report a term of the loss that only one side has, and return whether there is one."""
        a, b = self.a, self.b
        of_a, of_b = _has_other_penalty(a), _has_other_penalty(b)
        if of_a is None or of_b is None or of_a.any() == of_b.any():
            return False
        cause = (
            f"Only in {(a if of_a.any() else b).name} does the loss have a term that comes from "
            "inside the network, such as a penalty on its activations."
        )
        fix = f"In {b.name}, {'add' if of_a.any() else 'remove'} that term."
        self.report.findings.append(Finding("loss", None, cause, "bug", fix, b.record.loss_place))
        return True

    def _compare_updates(self, scale: float, is_comparable: bool) -> None:
        a, b, report = self.a, self.b, self.report
        rules = [_full_rule(a, self.explained[a], 1.0), _full_rule(b, self.explained[b], scale)]
        if _is_schedule_hidden(a, b) or _is_schedule_hidden(b, a):
            is_comparable &= not any(len(wording.changes(each.settings["lr"])) for each in rules)
            rules = [_without_schedule(rule) for rule in rules]
        pair, weights = RulePair(a, b, *rules), a.record.weights.astype(float)
        gradients = self.gradients[a] if self.gradients[a].any() else self.gradients[b]
        is_known = all(rule.optimizer in KNOWN_OPTIMIZERS for rule in rules)
        aspects = []
        if not is_known:  # Plain SGD still shows what differs around the optimizer's formula.
            aspects = ["optimizer"] * (rules[0].optimizer != rules[1].optimizer)
            rules = [_as_plain_sgd(rule) for rule in rules]
        aspects += needed_changes(rules[0], rules[1], gradients, weights)
        if mistakes.grows_weights(a) or mistakes.grows_weights(b):  # That is reported already.
            aspects = [each for each in aspects if each != "decay"]
        findings = [finding for aspect in aspects for finding in pair.findings(aspect)]
        if all(each.is_reproduced and each.loop for each in self.explained.values()):
            schedule = "" if a.schedules_not_run or b.schedules_not_run else ", schedule"
            report.covered.append(
                f"Updates: each side's own optimizer{schedule} and loop ran for {self._extent()}. "
                "The rules that reproduce their updates were compared on the same gradients."
            )
        elif is_comparable:
            updates = [np.array(list(train(rule, gradients, weights))) for rule in rules]
            mismatch = update_mismatch(a, b, np.abs(updates[0] - updates[1]) * is_known)
            if mismatch and (is_known or not findings):
                findings.append(self._unexplained("update", mismatch))
            elif not (mismatch or is_known):
                findings = []
            report.covered.append(
                f"Updates: those of the two sides were compared for {self._extent()}."
            )
        else:
            for run, explained in self.explained.items():
                if finding := mistakes.unexplained_update(run, explained):
                    findings.append(_in_file(run, finding))
                elif not (explained.is_reproduced and explained.loop):
                    report.not_checked.append(
                        f"the update rule of {run.record.optimizer} in {run.name}, which "
                        "can be compared only when the gradients are the same"
                    )
        report.findings += findings
        report.covered += a.schedules_not_run + b.schedules_not_run

    def _extent(self) -> str:
        steps, tensors = self.a.record.stepped.shape
        return f"{pluralize(steps, 'step')}, at sampled entries of {pluralize(tensors, 'tensor')}"

    def _unexplained(self, phase: str, mismatch: Mismatch) -> Finding:
        sample = self.b.samples[mismatch.sample]
        fix = (
            f"From step {mismatch.step + 1}, the {phase} of {sample.variable} in {self.b.name} "
            f"differs by {mismatch.size:.2%} from that in {self.a.name}."
        )
        return Finding(phase, sample.layer, None, "bug", fix, self.b.record.step_place)


def _penalty_gradient(run: Run) -> Tensor:
    return penalty_gradient(*fit_penalties(run.record), run.record.weights)


def _without_penalties(run: Run) -> Tensor:
    return run.record.gradients - run.plan.gains[:, None, None] * _penalty_gradient(run)


def _has_other_penalty(run: Run) -> Tensor | None:
    """Return which samples get a gradient past the outputs that no L1 or L2 penalty explains."""
    probe = run.record.probe
    if probe is None or not all(each.any() for each in probe.output_gradients):
        return None
    return np.asarray(probe.penalty_gradients.any(1) & ~_penalty_gradient(run).any(1))


def _full_rule(run: Run, explained: Explanation, scale: float) -> Rule:
    """Return a side's whole rule, without the bugs that it has on its own."""
    rule, loop = explained.rule, explained.loop or Loop()
    l1, l2 = fit_penalties(run.record)
    factor = abs(loop.factor) * loop.accumulation
    return replace(
        rule,
        settings=rule.settings | {"maximize": np.zeros_like(rule.settings["maximize"])},
        resets=range(0),
        accumulation=loop.accumulation,
        clipping=loop.clipping,
        scale=float(scale * factor),
        l1=np.abs(l1) * factor,
        l2=np.abs(l2) * factor,
    )


def _is_schedule_hidden(run: Run, other: Run) -> bool:
    """A scheduler that was not run may equal any schedule but one that changes at every step."""
    is_changing = np.asarray(np.diff(other.record.settings["lr"], axis=0).any(1))
    is_stepwise = other.record.schedule_counts_steps and (is_changing[1:] & is_changing[:-1]).any()
    return bool(run.record.idle_schedulers) and not (is_stepwise and other.record.stepped.all())


def _without_schedule(rule: Rule) -> Rule:
    settings = {name: each[:1].repeat(len(each), 0) for name, each in rule.settings.items()}
    return replace(rule, settings=settings)


def _as_plain_sgd(rule: Rule) -> Rule:
    neutral = {name: np.zeros_like(rule.settings[name]) for name in FORMULA_SETTINGS}
    return replace(rule, optimizer="SGD", settings=rule.settings | neutral)
