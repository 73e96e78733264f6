"""`mode=native`: train with built-in layers and optimizers, a `DataLoader` and their defaults."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from lockstep_spec import Array, Optimizer, Schedule, Spec, Tensors
from lockstep_spec import layers as specs
from lockstep_spec.native import AfterEpoch, Fitted
from torch_impl.activations import ACTIVATIONS
from torch_impl.layers import LSTM
from torch_impl.layouts import ModelTensors
from torch_impl.losses import build_loss, penalty
from torch_impl.network import Builders, build_network, convolution, predict, recurrent

# Where the layers that a PyTorch user would write differ from those of matched training.
USUAL_LAYERS: Builders = {
    specs.Dense: lambda node: nn.Linear(node.input.features, node.spec.units),
    specs.Activation: lambda node: (ACTIVATIONS | {"softplus": nn.Softplus})[node.spec.function](),
    specs.Dropout: lambda node: nn.Dropout(node.spec.rate),
    specs.Conv2d: lambda node: convolution(node, bias=True),
    specs.LSTM: lambda node: recurrent(LSTM, node),
}

# The first optimizer that a process creates imports PyTorch's compiler, which takes seconds.
# Create one now, so that the import isn't timed as training.
torch.optim.SGD([torch.zeros(1)])


def fit(
    spec: Spec, schedule: Schedule, x: Array, y: Array, after_epoch: AfterEpoch, device: str = "cpu"
) -> None:
    """Train a new model in a standard loop, and stop early if `after_epoch` returns True."""
    torch.manual_seed(schedule.seed)

    model = build_network(spec.network, getattr(torch, spec.precision), USUAL_LAYERS).to(device)
    tensors = ModelTensors(model, spec.network.statistics)
    penalised = tensors.holding(spec.network.penalised)

    def inputs(x: Array) -> torch.Tensor:
        is_image = spec.network.input.kind == "image"
        return torch.tensor(np.moveaxis(x, -1, 1).copy() if is_image else x)

    targets = torch.tensor(y)
    if spec.network.loss == "crossentropy":
        targets = targets.argmax(dim=1)  # class indices
    batch_size = schedule.batch_rows(len(x))
    # BatchNorm raises an error on a batch of one row.
    drop_last = spec.network.has_batch_norm and len(x) % batch_size == 1
    loader = DataLoader(
        TensorDataset(inputs(x), targets), batch_size, schedule.shuffle, drop_last=drop_last
    )
    with torch.device(device):
        criterion = build_loss(spec)
    optimizer = build_optimizer(spec.optimizer, model.parameters())

    def outputs(x: Array) -> Array:
        return predict(model, inputs(x).to(device))

    def weights() -> Tensors:
        return {name: array.copy() for name, array in tensors.arrays().items()}

    for epoch in range(schedule.epochs):
        rates = schedule.rates(epoch * len(loader), (epoch + 1) * len(loader), len(loader))
        total, rows = 0.0, 0
        for (batch_x, batch_y), rate in zip(loader, rates.tolist(), strict=True):
            optimizer.zero_grad()
            loss = criterion(model(batch_x.to(device)), batch_y.to(device))
            if penalised and (spec.l1 or spec.l2):
                loss = loss + penalty(penalised, spec)
            loss.backward()
            if spec.optimizer.clip_norm:
                nn.utils.clip_grad_norm_(model.parameters(), spec.optimizer.clip_norm)
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
            total, rows = total + loss.item() * len(batch_x), rows + len(batch_x)
        if after_epoch(total / rows, Fitted(outputs, weights)):
            break


def build_optimizer(settings: Optimizer, weights: Iterable[torch.Tensor]) -> torch.optim.Optimizer:
    """Return the `torch.optim` optimizer for these settings. `fit` sets its rate at each step."""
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
