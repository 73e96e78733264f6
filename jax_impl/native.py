"""`mode=native`: train with Flax's layers, Optax's optimizers and a jitted step in a loop."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn
from flax.traverse_util import flatten_dict

from jax_impl.activations import ACTIVATIONS
from jax_impl.layouts import Tree, from_flax, to_flax
from jax_impl.losses import penalty, row_losses
from jax_impl.network import BUILDERS, Builders, Context, Layer, Model
from lockstep_spec import Array, Network, Node, Optimizer, Schedule, Spec, Tensors
from lockstep_spec import layers as specs
from lockstep_spec.native import AfterEpoch, Fitted

BUILTIN_ACTIVATIONS = ACTIVATIONS | {"leaky_relu": nn.leaky_relu, "gelu": nn.gelu}


def with_bias(node: Node, context: Context) -> Layer:
    """Build the layer with its bias, which Flax keeps ahead of BatchNorm too."""
    return BUILDERS[type(node.spec)](replace(node, before_batch_norm=False), context)


# Where the layers that a Flax user would write differ from those of matched training.
USUAL_LAYERS: Builders = {
    specs.Dense: with_bias,
    specs.Conv2d: with_bias,
    specs.Activation: lambda node, _: BUILTIN_ACTIVATIONS[node.spec.function],
    specs.Dropout: lambda node, context: nn.Dropout(
        node.spec.rate, deterministic=not context.training
    ),
    specs.BatchNorm: lambda node, context: nn.BatchNorm(not context.training, name=node.name),
    specs.LayerNorm: lambda node, _: nn.LayerNorm(name=node.name),
}
# Optax's names for the optimizer's settings. A setting left at Lockstep's default isn't passed, so
# Optax uses its own default.
OPTIMIZER_ARGUMENTS = {
    "beta1": "b1",
    "beta2": "b2",
    "rho": "decay",
    "eps": "eps",
    "weight_decay": "weight_decay",
}


def fit(spec: Spec, schedule: Schedule, x: Array, y: Array, after_epoch: AfterEpoch) -> None:
    """Train a new model in a standard loop, and stop early if `after_epoch` returns True."""
    model, penalised = Model(spec.network, USUAL_LAYERS), penalised_paths(spec.network)
    init_key, dropout_key = jax.random.split(jax.random.key(schedule.seed))
    variables = model.init(init_key, x[:1], Context())
    variables = jax.tree.map(lambda array: array.astype(spec.precision), variables)
    params, statistics = variables["params"], variables.get("batch_stats", {})

    batch_size = schedule.batch_rows(len(x))
    steps = math.ceil(len(x) / batch_size)
    optimizer = build_optimizer(spec.optimizer, build_rate(schedule, steps, spec.precision))
    state = optimizer.init(params)

    def loss_of(params: Tree, statistics: Tree, x: Any, y: Any, key: jax.Array) -> Any:
        variables, context = {"params": params, "batch_stats": statistics}, Context(training=True)
        z, changed = model.apply(variables, x, context, rngs=key, mutable="batch_stats")
        loss = row_losses(spec, z, y).mean()
        if spec.l1 or spec.l2:
            loss += penalty(map(flatten_dict(params).get, penalised), spec)
        return loss, changed["batch_stats"]

    @jax.jit
    def train_step(
        params: Tree, statistics: Tree, state: Any, x: Array, y: Array, step: int
    ) -> Any:
        key = jax.random.fold_in(dropout_key, step)
        differentiated = jax.value_and_grad(loss_of, has_aux=True)
        (loss, statistics), gradients = differentiated(params, statistics, x, y, key)
        updates, state = optimizer.update(gradients, state, params)
        return optax.apply_updates(params, updates), statistics, state, loss

    predict = jax.jit(lambda variables, x: model.apply(variables, x, Context()))

    def outputs(x: Array) -> Array:
        return np.array(predict({"params": params, "batch_stats": statistics}, x))

    def weights() -> Tensors:
        tensors = from_flax(spec.network, params) | from_flax(spec.network, statistics)
        return {name: np.array(tensor) for name, tensor in tensors.items()}

    random = np.random.default_rng(schedule.seed)  # JAX has no data loader of its own
    for epoch in range(schedule.epochs):
        order = random.permutation(len(x)) if schedule.shuffle else np.arange(len(x))
        batches, losses = np.split(order, range(batch_size, len(x), batch_size)), []
        for step, rows in enumerate(batches, start=epoch * steps):
            params, statistics, state, loss = train_step(
                params, statistics, state, x[rows], y[rows], step
            )
            losses.append(loss)  # reading it now would wait for the step
        mean_loss = np.average(losses, weights=[len(rows) for rows in batches])
        if after_epoch(float(mean_loss), Fitted(outputs, weights)):
            break


def build_rate(schedule: Schedule, steps_per_epoch: int, dtype: str) -> optax.ScalarOrSchedule:
    """Return the learning rate, or a function that looks up each step's."""
    if not schedule.rate_varies:
        return schedule.rate
    rates = jnp.array(schedule.rates(0, schedule.epochs * steps_per_epoch, steps_per_epoch), dtype)
    return lambda step: rates[step]


def build_optimizer(settings: Optimizer, rate: optax.ScalarOrSchedule) -> Any:
    """Return Optax's optimizer for these settings, after any clipping."""
    changed = settings.changed(OPTIMIZER_ARGUMENTS)
    optimizer = {
        "sgd": optax.sgd,
        "momentum": partial(optax.sgd, momentum=settings.momentum),
        "nesterov": partial(optax.sgd, momentum=settings.momentum, nesterov=True),
        "rmsprop": optax.rmsprop,
        "adam": optax.adam,
        "adamw": optax.adamw,
    }[settings.name](rate, **changed)
    if settings.clip_norm:
        return optax.chain(optax.clip_by_global_norm(settings.clip_norm), optimizer)
    return optimizer


def penalised_paths(network: Network) -> list[tuple[str, ...]]:
    """Return the paths, within Flax's "params", of the weights to which the penalties apply."""
    marks = {name: np.full(w.shape, w.penalised) for name, w in network.weights.items()}
    return [path for path, mark in flatten_dict(to_flax(network, marks)).items() if mark.any()]
