"""PyTorch's update rules, unchanged: their formulas are Lockstep's reference.

These are the functions that the `step` of each `torch.optim` class ends in. On a small network the
classes' own bookkeeping takes twice as long as the update, so only `native.py` goes through them.
"""

from typing import Any

import torch
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from lockstep_spec import Optimizer


class Descent:
    """An optimizer for one tensor."""

    def __init__(self, settings: Optimizer, weight: torch.Tensor) -> None:
        self.settings, self.weight = settings, weight
        self.moments = {moment: torch.zeros_like(weight) for moment in settings.moments}
        self.steps = torch.zeros((), dtype=torch.float32)  # the rules count them here

    def step(self, gradient: torch.Tensor, rate: float) -> None:
        settings, moments = self.settings, self.moments
        if settings.clip_norm:
            gradient = clipped(gradient, settings.clip_norm)
        weights, gradients, steps = [self.weight], [gradient], [self.steps]
        given: dict[str, Any] = {"lr": rate, "weight_decay": 0, "maximize": False}
        match settings.name:
            case "sgd" | "momentum" | "nesterov":
                given["momentum"] = settings.momentum if moments else 0
                given["nesterov"] = settings.name == "nesterov"
                sgd(weights, gradients, [moments.get("velocity")], **given, dampening=0)
            case "rmsprop":
                given |= {"alpha": settings.rho, "eps": settings.eps, "momentum": 0}
                squares = [moments["square"]]
                rmsprop(weights, gradients, squares, [], [], steps, **given, centered=False)
            case "adam" | "adamw":
                given |= {"beta1": settings.beta1, "beta2": settings.beta2, "eps": settings.eps}
                if settings.name == "adamw":
                    given |= {"weight_decay": settings.weight_decay, "decoupled_weight_decay": True}
                means, squares = [moments["mean"]], [moments["square"]]
                given |= {"amsgrad": False, "fused": True}  # fused: the same update, in one call
                adam(weights, gradients, means, squares, [], steps, **given)


def clipped(gradient: torch.Tensor, limit: float) -> torch.Tensor:
    """What `clip_grad_norm_` does, for each seed of a stack on its own."""
    return gradient * (limit / (gradient.norm(dim=-1, keepdim=True) + 1e-6)).clamp(max=1)
