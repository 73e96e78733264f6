"""How the frameworks' defaults differ with mode=native. `docs/frameworks.md` has the full list.

This module knows which topics matter to a job, and what Lockstep's own formulas do in each. Where
a framework does something else, its `implementation.yaml` says so.
"""

from collections.abc import Iterator
from typing import NamedTuple

from lockstep.core.implementations import (
    Implementation,
    default_implementations,
    implementation_of,
    implementations,
)
from lockstep.models.member import LayerConstants
from lockstep.training.trial import Trial
from lockstep_spec import layers
from lockstep_spec.layers.sequences import Recurrent

Topics = Iterator[tuple[str, object]]  # each with what Lockstep's own formulas do


class Convention(NamedTuple):
    """One thing that the implementations do differently, and what each of them does."""

    topic: str
    by_impl: dict[str, str]


def native_conventions(trial: Trial) -> list[Convention]:
    """Return the differences that affect a native trial, in `impl=all` and any others it uses."""
    if trial.config.mode != "native":
        return []
    used = list(map(implementation_of, trial.config.targets.values()))
    departures = {
        name: _departures(each)
        for name, each in implementations().items()
        if name in default_implementations() or each in used
    }
    conventions = [
        Convention(topic, {name: str(own.get(topic, usual)) for name, own in departures.items()})
        for topics in (_initial_topics, _data_topics, _layer_topics, _optimizer_topics)
        for topic, usual in topics(trial)
    ]
    return [convention for convention in conventions if len(set(convention.by_impl.values())) > 1]


def _departures(implementation: Implementation) -> dict[str, object]:
    return implementation.conventions | _by_topic(LayerConstants(**implementation.constants))


def _by_topic(constants: LayerConstants) -> dict[str, object]:
    return {
        "leaky ReLU slope": constants.leak,
        "GELU is computed with": constants.gelu,
        "LayerNorm's eps": constants.eps_of_layer_norm,
        "BatchNorm's eps": constants.norm_eps,
    }


def _initial_topics(trial: Trial) -> Topics:
    schedule, network = trial.schedule, trial.spec.network
    yield "initial weights", schedule.init
    yield "initial biases", schedule.bias_init
    if network.nodes_of(layers.Embedding):
        yield "initial embeddings", schedule.init
    if network.nodes_of(Recurrent):
        yield "initial recurrent weights", schedule.init
    if network.nodes_of(layers.LSTM):
        yield "LSTM biases", "one"
    if network.nodes_of(layers.GRU):
        yield "GRU biases", "two"


def _data_topics(trial: Trial) -> Topics:
    if trial.schedule.shuffle and trial.plan().steps_per_epoch > 1:
        yield "rows are shuffled", "every epoch"
    if trial.spec.network.dropout:
        yield "dropout masks", "NumPy's RNG"


def _layer_topics(trial: Trial) -> Topics:
    network = trial.spec.network
    if "leaky_relu" in network.activations:
        yield "leaky ReLU slope", LayerConstants.leak
    if "softplus" in network.activations:
        yield "softplus above 20", "exact"
    if "gelu" in network.activations:
        yield "GELU is computed with", LayerConstants.gelu
    if network.nodes_of(layers.LayerNorm):
        yield "LayerNorm's eps", LayerConstants.norm_eps
    if network.has_batch_norm:
        yield "BatchNorm's eps", LayerConstants.norm_eps
        yield "BatchNorm's weight of a new batch", 0.1
        yield "running variance", "unbiased"
        yield "bias before BatchNorm", "none"
        if len(trial.data.train) % trial.plan().batch_size == 1:
            yield "last batch of 1 row", "joins the one before"
    if trial.spec.class_weights and network.loss == "crossentropy":
        yield "weighted loss is divided by", "row count"


def _optimizer_topics(trial: Trial) -> Topics:
    """A setting that the config changes is passed to every framework, so only defaults differ."""
    optimizer = trial.spec.optimizer
    if "square" in optimizer.moments and trial.spec.network.nodes_of(layers.Embedding):
        yield "a repeated word's gradients are", "added"
    if "square" in optimizer.moments and optimizer.is_default("eps"):
        yield "eps", optimizer.eps
    if "mean" in optimizer.moments:
        yield "Adam's eps is added", "after bias correction"
    if optimizer.name == "adamw" and optimizer.is_default("weight_decay"):
        yield "weight decay", optimizer.weight_decay
    if optimizer.name == "rmsprop":
        yield "RMSprop's eps is added", "after the square root"
        if optimizer.is_default("rho"):
            yield "rho", optimizer.rho
    if "velocity" in optimizer.moments and trial.schedule.rate_varies:
        yield "learning rate is applied", "after momentum"
    if optimizer.clip_norm:
        yield "clipping divides by", "the norm + 1e-6"
