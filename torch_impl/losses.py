"""PyTorch's losses, by Lockstep's names. The cross-entropies start from logits."""

from collections.abc import Callable
from functools import partial

import torch
from torch import nn
from torch.nn import functional

from lockstep_spec import Spec
from torch_impl import stacked

Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]  # of the outputs and the targets

LOSSES: dict[str, type[nn.Module]] = {
    "binary_crossentropy": nn.BCEWithLogitsLoss,
    "crossentropy": nn.CrossEntropyLoss,
    "mse": nn.MSELoss,
    "mae": nn.L1Loss,
    "huber": nn.HuberLoss,
}


def build_loss(spec: Spec, reduction: str = "mean") -> Loss:
    """Given one-hot targets, and not class numbers, PyTorch divides a weighted loss by the rows."""
    if spec.class_weights is None:
        return LOSSES[spec.network.loss](reduction=reduction)
    weights = torch.tensor(spec.class_weights, dtype=getattr(torch, spec.precision))
    if spec.network.loss == "crossentropy":
        return nn.CrossEntropyLoss(weights, reduction=reduction)
    binary = partial(functional.binary_cross_entropy_with_logits, reduction=reduction)
    return lambda z, y: binary(z, y, weights[y.round().long()])


def build_stacked_loss(spec: Spec) -> Loss:
    """Each seed's mean loss."""
    of_rows = build_loss(spec, reduction="none")
    if spec.network.loss == "crossentropy":  # which takes axis 1 for the classes
        return lambda z, y: of_rows(z.mT, y.mT).mean(dim=1)
    return lambda z, y: of_rows(z, y).mean(dim=(1, 2))


def penalty(network: nn.Sequential, l1: float, l2: float) -> torch.Tensor:
    """In the loss, where an optimizer's `weight_decay` would leave it out and take biases too."""
    matrices = [each.weight for each in network if isinstance(each, nn.Linear | stacked.Linear)]
    added = [(l1 * w.abs() + l2 * w.square()).sum(dim=(-2, -1)) for w in matrices]
    return torch.stack(added).sum(dim=0)
