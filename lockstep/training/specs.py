"""From a config and its data to what the implementations are given."""

import math

import numpy as np

from lockstep.config.schema import DEFAULT_EPOCHS, Config
from lockstep.core.arrays import PreparedData, Target, sort_classes
from lockstep.core.evaluation import class_indices
from lockstep.core.limits import check_network_size
from lockstep.errors import BadInput
from lockstep_spec import Network, Optimizer, Schedule, Spec
from lockstep_spec.spec import Loss

MIN_STEPS, DEFAULT_BATCH_SIZE = 1000, 32


def default_epochs(training_rows: int) -> int:
    """Return the usual number, or more if that would stop a small table's network half trained."""
    steps_per_epoch = math.ceil(training_rows / DEFAULT_BATCH_SIZE)
    return max(DEFAULT_EPOCHS, math.ceil(MIN_STEPS / steps_per_epoch))


def build_spec(config: Config, data: PreparedData) -> Spec:
    model, train = config.model, config.train
    sizes = (len(data.inputs), *model.hidden, data.train.y.shape[1])
    check_network_size(sizes, build_schedule(config, config.seed).batch_rows(len(data.train)))
    loss = _loss(model.loss, data.target)
    network = Network(sizes, tuple(model.activations), loss, model.norm, model.dropout)
    if network.has_batch_norm and 1 in (train.batch_size, len(data.train)):
        raise BadInput(
            "model.norm=batch needs batches of at least 2 rows, since one row has no variance. "
            "model.norm=layer takes any."
        )
    optimizer = Optimizer(**config.optimizer.model_dump(exclude={"lr"}), clip_norm=train.clip_norm)
    class_weights = _class_weights(train.class_weight, data)
    return Spec(network, optimizer, config.precision, train.l1, train.l2, class_weights)


def build_schedule(config: Config, seed: int) -> Schedule:
    train = config.train
    return Schedule(
        epochs=train.epochs or DEFAULT_EPOCHS,
        batch_size=train.batch_size,
        rate=config.optimizer.lr,
        shuffle=train.shuffle,
        seed=seed,
        init=config.model.init,
        bias_init=config.model.bias_init,
        decay=train.schedule,
        step_epochs=train.step_epochs,
        step_factor=train.step_factor,
        warmup_epochs=train.warmup_epochs,
    )


def _loss(name: str, target: Target) -> Loss:
    suitable: tuple[Loss, ...] = ("mse", "mae", "huber")
    if target.classes:
        suitable = ("binary_crossentropy",) if len(target.classes) == 2 else ("crossentropy",)
    for loss in suitable:
        if name in ("auto", loss):
            return loss
    kind = f"has {len(target.classes)} classes" if target.classes else "is a number"
    raise BadInput(
        f"Can't use model.loss={name}: the target {target.name} {kind}. "
        f"Choose from: auto, {', '.join(suitable)}."
    )


def _class_weights(
    setting: list[float] | str | None, data: PreparedData
) -> tuple[float, ...] | None:
    name, classes = data.target.name, data.target.classes
    if setting is None:
        return None
    if classes is None:
        raise BadInput(f"train.class_weight needs classes, but the target {name} is a number.")
    if isinstance(setting, list):
        in_order = sort_classes(classes)  # whichever of them is the positive one
        if len(setting) != len(classes):
            raise BadInput(
                f"train.class_weight lists {len(setting)}, but {name} has {len(classes)} classes. "
                f"Give a weight for each of {', '.join(map(str, in_order))}, in that order."
            )
        return tuple(setting[in_order.index(each)] for each in classes)
    # Each class of the training rows counts the same in all, and the mean row counts 1.
    counts = np.bincount(class_indices(data.train.y), minlength=len(classes))
    return tuple((counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)).tolist())
