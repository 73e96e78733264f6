"""PyTorch's losses, by Lockstep's names. The cross-entropies start from logits."""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional

from lockstep_spec import Spec

LOSSES: dict[str, type[nn.Module]] = {
    "binary_crossentropy": nn.BCEWithLogitsLoss,
    "crossentropy": nn.CrossEntropyLoss,
    "mse": nn.MSELoss,
    "mae": nn.L1Loss,
    "huber": nn.HuberLoss,
}


def build_loss(spec: Spec) -> Callable[[torch.Tensor, torch.Tensor], torch.Tensor]:
    """A function of the outputs and the targets. Given one-hot targets, and not class numbers,
    PyTorch divides a weighted loss by the rows."""
    if spec.class_weights is None:
        return LOSSES[spec.network.loss]()
    weights = torch.tensor(spec.class_weights, dtype=getattr(torch, spec.precision))
    if spec.network.loss == "crossentropy":
        return nn.CrossEntropyLoss(weights)
    return lambda z, y: functional.binary_cross_entropy_with_logits(z, y, weights[y.round().long()])


def penalty(network: nn.Sequential, l1: float, l2: float) -> torch.Tensor:
    """In the loss, where an optimizer's `weight_decay` would leave it out and take biases too."""
    matrices = [layer.weight for layer in network if isinstance(layer, nn.Linear)]
    return torch.stack([l1 * w.abs().sum() + l2 * w.square().sum() for w in matrices]).sum()
