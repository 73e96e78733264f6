"""PyTorch's optimizers, unchanged: their formulas are Lockstep's reference."""

from collections.abc import Iterable

import torch

from lockstep_spec import Optimizer

# Where `optimizer.state` keeps each of Lockstep's moments.
STATE_KEYS = {
    "momentum": {"velocity": "momentum_buffer"},
    "nesterov": {"velocity": "momentum_buffer"},
    "rmsprop": {"square": "square_avg"},
    "adam": {"mean": "exp_avg", "square": "exp_avg_sq"},
    "adamw": {"mean": "exp_avg", "square": "exp_avg_sq"},
}


def build_optimizer(settings: Optimizer, weights: Iterable[torch.Tensor]) -> torch.optim.Optimizer:
    betas, eps = (settings.beta1, settings.beta2), settings.eps
    match settings.name:
        case "sgd":
            return torch.optim.SGD(weights)
        case "momentum":
            return torch.optim.SGD(weights, momentum=settings.momentum)
        case "nesterov":
            return torch.optim.SGD(weights, momentum=settings.momentum, nesterov=True)
        case "rmsprop":
            return torch.optim.RMSprop(weights, alpha=settings.rho, eps=eps)
        case "adam":
            return torch.optim.Adam(weights, betas=betas, eps=eps)
        case "adamw":
            decay = settings.weight_decay
            return torch.optim.AdamW(weights, betas=betas, eps=eps, weight_decay=decay)
