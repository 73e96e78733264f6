"""PyTorch's losses, keyed by the names in Lockstep's config. The cross-entropies take logits."""

from collections.abc import Callable
from functools import partial

import torch
from torch import nn
from torch.nn import functional

from lockstep_spec import Spec

Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]  # loss(outputs, targets)

LOSSES: dict[str, type[nn.Module]] = {
    "binary_crossentropy": nn.BCEWithLogitsLoss,
    "crossentropy": nn.CrossEntropyLoss,
    "mse": nn.MSELoss,
    "mae": nn.L1Loss,
    "huber": nn.HuberLoss,
}


def build_loss(spec: Spec, reduction: str = "mean") -> Loss:
    """Return the loss function, with any class weights.

    With one-hot targets, PyTorch divides a weighted loss by the number of rows. With class
    indices, it divides by the sum of the rows' weights.
    """
    if spec.class_weights is None:
        return LOSSES[spec.network.loss](reduction=reduction)
    weights = torch.tensor(spec.class_weights, dtype=getattr(torch, spec.precision))
    if spec.network.loss == "crossentropy":
        return nn.CrossEntropyLoss(weights, reduction=reduction)
    binary = partial(functional.binary_cross_entropy_with_logits, reduction=reduction)
    return lambda z, y: binary(z, y, weights[y.round().long()])


def build_stacked_loss(spec: Spec) -> Loss:
    """Return a loss function for a stack of seeds, which gives each seed's mean loss."""
    unreduced = build_loss(spec, reduction="none")
    if spec.network.loss == "crossentropy":  # CrossEntropyLoss expects the classes on axis 1
        return lambda z, y: unreduced(z.mT, y.mT).mean(dim=1)
    return lambda z, y: unreduced(z, y).mean(dim=(1, 2))


def penalty(weights: list[torch.Tensor], spec: Spec, first_axis: int = 0) -> torch.Tensor:
    """Return the L1 and L2 penalty on the weights. In a stack, their own axes start at 1.

    An optimizer's `weight_decay` would also shrink the biases, and wouldn't show in the loss.
    """
    terms = [spec.l1 * w.abs() + spec.l2 * w.square() for w in weights]
    return torch.stack([term.sum(dim=tuple(range(first_axis, term.ndim))) for term in terms]).sum(0)
