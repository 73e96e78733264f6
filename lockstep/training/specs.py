"""Building the `Spec` and the `Schedule` that implementations train from, given the data."""

import math

import numpy as np

from lockstep.config.schema import Config
from lockstep.core.arrays import PreparedData, Target, sort_classes
from lockstep.core.evaluation import class_indices
from lockstep.core.limits import MAX_VALUES, check_limit
from lockstep.data.folds import Folds
from lockstep.errors import BadInput
from lockstep_spec import Network, Optimizer, Schedule, Spec
from lockstep_spec.network import Loss

DEFAULT_EPOCHS, MIN_STEPS, DEFAULT_BATCH_SIZE = 50, 1000, 32
MAX_CHECKPOINT_BYTES = 2**28  # of all the checkpoints of one trial


def complete_config(config: Config, folds: Folds) -> Config:
    """Return the config with the settings that depend on the data: the task and the epochs."""
    epochs = DEFAULT_EPOCHS
    if config.dataset.source == "file":  # a small table's network would stop half trained
        steps_per_epoch = math.ceil(len(folds.indices[0].train) / DEFAULT_BATCH_SIZE)
        epochs = max(epochs, math.ceil(MIN_STEPS / steps_per_epoch))
    dataset = config.dataset.model_copy(update={"task": folds.examples.task})
    train = config.train.model_copy(update={"epochs": config.train.epochs or epochs})
    return Config.model_validate(dict(config, dataset=dataset, train=train))


def build_spec(config: Config, data: PreparedData) -> Spec:
    """Return the network and the optimizer, or raise `BadInput` if they don't suit the data."""
    model, train = config.model, config.train
    loss = _choose_loss(model.loss, data.target)
    network = model.network(data.input_shape, data.train.y.shape[1], loss)
    _check_batch_size(network, build_schedule(config, config.seed).batch_rows(len(data.train)))
    optimizer = Optimizer(**config.optimizer.model_dump(exclude={"lr"}), clip_norm=train.clip_norm)
    class_weights = _class_weights(train.class_weight, data)
    return Spec(network, optimizer, config.precision, train.l1, train.l2, class_weights)


def build_schedule(config: Config, seed: int) -> Schedule:
    train = config.train
    assert train.epochs, "complete_config sets it"
    return Schedule(
        epochs=train.epochs,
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


def checkpoint_count(spec: Spec, most: int) -> int:
    """Return how many checkpoints a trial keeps: an even number, at least the first and last."""
    values = spec.network.parameters * (1 + len(spec.optimizer.moments))
    fitting = MAX_CHECKPOINT_BYTES // (values * np.dtype(spec.precision).itemsize)
    return max(2, min(most, fitting - fitting % 2))


def _check_batch_size(network: Network, rows: int) -> None:
    subject, advice = f"For a batch of {rows:,} rows, the network", "Lower train.batch_size."
    check_limit(MAX_VALUES, rows * sum(network.working_sizes), subject, "values", advice)
    if rows == 1 and network.has_batch_norm:
        raise BadInput(
            "BatchNorm (model.norm=batch) needs batches of at least 2 rows, since one row has no "
            "variance. Raise train.batch_size, or use model.norm=layer."
        )


def _choose_loss(name: str, target: Target) -> Loss:
    """Return the named loss, or for "auto" the first one that suits the target."""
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
    """Return the loss weight of each class, in the order of `data.target.classes`."""
    name, classes = data.target.name, data.target.classes
    if setting is None:
        return None
    if classes is None:
        raise BadInput(f"train.class_weight needs classes, but the target {name} is a number.")
    if isinstance(setting, list):
        sorted_classes = sort_classes(classes)  # the list's order, whichever class is positive
        if len(setting) != len(classes):
            raise BadInput(
                f"train.class_weight has length {len(setting)}, but {name} has {len(classes)} "
                f"classes. Give weights for {', '.join(map(str, sorted_classes))}, in that order."
            )
        return tuple(setting[sorted_classes.index(label)] for label in classes)
    # Balanced: every class in the training rows gets the same total, and the mean weight is 1.
    counts = np.bincount(class_indices(data.train.y), minlength=len(classes))
    return tuple((counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)).tolist())
