"""The training stage of a check: planning the steps, having them recorded, and judging them."""

from functools import partial

import numpy as np

from lockstep.check.frameworks.wording import explain_unchecked_keys
from lockstep.check.graph.links import Link, OutputPair, Pairing
from lockstep.check.graph.views import Tensor
from lockstep.check.report import Report
from lockstep.check.side import Side, in_parallel
from lockstep.check.training.alone import check_run
from lockstep.check.training.comparison import compare_runs
from lockstep.check.training.record import Description, Plan, Sample
from lockstep.check.training.run import Run
from lockstep.check.training.targets import Head, make_head, make_heads
from lockstep.check.training.trainer import describe, record_training

OTHER_TARGETS = "If its loss needs special targets, give them with --data"
ENTRIES = 48  # sampled from each tensor
MAX_ENTRIES = 4000  # from all tensors together, if each still gets a quarter of ENTRIES
# Tiny gradients show eps and decay, and large ones any clipping. Powers of two add no round-off.
FIRST_GAIN, LAST_GAIN = 2.0**-17, 2.0**10


def compare_training(
    a: Side, b: Side, pairing: Pairing, same_network: bool, steps: int, report: Report
) -> None:
    """Compare the loss, optimizer, schedule and loop of two models with corresponding weights.

    `same_network` says that their outputs and gradients are known to agree. The weights are left
    as they were, but the optimizers and schedules are used up.
    """
    rng = np.random.default_rng(0)
    of_a, of_b = in_parallel(*(partial(side.call, describe, side.batches) for side in (a, b)))
    samples = _linked_samples(pairing.links, a.ask("trainable"), b.ask("trainable"), rng)
    if not samples[0]:
        report.not_checked.append("training, since no trainable weights were paired")
        return
    if _lacks_targets(a, [of_a, of_b], report):
        return
    pairs = _output_pairs(pairing, of_a, of_b)
    heads_a, heads_b = _own_heads(a, of_a, rng), _own_heads(b, of_b, rng)
    for pair in pairs:
        outputs = of_a.outputs[pair.a], of_b.outputs[pair.b]
        given = _given_targets(a, pair.a)
        heads_a[pair.a], heads_b[pair.b] = make_heads(*outputs, pair, a.batches, given, rng)
        if (label := heads_a[pair.a].padding_label) is not None:
            report.covered.append(
                f"One loss is masked, and the other ignores the label {label}. The targets were "
                "taken to have that label at the padded positions, and nowhere else."
            )
    gains = _gains(steps, of_a.is_predictable and of_b.is_predictable)
    has_keras = "keras" in (a.framework, b.framework)
    run_a, run_b = in_parallel(
        partial(_run, a, heads_a, samples[0], gains, report, has_keras),
        partial(_run, b, heads_b, samples[1], gains, report, has_keras),
    )
    if run_a and run_b:
        with np.errstate(all="ignore"):
            compare_runs(run_a, run_b, pairs, same_network and bool(pairs), report)


def check_training(side: Side, steps: int, report: Report) -> None:
    """Check one model's training for the mistakes that need no second model."""
    rng = np.random.default_rng(0)
    description = side.call(describe, side.batches)
    sizes = {name: each.size for name, each in side.ask("get_weights").items()}
    names = [name for name, trains in side.ask("trainable").items() if trains and sizes.get(name)]
    if not names:
        report.notes.append("Training was not checked, since no weight is trainable.")
        return
    if _lacks_targets(side, [description], report):
        return
    samples = [
        Sample(*description.layers[name], name, _positions(sizes[name], len(names), rng))
        for name in names
    ]
    heads, gains = _own_heads(side, description, rng), _gains(steps, description.is_predictable)
    if run := _run(side, heads, samples, gains, report, side.framework == "keras"):
        with np.errstate(all="ignore"):
            check_run(run, report)


def _lacks_targets(first: Side, descriptions: list[Description], report: Report) -> bool:
    """Say so if a loss needs targets that only the user can give."""
    loss = next(filter(None, (each.special_loss for each in descriptions)), None)
    if loss and not first.targets:
        report.not_checked.append(
            f"training, since random targets don't suit the {loss} loss. Give real ones with --data"
        )
    return bool(loss) and not first.targets


def _run(
    side: Side,
    heads: list[Head],
    samples: list[Sample],
    gains: Tensor,
    report: Report,
    has_keras: bool,
) -> Run | None:
    """Keras takes a column of targets for a flat one, so its data says nothing about a port's."""
    probes = range(max(len(head.probe_targets) for head in heads))
    plan = Plan(
        side.batches,
        [tuple(head.targets[at] for head in heads) for at in range(len(side.batches))],
        [head.class_axis for head in heads],
        [head.ignored_label for head in heads],
        [head.given_shape if head.is_flat or not has_keras else None for head in heads],
        samples,
        gains,
        [head.probe_output for head in heads],
        [tuple(h.probe_targets[at % len(h.probe_targets)] for h in heads) for at in probes],
    )
    record = side.call(record_training, plan)
    if isinstance(record, str):
        error = " ".join(record.split()).rstrip(".")
        advice = OTHER_TARGETS
        if side.framework == "torch":
            advice += (
                ". If it takes other arguments, call it in step(module, optimizer, loss_fn, x, y)"
            )
        elif side.framework == "flax":
            advice += ". If it takes other arguments, call it in step(), and update there too"
        report.not_checked.append(
            f"the training of {side.name}, given batches of (x, y): {error}. {advice}"
        )
        return None
    is_finite = np.isfinite(record.gradients + record.updates).all((1, 2))
    if not is_finite.all():
        report.not_checked.append(
            f"the training of {side.name}, which gives NaN or infinity at step "
            f"{is_finite.argmin() + 1}. {OTHER_TARGETS}"
        )
        return None
    is_flat = np.isfinite(record.losses).any() and not record.gradients.any()
    if is_flat and all(head.is_guessed for head in heads):
        report.not_checked.append(
            f"the training of {side.name}, whose loss has no gradient for random targets. "
            f"{OTHER_TARGETS}"
        )
        return None
    if record.masks_error:
        report.notes.append(explain_unchecked_keys(side.name, record.masks_error))
    for head, taken in zip(heads, record.target_shapes, strict=False):
        if (given := head.given_shape) and (given == (*taken, 1) or taken == (*given, 1)):
            report.notes.append(
                f"The targets of --data were reshaped from {given} to {taken} for {side.name}. As "
                "they are given, its loss may refuse them, or broadcast them and so compare every "
                "output with every target. Make sure that your own training reshapes them too."
            )
    return Run(side.name, side.framework, plan, record, heads)


def _gains(steps: int, is_predictable: bool) -> Tensor:
    """Scaled gradients need a reference, since they don't scale a decay in the optimizer."""
    gains = np.ones(steps)
    if is_predictable and steps >= 4:
        gains[0], gains[-max(1, steps // 10) :] = FIRST_GAIN, LAST_GAIN
    return gains


def _own_heads(side: Side, description: Description, rng: np.random.Generator) -> list[Head]:
    return [
        make_head(output, side.batches, _given_targets(side, at), rng)
        for at, output in enumerate(description.outputs)
    ]


def _given_targets(side: Side, output: int) -> list[Tensor]:
    return [targets[output] for targets in side.targets if output < len(targets)]


def _output_pairs(pairing: Pairing, a: Description, b: Description) -> list[OutputPair]:
    """Networks that differ too much to pair their outputs may still give them the same shapes."""
    shapes = [[each.values.shape for each in side.outputs] for side in (a, b)]
    if not pairing.outputs and shapes[0] == shapes[1]:
        return [
            OutputPair(at, at, np.arange(each.values.size)) for at, each in enumerate(a.outputs)
        ]
    return [
        pair
        for pair in pairing.outputs
        if pair.a < len(a.outputs)
        and pair.b < len(b.outputs)
        and a.outputs[pair.a].values.size == b.outputs[pair.b].values.size == pair.indices.size
    ]


def _linked_samples(
    links: list[Link], in_a: dict[str, bool], in_b: dict[str, bool], rng: np.random.Generator
) -> tuple[list[Sample], list[Sample]]:
    """Sample the same entries on both sides, of the links between two trainable variables."""
    links = [
        link
        for link in links
        if len(link.a) == len(link.b) == 1
        and in_a.get(link.a[0].view.variable)
        and in_b.get(link.b[0].view.variable)
        and link.b[0].view.size
    ]
    samples: tuple[list[Sample], list[Sample]] = ([], [])
    for link in links:
        positions = _positions(link.b[0].view.size, len(links), rng)
        for found, view in zip(samples, (link.a[0].view, link.b[0].view), strict=True):
            indices = view.indices().flat[positions]
            found.append(Sample(link.layer, link.place, view.variable, indices))
    return samples


def _positions(size: int, tensors: int, rng: np.random.Generator) -> Tensor:
    """Choose entries of a tensor. A small one gives its entries several times."""
    count = int(np.clip(MAX_ENTRIES // tensors, ENTRIES // 4, ENTRIES))
    return np.resize(rng.choice(size, min(size, count), replace=False), count)
