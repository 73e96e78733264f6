"""`mode=native`: train with built-in layers and optimizers, a `DataLoader` and their defaults."""

from collections.abc import Iterable

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from lockstep_spec import Array, Optimizer, Schedule, Spec, Tensors
from lockstep_spec.native import AfterEpoch, Fitted
from torch_impl.activations import ACTIVATIONS
from torch_impl.layers import NORMS
from torch_impl.losses import build_loss, penalty
from torch_impl.network import as_arrays, predict, running_statistics

BUILTIN_ACTIVATIONS = ACTIVATIONS | {"softplus": nn.Softplus}

# The first optimizer that a process creates imports PyTorch's compiler, which takes seconds.
# Create one now, so that the import isn't timed as training.
torch.optim.SGD([torch.zeros(1)])


def fit(spec: Spec, schedule: Schedule, x: Array, y: Array, after_epoch: AfterEpoch) -> None:
    """Train a new model in a standard loop, and stop early if `after_epoch` returns True."""
    torch.manual_seed(schedule.seed)

    model = nn.Sequential()
    for number, inputs, outputs, norm, activation, dropout in spec.network.layers:
        model.add_module(f"dense{number}", nn.Linear(inputs, outputs))
        if norm != "none":
            model.add_module(f"norm{number}", NORMS[norm](outputs))
        if activation:
            model.append(BUILTIN_ACTIVATIONS[activation]())
        if dropout:
            model.append(nn.Dropout(dropout))
    model.to(getattr(torch, spec.precision))

    targets = torch.tensor(y)
    if spec.network.loss == "crossentropy":
        targets = targets.argmax(dim=1)  # class indices
    batch_size = schedule.batch_rows(len(x))
    # BatchNorm raises an error on a batch of one row.
    drop_last = spec.network.has_batch_norm and len(x) % batch_size == 1
    loader = DataLoader(
        TensorDataset(torch.tensor(x), targets), batch_size, schedule.shuffle, drop_last=drop_last
    )
    criterion = build_loss(spec)
    optimizer = build_optimizer(spec.optimizer, model.parameters())

    def weights() -> Tensors:
        tensors = dict(model.named_parameters()) | running_statistics(model)
        return {name: array.copy() for name, array in as_arrays(tensors).items()}

    for epoch in range(schedule.epochs):
        rates = schedule.rates(epoch * len(loader), (epoch + 1) * len(loader), len(loader))
        total, rows = 0.0, 0
        for (batch_x, batch_y), rate in zip(loader, rates.tolist(), strict=True):
            optimizer.zero_grad()
            loss = criterion(model(batch_x), batch_y)
            if spec.l1 or spec.l2:
                loss = loss + penalty(model, spec.l1, spec.l2)
            loss.backward()
            if spec.optimizer.clip_norm:
                nn.utils.clip_grad_norm_(model.parameters(), spec.optimizer.clip_norm)
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
            total, rows = total + loss.item() * len(batch_x), rows + len(batch_x)
        if after_epoch(total / rows, Fitted(lambda x: predict(model, x), weights)):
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
