"""Checking one recorded run by itself: its bugs, and the conventions that it follows."""

from collections.abc import Iterator

import numpy as np

from lockstep.check.frameworks.wording import for_framework
from lockstep.check.report import Finding, Report
from lockstep.check.training import mistakes, wording
from lockstep.check.training.explain import Explanation, explain
from lockstep.check.training.loss_differences import reduction
from lockstep.check.training.rule import Rule
from lockstep.check.training.run import Run
from lockstep.core.text import join_with_and, pluralize


def check_run(run: Run, report: Report) -> None:
    record = run.record
    report.findings += [*mistakes.gradient_mistakes(run), *mistakes.state_mistakes(run)]
    if names := list(dict.fromkeys(loss.name for loss in run.losses if loss)):
        report.covered.append(
            f"The loss was recognised as {join_with_and(names)} by its gradient, and checked "
            "against what the model gives it."
        )
    if not all(run.losses):
        report.notes.append("A loss is not a known one, so its formula was taken as it is.")
    if stuck := mistakes.never_updated(run):
        report.findings.append(stuck)
        return
    for finding, chosen in (
        (mistakes.left_out(run), record.has_gradient & ~run.is_trained),
        (mistakes.cut_off(run), ~record.has_gradient & ~run.is_trained),
    ):
        if chosen.any():
            report.findings.append(run.at_layers(finding, chosen))
    extent = f"{pluralize(len(record.losses), 'step')} of its own training"
    report.covered.append(f"Every trainable layer was checked for updates in {extent}.")
    report.covered += run.schedules_not_run

    run = run.select(run.is_trained)
    explained = explain(run.record, run.framework)
    sign = next((float(np.sign(loss.scale)) for loss in run.losses if loss), None)
    report.findings += mistakes.loop_mistakes(run, explained, sign)
    report.findings += _conventions(run, explained)
    if unexplained := mistakes.unexplained_update(run, explained):
        report.findings.append(unexplained)
    elif explained.is_reproduced:
        report.covered.append(
            f"The updates of sampled weights were compared with a reference for {record.optimizer}."
        )
    else:
        report.not_checked.append(f"the formula of the optimizer {record.optimizer}")


def _conventions(run: Run, explained: Explanation) -> Iterator[Finding]:
    loop, rule, record = explained.loop, explained.rule, run.record
    if (words := reduction(run)) and words != "averaged":
        factor = next(abs(loss.scale) for loss in run.losses if loss)
        fix = f"Its gradients are {factor:.4g} times the mean's, as with a higher rate in SGD."
        yield Finding("loss", None, f"The loss is {words}.", "convention", fix, record.loss_place)
    if any(loss and loss.divides_by_weights for loss in run.losses):
        cause = (
            "With class weights, the loss of a batch is divided by the sum of its rows' weights."
        )
        fix = "Keras divides by the number of rows."
        yield Finding("loss", None, cause, "convention", fix, record.loss_place)
    if loop and loop.accumulation > 1:
        cause = f"There is gradient accumulation over {loop.accumulation} steps."
        fix = f"Each update uses the gradients of {loop.accumulation} batches."
        yield Finding("update", None, cause, "convention", fix, record.step_place)
    if loop and loop.clipping and record.step_place:
        cause = f"In the training step, {wording.clipping_text(loop.clipping)}."
        fix = "Larger steps are cut short."
        yield Finding("gradient", None, cause, "convention", fix, record.step_place)
    rates = rule.settings["lr"]
    if len(changed := wording.changes(rates)):
        cause = f"The learning rate follows a schedule, from step {changed[0] + 1}."
        at = (rates[changed[0]] != rates[0]).argmax()
        yield _update_convention(cause, f"It {wording.schedule_text(rates[:, at])}.")
    if run.is_sparse.any() and not explained.is_linear:
        fix = f"To do as PyTorch does, {wording.DENSIFY}."
        yield run.at_layers(_update_convention(wording.SPARSE_GRADIENTS, fix), run.is_sparse)
    if run.framework in ("keras", "flax") and explained.is_reproduced:
        yield from _unlike_pytorch(rule, run.framework)


def _unlike_pytorch(rule: Rule, framework: str) -> Iterator[Finding]:
    whose = "Keras'" if framework == "keras" else "Optax's"
    for name, defaults in wording.DEFAULTS[rule.optimizer].items():
        own, in_torch = for_framework(framework, *defaults), defaults[1]
        if own != in_torch and wording.is_default(framework, rule, name):
            title = wording.SETTINGS[name][0] if name in wording.SETTINGS else "The weight decay"
            cause = f"{title} is {whose} default of {own:g}."
            yield _update_convention(cause, f"PyTorch's default is {in_torch:g}.")
    if rule.eps_placement != "after":
        cause = f"The optimizer's eps is added {wording.EPS_PLACEMENTS[rule.eps_placement]}."
        yield _update_convention(cause, f"PyTorch adds it {wording.EPS_PLACEMENTS['after']}.")
    settings = rule.settings
    if rule.rate_inside and settings["momentum"].any() and len(wording.changes(settings["lr"])):
        cause = "The rate is kept inside the velocity, which shows once the rate changes."
        yield _update_convention(cause, "PyTorch keeps v = momentum * v + g, and steps by lr * v.")


def _update_convention(cause: str, fix: str) -> Finding:
    return Finding("update", None, cause, "convention", fix)
