"""PyTorch's optimizers, unchanged: their formulas are Lockstep's reference."""

from collections.abc import Iterable

import torch

from lockstep_spec import Optimizer

# Where `optimizer.state` keeps each of Lockstep's moments.
STATE_KEYS = {"velocity": "momentum_buffer", "mean": "exp_avg", "square": "exp_avg_sq"}


def build_optimizer(settings: Optimizer, weights: Iterable[torch.Tensor]) -> torch.optim.Optimizer:
    match settings.name:
        case "sgd":
            return torch.optim.SGD(weights)
        case "momentum":
            return torch.optim.SGD(weights, momentum=settings.momentum)
        case "adam":
            betas = (settings.beta1, settings.beta2)
            return torch.optim.Adam(weights, betas=betas, eps=settings.eps)
