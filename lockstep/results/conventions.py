"""How the frameworks' defaults differ with mode=native. `docs/frameworks.md` has the full list."""

from collections.abc import Iterator
from typing import NamedTuple

from lockstep.core import keras_defaults
from lockstep.models.member import LayerConstants
from lockstep.training.trial import Trial
from lockstep_spec import layers
from lockstep_spec.layers.sequences import Recurrent


class Convention(NamedTuple):
    """One thing that the implementations do differently, and what each of them does."""

    topic: str
    scratch: str
    keras: str
    torch: str


def native_conventions(trial: Trial) -> list[Convention]:
    return list(_all(trial)) if trial.config.mode == "native" else []


def _all(trial: Trial) -> Iterator[Convention]:
    """Yield the differences between the frameworks that affect this trial."""
    schedule, network, optimizer = trial.schedule, trial.spec.network, trial.spec.optimizer
    uniform = "uniform in ±1/sqrt(fan_in)"
    yield Convention("initial weights", schedule.init, "glorot", uniform)
    yield Convention("initial biases", schedule.bias_init, "zeros", uniform)
    yield from _text_conventions(trial)
    if schedule.shuffle and trial.plan().steps_per_epoch > 1:
        yield _keras_differs("rows are shuffled", "once", "every epoch")
    if network.dropout:
        yield Convention("dropout masks", "NumPy's RNG", "Keras' RNG", "PyTorch's RNG")

    if "leaky_relu" in network.activations:
        slope = keras_defaults.LEAKY_RELU_SLOPE
        yield _keras_differs("leaky ReLU slope", slope, LayerConstants.leak)
    if "softplus" in network.activations:
        yield Convention("softplus above 20", "exact", "exact", "returns its input")
    if network.norm != "none":
        yield _keras_differs("normalization eps", keras_defaults.NORM_EPS, LayerConstants.norm_eps)
    if network.has_batch_norm:
        yield _keras_differs("BatchNorm's weight of a new batch", keras_defaults.NORM_MOMENTUM, 0.1)
        yield _keras_differs("running variance", "biased", "unbiased")
        yield Convention("bias before BatchNorm", "none", "kept", "kept")
        if len(trial.data.train) % trial.plan().batch_size == 1:
            yield Convention("last batch of 1 row", "joins the one before", "kept", "dropped")
    if trial.spec.class_weights and network.loss == "crossentropy":
        yield Convention("weighted loss is divided by", "row count", "row count", "sum of weights")

    # A setting that the config changes is passed to every framework, so only defaults differ.
    if "square" in optimizer.moments and optimizer.is_default("eps"):
        yield _keras_differs("eps", keras_defaults.EPS, optimizer.eps)
    if "mean" in optimizer.moments:
        yield _keras_differs("eps is added", "before bias correction", "after bias correction")
    if optimizer.name == "adamw" and optimizer.is_default("weight_decay"):
        decay = keras_defaults.ADAMW_WEIGHT_DECAY
        yield _keras_differs("weight decay", decay, optimizer.weight_decay)
    if optimizer.name == "rmsprop":
        yield _keras_differs("eps is added", "inside the square root", "after the square root")
        if optimizer.is_default("rho"):
            yield _keras_differs("rho", keras_defaults.RMSPROP_RHO, optimizer.rho)
    if "velocity" in optimizer.moments and schedule.rate_varies:
        yield _keras_differs("learning rate is applied", "before momentum", "after momentum")
    if optimizer.clip_norm:
        yield _keras_differs("clipping divides by", "the norm", "the norm + 1e-6")


def _text_conventions(trial: Trial) -> Iterator[Convention]:
    network, init = trial.spec.network, trial.schedule.init
    if network.nodes_of(layers.Embedding):
        yield Convention("initial embeddings", init, "uniform in ±0.05", "N(0, 1)")
        if "square" in trial.spec.optimizer.moments:
            yield _keras_differs("a repeated word's gradients are", "squared, then added", "added")
    if network.nodes_of(Recurrent):
        yield Convention(
            "initial recurrent weights", init, "orthogonal", "uniform in ±1/sqrt(units)"
        )
    if network.nodes_of(layers.LSTM):
        yield Convention("LSTM biases", "one", "one, with the forget gate's at 1", "two")


def _keras_differs(topic: str, keras: object, others: object) -> Convention:
    return Convention(topic, str(others), str(keras), str(others))
