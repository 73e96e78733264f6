"""Optax's update rules, set to follow PyTorch's formulas.

A rule turns a gradient into a direction, and the trainer multiplies that by the step's rate.
"""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from lockstep_spec import Optimizer

# Optax's name for each of Lockstep's moments.
MOMENT_NAMES = {"velocity": "trace", "mean": "mu", "square": "nu"}


def build_rule(settings: Optimizer) -> optax.GradientTransformation:
    """Return the optimizer for these settings, with any clipping and weight decay."""
    rules = [clip_by_norm(settings.clip_norm)] if settings.clip_norm else []
    match settings.name:
        case "momentum" | "nesterov":
            rules.append(optax.trace(settings.momentum, nesterov=settings.name == "nesterov"))
        case "rmsprop":
            rules.append(optax.scale_by_rms(settings.rho, settings.eps, eps_in_sqrt=False))
        case "adam" | "adamw":
            rules.append(optax.scale_by_adam(settings.beta1, settings.beta2, settings.eps))
    if settings.name == "adamw":
        rules.append(optax.add_decayed_weights(settings.weight_decay))
    return optax.chain(optax.identity(), *rules)  # plain SGD follows the gradient itself


def clip_by_norm(limit: float) -> optax.GradientTransformation:
    """Return Optax's `clip_by_global_norm`, with the 1e-6 that PyTorch adds to the norm."""
    return optax.stateless(
        lambda gradient, _: gradient * jnp.minimum(limit / (optax.tree.norm(gradient) + 1e-6), 1)
    )


def apply_rule(
    rule: optax.GradientTransformation,
    gradient: jax.Array,
    weights: jax.Array,
    moments: dict[str, jax.Array],
    step: jax.Array,
) -> tuple[jax.Array, dict[str, jax.Array]]:
    """Return the rule's direction and the new moments, after this many earlier steps."""
    fields = {MOMENT_NAMES[name]: moment for name, moment in moments.items()} | {"count": step}

    def fill(part: Any) -> Any:  # each rule of a chain has a named tuple as its state
        return part._make(fields[name] for name in part._fields)

    direction, state = rule.update(gradient, tuple(map(fill, rule.init(weights))), weights)
    after = {name: value for part in state for name, value in part._asdict().items()}
    return direction, {name: after[MOMENT_NAMES[name]] for name in moments}
