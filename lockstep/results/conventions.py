"""The conventions in which a trial's native runs differ. `docs/frameworks.md` has them all."""

from collections.abc import Iterator
from typing import NamedTuple

from lockstep.training.trial import Trial


class Convention(NamedTuple):
    topic: str
    scratch: str
    keras: str
    torch: str


def native_conventions(trial: Trial) -> list[Convention]:
    return [*_of_drawing(trial), *_of_layers(trial), *_of_optimizer(trial)]


def _keras_differs(topic: str, keras: str, others: str) -> Convention:
    return Convention(topic, others, keras, others)


def _of_drawing(trial: Trial) -> Iterator[Convention]:
    schedule, uniform = trial.schedule, "uniform in ±1/sqrt(inputs)"
    yield Convention("initial weights", schedule.init, "glorot", uniform)
    yield Convention("initial biases", schedule.bias_init, "zeros", uniform)
    if schedule.shuffle and trial.plan().steps_per_epoch > 1:
        yield Convention("order of rows", "new each epoch", "shuffled once", "new each epoch")
    if any(layer.dropout for layer in trial.spec.network.layers):
        yield Convention("dropout masks", "NumPy's draw", "Keras' draw", "PyTorch's draw")


def _of_layers(trial: Trial) -> Iterator[Convention]:
    network = trial.spec.network
    if "leaky_relu" in network.activations:
        yield _keras_differs("leaky ReLU's slope", "0.2", "0.01")
    if "softplus" in network.activations:
        yield Convention("softplus above 20", "exact", "exact", "its input")
    if any(layer.norm != "none" for layer in network.layers):
        yield _keras_differs("norm's eps", "1e-3", "1e-5")
    if network.has_batch_norm:
        yield _keras_differs("running averages", "0.01 of the new", "0.1 of the new")
        yield _keras_differs("running variance", "biased", "unbiased")
        yield Convention("bias before norm", "none", "kept", "kept")
        if len(trial.data.train) % trial.plan().batch_size == 1:
            yield Convention("last batch of 1 row", "joins the one before", "kept", "dropped")
    if trial.spec.class_weights and network.loss == "crossentropy":
        yield Convention("weighted loss over", "the rows", "the rows", "the sum of the weights")


def _of_optimizer(trial: Trial) -> Iterator[Convention]:
    """A setting that the config has changed is passed on to every framework."""
    settings, schedule = trial.spec.optimizer, trial.schedule
    if "square" in settings.moments and settings.is_default("eps"):
        yield _keras_differs("eps", "1e-7", "1e-8")
    if "mean" in settings.moments:
        yield _keras_differs("eps is added", "before bias correction", "after bias correction")
    if settings.name == "adamw" and settings.is_default("weight_decay"):
        yield _keras_differs("weight decay", "0.004", "0.01")
    if settings.name == "rmsprop":
        yield _keras_differs("eps is added", "under the root", "to the root")
        if settings.is_default("rho"):
            yield _keras_differs("rho", "0.9", "0.99")
    if "velocity" in settings.moments and schedule.rate_varies:
        yield _keras_differs("the rate is", "inside the velocity", "outside the velocity")
    if settings.clip_norm:
        yield _keras_differs("clipping divides by", "the norm", "the norm + 1e-6")
