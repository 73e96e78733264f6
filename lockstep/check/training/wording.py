"""Each framework's names and defaults for the optimizers' settings, and their formulas in words."""

import numpy as np

from lockstep.check.frameworks.wording import for_framework
from lockstep.check.graph.views import Tensor
from lockstep.check.training.rule import Clipping, Rule

# Every triple below is for Keras, PyTorch and Optax. A hand-written network has PyTorch's defaults.
SETTINGS = {  # what each is called, and how it is written
    "lr": ("The learning rate", "learning_rate={}", "lr={}", "learning_rate={}"),
    "momentum": ("The momentum", *["momentum={}"] * 3),
    "dampening": (
        "The momentum's dampening",
        "a subclass with a dampening of {}",
        "dampening={}",
        "a transformation with a dampening of {}",
    ),
    "nesterov": ("Nesterov's momentum", *["nesterov={}"] * 3),
    "momentum_decay": (
        "NAdam's momentum decay",
        "a subclass with a momentum decay of {}",
        "momentum_decay={}",
        "a transformation with a momentum decay of {}",
    ),
    "beta1": ("Adam's beta1", "beta_1={}", "betas=({}, ...)", "b1={}"),
    "beta2": ("Adam's beta2", "beta_2={}", "betas=(..., {})", "b2={}"),
    "rho": ("The factor rho on the old mean square", *["rho={}"] * 3),
    "eps": ("The optimizer's eps", "epsilon={}", "eps={}", "eps={}"),
    "amsgrad": ("AMSGrad", "amsgrad={}", "amsgrad={}", "a transformation like amsgrad={}"),
    "centered": ("RMSprop's centring", *["centered={}"] * 3),
    "initial_accumulator": ("Adagrad's first sum", *["initial_accumulator_value={}"] * 3),
}
SWITCHES = ("nesterov", "amsgrad", "centered")
NONE = float("nan")  # Optax has no default learning rate, and no NAdam of this kind.
DEFAULTS = {  # only those that differ
    "SGD": {"lr": (0.01, 0.001, NONE)},
    "Adam": {"eps": (1e-7, 1e-8, 1e-8), "decoupled_decay": (0.004, 0.01, 1e-4)},
    "NAdam": {
        "lr": (0.001, 0.002, NONE),
        "eps": (1e-7, 1e-8, NONE),
        "momentum_decay": (1.0, 0.004, NONE),
    },
    "Adamax": {"lr": (0.001, 0.002, NONE)},
    "RMSprop": {"lr": (0.001, 0.01, NONE), "rho": (0.9, 0.99, 0.9), "eps": (1e-7, 1e-8, 1e-8)},
    "Adagrad": {
        "lr": (0.001, 0.01, NONE),
        "eps": (1e-7, 1e-10, 1e-7),
        "initial_accumulator": (0.1, 0.0, 0.1),
    },
    "Adadelta": {"lr": (0.001, 1.0, NONE), "rho": (0.95, 0.9, 0.9), "eps": (1e-7, 1e-6, 1e-6)},
}
SPARSE_GRADIENTS = (
    "When an index occurs several times in a batch, Keras squares or clips the embedding's "
    "gradient for each occurrence separately. The other frameworks add them up first."
)
DENSIFY = "pass each gradient through tf.convert_to_tensor in train_step(), before the optimizer"
BY_STEP = (
    'return the scheduler from configure_optimizers() as {"scheduler": ..., "interval": "step"}'
)
EPS_PLACEMENTS = {
    "before": "before the bias correction of v",
    "inside": "inside the root of v",
    "after": "after the root of v and any bias correction",
}


def is_default(framework: str, rule: Rule, name: str) -> bool:
    """Return whether a setting is at a default that the other framework doesn't share."""
    defaults = DEFAULTS.get(rule.optimizer, {}).get(name)
    if defaults is None:
        return False
    return np.allclose(rule.settings[name], for_framework(framework, *defaults), 1e-6, 0)


def argument(framework: str, optimizer: str, name: str, value: float) -> str:
    if framework == "numpy":
        if name in SWITCHES:
            return f"the update {'with' if value else 'without'} it"
        return f"{value:.6g} for it"
    template = for_framework(framework, *SETTINGS[name][1:])
    if (optimizer, name) == ("RMSprop", "rho"):
        template = for_framework(framework, template, "alpha={}", "decay={}")
    return template.format(bool(value) if name in SWITCHES else f"{value:.6g}")


def eps_placement_change(framework: str, wanted: Rule) -> str:
    """Return how to make a framework add eps where a rule does."""
    first = {name: f"{values[0, 0]:.6g}" for name, values in wanted.settings.items()}
    if framework == "keras":
        return f"subclass the optimizer, and add eps {EPS_PLACEMENTS[wanted.eps_placement]}"
    if framework == "flax" and wanted.optimizer == "RMSprop":
        return f"use eps_in_sqrt={wanted.eps_placement == 'inside'}"
    if framework == "flax":
        return f"write a transformation that adds eps {EPS_PLACEMENTS[wanted.eps_placement]}"
    if framework == "numpy":
        return f"add eps {EPS_PLACEMENTS[wanted.eps_placement]}"
    if wanted.eps_placement == "before":
        return (
            "define step(), and before optimizer.step() number t, from 1, set "
            'group["eps"] = {eps} / (1 - {beta2}**t) ** 0.5 in each of optimizer.param_groups'
        ).format(**first)
    if wanted.eps_placement == "after":
        return "use the optimizer's own update"
    average = "{rho} * v + (1 - {rho}) * g**2" if wanted.optimizer == "RMSprop" else "v + g**2"
    return (
        f"write the update in step(): v = {average}, then w -= {{lr}} * g / (v + {{eps}}).sqrt()"
    ).format(**first)


def clipping_text(clipping: Clipping | None) -> str:
    if clipping is None:
        return "the gradients are not clipped"
    return {
        "together": "all gradients together are clipped to a norm of {:g}",
        "each": "each tensor's gradient is clipped to a norm of {:g}",
        "values": "each entry of a gradient is clipped to {:g}",
    }[clipping.kind].format(clipping.limit)


def clipping_change(framework: str, clipping: Clipping | None) -> str:
    if clipping is None:
        return "remove the clipping"
    if framework == "numpy" or (framework, clipping.kind) == ("flax", "each"):
        return f"make sure that before each update {clipping_text(clipping)}"
    if framework == "flax":
        function = "clip" if clipping.kind == "values" else "clip_by_global_norm"
        return f"start the optimizer's chain with optax.{function}({clipping.limit:g})"
    in_keras, in_torch = {
        "together": ("global_clipnorm={:g}", "clip_grad_norm_(module.parameters(), {:g})"),
        "each": ("clipnorm={:g}", "clip_grad_norm_(p, {:g}) for each parameter p"),
        "values": ("clipvalue={:g}", "clip_grad_value_(module.parameters(), {:g})"),
    }[clipping.kind]
    change = f"use {in_keras}" if framework == "keras" else f"before each update, call {in_torch}"
    return change.format(clipping.limit)


def changes(values: Tensor) -> Tensor:
    """Return the steps, from 0, at which a setting has another value than at the first."""
    return np.flatnonzero((values != values[0]).reshape(len(values), -1).any(1))


def schedule_text(rates: Tensor) -> str:
    """Describe the rate of each step by its first value, its first change and its last value."""
    changed = changes(rates)
    if not len(changed):
        return f"stays at {rates[0]:.4g}"
    steps = dict.fromkeys([0, changed[0], len(rates) - 1])
    return "is " + ", ".join(f"{rates[step]:.4g} at step {step + 1}" for step in steps)
