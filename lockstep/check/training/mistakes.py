"""The bugs that one side's training shows without a second model."""

from collections.abc import Iterator

import numpy as np

from lockstep.check.frameworks.wording import SAME_KEY
from lockstep.check.report import Finding
from lockstep.check.training import wording
from lockstep.check.training.explain import Explanation, norm
from lockstep.check.training.losses import Loss, Observation
from lockstep.check.training.run import Run
from lockstep.core.text import join_with_and


def in_file(name: str, finding: Finding) -> Finding:
    """Say which of two files a finding is about."""
    if finding.cause:
        return finding._replace(cause=f"In {name}: {finding.cause}")
    return finding._replace(fix=f"In {name}: {finding.fix}")


def gradient_mistakes(run: Run) -> list[Finding]:
    """Return the bugs that make a side's gradients wrong before any optimizer gets them."""
    found = [loss_mistake(run, *each) for each in zip(run.observations, run.losses, strict=True)]
    return list(dict.fromkeys(filter(None, [*found, _evaluation_mode(run), _late_ascent(run)])))


def state_mistakes(run: Run) -> Iterator[Finding]:
    """Yield the bugs in what a Flax step hands on to the next, beside the parameters."""
    record = run.record
    if record.stale_norms:
        cause = (
            "The step throws away BatchNorm's new running statistics, so predictions will use "
            "the initial ones."
        )
        fix = (
            'In Linen, return state.apply_gradients(grads=..., batch_stats=new["batch_stats"]). '
            "In NNX, run the module that the step is given, or nnx.update() it from the copy."
        )
        first, *others = record.stale_norms
        yield Finding("update", first, cause, "bug", fix, record.step_place, tuple(others))
    if record.repeated_masks:
        fix = (
            "Make a new key for each step, as with jax.random.fold_in(key, state.step), and let "
            "the model pass it on. In NNX, use the module's own rngs, and keep their state."
        )
        yield Finding("forward", None, SAME_KEY, "bug", fix, record.repeated_masks[0])


def loss_mistake(run: Run, seen: Observation | None, loss: Loss | None) -> Finding | None:
    """Return the bug if a known loss is given something other than what it takes."""
    if seen is None or loss is None:
        return None
    ending, is_binary = seen.activation.name, loss.name == "binary cross-entropy"
    function = "sigmoid" if is_binary else "softmax"
    if loss.broadcasts:
        cause = (
            "Targets of shape (n,) are broadcast against outputs of shape (n, 1), or the reverse, "
            "so the loss compares every output with every target."
        )
        fix = "Give the loss outputs and targets of one shape, as with y.reshape(outputs.shape)."
    elif loss.takes == "logits" and ending in ("softmax", "sigmoid"):
        cause = (
            f"The {function} is applied twice: at the end of the model, and again in the loss."
            if ending == function
            else f"The model ends in a {ending}, and the loss applies a {function} after it."
        )
        fix = f"Remove the {ending} from the model, and apply it only to predictions."
    elif loss.takes == "probabilities" and (seen.outputs.min() < 0 or seen.outputs.max() > 1):
        cause = f"The loss takes logits for probabilities: the model doesn't end in a {function}."
        in_torch = "BCEWithLogitsLoss" if is_binary else "CrossEntropyLoss"
        fix = run.choose(
            "Give the loss from_logits=True.",
            f"Use {in_torch}, which takes logits.",
            "Use a loss of Optax, which takes logits.",
        )
    elif loss.takes == "logarithms" and ending != "log_softmax":
        mix_up = "probabilities for their logarithms" if ending else "logits for log-probabilities"
        cause = f"The loss takes {mix_up}, as NLLLoss does."
        loss_name = "softmax_cross_entropy" if run.framework == "flax" else "CrossEntropyLoss"
        fix = f"End the model in a log_softmax, or give logits to {loss_name}."
    else:
        return None
    return Finding("loss", None, cause, "bug", fix, run.record.loss_place)


def _evaluation_mode(run: Run) -> Finding | None:
    if kinds := run.record.evaluating:
        verb = "are" if len(kinds) > 1 else "is"
        cause = f"{join_with_and(kinds)} {verb} left in evaluation mode during the training step."
        fix = run.choose(
            "Give call() a `training` argument, and call the model with training=True.",
            "Call module.train() before the forward pass.",
            "In training they need use_running_average=False or deterministic=False. Check that "
            "the mode reaches them, and the right way round, as in use_running_average=not train.",
        )
        return Finding("forward", None, cause, "bug", fix, run.record.step_place)
    return None


def _late_ascent(run: Run) -> Finding | None:
    """A batch meets the same weights each time, so its gradient should not turn round."""
    record, period = run.record, len(run.plan.batches)
    gradients = record.gradients / run.plan.gains[:, None, None]
    sums, sizes = (
        norm(each).sum(1) for each in (gradients[period:] + gradients[:-period], gradients[period:])
    )
    if not len(turns := np.flatnonzero(sums < 1e-3 * sizes)):
        return None
    is_negated = record.losses * record.losses[0] < 0
    step = turns[0] + period
    while is_negated[step] and is_negated[step - 1]:
        step -= 1
    cause = f"The gradient changes its sign at step {step + 1}, which makes it gradient ascent."
    fix = "Keep the sign of the loss the same at every step."
    return Finding("loss", None, cause, "bug", fix, record.step_place)


def never_updated(run: Run) -> Finding | None:
    record = run.record
    if record.updates.any():
        return None
    if not record.has_gradient.any():
        fix = "No gradient reaches the weights. Backpropagate a loss of the model's own outputs."
    elif not record.stepped.any():
        fix = run.choose(
            "Pass the gradients to self.optimizer.apply().",
            "Give the optimizer this module's parameters, and call optimizer.zero_grad(), "
            "backward() and optimizer.step() in that order.",
            "Pass the gradients to optimizer.update(), or return state.apply_gradients().",
        )
        fix += f" If it accumulates gradients for over {len(record.losses)} steps, raise --steps."
    elif not record.settings["lr"].any():
        if record.stepwise_rates is not None and record.stepwise_rates.any():
            cause = (
                "Nothing is updated in the first epoch: the scheduler starts the learning rate "
                "at 0, and advances only once an epoch."
            )
            fix = f"To advance it at every step, {wording.BY_STEP}."
            return Finding("update", None, cause, "bug", fix)
        fix = "The learning rate is 0. Raise it."
    elif record.gradients.any() and not record.seen.any():
        fix = "The gradients are cleared before the optimizer's step. Clear them after it."
    else:
        return None  # The updates are too small for the weights' precision, or the loss is flat.
    return Finding("update", None, "Nothing is ever updated.", "bug", fix, record.step_place)


def left_out(run: Run) -> Finding:
    """Return the bug of a layer that gets gradients and no updates, yet to be placed."""
    cause = "The layer never trains: it gets gradients, but is left out of the optimizer."
    fix = run.choose(
        "Pass its variables to the optimizer, or set trainable=False if it should stay fixed.",
        "Give its parameters to the optimizer, or call requires_grad_(False) if it should stay "
        "fixed.",
        "Give its parameters to the optimizer, or to optax.set_to_zero() if it should stay fixed.",
    )
    return Finding("update", None, cause, "bug", fix)


def cut_off(run: Run) -> Finding:
    """Return the bug of a layer that gets no gradients, yet to be placed."""
    cause = "The layer never trains: it is cut off from the loss, so no gradient reaches it."
    culprit = run.choose("stop_gradient", "detach() or no_grad()", "stop_gradient")
    fix = f"Look for a {culprit} after it. If it is not meant to train, freeze or remove it."
    return Finding("gradient", None, cause, "bug", fix)


def direction(explained: Explanation) -> float:
    """Return -1 if the updates go up the gradient that backpropagation gave, and otherwise 1."""
    turns = [
        explained.is_reversed,
        bool(explained.rule.settings["maximize"].any()),
        explained.loop is not None and explained.loop.factor < 0,
    ]
    return (-1.0) ** sum(turns)


def grows_weights(run: Run) -> bool:
    return run.framework == "flax" and bool((run.record.settings["decoupled_decay"] < 0).any())


def loop_mistakes(run: Run, explained: Explanation, loss_sign: float | None) -> Iterator[Finding]:
    """`loss_sign` is -1 for the negative of a loss, and None if that is not known."""
    place, resets = run.record.step_place, explained.rule.resets
    if explained.loop and not explained.loop.is_cleared:
        cause = "Gradients are never cleared, as without zero_grad: each adds to those before it."
        fix = "Call optimizer.zero_grad() before each backward pass."
        yield Finding("gradient", None, cause, "bug", fix, place)
    if loss_sign and loss_sign * direction(explained) < 0:
        cause = "The update has the wrong sign: it is gradient ascent, and raises the loss."
        fix = "Remove the minus sign from the loss or the update, or maximize=True."
        yield Finding("update", None, cause, "bug", fix, place)
    if grows_weights(run):
        cause = (
            "The weight decay makes the weights grow, as optax.add_decayed_weights does after "
            "the learning rate, where the update has changed its sign already."
        )
        fix = (
            "Move it to the start of the chain for a coupled decay, or just ahead of the learning "
            "rate for a decoupled one, with a positive factor."
        )
        yield Finding("update", None, cause, "bug", fix)
    if resets:
        often = "at every step" if resets.step == 1 else f"every {resets.step} steps"
        cause = (
            f"The optimizer's state is reset {often if len(resets) > 1 else 'once'}, "
            f"so the updates are wrong from step {resets[0] + 1}."
        )
        fix = "Make the optimizer once, and keep its state from one step to the next."
        yield Finding("update", None, cause, "bug", fix, place)


def unexplained_update(run: Run, explained: Explanation) -> Finding | None:
    """Return the bug if a stock optimizer's updates follow no known rule."""
    record, mismatch = run.record, explained.mismatch
    if record.is_custom:
        return None
    if explained.loop is None:
        gaps = np.asarray(~np.isclose(record.seen, record.gradients, rtol=1e-3, atol=0).all(2))
        step = int(gaps.any(1).argmax())
        fix = (
            f"From step {step + 1}, the optimizer doesn't get the gradients that backpropagation "
            "gave, and no accumulation or clipping explains the difference."
        )
        finding = Finding("gradient", None, None, "bug", fix, record.step_place)
        return run.at_layers(finding, gaps[step]) if gaps[step].any() else finding
    if explained.is_reproduced or mismatch is None:
        return None
    sample = run.samples[mismatch.sample]
    fix = (
        f"From step {mismatch.step + 1}, the update of {sample.variable} differs by "
        f"{mismatch.size:.2%} from what {record.optimizer} gives for its gradients."
    )
    return Finding("update", sample.layer, None, "bug", fix, record.step_place)
