"""PyTorch's update rules, unchanged: their formulas are Lockstep's reference.

This module calls the undocumented functions behind each `torch.optim` class's `step`. On a small
network, the classes' bookkeeping takes twice as long as the update, so only `native.py` uses them.
"""

from typing import Any

import torch
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from lockstep_spec import Optimizer


class FunctionalOptimizer:
    """An optimizer for a single tensor, built on PyTorch's functional update rules."""

    def __init__(self, settings: Optimizer, weight: torch.Tensor) -> None:
        self.settings, self.weight = settings, weight
        self.moments = {moment: torch.zeros_like(weight) for moment in settings.moments}
        self.step_count = torch.zeros((), dtype=torch.float32)  # the update rules increment it

    def step(self, gradient: torch.Tensor, rate: float | torch.Tensor) -> None:
        """Clip the gradient if the settings say so, and update the weight in place."""
        settings = self.settings
        if settings.clip_norm:
            gradient = clip_by_norm(gradient, settings.clip_norm)
        if not isinstance(rate, torch.Tensor):
            self._apply_rule(self.weight, gradient, rate)
            return
        # The rules take one number, but each seed of a stack has its own rate, and a CUDA graph
        # must read it from memory. So take a step of rate 1 from zero, and scale that.
        change = torch.zeros_like(self.weight)
        self._apply_rule(change, gradient, rate=1.0)
        if settings.name == "adamw":
            self.weight.mul_(1 - rate * settings.weight_decay)
        self.weight.addcmul_(change, rate)

    def _apply_rule(self, weight: torch.Tensor, gradient: torch.Tensor, rate: float) -> None:
        settings, moments = self.settings, self.moments
        weights, gradients, steps = [weight], [gradient], [self.step_count]
        options: dict[str, Any] = {"lr": rate, "weight_decay": 0, "maximize": False}
        options["foreach"] = False  # there is only one tensor
        match settings.name:
            case "sgd" | "momentum" | "nesterov":
                options["momentum"] = settings.momentum if moments else 0
                options["nesterov"] = settings.name == "nesterov"
                sgd(weights, gradients, [moments.get("velocity")], **options, dampening=0)
            case "rmsprop":
                options |= {"alpha": settings.rho, "eps": settings.eps, "momentum": 0}
                squares = [moments["square"]]
                rmsprop(weights, gradients, squares, [], [], steps, **options, centered=False)
            case "adam" | "adamw":
                options |= {"beta1": settings.beta1, "beta2": settings.beta2, "eps": settings.eps}
                if settings.name == "adamw":
                    options["weight_decay"] = settings.weight_decay
                    options["decoupled_weight_decay"] = True
                means, squares = [moments["mean"]], [moments["square"]]
                options |= {"amsgrad": False, "fused": True}  # the same update, in one kernel
                adam(weights, gradients, means, squares, [], steps, **options)


def clip_by_norm(gradient: torch.Tensor, limit: float) -> torch.Tensor:
    """Return the gradient, clipped as by `clip_grad_norm_`, separately for each seed of a stack."""
    return gradient * (limit / (gradient.norm(dim=-1, keepdim=True) + 1e-6)).clamp(max=1)
